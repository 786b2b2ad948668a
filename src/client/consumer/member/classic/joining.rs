//! One rebalance: joining, assigning if this member leads, and syncing.

use std::collections::BTreeSet;
use std::mem;
use std::time::{Duration, Instant};

use super::{Classic, heartbeat_interval};
use crate::client::consumer::member::assignor::subscriptions;
use crate::client::consumer::member::seat::{REFUSAL_BACKOFF, Seat};
use crate::client::consumer::types::TopicPartition;
use crate::client::engine::{Dispatcher, Pending, Remedy, Response, errors};
use crate::time::after;
use crate::wire::messages::membership::{
    JoinGroupRequest, JoinGroupResponse, Named, SyncGroupRequest, SyncGroupResponse,
};
use crate::wire::messages::millis;
use crate::wire::messages::offsets::TopicPartitions;
use crate::wire::messages::payloads::{Assignment, Payload, Subscription};
use crate::{Error, ErrorCode, Metadata, Node, TopicHandle, Version};

const PROTOCOL_TYPE: &str = "consumer";
/// A failed refresh publishes nothing, so the leader looks this often.
const RECHECK: Duration = Duration::from_millis(50);

pub(super) enum Step {
    Join(Pending<JoinGroupRequest>),
    /// The leader waits for fresh metadata.
    Assign(Box<Leading>),
    /// With the time at which it was submitted.
    Sync(Pending<SyncGroupRequest>, Instant),
}

pub(super) struct Leading {
    protocol: String,
    skips_assignment: bool,
    members: Vec<(String, Subscription)>,
    topics: Vec<TopicHandle>,
    refresh: u64,
    deadline: Instant,
}

/// What the leader's assignment rests on: each topic of the group, with its count of partitions.
#[derive(Default)]
pub(super) struct Basis {
    counts: Vec<(TopicHandle, usize)>,
    checked_in: Option<Version>,
}

fn partition_count(topic: &TopicHandle) -> usize {
    topic.with_topic(|topic| topic.partition_count()).unwrap_or(0)
}

impl Basis {
    pub(super) fn ask_for_missing(&self, metadata: &Metadata) {
        if self.counts.iter().any(|(topic, _)| topic.with_topic(|_| ()).is_err()) {
            metadata.report_error(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
        }
    }

    pub(super) fn is_outdated(&mut self, metadata: &Metadata) -> bool {
        let version = Some(metadata.version());
        mem::replace(&mut self.checked_in, version) != version
            && self.counts.iter().any(|(topic, count)| partition_count(topic) != *count)
    }
}

impl Classic {
    pub(super) fn join(&mut self, seat: &Seat, dispatcher: &mut Dispatcher) {
        self.needs_rejoin = false;
        self.basis = Basis::default();
        self.joined_with = seat.subscribed.iter().flat_map(|it| it.names()).map(str::to_owned).collect();
        let generation = seat.membership.generation;
        let protocols = self.assignors.iter().map(|assignor| {
            let subscription = Subscription {
                topics: self.joined_with.clone(),
                user_data: assignor.user_data(generation),
                owned: TopicPartitions::group(seat.owned.iter().map(|key| (key.topic(), key.partition))),
                generation,
                rack: seat.rack(),
            };
            Named { name: assignor.name().into(), bytes: subscription.encode() }
        });
        let request = JoinGroupRequest {
            group: seat.group.clone(),
            session_timeout_ms: millis(seat.config().session_timeout),
            rebalance_timeout_ms: millis(seat.config().max_poll_interval),
            member: self.id.clone(),
            instance: seat.instance(),
            protocol_type: PROTOCOL_TYPE.into(),
            protocols: protocols.collect(),
            reason: None,
        };
        self.step = Some(Step::Join(seat.send(request, dispatcher.never(), dispatcher)));
    }

    /// Takes a rebalance as far as it can go now.
    pub(super) fn go_on_joining(&mut self, seat: &mut Seat, dispatcher: &mut Dispatcher) {
        while let Some(step) = self.step.take() {
            let outcome = match &step {
                Step::Join(pending) => {
                    pending.take().map(|outcome| self.on_joined(outcome?, seat, dispatcher))
                }
                Step::Assign(leading) => {
                    dispatcher.wake_by(dispatcher.now() + RECHECK);
                    // If the refresh fails, what is known will do, and what is learned later brings another rebalance.
                    let is_over = dispatcher.context.metadata.refresh_outcome(leading.refresh).is_some()
                        || dispatcher.is_due(leading.deadline);
                    is_over.then(|| self.assign(leading, seat, dispatcher))
                }
                Step::Sync(pending, sent_at) => {
                    pending.take().map(|outcome| self.on_synced(outcome?, *sent_at, seat, dispatcher.now()))
                }
            };
            match outcome {
                None => return self.step = Some(step),
                Some(Ok(())) => {}
                Some(Err(error)) => {
                    seat.report(error);
                    self.needs_rejoin = true;
                    self.join_at = dispatcher.now() + REFUSAL_BACKOFF;
                }
            }
        }
    }

