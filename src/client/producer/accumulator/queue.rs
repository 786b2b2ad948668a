//! One partition's batches that the I/O thread hasn't taken yet.

use std::collections::VecDeque;
use std::time::Instant;

use super::{Accumulator, Delivery, Notice, OpenBatch, Promise, Refused, Stamped, TopicQueues, Urgency};
use crate::sync::atomic::{AtomicU32, Ordering};
use crate::sync::{Arc, Mutex};

/// The backlog of a partition whose leader has stopped taking data.
const STALLED: u32 = 1 << 31;

/// Aligned, so that threads which send to different partitions share no cache line.
#[repr(align(64))]
pub(crate) struct PartitionQueue {
    state: Mutex<State>,
    pub(crate) topic: Arc<TopicQueues>,
    pub(crate) number: i32,
    /// Counts the producer's partitions from 0.
    pub(crate) index: usize,
    /// Relaxed throughout: it only steers the choice of partitions.
    backlog: AtomicU32,
}

#[derive(Default)]
struct State {
    /// The newest batch, unless it is full.
    open: Option<OpenBatch>,
    full: VecDeque<OpenBatch>,
    /// Of the last batch, which the next is likely to resemble.
    last_bytes: usize,
    is_closed: bool,
}

/// What the I/O thread needs to know of the first batch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Head {
    pub(crate) created: Instant,
    bytes: usize,
    pub(crate) is_full: bool,
}

pub(crate) struct Appended {
    pub(crate) delivery: Delivery,
    pub(crate) filled_batch: bool,
}

impl State {
    fn head(&self) -> Option<Head> {
        let first = self.full.front().or(self.open.as_ref())?;
        Some(Head { created: first.created, bytes: first.bytes, is_full: first.is_full })
    }

    fn len(&self) -> usize {
        self.full.len() + usize::from(self.open.is_some())
    }

    fn retire_if_full(&mut self) -> bool {
        let Some(batch) = self.open.take_if(|batch| batch.is_full) else { return false };
        self.last_bytes = usize::MAX;
        self.full.push_back(batch);
        true
    }
}

impl PartitionQueue {
    pub(super) fn new(topic: Arc<TopicQueues>, number: i32, index: usize) -> Self {
        Self { state: Mutex::default(), topic, number, index, backlog: AtomicU32::new(0) }
    }

    /// How many batches are queued; `None` while its leader takes none.
    #[inline]
    pub(crate) fn backlog(&self) -> Option<u32> {
        Some(self.backlog.load(Ordering::Relaxed)).filter(|backlog| *backlog < STALLED)
    }

    /// Call it under the lock. Of the old value, the bits in `kept` stay.
    fn set_backlog(&self, batches: usize, kept: u32) {
        let before = self.backlog.load(Ordering::Relaxed);
        self.backlog.store(batches as u32 | before & kept, Ordering::Relaxed);
        self.topic.note_backlog(before & !STALLED, batches as u32);
    }

    pub(crate) fn set_stalled(&self) {
        self.backlog.fetch_or(STALLED, Ordering::Relaxed);
    }

    /// Gives the first batch, full or not, unless it is over `max_bytes`; and what is first then.
    pub(crate) fn take_up_to(&self, max_bytes: usize) -> (Option<OpenBatch>, Option<Head>) {
        let mut state = self.state.lock();
        if state.head().is_none_or(|head| head.bytes > max_bytes) {
            return (None, state.head());
        }
        let batch = state.full.pop_front().or_else(|| {
            // An eighth more, so that a slightly larger batch still takes one chunk.
            state.open.take().inspect(|batch| state.last_bytes = batch.bytes + batch.bytes / 8)
        });
        self.set_backlog(state.len(), 0);
        (batch, state.head())
    }

    pub(crate) fn head(&self) -> Option<Head> {
        self.state.lock().head()
    }

    pub(super) fn close(&self) -> Vec<OpenBatch> {
        let state = std::mem::replace(&mut *self.state.lock(), State { is_closed: true, ..State::default() });
        state.full.into_iter().chain(state.open).collect()
    }
}

impl Accumulator {
    /// Copies the record into the partition's newest batch. One that was `accepted` earlier, and has
    /// waited for its topic, is taken even if memory is short.
    #[inline(always)]
    pub(crate) fn append(
        &self,
        queue: &Arc<PartitionQueue>,
        record: &Stamped<'_>,
        accepted: Option<Instant>,
    ) -> Result<Appended, Refused> {
        let mut state = queue.state.lock();
        let mut delivery = None;
        if let Some(batch) = &mut state.open {
            delivery = batch.append(record, self.batch_bytes, accepted.is_some())?;
            if let Some(delivery) = delivery.take_if(|_| !batch.is_full && accepted.is_none()) {
                return Ok(Appended { delivery, filled_batch: false });
            }
        }
        let before = (state.len() > 0, !state.full.is_empty());
        let appended = self.finish_append(queue, &mut state, record, delivery, accepted);
        let after = (state.len() > 0, !state.full.is_empty());
        let needs_notice = after != before || accepted.is_some();
        if needs_notice {
            // Under the lock, so that a flush by whoever appends next can't overtake it.
            self.inbox.post(Notice::Batch(queue.clone()));
        }
        drop(state);
        if needs_notice {
            self.inbox.ring(if after.1 { Urgency::Now } else { Urgency::Lingering });
        }
        appended
    }

    /// The rest of an append that starts or ends a batch. It has a `delivery` if the record is in already.
    #[inline(never)]
    fn finish_append(
        &self,
        queue: &PartitionQueue,
        state: &mut State,
        record: &Stamped<'_>,
        delivery: Option<Delivery>,
        accepted: Option<Instant>,
    ) -> Result<Appended, Refused> {
        let mut filled_batch = state.retire_if_full();
        let delivery = match delivery {
            Some(delivery) => delivery,
            None if state.is_closed => return Err(Refused::Closed),
            None => {
                let expected_bytes = state.last_bytes.min(self.batch_bytes);
                let promise = Promise::new(queue.topic.name.clone());
                let created = accepted.unwrap_or_else(self.clock);
                let batch = OpenBatch::new(
                    record,
                    expected_bytes,
                    promise,
                    &self.budget,
                    created,
                    accepted.is_some(),
                )?;
                let batch = state.open.insert(batch);
                let delivery =
                    batch.append(record, self.batch_bytes, true)?.expect("the first record always fits");
                filled_batch |= state.retire_if_full();
                delivery
            }
        };
        // Timeouts and flushes look only at the first batch, so none may be younger than this record.
        if let Some(accepted) = accepted {
            let newest_first = state.open.iter_mut().chain(state.full.iter_mut().rev());
            newest_first
                .take_while(|batch| batch.created >= accepted)
                .for_each(|batch| batch.created = accepted);
        }
        queue.set_backlog(state.len(), STALLED);
        Ok(Appended { delivery, filled_batch })
    }
}
