//! One partition's records, apart from the others.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use event_listener::EventListener;
use futures_core::Stream;

use super::feed::{Feed, Wanted};
use super::polling::{Polled, poll_until_closed};
use super::reader::{Item, Reader};
use super::{ConsumedRecord, Consumer, ConsumerEvent, TopicPartition};
use crate::publish::yielding::poll_proceed;
use crate::{Error, ErrorKind};

/// The records of one partition, for a task or thread of its own, from [`Consumer::split`]. A slow one holds up no other,
/// as long as `prefetch.max.bytes` has room for the one fetch that each is reading.
/// As a `Stream`, it ends when the partition is given up or the consumer is closed.
///
/// Commits cover a record only once the stream has been asked for more, or with `enable.auto.offset.store=false` once it
/// is stored. If the stream is dropped early, the consumer's polls give the partition's records again, from the first
/// that a commit wouldn't cover.
pub struct PartitionStream {
    feed: Arc<Feed>,
    reader: Reader,
    /// While it is pending as a stream.
    listener: Option<EventListener>,
}

impl Consumer {
    /// Takes a partition's records out of this consumer's polls. Keep polling it all the same: that runs rebalances and
    /// automatic commits. In a group, split a partition each time that it is assigned.
    ///
    /// # Errors
    /// If the partition isn't assigned, or has a stream already.
    pub fn split(&mut self, partition: impl Into<TopicPartition>) -> Result<PartitionStream, Error> {
        let feed = self.handle.feed(&partition.into())?;
        self.reader.put_down();
        if !feed.split() {
            return Err(Error::invalid_input(format!("{} has a stream already", feed.key)));
        }
        Ok(PartitionStream {
            reader: Reader::new(self.mailbox.clone(), Some(feed.clone())),
            feed,
            listener: None,
        })
    }
}

impl PartitionStream {
    /// The partition that it reads.
    pub fn topic_partition(&self) -> &TopicPartition {
        &self.feed.key
    }

    /// As [`Consumer::poll_event`], with no rebalances.
    ///
    /// # Errors
    /// As [`Consumer::poll`], and [`Closed`](ErrorKind::Closed) once the partition has been given up.
    pub fn poll_event(&mut self, timeout: Duration) -> Result<Option<ConsumerEvent>, Error> {
        self.feed.signal.wait(timeout, || try_event(&self.feed, &mut self.reader)).transpose()
    }

    /// See [`poll_event`](Self::poll_event). Dropping the future loses nothing.
    pub async fn poll_event_async(&mut self, timeout: Duration) -> Result<Option<ConsumerEvent>, Error> {
        self.feed.signal.wait_async(timeout, || try_event(&self.feed, &mut self.reader)).await.transpose()
    }
}

fn try_next(feed: &Feed, reader: &mut Reader, wanted: Wanted) -> Polled<Item> {
    reader.finish_given();
    if let Some(record) = reader.next_in_batch() {
        return Some(Ok(Item::Record(record)));
    }
    reader.next(wanted).transpose().or_else(|| {
        // The position may have passed markers.
        reader.finish_given();
        feed.is_stopped()
            .then(|| Err(Error::new(ErrorKind::Closed, format!("{} has been given up", feed.key))))
    })
}

fn try_event(feed: &Feed, reader: &mut Reader) -> Polled<ConsumerEvent> {
    Some(try_next(feed, reader, Wanted::AlsoEnds)?.map(|item| match item {
        Item::Record(first) => ConsumerEvent::Records(reader.fill(first, || false)),
        Item::End(partition, offset) => ConsumerEvent::EndOfPartition { partition, offset },
    }))
}

impl Stream for PartitionStream {
    type Item = Result<ConsumedRecord, Error>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Polled<ConsumedRecord>> {
        ready!(poll_proceed(context));
        let Self { feed, reader, listener } = &mut *self;
        poll_until_closed(&feed.signal, listener, context, || {
            try_next(feed, reader, Wanted::AlsoErrors)?.map(Item::into_record).transpose()
        })
    }
}

impl Drop for PartitionStream {
    fn drop(&mut self) {
        self.reader.put_down();
        self.feed.unsplit();
    }
}

impl fmt::Debug for PartitionStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PartitionStream").field(self.topic_partition()).finish()
    }
}
