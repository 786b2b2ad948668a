//! Questions about any partitions, assigned or not. They move no position.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use super::mailbox::closed;
use super::{ConsumerHandle, TopicPartition};
use crate::Error;
use crate::client::committed::committed;
use crate::client::engine::Script;
use crate::client::leaders::{ByPartition, list_offsets};
use crate::client::partitions::checked_keys;
use crate::publish::Awaited;
use crate::wire::messages::list_offsets::{EARLIEST, LATEST};

/// Queries.
impl ConsumerHandle {
    /// The group's committed offsets. A partition that has none is left out.
    ///
    /// # Errors
    /// Without a `group.id`, if the group is denied, or after `timeout`.
    pub fn committed(
        &self,
        partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
        timeout: Duration,
    ) -> Result<BTreeMap<TopicPartition, i64>, Error> {
        answer(self.ask_committed(checked_keys(partitions)?, timeout)?.wait(Duration::MAX))
    }

    /// See [`committed`](Self::committed).
    pub async fn committed_async(
        &self,
        partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
        timeout: Duration,
    ) -> Result<BTreeMap<TopicPartition, i64>, Error> {
        answer(self.ask_committed(checked_keys(partitions)?, timeout)?.wait_async(Duration::MAX).await)
    }

    /// For each partition, from its oldest offset to the one that its next record will have. Under `read_committed`,
    /// it ends where the first open transaction starts.
    ///
    /// # Errors
    /// If a partition doesn't exist or is denied, or after `timeout`.
    pub fn watermarks(
        &self,
        partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
        timeout: Duration,
    ) -> Result<BTreeMap<TopicPartition, Range<i64>>, Error> {
        answer(self.ask_watermarks(checked_keys(partitions)?, timeout)?.wait(Duration::MAX))
    }

    /// See [`watermarks`](Self::watermarks).
    pub async fn watermarks_async(
        &self,
        partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
        timeout: Duration,
    ) -> Result<BTreeMap<TopicPartition, Range<i64>>, Error> {
        answer(self.ask_watermarks(checked_keys(partitions)?, timeout)?.wait_async(Duration::MAX).await)
    }

    /// For each partition, the offset of its first record at or after the time, in milliseconds since 1970.
    /// One that has no such record is left out.
    ///
    /// # Errors
    /// As [`watermarks`](Self::watermarks), and for a negative time.
    pub fn offsets_for_times(
        &self,
        times: impl IntoIterator<Item = (impl Into<TopicPartition>, i64)>,
        timeout: Duration,
    ) -> Result<BTreeMap<TopicPartition, i64>, Error> {
        answer(self.ask_for_times(times, timeout)?.wait(Duration::MAX))
    }

    /// See [`offsets_for_times`](Self::offsets_for_times).
    pub async fn offsets_for_times_async(
        &self,
        times: impl IntoIterator<Item = (impl Into<TopicPartition>, i64)>,
        timeout: Duration,
    ) -> Result<BTreeMap<TopicPartition, i64>, Error> {
        answer(self.ask_for_times(times, timeout)?.wait_async(Duration::MAX).await)
    }

    fn ask_committed(
        &self,
        keys: Vec<TopicPartition>,
        timeout: Duration,
    ) -> Result<Awaited<ByPartition<i64>>, Error> {
        self.ensure_open()?;
        let group = self.group()?.to_owned();
        Ok(self
            .0
            .caller
            .script(timeout, async move |script| committed(script, &group, Some(&keys), true).await))
    }

    /// The ends are asked for second, so that none lies before its start.
    fn ask_watermarks(
        &self,
        keys: Vec<TopicPartition>,
        timeout: Duration,
    ) -> Result<Awaited<ByPartition<Range<i64>>>, Error> {
        self.ensure_open()?;
        Ok(self.0.caller.script(timeout, async move |script| {
            let all_at = |timestamp| keys.iter().map(|key| (key.clone(), timestamp)).collect();
            let starts = found_offsets(script, all_at(EARLIEST)).await?;
            let ends = found_offsets(script, all_at(LATEST)).await?;
            Ok(ends
                .into_iter()
                .filter_map(|(key, end)| Some((key.clone(), *starts.get(&key)?..end)))
                .collect())
        }))
    }

    fn ask_for_times(
        &self,
        times: impl IntoIterator<Item = (impl Into<TopicPartition>, i64)>,
        timeout: Duration,
    ) -> Result<Awaited<ByPartition<i64>>, Error> {
        self.ensure_open()?;
        let times = ByPartition::from_iter(times.into_iter().map(|(key, time)| (key.into(), time)));
        checked_keys(times.keys())?;
        if let Some((key, time)) = times.iter().find(|(_, time)| **time < 0) {
            return Err(Error::invalid_input(format!("the time {time} for {key} is negative")));
        }
        Ok(self.0.caller.script(timeout, async move |script| found_offsets(script, times).await))
    }
}

/// A partition with no record as late as its timestamp is left out.
async fn found_offsets(script: &Script, timestamps: ByPartition<i64>) -> Result<ByPartition<i64>, Error> {
    let outcomes = list_offsets(script, timestamps, script.context.config.isolation_level).await?;
    let found = outcomes.into_iter().filter(|(_, outcome)| !matches!(outcome, Ok(..0)));
    found.map(|(key, outcome)| Ok((key, outcome?))).collect()
}

/// The I/O thread keeps the time.
fn answer<T>(outcome: Option<Result<T, Error>>) -> Result<T, Error> {
    outcome.unwrap_or_else(|| Err(closed()))
}
