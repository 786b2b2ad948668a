//! `cargo bench --all-features --bench assignor`: the sticky assignor on 1,000 members and 100,000 partitions.

/// It is no part of the public interface, and needs nothing else of the crate.
#[path = "../src/assignors/mod.rs"]
#[allow(dead_code, unused_imports, reason = "only the sticky assignor is timed")]
mod assignors;

use std::time::Instant;

use assignors::{Subscriber, sticky, withhold_moving};

const MEMBERS: usize = 1000;
const PARTITIONS: usize = 100_000;

/// The longest of the rounds that take `owners` of the members, who have everything, to all of them.
fn longest_round_ms(topics: usize, subscribes: fn(usize, usize) -> bool, owners: usize) -> f64 {
    let counts = vec![PARTITIONS / topics; topics];
    let subscriber = |member| Subscriber {
        topics: (0..topics).filter(|topic| subscribes(member, *topic)).collect(),
        ..Default::default()
    };
    let mut members = Vec::from_iter((0..MEMBERS).map(subscriber));
    let rounds = [owners, MEMBERS, MEMBERS].map(|present| {
        let started = Instant::now();
        let mut shares = sticky(&counts, &members[..present]);
        withhold_moving(&mut shares, &counts, &members[..present]);
        let took = started.elapsed();
        members.iter_mut().zip(shares).for_each(|(member, share)| member.owned = share);
        took
    });
    assert!(members.iter().map(|member| member.owned.len()).sum::<usize>() > PARTITIONS * 9 / 10);
    rounds.into_iter().max().unwrap().as_secs_f64() * 1000.0
}

fn main() {
    println!("| Subscriptions | From 1 member | From 500 | From 999 |\n|---|--:|--:|--:|");
    let all: fn(usize, usize) -> bool = |_, _| true;
    let tenth: fn(usize, usize) -> bool =
        |member, topic| fastrand::Rng::with_seed((member << 20 | topic) as u64).u8(..10) == 0;
    let nested: fn(usize, usize) -> bool = |member, topic| topic >= member;
    for (name, topics, subscribes) in [
        ("one topic", 1, all),
        ("all of 1,000 topics", 1000, all),
        ("all of 10,000 topics", 10_000, all),
        ("a tenth of 1,000 topics, at random", 1000, tenth),
        ("each one topic less than the last", 1000, nested),
    ] {
        let times =
            [1, 500, 999].map(|owners| format!("{:.0} ms", longest_round_ms(topics, subscribes, owners)));
        println!("| {name} | {} |", times.join(" | "));
    }
}
