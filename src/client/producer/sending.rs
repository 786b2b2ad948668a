//! The three ways to send, which differ only in how they meet a full buffer.

use std::future::poll_fn;
use std::task::Poll;
use std::time::{Duration, Instant};

use super::accumulator::{Refused, Stamped, Urgency, may_block};
use super::placer::Unplaced;
use super::yielding::Turn;
use super::{Delivery, Producer, Record};
use crate::sync::atomic::Ordering;
use crate::time::unix_ms;
use crate::{Error, ErrorCode, ErrorKind};

/// Sending. `Ok` means that the record is accepted, and will end exactly once, as its [`Delivery`]
/// tells. Records that one thread sends to one partition are written in that order. No send waits
/// for metadata: a record for a topic that isn't known yet is queued.
impl Producer {
    /// Copies the record into its partition's batch. While the buffer is full, it blocks for up to `max.block.ms`.
    ///
    /// # Errors
    /// [`BufferFull`](ErrorKind::BufferFull) after that time, [`InvalidInput`](ErrorKind::InvalidInput)
    /// for a record that is too large or malformed, or [`Closed`](ErrorKind::Closed). After an error that ended
    /// the producer, that error. In each case the record was not accepted.
    #[inline]
    pub fn send(&self, record: Record<'_>) -> Result<Delivery, Error> {
        self.attempt(&record).unwrap_or_else(|| self.wait_for_room(&record))
    }

    /// See [`send`](Self::send). If the future is dropped before it is ready, the record was not accepted.
    /// A loop of these yields now and then even if there is room. Sends that are joined keep their order through that.
    pub async fn send_async(&self, record: Record<'_>) -> Result<Delivery, Error> {
        if let Some(turn) = poll_fn(|context| Poll::Ready(Turn::take(context.waker()))).await {
            turn.wait().await;
        }
        if let Some(outcome) = self.attempt(&record) {
            return outcome;
        }
        let shared = &self.front.shared;
        let max_block = shared.settings.config.max_block;
        let since = (shared.context.clock)();
        let outcome = shared.accumulator.budget.freed.wait_async(max_block, || self.attempt(&record)).await;
        self.end_wait(outcome, since, max_block)
    }

    /// As [`send`](Self::send), but a full buffer is an error at once.
    ///
    /// # Errors
    /// As [`send`](Self::send).
    #[inline]
    pub fn try_send(&self, record: Record<'_>) -> Result<Delivery, Error> {
        self.attempt(&record).unwrap_or_else(|| Err(self.full(Duration::ZERO)))
    }

    #[cold]
    fn wait_for_room(&self, record: &Record<'_>) -> Result<Delivery, Error> {
        let shared = &self.front.shared;
        let max_block = may_block().map_or(Duration::ZERO, |()| shared.settings.config.max_block);
        let since = (shared.context.clock)();
        let outcome = shared.accumulator.budget.freed.wait(max_block, || self.attempt(record));
        self.end_wait(outcome, since, max_block)
    }

    fn end_wait(
        &self,
        outcome: Option<Result<Delivery, Error>>,
        since: Instant,
        max_block: Duration,
    ) -> Result<Delivery, Error> {
        let shared = &self.front.shared;
        shared.figures.lock().count_wait(since, (shared.context.clock)());
        outcome.unwrap_or_else(|| Err(self.full(max_block)))
    }

    /// `None` if the buffer is full.
    fn attempt(&self, record: &Record<'_>) -> Option<Result<Delivery, Error>> {
        let shared = &*self.front.shared;
        let timestamp = record.timestamp.unwrap_or_else(unix_ms);
        let stamped = Stamped::new(record, timestamp);
        let is_unusual = stamped.bytes(0, 0) > shared.settings.record_limit.0
            || timestamp < 0
            || record.partition.is_some_and(i32::is_negative);
        if is_unusual || shared.is_closing.load(Ordering::Relaxed) {
            return Some(Err(self.why_invalid(&stamped, timestamp)));
        }
        let placed = match shared.placer() {
            Ok(mut placer) => placer.accept(&shared.accumulator, &shared.settings, &stamped),
            Err(unplaced) => Err(unplaced),
        };
        match placed {
            Ok(delivery) => Some(Ok(delivery)),
            Err(Unplaced::Refused(Refused::Full)) => {
                // Batches that linger would hold their memory for nothing.
                if !shared.is_starved.swap(true, Ordering::Relaxed) {
                    shared.accumulator.inbox.ring(Urgency::Now);
                }
                None
            }
            Err(Unplaced::Invalid(error)) => Some(Err(*error)),
            Err(Unplaced::Refused(Refused::Closed) | Unplaced::NoRoute) => {
                Some(Err(shared.progress.why_closed()))
            }
        }
    }

    #[cold]
    fn why_invalid(&self, stamped: &Stamped<'_>, timestamp: i64) -> Error {
        let bytes = stamped.bytes(0, 0);
        let (limit, key) = self.front.shared.settings.record_limit;
        match stamped.record.partition {
            _ if bytes > limit => Error::invalid_input(format!(
                "a record of {bytes} bytes is over the {limit} that {key} leaves room for"
            ))
            .with_code(Some(ErrorCode::MESSAGE_TOO_LARGE)),
            _ if timestamp < 0 => Error::invalid_input(format!("the timestamp {timestamp} is negative")),
            Some(partition @ ..0) => Error::invalid_input(format!("partition {partition} is negative")),
            _ => self.front.shared.progress.why_closed(),
        }
    }

    #[cold]
    fn full(&self, waited: Duration) -> Error {
        let config = &self.front.shared.settings.config;
        Error::new(
            ErrorKind::BufferFull,
            format!(
                "{} ({} bytes) had no room within {waited:?}",
                config.key("buffer.memory"),
                config.buffer_memory
            ),
        )
    }
}
