//! The group's committed offsets.

use super::Member;
use crate::client::consumer::mailbox::{Commit, Places};
use crate::client::consumer::place::Place;
use crate::client::consumer::types::TopicPartition;
use crate::client::engine::{Dispatcher, Pending, Remedy, Response, errors};
use crate::publish::Reply;
use crate::time::after;
use crate::wire::messages::Outcome;
use crate::wire::messages::offsets::{
    GroupToFetch, OffsetCommitRequest, OffsetFetchRequest, OffsetFetchResponse, OffsetToCommit,
    TopicPartitions, TopicToCommit,
};
use crate::{Cluster, Error, ErrorCode, ErrorKind, Snapshot};

pub(super) enum OffsetRequest {
    /// With the snapshot from before it was sent.
    Commit(Pending<OffsetCommitRequest>, Commit, Snapshot),
    /// It waits until the member's standing is another than this: no commit passes between a join and its sync.
    Parked(Commit, Option<u64>),
    Fetch(Pending<OffsetFetchRequest>, Reply<Places>),
}

/// Both have their places in order. The later one's count.
pub(super) fn merge(earlier: &mut Commit, later: Commit) {
    let older = std::mem::replace(earlier, later).places;
    earlier.places.extend(older);
    earlier.places.sort_by(|a, b| a.0.key.cmp(&b.0.key));
    earlier.places.dedup_by(|a, b| a.0.key == b.0.key);
}

/// Whether the partitions exist `now`, in the topic that they had `before`.
fn still_has(before: &Cluster, now: &Cluster, topic: &TopicToCommit) -> bool {
    before.topic(&topic.name).zip(now.topic(&topic.name)).is_some_and(|(before, now)| {
        let has_all = topic.partitions.iter().all(|it| now.partition(it.partition).is_some());
        now.id() == before.id() && now.error().is_none() && has_all
    })
}

enum Verdict {
    Ended(Result<(), Error>),
    /// Once the group has confirmed another generation than this.
    Again(i32),
}

impl Member {
    pub(super) fn commit(&mut self, commit: Commit, dispatcher: &mut Dispatcher) {
        let seat = &self.seat;
        // Without a generation it would pass for an outsider's, which an empty group accepts.
        if seat.subscribed.is_some() && !seat.is_member() {
            return self.end_commit(Err(self.moved_on()), commit);
        }
        if seat.is_member() && seat.standing.is_none() {
            return self.park(commit, dispatcher);
        }
        let topics = commit.places.chunk_by(|a, b| a.0.key.topic == b.0.key.topic).map(|run| {
            let partitions = run.iter().map(|(feed, place)| OffsetToCommit {
                partition: feed.key.partition,
                offset: place.offset,
                leader_epoch: place.epoch,
                metadata: Some(String::new()),
            });
            TopicToCommit { name: run[0].0.key.topic().into(), partitions: partitions.collect() }
        });
        let request = OffsetCommitRequest {
            group: seat.group.clone(),
            generation: seat.membership.generation,
            member: seat.membership.member.clone(),
            instance: seat.membership.instance.clone(),
            retention_ms: -1,
            topics: topics.collect(),
        };
        // A member's commit that hangs is sent again in time, on a new connection.
        let patience = seat.is_member().then(|| after(dispatcher.now(), seat.config().session_timeout / 3));
        let pending =
            seat.send(request, patience.map_or(commit.deadline, |it| it.min(commit.deadline)), dispatcher);
        self.offsets = Some(OffsetRequest::Commit(pending, commit, dispatcher.cluster()));
    }

    fn park(&mut self, commit: Commit, dispatcher: &mut Dispatcher) {
        dispatcher.wake_by(commit.deadline);
        self.offsets = Some(OffsetRequest::Parked(commit, self.seat.standing));
    }

    fn moved_on(&self) -> Error {
        self.seat.refusal("a commit", ErrorCode::ILLEGAL_GENERATION)
    }

    pub(super) fn fetch_offsets(
        &mut self,
        keys: &[TopicPartition],
        reply: Reply<Places>,
        dispatcher: &mut Dispatcher,
    ) {
        let seat = &self.seat;
        let config = seat.config();
        if config.group_id.is_none() {
            return reply.give(Ok(Vec::new()));
        }
        let membership =
            Some(&seat.membership).filter(|_| self.consumer_protocol.is_some() && seat.is_member());
        let request = OffsetFetchRequest::of(GroupToFetch {
            group: seat.group.clone(),
            member: membership.map(|it| it.member.clone()),
            member_epoch: membership.map_or(-1, |it| it.generation),
            topics: Some(TopicPartitions::group(keys.iter().map(|key| (key.topic(), key.partition)))),
        });
        // An open transaction can hold offsets back for long. The fetcher asks again, after the other commands.
        let deadline = after(dispatcher.now(), (config.session_timeout / 3).min(config.request_timeout));
        self.offsets = Some(OffsetRequest::Fetch(seat.send(request, deadline, dispatcher), reply));
    }

