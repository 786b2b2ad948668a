//! Clusters that a user makes or changes, and that no broker has sent.

use std::collections::BTreeMap;
use std::sync::Arc;

use ahash::AHashMap;

use super::{Cluster, Label, Node, NodeId, Nodes, PartitionSpec, PartitionsBuilder, Topic, TopicSpec};
use crate::{Error, ErrorCode};

/// The most bytes that the wire allows a string.
const MAX_TEXT: usize = i16::MAX as usize;

/// Makes a [`Cluster`], for a test or a proxy. Giving a broker, topic or partition again replaces it.
///
/// ```
/// use kmeta::{Cluster, Node, PartitionSpec, TopicSpec};
///
/// let cluster = Cluster::builder()
///     .broker(Node::new(1.into(), "kafka-1", 9092, None))
///     .broker(Node::new(2.into(), "kafka-2", 9092, Some("rack-b")))
///     .topic(TopicSpec::new("orders").leaders([1, 2, 1]))
///     .build()?;
/// assert_eq!(cluster.leader("orders", 1).map(Node::host), Some("kafka-2"));
///
/// // The same, while partition 1 has no leader.
/// let degraded = cluster.to_builder().partition("orders", PartitionSpec::new(1).replicas([2])).build()?;
/// assert_eq!(degraded.topic("orders").ok_or("no such topic")?.available_partitions(), [0, 2]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ClusterBuilder {
    id: Option<String>,
    controller: Option<NodeId>,
    brokers: BTreeMap<NodeId, Node>,
    topics: BTreeMap<String, TopicSpec>,
}

impl ClusterBuilder {
    /// The cluster's id.
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// The controller. It may be missing from the brokers, as it is in a real cluster for a moment.
    pub fn controller(self, controller: impl Into<NodeId>) -> Self {
        Self { controller: Some(controller.into()), ..self }
    }

    /// A live broker.
    pub fn broker(mut self, broker: Node) -> Self {
        self.brokers.insert(broker.id(), broker);
        self
    }

    /// Takes a broker out. Partitions from [`Cluster::to_builder`] that it led are then unavailable.
    pub fn without_broker(mut self, broker: impl Into<NodeId>) -> Self {
        self.brokers.remove(&broker.into());
        self
    }

    /// A whole topic.
    pub fn topic(mut self, topic: TopicSpec) -> Self {
        self.topics.insert(topic.name.clone(), topic);
        self
    }

    /// Takes a topic out.
    pub fn without_topic(mut self, topic: &str) -> Self {
        self.topics.remove(topic);
        self
    }

    /// One partition of a topic, which is added if it is new. It is Java's `withPartitions`.
    pub fn partition(mut self, topic: &str, partition: PartitionSpec) -> Self {
        let topic = self.topics.entry(topic.into()).or_insert_with(|| TopicSpec::new(topic));
        topic.partitions.insert(partition.number, partition);
        self
    }

    /// Checks the description and makes the cluster, at the first [`Version`](crate::Version).
    ///
    /// # Errors
    /// It names the first broker, topic or partition that no real cluster could have:
    /// - a broker with a negative id or no host, or any text of more than 32,767 bytes;
    /// - a topic with another's id, or with neither partitions nor an error;
    /// - a gap in a topic's partition numbers;
    /// - a leader that isn't a broker, or a leader, in-sync or offline replica that isn't a replica.
    ///
    /// Partitions that came from [`Cluster::to_builder`] are taken as they are.
    pub fn build(&self) -> Result<Cluster, Error> {
        self.check().map_err(Error::invalid_input)?;
        let nodes = Arc::new(Nodes::new(self.brokers.values().cloned().collect()));
        let mut cluster = Cluster::with_nodes(nodes.clone());
        cluster.id = self.id.as_deref().map(Arc::from);
        cluster.controller = self.controller;
        cluster.topics.reserve(self.topics.len());
        let mut rows = PartitionsBuilder::default();
        for (slot, (name, topic)) in (0..).zip(&self.topics) {
            let arrays = topic.to_arrays(&nodes, &mut rows);
            let arrays =
                arrays.map_err(|problem| Error::invalid_input(format!("topic {name:?} {problem}")))?;
            cluster.topics.put(Arc::new(Topic::new(
                Label::new(name, slot),
                nodes.clone(),
                topic.head,
                arrays,
            )));
        }
        Ok(cluster)
    }

