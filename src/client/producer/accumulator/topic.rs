//! The records that wait, in order, until their topic's partitions are known.

use std::collections::VecDeque;
use std::time::Instant;

use super::{Accumulator, Notice, Refused, Stamped, Urgency};
use crate::Error;
use crate::client::producer::memory::{Charge, Claim};
use crate::client::producer::record::{Headers, Record};
use crate::client::producer::results::{Delivery, Promise};
use crate::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use crate::sync::{Arc, Mutex};

/// The lock and its list keep the backlog, which changes with batches, off the line that is read for each record.
#[repr(C)]
pub(crate) struct TopicQueues {
    /// Whether new records must get in line behind waiting ones. Written under the lock.
    is_holding: AtomicBool,
    pub(crate) name: std::sync::Arc<str>,
    /// Among all the producer's topics.
    pub(crate) index: usize,
    /// `None` once retired.
    held: Mutex<Option<Held>>,
    /// Relaxed throughout: it only steers the choice of partitions.
    longest_backlog: AtomicU32,
}

#[derive(Default)]
struct Held {
    records: VecDeque<Waiting>,
    bytes: usize,
    allowance: Option<Box<Allowance>>,
}

/// How much of the buffer a topic without partitions may take, so that others still have room.
#[derive(Clone)]
pub(crate) struct Allowance {
    pub(crate) bytes: usize,
    /// If the brokers say that it is missing: that, and until when it may still be in the making.
    pub(crate) missing: Option<(Error, Instant)>,
}

/// A copy of a record that has no partition yet.
pub(crate) struct Waiting {
    partition: Option<i32>,
    key: Option<Box<[u8]>>,
    value: Option<Box<[u8]>>,
    headers: Vec<u8>,
    timestamp: i64,
    tag: u64,
    pub(crate) accepted: Instant,
    pub(crate) promise: Promise,
    pub(crate) charge: Charge,
}

impl Waiting {
    /// What it takes besides its bytes. Most of that stays until it is delivered.
    const OVERHEAD: usize = 512;

    pub(crate) fn with_record<R>(&self, topic: &str, work: impl FnOnce(&Stamped<'_>) -> R) -> R {
        let record = Record {
            partition: self.partition,
            key: self.key.as_deref(),
            value: self.value.as_deref(),
            headers: Headers::Encoded(&self.headers),
            tag: self.tag,
            ..Record::new(topic)
        };
        work(&Stamped::new(&record, self.timestamp, self.promise.watcher()))
    }
}

impl TopicQueues {
    pub(super) fn new(name: &str, index: usize) -> Self {
        Self {
            is_holding: AtomicBool::new(false),
            name: name.into(),
            index,
            held: Mutex::new(Some(Held::default())),
            longest_backlog: AtomicU32::new(0),
        }
    }

    /// The most batches that any of its partitions has queued. If two had that many, it falls with
    /// either, until the other gets its next batch.
    pub(crate) fn longest_backlog(&self) -> u32 {
        self.longest_backlog.load(Ordering::Relaxed)
    }

    pub(super) fn note_backlog(&self, before: u32, after: u32) {
        let longest = self.longest_backlog();
        if after > longest || (before >= longest && after < longest) {
            self.longest_backlog.store(after, Ordering::Relaxed);
        }
    }

    #[inline(always)]
    pub(crate) fn is_holding(&self) -> bool {
        // Acquire: pairs with `release_while`, so that this thread's waiting records are in their batches.
        self.is_holding.load(Ordering::Acquire)
    }

    /// It lasts until no record waits.
    pub(crate) fn set_allowance(&self, allowance: Option<Allowance>) {
        if let Some(held) = self.held.lock().as_mut().filter(|held| !held.records.is_empty()) {
            held.allowance = allowance.map(Box::new);
        }
    }

    /// Takes records from the front for as long as `place` gives a value, and gives those with their
    /// values, and when the oldest that is left was accepted. `place` is also told what all that wait take.
    pub(crate) fn release_while<T>(
        &self,
        mut place: impl FnMut(&Waiting, usize) -> Option<T>,
    ) -> (Vec<(Waiting, T)>, Option<Instant>) {
        let mut released = Vec::new();
        let mut guard = self.held.lock();
        let Some(held) = &mut *guard else { return (released, None) };
        while let Some(outcome) = held.records.front().and_then(|first| place(first, held.bytes)) {
            let mut record = held.records.pop_front().expect("there was a front");
            held.bytes -= record.charge.bytes();
            (record.key, record.value, record.headers) = (None, None, Vec::new());
            // At once, or all the records would count twice until the last is placed.
            record.charge = record.charge.split_off(Waiting::OVERHEAD);
            released.push((record, outcome));
        }
        if held.records.is_empty() {
            *held = Held::default();
            // Release: pairs with `is_holding`.
            self.is_holding.store(false, Ordering::Release);
        }
        (released, held.records.front().map(|oldest| oldest.accepted))
    }

    pub(crate) fn is_retired(&self) -> bool {
        self.held.lock().is_none()
    }

    /// Calls `retire` if no record waits, and takes no more if that gives a value.
    pub(super) fn retire_if<T>(&self, retire: impl FnOnce() -> Option<T>) -> Option<T> {
        let mut held = self.held.lock();
        held.as_ref().filter(|held| held.records.is_empty())?;
        retire().inspect(|_| *held = None)
    }

    pub(super) fn close(&self) -> VecDeque<Waiting> {
        self.held.lock().take().unwrap_or_default().records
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
        claim: &mut Claim,
    ) -> Result<Option<Delivery>, Refused> {
        let mut guard = topic.held.lock();
        let held = guard.as_mut().ok_or(Refused::Retired)?;
        if only_behind_others && held.records.is_empty() {
            return Ok(None);
        }
        let bytes = Waiting::OVERHEAD + stamped.bytes(0, 0);
        if let Some(allowance) = held.allowance.as_ref().filter(|it| held.bytes + bytes > it.bytes) {
            return Err(Refused::OverAllowance(allowance.clone()));
        }
        let mut charge = Charge::empty(&self.budget);
        charge.add(bytes, claim).ok_or(Refused::Full)?;

        let Stamped { record, timestamp, watcher, .. } = *stamped;
        let mut promise = Promise::new(&topic.name, record.partition, 1, &self.budget);
        promise.add(watcher, record.tag, timestamp, &mut charge);
        let delivery = promise.delivery(timestamp);
        let mut headers = Vec::with_capacity(record.headers.bytes());
        record.headers.write(&mut headers);
        held.bytes += charge.bytes();
        held.records.push_back(Waiting {
            partition: record.partition,
            key: record.key.map(Box::from),
            value: record.value.map(Box::from),
            headers,
            timestamp,
            tag: record.tag,
            accepted: (self.clock)(),
            promise,
            charge,
        });
        if held.records.len() == 1 {
            // Relaxed: those who read true go on to take the lock.
            topic.is_holding.store(true, Ordering::Relaxed);
            self.inbox.post(Notice::Waiting(topic.clone()));
            self.inbox.ring(Urgency::Now);
        }
        Ok(Some(delivery))
    }
}
