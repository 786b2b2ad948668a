//! A producer, a consumer and a watcher run for 20 minutes while one broker after another is killed.
//!
//! It measures its own process, so it must run alone: `.ci/run soak`.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use kmeta::{Change, Client, Config, Consumer, Delivery, ErrorKind, NodeId, OffsetReset, Producer, Record};

use crate::cluster::{Kafka, fresh_name};
use crate::requests::{Topic, assigned};
use crate::support::fake_broker::{PATIENCE, eventually};
use crate::support::sim::ms;
use crate::usage::Usage;

const LENGTH: Duration = Duration::from_secs(20 * 60);
const PARTITIONS: usize = 12;
const KEYS: u64 = 1000;
const RECORDS_PER_SECOND: u64 = 2000;

/// Ends the threads that watch it, also when a check fails.
struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

/// Sends numbered records at a steady pace, and returns how many. Each must be delivered.
fn produce(config: Config, topic: &str, stop: &AtomicBool) -> u64 {
    let producer = Producer::connect(config).unwrap();
    let (pending, deliveries) = mpsc::channel::<Delivery>();
    let checker = thread::spawn(|| deliveries.into_iter().for_each(|delivery| _ = delivery.wait().unwrap()));
    let (started, mut sent) = (Instant::now(), 0);
    while !stop.load(SeqCst) {
        while sent < started.elapsed().as_millis() as u64 * RECORDS_PER_SECOND / 1000 {
            let (key, value) = ((sent % KEYS).to_string(), format!("{sent:0100}"));
            pending.send(producer.send(Record::new(topic).key(&key).value(&value)).unwrap()).unwrap();
            sent += 1;
        }
        thread::sleep(ms(10));
    }
    drop(pending);
    checker.join().unwrap();
    println!("producer: {:?}", producer.stats());
    assert!(producer.stats().retries() > 0, "no kill hit a batch");
    sent
}

/// Counts each record once, and fails on a gap. Returns how many came again, as they may after a rebalance.
fn consume(config: Config, topic: &str, received: &AtomicU64, stop: &AtomicBool) -> u64 {
    let mut consumer =
        Consumer::connect(config.group_id(topic).auto_offset_reset(OffsetReset::Earliest)).unwrap();
    consumer.subscribe([topic]).unwrap();
    let (mut due, mut repeats): (Vec<u64>, _) = ((0..KEYS).collect(), 0);
    while !stop.load(SeqCst) {
        let Some(record) = consumer.poll(ms(100)).unwrap() else { continue };
        let number: u64 = str::from_utf8(record.value().unwrap()).unwrap().parse().unwrap();
        let due = &mut due[(number % KEYS) as usize];
        assert!(number <= *due, "record {due} is lost, or comes after {number}");
        if number == *due {
            *due += KEYS;
            received.fetch_add(1, SeqCst);
        } else {
            repeats += 1;
        }
    }
    consumer.close(PATIENCE).unwrap();
    repeats
}

/// Follows the leaders by events alone. Returns them, and how often they moved.
fn watch(client: &Client, topic: &str, stop: &AtomicBool) -> (Vec<Option<NodeId>>, usize) {
    let _kept_from_idling_out = client.metadata().await_topic(topic, PATIENCE).unwrap();
    let mut subscriber = client.metadata().subscribe();
    let mut leaders: Vec<_> =
        subscriber.cluster().topic(topic).unwrap().partitions().map(|it| it.leader_id()).collect();
    let mut moves = 0;
    while !stop.load(SeqCst) {
        let update = match subscriber.next_update(ms(100)) {
            Err(error) if error.kind() == ErrorKind::TimedOut => continue,
            update => update.unwrap(),
        };
        for change in update.changes() {
            if let Change::LeaderChanged { partition, from, to, .. } = change {
                assert_eq!(std::mem::replace(&mut leaders[partition.id() as usize], to), from);
                moves += 1;
            }
        }
    }
    (leaders, moves)
}

