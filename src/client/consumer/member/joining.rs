//! One rebalance: joining, assigning if this member leads, and syncing.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::time::{Duration, Instant};

use super::{Member, Phase};
use crate::client::consumer::mailbox::GroupEvent;
use crate::client::consumer::types::TopicPartition;
use crate::client::engine::{Dispatcher, Pending, Remedy, Response, errors};
use crate::client::group_offsets::Membership;
use crate::time::after;
use crate::wire::messages::membership::{
    JoinGroupRequest, JoinGroupResponse, Named, SyncGroupRequest, SyncGroupResponse,
};
use crate::wire::messages::millis;
use crate::wire::messages::offsets::TopicPartitions;
use crate::wire::messages::payloads::{Assignment, Payload, Subscription};
use crate::{Error, ErrorCode, Metadata, Node, TopicHandle, Version};

/// The pause after a refusal that only someone else can cure.
const REFUSAL_BACKOFF: Duration = Duration::from_secs(1);
/// A failed refresh publishes nothing, so the leader looks this often.
const RECHECK: Duration = Duration::from_millis(50);

pub(super) enum Step {
    Due(Instant),
    Join(Pending<JoinGroupRequest>),
    /// The leader waits for fresh metadata.
    Assign(Box<Leading>),
    Sync(Pending<SyncGroupRequest>),
}

pub(super) struct Leading {
    joined: JoinGroupResponse,
    subscriptions: BTreeMap<String, BTreeSet<String>>,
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
    pub(super) fn topics(&self) -> impl Iterator<Item = &TopicHandle> {
        self.counts.iter().map(|(topic, _)| topic)
    }

    pub(super) fn is_outdated(&mut self, metadata: &Metadata) -> bool {
        let version = Some(metadata.version());
        mem::replace(&mut self.checked_in, version) != version
            && self.counts.iter().any(|(topic, count)| partition_count(topic) != *count)
    }
}

impl Member {
    /// Takes a rebalance as far as it can go now.
    pub(super) fn rebalance(&mut self, dispatcher: &mut Dispatcher) {
        while let Phase::Joining(step) = &self.phase {
            let next = match step {
                Step::Due(time) => dispatcher.is_due(*time).then(|| Ok(self.join(dispatcher))),
                Step::Join(pending) => pending.take().map(|outcome| self.on_joined(outcome?, dispatcher)),
                Step::Assign(leading) => {
                    dispatcher.wake_by(dispatcher.now() + RECHECK);
                    // If the refresh fails, what is known will do, and what is learned later brings another rebalance.
                    let is_over = self.context.metadata.is_refresh_over(leading.refresh)
                        || dispatcher.is_due(leading.deadline);
                    is_over.then(|| self.assign(dispatcher))
                }
                Step::Sync(pending) => {
                    let generation = pending.request().generation;
                    pending.take().map(|outcome| self.on_synced(outcome?, generation, dispatcher.now()))
                }
            };
            let Some(next) = next else { return };
            self.phase = next.unwrap_or_else(|error| {
                self.mailbox.tell(GroupEvent::Failed(error));
                Phase::Joining(Step::Due(dispatcher.now() + REFUSAL_BACKOFF))
            });
        }
    }

    fn join(&mut self, dispatcher: &mut Dispatcher) -> Phase {
        self.basis = Basis::default();
        let config = &self.context.config;
        let topics = self.topics.iter().map(|topic| topic.name().to_owned()).collect();
        let subscription = Subscription { topics, ..Default::default() }.encode();
        let protocols =
            self.assignors.iter().map(|it| Named { name: it.name().into(), bytes: subscription.clone() });
        let request = JoinGroupRequest {
            group: self.group.clone(),
            session_timeout_ms: millis(config.session_timeout),
            rebalance_timeout_ms: millis(config.max_poll_interval),
            member: self.id.clone(),
            protocol_type: "consumer".into(),
            protocols: protocols.collect(),
        };
        Phase::Joining(Step::Join(self.send(request, dispatcher.never(), dispatcher)))
    }

