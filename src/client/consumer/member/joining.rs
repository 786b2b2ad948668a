//! One rebalance: joining, assigning if this member leads, and syncing.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::Member;
use crate::client::consumer::types::TopicPartition;
use crate::time::{FAR_FUTURE, after};
use crate::wire::messages::membership::{JoinGroupRequest, JoinGroupResponse, Named, SyncGroupRequest};
use crate::wire::messages::millis;
use crate::wire::messages::offsets::TopicPartitions;
use crate::wire::messages::payloads::{Assignment, Payload, Subscription};
use crate::{Error, ErrorCode, TopicHandle};

/// What the leader's assignment rests on: each topic of the group, with its count of partitions.
pub(super) type Basis = Vec<(TopicHandle, usize)>;

pub(super) fn partition_count(topic: &TopicHandle) -> usize {
    topic.with_topic(|topic| topic.partition_count()).unwrap_or(0)
}

impl Member<'_> {
    /// Gives this member's partitions, or `None` if the group has moved on meanwhile.
    pub(super) async fn rebalance(&mut self) -> Result<Option<Vec<TopicPartition>>, Error> {
        self.basis.clear();
        let config = self.config();
        let subscription = Subscription {
            topics: self.topics.iter().map(|topic| topic.name().to_owned()).collect(),
            ..Default::default()
        }
        .encode();
        let request = JoinGroupRequest {
            group: self.group.clone(),
            session_timeout_ms: millis(config.session_timeout),
            rebalance_timeout_ms: millis(config.max_poll_interval),
            member: self.id.clone(),
            protocol_type: "consumer".into(),
            protocols: self
                .assignors
                .iter()
                .map(|assignor| Named { name: assignor.name().into(), bytes: subscription.clone() })
                .collect(),
        };
        let forever = after(Instant::now(), FAR_FUTURE);
        let joined = self.coordinator.call(&request, forever, |response| response.error).await?;
        if [ErrorCode::NONE, ErrorCode::MEMBER_ID_REQUIRED].contains(&joined.error) {
            self.id.clone_from(&joined.member);
        }
        if !self.goes_on("joining", joined.error)? {
            return Ok(None);
        }

        let assignments = if joined.leader == self.id { self.assign(&joined).await? } else { Vec::new() };
        let request = SyncGroupRequest {
            group: self.group.clone(),
            generation: joined.generation,
            member: self.id.clone(),
            assignments,
        };
        let synced = self.coordinator.call(&request, forever, |response| response.error).await?;
        if !self.goes_on("syncing", synced.error)? {
            return Ok(None);
        }
        // A member that the leader left out gets no bytes at all.
        let assignment = if synced.assignment.is_empty() {
            Assignment::default()
        } else {
            Assignment::decode(&synced.assignment)?
        };
        self.generation = joined.generation;
        let keys = assignment.topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(|partition| TopicPartition::new(&topic.name, *partition))
        });
        Ok(Some(keys.collect::<BTreeSet<_>>().into_iter().collect()))
    }

    /// False if the rebalance must start again.
    fn goes_on(&mut self, step: &str, code: ErrorCode) -> Result<bool, Error> {
        match code {
            ErrorCode::NONE => return Ok(true),
            ErrorCode::UNKNOWN_MEMBER_ID => self.id.clear(),
            ErrorCode::MEMBER_ID_REQUIRED
            | ErrorCode::REBALANCE_IN_PROGRESS
            | ErrorCode::ILLEGAL_GENERATION => {}
            _ => return Err(self.coordinator.refusal(step, code)),
        }
        Ok(false)
    }

    async fn assign(&mut self, joined: &JoinGroupResponse) -> Result<Vec<Named>, Error> {
        let mut members = BTreeMap::new();
        for Named { name, bytes } in &joined.members {
            // One member's nonsense must not keep the others from their partitions.
            let subscription = Subscription::decode(bytes)
                .inspect_err(|error| tracing::warn!(member = ?name, "giving a member nothing: {error}"));
            members.insert(
                name.clone(),
                subscription.unwrap_or_default().topics.into_iter().collect::<BTreeSet<_>>(),
            );
        }
        let metadata = &self.context.metadata;
        let topics = members
            .values()
            .flatten()
            .collect::<BTreeSet<_>>()
            .into_iter()
            .map(|name| metadata.track(name))
            .collect::<Result<Vec<_>, _>>()?;
        // If this fails, what is known will do, and whatever is learned later brings another rebalance.
        let _ =
            metadata.refresh_async((self.config().session_timeout / 3).min(Duration::from_secs(10))).await;
        self.basis = topics
            .into_iter()
            .map(|topic| (partition_count(&topic), topic))
            .map(|(count, topic)| (topic, count))
            .collect();

        let counts = self.basis.iter().map(|(topic, count)| (topic.name().to_owned(), *count)).collect();
        let assignor = self.assignors.iter().find(|assignor| assignor.name() == joined.protocol);
        let assignor = assignor
            .ok_or_else(|| self.coordinator.refusal("assigning", ErrorCode::INCONSISTENT_GROUP_PROTOCOL))?;
        let shares = assignor.assign(&members, &counts).into_iter().map(|(member, topics)| {
            let topics = topics
                .into_iter()
                .map(|(name, partitions)| TopicPartitions { name: name.into(), partitions })
                .collect();
            Named { name: member.into(), bytes: Assignment { topics, ..Default::default() }.encode() }
        });
        Ok(shares.collect())
    }
}
