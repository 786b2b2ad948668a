//! The three ways to send, which differ only in how they meet a full buffer.

use std::future::poll_fn;
use std::task::Poll;

use super::accumulator::{Refused, Stamped};
use super::memory::Claim;
use super::results::Watcher;
use super::waiting::{Patience, Wait, at_once};
use super::yielding::Turn;
use super::{Delivery, Producer, Record};
use crate::Error;
use crate::sync::atomic::Ordering;

/// Sending. `Ok` means that the record is accepted, and will end exactly once, as its [`Delivery`]
/// tells. Records that one thread sends to one partition are written in that order. No send waits
/// for metadata: a record for a topic that isn't known yet is queued.
impl Producer {
    /// Copies the record into its partition's batch. While the buffer is full, it blocks for up to `max.block.ms`.
    /// Senders who wait get room in the order in which they came.
    ///
    /// # Errors
    /// [`BufferFull`](crate::ErrorKind::BufferFull) after that time, [`InvalidInput`](crate::ErrorKind::InvalidInput)
    /// for a record that is too large or malformed, or [`Closed`](crate::ErrorKind::Closed). [`Topic`](crate::ErrorKind::Topic)
    /// if the brokers say that its topic is missing, and that topic's records have their share of the buffer. After an error that ended
    /// the producer, that error. In each case the record was not accepted.
    #[inline]
    pub fn send(&self, record: Record<'_>) -> Result<Delivery, Error> {
        self.attempt(&record, &mut Claim::InTurn)
            .or_else(|refused| self.persist_now(&record, refused, Patience::Blocking))
    }

    /// See [`send`](Self::send). The record is then only accepted; `send_async(record).await?.await?` waits until it is delivered.
    ///
    /// If the future is dropped before it is ready, the record was not accepted.
    /// A loop of these yields now and then even if there is room. Sends that are joined keep their order through that.
    pub async fn send_async(&self, record: Record<'_>) -> Result<Delivery, Error> {
        if let Some(turn) = poll_fn(|context| Poll::Ready(Turn::take(context.waker()))).await {
            turn.wait().await;
        }
        match self.attempt(&record, &mut Claim::InTurn) {
            Ok(delivery) => Ok(delivery),
            Err(refused) => self.persist(&record, refused, Patience::Async).await,
        }
    }

    /// As [`send`](Self::send), but it is an error at once if the buffer is full, or others wait for room.
    ///
    /// # Errors
    /// As [`send`](Self::send).
    #[inline]
    pub fn try_send(&self, record: Record<'_>) -> Result<Delivery, Error> {
        self.attempt(&record, &mut Claim::InTurn)
            .or_else(|refused| self.persist_now(&record, refused, Patience::None))
    }

    #[cold]
    fn persist_now(
        &self,
        record: &Record<'_>,
        refused: Refused,
        patience: Patience,
    ) -> Result<Delivery, Error> {
        at_once(self.persist(record, refused, patience))
    }

    async fn persist(
        &self,
        record: &Record<'_>,
        mut refused: Refused,
        patience: Patience,
    ) -> Result<Delivery, Error> {
        let mut wait = Wait::new(&self.front.shared, patience);
        loop {
            let mut claim = wait.overcome(refused, record).await?;
            match self.attempt(record, &mut claim) {
                Ok(delivery) => return Ok(delivery),
                Err(again) => refused = again,
            }
        }
    }

    pub(super) fn attempt(&self, record: &Record<'_>, claim: &mut Claim) -> Result<Delivery, Refused> {
        let shared = &*self.front.shared;
        let mut own = shared.placers.own()?;
        let placer = own.get(&shared.context.metadata);
        let timestamp = record.timestamp.unwrap_or_else(|| placer.clock.now());
        let stamped = Stamped::new(record, timestamp, self.watcher());
        shared.settings.check(&stamped)?;
        if shared.is_closing.load(Ordering::Relaxed) {
            return Err(Refused::Closed);
        }
        placer.accept(shared, &stamped, claim)
    }

    #[inline(always)]
    pub(super) fn watcher(&self) -> Option<Watcher<'_>> {
        self.scope.as_ref().map(Watcher::new)
    }
}
