//! Questions about any partitions, assigned or not. They move no position.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use super::mailbox::closed;
use super::partitions::checked_keys;
use super::{ConsumerHandle, TopicPartition};
use crate::Error;
use crate::client::engine::{Destination, Dispatcher};
use crate::client::offset_lookup::OffsetLookup;
use crate::publish::Awaited;
use crate::wire::messages::Outcome;
use crate::wire::messages::list_offsets::{EARLIEST, LATEST};
use crate::wire::messages::offsets::{GroupToFetch, OffsetFetchRequest, TopicPartitions};

type ByPartition<T> = BTreeMap<TopicPartition, T>;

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
        let deadline = self.deadline(timeout);
        let topics = Some(TopicPartitions::group(keys.iter().map(|key| (key.topic(), key.partition))));
        let request =
            OffsetFetchRequest::of(GroupToFetch { group: group.clone(), topics, ..Default::default() });
        Ok(self.0.caller.run(move |dispatcher| {
            let pending = dispatcher.send(request, Destination::GroupCoordinator(group.clone()), deadline);
            move |_: &mut Dispatcher| {
                Some(pending.take()?.and_then(|response| {
                    if let Some(code) = response.body.first_error() {
                        let message = format!("reading offsets for group {group:?}: {code}");
                        return Err(Error::from_broker(code, message).at(&response.broker));
                    }
                    let found = response.body.offsets().filter(|(_, it)| it.offset >= 0);
                    Ok(found
                        .map(|(topic, it)| (TopicPartition::new(topic, it.partition), it.offset))
                        .collect())
                }))
            }
        }))
    }

    /// The ends are asked for second, so that none lies before its start.
    fn ask_watermarks(
        &self,
        keys: Vec<TopicPartition>,
        timeout: Duration,
    ) -> Result<Awaited<ByPartition<Range<i64>>>, Error> {
        self.ensure_open()?;
        let deadline = self.deadline(timeout);
        let lookup = move |timestamp, dispatcher: &Dispatcher| {
            let wanted = keys.iter().map(|key| ((key.topic().to_owned(), key.partition), timestamp));
            OffsetLookup::new(wanted.collect(), deadline, dispatcher)
        };
        Ok(self.0.caller.run(move |dispatcher| {
            let mut current = lookup(EARLIEST, dispatcher);
            let mut starts: Option<ByPartition<i64>> = None;
            move |dispatcher: &mut Dispatcher| loop {
                let found = match current.turn(dispatcher).transpose()? {
                    Ok(found) => by_partition(found),
                    Err(error) => return Some(Err(error)),
                };
                if let Some(starts) = starts.take() {
                    let ranges =
                        starts.into_iter().filter_map(|(key, start)| Some((start..*found.get(&key)?, key)));
                    return Some(Ok(ranges.map(|(range, key)| (key, range)).collect()));
                }
                starts = Some(found);
                current = lookup(LATEST, dispatcher);
            }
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
        let wanted =
            times.iter().map(|(key, time)| ((key.topic().to_owned(), key.partition), *time)).collect();
        let deadline = self.deadline(timeout);
        Ok(self.0.caller.run(move |dispatcher| {
            let mut lookup = OffsetLookup::new(wanted, deadline, dispatcher);
            move |dispatcher: &mut Dispatcher| Some(lookup.turn(dispatcher).transpose()?.map(by_partition))
        }))
    }
}

fn by_partition(found: Vec<((String, i32), i64)>) -> ByPartition<i64> {
    found
        .into_iter()
        .map(|((topic, partition), offset)| (TopicPartition::new(&topic, partition), offset))
        .collect()
}

/// The I/O thread keeps the time.
fn answer<T>(outcome: Option<Result<T, Error>>) -> Result<T, Error> {
    outcome.unwrap_or_else(|| Err(closed()))
}
