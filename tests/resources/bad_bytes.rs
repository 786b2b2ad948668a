//! Damaged and extreme responses stay within the stated memory bound.

use crate::support::dice::{Dice, seeded_bytes};
use crate::support::model::{Broker, Reply, failed_topic, reply};
use crate::support::properties::{connection_survives, response_survives};

#[test]
fn the_costliest_responses_stay_within_the_bound() {
    let name = |n: u16| String::from_utf8(vec![(n % 128) as u8, (n / 128) as u8]).unwrap();
    // Just above a power of two, where every growing array is at its emptiest.
    let tiny_topics = reply((0..8193).map(|n| failed_topic(&name(n), 3)));
    let tiny_brokers =
        (0..8193).map(|n| Broker { id: n * 2000, host: String::new(), port: 1, rack: Some(String::new()) });
    for costly in [tiny_topics, Reply { brokers: tiny_brokers.collect(), ..Reply::default() }] {
        for version in [0, 9] {
            response_survives(&[vec![version], costly.body(version.into())].concat());
        }
    }
}

#[test]
fn damaged_responses_are_survived() {
    for seed in 0..2000 {
        let (mut random, version) = (fastrand::Rng::with_seed(seed), (seed % 14) as u8);
        let mut input = [vec![version], Dice(&seeded_bytes(seed, 300)).reply().body(version.into())].concat();
        for _ in 0..random.usize(..3) {
            let position = random.usize(1..input.len());
            input[position] = random.choice([0, 1, 2, 0x7f, 0x80, 0xff]).unwrap();
        }
        response_survives(&input);
        connection_survives(
            &[&[version][..], &(input.len() as u32 + 5).to_be_bytes(), &[0; 5], &input].concat(),
        );
    }
}
