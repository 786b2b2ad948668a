//! A topic that is to be created.

use std::collections::BTreeMap;

use super::arguments::check_text;
use crate::wire::messages::topics::{ConfigToSet, ReplicaAssignment, TopicToCreate};
use crate::{Error, NodeId};

/// A topic that is to be created. Counts that aren't set are the brokers' defaults, which needs Kafka 2.4.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct NewTopic {
    pub(super) name: String,
    partitions: Option<i32>,
    replicas: Option<i32>,
    assignment: Option<Vec<Vec<NodeId>>>,
    configs: BTreeMap<String, String>,
}

impl NewTopic {
    /// With the brokers' defaults.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            partitions: None,
            replicas: None,
            assignment: None,
            configs: BTreeMap::new(),
        }
    }

    /// How many partitions. -1 is the brokers' `num.partitions`.
    pub fn partitions(self, count: i32) -> Self {
        Self { partitions: Some(count), ..self }
    }

    /// How many replicas each partition has. -1 is the brokers' `default.replication.factor`.
    pub fn replicas(self, count: i32) -> Self {
        Self { replicas: Some(count), ..self }
    }

    /// In place of both counts: the brokers of each partition, from partition 0 on, each with its preferred leader first.
    pub fn assignment(
        self,
        partitions: impl IntoIterator<Item = impl IntoIterator<Item = impl Into<NodeId>>>,
    ) -> Self {
        let assignment = partitions.into_iter().map(|brokers| brokers.into_iter().map(Into::into).collect());
        Self { assignment: Some(assignment.collect()), ..self }
    }

    /// Overrides a setting, such as `cleanup.policy`.
    pub fn config(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.configs.insert(key.into(), value.into());
        self
    }

    pub(super) fn into_wire(self) -> Result<TopicToCreate, Error> {
        let wrong = |problem| Error::invalid_input(format!("topic {:?} {problem}", self.name));
        if self.assignment.is_some() && self.partitions.or(self.replicas).is_some() {
            return Err(wrong("has both counts and an assignment"));
        }
        if self.assignment.as_ref().is_some_and(Vec::is_empty) {
            return Err(wrong("has an assignment without partitions"));
        }
        let replication_factor = self
            .replicas
            .map_or(Ok(-1), i16::try_from)
            .map_err(|_| wrong("has a count of replicas out of range"))?;
        self.configs.iter().try_for_each(|(key, value)| check_text(key).and(check_text(value)))?;
        let assignments = self.assignment.into_iter().flatten().zip(0..).map(|(brokers, partition)| {
            ReplicaAssignment { partition, brokers: brokers.into_iter().map(NodeId::get).collect() }
        });
        Ok(TopicToCreate {
            name: self.name,
            partitions: self.partitions.unwrap_or(-1),
            replication_factor,
            assignments: assignments.collect(),
            configs: self
                .configs
                .into_iter()
                .map(|(name, value)| ConfigToSet { name, value: Some(value) })
                .collect(),
        })
    }
}
