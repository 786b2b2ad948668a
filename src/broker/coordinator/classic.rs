//! A group's members under the classic protocol, through its rebalances.

mod joining;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::sync::oneshot::{self, Receiver};

use super::{Moment, Sender};
use crate::ErrorCode;
use crate::time::from_millis;
use crate::wire::messages::groups::{DescribedGroup, DescribedMember};
use crate::wire::messages::membership::{
    JoinGroupResponse, JoinedMember, Named, SyncGroupRequest, SyncGroupResponse,
};
use crate::wire::messages::payloads::{GroupKey, GroupValue, Payload, StoredMember, Subscription};
pub(crate) use joining::Joiner;

type Synced = Result<SyncGroupResponse, ErrorCode>;

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Empty,
    /// Joins are held until all members are back, but at least until the first time and at most until the second.
    PreparingRebalance(Instant, Instant),
    /// The leader has until this time to send the assignment.
    CompletingRebalance(Instant),
    Stable,
}

struct Member {
    stored: StoredMember,
    protocols: Vec<Named>,
    expires_at: Instant,
    joining: Option<oneshot::Sender<JoinGroupResponse>>,
    syncing: Option<oneshot::Sender<Synced>>,
}

impl Member {
    fn heard_from(&mut self, now: Instant) {
        self.expires_at = now + from_millis(self.stored.session_timeout_ms);
    }

    fn offer(&self, protocol: &str) -> Option<&Bytes> {
        self.protocols.iter().find(|offered| offered.name == protocol).map(|offered| &offered.bytes)
    }

    /// A request that has been given up needs no answer.
    fn finish_sync(&mut self, synced: Synced, now: Instant) {
        if let Some(reply) = self.syncing.take() {
            drop(reply.send(synced));
            self.heard_from(now);
        }
    }
}

pub(crate) struct ClassicGroup {
    id: String,
    state: State,
    protocol_type: String,
    generation: i32,
    protocol: String,
    leader: String,
    members: BTreeMap<String, Member>,
    /// Ids that were given out, with the time until which they may be used.
    promised: BTreeMap<String, Instant>,
    /// When it was last stored, in milliseconds since 1970.
    pub(super) changed_at: i64,
}

impl ClassicGroup {
    pub(super) fn new(id: &str) -> Self {
        Self {
            id: id.to_owned(),
            state: State::Empty,
            protocol_type: String::new(),
            generation: 0,
            protocol: String::new(),
            leader: String::new(),
            members: BTreeMap::new(),
            promised: BTreeMap::new(),
            changed_at: -1,
        }
    }

    /// As another coordinator left it. Each member gets a whole session to show up.
    pub(super) fn restore(&mut self, stored: GroupValue, now: Instant) {
        self.protocol_type = stored.protocol_type;
        self.generation = stored.generation;
        self.protocol = stored.protocol.unwrap_or_default();
        self.leader = stored.leader.unwrap_or_default();
        self.changed_at = stored.changed_at;
        let member = |stored: StoredMember| {
            let protocols = vec![Named { name: self.protocol.clone(), bytes: stored.subscription.clone() }];
            let expires_at = now + from_millis(stored.session_timeout_ms);
            (stored.member.clone(), Member { stored, protocols, expires_at, joining: None, syncing: None })
        };
        self.members = stored.members.into_iter().map(member).collect();
        self.state = if self.members.is_empty() { State::Empty } else { State::Stable };
    }

    fn store(&mut self, moment: &mut Moment<'_>) -> Result<(), ErrorCode> {
        self.changed_at = moment.unix_ms;
        let unless_empty = |text: &String| Some(text.clone()).filter(|_| !self.members.is_empty());
        let value = GroupValue {
            protocol_type: self.protocol_type.clone(),
            generation: self.generation,
            protocol: unless_empty(&self.protocol),
            leader: unless_empty(&self.leader),
            changed_at: moment.unix_ms,
            members: self.members.values().map(|member| member.stored.clone()).collect(),
        };
        (moment.write)(&[(GroupKey { group: self.id.clone() }.encode(), Some(value.encode()))], None)
    }

    pub(super) fn has_timers(&self) -> bool {
        self.state != State::Empty || !self.promised.is_empty()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.state == State::Empty
    }

    pub(super) fn is_unused(&self) -> bool {
        !self.has_timers() && self.generation == 0
    }

    /// It must be empty.
    pub(super) fn delete(&mut self, moment: &mut Moment<'_>) -> Result<(), ErrorCode> {
        if !self.is_unused() {
            (moment.write)(&[(GroupKey { group: self.id.clone() }.encode(), None)], None)?;
            *self = Self::new(&self.id);
        }
        Ok(())
    }

    fn joined(&self, id: &str) -> JoinGroupResponse {
        let members =
            self.members.values().filter(|_| id == self.leader).map(|Member { stored, .. }| JoinedMember {
                member: stored.member.clone(),
                instance: stored.instance.clone(),
                subscription: stored.subscription.clone(),
            });
        JoinGroupResponse {
            generation: self.generation,
            protocol_type: Some(self.protocol_type.clone()),
            protocol: self.protocol.clone(),
            leader: self.leader.clone(),
            member: id.to_owned(),
            members: members.collect(),
            ..Default::default()
        }
    }

