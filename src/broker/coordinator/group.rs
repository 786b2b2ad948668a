//! One group: its offsets, and its members under one protocol or the other. Only an empty group changes its protocol.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use super::classic::ClassicGroup;
use super::consumers::ConsumerGroup;
use super::pending::PendingOffsets;
use super::{Joiner, Moment};
use crate::broker_side::cache::Access;
use crate::wire::messages::consumer_group::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, JOIN,
};
use crate::wire::messages::groups::{DescribedGroup, ListedGroup};
use crate::wire::messages::payloads::OffsetValue;
use crate::{Cluster, ErrorCode};

/// From this version of OffsetCommit and OffsetFetch on, the generation may be a member's epoch.
const FIRST_WITH_MEMBER_EPOCH: i16 = 9;

/// Whom a request claims to be from.
#[derive(Clone, Copy)]
pub(crate) struct Sender<'a> {
    pub(crate) member: &'a str,
    pub(crate) instance: Option<&'a str>,
    pub(crate) generation: i32,
}

impl<'a> Sender<'a> {
    pub(crate) fn new(member: &'a str, instance: &'a Option<String>, generation: i32) -> Self {
        Self { member, instance: instance.as_deref(), generation }
    }
}

pub(crate) struct Group {
    pub(super) id: String,
    pub(crate) classic: ClassicGroup,
    pub(crate) consumers: ConsumerGroup,
    pub(crate) offsets: BTreeMap<(String, i32), OffsetValue>,
    pub(crate) pending: PendingOffsets,
}

impl Group {
    pub(super) fn new(id: &str) -> Self {
        Self {
            id: id.to_owned(),
            classic: ClassicGroup::new(id),
            consumers: ConsumerGroup::new(id),
            offsets: BTreeMap::new(),
            pending: PendingOffsets::default(),
        }
    }

    pub(super) fn has_timers(&self) -> bool {
        self.classic.has_timers() || !self.consumers.is_empty()
    }

    pub(crate) fn is_unused(&self) -> bool {
        self.classic.is_unused()
            && !self.consumers.exists()
            && self.offsets.is_empty()
            && self.pending.is_empty()
    }

    pub(super) fn tick(&mut self, moment: &mut Moment<'_>) {
        self.classic.tick(moment);
        self.consumers.tick(moment);
    }

