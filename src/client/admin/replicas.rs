//! Elections, and moving replicas between brokers.

use std::collections::BTreeMap;
use std::time::Duration;

use super::arguments::{self, by_partition};
use super::outcomes::Results;
use super::requests::{Status, by_topic, for_each, timeout_ms};
use super::{Admin, Outcomes};
use crate::client::engine::{Destination, Script};
use crate::client::leaders::ByPartition;
use crate::wire::messages::elect_leaders::{ElectLeadersRequest, ElectedTopic, TopicToElect};
use crate::wire::messages::reassignments::{
    AlterPartitionReassignmentsRequest, ListPartitionReassignmentsRequest, MovingPartition,
    PartitionToReassign, TopicToReassign,
};
use crate::{Error, ErrorCode, NodeId, TopicPartition};

/// Who is to lead a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Election {
    /// Its first replica, if that is in sync.
    Preferred,
    /// If it has no leader, any live replica. Records that this one lacks are lost.
    Unclean,
}

/// A partition's replicas while they are being moved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reassignment {
    replicas: Vec<NodeId>,
    adding: Vec<NodeId>,
    removing: Vec<NodeId>,
}

impl Reassignment {
    /// The old ones and the new.
    pub fn replicas(&self) -> &[NodeId] {
        &self.replicas
    }

    /// The new ones.
    pub fn adding(&self) -> &[NodeId] {
        &self.adding
    }

    /// Those that go once the new ones are in sync.
    pub fn removing(&self) -> &[NodeId] {
        &self.removing
    }
}

/// # Leaders and replicas
impl Admin {
    twins! {
        /// Says of each partition whether it has got a new leader, or had that leader already.
        pub fn elect_leaders | elect_leaders_async(
            &self,
            election: Election,
            partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
            timeout: Duration,
        ) -> Result<Outcomes<TopicPartition, bool>, Error> {
            let keys = arguments::partitions(partitions)?;
            self.start_each(keys, timeout, async move |script, keys| elect(script, election, keys).await)
        }

        /// Starts to move each partition to these brokers, the preferred leader first. It doesn't wait for the copying.
        pub fn reassign_partitions | reassign_partitions_async(
            &self,
            targets: impl IntoIterator<Item = (impl Into<TopicPartition>, impl IntoIterator<Item = impl Into<NodeId>>)>,
            timeout: Duration,
        ) -> Result<Outcomes<TopicPartition, ()>, Error> {
            let targets = targets.into_iter().map(|(key, brokers)| (key, Some(ids(brokers))));
            self.start_each(by_partition(targets)?, timeout, reassign)
        }

        /// Takes each partition back to the replicas that it had before its reassignment began.
        pub fn cancel_reassignments | cancel_reassignments_async(
            &self,
            partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
            timeout: Duration,
        ) -> Result<Outcomes<TopicPartition, ()>, Error> {
            self.start_each(by_partition(partitions.into_iter().map(|key| (key, None)))?, timeout, reassign)
        }

        /// Those that are under way.
        pub fn list_reassignments | list_reassignments_async(
            &self,
            timeout: Duration,
        ) -> Result<BTreeMap<TopicPartition, Reassignment>, Error> {
            self.start(timeout, list)
        }
    }
}

fn ids(brokers: impl IntoIterator<Item = impl Into<NodeId>>) -> Vec<i32> {
    brokers.into_iter().map(|id| id.into().get()).collect()
}

fn statuses(topics: &[ElectedTopic]) -> impl Iterator<Item = (TopicPartition, Result<(), Error>)> {
    let all = topics.iter().flat_map(|topic| topic.partitions.iter().map(move |it| (topic, it)));
    all.map(|(topic, it)| {
        let key = TopicPartition::new(&topic.name, it.partition);
        let status = Status(it.error, it.message.as_deref()).about(&key);
        (key, status)
    })
}

async fn elect(
    script: &Script,
    election: Election,
    keys: ByPartition<()>,
) -> Result<Results<TopicPartition, bool>, Error> {
    let topics =
        by_topic(&keys).into_iter().map(|it| TopicToElect { name: it.name, partitions: it.partitions });
    let request = ElectLeadersRequest {
        election_type: (election == Election::Unclean).into(),
        topics: Some(topics.collect()),
        timeout_ms: timeout_ms(script).await,
    };
    let response = script.ask(request, Destination::Controller).await?.body;
    Status(response.error, None).about("the election")?;
    script.context.metadata.request_update();
    let answered = statuses(&response.topics).map(|(key, status)| match status {
        Err(error) if error.code() == Some(ErrorCode::ELECTION_NOT_NEEDED) => (key, Ok(false)),
        status => (key, status.map(|()| true)),
    });
    Ok(for_each(keys.into_keys(), answered))
}

async fn reassign(
    script: &Script,
    targets: ByPartition<Option<Vec<i32>>>,
) -> Result<Results<TopicPartition, ()>, Error> {
    let topics = by_topic(&targets).into_iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|&partition| PartitionToReassign {
            partition,
            replicas: targets[&TopicPartition::new(&topic.name, partition)].clone(),
        });
        TopicToReassign { partitions: partitions.collect(), name: topic.name }
    });
    let request = AlterPartitionReassignmentsRequest {
        topics: topics.collect(),
        timeout_ms: timeout_ms(script).await,
        ..Default::default()
    };
    let response = script.ask(request, Destination::Controller).await?.body;
    Status(response.error, response.message.as_deref()).about("the reassignment")?;
    Ok(for_each(targets.into_keys(), statuses(&response.topics)))
}

async fn list(script: &Script) -> Result<ByPartition<Reassignment>, Error> {
    let request = ListPartitionReassignmentsRequest { timeout_ms: timeout_ms(script).await, topics: None };
    let response = script.ask(request, Destination::Controller).await?.body;
    Status(response.error, response.message.as_deref()).about("listing reassignments")?;
    let mut moving = ByPartition::new();
    for topic in response.topics {
        for MovingPartition { partition, replicas, adding, removing } in topic.partitions {
            let [replicas, adding, removing] =
                [replicas, adding, removing].map(|ids| ids.into_iter().map(NodeId::new).collect());
            moving.insert(
                TopicPartition::new(&topic.name, partition),
                Reassignment { replicas, adding, removing },
            );
        }
    }
    Ok(moving)
}
