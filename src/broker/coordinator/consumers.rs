//! A group under KIP-848. The coordinator works out a target, and each heartbeat takes one member a step towards it:
//! first it gives up what goes, and then it gets what others have given up.

mod stored;
mod target;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use bytes::Bytes;

use super::{Joiner, Moment};
use crate::assignors::whole_name_pattern;
use crate::broker_side::cache::Access;
use crate::time::from_millis;
use crate::wire::messages::consumer_group::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, DescribedAssignment, DescribedConsumer,
    DescribedConsumerGroup, DescribedPartitions, JOIN, LEAVE, MemberAssignment, PartitionsById, STATIC_LEAVE,
};
use crate::wire::messages::payloads::MemberValue;
use crate::{Cluster, ErrorCode, TopicId, Version};
use target::{ASSIGNORS, Basis};

type Partitions = BTreeSet<(TopicId, i32)>;

fn flatten(topics: &[PartitionsById]) -> Partitions {
    let topics = topics.iter().filter_map(|topic| Some((topic.id?, &topic.partitions)));
    topics.flat_map(|(id, partitions)| partitions.iter().map(move |partition| (id, *partition))).collect()
}

fn by_topic(partitions: &Partitions) -> Vec<PartitionsById> {
    let entry = |run: &[&(TopicId, i32)]| PartitionsById {
        id: Some(run[0].0),
        partitions: run.iter().map(|it| it.1).collect(),
    };
    Vec::from_iter(partitions).chunk_by(|a, b| a.0 == b.0).map(entry).collect()
}

#[derive(Default)]
struct Member {
    stored: MemberValue,
    epoch: i32,
    previous_epoch: i32,
    target: Partitions,
    assigned: Partitions,
    /// Nobody else gets these until it says that it has let them go.
    revoking: Partitions,
    /// Topics that its pattern matches, and that it may not describe.
    hidden: BTreeSet<TopicId>,
    /// Both start at the next tick, if they aren't set.
    expires_at: Option<Instant>,
    revoke_by: Option<Instant>,
}

impl Member {
    /// Takes what the request says, and leaves the rest.
    fn update(&mut self, request: &ConsumerGroupHeartbeatRequest, joiner: Joiner<'_>) {
        let stored = &mut self.stored;
        stored.client_id = joiner.client_id.to_owned();
        stored.host = joiner.host;
        stored.instance = request.instance.clone().or(stored.instance.take());
        stored.rack = request.rack.clone().or(stored.rack.take());
        stored.assignor = request.assignor.clone().or(stored.assignor.take());
        stored.pattern =
            request.pattern.clone().or(stored.pattern.take()).filter(|pattern| !pattern.is_empty());
        if let Some(topics) = &request.topics {
            stored.topics = Vec::from_iter(BTreeSet::from_iter(topics.iter().cloned()));
        }
        if request.rebalance_timeout_ms >= 0 {
            stored.rebalance_timeout_ms = request.rebalance_timeout_ms;
        }
    }

    /// After a lost reply, the epoch before passes, if the member has nothing that has gone since.
    fn check_heartbeat_epoch(&self, epoch: i32, owned: Option<&Partitions>) -> Result<(), ErrorCode> {
        let has_missed_reply =
            epoch == self.previous_epoch && owned.is_some_and(|owned| owned.is_subset(&self.assigned));
        if epoch == JOIN || epoch == self.epoch || (epoch < self.epoch && has_missed_reply) {
            Ok(())
        } else {
            Err(ErrorCode::FENCED_MEMBER_EPOCH)
        }
    }
}

#[derive(Default)]
pub(crate) struct ConsumerGroup {
    id: String,
    /// Rises whenever the target must be worked out anew. 0 while there is no such group.
    epoch: i32,
    target_epoch: i32,
    members: BTreeMap<String, Member>,
    basis: Basis,
    /// The snapshot in which the subscriptions were last looked up.
    checked_in: Option<Version>,
    /// The records that the log has of it, and whether those may be out of date.
    records: BTreeMap<Bytes, Bytes>,
    is_dirty: bool,
    /// When it was last stored, in milliseconds since 1970.
    pub(super) changed_at: i64,
}

