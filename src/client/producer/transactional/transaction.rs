//! The open transaction: its sends, its offsets and its end.

use std::fmt;
use std::time::Duration;

use super::hand_off::{HandOff, Phase, Verdict};
use super::{Ending, TransactionError};
use crate::client::producer::accumulator::Urgency;
use crate::client::producer::blocking::may_block;
use crate::sync::Arc;
use crate::sync::atomic::Ordering;
use crate::wire::metadata_request::check_topic_name;
use crate::{Deliveries, Delivery, Error, ErrorKind, GroupOffsets, Producer, Record};

/// An open transaction, from [`begin`](crate::TransactionalProducer::begin). Any number of threads and tasks may send
/// through a reference to it. **Dropping it aborts it**, and after any abort its input must be rewound or sent again.
///
/// Its sends work as a [`Producer`]'s do. One record that fails forbids the commit, so no [`Delivery`] needs looking at.
#[must_use = "a transaction that is dropped is aborted"]
pub struct Transaction {
    producer: Producer,
    hand_off: Arc<HandOff>,
    /// How many records of earlier transactions have failed.
    failed_before: u64,
    has_ended: bool,
}

impl Transaction {
    pub(super) fn new(producer: Producer, hand_off: Arc<HandOff>) -> Self {
        Self { failed_before: producer.stats().failed(), producer, hand_off, has_ended: false }
    }

    /// As [`Producer::send`].
    ///
    /// # Errors
    /// [`Retry`](TransactionError::Retry) if the buffer had no room. [`Abort`](TransactionError::Abort) if this record
    /// is refused for any other reason, or an earlier one has failed.
    #[inline]
    pub fn send(&self, record: Record<'_>) -> Result<Delivery, TransactionError> {
        self.check()?;
        self.producer.send(record).map_err(|error| self.on_refusal(error))
    }

    /// See [`send`](Self::send) and [`Producer::send_async`].
    pub async fn send_async(&self, record: Record<'_>) -> Result<Delivery, TransactionError> {
        self.check()?;
        self.producer.send_async(record).await.map_err(|error| self.on_refusal(error))
    }

    /// As [`Producer::try_send`].
    ///
    /// # Errors
    /// As [`send`](Self::send).
    #[inline]
    pub fn try_send(&self, record: Record<'_>) -> Result<Delivery, TransactionError> {
        self.check()?;
        self.producer.try_send(record).map_err(|error| self.on_refusal(error))
    }

