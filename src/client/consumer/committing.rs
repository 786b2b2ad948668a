//! Committing positions.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::feed::Feed;
use super::mailbox::{Commit, MemberCommand, closed};
use super::place::Place;
use super::{Consumer, ConsumerHandle, Feeds, TopicPartition};
use crate::publish::{Awaited, Reply, reply};
use crate::{Error, ErrorKind};

type Offsets = Vec<(Arc<Feed>, Place)>;

/// Committing. What is committed is the next offset to read, and never lies past the position.
impl Consumer {
    /// Commits the position of each assigned partition, also where a seek has just led, and waits for the
    /// coordinator. With `enable.auto.offset.store=false`, it commits the stored offsets instead.
    ///
    /// # Errors
    /// Without a `group.id`, after `timeout`, or [`Rejected`](ErrorKind::Rejected) if the group has moved on.
    pub fn commit(&mut self, timeout: Duration) -> Result<(), Error> {
        self.start_new_feeds();
        self.handle.commit(timeout)
    }

    /// See [`commit`](Self::commit).
    pub async fn commit_async(&mut self, timeout: Duration) -> Result<(), Error> {
        self.start_new_feeds();
        self.handle.commit_async(timeout).await
    }

    /// Commits these offsets, for a caller whose work lags behind its polling.
    ///
    /// # Errors
    /// As [`commit`](Self::commit), and if a partition isn't assigned or an offset lies past its position.
    pub fn commit_offsets(
        &mut self,
        offsets: impl IntoIterator<Item = (impl Into<TopicPartition>, i64)>,
        timeout: Duration,
    ) -> Result<(), Error> {
        self.handle.commit_offsets(offsets, timeout)
    }

    /// See [`commit_offsets`](Self::commit_offsets).
    pub async fn commit_offsets_async(
        &mut self,
        offsets: impl IntoIterator<Item = (impl Into<TopicPartition>, i64)>,
        timeout: Duration,
    ) -> Result<(), Error> {
        self.handle.commit_offsets_async(offsets, timeout).await
    }

    pub(super) fn commits_itself(&self) -> bool {
        self.config().enable_auto_commit && self.config().group_id.is_some() && !self.is_closed
    }

    /// It doesn't wait. A failure is logged, and the next commit makes up for it.
    pub(super) fn auto_commit(&self) {
        if self.commits_itself() {
            // It is open, and has a group.
            let _ = self.handle.commit_positions(self.config().request_timeout, None);
        }
    }
}

/// Committing, while the consumer is being polled elsewhere. Commits take effect in the order of these calls.
impl ConsumerHandle {
    /// As [`Consumer::commit`]. Unless `enable.auto.offset.store` is false, that covers a record that the polling
    /// thread is still working on.
    ///
    /// # Errors
    /// As [`Consumer::commit`].
    pub fn commit(&self, timeout: Duration) -> Result<(), Error> {
        self.group().and(self.ensure_open())?;
        let started = Instant::now();
        // Half, so that the other partitions are committed in any case.
        let sought = self.await_seeks(timeout / 2);
        let left = timeout.saturating_sub(started.elapsed());
        finish(self.begin_commit(left)?.wait(left), timeout).and(sought)
    }

    /// See [`commit`](Self::commit).
    pub async fn commit_async(&self, timeout: Duration) -> Result<(), Error> {
        self.group().and(self.ensure_open())?;
        let started = Instant::now();
        let sought = self.await_seeks_async(timeout / 2).await;
        let left = timeout.saturating_sub(started.elapsed());
        finish(self.begin_commit(left)?.wait_async(left).await, timeout).and(sought)
    }

    /// Starts a [`commit`](Self::commit), and waits for nothing. Those that have to queue are merged, so it may be
    /// called for each record. A failure is logged, and counted in [`stats`](Self::stats).
    ///
    /// # Errors
    /// Without a `group.id`, or if the consumer is closed.
    pub fn commit_in_background(&self) -> Result<(), Error> {
        self.commit_positions(self.config().request_timeout, None)
    }

    /// As [`Consumer::commit_offsets`].
    ///
    /// # Errors
    /// As [`Consumer::commit_offsets`].
    pub fn commit_offsets(
        &self,
        offsets: impl IntoIterator<Item = (impl Into<TopicPartition>, i64)>,
        timeout: Duration,
    ) -> Result<(), Error> {
        finish(self.begin_commit_of(offsets, timeout)?.wait(timeout), timeout)
    }

    /// See [`commit_offsets`](Self::commit_offsets).
    pub async fn commit_offsets_async(
        &self,
        offsets: impl IntoIterator<Item = (impl Into<TopicPartition>, i64)>,
        timeout: Duration,
    ) -> Result<(), Error> {
        finish(self.begin_commit_of(offsets, timeout)?.wait_async(timeout).await, timeout)
    }

