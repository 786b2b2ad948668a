//! One group's members, through its rebalances.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::sync::oneshot::{self, Receiver, Sender};

use super::Moment;
use super::pending::PendingOffsets;
use crate::ErrorCode;
use crate::time::from_millis;
use crate::wire::messages::groups::{DescribedGroup, DescribedMember};
use crate::wire::messages::membership::{JoinGroupRequest, JoinGroupResponse, Named, SyncGroupRequest};
use crate::wire::messages::payloads::{GroupKey, GroupValue, OffsetValue, Payload, StoredMember};

type Synced = Result<Bytes, ErrorCode>;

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
    joining: Option<Sender<JoinGroupResponse>>,
    syncing: Option<Sender<Synced>>,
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

/// Who sends a JoinGroup.
pub(crate) struct Joiner<'a> {
    pub(crate) client_id: &'a str,
    pub(crate) host: String,
    /// The id that it gets if it has none.
    pub(crate) fresh_id: String,
    /// From v4 on, it must come back with that id, so that a lost reply leaves no ghost member.
    pub(crate) must_echo_id: bool,
}

pub(crate) struct Group {
    pub(super) id: String,
    state: State,
    protocol_type: String,
    generation: i32,
    protocol: String,
    leader: String,
    members: BTreeMap<String, Member>,
    /// Ids that were given out, with the time until which they may be used.
    promised: BTreeMap<String, Instant>,
    pub(crate) offsets: BTreeMap<(String, i32), OffsetValue>,
    pub(crate) pending: PendingOffsets,
}

impl Group {
    pub(super) fn new(id: &str) -> Self {
        let (protocol_type, protocol, leader, members, promised, offsets) = Default::default();
        Self {
            id: id.to_owned(),
            state: State::Empty,
            protocol_type,
            generation: 0,
            protocol,
            leader,
            members,
            promised,
            offsets,
            pending: PendingOffsets::default(),
        }
    }

    /// As another coordinator left it. Each member gets a whole session to show up.
    pub(super) fn restore(&mut self, stored: GroupValue, now: Instant) {
        (self.protocol_type, self.generation) = (stored.protocol_type, stored.generation);
        (self.protocol, self.leader) =
            (stored.protocol.unwrap_or_default(), stored.leader.unwrap_or_default());
        let member = |stored: StoredMember| {
            let protocols = vec![Named { name: self.protocol.clone(), bytes: stored.subscription.clone() }];
            let expires_at = now + from_millis(stored.session_timeout_ms);
            (stored.member.clone(), Member { stored, protocols, expires_at, joining: None, syncing: None })
        };
        self.members = stored.members.into_iter().map(member).collect();
        self.state = if self.members.is_empty() { State::Empty } else { State::Stable };
    }

