//! What any thread may do with a consumer.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use super::feed::Feed;
use super::mailbox::{Mailbox, closed};
use super::prefetch::Prefetch;
use super::{ConsumerStats, Feeds, TopicPartition};
use crate::client::engine::Caller;
use crate::sync::Mutex;
use crate::time::after;
use crate::{Config, Error};

pub(super) struct Shared {
    /// A commit is gathered and sent under this lock, so that the member gets it before it hears that a partition is gone.
    /// `None` once the consumer is closed.
    pub(super) feeds: Mutex<Option<Feeds>>,
    pub(super) mailbox: Arc<Mailbox>,
    pub(super) caller: Caller,
    prefetch: Arc<Prefetch>,
    /// Whether to warn of a commit that finds no stored offset, until one has.
    pub(super) doubts_storing: AtomicBool,
}

/// A [`Consumer`](super::Consumer)'s controls for other threads and tasks, from [`handle`](super::Consumer::handle).
/// None of its calls needs a poll to go on. It doesn't keep the consumer open.
///
/// ```
/// # fn work(consumer: &kmeta::Consumer, record: kmeta::ConsumedRecord) {
/// let handle = consumer.handle().clone();
/// std::thread::spawn(move || {
///     handle.store_offset((record.topic(), record.partition()), record.offset() + 1)?;
///     handle.commit_in_background()
/// });
/// # }
/// ```
#[derive(Clone)]
pub struct ConsumerHandle(pub(super) Arc<Shared>);

impl ConsumerHandle {
    pub(super) fn new(mailbox: Arc<Mailbox>, caller: Caller, prefetch: Arc<Prefetch>) -> Self {
        let feeds = Mutex::new(Some(Feeds::new()));
        Self(Arc::new(Shared { feeds, mailbox, caller, prefetch, doubts_storing: AtomicBool::new(true) }))
    }

    /// As [`Consumer::pause`](super::Consumer::pause). A poll that is under way may still give records of it.
    ///
    /// # Errors
    /// If the partition isn't assigned.
    pub fn pause(&self, partition: impl Into<TopicPartition>) -> Result<(), Error> {
        self.feed(&partition.into()).map(|feed| feed.pause())
    }

    /// As [`Consumer::resume`](super::Consumer::resume). It wakes a poll that is waiting.
    ///
    /// # Errors
    /// If the partition isn't assigned.
    pub fn resume(&self, partition: impl Into<TopicPartition>) -> Result<(), Error> {
        self.feed(&partition.into()).map(|feed| feed.resume())
    }

    /// Says that all records before `offset` are finished, as [`ConsumedRecord::store_offset`](super::ConsumedRecord::store_offset)
    /// does for one that is at hand. It gives false, and has no effect, if the partition isn't assigned or hasn't been read that far.
    ///
    /// # Errors
    /// For a negative offset, and unless the consumer has `enable.auto.offset.store=false`.
    pub fn store_offset(&self, partition: impl Into<TopicPartition>, offset: i64) -> Result<bool, Error> {
        if self.config().enable_auto_offset_store {
            return Err(Error::invalid_input("store_offset needs enable.auto.offset.store=false"));
        }
        if offset < 0 {
            return Err(Error::invalid_input(format!("offset {offset} is negative")));
        }
        let Ok(run) = self.feed(&partition.into()).map(|feed| feed.run()) else { return Ok(false) };
        Ok(run.place().and_then(|place| place.back_to(offset)).is_some_and(|place| run.store(place)))
    }

    /// As [`Consumer::lag`](super::Consumer::lag).
    pub fn lag(&self, partition: impl Into<TopicPartition>) -> Option<i64> {
        self.feed(&partition.into()).ok()?.stats().lag()
    }

    /// The consumer's figures as of now. It asks no broker.
    pub fn stats(&self) -> ConsumerStats {
        let feeds = self.0.feeds.lock();
        ConsumerStats {
            counts: *self.0.mailbox.counts.lock(),
            prefetched_bytes: self.0.prefetch.used(),
            partitions: feeds.iter().flatten().map(|(_, feed)| feed.stats()).collect(),
        }
    }

    pub(super) fn config(&self) -> &Config {
        &self.0.mailbox.context.config
    }

    pub(super) fn deadline(&self, timeout: Duration) -> Instant {
        after((self.0.mailbox.context.clock)(), timeout)
    }

    pub(super) fn feed(&self, key: &TopicPartition) -> Result<Arc<Feed>, Error> {
        let feed = self.0.feeds.lock().as_ref().and_then(|feeds| feeds.get(key).cloned());
        feed.ok_or_else(|| Error::invalid_input(format!("{key} is not assigned to this consumer")))
    }

    pub(super) fn ensure_open(&self) -> Result<(), Error> {
        self.0.feeds.lock().as_ref().map(drop).ok_or_else(closed)
    }

    pub(super) fn group(&self) -> Result<&str, Error> {
        self.config().group_id.as_deref().ok_or_else(|| Error::invalid_input("this needs a group.id"))
    }

    /// Sends each reader to its feed before it gives another record.
    pub(super) fn halt(&self) {
        self.0.feeds.lock().iter().flatten().for_each(|(_, feed)| feed.run().set_halted(true));
    }

    /// For the end of the I/O thread.
    pub(super) fn end(&self) {
        self.0.mailbox.end();
        self.0.feeds.lock().iter().flatten().for_each(|(_, feed)| feed.stop());
    }
}

impl fmt::Debug for ConsumerHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConsumerHandle").field("group", &self.config().group_id).finish_non_exhaustive()
    }
}
