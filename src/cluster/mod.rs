//! The immutable snapshot of a cluster.

mod builder;
mod chunked;
mod diff;
mod ids;
mod label;
mod leaders;
mod legal_name;
mod name_key;
mod node;
mod partition;
mod partitions;
mod recent;
mod replicas;
mod rows;
mod spec;
mod table;
mod topic;
#[cfg(any(feature = "admin", feature = "consumer", feature = "embedded", feature = "producer"))]
mod topic_partition;
mod words;

use std::fmt;
use std::sync::{Arc, OnceLock};

use ahash::AHashMap;

use crate::config::parse_seeds;
use crate::{Error, ErrorCode};
pub use builder::ClusterBuilder;
pub use diff::Change;
pub use ids::{NodeId, TopicId, Version};
pub(crate) use label::Label;
pub(crate) use leaders::{Leaders, Leadership, NONE, Narrow};
pub(crate) use legal_name::check_name;
#[cfg(any(feature = "broker", feature = "kraft"))]
pub(crate) use legal_name::is_internal;
use name_key::NameKey;
pub use node::Node;
pub(crate) use node::Nodes;
pub use partition::{Partition, Route};
pub(crate) use partitions::Partitions;
pub(crate) use recent::RecentNames;
pub(crate) use replicas::{Lists, ReplicaLists};
pub(crate) use rows::{PartitionsBuilder, Row, SHORT, ShortList};
pub use spec::{PartitionSpec, TopicSpec};
pub(crate) use table::TopicTable;
pub use topic::Topic;
pub(crate) use topic::TopicHead;
#[cfg(any(feature = "admin", feature = "consumer", feature = "embedded", feature = "producer"))]
pub use topic_partition::TopicPartition;
pub use words::NodeIds;
pub(crate) use words::{Word, widen};

/// Brokers, topics and partitions at one moment. It never changes.
///
/// Lookups are wait-free and allocate nothing, except [`topic_by_id`](Self::topic_by_id) and
/// [`partitions_on`](Self::partitions_on): each builds an index on its first call, and other
/// callers of it wait for that.
///
#[doc = example!()]
/// metadata.await_topic("orders", timeout)?;
/// let snapshot = metadata.snapshot();
/// for broker in snapshot.nodes() {
///     let led = snapshot.partitions_on(broker.id()).count();
///     println!("{broker} leads {led} partitions");
/// #   assert_eq!(led, 2);
/// }
/// assert_eq!(snapshot.topic("orders").ok_or("not tracked")?.available_partitions(), [0, 1, 2, 3, 4, 5]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Cluster {
    pub(crate) version: Version,
    pub(crate) topics: TopicTable,
    /// Counts, from 1, how often the topics' used flags have been cleared.
    pub(crate) sweeps: u32,
    pub(crate) nodes: Arc<Nodes>,
    pub(crate) id: Option<Arc<str>>,
    pub(crate) controller: Option<NodeId>,
    slots_by_id: OnceLock<AHashMap<TopicId, u32>>,
    /// Slot and partition, by leader.
    led_by: OnceLock<AHashMap<NodeId, Vec<(u32, i32)>>>,
}

impl Cluster {
    /// A cluster that knows only its seeds. No name is resolved and nothing is fetched.
    ///
    /// # Errors
    /// If `servers` isn't a list of `host:port` pairs.
    pub fn bootstrap(servers: &str) -> Result<Self, Error> {
        Ok(Self::with_nodes(Arc::new(Nodes::seeds(&parse_seeds(servers)?))))
    }

    pub(crate) fn with_nodes(nodes: Arc<Nodes>) -> Self {
        Self {
            version: Version::FIRST,
            topics: TopicTable::new(),
            sweeps: 1,
            nodes,
            id: None,
            controller: None,
            slots_by_id: OnceLock::new(),
            led_by: OnceLock::new(),
        }
    }

    /// The next version, which shares everything with this one until it is edited.
    pub(crate) fn successor(&self) -> Self {
        Self {
            version: self.version.next(),
            topics: self.topics.clone(),
            sweeps: self.sweeps,
            nodes: self.nodes.clone(),
            id: self.id.clone(),
            controller: self.controller,
            slots_by_id: OnceLock::new(),
            led_by: OnceLock::new(),
        }
    }

