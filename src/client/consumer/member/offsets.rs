//! The group's committed offsets.

use std::time::Instant;

use super::{Member, Phase};
use crate::client::consumer::mailbox::{GroupEvent, Places};
use crate::client::consumer::place::Place;
use crate::client::consumer::types::TopicPartition;
use crate::client::engine::{Dispatcher, Pending, Response};
use crate::publish::Reply;
use crate::time::after;
use crate::wire::messages::Outcome;
use crate::wire::messages::offsets::{
    OffsetCommitRequest, OffsetFetchRequest, OffsetFetchResponse, OffsetToCommit, TopicPartitions,
    TopicToCommit,
};
use crate::{Cluster, Error, ErrorCode, ErrorKind, Snapshot};

pub(super) enum OffsetRequest {
    Commit(Pending<OffsetCommitRequest>, Commit),
    Fetch(Pending<OffsetFetchRequest>, Reply<Places>),
}

pub(super) struct Commit {
    deadline: Instant,
    before: Snapshot,
    /// `None` if it is automatic.
    reply: Option<Reply<()>>,
}

/// Whether the partitions exist `now`, in the topic that they had `before`.
fn still_has(before: &Cluster, now: &Cluster, topic: &TopicToCommit) -> bool {
    before.topic(&topic.name).zip(now.topic(&topic.name)).is_some_and(|(before, now)| {
        let has_all = topic.partitions.iter().all(|it| now.partition(it.partition).is_some());
        now.id() == before.id() && now.error().is_none() && has_all
    })
}

impl Member {
    pub(super) fn commit(
        &mut self,
        places: Places,
        deadline: Instant,
        reply: Option<Reply<()>>,
        dispatcher: &mut Dispatcher,
    ) {
        // While it joins, the caller has no partitions, so these are left over from the last assignment.
        if places.is_empty() || matches!(self.phase, Phase::Joining(_)) {
            return self.end_commit(Ok(()), reply);
        }
        // Without a generation it would pass for an outsider's, which an empty group accepts.
        if !self.topics.is_empty() && self.generation < 0 {
            return self.end_commit(Err(self.refusal("a commit", ErrorCode::ILLEGAL_GENERATION)), reply);
        }
        let offset = |(key, place): &(TopicPartition, Place)| OffsetToCommit {
            partition: key.partition,
            offset: place.offset,
            leader_epoch: place.epoch,
            metadata: Some(String::new()),
        };
        let topics = places.chunk_by(|a, b| a.0.topic == b.0.topic);
        let topics = topics.map(|run| TopicToCommit {
            name: run[0].0.topic().into(),
            partitions: run.iter().map(offset).collect(),
        });
        let request = OffsetCommitRequest {
            group: self.group.clone(),
            generation: self.generation,
            member: self.id.clone(),
            retention_ms: -1,
            topics: topics.collect(),
        };
        self.send_commit(request, Commit { deadline, before: dispatcher.cluster(), reply }, dispatcher);
    }

    /// A member's commit that hangs is sent again in time, on a new connection.
    fn send_commit(&mut self, request: OffsetCommitRequest, commit: Commit, dispatcher: &mut Dispatcher) {
        let patience =
            (self.generation >= 0).then(|| after(dispatcher.now(), self.context.config.session_timeout / 3));
        let deadline = patience.map_or(commit.deadline, |patience| patience.min(commit.deadline));
        self.offsets = Some(OffsetRequest::Commit(self.send(request, deadline, dispatcher), commit));
    }

