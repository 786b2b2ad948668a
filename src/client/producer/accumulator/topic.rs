//! The records that wait, in order, until their topic's partitions are known.

use std::collections::VecDeque;
use std::time::Instant;

use super::{Accumulator, Charge, Delivery, Notice, Promise, Record, Refused, Stamped, Urgency};
use crate::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use crate::sync::{Arc, Mutex};
use crate::wire::Header;

pub(crate) struct TopicQueues {
    pub(crate) name: std::sync::Arc<str>,
    /// Counts the producer's topics from 0.
    pub(crate) index: usize,
    /// Whether new records must get in line behind waiting ones. Written under the lock.
    is_holding: AtomicBool,
    /// `None` once closed.
    waiting: Mutex<Option<VecDeque<Waiting>>>,
    longest_backlog: Backlog,
}

/// On a cache line of its own, since it changes with batches, and the rest is read for each record.
/// Relaxed throughout: it only steers the choice of partitions.
#[repr(align(64))]
struct Backlog(AtomicU32);

type Field = Option<Box<[u8]>>;

/// A copy of a record that has no partition yet.
pub(crate) struct Waiting {
    partition: Option<i32>,
    key: Field,
    value: Field,
    headers: Vec<(Box<[u8]>, Field)>,
    timestamp: i64,
    pub(crate) accepted: Instant,
    pub(crate) promise: Promise,
    pub(crate) charge: Charge,
}

impl Waiting {
    /// What it takes besides its bytes. Most of that stays until it is delivered.
    pub(crate) const OVERHEAD: usize = 512;

    pub(crate) fn with_record<R>(&self, work: impl FnOnce(&Stamped<'_>) -> R) -> R {
        let headers: Vec<_> =
            self.headers.iter().map(|(key, value)| Header { key, value: value.as_deref() }).collect();
        let (key, value) = (self.key.as_deref(), self.value.as_deref());
        let record = Record { partition: self.partition, key, value, headers: &headers, ..Record::new("") };
        work(&Stamped::new(&record, self.timestamp))
    }
}

impl TopicQueues {
    pub(super) fn new(name: &str, index: usize) -> Self {
        let waiting = Mutex::new(Some(VecDeque::new()));
        Self {
            name: name.into(),
            index,
            is_holding: AtomicBool::new(false),
            waiting,
            longest_backlog: Backlog(AtomicU32::new(0)),
        }
    }

    /// The most batches that any of its partitions has queued. If two had that many, it falls with
    /// either, until the other gets its next batch.
    pub(crate) fn longest_backlog(&self) -> u32 {
        self.longest_backlog.0.load(Ordering::Relaxed)
    }

    pub(super) fn note_backlog(&self, before: u32, after: u32) {
        let longest = self.longest_backlog();
        if after > longest || (before >= longest && after < longest) {
            self.longest_backlog.0.store(after, Ordering::Relaxed);
        }
    }

    #[inline(always)]
    pub(crate) fn is_holding(&self) -> bool {
        // Acquire: pairs with `release_while`, so that this thread's waiting records are in their batches.
        self.is_holding.load(Ordering::Acquire)
    }

    /// Takes records from the front for as long as `place` gives a value, and gives those with
    /// their values, and when the oldest that is left was accepted.
    pub(crate) fn release_while<T>(
        &self,
        mut place: impl FnMut(&Waiting) -> Option<T>,
    ) -> (Vec<(Waiting, T)>, Option<Instant>) {
        let mut released = Vec::new();
        let mut guard = self.waiting.lock();
        let Some(waiting) = &mut *guard else { return (released, None) };
        while let Some(outcome) = waiting.front().and_then(&mut place) {
            let mut record = waiting.pop_front().expect("there was a front");
            (record.key, record.value, record.headers) = (None, None, Vec::new());
            // At once, or all the records would count twice until the last is placed.
            record.charge = record.charge.split_off(Waiting::OVERHEAD);
            released.push((record, outcome));
        }
        if waiting.is_empty() {
            *waiting = VecDeque::new();
            // Release: pairs with `is_holding`.
            self.is_holding.store(false, Ordering::Release);
        }
        (released, waiting.front().map(|oldest| oldest.accepted))
    }

    pub(super) fn close(&self) -> VecDeque<Waiting> {
        self.waiting.lock().take().unwrap_or_default()
    }
}

impl Accumulator {
    /// Keeps a copy of the record for the I/O thread to place. With `only_behind_others`, it gives
    /// `None` instead if no record is waiting any more.
    #[cold]
    pub(crate) fn hold(
        &self,
        topic: &Arc<TopicQueues>,
        stamped: &Stamped<'_>,
        only_behind_others: bool,
    ) -> Result<Option<Delivery>, Refused> {
        let mut guard = topic.waiting.lock();
        let waiting = guard.as_mut().ok_or(Refused::Closed)?;
        if only_behind_others && waiting.is_empty() {
            return Ok(None);
        }
        let record = stamped.record;
        let mut charge = Charge::empty(&self.budget);
        let bytes = Waiting::OVERHEAD + stamped.bytes(0, 0) + 64 * record.headers.len();
        // An empty buffer takes any record that a batch could.
        charge.grow(bytes, bytes, self.budget.used() == 0).ok_or(Refused::Full)?;

        let copy = |field: Option<&[u8]>| field.map(Box::from);
        let mut promise = Promise::new(topic.name.clone());
        let delivery = promise.add();
        waiting.push_back(Waiting {
            partition: record.partition,
            key: copy(record.key),
            value: copy(record.value),
            headers: record.headers.iter().map(|header| (header.key.into(), copy(header.value))).collect(),
            timestamp: stamped.timestamp,
            accepted: (self.clock)(),
            promise,
            charge,
        });
        if waiting.len() == 1 {
            // Relaxed: those who read true go on to take the lock.
            topic.is_holding.store(true, Ordering::Relaxed);
            self.inbox.post(Notice::Waiting(topic.clone()));
            self.inbox.ring(Urgency::Now);
        }
        Ok(Some(delivery))
    }
}
