//! Seeded schedules of faults. `KMETA_SEED` runs one alone; threads still interleave as they will.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, mpsc};
use std::thread;

use fastrand::Rng;
use kmeta::embedded::{Api, Fault};
use kmeta::{Delivered, Error, ErrorCode, Producer, Record, murmur2};

use crate::rig::*;
use crate::support::count;
use crate::tap::Edit;

const BROKERS: i32 = 3;
const STEPS: u32 = 8;
const MAX_BATCH_BYTES: usize = 1500;
/// Each thread numbers its records from its own multiple of this.
const PER_THREAD: u32 = 1 << 16;
const PASSING_ERRORS: [i16; 9] = [2, 3, 5, 6, 7, 19, 20, 56, 74];

type Reached = BTreeMap<&'static str, usize>;
/// The numbers in each partition of one topic id.
type Logs = Vec<Vec<u32>>;

fn key(number: u32) -> Option<[u8; 1]> {
    (!number.is_multiple_of(5)).then_some([(number % 7) as u8])
}

struct Schedule {
    rig: Rig,
    rng: Rng,
    partitions: i32,
    may_recreate: bool,
    dead: Option<i32>,
    /// Of the topics that have been deleted.
    earlier_logs: Vec<Logs>,
    reached: Reached,
}

impl Schedule {
    fn logs(&self) -> Logs {
        (0..self.partitions).map(|partition| self.rig.numbers("t", partition)).collect()
    }

    fn revive(&mut self) {
        self.dead.take().into_iter().for_each(|broker| self.rig.restart_broker(broker).unwrap());
    }

    fn disturb(&mut self) {
        let (rig, rng) = (&self.rig, &mut self.rng);
        let (broker, partition, times) = (rng.i32(1..=BROKERS), rng.i32(0..self.partitions), rng.u64(1..=3));
        let (code, delay) = (ErrorCode::new(rng.choice(PASSING_ERRORS).unwrap()), ms(rng.u64(1..=4)));
        let api = rng.choice([Api::Produce, Api::Produce, Api::Metadata, Api::InitProducerId]).unwrap();
        let inject = |fault: Fault| rig.inject(fault.times(times));
        // A control that doesn't fit the cluster as it is now is refused, and isn't counted.
        let (name, is_done) = match rng.u8(..14) {
            0 | 1 => ("lost replies", (0..times).map(|_| rig.tap.edit(Edit::Lose)).count() > 0),
            choice @ 2..=6 => {
                let (name, fault) = match choice {
                    2 => ("dropped replies", Fault::drop_reply(api)),
                    3 => ("dropped requests", Fault::drop_request(api)),
                    4 => ("failed requests", Fault::fail_request(Api::Produce, code)),
                    5 => ("failed replies", Fault::fail_reply(Api::Produce, code)),
                    _ if rng.bool() => ("delays", Fault::delay_request(api, delay)),
                    _ => ("delays", Fault::delay_reply(api, delay)),
                };
                inject(fault);
                (name, true)
            }
            7 => ("leader moves", rig.move_leader("t", partition, broker).is_ok()),
            8 if self.dead.is_none() => {
                self.dead = Some(broker);
                ("kills", rig.kill_broker(broker).is_ok())
            }
            8 | 9 => ("restarts", rig.restart_broker(self.dead.take().unwrap_or(broker)).is_ok()),
            10 => ("shrunk ISRs", rig.shrink_isr("t", partition, broker).is_ok()),
            11 => ("lagging nodes", rig.hold_metadata(broker).is_ok()),
            12 if self.dead.is_none() => {
                self.partitions += 1;
                rig.grow_topic("t", self.partitions).unwrap();
                ("grown topics", true)
            }
            _ if self.may_recreate => {
                self.revive();
                let logs = self.rig.tap.paused(|| {
                    let logs = self.logs();
                    self.rig.delete_topic("t").unwrap();
                    logs
                });
                self.rig.create_topic("t", self.partitions, BROKERS).unwrap();
                let had_records = logs.iter().any(|log| !log.is_empty());
                self.earlier_logs.push(logs);
                ("recreations of a topic with records", had_records)
            }
            _ => return,
        };
        *self.reached.entry(name).or_default() += usize::from(is_done);
    }

