//! One record's fate.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use event_listener::{EventListener, Listener};

use super::outcome::{Outcome, Receipt, Seat};
use crate::Error;
use crate::client::producer::blocking::may_block;
use crate::sync::Arc;

/// Where a record was written.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Delivered {
    topic: std::sync::Arc<str>,
    partition: i32,
    offset: Option<i64>,
    timestamp: i64,
    may_be_duplicate: bool,
}

impl Delivered {
    /// The topic.
    pub fn topic(&self) -> &str {
        &self.topic
    }

    /// The partition.
    pub fn partition(&self) -> i32 {
        self.partition
    }

    /// The offset. It is unknown with `acks=0`, and if a retry shows only that the broker has the record already.
    pub fn offset(&self) -> Option<i64> {
        self.offset
    }

    /// In milliseconds since 1970: the record's, or the broker's if the topic has `LogAppendTime` and the offset is known.
    pub fn timestamp(&self) -> i64 {
        self.timestamp
    }

    /// Whether an earlier attempt may have written it too. Without idempotence, that is so after most retries.
    /// With it, only if the broker could no longer tell, as for records whose timestamps are a day old.
    pub fn may_be_duplicate(&self) -> bool {
        self.may_be_duplicate
    }

    #[inline]
    pub(super) fn new(topic: std::sync::Arc<str>, receipt: &Receipt) -> Self {
        let Receipt { partition, may_be_duplicate, .. } = *receipt;
        Self { topic, partition, offset: None, timestamp: 0, may_be_duplicate }
    }

    /// Makes it that of the record at this position among the receipt's.
    #[inline]
    pub(super) fn move_to(&mut self, receipt: &Receipt, position: u32, timestamp: i64) {
        self.offset = receipt.base_offset.map(|first| first.saturating_add(position.into()));
        self.timestamp = receipt.append_time.unwrap_or(timestamp);
    }

    pub(super) fn receipt(&self) -> Receipt {
        let Self { partition, offset, timestamp, may_be_duplicate, .. } = *self;
        Receipt { partition, base_offset: offset, append_time: Some(timestamp), may_be_duplicate }
    }
}

/// The fate of one accepted record: [`wait`](Self::wait) for it, `.await` it on any executor, or
/// give it a [callback](Self::on_done). Dropping it doesn't cancel the record.
///
/// It ends within `delivery.timeout.ms`. After [`TimedOut`](crate::ErrorKind::TimedOut) or
/// [`Closed`](crate::ErrorKind::Closed), the record may or may not have been written.
pub struct Delivery {
    pub(super) outcome: Arc<Outcome>,
    pub(super) seat: Seat,
    listener: Option<EventListener>,
}

impl Delivery {
    #[inline(always)]
    pub(super) fn new(outcome: Arc<Outcome>, seat: Seat) -> Self {
        Self { outcome, seat, listener: None }
    }

    /// Blocks until the record is written or has failed. Its async twin is `.await`.
    ///
    /// # Errors
    /// The record's own: [`Rejected`](crate::ErrorKind::Rejected) by a broker, [`Topic`](crate::ErrorKind::Topic) if that is
    /// denied, [`TimedOut`](crate::ErrorKind::TimedOut) with the last cause, or [`Closed`](crate::ErrorKind::Closed).
    /// In a callback, where it can't wait, [`InvalidInput`](crate::ErrorKind::InvalidInput) while the record goes on.
    pub fn wait(self) -> Result<Delivered, Error> {
        loop {
            match self.outcome.check(self.seat) {
                Ok(fate) => return fate,
                Err(listener) => may_block().map(|()| listener.wait())?,
            }
        }
    }

    /// Calls `callback` once with the fate: here if that is known already, and otherwise on the
    /// producer's I/O thread, which it must not hold up. There a send doesn't wait for memory,
    /// and a panic is caught.
    ///
    /// So callbacks can overtake each other. A [listener](crate::Producer::with_listener) keeps the order, and costs less.
    #[inline]
    pub fn on_done(self, callback: impl FnOnce(Result<Delivered, Error>) + Send + 'static) {
        self.outcome.on_done(self.seat, callback);
    }
}

impl Future for Delivery {
    type Output = Result<Delivered, Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        loop {
            if let Some(listener) = &mut self.listener {
                ready!(Pin::new(listener).poll(context));
                self.listener = None;
            }
            match self.outcome.check(self.seat) {
                Ok(fate) => return Poll::Ready(fate),
                Err(listener) => self.listener = Some(listener),
            }
        }
    }
}

impl fmt::Debug for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery").field("topic", &self.outcome.topic).finish_non_exhaustive()
    }
}