    fn check(&self) -> Result<(), String> {
        check_length("the cluster's id", self.id.as_deref().unwrap_or_default())?;
        if let Some(id) = self.brokers.keys().chain(&self.controller).find(|id| id.get() < 0) {
            return Err(format!("a broker's id can't be negative, as {id} is"));
        }
        self.brokers.values().try_for_each(check_address)?;
        let mut names_by_id = AHashMap::new();
        for (name, topic) in &self.topics {
            check_length("a topic's name", name)?;
            if topic.partitions.is_empty() && topic.head.error == ErrorCode::NONE {
                return Err(format!("topic {name:?} has neither partitions nor an error"));
            }
            if let Some(other) = topic.head.id.and_then(|id| names_by_id.insert(id, name)) {
                return Err(format!("topics {other:?} and {name:?} have the same id"));
            }
        }
        Ok(())
    }
}

fn check_length(what: &str, text: &str) -> Result<(), String> {
    match text.len() {
        ..=MAX_TEXT => Ok(()),
        len => Err(format!("{what} has {len} bytes; the limit is {MAX_TEXT}")),
    }
}

fn check_address(broker: &Node) -> Result<(), String> {
    let id = broker.id();
    if broker.host().is_empty() {
        return Err(format!("broker {id} has no host"));
    }
    check_length(&format!("the host of broker {id}"), broker.host())?;
    check_length(&format!("the rack of broker {id}"), broker.rack().unwrap_or_default())
}

/// Making clusters. These calls take time and memory in proportion to the partitions.
impl Cluster {
    /// A builder with no brokers and no topics.
    pub fn builder() -> ClusterBuilder {
        ClusterBuilder::default()
    }

    /// A builder that starts with all that this cluster has. Seeds don't count as brokers.
    pub fn to_builder(&self) -> ClusterBuilder {
        let brokers = self.nodes().iter().filter(|node| !node.is_seed());
        ClusterBuilder {
            id: self.id().map(String::from),
            controller: self.controller,
            brokers: brokers.map(|broker| (broker.id(), broker.clone())).collect(),
            topics: self.topics().map(|topic| (topic.name().into(), TopicSpec::reported(topic))).collect(),
        }
    }

    /// A copy in which each broker has the host and port that `address` gives it. All else stays, the
    /// version too, so a proxy can keep the copy until the version changes.
    ///
    /// ```
    /// # use kmeta::{Cluster, Node, TopicSpec};
    /// # let broker = Node::new(1.into(), "kafka-1", 9092, None);
    /// # let cluster = Cluster::builder().broker(broker).topic(TopicSpec::new("orders").leaders([1])).build()?;
    /// let outside = cluster.map_addresses(|broker| (format!("{}.example.com", broker.host()), 443))?;
    /// assert_eq!(outside.leader("orders", 0).ok_or("no leader")?.address(), "kafka-1.example.com:443");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If a host is empty, or longer than 32,767 bytes.
    pub fn map_addresses<H: AsRef<str>>(
        &self,
        mut address: impl FnMut(&Node) -> (H, u16),
    ) -> Result<Self, Error> {
        let moved = self.nodes().iter().map(|broker| {
            let (host, port) = address(broker);
            let moved = Node::new(broker.id(), host.as_ref(), port, broker.rack());
            check_address(&moved).map(|()| moved).map_err(Error::invalid_input)
        });
        Ok(self.with_same_ids(Arc::new(Nodes::new(moved.collect::<Result<_, _>>()?))))
    }

    /// The same ids leave each topic's arrays valid.
    fn with_same_ids(&self, nodes: Arc<Nodes>) -> Self {
        let mut copy = Self { version: self.version, nodes, ..self.successor() };
        for topic in self.topics() {
            let arrays = topic.arrays().clone();
            copy.topics.put(Arc::new(Topic::new(
                topic.label().clone(),
                copy.nodes.clone(),
                topic.head(),
                arrays,
            )));
        }
        copy
    }
}
