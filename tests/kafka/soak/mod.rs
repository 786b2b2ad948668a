//! Every kind of client runs for 30 minutes, over TLS and with logins that expire, while one broker after
//! another is killed.
//!
//! It measures its own process, so it must run alone: `.ci/run soak`.

mod records;
mod stay;
mod topics;
mod usage;

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use kmeta::admin::{Admin, NewTopic};
use kmeta::kraft::Observer;
use kmeta::{Client, Config};

use crate::cluster::{Kafka, fresh_name};
use crate::support::fake_broker::{PATIENCE, eventually};
use crate::support::process::kafka_script;
use crate::support::sim::secs;
use records::{Ledger, RECORDS_PER_SECOND};
use stay::{Stay, Visitors};
use usage::Usage;

const LENGTH: Duration = Duration::from_secs(30 * 60);

/// Ends the threads that watch it, also when a check fails.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

/// For `brokers` or `controllers`.
fn secure_config(whom: &str) -> Config {
    Config::default().properties(kafka_script(&["secure-settings", whom], "")).unwrap()
}

/// Gives the number of kills, and a sample after every other, so that some kills meet visitors who have settled.
/// It ends early if the load does, which only a failure makes it do.
fn kill_in_turn(
    kafka: &Kafka,
    visitors: &Visitors,
    load_has_ended: impl Fn() -> bool,
) -> (usize, Vec<Usage>) {
    let started = Instant::now();
    let (mut kills, mut samples) = (0, Vec::new());
    for broker in (1..=3).cycle().take_while(|_| started.elapsed() < LENGTH && !load_has_ended()) {
        kafka.kill(broker);
        kafka.revive();
        kills += 1;
        if kills % 2 == 0 {
            let usage = visitors.while_away(Usage::measure);
            println!("{:>4} s, after killing {broker}: {usage:?}", started.elapsed().as_secs());
            samples.push(usage);
        }
    }
    (kills, samples)
}

#[test]
#[ignore = "needs real Kafka with TLS, and 30 minutes: .ci/run soak"]
fn nothing_is_lost_and_nothing_grows() {
    let kafka = Kafka::take();
    let [input, output] = &["soak", "copies"].map(fresh_name);
    // Deleted topics must leave the clients within a small part of the run.
    let config = &secure_config("brokers").metadata_max_idle(secs(10)).metadata_max_age(secs(10));
    let watcher = Client::connect(config.clone().metadata_max_age(secs(1))).unwrap();
    let observer = Observer::connect(secure_config("controllers"), Some("SECURE")).unwrap();
    let topics = [input, output].map(|name| {
        let topic = NewTopic::new(name).partitions(12).replicas(3).config("min.insync.replicas", "2");
        // A longer segment can overflow the test cluster's small time index, and Kafka then fails to recover it.
        topic.config("segment.bytes", "4194304")
    });
    Admin::from_client(&watcher).create_topics(topics, PATIENCE).unwrap().into_result().unwrap();
    let [read, copied] = &[Ledger::default(), Ledger::default()];
    let [stop_sending, stop_reading] = &[AtomicBool::new(false), AtomicBool::new(false)];
    let visitors = &Visitors::default();

    let ((kills, samples), sent, churned, followed) = thread::scope(|scope| {
        let sending = StopOnDrop(stop_sending);
        let reading = StopOnDrop(stop_reading);
        let producer = scope.spawn(|| records::produce(config, input, stop_sending));
        let churner = scope.spawn(|| topics::churn(config, stop_sending));
        let followers = [watcher.metadata(), observer.metadata()]
            .map(|metadata| scope.spawn(|| topics::follow_leaders(metadata, input, stop_reading)));
        // One member of each group stays, and the other comes and goes.
        let mut readers = vec![scope.spawn(|| records::read_committed(config, output, copied, stop_reading))];
        for (name, stay) in [("steady", Stay::ForGood), ("restless", Stay::Briefly(visitors))] {
            readers.push(
                scope.spawn(move || records::share_cooperatively(config, input, stay, read, stop_reading)),
            );
            readers
                .push(scope.spawn(move || records::copy(config, name, [input, output], stay, stop_reading)));
        }
        let has_failed = || {
            readers.iter().any(|reader| reader.is_finished())
                || followers.iter().any(|follower| follower.is_finished())
        };
        // Kafka's own topics are made for the first group and transaction, and need all three brokers.
        eventually("records flow", || read.count() > 0 && copied.count() > 0);
        let samples = kill_in_turn(&kafka, visitors, || {
            producer.is_finished() || churner.is_finished() || has_failed()
        });
        drop(sending);
        let sent = producer.join().unwrap();
        eventually("every record is read and copied", || {
            [read.count(), copied.count()] == [sent; 2] || has_failed()
        });
        let churned = churner.join().unwrap();
        drop(reading);
        (samples, sent, churned, followers.map(|follower| follower.join().unwrap()))
    });

    let third = samples.len() / 3;
    let early = Usage::peak(&samples[..third]);
    let late = Usage::peak(&samples[samples.len() - third..]);
    println!("{kills} kills, {sent} records, {} read again, {churned} topics", read.repeats());
    println!("peak of the first third {early:?}, of the last {late:?}");
    assert!(kills >= 15 && churned >= kills, "too little happened");
    assert_eq!([read.count(), copied.count(), copied.repeats()], [sent, sent, 0]);
    // Even if every kill cost it the group, it would go back only to its last commit, five seconds before.
    assert!(read.repeats() <= kills as u64 * 5 * RECORDS_PER_SECOND, "the group goes round in circles");
    for topic in [input, output] {
        let stored = kafka
            .kcat(&["-C", "-e", "-t", topic, "-X", "isolation.level=read_committed", "-f", "."], "")
            .len();
        assert_eq!(stored as u64, sent, "{topic} has lost or doubled records");
    }
    for (leaders, moves) in followed {
        println!("{moves} leader moves");
        assert!(moves >= kills, "moves went unseen");
        kafka.await_agreement(|cluster| {
            cluster.topic(input).unwrap().partitions().map(|it| it.leader_id()).eq(leaders.clone())
        });
    }

    // A leak of one byte in ten records, or of 4 KiB for each kill, would show.
    assert!(late.heap_kib <= early.heap_kib + 96, "the heap grows");
    // A slow failover queues more records, whose memory the allocator keeps.
    assert!(late.resident_kib <= early.resident_kib + 1024, "memory grows");
    assert!(late.threads <= early.threads, "threads pile up");
    // Each client may or may not have dialled the broker that came back.
    assert!(late.descriptors <= early.descriptors + 12, "descriptors pile up");
}
