//! The Rust contenders, each in a process of its own. `go/` and `java/` do the same, with the same constants.

mod kmeta;
mod krafka;
mod rdkafka;

use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};
use std::{io, mem, process, thread};

use crate::who::Who;

/// The first argument by which the harness starts itself as a contender.
pub const COMMAND: &str = "contender";
pub const BUFFER_BYTES: usize = 32 << 20;
pub const KEY_COUNT: usize = 1 << 14;
/// The fixed rate at which latency is taken.
pub const PER_MILLI: usize = 20;
const BATCH_BYTES: usize = 16384;
const LINGER: Duration = Duration::from_millis(5);
static VALUE: [u8; 84] = [b'v'; 84];

type Key = [u8; 16];

pub fn keys() -> &'static [Key] {
    static KEYS: LazyLock<Vec<Key>> = LazyLock::new(|| {
        (0..KEY_COUNT).map(|index| format!("{index:016}").as_bytes().try_into().unwrap()).collect()
    });
    &KEYS
}

/// The settings that kmeta and librdkafka spell alike.
fn common_settings() -> [(&'static str, String); 8] {
    [
        ("acks", "all".into()),
        ("enable.idempotence", "true".into()),
        ("batch.size", BATCH_BYTES.to_string()),
        ("linger.ms", LINGER.as_millis().to_string()),
        ("max.in.flight", "5".into()),
        ("queue.buffering.max.kbytes", (BUFFER_BYTES / 1024).to_string()),
        ("compression.type", "none".into()),
        ("partitioner", "murmur2_random".into()),
    ]
}

/// Every key once. Threads start apart, or they would queue for the same partitions in step.
fn lap(thread: usize, threads: usize) -> impl Iterator<Item = &'static Key> {
    let (head, tail) = keys().split_at(thread * KEY_COUNT / threads);
    tail.iter().chain(head)
}

/// For the contenders whose send blocks. Gives how many records were sent.
fn send_laps(threads: usize, until: Instant, send: impl Fn(&'static Key) + Sync) -> usize {
    let laps = |thread| {
        let mut sent = 0;
        while sent == 0 || Instant::now() < until {
            lap(thread, threads).for_each(&send);
            sent += KEY_COUNT;
        }
        sent
    };
    thread::scope(|scope| {
        let senders: Vec<_> = (0..threads).map(|thread| scope.spawn(move || laps(thread))).collect();
        senders.into_iter().map(|sender| sender.join().unwrap()).sum()
    })
}

static LATENCIES: Mutex<Vec<Duration>> = Mutex::new(Vec::new());

fn note_delivery(due: Instant) {
    LATENCIES.lock().unwrap().push(due.elapsed());
}

/// Unlike a panic, this ends the process from any thread.
fn fail(error: impl std::fmt::Display) -> ! {
    eprintln!("a record failed: {error}");
    process::exit(1)
}

trait Contender {
    /// Sends whole laps on each thread, waits for every result, and gives how many were delivered.
    fn saturate(&self, threads: usize, until: Instant) -> usize;

    /// Calls [`note_delivery`] or [`fail`] when the record ends.
    fn send_timed(&self, key: &'static Key, due: Instant);
}

/// Gives the count and the p99. Times run from when a record was due, so a stalled sender hides nothing.
fn pace(contender: &dyn Contender, millis: usize, per_milli: usize) -> (usize, Duration) {
    let count = millis * per_milli;
    LATENCIES.lock().unwrap().reserve(count);
    let (start, mut keys) = (Instant::now(), keys().iter().cycle());
    for milli in 0..millis {
        let due = start + Duration::from_millis(milli as u64);
        thread::sleep(due.saturating_duration_since(Instant::now()));
        keys.by_ref().take(per_milli).for_each(|key| contender.send_timed(key, due));
    }
    while LATENCIES.lock().unwrap().len() < count {
        thread::sleep(LINGER);
    }
    let mut latencies = mem::take(&mut *LATENCIES.lock().unwrap());
    latencies.sort_unstable();
    (latencies.len(), latencies[count * 99 / 100])
}

/// Speaks the protocol that [`crate::process`] describes.
pub fn serve(args: &[String]) {
    let [name, bootstrap, topic, threads] = args else { panic!("expected NAME BOOTSTRAP TOPIC THREADS") };
    let (topic, threads) = (&*topic.clone().leak(), threads.parse().unwrap());
    let contender: Box<dyn Contender> = match Who::named(name).unwrap() {
        Who::Kmeta => Box::new(kmeta::Kmeta::connect(bootstrap, topic)),
        Who::Rdkafka => Box::new(rdkafka::Rdkafka::new(bootstrap, topic)),
        Who::Krafka => Box::new(krafka::Krafka::connect(bootstrap, topic, threads)),
        Who::Java | Who::FranzGo => panic!("{name} is a program of its own"),
    };
    println!("{}", process::id());
    for line in io::stdin().lines().map(Result::unwrap) {
        let (millis, per_milli) = line.split_once(' ').unwrap();
        let millis: usize = millis.parse().unwrap();
        let (delivered, p99) = match per_milli.parse().unwrap() {
            0 => {
                let until = Instant::now() + Duration::from_millis(millis as u64);
                (contender.saturate(threads, until), Duration::ZERO)
            }
            per_milli => pace(&*contender, millis, per_milli),
        };
        println!("{delivered} {}", p99.as_nanos());
    }
}
