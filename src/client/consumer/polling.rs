//! Giving records to the caller: one or many, blocking, async, or as a stream.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use event_listener::EventListener;
use futures_core::Stream;

use super::feed::Wanted;
use super::reader::Item;
use super::{ConsumedRecord, Consumer, ConsumerEvent, Rebalance};
use crate::publish::Signal;
use crate::publish::yielding::poll_proceed;
use crate::{Error, ErrorKind};

/// `None` if there is nothing yet.
pub(super) type Polled<T> = Option<Result<T, Error>>;

enum Next {
    Item(Item),
    Rebalance(Rebalance),
}

impl Consumer {
    /// The next record, or `None` if none comes within `timeout`. Polling also runs rebalances and
    /// automatic commits, so a member must do it at least every `max.poll.interval.ms`.
    ///
    /// # Errors
    /// Only what a retry can't cure, such as a denied topic, a [damaged](ErrorKind::Corrupt) batch or
    /// [no offset](ErrorKind::NoOffset). Nothing is skipped, and the consumer stays usable unless it is closed.
    #[inline]
    pub fn poll(&mut self, timeout: Duration) -> Result<Option<ConsumedRecord>, Error> {
        if let Some(record) = self.next_in_batch() {
            return Ok(Some(record));
        }
        self.mailbox.clone().signal.wait(timeout, || self.try_record()).transpose()
    }

    /// See [`poll`](Self::poll). Dropping the future loses nothing.
    pub async fn poll_async(&mut self, timeout: Duration) -> Result<Option<ConsumedRecord>, Error> {
        poll_fn(poll_proceed).await;
        if let Some(record) = self.next_in_batch() {
            return Ok(Some(record));
        }
        self.mailbox.clone().signal.wait_async(timeout, || self.try_record()).await.transpose()
    }

    /// As [`poll`](Self::poll), with up to `max.poll.records` records. It waits only for the first, and gives
    /// none after `timeout`. No rebalance, automatic commit or error falls among them.
    ///
    /// # Errors
    /// As [`poll`](Self::poll).
    pub fn poll_batch(&mut self, timeout: Duration) -> Result<Vec<ConsumedRecord>, Error> {
        Ok(self.poll(timeout)?.map(|first| self.fill(first)).unwrap_or_default())
    }

    /// See [`poll_batch`](Self::poll_batch). Dropping the future loses nothing.
    pub async fn poll_batch_async(&mut self, timeout: Duration) -> Result<Vec<ConsumedRecord>, Error> {
        Ok(self.poll_async(timeout).await?.map(|first| self.fill(first)).unwrap_or_default())
    }

    /// As [`poll_batch`](Self::poll_batch), and it also gives the ends of partitions, and rebalances.
    ///
    /// A rebalance takes effect only with the next poll. Until then, `Assigned` partitions can be sought, paused or
    /// [split](Self::split) off. `Revoked` ones are still ours, so work on them can be awaited and committed, within
    /// `max.poll.interval.ms`. `subscribe`, `assign` and `close` give partitions up without an event.
    ///
    /// # Errors
    /// As [`poll`](Self::poll).
    pub fn poll_event(&mut self, timeout: Duration) -> Result<Option<ConsumerEvent>, Error> {
        self.mailbox.clone().signal.wait(timeout, || self.try_event()).transpose()
    }

    /// See [`poll_event`](Self::poll_event). Dropping the future loses nothing.
    pub async fn poll_event_async(&mut self, timeout: Duration) -> Result<Option<ConsumerEvent>, Error> {
        self.mailbox.clone().signal.wait_async(timeout, || self.try_event()).await.transpose()
    }

    #[inline(always)]
    fn next_in_batch(&mut self) -> Option<ConsumedRecord> {
        if self.mailbox.check_in() { None } else { self.reader.next_in_batch() }
    }

    fn fill(&mut self, first: ConsumedRecord) -> Vec<ConsumedRecord> {
        self.reader.fill(first, || self.mailbox.check_in())
    }

    #[inline(never)]
    fn try_record(&mut self) -> Polled<ConsumedRecord> {
        loop {
            match self.advance(Wanted::AlsoErrors).transpose()? {
                Ok(Next::Item(Item::Record(record))) => return Some(Ok(record)),
                Ok(_) => {}
                Err(error) => return Some(Err(error)),
            }
        }
    }

    fn try_event(&mut self) -> Polled<ConsumerEvent> {
        Some(self.advance(Wanted::AlsoEnds).transpose()?.map(|next| match next {
            Next::Item(Item::Record(first)) => ConsumerEvent::Records(self.fill(first)),
            Next::Item(Item::End(partition, offset)) => ConsumerEvent::EndOfPartition { partition, offset },
            Next::Rebalance(rebalance) => ConsumerEvent::Rebalance(rebalance),
        }))
    }

    fn advance(&mut self, wanted: Wanted) -> Result<Option<Next>, Error> {
        self.ensure_free()?;
        self.settle();
        while self.mailbox.check_in()
            && let Some(event) = self.mailbox.take_group_event()
        {
            if let Some(rebalance) = self.on_group_event(event)? {
                return Ok(Some(Next::Rebalance(rebalance)));
            }
            self.settle();
        }
        match self.reader.next(wanted)? {
            Some(item) => Ok(Some(Next::Item(item))),
            None => self.mailbox.ensure_running().map(|()| None),
        }
    }
}

/// Records and errors as [`poll`](Consumer::poll) gives them, on any executor. It ends when the consumer is closed.
impl Stream for Consumer {
    type Item = Result<ConsumedRecord, Error>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Polled<ConsumedRecord>> {
        ready!(poll_proceed(context));
        if let Some(record) = self.next_in_batch() {
            return Poll::Ready(Some(Ok(record)));
        }
        let mailbox = self.mailbox.clone();
        let mut listener = self.listener.take();
        let polled = poll_until_closed(&mailbox.signal, &mut listener, context, || self.try_record());
        self.listener = listener;
        polled
    }
}

/// The next item of a stream, which ends with [`Closed`](ErrorKind::Closed).
pub(super) fn poll_until_closed(
    signal: &Signal,
    listener: &mut Option<EventListener>,
    context: &mut Context<'_>,
    mut try_next: impl FnMut() -> Polled<ConsumedRecord>,
) -> Poll<Polled<ConsumedRecord>> {
    loop {
        match (try_next(), &mut *listener) {
            (Some(Err(error)), _) if error.kind() == ErrorKind::Closed => return Poll::Ready(None),
            (Some(polled), _) => return Poll::Ready(Some(polled)),
            (None, Some(waiting)) => {
                ready!(Pin::new(waiting).poll(context));
                *listener = None;
            }
            // It checks once more after listening, so nothing falls in between.
            (None, None) => *listener = Some(signal.listen()),
        }
    }
}