    fn on_joined(
        &mut self,
        response: Response<JoinGroupResponse>,
        seat: &mut Seat,
        dispatcher: &mut Dispatcher,
    ) -> Result<(), Error> {
        let joined = response.body;
        if [ErrorCode::NONE, ErrorCode::MEMBER_ID_REQUIRED].contains(&joined.error) {
            self.id.clone_from(&joined.member);
        }
        if joined.error != ErrorCode::NONE {
            return self.start_again("joining", joined.error, &response.broker, seat);
        }
        let now = dispatcher.now();
        if seat.owned.is_empty() {
            // It has nothing that it could have lost meanwhile.
            seat.last_confirmed = now;
        }
        seat.membership.generation = joined.generation;
        seat.standing = None;
        self.next_heartbeat = after(now, heartbeat_interval(seat.config()));
        if joined.leader != self.id {
            self.sync(joined.protocol, Vec::new(), seat, dispatcher);
            return Ok(());
        }
        let members = subscriptions(joined.members);
        let metadata = &dispatcher.context.metadata;
        let names = BTreeSet::from_iter(members.iter().flat_map(|(_, subscription)| &subscription.topics));
        let topics = names.into_iter().map(|name| metadata.track(name)).collect::<Result<_, _>>()?;
        self.step = Some(Step::Assign(Box::new(Leading {
            protocol: joined.protocol,
            skips_assignment: joined.skip_assignment,
            members,
            topics,
            refresh: metadata.begin_refresh(),
            deadline: after(now, (seat.config().session_timeout / 3).min(Duration::from_secs(10))),
        })));
        Ok(())
    }

    /// A static leader that has come back assigns nothing, and yet must watch the group's topics (KIP-814).
    fn assign(&mut self, leading: &Leading, seat: &Seat, dispatcher: &mut Dispatcher) -> Result<(), Error> {
        self.basis.counts =
            leading.topics.iter().map(|topic| (topic.clone(), partition_count(topic))).collect();
        let assignments = if leading.skips_assignment {
            Vec::new()
        } else {
            let counts = self.basis.counts.iter().map(|(topic, count)| (topic.name(), *count)).collect();
            let assignor = self.assignors.iter().find(|assignor| assignor.name() == leading.protocol);
            let assignor =
                assignor.ok_or_else(|| seat.refusal("assigning", ErrorCode::INCONSISTENT_GROUP_PROTOCOL))?;
            assignor.assign(&leading.members, &counts)
        };
        self.sync(leading.protocol.clone(), assignments, seat, dispatcher);
        Ok(())
    }

    fn sync(&mut self, protocol: String, assignments: Vec<Named>, seat: &Seat, dispatcher: &mut Dispatcher) {
        let request = SyncGroupRequest {
            group: seat.group.clone(),
            generation: seat.membership.generation,
            member: self.id.clone(),
            instance: seat.instance(),
            protocol_type: Some(PROTOCOL_TYPE.into()),
            protocol: Some(protocol),
            assignments,
        };
        self.step = Some(Step::Sync(seat.send(request, dispatcher.never(), dispatcher), dispatcher.now()));
    }

    fn on_synced(
        &mut self,
        response: Response<SyncGroupResponse>,
        sent_at: Instant,
        seat: &mut Seat,
        now: Instant,
    ) -> Result<(), Error> {
        let SyncGroupResponse { error, assignment, .. } = response.body;
        if error != ErrorCode::NONE {
            return self.start_again("syncing", error, &response.broker, seat);
        }
        // A member that the leader left out gets no bytes at all.
        let topics = if assignment.is_empty() { Vec::new() } else { Assignment::decode(&assignment)?.topics };
        let keys =
            TopicPartitions::each(&topics).map(|(topic, partition)| TopicPartition::new(topic, partition));
        // The subscription may have changed meanwhile, or since a static member was last here.
        let is_subscribed =
            |key: &TopicPartition| seat.subscribed.as_ref().is_some_and(|it| it.topics.includes(key.topic()));
        let (assigned, unwanted): (BTreeSet<_>, BTreeSet<_>) = keys.partition(is_subscribed);
        seat.last_confirmed = seat.last_confirmed.max(sent_at);
        seat.confirm(seat.membership.generation, &self.id, now);
        // The next owner gets them only in the next generation.
        self.needs_rejoin |= seat.revoke_except(&assigned) || !unwanted.is_empty();
        seat.assign(&assigned);
        Ok(())
    }

    fn start_again(
        &mut self,
        step: &str,
        code: ErrorCode,
        broker: &Node,
        seat: &mut Seat,
    ) -> Result<(), Error> {
        self.needs_rejoin = true;
        match code {
            ErrorCode::FENCED_INSTANCE_ID => self.fence(seat),
            ErrorCode::UNKNOWN_MEMBER_ID => {
                self.id.clear();
                self.lose(seat);
            }
            ErrorCode::ILLEGAL_GENERATION => self.lose(seat),
            _ if errors::group(code) == Remedy::Rejoin => {}
            _ => return Err(seat.refusal(step, code).at(broker)),
        }
        Ok(())
    }
}
