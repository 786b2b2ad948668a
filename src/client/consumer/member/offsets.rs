//! The group's committed offsets.

use std::ops::ControlFlow;
use std::time::Instant;

use tokio::time::sleep_until;

use super::Member;
use super::coordinator::Retries;
use crate::client::consumer::mailbox::Places;
use crate::client::consumer::place::Place;
use crate::client::consumer::types::{TopicPartition, by_topic};
use crate::client::engine::ClientRequest;
use crate::time::after;
use crate::wire::messages::offsets::{
    OffsetCommitRequest, OffsetCommitResponse, OffsetFetchRequest, OffsetFetchResponse, OffsetToCommit,
    TopicPartitions, TopicToCommit,
};
use crate::{Cluster, Error, ErrorCode};

/// Whether the partition exists `now`, in the topic that it had `before`.
fn still_has(before: &Cluster, now: &Cluster, key: &TopicPartition) -> bool {
    before.topic(key.topic()).zip(now.topic(key.topic())).is_some_and(|(before, now)| {
        now.id() == before.id() && now.error().is_none() && now.partition(key.partition).is_some()
    })
}

/// The first error among `codes`.
fn first(mut codes: impl Iterator<Item = ErrorCode>) -> ErrorCode {
    codes.find(|code| *code != ErrorCode::NONE).unwrap_or_default()
}

impl Member<'_> {
    /// As `Coordinator::call`, but heartbeats go on between the attempts, and no attempt takes up the session.
    async fn call_between_heartbeats<R: ClientRequest>(
        &mut self,
        request: &R,
        deadline: Instant,
        code: impl Fn(&R::Response) -> ErrorCode,
    ) -> Result<R::Response, Error> {
        if self.generation < 0 {
            return self.coordinator.call(request, deadline, code).await;
        }
        let mut retries = Retries::until(deadline);
        while self.generation >= 0 {
            let patience = self.within_session(after(Instant::now(), self.config().session_timeout / 3));
            let retry_at = match self.coordinator.try_once(request, &mut retries, patience, &code).await {
                ControlFlow::Break(outcome) => return outcome,
                ControlFlow::Continue(retry_at) => retry_at,
            };
            while self.next_beat <= retry_at {
                sleep_until(self.next_beat.into()).await;
                self.beat().await;
            }
            sleep_until(retry_at.into()).await;
        }
        Err(self.coordinator.refusal(R::API, ErrorCode::ILLEGAL_GENERATION))
    }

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
        // The coordinator may learn of a topic late, but one that has been deleted is not waited for.
        let metadata = &self.context.metadata;
        let before = metadata.snapshot();
        let retried = |response: &OffsetCommitResponse| {
            let is_gone = |(key, _): &(TopicPartition, Place)| !still_has(&before, &metadata.snapshot(), key);
            let code = code(response);
            if metadata.report_error(code) && places.iter().any(is_gone) { ErrorCode::NONE } else { code }
        };
        let code = code(&self.call_between_heartbeats(&request, deadline, retried).await?);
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
        // At any isolation level, an offset that an open transaction is about to replace would repeat records.
        let request =
            OffsetFetchRequest { group: self.group.clone(), topics: Some(topics), require_stable: true };
        let code = |response: &OffsetFetchResponse| {
            let of_partitions =
                response.topics.iter().flat_map(|topic| &topic.partitions).map(|partition| partition.error);
            first([response.error].into_iter().chain(of_partitions))
        };
        let response = self.call_between_heartbeats(&request, deadline, code).await?;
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
