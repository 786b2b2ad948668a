//! The group's committed offsets.

use std::time::Instant;

use super::Member;
use crate::consumer::mailbox::Places;
use crate::consumer::place::Place;
use crate::consumer::types::{TopicPartition, by_topic};
use crate::wire::messages::offsets::{
    OffsetCommitRequest, OffsetCommitResponse, OffsetFetchRequest, OffsetFetchResponse, OffsetToCommit,
    TopicPartitions, TopicToCommit,
};
use crate::{Error, ErrorCode, IsolationLevel};

/// The first error among `codes`.
fn first(mut codes: impl Iterator<Item = ErrorCode>) -> ErrorCode {
    codes.find(|code| *code != ErrorCode::NONE).unwrap_or_default()
}

impl Member<'_> {
    pub(super) async fn commit(&mut self, places: &Places, deadline: Instant) -> Result<(), Error> {
        if places.is_empty() {
            return Ok(());
        }
        // Without a generation it would pass for an outsider's, which an empty group accepts.
        if !self.topics.is_empty() && self.generation < 0 {
            return Err(self.coordinator.refusal("a commit", ErrorCode::ILLEGAL_GENERATION));
        }
        let offset = |partition, place: &Place| OffsetToCommit {
            partition,
            offset: place.offset,
            leader_epoch: place.epoch,
            metadata: Some(String::new()),
        };
        let topics = by_topic(places, offset, |name, _, partitions| TopicToCommit { name, partitions });
        let request = OffsetCommitRequest {
            group: self.group.clone(),
            generation: self.generation,
            member: self.id.clone(),
            retention_ms: -1,
            topics,
        };
        let code = |response: &OffsetCommitResponse| {
            first(response.topics.iter().flat_map(|topic| &topic.partitions).map(|partition| partition.error))
        };
        // Waiting for a deleted topic to come back would hold up the heartbeats.
        let retried = |response: &OffsetCommitResponse| {
            Some(code(response)).filter(|code| !code.is_stale_route()).unwrap_or_default()
        };
        let code = code(&self.coordinator.call(&request, deadline, retried).await?);
        self.on_verdict(code);
        code.unless_none().map_or(Ok(()), |code| Err(self.coordinator.refusal("a commit", code)))
    }

    pub(super) async fn fetch_offsets(
        &mut self,
        keys: Vec<TopicPartition>,
        deadline: Instant,
    ) -> Result<Places, Error> {
        let keys: Vec<_> = keys.into_iter().map(|key| (key, ())).collect();
        let topics = by_topic(
            &keys,
            |partition, ()| partition,
            |name, (), partitions| TopicPartitions { name, partitions },
        );
        let require_stable = self.config().isolation_level == IsolationLevel::ReadCommitted;
        let request = OffsetFetchRequest { group: self.group.clone(), topics: Some(topics), require_stable };
        let code = |response: &OffsetFetchResponse| {
            let of_partitions =
                response.topics.iter().flat_map(|topic| &topic.partitions).map(|partition| partition.error);
            first([response.error].into_iter().chain(of_partitions))
        };
        let response = self.coordinator.call(&request, deadline, code).await?;
        if let Some(code) = code(&response).unless_none() {
            return Err(self.coordinator.refusal("reading offsets", code));
        }
        let fetched = response
            .topics
            .iter()
            .flat_map(|topic| topic.partitions.iter().map(move |fetched| (&topic.name, fetched)));
        let committed = fetched.filter(|(_, fetched)| fetched.offset >= 0);
        Ok(committed
            .map(|(name, fetched)| {
                (
                    TopicPartition::new(name, fetched.partition),
                    Place { offset: fetched.offset, epoch: fetched.leader_epoch },
                )
            })
            .collect())
    }
}
