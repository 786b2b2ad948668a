//! One partition's batches that the I/O thread hasn't taken yet.

use std::collections::VecDeque;
use std::mem;
use std::time::Instant;

use super::{Accumulator, Notice, OpenBatch, Refused, Stamped, TopicQueues, Urgency};
use crate::client::producer::memory::Claim;
use crate::client::producer::results::{Delivery, Promise};
use crate::sync::atomic::{AtomicU32, Ordering};
use crate::sync::{Arc, Mutex, MutexGuard};

/// The backlog of a partition whose leader has stopped taking data.
const STALLED: u32 = 1 << 31;

pub(crate) struct PartitionQueue {
    state: Mutex<State>,
    pub(crate) topic: Arc<TopicQueues>,
    pub(crate) number: i32,
    /// Among all the producer's partitions.
    pub(crate) index: usize,
    /// Relaxed throughout: it only steers the choice of partitions.
    backlog: AtomicU32,
}

#[derive(Default)]
struct State {
    /// The newest batch, unless it is full.
    open: Option<Box<OpenBatch>>,
    full: VecDeque<Box<OpenBatch>>,
    /// Of the last batch, which the next is likely to resemble.
    last_bytes: u32,
    last_records: u32,
    /// How many the I/O thread has taken to be compressed, and hasn't sent.
    sealed: u32,
    is_retired: bool,
}

/// What the I/O thread needs to know of the first batch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Head {
    pub(crate) created: Instant,
    pub(crate) bytes: u32,
    pub(crate) is_full: bool,
}

impl State {
    fn head(&self) -> Option<Head> {
        let first = self.full.front().or(self.open.as_ref())?;
        Some(Head { created: first.created, bytes: first.bytes as u32, is_full: first.is_full })
    }

    fn len(&self) -> usize {
        self.full.len() + usize::from(self.open.is_some())
    }

    fn close_batch_if_full(&mut self) -> bool {
        let Some(batch) = self.open.take_if(|batch| batch.is_full) else { return false };
        self.last_bytes = u32::MAX;
        self.last_records = batch.promise.len();
        self.full.push_back(batch);
        true
    }

    fn take_first(&mut self) -> Option<Box<OpenBatch>> {
        if let Some(batch) = self.full.pop_front() {
            return Some(batch);
        }
        // The partition may be going idle.
        self.full = VecDeque::new();
        let batch = self.open.take()?;
        // An eighth more, so that a slightly larger batch still takes one chunk.
        self.last_bytes = (batch.bytes + batch.bytes / 8) as u32;
        self.last_records = batch.promise.len();
        Some(batch)
    }
}

impl PartitionQueue {
    pub(super) fn new(topic: Arc<TopicQueues>, number: i32, index: usize) -> Self {
        Self { state: Mutex::default(), topic, number, index, backlog: AtomicU32::new(0) }
    }

    /// How many batches wait for a request; `None` while its leader takes none.
    #[inline]
    pub(crate) fn backlog(&self) -> Option<u32> {
        Some(self.backlog.load(Ordering::Relaxed)).filter(|backlog| *backlog < STALLED)
    }

    /// Of the old value, the bits in `kept` stay.
    fn set_backlog(&self, state: &State, kept: u32) {
        let batches = state.len() as u32 + state.sealed;
        let before = self.backlog.load(Ordering::Relaxed);
        self.backlog.store(batches | before & kept, Ordering::Relaxed);
        self.topic.note_backlog(before & !STALLED, batches);
    }

    pub(crate) fn set_stalled(&self) {
        self.backlog.fetch_or(STALLED, Ordering::Relaxed);
    }

    /// Gives the first batch, full or not, unless it is over `max_bytes`; and what is first then.
    pub(crate) fn take_up_to(&self, max_bytes: usize) -> (Option<Box<OpenBatch>>, Option<Head>) {
        let mut state = self.state.lock();
        if state.head().is_none_or(|head| head.bytes as usize > max_bytes) {
            return (None, state.head());
        }
        let batch = state.take_first();
        self.set_backlog(&state, 0);
        (batch, state.head())
    }

    /// Gives the full batches, which stay in the backlog until [`set_sealed`](Self::set_sealed); and what is first then.
    pub(crate) fn take_full(&self) -> (VecDeque<Box<OpenBatch>>, Option<Head>) {
        let mut state = self.state.lock();
        state.sealed += state.full.len() as u32;
        (mem::take(&mut state.full), state.head())
    }

    pub(crate) fn set_sealed(&self, batches: usize) {
        let mut state = self.state.lock();
        state.sealed = batches as u32;
        self.set_backlog(&state, 0);
    }