    /// Whether seeks to the beginning, the end or a time have led somewhere. Stored offsets don't depend on that.
    fn check_seeks(&self) -> Option<Result<(), Error>> {
        let mut outcome = Some(Ok(()));
        if self.config().enable_auto_offset_store {
            for (_, feed) in self.0.feeds.lock().iter().flatten() {
                match feed.seek_outcome() {
                    Some(Ok(())) => {}
                    None => outcome = None,
                    failure => return failure,
                }
            }
        }
        outcome
    }

    pub(super) fn await_seeks(&self, timeout: Duration) -> Result<(), Error> {
        let outcome = self.0.mailbox.signal.wait(timeout, || self.check_seeks());
        outcome.unwrap_or_else(|| Err(seek_timed_out(timeout)))
    }

    pub(super) async fn await_seeks_async(&self, timeout: Duration) -> Result<(), Error> {
        let outcome = self.0.mailbox.signal.wait_async(timeout, || self.check_seeks()).await;
        outcome.unwrap_or_else(|| Err(seek_timed_out(timeout)))
    }

    /// What a commit covers.
    pub(super) fn places(&self, feeds: &Feeds) -> Offsets {
        let cluster = self.0.mailbox.context.metadata.snapshot();
        feeds.values().filter_map(|feed| Some((feed.clone(), feed.place_to_commit(&cluster)?))).collect()
    }

    pub(super) fn begin_commit(&self, timeout: Duration) -> Result<Awaited<()>, Error> {
        let (reply, awaited) = reply();
        self.commit_positions(timeout, Some(reply))?;
        Ok(awaited)
    }

    fn commit_positions(&self, timeout: Duration, reply: Option<Reply<()>>) -> Result<(), Error> {
        let is_asked_for = reply.is_some();
        self.send_commit(timeout, reply, |feeds| {
            let places = self.places(feeds);
            // Relaxed: it guards no data.
            if is_asked_for
                && !self.config().enable_auto_offset_store
                && feeds.values().any(|feed| feed.with_progress(|progress| progress.has_read))
                && self.0.doubts_storing.swap(false, Ordering::Relaxed)
                && places.is_empty()
            {
                tracing::warn!(
                    group = self.config().group_id,
                    "a commit covers nothing: enable.auto.offset.store is false, and store_offset has not been called"
                );
            }
            Ok(places)
        })
    }

    fn begin_commit_of(
        &self,
        offsets: impl IntoIterator<Item = (impl Into<TopicPartition>, i64)>,
        timeout: Duration,
    ) -> Result<Awaited<()>, Error> {
        let mut offsets = Vec::from_iter(offsets.into_iter().map(|(key, offset)| (key.into(), offset)));
        offsets.sort_by(|a, b| a.0.cmp(&b.0));
        let (reply, awaited) = reply();
        self.send_commit(timeout, Some(reply), |feeds| {
            let places: Offsets =
                offsets.iter().map(|(key, offset)| checked(feeds, key, *offset)).collect::<Result<_, _>>()?;
            // Otherwise the next commit would go back to an older stored offset.
            for (feed, place) in &places {
                feed.run().store(*place);
            }
            Ok(places)
        })?;
        Ok(awaited)
    }

    fn send_commit(
        &self,
        timeout: Duration,
        reply: Option<Reply<()>>,
        gather: impl FnOnce(&Feeds) -> Result<Offsets, Error>,
    ) -> Result<(), Error> {
        self.group()?;
        let feeds = self.0.feeds.lock();
        let places = gather(feeds.as_ref().ok_or_else(closed)?)?;
        if !places.is_empty() {
            self.0.mailbox.member.send(MemberCommand::Commit(Commit {
                places,
                deadline: self.deadline(timeout),
                reply,
            }));
        } else if let Some(reply) = reply {
            // With nothing to commit, a coordinator that is out of reach is no failure.
            reply.give(Ok(()));
        }
        Ok(())
    }
}

fn checked(feeds: &Feeds, key: &TopicPartition, offset: i64) -> Result<(Arc<Feed>, Place), Error> {
    let Some((feed, position)) = feeds.get(key).and_then(|feed| Some((feed, feed.run().place()?))) else {
        return Err(Error::invalid_input(format!(
            "{key} is not assigned to this consumer, or has no position yet"
        )));
    };
    let place = position.back_to(offset).ok_or_else(|| {
        Error::invalid_input(format!(
            "offset {offset} of {key} is not from 0 to the position, {}",
            position.offset
        ))
    })?;
    Ok((feed.clone(), place))
}

pub(super) fn finish(outcome: Option<Result<(), Error>>, timeout: Duration) -> Result<(), Error> {
    outcome.unwrap_or_else(|| {
        Err(Error::new(
            ErrorKind::TimedOut,
            format!("the group's coordinator confirmed no commit within {timeout:?}"),
        ))
    })
}

fn seek_timed_out(timeout: Duration) -> Error {
    Error::new(
        ErrorKind::TimedOut,
        format!("no leader said within {timeout:?} where a seek leads, so that can't be committed"),
    )
}
