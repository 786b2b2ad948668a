//! Two threads: two readers, or a reader and a writer.

use std::hint::{black_box, spin_loop};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::{Duration, Instant};

use crate::contenders::{Contender, Kmeta, for_each_contender, nanos};
use crate::lookups::floor;
use crate::results::{Measure, Results, Sampler, Who, quantile, sampler};
use crate::support::sim::{FOREVER, leaders, ms};
use crate::workloads::Workloads;

const TURNS: usize = 7;
const SPELL: Duration = ms(100);
const WRITE_EVERY: Duration = ms(1);
const READ_EVERY: Duration = Duration::from_micros(10);
const HINT_EVERY: Duration = Duration::from_micros(200);
const PACED_READS: usize = 30_000;

type Inputs<'a> = [(&'a str, &'a [u8])];

/// Lookups in each nanosecond, over one spell.
#[inline(never)]
fn rate<R>(inputs: &Inputs<'_>, mut route: impl FnMut(&str, &[u8]) -> R) -> f64 {
    let (start, mut count) = (Instant::now(), 0);
    while start.elapsed() < SPELL {
        black_box(inputs).iter().for_each(|(topic, key)| _ = black_box(route(topic, key)));
        count += inputs.len();
    }
    count as f64 / start.elapsed().as_nanos() as f64
}

fn scaling(rate: impl Fn() -> f64 + Sync) -> f64 {
    let start = Barrier::new(2);
    let together = || (start.wait(), rate()).1;
    let both = thread::scope(|scope| {
        let other = scope.spawn(together);
        together() + other.join().unwrap()
    });
    both / rate()
}

fn spin_until(time: Instant) {
    while Instant::now() < time {
        spin_loop();
    }
}

/// Runs `work` beside a thread that calls `write` 1,000 times a second, and spins in between.
fn beside<T>(mut write: impl FnMut() + Send, work: impl FnOnce() -> T) -> T {
    let (done, start) = (AtomicBool::new(false), Barrier::new(2));
    thread::scope(|scope| {
        scope.spawn(|| {
            start.wait();
            let mut due = Instant::now();
            while !done.load(Relaxed) {
                write();
                due += WRITE_EVERY;
                spin_until(due);
            }
        });
        start.wait();
        let result = work();
        done.store(true, Relaxed);
        result
    })
}

fn paced_tail<R>(inputs: &Inputs<'_>, mut route: impl FnMut(&str, &[u8]) -> R) -> f64 {
    // Written once before, so that no page fault falls into a lookup.
    let mut latencies = vec![1.0; PACED_READS];
    for (latency, (topic, key)) in latencies.iter_mut().zip(inputs.iter().cycle()) {
        spin_until(Instant::now() + READ_EVERY);
        *latency = nanos(|| route(topic, key));
    }
    quantile(&latencies, 0.999)
}

/// Moves a leader of the very topic that is being read.
fn move_leader(contender: &impl Contender, topic: &str) {
    static EPOCH: AtomicI32 = AtomicI32::new(100);
    let epoch = EPOCH.fetch_add(1, Relaxed);
    contender.hint(topic, (epoch % 100, epoch % 29 + 1, epoch));
}

fn samplers<'a, C: Contender + 'a>(workloads: &'a Workloads, inputs: &'a Inputs<'a>) -> [Sampler<'a>; 3] {
    let contender = Arc::new(C::loaded(workloads, &workloads.medium));
    let ([a, b, c], topic) = ([(); 3].map(|()| contender.clone()), inputs[0].0);
    [
        sampler(Measure::TwoThreads, C::WHO, move || {
            let contender = &*a;
            scaling(|| rate(inputs, contender.router()))
        }),
        sampler(Measure::BesideWriter, C::WHO, move || {
            let contender = &*b;
            let read = || rate(inputs, contender.router());
            beside(|| move_leader(contender, topic), read) / beside(|| {}, read)
        }),
        sampler(Measure::Tail, C::WHO, move || {
            let contender = &*c;
            beside(|| move_leader(contender, topic), || paced_tail(inputs, contender.router()))
        }),
    ]
}

/// The median time until a sleeping thread is back from `await_update`.
fn wake_latency(kmeta: &Kmeta, topic: &str) -> f64 {
    let latencies = [(); 21].map(|()| {
        let seen = kmeta.metadata.version();
        thread::scope(|scope| {
            let waiter = scope.spawn(|| kmeta.metadata.await_update(seen, FOREVER).map(|_| Instant::now()));
            thread::sleep(ms(1));
            let start = Instant::now();
            move_leader(kmeta, topic);
            (waiter.join().unwrap().unwrap() - start).as_nanos() as f64
        })
    });
    quantile(&latencies, 0.5)
}

/// Hints come every 200 µs, during updates that each change every topic.
fn hint_beside_decode(kmeta: &Kmeta, workloads: &Workloads) -> f64 {
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            for workload in [&workloads.large_reordered, &workloads.large].repeat(3) {
                kmeta.update(workloads, workload);
            }
            is_done.store(true, Relaxed);
        });
        let mut latencies = Vec::new();
        while !is_done.load(Relaxed) {
            spin_until(Instant::now() + HINT_EVERY);
            if kmeta.is_updating() {
                latencies
                    .push(nanos(|| move_leader(kmeta, fastrand::choice(&workloads.large.names).unwrap())));
            }
        }
        quantile(&latencies, 0.99)
    })
}

pub fn run(workloads: &Workloads, results: &mut Results) {
    let (kmeta, inputs) =
        (Kmeta::loaded(workloads, &workloads.medium), workloads.inputs(&workloads.medium, true));
    let (metadata, topic) = (&kmeta.metadata, inputs[0].0);
    let handle = metadata.track(topic).unwrap();
    let leaders = handle.with_topic(leaders).unwrap();
    let mut all = vec![
        sampler(Measure::TwoThreads, Who::Floor, || {
            scaling(|| rate(&inputs, |_, key| floor(black_box(&leaders), key)))
        }),
        sampler(Measure::TwoThreads, Who::SharedHandle, || {
            scaling(|| rate(&inputs, |_, key| handle.route(key)))
        }),
        sampler(Measure::TwoThreads, Who::SharedMetadata, || {
            scaling(|| rate(&inputs, |topic, key| metadata.route(topic, key)))
        }),
        sampler(Measure::TwoThreads, Who::Miss, || {
            scaling(|| rate(&inputs, |_, key| metadata.route("untracked", key)))
        }),
        sampler(Measure::Wake, Who::Kmeta, || wake_latency(&kmeta, topic)),
    ];
    all.extend(for_each_contender!(samplers(workloads, &inputs)).into_iter().flatten());
    results.interleave(TURNS, all);

    let large = Kmeta::loaded(workloads, &workloads.large);
    results.interleave(
        TURNS,
        vec![sampler(Measure::HintBesideDecode, Who::Kmeta, || hint_beside_decode(&large, workloads))],
    );
}