fn validate(request: &ConsumerGroupHeartbeatRequest, version: i16) -> Result<(), ErrorCode> {
    let is_blank = |text: &Option<String>| text.as_ref().is_some_and(|text| text.trim().is_empty());
    let is_complete = match request.epoch {
        JOIN => {
            let subscribes = request.topics.is_some() || request.pattern.is_some();
            subscribes
                && request.rebalance_timeout_ms >= 0
                && request.owned.as_ref().is_some_and(Vec::is_empty)
        }
        STATIC_LEAVE => request.instance.is_some(),
        epoch => epoch >= LEAVE,
    };
    let lacks_id = request.member.is_empty() && (version > 0 || request.epoch != JOIN);
    if !is_complete || lacks_id || is_blank(&request.instance) || is_blank(&request.rack) {
        Err(ErrorCode::INVALID_REQUEST)
    } else if request.assignor.as_ref().is_some_and(|name| !ASSIGNORS.contains(&name.as_str())) {
        Err(ErrorCode::UNSUPPORTED_ASSIGNOR)
    } else if request.pattern.as_ref().is_some_and(|pattern| whole_name_pattern(pattern).is_err()) {
        Err(ErrorCode::INVALID_REGULAR_EXPRESSION)
    } else {
        Ok(())
    }
}

impl ConsumerGroup {
    pub(super) fn new(id: &str) -> Self {
        Self { id: id.to_owned(), changed_at: -1, ..Self::default() }
    }

    pub(crate) fn exists(&self) -> bool {
        self.epoch > 0
    }

    pub(super) fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    fn bump_epoch(&mut self) {
        self.epoch = self.epoch.saturating_add(1);
        self.checked_in = None;
        self.is_dirty = true;
    }