    /// An error once it is retired.
    pub(crate) fn head(&self) -> Result<Option<Head>, Refused> {
        let state = self.state.lock();
        if state.is_retired { Err(Refused::Retired) } else { Ok(state.head()) }
    }

    /// All of them if all are empty, and else none.
    pub(super) fn retire_all<'a>(queues: impl Iterator<Item = &'a Arc<Self>>) -> bool {
        let mut states: Vec<_> = queues.map(|queue| queue.state.lock()).collect();
        let are_empty = states.iter().all(|state| state.len() == 0);
        states.iter_mut().for_each(|state| state.is_retired = are_empty);
        are_empty
    }

    pub(super) fn close(&self) -> impl Iterator<Item = Box<OpenBatch>> {
        let state = mem::replace(&mut *self.state.lock(), State { is_retired: true, ..State::default() });
        state.full.into_iter().chain(state.open)
    }
}

/// A partition's lock, for as many records as the sender has for it.
pub(crate) struct Appender<'a> {
    accumulator: &'a Accumulator,
    queue: &'a Arc<PartitionQueue>,
    state: MutexGuard<'a, State>,
    ring: Option<Urgency>,
    pub(crate) has_filled_batch: bool,
}

impl Accumulator {
    #[inline(always)]
    pub(crate) fn lock<'a>(&'a self, queue: &'a Arc<PartitionQueue>) -> Appender<'a> {
        Appender { accumulator: self, queue, state: queue.state.lock(), ring: None, has_filled_batch: false }
    }
}

impl Appender<'_> {
    /// With many partitions the outcome is in no cache, and counting its reference would wait for it last of all.
    #[inline(always)]
    pub(crate) fn warm_outcome(&self) {
        if let Some(batch) = &self.state.open {
            batch.promise.warm_outcome();
        }
    }

    /// What nearly every record takes. It gives the promise that the record has gone into, and else changes nothing.
    /// The chunk is fetched so many bytes `ahead` of the record.
    #[inline(always)]
    pub(crate) fn append_quickly(&mut self, record: &Stamped<'_>, ahead: usize) -> Option<&Promise> {
        let batch = self.state.open.as_mut()?;
        batch.warm_chunk(ahead);
        batch.append_quickly(record, self.accumulator.batch_bytes).then_some(&batch.promise)
    }

    /// Copies the record into the newest batch, or into a new one.
    #[inline(never)]
    pub(crate) fn append(&mut self, record: &Stamped<'_>, claim: &mut Claim) -> Result<Delivery, Refused> {
        let stage = |state: &State| (state.len() > 0, !state.full.is_empty());
        let before = stage(&self.state);
        let appended = self.find_batch_and_append(record, claim);
        // Timeouts and flushes look only at the first batch, so none may be younger than this record.
        if let Claim::Held(accepted) = *claim {
            let State { open, full, .. } = &mut *self.state;
            let newest_first = open.iter_mut().chain(full.iter_mut().rev());
            newest_first
                .take_while(|batch| batch.created >= accepted)
                .for_each(|batch| batch.created = accepted);
        }
        self.queue.set_backlog(&self.state, STALLED);
        let after = stage(&self.state);
        if after != before || matches!(claim, Claim::Held(_)) {
            // Under the lock, so that a flush by whoever appends next can't overtake it.
            self.accumulator.inbox.post(Notice::Batch(self.queue.clone()));
            self.ring = self.ring.max(Some(if after.1 { Urgency::Now } else { Urgency::Lingering }));
        }
        appended
    }

    fn find_batch_and_append(
        &mut self,
        record: &Stamped<'_>,
        claim: &mut Claim,
    ) -> Result<Delivery, Refused> {
        let Accumulator { budget, batch_bytes, clock, .. } = self.accumulator;
        let state = &mut *self.state;
        if state.is_retired {
            return Err(Refused::Retired);
        }
        loop {
            let batch = match &mut state.open {
                Some(batch) => batch,
                open @ None => {
                    let PartitionQueue { topic, number, .. } = &**self.queue;
                    let promise = || Promise::new(&topic.name, Some(*number), state.last_records, budget);
                    let created = if let Claim::Held(accepted) = claim { *accepted } else { clock() };
                    let expected_bytes = (state.last_bytes as usize).min(*batch_bytes);
                    open.insert(OpenBatch::new(record, expected_bytes, promise, budget, created, claim)?)
                }
            };
            let delivery =
                batch.append(record, *batch_bytes, claim)?.then(|| batch.promise.delivery(record.timestamp));
            self.has_filled_batch |= state.close_batch_if_full();
            if let Some(delivery) = delivery {
                return Ok(delivery);
            }
        }
    }

    /// Gives how the inbox must be rung now.
    #[inline(always)]
    #[must_use]
    pub(crate) fn unlock(self) -> Option<Urgency> {
        self.ring
    }
}