    /// As [`Producer::send_many`].
    ///
    /// # Errors
    /// [`Abort`](TransactionError::Abort) if any record is refused, also for lack of room, or an earlier one has failed.
    pub fn send_many<'a>(
        &self,
        records: impl IntoIterator<Item = Record<'a>>,
    ) -> Result<Deliveries, TransactionError> {
        self.check()?;
        self.all_or_abort(self.producer.send_many(records))
    }

    /// See [`send_many`](Self::send_many). If the future is dropped once it has been polled and before it is
    /// ready, the transaction may have some of the records, and so can only be aborted.
    pub fn send_many_async<'a>(
        &self,
        records: impl IntoIterator<Item = Record<'a>>,
    ) -> impl Future<Output = Result<Deliveries, TransactionError>> + Send {
        let sending = self.producer.send_many_async(records);
        async move {
            self.check()?;
            let unfinished = Unfinished(self);
            let deliveries = sending.await;
            std::mem::forget(unfinished);
            self.all_or_abort(deliveries)
        }
    }

    /// Makes the offsets part of the transaction: they are committed if it is, and only then. It doesn't wait, since
    /// they go out with the commit. If the group has rebalanced by then, that gives [`Abort`](TransactionError::Abort).
    ///
    /// # Errors
    /// [`Abort`](TransactionError::Abort) if the consumer has lost partitions that it had read from, a name or a number
    /// is malformed, or a record has failed.
    pub fn send_offsets(&self, mut offsets: GroupOffsets) -> Result<(), TransactionError> {
        self.check()?;
        check_offsets(&offsets).map_err(|error| self.fail(error))?;
        offsets.receipt.get_or_init(|| ());
        let mut state = self.hand_off.state.lock();
        // Those of another generation stay apart, so that the group judges each by its own.
        let is_alike =
            |it: &&mut GroupOffsets| it.group == offsets.group && it.membership == offsets.membership;
        match state.offsets.iter_mut().find(is_alike) {
            Some(earlier) => earlier.offsets.append(&mut offsets.offsets),
            None if offsets.offsets.is_empty() => {}
            None => state.offsets.push(offsets),
        }
        Ok(())
    }

    /// Sends the records without lingering, and waits until all have ended. A commit does so by itself.
    ///
    /// # Errors
    /// [`Retry`](TransactionError::Retry) after `timeout`, and [`Abort`](TransactionError::Abort) if any has failed.
    pub fn flush(&self, timeout: Duration) -> Result<(), TransactionError> {
        may_block().map_err(TransactionError::Fatal)?;
        self.after_flush(self.producer.flush(timeout))
    }

    /// See [`flush`](Self::flush).
    pub async fn flush_async(&self, timeout: Duration) -> Result<(), TransactionError> {
        self.after_flush(self.producer.flush_async(timeout).await)
    }

    /// Starts the commit: the records are flushed, the offsets are sent, and the coordinator is told.
    pub fn commit(mut self) -> Ending {
        self.end(Phase::Committing)
    }

    /// Starts the abort. Records that haven't been acknowledged fail, and no reader of committed records sees the others.
    pub fn abort(mut self) -> Ending {
        self.end(Phase::Aborting)
    }

    fn end(&mut self, phase: Phase) -> Ending {
        self.has_ended = true;
        let shared = &self.producer.front.shared;
        let verdict = Verdict::default();
        let mut state = self.hand_off.state.lock();
        if state.phase == Phase::Open {
            state.phase = phase;
            state.verdict = Some(verdict.clone());
        } else {
            verdict.get_or_init(|| Err(TransactionError::Fatal(shared.progress.why_closed())));
        }
        drop(state);
        shared.hurry(None);
        Ending { hand_off: self.hand_off.clone(), verdict }
    }

    #[inline(always)]
    fn check(&self) -> Result<(), TransactionError> {
        if self.hand_off.has_failure() { self.recall_failure() } else { Ok(()) }
    }

    #[cold]
    fn recall_failure(&self) -> Result<(), TransactionError> {
        let failure = self.hand_off.state.lock().failure.clone();
        failure.map_or(Ok(()), |failure| Err(self.fail(failure)))
    }

    #[cold]
    fn on_refusal(&self, error: Error) -> TransactionError {
        if error.kind() == ErrorKind::BufferFull { TransactionError::Retry(error) } else { self.fail(error) }
    }

    fn all_or_abort(&self, deliveries: Deliveries) -> Result<Deliveries, TransactionError> {
        deliveries.accepted().map_err(|error| self.fail(error))?;
        Ok(deliveries)
    }

    fn after_flush(&self, flushed: Result<(), Error>) -> Result<(), TransactionError> {
        self.check()?;
        let failed = self.producer.front.shared.progress.report.lock().failures.after(self.failed_before);
        failed.map_err(|error| self.fail(error))?;
        flushed.map_err(TransactionError::Retry)
    }

    /// Forbids the commit.
    fn fail(&self, error: Error) -> TransactionError {
        let shared = &self.producer.front.shared;
        if shared.is_closing.load(Ordering::Relaxed) {
            return TransactionError::Fatal(shared.progress.why_closed());
        }
        self.hand_off.change(|state| _ = state.failure.get_or_insert_with(|| error.clone()));
        shared.accumulator.inbox.ring(Urgency::Now);
        TransactionError::Abort(error)
    }
}

fn check_offsets(offsets: &GroupOffsets) -> Result<(), Error> {
    let group = &offsets.group;
    if offsets.is_outdated {
        let message = format!(
            "the consumer in group {group:?} has lost partitions whose records it had given out; rewind it"
        );
        return Err(Error::new(ErrorKind::Rejected, message));
    }
    if !(1..=i16::MAX as usize).contains(&group.len()) {
        return Err(Error::invalid_input("a group's id must have 1 to 32767 bytes"));
    }
    for (crate::TopicPartition { topic, partition }, (offset, _)) in &offsets.offsets {
        check_topic_name(topic)?;
        if *partition < 0 || *offset < 0 {
            return Err(Error::invalid_input(format!(
                "offset {offset} or partition {partition} of topic {topic:?} is negative"
            )));
        }
    }
    Ok(())
}

/// Dropped only with a call that was cut short.
struct Unfinished<'a>(&'a Transaction);

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        self.0.fail(Error::invalid_input("the future of send_many_async was dropped halfway"));
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        if !self.has_ended {
            drop(self.end(Phase::Aborting));
        }
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction")
            .field("has_failure", &self.hand_off.has_failure())
            .finish_non_exhaustive()
    }
}