    /// Leaves out allocators' overhead and the indexes that are built on first use.
    pub(crate) fn heap_bytes(&self) -> usize {
        let of_topic =
            |topic: &Topic| size_of::<(Topic, Label)>() + topic.name().len() + topic.arrays().heap_bytes();
        let of_node = |node: &Node| size_of::<Node>() + node.host().len() + node.rack().map_or(0, str::len);
        self.topics.heap_bytes()
            + self.topics().map(of_topic).chain(self.nodes().iter().map(of_node)).sum::<usize>()
    }

    /// This snapshot's place among those of its [`Metadata`](crate::Metadata).
    #[inline]
    pub fn version(&self) -> Version {
        self.version
    }

    /// Whether the nodes are still the seeds, because no broker has answered.
    pub fn is_bootstrap(&self) -> bool {
        self.nodes().first().is_some_and(Node::is_seed)
    }

    /// The cluster's id.
    pub fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    /// The controller's id as it was reported. A KRaft cluster names a live broker at random.
    pub fn controller_id(&self) -> Option<NodeId> {
        self.controller
    }

    /// The controller, if it is in the broker list.
    pub fn controller(&self) -> Option<&Node> {
        self.node(self.controller?)
    }

    /// The live brokers, sorted by id.
    #[inline]
    pub fn nodes(&self) -> &[Node] {
        self.nodes.all()
    }

    /// The broker with this id, in constant time.
    #[inline]
    pub fn node(&self, id: NodeId) -> Option<&Node> {
        self.nodes.get(id)
    }

    /// All topics, those with an error included, in no particular order.
    pub fn topics(&self) -> impl Iterator<Item = &Topic> {
        self.topics.iter().map(|topic| &**topic)
    }

    /// The topic with this name, even if it has an error. Looking keeps it from idling out.
    #[inline(always)]
    pub fn topic(&self, name: &str) -> Option<&Topic> {
        let topic = self.topics.by_name(name)?;
        topic.label().mark_used();
        Some(topic)
    }

    /// The topic with this id. Looking keeps it from idling out.
    pub fn topic_by_id(&self, id: TopicId) -> Option<&Topic> {
        let slots = self.slots_by_id.get_or_init(|| {
            self.topics().filter_map(|topic| Some((topic.id()?, topic.label().slot()))).collect()
        });
        let topic = self.topics.by_slot(*slots.get(&id)?)?;
        topic.label().mark_used();
        Some(topic)
    }

    /// One partition of a topic.
    #[inline]
    pub fn partition(&self, topic: &str, partition: i32) -> Option<Partition<'_>> {
        self.topic(topic)?.partition(partition)
    }

    /// The broker that leads a partition.
    #[inline]
    pub fn leader(&self, topic: &str, partition: i32) -> Option<&Node> {
        self.topic(topic)?.leader(partition)
    }

    /// The partitions that this broker leads.
    pub fn partitions_on(&self, node: NodeId) -> impl Iterator<Item = Partition<'_>> {
        let led_by = self.led_by.get_or_init(|| {
            let mut led_by = AHashMap::<_, Vec<_>>::new();
            for partition in self.topics().flat_map(Topic::partitions) {
                if let Some(leader) = partition.leader() {
                    led_by
                        .entry(leader.id())
                        .or_default()
                        .push((partition.topic().label().slot(), partition.id()));
                }
            }
            led_by
        });
        let led = led_by.get(&node).into_iter().flatten();
        led.filter_map(|(slot, partition)| self.topics.by_slot(*slot)?.partition(*partition))
    }

    /// The topics to which access is denied.
    pub fn unauthorized_topics(&self) -> impl Iterator<Item = &Topic> {
        self.topics().filter(|topic| topic.error() == Some(ErrorCode::TOPIC_AUTHORIZATION_FAILED))
    }

    /// The topics whose names the brokers refuse.
    pub fn invalid_topics(&self) -> impl Iterator<Item = &Topic> {
        self.topics().filter(|topic| topic.error() == Some(ErrorCode::INVALID_TOPIC_EXCEPTION))
    }

    /// The topics that Kafka itself owns.
    pub fn internal_topics(&self) -> impl Iterator<Item = &Topic> {
        self.topics().filter(|topic| topic.is_internal())
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cluster")
            .field("version", &self.version)
            .field("id", &self.id)
            .field("controller", &self.controller)
            .field("nodes", &self.nodes())
            .field("topics", &self.topics.len())
            .finish_non_exhaustive()
    }
}