/// Takes a sample after each recovery. It ends early if the load does, which only a failure makes it do.
fn kill_in_turn(kafka: &Kafka, load_has_ended: impl Fn() -> bool) -> Vec<Usage> {
    let (started, mut samples) = (Instant::now(), Vec::new());
    for broker in (1..=3).cycle().take_while(|_| started.elapsed() < LENGTH && !load_has_ended()) {
        kafka.kill(broker);
        kafka.revive();
        samples.push(Usage::measure());
        println!(
            "{:>4} s, after killing {broker}: {:?}",
            started.elapsed().as_secs(),
            samples.last().unwrap()
        );
    }
    samples
}

#[test]
#[ignore = "needs real Kafka and 20 minutes: .ci/run soak"]
fn nothing_is_lost_and_nothing_grows() {
    let (kafka, topic) = (Kafka::take(), &fresh_name("soak"));
    let rotations: [&[i32]; 3] = [&[1, 2, 3], &[2, 3, 1], &[3, 1, 2]];
    // A longer segment can overflow the test cluster's small time index, and Kafka then fails to recover it.
    let configs = [("min.insync.replicas", "2"), ("segment.bytes", "16777216")];
    let replicas: Vec<_> = rotations.into_iter().cycle().take(PARTITIONS).collect();
    assert_eq!(kafka.brokers().create(&[assigned(topic, &replicas, &configs)], false)[0].0, 0);
    let (config, watcher) = (Config::new(&kafka.bootstrap), kafka.client());
    let (stop_sending, stop_reading, received) =
        (AtomicBool::new(false), AtomicBool::new(false), AtomicU64::new(0));

    let (samples, sent, repeats, (leaders, moves)) = thread::scope(|scope| {
        let (sending, reading) = (StopOnDrop(&stop_sending), StopOnDrop(&stop_reading));
        let producer = scope.spawn(|| produce(config.clone(), topic, &stop_sending));
        let consumer = scope.spawn(|| consume(config.clone(), topic, &received, &stop_reading));
        let watcher = scope.spawn(|| watch(&watcher, topic, &stop_reading));
        // The offsets topic is made for the first group, and needs all three brokers.
        eventually("records flow", || received.load(SeqCst) > 0);
        let samples = kill_in_turn(&kafka, || {
            producer.is_finished() || consumer.is_finished() || watcher.is_finished()
        });
        drop(sending);
        let sent = producer.join().unwrap();
        eventually("the consumer has every record", || {
            received.load(SeqCst) == sent || consumer.is_finished()
        });
        drop(reading);
        (samples, sent, consumer.join().unwrap(), watcher.join().unwrap())
    });

    let third = samples.len() / 3;
    let (early, late) = (Usage::peak(&samples[..third]), Usage::peak(&samples[samples.len() - third..]));
    println!("{} kills, {sent} records, {repeats} read again, {moves} leader moves", samples.len());
    println!("peak of the first third {early:?}, of the last {late:?}");
    assert!(samples.len() >= 15 && moves >= samples.len(), "too little happened");
    assert_eq!(received.load(SeqCst), sent);
    // Even if every kill cost it the group, it would go back only to its last commit, five seconds before.
    assert!(repeats <= samples.len() as u64 * 5 * RECORDS_PER_SECOND, "the consumer goes round in circles");
    let stored = kafka.kcat(&["-C", "-e", "-t", topic, "-f", "."], "").len();
    assert_eq!(stored as u64, sent, "the log has lost or doubled records");
    kafka.await_agreement(|cluster| {
        cluster.topic(topic).unwrap().partitions().map(|it| it.leader_id()).eq(leaders.clone())
    });

    // A leak of one byte in ten records, or of 4 KiB for each kill, would show.
    assert!(late.heap_kib <= early.heap_kib + 96, "the heap grows");
    // A slow failover queues more records, whose memory the allocator keeps.
    assert!(late.resident_kib <= early.resident_kib + 1024, "memory grows");
    assert!(late.threads <= early.threads, "threads pile up");
    // Each of the three clients may or may not have dialled the broker that came back.
    assert!(late.descriptors <= early.descriptors + 3, "descriptors pile up");
    assert_eq!(kafka.brokers().delete(Topic::Name(topic), None), 0);
}
