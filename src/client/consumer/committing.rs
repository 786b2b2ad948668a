//! Committing positions, and closing.

use std::mem;
use std::time::{Duration, Instant};

use super::mailbox::{MemberCommand, Places, closed};
use super::partitions::Tracked;
use super::place::Place;
use super::stored::Run;
use super::{Consumer, TopicPartition};
use crate::publish::{Awaited, reply};
use crate::time::after;
use crate::{Error, ErrorKind};

/// Committing. What is committed is the next offset to read, and never lies past the position.
impl Consumer {
    /// Commits the position of each assigned partition, also where a seek has just led, and waits for the
    /// coordinator. With `enable.auto.offset.store=false`, it commits the stored offsets instead.
    ///
    /// # Errors
    /// Without a `group.id`, after `timeout`, or [`Rejected`](ErrorKind::Rejected) if the group has moved on.
    pub fn commit(&mut self, timeout: Duration) -> Result<(), Error> {
        self.ensure_can_commit()?;
        let started = Instant::now();
        // Half, so that the other partitions are committed in any case.
        let sought = self.await_seeks(timeout / 2);
        let left = timeout.saturating_sub(started.elapsed());
        finish(self.commit_places(left).wait(left), timeout).and(sought)
    }

    /// See [`commit`](Self::commit).
    pub async fn commit_async(&mut self, timeout: Duration) -> Result<(), Error> {
        self.ensure_can_commit()?;
        let started = Instant::now();
        let sought = self.await_seeks_async(timeout / 2).await;
        let left = timeout.saturating_sub(started.elapsed());
        finish(self.commit_places(left).wait_async(left).await, timeout).and(sought)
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
        finish(self.begin_commit(self.checked(offsets)?, timeout)?.wait(timeout), timeout)
    }

    /// See [`commit_offsets`](Self::commit_offsets).
    pub async fn commit_offsets_async(
        &mut self,
        offsets: impl IntoIterator<Item = (impl Into<TopicPartition>, i64)>,
        timeout: Duration,
    ) -> Result<(), Error> {
        finish(self.begin_commit(self.checked(offsets)?, timeout)?.wait_async(timeout).await, timeout)
    }

    /// Gives up its partitions, commits if `enable.auto.commit` is on, leaves the group and ends the I/O thread.
    /// Closing twice is harmless.
    ///
    /// # Errors
    /// If that commit fails, or takes longer than `timeout`. The consumer is closed all the same.
    pub fn close(&mut self, timeout: Duration) -> Result<(), Error> {
        let started = Instant::now();
        let time_left = || timeout.saturating_sub(started.elapsed());
        let sought = if self.commits_itself() { self.await_seeks(timeout / 2) } else { Ok(()) };
        let Some([committed, left]) = self.begin_close(time_left())? else { return Ok(()) };
        let outcome = finish(committed.wait(time_left()), timeout);
        // If leaving fails, the session expires.
        left.wait(time_left());
        outcome.and(sought)
    }

    /// See [`close`](Self::close).
    pub async fn close_async(&mut self, timeout: Duration) -> Result<(), Error> {
        let started = Instant::now();
        let time_left = || timeout.saturating_sub(started.elapsed());
        let sought = if self.commits_itself() { self.await_seeks_async(timeout / 2).await } else { Ok(()) };
        let Some([committed, left]) = self.begin_close(time_left())? else { return Ok(()) };
        let outcome = finish(committed.wait_async(time_left()).await, timeout);
        left.wait_async(time_left()).await;
        outcome.and(sought)
    }

    /// Stored offsets don't depend on where a seek leads.
    fn check_seeks(&mut self) -> Option<Result<(), Error>> {
        if self.config().enable_auto_offset_store { self.finish_seeks() } else { Some(Ok(())) }
    }

    fn await_seeks(&mut self, timeout: Duration) -> Result<(), Error> {
        let mailbox = self.mailbox.clone();
        mailbox.signal.wait(timeout, || self.check_seeks()).unwrap_or_else(|| Err(seek_timed_out(timeout)))
    }

    async fn await_seeks_async(&mut self, timeout: Duration) -> Result<(), Error> {
        let mailbox = self.mailbox.clone();
        let outcome = mailbox.signal.wait_async(timeout, || self.check_seeks()).await;
        outcome.unwrap_or_else(|| Err(seek_timed_out(timeout)))
    }