    /// For a JoinGroup.
    pub(crate) fn as_classic(&mut self, moment: &mut Moment<'_>) -> Result<&mut ClassicGroup, ErrorCode> {
        if !self.consumers.is_empty() {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        self.consumers.delete(moment)?;
        Ok(&mut self.classic)
    }

    pub(crate) fn consumer_heartbeat(
        &mut self,
        request: &ConsumerGroupHeartbeatRequest,
        joiner: Joiner<'_>,
        cluster: &Cluster,
        access: Option<&dyn Access>,
        moment: &mut Moment<'_>,
    ) -> Result<ConsumerGroupHeartbeatResponse, ErrorCode> {
        if self.classic.has_timers() || (!self.consumers.exists() && request.epoch != JOIN) {
            return Err(ErrorCode::GROUP_ID_NOT_FOUND);
        }
        self.classic.delete(moment)?;
        self.consumers.heartbeat(request, joiner, cluster, access, moment)
    }

    /// Someone outside the group may commit only while it has no members.
    pub(crate) fn may_commit(
        &mut self,
        sender: Sender<'_>,
        version: i16,
        now: Instant,
    ) -> Result<(), ErrorCode> {
        if sender.generation < 0 && self.classic.is_empty() && self.consumers.is_empty() {
            Ok(())
        } else if self.is_unused() && version < FIRST_WITH_MEMBER_EPOCH {
            Err(ErrorCode::ILLEGAL_GENERATION)
        } else if self.is_unused() {
            Err(ErrorCode::GROUP_ID_NOT_FOUND)
        } else if self.consumers.exists() {
            self.consumers.check_epoch(sender.member, sender.generation)?;
            if version < FIRST_WITH_MEMBER_EPOCH { Err(ErrorCode::UNSUPPORTED_VERSION) } else { Ok(()) }
        } else {
            self.classic.may_commit(sender, now)
        }
    }

    /// A producer needn't name a member. One that does is held to the generation, also during a rebalance.
    pub(crate) fn may_commit_in_transaction(&self, sender: Sender<'_>) -> Result<(), ErrorCode> {
        let is_anonymous = sender.member.is_empty() && sender.instance.is_none();
        if sender.generation < 0 && (is_anonymous || (self.classic.is_empty() && self.consumers.is_empty())) {
            Ok(())
        } else if self.is_unused() {
            Err(ErrorCode::ILLEGAL_GENERATION)
        } else if self.consumers.exists() {
            let checked = self.consumers.check_epoch(sender.member, sender.generation);
            checked.map_err(|code| {
                if code == ErrorCode::STALE_MEMBER_EPOCH { ErrorCode::ILLEGAL_GENERATION } else { code }
            })
        } else {
            self.classic.check(sender)
        }
    }

    /// Anyone may read offsets, but one who names a member of KIP-848 is held to its epoch.
    pub(crate) fn may_fetch(&self, member: Option<&str>, epoch: i32) -> Result<(), ErrorCode> {
        match member {
            Some(member) if self.consumers.exists() && epoch >= 0 => {
                self.consumers.check_epoch(member, epoch)
            }
            _ => Ok(()),
        }
    }

    /// Drops the offsets that are older than `retention_ms`, if the group has been empty for that long, and then the group.
    pub(crate) fn expire(&mut self, retention_ms: i64, moment: &mut Moment<'_>) -> Result<(), ErrorCode> {
        let oldest_kept = moment.unix_ms.saturating_sub(retention_ms);
        if self.has_timers() || self.classic.changed_at.max(self.consumers.changed_at) >= oldest_kept {
            return Ok(());
        }
        let expired = self
            .offsets
            .iter()
            .filter(|(key, value)| value.committed_at < oldest_kept && !self.pending.has(key));
        self.set_offsets(expired.map(|(key, _)| (key.clone(), None)).collect(), None, moment)?;
        if self.offsets.is_empty() && self.pending.is_empty() {
            self.classic.delete(moment)?;
            self.consumers.delete(moment)?;
        }
        Ok(())
    }

    pub(crate) fn delete(&mut self, moment: &mut Moment<'_>) -> Result<(), ErrorCode> {
        if self.is_unused() {
            return Err(ErrorCode::GROUP_ID_NOT_FOUND);
        }
        if !self.classic.is_empty() || !self.consumers.is_empty() {
            return Err(ErrorCode::NON_EMPTY_GROUP);
        }
        let keys = self.offsets.keys().chain(self.pending.keys());
        self.set_offsets(keys.map(|key| (key.clone(), None)).collect(), None, moment)?;
        self.classic.delete(moment)?;
        self.consumers.delete(moment)
    }

    /// The topics whose offsets can't be deleted, since members read them.
    pub(crate) fn subscribed_topics(&self, cluster: &Cluster) -> Result<BTreeSet<String>, ErrorCode> {
        if self.is_unused() {
            return Err(ErrorCode::GROUP_ID_NOT_FOUND);
        }
        let mut topics = self.classic.subscribed_topics().ok_or(ErrorCode::NON_EMPTY_GROUP)?;
        for member in self.consumers.describe(cluster).members {
            // The target has those that a pattern matches.
            topics
                .extend(member.topics.into_iter().chain(member.target.topics.into_iter().map(|it| it.name)));
        }
        Ok(topics)
    }

    /// DescribeGroups knows only classic groups.
    pub(crate) fn describe(&self) -> DescribedGroup {
        if self.is_unused() || self.consumers.exists() {
            DescribedGroup { group: self.id.clone(), state: "Dead".into(), ..Default::default() }
        } else {
            self.classic.describe()
        }
    }

    pub(crate) fn list(&self) -> ListedGroup {
        let group = self.id.clone();
        if self.consumers.exists() {
            ListedGroup {
                group,
                protocol_type: "consumer".into(),
                state: self.consumers.state().into(),
                group_type: "consumer".into(),
            }
        } else {
            let DescribedGroup { protocol_type, state, .. } = self.classic.describe();
            ListedGroup { group, protocol_type, state, group_type: "classic".into() }
        }
    }
}