    fn on_joined(
        &mut self,
        response: Response<JoinGroupResponse>,
        dispatcher: &mut Dispatcher,
    ) -> Result<Phase, Error> {
        let joined = response.body;
        if [ErrorCode::NONE, ErrorCode::MEMBER_ID_REQUIRED].contains(&joined.error) {
            self.id.clone_from(&joined.member);
        }
        if joined.error != ErrorCode::NONE {
            return self.start_again("joining", joined.error, &response.broker, dispatcher.now());
        }
        if joined.leader != self.id {
            return Ok(self.sync(joined.generation, Vec::new(), dispatcher));
        }
        let mut subscriptions = BTreeMap::new();
        for Named { name, bytes } in &joined.members {
            // One member's nonsense must not keep the others from their partitions.
            let subscription = Subscription::decode(bytes)
                .inspect_err(|error| tracing::warn!(member = ?name, "giving a member nothing: {error}"));
            subscriptions.insert(name.clone(), BTreeSet::from_iter(subscription.unwrap_or_default().topics));
        }
        let metadata = &self.context.metadata;
        let names = BTreeSet::from_iter(subscriptions.values().flatten());
        let topics = names.into_iter().map(|name| metadata.track(name)).collect::<Result<_, _>>()?;
        let patience = (self.context.config.session_timeout / 3).min(Duration::from_secs(10));
        let deadline = after(dispatcher.now(), patience);
        let leading = Leading { joined, subscriptions, topics, refresh: metadata.begin_refresh(), deadline };
        Ok(Phase::Joining(Step::Assign(Box::new(leading))))
    }

    fn assign(&mut self, dispatcher: &mut Dispatcher) -> Result<Phase, Error> {
        let Phase::Joining(Step::Assign(leading)) = &self.phase else {
            unreachable!("only the leader assigns")
        };
        self.basis.counts =
            leading.topics.iter().map(|topic| (topic.clone(), partition_count(topic))).collect();
        let counts =
            self.basis.counts.iter().map(|(topic, count)| (topic.name().to_owned(), *count)).collect();
        let assignor = self.assignors.iter().find(|assignor| assignor.name() == leading.joined.protocol);
        let assignor =
            assignor.ok_or_else(|| self.refusal("assigning", ErrorCode::INCONSISTENT_GROUP_PROTOCOL))?;
        let shares = assignor.assign(&leading.subscriptions, &counts).into_iter().map(|(member, topics)| {
            let topics = topics
                .into_iter()
                .map(|(name, partitions)| TopicPartitions { name: name.into(), partitions });
            Named {
                name: member.into(),
                bytes: Assignment { topics: topics.collect(), ..Default::default() }.encode(),
            }
        });
        Ok(self.sync(leading.joined.generation, shares.collect(), dispatcher))
    }

    fn sync(&self, generation: i32, assignments: Vec<Named>, dispatcher: &mut Dispatcher) -> Phase {
        let request =
            SyncGroupRequest { group: self.group.clone(), generation, member: self.id.clone(), assignments };
        Phase::Joining(Step::Sync(self.send(request, dispatcher.never(), dispatcher)))
    }

    fn on_synced(
        &mut self,
        response: Response<SyncGroupResponse>,
        generation: i32,
        now: Instant,
    ) -> Result<Phase, Error> {
        let SyncGroupResponse { error, assignment, .. } = response.body;
        if error != ErrorCode::NONE {
            return self.start_again("syncing", error, &response.broker, now);
        }
        // A member that the leader left out gets no bytes at all.
        let topics = if assignment.is_empty() { Vec::new() } else { Assignment::decode(&assignment)?.topics };
        let keys = topics
            .iter()
            .flat_map(|topic| topic.partitions.iter().map(|it| TopicPartition::new(&topic.name, *it)));
        let keys = Vec::from_iter(BTreeSet::from_iter(keys));
        tracing::info!(group = self.group, generation, partitions = keys.len(), "joined");
        self.generation = generation;
        self.last_confirmed = now;
        self.last_poll = (self.mailbox.polls(), now);
        self.mailbox.set_lost(false);
        let membership = Membership { generation, member: self.id.clone() };
        self.mailbox.tell(GroupEvent::Assigned(keys, membership, self.subscriptions));
        Ok(Phase::Stable)
    }

    fn start_again(
        &mut self,
        step: &str,
        code: ErrorCode,
        broker: &Node,
        now: Instant,
    ) -> Result<Phase, Error> {
        if errors::group(code) != Remedy::Rejoin {
            return Err(self.refusal(step, code).at(broker));
        }
        if code == ErrorCode::UNKNOWN_MEMBER_ID {
            self.id.clear();
        }
        Ok(Phase::Joining(Step::Due(now)))
    }
}