    pub(super) fn heartbeat(
        &mut self,
        request: &ConsumerGroupHeartbeatRequest,
        joiner: Joiner<'_>,
        cluster: &Cluster,
        access: Option<&dyn Access>,
        moment: &mut Moment<'_>,
    ) -> Result<ConsumerGroupHeartbeatResponse, ErrorCode> {
        validate(request, joiner.version)?;
        let id = if request.member.is_empty() { joiner.fresh_id.clone() } else { request.member.clone() };
        let owned = request.owned.as_deref().map(flatten);
        self.seat(&id, request)?;
        let member = self.members.get_mut(&id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        member.expires_at = Some(moment.now + moment.rules.consumer_session);
        let mut response = ConsumerGroupHeartbeatResponse {
            member: Some(id.clone()),
            epoch: request.epoch,
            ..Default::default()
        };
        match request.epoch {
            LEAVE => {
                self.members.remove(&id);
                self.bump_epoch();
            }
            STATIC_LEAVE => {
                member.epoch = STATIC_LEAVE;
                member.revoking.clear();
                self.is_dirty = true;
            }
            epoch => {
                member.check_heartbeat_epoch(epoch, owned.as_ref())?;
                let before = member.stored.clone();
                member.update(request, joiner);
                let sees_others = member.review_hidden(cluster, access);
                let after = &member.stored;
                self.is_dirty |= *after != before;
                if (&after.topics, &after.pattern, &after.assignor)
                    != (&before.topics, &before.pattern, &before.assignor)
                    || sees_others
                    || self.epoch == 0
                {
                    self.bump_epoch();
                }
                self.retarget(cluster);
                let has_changed = self.reconcile(&id, owned.as_ref());
                let member = &self.members[&id];
                let is_full = request.rebalance_timeout_ms >= 0 && owned.is_some();
                response.epoch = member.epoch;
                response.interval_ms = moment.rules.consumer_heartbeat_ms;
                response.assignment =
                    (has_changed || is_full).then(|| MemberAssignment { topics: by_topic(&member.assigned) });
            }
        }
        // Nobody learns an assignment before it is stored.
        self.store(moment).map(|()| response)
    }

    /// Gives a joining member its place. That of a static one is the place of its last life, once that has left.
    fn seat(&mut self, id: &str, request: &ConsumerGroupHeartbeatRequest) -> Result<(), ErrorCode> {
        let has_instance =
            |member: &Member| request.instance.is_some() && member.stored.instance == request.instance;
        match self.members.iter().find(|(other, member)| *other != id && has_instance(member)) {
            Some(_) if request.epoch != JOIN => return Err(ErrorCode::FENCED_INSTANCE_ID),
            Some((_, holder)) if holder.epoch != STATIC_LEAVE => {
                return Err(ErrorCode::UNRELEASED_INSTANCE_ID);
            }
            Some((holder, _)) => {
                let member = self.members.remove(&holder.clone()).unwrap_or_default();
                self.members.insert(id.to_owned(), member);
                self.is_dirty = true;
            }
            None if request.epoch == JOIN && !self.members.contains_key(id) => {
                self.members.insert(id.to_owned(), Member::default());
                self.is_dirty = true;
            }
            None => {}
        }
        Ok(())
    }

    /// Whether its assignment has changed. If it doesn't say what it has, that may be anything.
    fn reconcile(&mut self, id: &str, owned: Option<&Partitions>) -> bool {
        let may_have = |partitions: &Partitions| {
            !partitions.is_empty() && owned.is_none_or(|owned| !owned.is_disjoint(partitions))
        };
        let member = &self.members[id];
        let is_settled = member.revoking.is_empty()
            && member.epoch == self.target_epoch
            && member.assigned == member.target;
        if is_settled || may_have(&member.revoking) {
            return false;
        }
        let leaving = &member.assigned - &member.target;
        let must_revoke = may_have(&leaving);
        let is_held = |partition| {
            self.members.iter().any(|(other, it)| {
                other != id && (it.assigned.contains(partition) || it.revoking.contains(partition))
            })
        };
        let assigned =
            member.target.iter().filter(|it| member.assigned.contains(it) || !(must_revoke || is_held(*it)));
        let assigned = Partitions::from_iter(assigned.copied());
        let Some(member) = self.members.get_mut(id) else { return false };
        let has_changed = assigned != member.assigned;
        member.assigned = assigned;
        member.revoking = if must_revoke { leaving } else { Partitions::new() };
        member.revoke_by = None;
        if !must_revoke && member.epoch != self.target_epoch {
            member.previous_epoch = std::mem::replace(&mut member.epoch, self.target_epoch);
        }
        self.is_dirty = true;
        has_changed
    }

    pub(super) fn check_epoch(&self, id: &str, epoch: i32) -> Result<(), ErrorCode> {
        let member = self.members.get(id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        if member.epoch == epoch { Ok(()) } else { Err(ErrorCode::STALE_MEMBER_EPOCH) }
    }

    pub(super) fn tick(&mut self, moment: &mut Moment<'_>) {
        let now = moment.now;
        let before = self.members.len();
        self.members.retain(|_, member| {
            let rebalance_timeout = from_millis(member.stored.rebalance_timeout_ms);
            let is_overdue = !member.revoking.is_empty()
                && *member.revoke_by.get_or_insert(now + rebalance_timeout) <= now;
            *member.expires_at.get_or_insert(now + moment.rules.consumer_session) > now && !is_overdue
        });
        if self.members.len() < before {
            self.bump_epoch();
            // If this fails, the next heartbeat stores it, or the next coordinator expires them again.
            let _ = self.store(moment);
        }
    }

    pub(super) fn state(&self) -> &'static str {
        let is_settled =
            |member: &Member| member.epoch == self.target_epoch && member.assigned == member.target;
        if self.is_empty() {
            "Empty"
        } else if self.epoch > self.target_epoch {
            "Assigning"
        } else if self.members.values().all(is_settled) {
            "Stable"
        } else {
            "Reconciling"
        }
    }

    pub(crate) fn describe(&self, cluster: &Cluster) -> DescribedConsumerGroup {
        let named = |partitions: &Partitions| {
            let topics = by_topic(partitions).into_iter().filter_map(|PartitionsById { id, partitions }| {
                Some(DescribedPartitions {
                    id,
                    name: cluster.topic_by_id(id?)?.name().to_owned(),
                    partitions,
                })
            });
            DescribedAssignment { topics: topics.collect() }
        };
        let members = self.members.iter().map(|(id, member)| DescribedConsumer {
            member: id.clone(),
            instance: member.stored.instance.clone(),
            rack: member.stored.rack.clone(),
            epoch: member.epoch,
            client_id: member.stored.client_id.clone(),
            host: member.stored.host.clone(),
            topics: member.stored.topics.clone(),
            pattern: member.stored.pattern.clone(),
            assignment: named(&member.assigned),
            target: named(&member.target),
            member_type: 1,
        });
        DescribedConsumerGroup {
            group: self.id.clone(),
            state: self.state().into(),
            epoch: self.epoch,
            assignment_epoch: self.target_epoch,
            assignor: self.assignor().into(),
            members: members.collect(),
            ..Default::default()
        }
    }
}