    fn rebalance_deadline(&self, now: Instant) -> Instant {
        now + from_millis(
            self.members.values().map(|member| member.stored.rebalance_timeout_ms).max().unwrap_or(0),
        )
    }

    /// Starts a rebalance unless one is being prepared, and ends that if it can.
    fn rebalance(&mut self, moment: &mut Moment<'_>) {
        let now = moment.now;
        if !matches!(self.state, State::PreparingRebalance(..)) {
            self.members
                .values_mut()
                .for_each(|member| member.finish_sync(Err(ErrorCode::REBALANCE_IN_PROGRESS), now));
            let delay = if self.state == State::Empty { moment.rules.initial_delay } else { Duration::ZERO };
            self.state = State::PreparingRebalance(now + delay, self.rebalance_deadline(now));
        }
        let are_all_back =
            self.promised.is_empty() && self.members.values().all(|member| member.joining.is_some());
        if matches!(self.state, State::PreparingRebalance(from, until) if (are_all_back && now >= from) || now >= until)
        {
            self.begin_generation(moment);
        }
    }

    fn begin_generation(&mut self, moment: &mut Moment<'_>) {
        // A static member that is away keeps its place until its session ends.
        self.members.retain(|_, member| member.joining.is_some() || member.stored.instance.is_some());
        let mut present =
            self.members.iter().filter(|(_, member)| member.joining.is_some()).map(|(id, _)| id);
        let leader = present.clone().find(|id| **id == self.leader).or_else(|| present.next()).cloned();
        if leader.is_none() && !self.members.is_empty() {
            self.state = State::PreparingRebalance(moment.now, self.rebalance_deadline(moment.now));
            return;
        }
        self.generation = self.generation.wrapping_add(1) & i32::MAX;
        let Some(leader) = leader else {
            self.state = State::Empty;
            // If this fails, the next coordinator finds members that it then expires.
            let _ = self.store(moment);
            return;
        };
        self.leader = leader;
        self.protocol = self.vote();
        self.state = State::CompletingRebalance(self.rebalance_deadline(moment.now));
        let mut replies = Vec::new();
        for (id, member) in &mut self.members {
            member.stored.subscription = member.offer(&self.protocol).cloned().unwrap_or_default();
            member.stored.assignment = Bytes::new();
            if let Some(reply) = member.joining.take() {
                member.heard_from(moment.now);
                replies.push((id.clone(), reply));
            }
        }
        replies.into_iter().for_each(|(id, reply)| drop(reply.send(self.joined(&id))));
    }

    /// Each member votes for its first protocol that all have.
    fn vote(&self) -> String {
        let is_shared =
            |protocol: &&Named| self.members.values().all(|member| member.offer(&protocol.name).is_some());
        let mut votes = BTreeMap::<&str, usize>::new();
        for choice in self.members.values().filter_map(|member| member.protocols.iter().find(is_shared)) {
            *votes.entry(&choice.name).or_default() += 1;
        }
        votes
            .into_iter()
            .min_by_key(|(_, count)| Reverse(*count))
            .map(|(name, _)| name.to_owned())
            .unwrap_or_default()
    }

    fn holder_of(&self, instance: &str) -> Option<&String> {
        self.members
            .iter()
            .find(|(_, member)| member.stored.instance.as_deref() == Some(instance))
            .map(|(id, _)| id)
    }

    fn check_member(&self, id: &str, instance: Option<&str>) -> Result<(), ErrorCode> {
        match instance.map(|instance| self.holder_of(instance)) {
            Some(Some(holder)) if holder != id => Err(ErrorCode::FENCED_INSTANCE_ID),
            Some(None) => Err(ErrorCode::UNKNOWN_MEMBER_ID),
            _ => self.members.get(id).map(drop).ok_or(ErrorCode::UNKNOWN_MEMBER_ID),
        }
    }

    pub(super) fn check(&self, sender: Sender<'_>) -> Result<(), ErrorCode> {
        self.check_member(sender.member, sender.instance)?;
        if sender.generation == self.generation { Ok(()) } else { Err(ErrorCode::ILLEGAL_GENERATION) }
    }

    /// Notes that a member of this generation is alive.
    fn check_in(&mut self, sender: Sender<'_>, now: Instant) -> Result<&mut Member, ErrorCode> {
        self.check(sender)?;
        let member = self.members.get_mut(sender.member).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        member.heard_from(now);
        Ok(member)
    }

    fn blank_sync_response(&self) -> SyncGroupResponse {
        SyncGroupResponse {
            protocol_type: Some(self.protocol_type.clone()),
            protocol: Some(self.protocol.clone()),
            ..Default::default()
        }
    }