    /// What a commit covers. A position in a topic that has been recreated would make the next reader
    /// skip the new topic's records.
    pub(super) fn places(&self) -> Places {
        let cluster = self.metadata().snapshot();
        let current = self.partitions.iter().filter(|(key, tracked)| {
            let id = cluster.topic(key.topic()).and_then(|topic| topic.id());
            tracked.topic_id.zip(id).is_none_or(|(read, current)| read == current)
        });
        let place =
            |key, tracked: &Tracked| tracked.stored.as_ref().map_or_else(|| self.place(key), Run::place);
        current.filter_map(|(key, tracked)| Some((key.clone(), place(key, tracked)?))).collect()
    }

    fn commit_places(&mut self, timeout: Duration) -> Awaited<()> {
        let places = self.places();
        let has_read = self.partitions.values().any(|tracked| tracked.end.is_some());
        if has_read
            && mem::take(&mut self.doubts_storing)
            && places.is_empty()
            && !self.config().enable_auto_offset_store
        {
            tracing::warn!(
                group = self.config().group_id,
                "a commit covers nothing: enable.auto.offset.store is false, and store_offset has not been called"
            );
        }
        self.send_commit(places, timeout)
    }

    fn checked(
        &self,
        offsets: impl IntoIterator<Item = (impl Into<TopicPartition>, i64)>,
    ) -> Result<Places, Error> {
        let check = |(key, offset): (TopicPartition, i64)| match self.place(&key) {
            Some(place) if place.offset == offset => Ok((key, place)),
            Some(place) if (0..place.offset).contains(&offset) => Ok((key, Place { offset, epoch: -1 })),
            Some(place) => Err(Error::invalid_input(format!(
                "offset {offset} of {key} is not from 0 to the position, {}",
                place.offset
            ))),
            None => Err(Error::invalid_input(format!(
                "{key} is not assigned to this consumer, or has no position yet"
            ))),
        };
        let mut places: Places =
            offsets.into_iter().map(|(key, offset)| check((key.into(), offset))).collect::<Result<_, _>>()?;
        places.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(places)
    }

    pub(super) fn ensure_can_commit(&self) -> Result<(), Error> {
        self.ensure_group().and(if self.is_closed { Err(closed()) } else { Ok(()) })
    }

    fn begin_commit(&self, places: Places, timeout: Duration) -> Result<Awaited<()>, Error> {
        self.ensure_can_commit()?;
        // Otherwise the next commit would go back to an older stored offset.
        for (key, place) in &places {
            if let Some(stored) = self.partitions.get(key).and_then(|tracked| tracked.stored.as_ref()) {
                stored.for_records().raise(*place);
            }
        }
        Ok(self.send_commit(places, timeout))
    }

    fn send_commit(&self, places: Places, timeout: Duration) -> Awaited<()> {
        let (reply, awaited) = reply();
        // With nothing to commit, a coordinator that is out of reach is no failure.
        if places.is_empty() {
            reply.give(Ok(()));
        } else {
            self.member.send(MemberCommand::Commit(places, self.deadline(timeout), Some(reply)));
        }
        awaited
    }

    fn deadline(&self, timeout: Duration) -> Instant {
        after((self.context.clock)(), timeout)
    }

    fn commits_itself(&self) -> bool {
        self.config().enable_auto_commit && self.config().group_id.is_some() && !self.is_closed
    }

    /// It doesn't wait. A failure is logged, and the next commit makes up for it.
    pub(super) fn auto_commit(&self) {
        if self.commits_itself() && !self.partitions.is_empty() {
            self.member.send(MemberCommand::Commit(
                self.places(),
                self.deadline(self.config().request_timeout),
                None,
            ));
        }
    }

    /// Gives what waits for the last commit, and for leaving. `None` if it is closed already.
    fn begin_close(&mut self, timeout: Duration) -> Result<Option<[Awaited<()>; 2]>, Error> {
        if self.is_closed {
            return Ok(None);
        }
        self.ensure_free()?;
        // If the partitions are lost, the commit fails and says so.
        self.tell_of_revocation();
        let committed =
            self.send_commit(if self.commits_itself() { self.places() } else { Vec::new() }, timeout);
        let (on_leaving, left) = reply();
        self.member.send(MemberCommand::Close(self.deadline(timeout), on_leaving));
        self.drop_partitions(|_| true);
        self.is_closed = true;
        Ok(Some([committed, left]))
    }
}

fn finish(outcome: Option<Result<(), Error>>, timeout: Duration) -> Result<(), Error> {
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

impl Drop for Consumer {
    fn drop(&mut self) {
        self.member.send(MemberCommand::Close(self.deadline(self.config().request_timeout), reply().0));
    }
}
