//! Committing positions, and closing.

use std::time::{Duration, Instant};

use super::mailbox::{Errand, Places, closed};
use super::place::Place;
use super::{Consumer, TopicPartition};
use crate::publish::{Awaited, reply};
use crate::time::after;
use crate::{Error, ErrorKind};

/// Committing. What is committed is the next offset to read, and never lies past the position.
impl Consumer {
    /// Commits the position of each assigned partition, and waits for the coordinator.
    ///
    /// # Errors
    /// Without a `group.id`, after `timeout`, or [`Rejected`](ErrorKind::Rejected) if the group has moved on.
    pub fn commit(&mut self, timeout: Duration) -> Result<(), Error> {
        finish(self.begin_commit(self.places(), timeout)?.wait(timeout), timeout)
    }

    /// See [`commit`](Self::commit).
    pub async fn commit_async(&mut self, timeout: Duration) -> Result<(), Error> {
        finish(self.begin_commit(self.places(), timeout)?.wait_async(timeout).await, timeout)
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
        let Some([committed, left]) = self.begin_close(timeout)? else { return Ok(()) };
        let started = Instant::now();
        let outcome = finish(committed.wait(timeout), timeout);
        // If leaving fails, the session expires.
        left.wait(timeout.saturating_sub(started.elapsed()));
        outcome
    }

    /// See [`close`](Self::close).
    pub async fn close_async(&mut self, timeout: Duration) -> Result<(), Error> {
        let Some([committed, left]) = self.begin_close(timeout)? else { return Ok(()) };
        let started = Instant::now();
        let outcome = finish(committed.wait_async(timeout).await, timeout);
        left.wait_async(timeout.saturating_sub(started.elapsed())).await;
        outcome
    }

    /// A position in a topic that has been recreated would make the next reader skip the new topic's records.
    fn places(&self) -> Places {
        let cluster = self.metadata.snapshot();
        let current = self.partitions.iter().filter(|(key, tracked)| {
            let id = cluster.topic(key.topic()).and_then(|topic| topic.id());
            tracked.topic_id.zip(id).is_none_or(|(read, current)| read == current)
        });
        current.filter_map(|(key, _)| Some((key.clone(), self.place(key)?))).collect()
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

    fn begin_commit(&self, places: Places, timeout: Duration) -> Result<Awaited<()>, Error> {
        self.ensure_group().and(if self.is_closed { Err(closed()) } else { Ok(()) })?;
        Ok(self.send_commit(places, timeout))
    }

    fn send_commit(&self, places: Places, timeout: Duration) -> Awaited<()> {
        let (reply, awaited) = reply();
        // With nothing to commit, a coordinator that is out of reach is no failure.
        if places.is_empty() {
            reply.give(Ok(()));
        } else {
            self.send_errand(Errand::Commit(places, after(Instant::now(), timeout), Some(reply)));
        }
        awaited
    }

    fn commits_itself(&self) -> bool {
        self.config().enable_auto_commit && self.config().group_id.is_some() && !self.is_closed
    }

    /// It doesn't wait. A failure is logged, and the next commit makes up for it.
    pub(super) fn auto_commit(&self) {
        if self.commits_itself() && !self.partitions.is_empty() {
            self.send_errand(Errand::Commit(
                self.places(),
                after(Instant::now(), self.config().request_timeout),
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
        self.send_errand(Errand::Close(after(Instant::now(), timeout), Some(on_leaving)));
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

impl Drop for Consumer {
    fn drop(&mut self) {
        self.send_errand(Errand::Close(after(Instant::now(), self.config().request_timeout), None));
    }
}