    fn store(&self, moment: &mut Moment<'_>) -> Result<(), ErrorCode> {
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

    pub(crate) fn is_unused(&self) -> bool {
        !self.has_timers() && self.generation == 0 && self.offsets.is_empty() && self.pending.is_empty()
    }

    pub(crate) fn join(
        &mut self,
        request: &JoinGroupRequest,
        joiner: Joiner<'_>,
        moment: &mut Moment<'_>,
    ) -> Receiver<JoinGroupResponse> {
        let (reply, response) = oneshot::channel();
        match self.admit(request, &joiner, moment) {
            Ok(id) => self.hold_join(id, request, joiner, reply, moment),
            Err(error) => {
                let member = if error == ErrorCode::MEMBER_ID_REQUIRED {
                    joiner.fresh_id
                } else {
                    request.member.clone()
                };
                drop(reply.send(JoinGroupResponse { error, member, ..Default::default() }));
            }
        }
        response
    }

    /// The id under which it joins.
    fn admit(
        &mut self,
        request: &JoinGroupRequest,
        joiner: &Joiner<'_>,
        moment: &Moment<'_>,
    ) -> Result<String, ErrorCode> {
        if !(moment.rules.min_session_ms..=moment.rules.max_session_ms)
            .contains(&request.session_timeout_ms.into())
        {
            return Err(ErrorCode::INVALID_SESSION_TIMEOUT);
        }
        let others = self.members.iter().filter(|(id, _)| **id != request.member).map(|(_, member)| member);
        let is_shared =
            |protocol: &Named| others.clone().all(|member| member.offer(&protocol.name).is_some());
        let has_type = !request.protocol_type.is_empty()
            && (self.members.is_empty() || request.protocol_type == self.protocol_type);
        if !has_type || !request.protocols.iter().any(is_shared) {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        match &*request.member {
            "" if joiner.must_echo_id => {
                self.promised
                    .insert(joiner.fresh_id.clone(), moment.now + from_millis(request.session_timeout_ms));
                Err(ErrorCode::MEMBER_ID_REQUIRED)
            }
            "" => Ok(joiner.fresh_id.clone()),
            id if self.promised.remove(id).is_some() || self.members.contains_key(id) => Ok(id.to_owned()),
            _ => Err(ErrorCode::UNKNOWN_MEMBER_ID),
        }
    }

    fn hold_join(
        &mut self,
        id: String,
        request: &JoinGroupRequest,
        joiner: Joiner<'_>,
        reply: Sender<JoinGroupResponse>,
        moment: &mut Moment<'_>,
    ) {
        // A member that has only missed its answer gets it again. The leader of a stable group wants a new assignment.
        let may_repeat = matches!(self.state, State::CompletingRebalance(_))
            || (self.state == State::Stable && id != self.leader);
        if let Some(member) =
            self.members.get_mut(&id).filter(|member| may_repeat && member.protocols == request.protocols)
        {
            member.heard_from(moment.now);
            return drop(reply.send(self.joined(&id)));
        }
        let stored = StoredMember {
            member: id.clone(),
            client_id: joiner.client_id.to_owned(),
            host: joiner.host,
            session_timeout_ms: request.session_timeout_ms,
            rebalance_timeout_ms: if request.rebalance_timeout_ms < 0 {
                request.session_timeout_ms
            } else {
                request.rebalance_timeout_ms
            },
            ..Default::default()
        };
        // Copied, so that no member keeps a whole request's frame alive.
        let protocols = request.protocols.iter().map(|offered| Named {
            name: offered.name.clone(),
            bytes: Bytes::copy_from_slice(&offered.bytes),
        });
        self.members.insert(
            id,
            Member {
                stored,
                protocols: protocols.collect(),
                expires_at: moment.now,
                joining: Some(reply),
                syncing: None,
            },
        );
        self.protocol_type.clone_from(&request.protocol_type);
        self.rebalance(moment);
    }

    fn joined(&self, id: &str) -> JoinGroupResponse {
        let subscription = |(name, member): (&String, &Member)| Named {
            name: name.clone(),
            bytes: member.stored.subscription.clone(),
        };
        let members = self.members.iter().filter(|_| id == self.leader).map(subscription).collect();
        JoinGroupResponse {
            generation: self.generation,
            protocol: self.protocol.clone(),
            leader: self.leader.clone(),
            member: id.to_owned(),
            members,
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
        self.members.retain(|_, member| member.joining.is_some());
        self.generation = self.generation.wrapping_add(1) & i32::MAX;
        let Some(first) = self.members.keys().next() else {
            self.state = State::Empty;
            // If this fails, the next coordinator finds members that it then expires.
            let _ = self.store(moment);
            return;
        };
        if !self.members.contains_key(&self.leader) {
            self.leader = first.clone();
        }
        self.protocol = self.vote();
        self.state = State::CompletingRebalance(self.rebalance_deadline(moment.now));
        let mut replies = Vec::new();
        for (id, member) in &mut self.members {
            member.stored.subscription = member.offer(&self.protocol).cloned().unwrap_or_default();
            member.heard_from(moment.now);
            replies.extend(member.joining.take().map(|reply| (id.clone(), reply)));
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

    /// Notes that a member of this generation is alive.
    fn check_in(&mut self, id: &str, generation: i32, now: Instant) -> Result<&mut Member, ErrorCode> {
        let member = self.members.get_mut(id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        if generation != self.generation {
            return Err(ErrorCode::ILLEGAL_GENERATION);
        }
        member.heard_from(now);
        Ok(member)
    }

    pub(crate) fn sync(&mut self, request: &SyncGroupRequest, moment: &mut Moment<'_>) -> Receiver<Synced> {
        let ((reply, response), state) = (oneshot::channel(), self.state);
        match (self.check_in(&request.member, request.generation, moment.now), state) {
            (Err(code), _) => drop(reply.send(Err(code))),
            (Ok(member), State::Stable) => drop(reply.send(Ok(member.stored.assignment.clone()))),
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
            self.members
                .get_mut(name)
                .into_iter()
                .for_each(|member| member.stored.assignment = Bytes::copy_from_slice(bytes));
        }
        let stored = self.store(moment);
        for member in self.members.values_mut() {
            member.finish_sync(stored.map(|()| member.stored.assignment.clone()), moment.now);
        }
        self.state = State::Stable;
        if stored.is_err() {
            self.rebalance(moment);
        }
    }

    pub(crate) fn heartbeat(&mut self, id: &str, generation: i32, now: Instant) -> Result<(), ErrorCode> {
        self.check_in(id, generation, now)?;
        if matches!(self.state, State::PreparingRebalance(..)) {
            Err(ErrorCode::REBALANCE_IN_PROGRESS)
        } else {
            Ok(())
        }
    }

    pub(crate) fn leave(&mut self, id: &str, moment: &mut Moment<'_>) -> Result<(), ErrorCode> {
        if self.promised.remove(id).is_none() {
            self.members.remove(id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
            self.rebalance(moment);
        }
        Ok(())
    }

    /// Someone outside the group may commit only while it has no members.
    pub(crate) fn may_commit(&mut self, id: &str, generation: i32, now: Instant) -> Result<(), ErrorCode> {
        if generation < 0 && self.state == State::Empty {
            return Ok(());
        }
        if self.is_unused() {
            // Kafka's answer for an unknown group up to v8. From v9 it is GROUP_ID_NOT_FOUND.
            return Err(ErrorCode::ILLEGAL_GENERATION);
        }
        self.check_in(id, generation, now)?;
        if matches!(self.state, State::CompletingRebalance(_)) {
            Err(ErrorCode::REBALANCE_IN_PROGRESS)
        } else {
            Ok(())
        }
    }

    /// A producer needn't name a member. One that does is held to the generation, also during a rebalance.
    pub(crate) fn may_commit_in_transaction(&self, id: &str, generation: i32) -> Result<(), ErrorCode> {
        match generation {
            ..0 if id.is_empty() || self.state == State::Empty => Ok(()),
            _ if self.is_unused() => Err(ErrorCode::ILLEGAL_GENERATION),
            _ if !self.members.contains_key(id) => Err(ErrorCode::UNKNOWN_MEMBER_ID),
            _ if generation != self.generation => Err(ErrorCode::ILLEGAL_GENERATION),
            _ => Ok(()),
        }
    }

    pub(super) fn tick(&mut self, moment: &mut Moment<'_>) {
        let (now, before) = (moment.now, self.members.len());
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

    pub(crate) fn describe(&self) -> DescribedGroup {
        let state = match self.state {
            _ if self.is_unused() => "Dead",
            State::Empty => "Empty",
            State::PreparingRebalance(..) => "PreparingRebalance",
            State::CompletingRebalance(_) => "CompletingRebalance",
            State::Stable => "Stable",
        };
        let is_stable = self.state == State::Stable;
        let if_stable = |bytes: &Bytes| if is_stable { bytes.clone() } else { Bytes::new() };
        let members = self.members.values().map(|Member { stored, .. }| DescribedMember {
            member: stored.member.clone(),
            instance: None,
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
