//! A producer, a consumer and a watcher run for 20 minutes while one broker after another is killed.
//!
//! It measures its own process, so it must run alone: `.ci/run soak`.

use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fs, thread};

use kmeta::{Change, Client, Config, Consumer, Delivery, ErrorKind, NodeId, OffsetReset, Producer, Record};
use serde_json::Value;

use crate::cluster::{Kafka, fresh_name};
use crate::requests::{Topic, assigned};
use crate::support::fake_broker::{PATIENCE, eventually};
use crate::support::process::kafka_script;
use crate::support::sim::{ms, secs};

const LENGTH: Duration = Duration::from_secs(20 * 60);
const PARTITIONS: usize = 12;
const KEYS: u64 = 1000;
const RECORDS_PER_SECOND: u64 = 2000;

/// What the process holds while all brokers are up.
#[derive(Clone, Copy, Debug, Default)]
struct Usage {
    memory_kib: usize,
    threads: usize,
    descriptors: usize,
}

impl Usage {
    fn now() -> Self {
        let status = fs::read_to_string("/proc/self/status").unwrap();
        let kib = |field| -> usize {
            let value = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
            value.trim_end_matches("kB").trim().parse().unwrap()
        };
        let entries = |folder| fs::read_dir(folder).unwrap().count();
        Self {
            // Not the pages of files: the kernel drops those as they cool, which would hide a leak.
            memory_kib: kib("RssAnon:") + kib("VmSwap:"),
            threads: entries("/proc/self/task"),
            descriptors: entries("/proc/self/fd"),
        }
    }

    fn peak(samples: &[Self]) -> Self {
        samples.iter().fold(Self::default(), |peak, sample| Self {
            memory_kib: peak.memory_kib.max(sample.memory_kib),
            threads: peak.threads.max(sample.threads),
            descriptors: peak.descriptors.max(sample.descriptors),
        })
    }
}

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

/// What kcat finds missing at any broker: a broker, or a replica from an ISR.
fn shortfall(kafka: &Kafka) -> Option<String> {
    kafka.bootstrap.split(',').find_map(|address| {
        let listing = Command::new("kcat").args(["-L", "-J", "-b", address]).output().unwrap().stdout;
        let listing: Value = serde_json::from_slice(&listing).unwrap_or_default();
        let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
        if items(&listing["brokers"]).len() < 3 {
            return Some(format!("{address} lists {}", listing["brokers"]));
        }
        items(&listing["topics"]).iter().find_map(|topic| {
            let short = items(&topic["partitions"]).into_iter().find(|it| items(&it["isrs"]).len() < 3)?;
            Some(format!("{address} has {} {short}", topic["topic"]))
        })
    })
}

/// Whether Kafka recovers is not kmeta's doing, so kcat judges that. A broker that isn't taken back starts again.
fn restart(kafka: &Kafka, broker: i32) {
    for _ in 0..3 {
        kafka_script(&["revive", &broker.to_string()], "");
        let started = Instant::now();
        while shortfall(kafka).is_some() && started.elapsed() < PATIENCE {
            thread::sleep(secs(1));
        }
        let Some(shortfall) = shortfall(kafka) else { return };
        println!("Kafka has not recovered: {shortfall}");
        kafka_script(&["kill", &broker.to_string()], "");
    }
    panic!("Kafka doesn't take broker {broker} back");
}

/// Takes a sample after each recovery. It ends early if the load does, which only a failure makes it do.
fn kill_in_turn(kafka: &Kafka, load_has_ended: impl Fn() -> bool) -> Vec<Usage> {
    let (started, mut samples) = (Instant::now(), Vec::new());
    for broker in (1..=3).cycle().take_while(|_| started.elapsed() < LENGTH && !load_has_ended()) {
        kafka.kill(broker);
        restart(kafka, broker);
        kafka.await_recovery();
        thread::sleep(secs(5));
        samples.push(Usage::now());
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
    let replicas: Vec<_> = rotations.into_iter().cycle().take(PARTITIONS).collect();
    assert_eq!(
        kafka.brokers().create(&[assigned(topic, &replicas, &[("min.insync.replicas", "2")])], false)[0].0,
        0
    );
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

    // A slow failover queues more records, whose memory the allocator keeps. One byte for each record would show.
    assert!(late.memory_kib <= early.memory_kib + 1024, "memory grows");
    assert!(late.threads <= early.threads, "threads pile up");
    // Each of the three clients may or may not have dialled the broker that came back.
    assert!(late.descriptors <= early.descriptors + 3, "descriptors pile up");
    assert_eq!(kafka.brokers().delete(Topic::Name(topic), None), 0);
}