    fn heal(&mut self) {
        self.revive();
        (1..=BROKERS).for_each(|broker| self.rig.release_metadata(broker).unwrap());
        (0..self.partitions).for_each(|partition| self.rig.restore_isr("t", partition).unwrap());
    }
}

type Fates = Vec<(u32, Result<Delivered, Error>)>;

/// Sends a burst for each step, and gives each number that it sent with whether it was too large.
fn send_bursts(
    producer: &Producer,
    (first, mut rng): (u32, Rng),
    steps: mpsc::Receiver<()>,
    fates: mpsc::Sender<(u32, Result<Delivered, Error>)>,
) -> Vec<(u32, bool)> {
    let (mut sent, has_large) = (Vec::new(), rng.u8(..4) == 0);
    for () in steps {
        for _ in 0..rng.u8(1..16) {
            let (number, is_large) = (first + sent.len() as u32, has_large && rng.u8(..30) == 0);
            let mut value = noise(number, if is_large { 2 * MAX_BATCH_BYTES } else { 4 });
            value.resize(value.len() + rng.usize(..80), b'x');
            let (key, record, fates) = (key(number), Record::new("t").value(&value), fates.clone());
            let delivery = producer.send(key.as_ref().map_or(record, |key| record.key(key))).unwrap();
            delivery.on_done(move |fate| drop(fates.send((number, fate))));
            sent.push((number, is_large));
        }
    }
    sent
}

fn run(seed: u64) -> Reached {
    let mut rng = Rng::with_seed(seed);
    let (partitions, version) = (rng.i32(1..=3), if rng.bool() { 13 } else { rng.i16(3..13) });
    let cluster = builder(BROKERS).set("min.insync.replicas", "2");
    let rig = Rig::of(
        cluster.set("message.max.bytes", MAX_BATCH_BYTES.to_string()).topic("t", partitions, BROKERS),
    );
    rig.cap_version(Api::Produce, version);
    let in_flight = rng.choice([1, 2, 5, 5]).unwrap();
    // Under a name alone, a request can't tell the new topic from the old, and may overtake one that failed.
    let may_recreate = version == 13 || in_flight == 1;
    let config = rig
        .tapped()
        .max_in_flight_requests_per_connection(in_flight)
        .batch_size(rng.choice([0, 200, 1000, 16384]).unwrap())
        .linger(ms(rng.choice([0, 0, 1, 3]).unwrap()))
        .compression_type(CODECS[rng.usize(..if version < 7 { 4 } else { 5 })]);
    let producer = rig.producer(config);
    let threads: Vec<_> = (0..rng.u32(1..=3)).map(|thread| (thread * PER_THREAD, rng.fork())).collect();
    let (dead, earlier_logs, reached) = Default::default();
    let mut schedule = Schedule { rig, rng, partitions, may_recreate, dead, earlier_logs, reached };

    let (report, fates) = mpsc::channel();
    let sent: Vec<_> = thread::scope(|scope| {
        let start = |thread| {
            let ((step, steps), producer, report) = (mpsc::sync_channel(0), &producer, report.clone());
            (step, scope.spawn(move || send_bursts(producer, thread, steps, report)))
        };
        let (steps, senders): (Vec<_>, Vec<_>) = threads.into_iter().map(start).unzip();
        if schedule.rng.u8(..4) > 0 {
            // Otherwise, on a busy machine, most faults would be over before the first record is written.
            (0..2).for_each(|_| steps.iter().for_each(|step| step.send(()).unwrap()));
            let _ = producer.flush(PATIENCE);
        }
        for _ in 0..STEPS {
            steps.iter().for_each(|step| step.send(()).unwrap());
            schedule.disturb();
            // Lets the producer meet the fault, unless that stops it.
            let _ = producer.flush(ms(schedule.rng.u64(..8)));
        }
        drop(steps);
        senders.into_iter().flat_map(|sender| sender.join().unwrap()).collect()
    });
    schedule.heal();
    let _ = producer.close(PATIENCE);

    let (stats, logs) = (producer.stats(), schedule.logs());
    let Schedule { rig, mut earlier_logs, mut reached, .. } = schedule;
    let large = sent.iter().filter(|(_, is_large)| *is_large).count();
    earlier_logs.push(logs);
    check(&sent, fates.try_iter().collect(), &earlier_logs, partitions);
    assert_eq!((stats.delivered(), stats.failed()), ((sent.len() - large) as u64, large as u64));
    assert_eq!(stats.buffered_bytes(), 0);
    reached.extend([
        ("records", sent.len()),
        ("oversized records", large),
        ("retries", stats.retries() as usize),
        ("duplicates refused", rig.tap.state().duplicates),
    ]);
    reached
}

