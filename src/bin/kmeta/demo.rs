//! `kmeta demo`: replays a broker's death while threads route keys.

use std::hint::black_box;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use kmeta::{Change, Config, Metadata, Node, Step, TopicHandle};

use crate::events::Event;
use crate::failure::Failure;
use crate::text::{or_dash, write_table};

/// Written by `kmeta describe -t orders --save` against `scripts/kafka/cluster`.
const SCENES: [(&str, &[u8]); 3] = [
    ("Three brokers are up.", include_bytes!("demo/healthy.v13.bin")),
    ("Broker 2 was killed with SIGKILL.", include_bytes!("demo/killed.v13.bin")),
    ("Broker 2 is back, and has caught up.", include_bytes!("demo/revived.v13.bin")),
];
const API_VERSION: i16 = 13;
const SCENE_LENGTH: Duration = Duration::from_millis(700);
const KEYS: [&str; 4] = ["alice", "bob", "carol", "dave"];
const ROUTING_THREADS: usize = 2;

pub fn run(out: &mut impl Write) -> Result<(), Failure> {
    writeln!(out, "This replays Metadata responses captured from Apache Kafka 4.4.0. No network is used.")?;
    let metadata = Metadata::new(Config::new("127.0.0.1:19091"))?;
    let orders = metadata.track("orders")?;
    play(&metadata, &orders, SCENES[0], out)?;

    let (done, started) = (AtomicBool::new(false), Instant::now());
    let (routed, failed) = thread::scope(|scope| {
        let routers = [(); ROUTING_THREADS].map(|()| scope.spawn(|| route_until(&done, &metadata, &orders)));
        let played = SCENES[1..].iter().try_for_each(|scene| {
            thread::sleep(SCENE_LENGTH);
            play(&metadata, &orders, *scene, out)
        });
        // Relaxed: it guards no data.
        done.store(true, Ordering::Relaxed);
        let counts =
            routers.map(|router| router.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        played.map(|()| counts.iter().fold((0, 0), |sum, count| (sum.0 + count.0, sum.1 + count.1)))
    })?;
    let millions = routed as f64 / 1e6;
    let rate = millions / started.elapsed().as_secs_f64();
    writeln!(
        out,
        "\nMeanwhile {ROUTING_THREADS} threads routed {millions:.1} million keys ({rate:.1} million a second)."
    )?;
    Ok(writeln!(out, "Lookups that found no leader: {failed}.")?)
}

/// Returns how many keys were routed, and how many of them found no leader.
fn route_until(done: &AtomicBool, metadata: &Metadata, topic: &TopicHandle) -> (u64, u64) {
    let mut reader = metadata.reader();
    let (mut routed, mut failed) = (0_u64, 0);
    // Relaxed: it guards no data.
    while !done.load(Ordering::Relaxed) {
        let route = reader.route(topic, black_box(&routed.to_le_bytes()));
        failed += u64::from(!route.is_ok_and(|route| route.leader().is_some()));
        routed += 1;
    }
    (routed, failed)
}

fn play(
    metadata: &Metadata,
    topic: &TopicHandle,
    (title, body): (&str, &[u8]),
    out: &mut impl Write,
) -> Result<(), Failure> {
    let before = metadata.snapshot();
    answer_next_fetch(metadata, body)?;
    let after = metadata.snapshot();
    writeln!(out, "\n{title}")?;
    let is_headline = |change: &Change<'_>| {
        !matches!(change, Change::ReplicasChanged { .. } | Change::ClusterIdChanged { .. })
    };
    for change in after.changes_since(&before).into_iter().filter(is_headline) {
        writeln!(out, "  {}", Event::from(change).text)?;
    }
    let rows = topic.with_topic(|topic| {
        KEYS.map(|key| {
            let partition = topic.route(key.as_bytes()).ok().map(|route| route.partition());
            let leader = partition.and_then(|partition| topic.leader(partition));
            [
                key.to_owned(),
                or_dash(partition),
                or_dash(leader.map(Node::id)),
                or_dash(leader.map(Node::address)),
            ]
        })
    });
    writeln!(out)?;
    write_table(
        out,
        ["KEY", "PARTITION", "LEADER", "ADDRESS"],
        rows.map_err(|error| Failure::Failed(error.to_string()))?,
    )?;
    Ok(out.flush()?)
}

/// Does what a client's I/O thread does, with the recording in place of a socket.
fn answer_next_fetch(metadata: &Metadata, body: &[u8]) -> Result<(), Failure> {
    metadata.request_update();
    loop {
        match metadata.poll(Instant::now()) {
            Step::Fetch(mut fetch) => {
                fetch.request(API_VERSION, 0)?;
                // The header: correlation id 0, and no tagged fields.
                metadata.update(fetch, &[&[0; 5], body].concat(), Instant::now())?;
                return Ok(());
            }
            Step::Wait(until) => thread::sleep(until.saturating_duration_since(Instant::now())),
            step => return Err(Failure::Failed(format!("the replay went wrong: {step:?}"))),
        }
    }
}
