//! The controls over topics, leaders and ISRs.

use super::EmbeddedCluster;
use crate::broker_side::controller::Motion;
use crate::broker_side::controller::admin::{Edit, Placement};
use crate::broker_side::controller::configs::Entity;
use crate::broker_side::controller::layout::Overrides;
use crate::{Error, ErrorCode, NodeId, Partition};

/// # Topics
///
/// A refusal is an [`InvalidInput`](crate::ErrorKind::InvalidInput) whose
/// [`code`](Error::code) is the one that Kafka would give. All need a running broker.
impl EmbeddedCluster {
    /// Creates a topic, with its replicas spread over the live brokers and their racks.
    ///
    /// # Errors
    /// If the name is taken or illegal, a count is out of range, or too few brokers run.
    pub fn create_topic(&self, name: &str, partitions: i32, replicas: i32) -> Result<(), Error> {
        let (name, placement) = (name.to_owned(), Placement::Counts(Some(partitions), Some(replicas)));
        self.administer(move |controller| {
            controller.create_topic(&name, &placement, &Overrides::default(), false).map(drop)
        })
    }

    /// Adds partitions until the topic has this many.
    ///
    /// # Errors
    /// If there is no such topic, it has that many already, or too few brokers run.
    pub fn grow_topic(&self, name: &str, partitions: i32) -> Result<(), Error> {
        let name = name.to_owned();
        self.administer(move |controller| controller.add_partitions(&name, partitions, None, false))
    }

    /// Deletes a topic and its records. While one of its replicas is down, the topic is gone for
    /// clients, but its name can't be used again.
    ///
    /// # Errors
    /// If there is no such topic, or `delete.topic.enable` is off.
    pub fn delete_topic(&self, name: &str) -> Result<(), Error> {
        let name = name.to_owned();
        self.administer(move |controller| controller.delete_topic(&name))
    }

    /// Overrides one setting of a topic by Kafka's key, such as `min.insync.replicas`.
    ///
    /// # Errors
    /// If there is no such topic or key, or the value doesn't fit the key.
    pub fn set_topic_config(&self, topic: &str, key: &str, value: &str) -> Result<(), Error> {
        let (entity, edits) =
            (Entity::Topic(topic.to_owned()), [(key.to_owned(), Edit::Set(value.to_owned()))]);
        self.administer(move |controller| controller.alter_config(&entity, &edits, false))
    }

    /// The partition's leader, as the controller knows it; `None` while it has none.
    ///
    /// # Errors
    /// If there is no such partition.
    pub fn leader_id(&self, topic: &str, partition: i32) -> Result<Option<NodeId>, Error> {
        self.with_partition(topic, partition, |partition| Ok(partition.leader_id()))
    }

    /// Makes a replica that is in sync the leader, in a new epoch. If it leads already, nothing changes.
    ///
    /// # Errors
    /// If there is no such partition, or `to` isn't a running member of its ISR.
    pub fn move_leader(&self, topic: &str, partition: i32, to: impl Into<NodeId>) -> Result<(), Error> {
        let (to, _turn) = (to.into(), self.brokers.lock());
        match self.enact(Motion::MoveTo(to.get()), topic, partition)? {
            ErrorCode::NONE | ErrorCode::ELECTION_NOT_NEEDED => Ok(()),
            ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE => {
                let message = format!(
                    "broker {to} is not a live, in-sync replica of partition {partition} of {topic:?}"
                );
                Err(Error::invalid_input(message).with_code(Some(ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE)))
            }
            _ => Err(no_such_partition(topic, partition)),
        }
    }

    /// Takes a follower out of a partition's ISR and keeps it out, as if it had fallen behind.
    ///
    /// # Errors
    /// If there is no such partition, or `follower` is its leader or none of its replicas.
    pub fn shrink_isr(&self, topic: &str, partition: i32, follower: impl Into<NodeId>) -> Result<(), Error> {
        let (follower, _turn) = (follower.into(), self.brokers.lock());
        if !self.with_partition(topic, partition, |found| {
            Ok(found.leader_id() != Some(follower) && found.replicas().any(|id| id == follower))
        })? {
            return Err(Error::invalid_input(format!(
                "broker {follower} is not a follower of partition {partition} of {topic:?}"
            )));
        }
        self.data.held_out.lock().insert((follower.get(), partition, topic.to_owned()));
        self.enact(Motion::FollowReplicas, topic, partition).map(drop)
    }

    /// Lets the followers that [`shrink_isr`](Self::shrink_isr) took out of this partition's ISR rejoin.
    ///
    /// # Errors
    /// If there is no such partition.
    pub fn restore_isr(&self, topic: &str, partition: i32) -> Result<(), Error> {
        let _turn = self.brokers.lock();
        self.with_partition(topic, partition, |_| Ok(()))?;
        self.data.held_out.lock().retain(|(_, number, name)| (&**name, *number) != (topic, partition));
        self.enact(Motion::FollowReplicas, topic, partition).map(drop)
    }

    pub(super) fn enact(&self, motion: Motion, topic: &str, partition: i32) -> Result<ErrorCode, Error> {
        let named = [(topic.to_owned(), partition)];
        let outcomes = self.as_controller(move |active| active.elect(motion, Some(&named)))?;
        self.settle().map(|()| outcomes[0].2)
    }

    pub(super) fn with_partition<T>(
        &self,
        topic: &str,
        partition: i32,
        work: impl FnOnce(Partition<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        work(
            self.view()?
                .cluster()
                .partition(topic, partition)
                .ok_or_else(|| no_such_partition(topic, partition))?,
        )
    }
}

pub(super) fn no_such_partition(topic: &str, partition: i32) -> Error {
    Error::invalid_input(format!("there is no partition {partition} of topic {topic:?}"))
        .with_code(Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION))
}