    pub(super) fn fetch_offsets(
        &mut self,
        keys: Vec<TopicPartition>,
        reply: Reply<Places>,
        dispatcher: &mut Dispatcher,
    ) {
        let config = &self.context.config;
        if config.group_id.is_none() {
            return reply.give(Ok(Vec::new()));
        }
        // The fetcher asks again, unless the caller has given the partitions up by then.
        if matches!(self.phase, Phase::Joining(_)) {
            return reply.give(Err(Error::new(ErrorKind::Broker, "the group is rebalancing")));
        }
        let topics = TopicPartitions::group(keys.iter().map(|key| (key.topic(), key.partition)));
        // At any isolation level, an offset that an open transaction is about to replace would repeat records.
        let request =
            OffsetFetchRequest { group: self.group.clone(), topics: Some(topics), require_stable: true };
        // Such a transaction can hold offsets back for long. The fetcher asks again, after the other commands.
        let deadline = after(dispatcher.now(), (config.session_timeout / 3).min(config.request_timeout));
        self.offsets = Some(OffsetRequest::Fetch(self.send(request, deadline, dispatcher), reply));
    }

    pub(super) fn read_offsets(&mut self, dispatcher: &mut Dispatcher) {
        self.offsets = match self.offsets.take() {
            Some(OffsetRequest::Commit(pending, commit)) => {
                match self.commit_outcome(&pending, &commit.before, dispatcher) {
                    Some(Err(error))
                        if error.kind() == ErrorKind::TimedOut && dispatcher.now() < commit.deadline =>
                    {
                        return self.send_commit(pending.request().clone(), commit, dispatcher);
                    }
                    Some(outcome) => return self.end_commit(outcome, commit.reply),
                    None => Some(OffsetRequest::Commit(pending, commit)),
                }
            }
            Some(OffsetRequest::Fetch(pending, reply)) => match pending.take() {
                Some(outcome) => return reply.give(outcome.and_then(|response| self.committed(response))),
                None => Some(OffsetRequest::Fetch(pending, reply)),
            },
            None => None,
        };
    }

    fn commit_outcome(
        &mut self,
        pending: &Pending<OffsetCommitRequest>,
        before: &Cluster,
        dispatcher: &mut Dispatcher,
    ) -> Option<Result<(), Error>> {
        let is_lost = pending.request().generation != self.generation;
        match pending.take() {
            Some(Ok(Response { body, broker, .. })) => {
                let Some(code) = body.first_error() else { return Some(Ok(())) };
                self.on_verdict(code);
                return Some(Err(self.refusal("a commit", code).at(&broker)));
            }
            _ if is_lost => return Some(Err(self.refusal("a commit", ErrorCode::ILLEGAL_GENERATION))),
            Some(Err(error)) => return Some(Err(error)),
            None => {}
        }
        // The coordinator may learn of a topic late, but one that has been deleted is not waited for.
        let failure =
            pending.last_failure().filter(|failure| failure.code().is_some_and(ErrorCode::is_stale_route))?;
        let cluster = dispatcher.cluster();
        pending
            .request()
            .topics
            .iter()
            .any(|topic| !still_has(before, &cluster, topic))
            .then_some(Err(failure))
    }

    fn end_commit(&self, outcome: Result<(), Error>, reply: Option<Reply<()>>) {
        match (outcome, reply) {
            (outcome, Some(reply)) => reply.give(outcome),
            (Err(error), None) if error.code() == Some(ErrorCode::GROUP_AUTHORIZATION_FAILED) => {
                self.mailbox.tell(GroupEvent::Failed(error))
            }
            (Err(error), None) => tracing::warn!("an automatic commit failed: {error}"),
            (Ok(()), None) => {}
        }
    }

    fn committed(
        &self,
        Response { body, broker, .. }: Response<OffsetFetchResponse>,
    ) -> Result<Places, Error> {
        if let Some(code) = body.first_error() {
            return Err(self.refusal("reading offsets", code).at(&broker));
        }
        let mut places = Vec::new();
        for topic in &body.topics {
            for found in topic.partitions.iter().filter(|found| found.offset >= 0) {
                let place = Place { offset: found.offset, epoch: found.leader_epoch };
                places.push((TopicPartition::new(&topic.name, found.partition), place));
            }
        }
        Ok(places)
    }
}