    pub(crate) fn sync(&mut self, request: &SyncGroupRequest, moment: &mut Moment<'_>) -> Receiver<Synced> {
        let (reply, response) = oneshot::channel();
        let state = self.state;
        let blank = self.blank_sync_response();
        let differs = |named: &Option<String>, own| named.is_some() && named != own;
        let is_inconsistent = differs(&request.protocol_type, &blank.protocol_type)
            || differs(&request.protocol, &blank.protocol);
        let sender = Sender {
            member: &request.member,
            instance: request.instance.as_deref(),
            generation: request.generation,
        };
        match (self.check_in(sender, moment.now), state) {
            (Err(code), _) => drop(reply.send(Err(code))),
            _ if is_inconsistent => drop(reply.send(Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL))),
            (Ok(member), State::Stable) => drop(
                reply.send(Ok(SyncGroupResponse { assignment: member.stored.assignment.clone(), ..blank })),
            ),
            (Ok(member), State::CompletingRebalance(_)) => {
                member.syncing = Some(reply);
                if request.member == self.leader {
                    self.distribute(&request.assignments, moment);
                }
            }
            (Ok(_), _) => drop(reply.send(Err(ErrorCode::REBALANCE_IN_PROGRESS))),
        }
        response
    }

    /// Nobody learns an assignment before it is stored.
    fn distribute(&mut self, assignments: &[Named], moment: &mut Moment<'_>) {
        for Named { name, bytes } in assignments {
            if let Some(member) = self.members.get_mut(name) {
                member.stored.assignment = Bytes::copy_from_slice(bytes);
            }
        }
        let stored = self.store(moment);
        let blank = self.blank_sync_response();
        for member in self.members.values_mut() {
            let response =
                SyncGroupResponse { assignment: member.stored.assignment.clone(), ..blank.clone() };
            member.finish_sync(stored.map(|()| response), moment.now);
        }
        self.state = State::Stable;
        if stored.is_err() {
            self.rebalance(moment);
        }
    }

    pub(crate) fn heartbeat(&mut self, sender: Sender<'_>, now: Instant) -> Result<(), ErrorCode> {
        self.check_in(sender, now)?;
        if matches!(self.state, State::PreparingRebalance(..)) {
            Err(ErrorCode::REBALANCE_IN_PROGRESS)
        } else {
            Ok(())
        }
    }

    /// An operator names a static member by its instance id alone.
    pub(crate) fn leave(
        &mut self,
        id: &str,
        instance: Option<&str>,
        moment: &mut Moment<'_>,
    ) -> Result<(), ErrorCode> {
        let holder =
            instance.filter(|_| id.is_empty()).and_then(|instance| self.holder_of(instance)).cloned();
        let id = holder.as_deref().unwrap_or(id);
        if self.promised.remove(id).is_none() {
            self.check_member(id, instance)?;
            self.members.remove(id);
            self.rebalance(moment);
        }
        Ok(())
    }

    pub(super) fn may_commit(&mut self, sender: Sender<'_>, now: Instant) -> Result<(), ErrorCode> {
        self.check_in(sender, now)?;
        if matches!(self.state, State::CompletingRebalance(_)) {
            Err(ErrorCode::REBALANCE_IN_PROGRESS)
        } else {
            Ok(())
        }
    }

    pub(super) fn tick(&mut self, moment: &mut Moment<'_>) {
        let now = moment.now;
        let before = self.members.len();
        let is_overdue = matches!(self.state, State::CompletingRebalance(until) if now >= until);
        self.promised.retain(|_, until| *until > now);
        // A member that waits for us can't send heartbeats.
        self.members.retain(|_, member| {
            member.joining.is_some() || member.syncing.is_some() || (member.expires_at > now && !is_overdue)
        });
        if self.members.len() < before || matches!(self.state, State::PreparingRebalance(..)) {
            self.rebalance(moment);
        }
    }

    /// `None` if it has members that aren't consumers.
    pub(super) fn subscribed_topics(&self) -> Option<BTreeSet<String>> {
        let subscriptions =
            self.members.values().filter_map(|it| Subscription::decode(&it.stored.subscription).ok());
        (self.is_empty() || self.protocol_type == "consumer")
            .then(|| subscriptions.flat_map(|it| it.topics).collect())
    }

    pub(super) fn describe(&self) -> DescribedGroup {
        let state = match self.state {
            State::Empty => "Empty",
            State::PreparingRebalance(..) => "PreparingRebalance",
            State::CompletingRebalance(_) => "CompletingRebalance",
            State::Stable => "Stable",
        };
        let is_stable = self.state == State::Stable;
        let if_stable = |bytes: &Bytes| if is_stable { bytes.clone() } else { Bytes::new() };
        let members = self.members.values().map(|Member { stored, .. }| DescribedMember {
            member: stored.member.clone(),
            instance: stored.instance.clone(),
            client_id: stored.client_id.clone(),
            host: stored.host.clone(),
            subscription: if_stable(&stored.subscription),
            assignment: if_stable(&stored.assignment),
        });
        DescribedGroup {
            group: self.id.clone(),
            state: state.into(),
            protocol_type: self.protocol_type.clone(),
            protocol: if is_stable { self.protocol.clone() } else { String::new() },
            members: members.collect(),
            ..Default::default()
        }
    }
}
