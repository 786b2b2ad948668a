//! The ways to send, and what they cost.

use std::hint::black_box;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use kmeta::{Producer, Record};

use crate::floor::Pair;

pub const PATIENCE: Duration = Duration::from_secs(120);
const RECORDS_IN_A_CALL: usize = 4096;

/// How many fates have been heard of. Relaxed: a flush comes between the writes and the read.
static HEARD: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Dropped,
    Callback,
    Listener,
    Many,
    /// So many tasks on one thread each await a record's result before they send the next.
    Awaited(usize),
}

/// The user and system time of the whole process, in nanoseconds for each of `count`.
pub fn cpu_cost(count: usize, work: impl FnOnce()) -> f64 {
    let cpu_nanos = || {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: it writes only to the local that it is given.
        assert_eq!(unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) }, 0);
        time.tv_sec as f64 * 1e9 + time.tv_nsec as f64
    };
    let before = cpu_nanos();
    work();
    (cpu_nanos() - before) / count as f64
}

#[derive(Clone, Copy)]
pub struct Load {
    pub topics: &'static [String],
    pub records: &'static [Pair],
    pub threads: usize,
}

/// Only the I/O thread calls a listener, and nearly all callbacks.
fn hear(is_delivered: bool, number: u64) {
    black_box(number);
    HEARD.fetch_add(is_delivered.into(), Relaxed);
}

impl Load {
    /// They go round the topics and the keys.
    pub fn stream(self, first: usize) -> impl Iterator<Item = Record<'static>> {
        let pairs = self.records.iter().cycle().skip(first % self.records.len());
        pairs
            .zip(self.topics.iter().cycle())
            .map(|((key, value), topic)| Record::new(topic).key(key).value(value))
    }

    /// Sends `count` records, which threads and tasks must divide, and checks that each is delivered.
    pub fn cost(self, producer: &Producer, way: Way, count: usize) -> f64 {
        let listening = producer.with_listener(|tag, fate| hear(fate.is_ok(), tag));
        let handle = if way == Way::Listener { &listening } else { producer };
        let before = producer.stats().delivered();
        let cost = cpu_cost(count, || {
            thread::scope(|scope| {
                for thread in 0..self.threads {
                    scope.spawn(move || self.send(handle, way, thread * 977, count / self.threads));
                }
            });
            handle.flush(PATIENCE).unwrap();
        });
        assert_eq!(producer.stats().delivered() - before, count as u64);
        assert_eq!(
            HEARD.swap(0, Relaxed),
            if matches!(way, Way::Callback | Way::Listener) { count } else { 0 }
        );
        cost
    }

    fn send(self, producer: &Producer, way: Way, first: usize, count: usize) {
        let mut records = self.stream(first).take(count);
        match way {
            Way::Dropped => records.for_each(|record| drop(producer.send(record).unwrap())),
            Way::Callback => {
                for (number, record) in (0..).zip(records) {
                    producer.send(record).unwrap().on_done(move |fate| hear(fate.is_ok(), number));
                }
            }
            Way::Listener => (0..)
                .zip(records)
                .for_each(|(number, record)| drop(producer.send(record.tag(number)).unwrap())),
            Way::Many => {
                for _ in 0..count.div_ceil(RECORDS_IN_A_CALL) {
                    producer.send_many(records.by_ref().take(RECORDS_IN_A_CALL)).accepted().unwrap();
                }
            }
            Way::Awaited(tasks) => self.await_each(producer, tasks, count / tasks),
        }
    }

    fn await_each(self, producer: &Producer, tasks: usize, count: usize) {
        let local = tokio::task::LocalSet::new();
        let producer = Rc::new(producer.clone());
        for task in 0..tasks {
            let producer = producer.clone();
            local.spawn_local(async move {
                for record in self.stream(task * 977).take(count) {
                    producer.send_async(record).await.unwrap().await.unwrap();
                }
            });
        }
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(local);
    }
}
