//! Reading, resetting and deleting a group's committed offsets.

use std::collections::BTreeMap;
use std::time::Duration;

use super::arguments::{self, group_id};
use super::offsets::resolve;
use super::outcomes::Results;
use super::requests::{Status, at_coordinator, by_topic, for_each};
use super::{Admin, Outcomes};
use crate::client::committed::committed;
use crate::client::engine::{Destination, Script};
use crate::client::leaders::ByPartition;
use crate::wire::messages::offsets::{
    CommittedTopic, OffsetCommitRequest, OffsetDeleteRequest, OffsetToCommit, TopicToCommit,
};
use crate::{Error, ErrorCode, Position, TopicPartition};

/// # A group's offsets
impl Admin {
    twins! {
        /// All that the group has committed. A group that doesn't exist has none.
        pub fn group_offsets | group_offsets_async(
            &self,
            group: &str,
            timeout: Duration,
        ) -> Result<BTreeMap<TopicPartition, i64>, Error> {
            let group = group_id(group)?;
            self.start(timeout, async move |script| at_group(script, &group, committed(script, &group, None, false)).await)
        }

        /// Commits the offsets that [`list_offsets`](Self::list_offsets) finds, and gives them. The group must have no members,
        /// and is created if need be.
        pub fn reset_group_offsets | reset_group_offsets_async(
            &self,
            group: &str,
            positions: impl IntoIterator<Item = (impl Into<TopicPartition>, Position)>,
            timeout: Duration,
        ) -> Result<Outcomes<TopicPartition, i64>, Error> {
            // Kafka would take the commit, and then refuse to describe or delete the group.
            if group.is_empty() {
                return Err(Error::invalid_input("a group's id can't be empty"));
            }
            let group = group_id(group)?;
            self.start_each(arguments::positions(positions)?, timeout, async move |script, positions| {
                at_group(script, &group, reset(script, &group, positions)).await
            })
        }

        /// A topic that a member still reads gives `GROUP_SUBSCRIBED_TO_TOPIC`.
        pub fn delete_group_offsets | delete_group_offsets_async(
            &self,
            group: &str,
            partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
            timeout: Duration,
        ) -> Result<Outcomes<TopicPartition, ()>, Error> {
            let group = group_id(group)?;
            self.start_each(arguments::partitions(partitions)?, timeout, async move |script, keys| {
                at_group(script, &group, delete(script, &group, keys)).await
            })
        }
    }
}

pub(super) async fn at_group<T>(script: &Script, group: &str, part: impl Future<Output = T>) -> T {
    at_coordinator(script, Destination::GroupCoordinator(group.to_owned()), part).await
}

fn statuses(group: &str, topics: &[CommittedTopic]) -> Results<TopicPartition, ()> {
    let all = topics.iter().flat_map(|topic| topic.partitions.iter().map(move |it| (topic, it)));
    let statuses = all.map(|(topic, it)| {
        let key = TopicPartition::new(&topic.name, it.partition);
        // That is how a group turns away a commit from outside.
        let explanation =
            (it.error == ErrorCode::UNKNOWN_MEMBER_ID).then_some("the group has members; stop them first");
        let status = Status(it.error, explanation).about(format_args!("{key} in group {group:?}"));
        (key, status)
    });
    statuses.collect()
}

async fn reset(
    script: &Script,
    group: &str,
    positions: ByPartition<Position>,
) -> Result<Results<TopicPartition, i64>, Error> {
    let mut results = resolve(&script.within_half().await, positions).await?;
    let found = Vec::from_iter(
        results.iter().filter_map(|(key, result)| Some((key.clone(), *result.as_ref().ok()?))),
    );
    if found.is_empty() {
        return Ok(results);
    }
    let topics = found.chunk_by(|a, b| a.0.topic == b.0.topic).map(|of_topic| {
        let partitions = of_topic.iter().map(|(key, offset)| OffsetToCommit {
            partition: key.partition,
            offset: *offset,
            metadata: Some(String::new()),
            ..Default::default()
        });
        TopicToCommit { name: of_topic[0].0.topic().to_owned(), partitions: partitions.collect() }
    });
    let request =
        OffsetCommitRequest { group: group.to_owned(), topics: topics.collect(), ..Default::default() };
    let response = script.ask(request, Destination::GroupCoordinator(group.to_owned())).await?.body;
    let committed = for_each(found.into_iter().map(|(key, _)| key), statuses(group, &response.topics));
    results.extend(committed.into_iter().filter_map(|(key, status)| Some((key, Err(status.err()?)))));
    Ok(results)
}

async fn delete(
    script: &Script,
    group: &str,
    keys: ByPartition<()>,
) -> Result<Results<TopicPartition, ()>, Error> {
    let request = OffsetDeleteRequest { group: group.to_owned(), topics: by_topic(&keys) };
    let response = script.ask(request, Destination::GroupCoordinator(group.to_owned())).await?.body;
    Status(response.error, None).about(format_args!("group {group:?}"))?;
    Ok(for_each(keys.into_keys(), statuses(group, &response.topics)))
}