    pub(super) fn read_offsets(&mut self, dispatcher: &mut Dispatcher) {
        match self.offsets.take() {
            Some(OffsetRequest::Commit(pending, commit, before)) => {
                match self.verdict(&pending, &before, dispatcher) {
                    None => self.offsets = Some(OffsetRequest::Commit(pending, commit, before)),
                    Some(Verdict::Ended(Err(error)))
                        if error.kind() == ErrorKind::TimedOut && dispatcher.now() < commit.deadline =>
                    {
                        self.commit(commit, dispatcher)
                    }
                    Some(Verdict::Ended(outcome)) => self.end_commit(outcome, commit),
                    Some(Verdict::Again(generation)) if generation == self.seat.membership.generation => {
                        self.park(commit, dispatcher)
                    }
                    Some(Verdict::Again(_)) => self.commit(commit, dispatcher),
                }
            }
            Some(OffsetRequest::Parked(commit, standing)) => {
                if self.seat.standing != standing || !self.seat.is_member() {
                    self.commit(commit, dispatcher);
                } else if dispatcher.is_due(commit.deadline) {
                    let message =
                        format!("group {:?} was rebalancing until the commit's time was up", self.seat.group);
                    self.end_commit(Err(Error::new(ErrorKind::TimedOut, message)), commit);
                } else {
                    self.offsets = Some(OffsetRequest::Parked(commit, standing));
                }
            }
            Some(OffsetRequest::Fetch(pending, reply)) => match pending.take() {
                Some(outcome) => reply.give(outcome.and_then(|response| self.committed(response))),
                None => self.offsets = Some(OffsetRequest::Fetch(pending, reply)),
            },
            None => {}
        }
    }

    fn verdict(
        &mut self,
        pending: &Pending<OffsetCommitRequest>,
        before: &Cluster,
        dispatcher: &mut Dispatcher,
    ) -> Option<Verdict> {
        let generation = pending.request().generation;
        let is_lost = generation >= 0 && !self.seat.is_member();
        let outcome = match pending.take() {
            Some(Ok(Response { body, broker, .. })) => match body.first_error() {
                Some(code) if generation >= 0 && self.on_refused_commit(code, generation) => {
                    return Some(Verdict::Again(generation));
                }
                Some(code) => Err(self.seat.refusal("a commit", code).at(&broker)),
                None => Ok(()),
            },
            _ if is_lost => Err(self.moved_on()),
            Some(Err(error)) => Err(error),
            None => {
                // The coordinator may learn of a topic late, but one that has been deleted is not waited for.
                let failure = pending
                    .last_failure()
                    .filter(|failure| failure.code().is_some_and(ErrorCode::is_stale_route))?;
                let cluster = dispatcher.cluster();
                pending
                    .request()
                    .topics
                    .iter()
                    .any(|topic| !still_has(before, &cluster, topic))
                    .then_some(Err(failure))?
            }
        };
        Some(Verdict::Ended(outcome))
    }

    fn end_commit(&self, outcome: Result<(), Error>, commit: Commit) {
        if outcome.is_ok() {
            commit.places.iter().for_each(|(feed, place)| feed.note_committed(place.offset));
            self.seat.mailbox.counts.lock().commits += 1;
        } else {
            self.seat.mailbox.counts.lock().failed_commits += 1;
        }
        match (outcome, commit.reply) {
            (outcome, Some(reply)) => reply.give(outcome),
            (Err(error), None) if error.code() == Some(ErrorCode::GROUP_AUTHORIZATION_FAILED) => {
                self.seat.report(error)
            }
            (Err(error), None) => tracing::warn!("an automatic commit failed: {error}"),
            (Ok(()), None) => {}
        }
    }

    fn committed(
        &self,
        Response { body, broker, .. }: Response<OffsetFetchResponse>,
    ) -> Result<Places, Error> {
        match body.first_error() {
            // The fetcher asks again, with the next epoch, unless the caller has given the partitions up by then.
            Some(code) if errors::group(code) == Remedy::Rejoin => {
                Err(Error::new(ErrorKind::Broker, "the group is rebalancing"))
            }
            Some(code) => Err(self.seat.refusal("reading offsets", code).at(&broker)),
            None => {
                let found = body.offsets().filter(|(_, it)| it.offset >= 0).map(|(topic, it)| {
                    (
                        TopicPartition::new(topic, it.partition),
                        Place { offset: it.offset, epoch: it.leader_epoch },
                    )
                });
                Ok(found.collect())
            }
        }
    }
}
