//! The Rust contenders, each in a process of its own. `go/` and `java/` do the same, with the same constants.

mod kacrab;
mod kmeta;
mod krafka;
mod rdkafka;

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{io, mem, process, thread};

use crate::case::{Case, Results};
use crate::support::fake_broker::eventually;
use crate::who::Who;

/// The first argument by which the harness starts itself as a contender.
pub const COMMAND: &str = "contender";
pub const KEY_COUNT: usize = 1 << 14;
/// The fixed rate at which latency is taken.
pub const PER_MILLI: usize = 20;
const BUFFER_BYTES: usize = 32 << 20;
const BATCH_BYTES: usize = 16384;

pub struct Input {
    topic: Arc<str>,
    pub key: [u8; 16],
    value: [u8; 84],
}

/// One record for each key. They go to the topics in turn.
pub fn inputs(topics: &[String]) -> Vec<Input> {
    let topics: Vec<Arc<str>> = topics.iter().map(|name| name.as_str().into()).collect();
    let input = |index: usize| {
        let mixed = (index as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let user = mixed % 999_983;
        let item = mixed >> 50;
        let ms = mixed % 977;
        let json = format!(r#"{{"user":{user},"event":"page_view","path":"/shop/item/{item}","ms":{ms}}}"#);
        Input {
            topic: topics[index % topics.len()].clone(),
            key: format!("{index:016}").as_bytes().try_into().unwrap(),
            value: format!("{json:84}").as_bytes().try_into().unwrap(),
        }
    };
    (0..KEY_COUNT).map(input).collect()
}

/// The settings that kmeta, librdkafka and kacrab spell alike.
fn common_settings(case: Case) -> Vec<(&'static str, String)> {
    vec![
        ("acks", "all".into()),
        ("enable.idempotence", "true".into()),
        ("batch.size", BATCH_BYTES.to_string()),
        ("linger.ms", case.linger.as_millis().to_string()),
        ("max.in.flight.requests.per.connection", "5".into()),
        ("compression.type", case.codec.into()),
    ]
}

/// With those that only kmeta and librdkafka spell alike.
fn librdkafka_settings(case: Case) -> Vec<(&'static str, String)> {
    let mut settings = common_settings(case);
    settings.push(("queue.buffering.max.kbytes", (BUFFER_BYTES / 1024).to_string()));
    settings.push(("partitioner", "murmur2_random".into()));
    settings.extend(level(case).map(|level| ("compression.level", level.to_string())));
    settings
}

/// Snappy has no levels, and every Rust contender's LZ4 is the fast one unless a level is set.
fn level(case: Case) -> Option<i32> {
    match case.codec {
        "gzip" => Some(6),
        "zstd" => Some(3),
        _ => None,
    }
}

/// Hands out laps of the inputs until a deadline. The records of all laps together are numbered from 1.
struct Laps {
    inputs: &'static [Input],
    threads: usize,
    until: Instant,
    taken: AtomicUsize,
}

impl Laps {
    /// Every input once. Threads start apart, or they would queue for the same partitions in step.
    fn take(&self, thread: usize) -> Option<impl Iterator<Item = (usize, &'static Input)> + use<>> {
        if self.sent() > 0 && Instant::now() >= self.until {
            return None;
        }
        let first = self.taken.fetch_add(1, Relaxed) * KEY_COUNT + 1;
        let (head, tail) = self.inputs.split_at(thread * KEY_COUNT / self.threads);
        Some((first..).zip(tail.iter().chain(head)))
    }

    fn sent(&self) -> usize {
        self.taken.load(Relaxed) * KEY_COUNT
    }

    fn on_each_thread(&self, work: impl Fn(usize) + Sync) {
        let work = &work;
        thread::scope(|scope| {
            for thread in 0..self.threads {
                scope.spawn(move || work(thread));
            }
        });
    }

    /// For the contenders whose send blocks.
    fn send_all(&self, send: impl Fn(usize, &'static Input) + Sync) {
        self.on_each_thread(|thread| {
            while let Some(lap) = self.take(thread) {
                lap.for_each(|(number, input)| send(number, input));
            }
        });
    }
}

/// The sum of the numbers that were heard. It shows a result that is lost, repeated or given another's number.
static HEARD: AtomicUsize = AtomicUsize::new(0);
static IS_TIMED: AtomicBool = AtomicBool::new(false);
static ENDS: Mutex<Vec<(usize, Instant)>> = Mutex::new(Vec::new());

/// What every callback does with a record's result.
fn hear<T>(number: usize, result: Result<T, impl std::fmt::Display>) {
    if let Err(error) = result {
        fail(error)
    }
    if IS_TIMED.load(Relaxed) {
        let now = Instant::now();
        ENDS.lock().unwrap().push((number, now));
    }
    HEARD.fetch_add(number, Release);
}

fn wait_to_hear(count: usize) {
    eventually("one result for each record", || HEARD.load(Acquire) == count * (count + 1) / 2);
    HEARD.store(0, Relaxed);
}

/// Unlike a panic, this ends the process from any thread.
fn fail(error: impl std::fmt::Display) -> ! {
    eprintln!("a record failed: {error}");
    process::exit(1)
}

trait Contender {
    /// Sends every lap, and waits until all is delivered. With [`Results::Each`], [`hear`] gets every result.
    fn saturate(&self, laps: &Arc<Laps>);

    /// Calls [`hear`] as soon as the record ends. The case must have [`Results::Each`].
    fn send_timed(&self, number: usize, input: &'static Input);
}

/// Gives the sorted latencies. They run from when a record was due, so a stalled sender hides nothing.
fn pace(
    contender: &dyn Contender,
    inputs: &'static [Input],
    millis: usize,
    per_milli: usize,
) -> Vec<Duration> {
    let count = millis * per_milli;
    ENDS.lock().unwrap().reserve(count);
    IS_TIMED.store(true, Relaxed);
    let mut records = (1..).zip(inputs.iter().cycle());
    let start = Instant::now();
    let due = |milli: usize| start + Duration::from_millis(milli as u64);
    for milli in 0..millis {
        thread::sleep(due(milli).saturating_duration_since(Instant::now()));
        for (number, input) in records.by_ref().take(per_milli) {
            contender.send_timed(number, input);
        }
    }
    wait_to_hear(count);
    IS_TIMED.store(false, Relaxed);
    let ends = mem::take(&mut *ENDS.lock().unwrap());
    let mut latencies: Vec<_> =
        ends.iter().map(|&(number, end)| end - due((number - 1) / per_milli)).collect();
    latencies.sort_unstable();
    latencies
}

/// Speaks the protocol that [`crate::process`] describes.
pub fn serve(args: &[String]) {
    let [name, bootstrap, case @ ..] = args else { panic!("expected NAME BOOTSTRAP and a case") };
    let case = Case::from_args(case).expect("expected TOPICS PARTITIONS RESULTS THREADS CODEC LINGER_MS");
    let inputs = &*inputs(&case.topic_names()).leak();
    let contender: Box<dyn Contender> = match Who::named(name).unwrap() {
        Who::Kmeta => Box::new(kmeta::Kmeta::connect(bootstrap, case)),
        Who::Rdkafka => Box::new(rdkafka::Rdkafka::new(bootstrap, case)),
        Who::Krafka => Box::new(krafka::Krafka::connect(bootstrap, case)),
        Who::Kacrab => Box::new(kacrab::Kacrab::connect(bootstrap, case)),
        Who::Java | Who::FranzGo => panic!("{name} is a program of its own"),
    };
    println!("{}", process::id());
    for line in io::stdin().lines().map(Result::unwrap) {
        let (millis, per_milli) = line.split_once(' ').unwrap();
        let millis: usize = millis.parse().unwrap();
        let per_milli: usize = per_milli.parse().unwrap();
        if per_milli == 0 {
            let until = Instant::now() + Duration::from_millis(millis as u64);
            let laps = Arc::new(Laps { inputs, threads: case.threads, until, taken: AtomicUsize::new(0) });
            contender.saturate(&laps);
            if case.results == Results::Each {
                wait_to_hear(laps.sent());
            }
            println!("{} 0 0", laps.sent());
        } else {
            let latencies = pace(&*contender, inputs, millis, per_milli);
            let count = latencies.len();
            println!(
                "{count} {} {}",
                latencies[count / 2].as_nanos(),
                latencies[count * 99 / 100].as_nanos()
            );
        }
    }
}