fn check(sent: &[(u32, bool)], mut fates: Fates, topics: &[Logs], first_count: i32) {
    fates.sort_by_key(|(number, _)| *number);
    assert!(fates.iter().map(|fate| fate.0).eq(sent.iter().map(|sent| sent.0)), "not each ended once");
    for ((number, is_large), (_, fate)) in sent.iter().zip(fates) {
        if *is_large {
            assert_eq!(fate.unwrap_err().code(), Some(ErrorCode::MESSAGE_TOO_LARGE));
            assert!(!topics.iter().flatten().flatten().any(|stored| stored == number));
            continue;
        }
        let delivered = fate.unwrap_or_else(|error| panic!("record {number}: {error}"));
        let (partition, offset) = (delivered.partition() as usize, delivered.offset().unwrap() as usize);
        let is_there = |logs: &Logs| logs.get(partition).and_then(|log| log.get(offset)) == Some(number);
        assert!(topics.iter().any(is_there), "record {number} is not at {delivered:?}: {topics:?}");
        let mut counts = first_count as usize..=topics.last().unwrap().len();
        let hash = key(*number).map(|key| (murmur2(&key) & 0x7fff_ffff) as usize);
        assert!(
            hash.is_none_or(|hash| counts.any(|count| hash % count == partition)),
            "{number} has strayed"
        );
    }
    for logs in topics {
        let mut seen = HashSet::new();
        assert!(logs.iter().flatten().all(|number| seen.insert(number)), "doubled: {logs:?}");
        // A thread's order within a partition includes that of each of its keys.
        for (log, thread) in logs.iter().flat_map(|log| (0..3).map(move |thread| (log, thread))) {
            assert!(
                log.iter().filter(|number| *number / PER_THREAD == thread).is_sorted(),
                "reordered: {log:?}"
            );
        }
    }
}

#[test]
fn no_schedule_of_faults_loses_doubles_or_reorders_a_record() {
    let only = std::env::var("KMETA_SEED").ok().map(|seed| seed.parse::<u64>().unwrap());
    let seeds = only.map_or(0..count(100, 1000), |seed| seed..seed + 1);
    let (next, total) = (AtomicU64::new(seeds.start), Mutex::new(Reached::new()));
    let work = || {
        for seed in std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|seed| *seed < seeds.end)
        {
            let reached =
                std::panic::catch_unwind(|| run(seed)).unwrap_or_else(|_| panic!("KMETA_SEED={seed}"));
            reached
                .into_iter()
                .for_each(|(name, count)| *total.lock().unwrap().entry(name).or_default() += count);
        }
    };
    thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(work))));
    let total = total.into_inner().unwrap();
    println!("{total:#?}");
    if only.is_none() {
        assert_eq!(total.len(), 17, "{total:#?}");
        assert!(total.values().all(|count| *count as u64 >= seeds.end / 50), "{total:#?}");
    }
}
