//! A topic as one snapshot knows it.

use std::fmt;
use std::sync::Arc;

use super::{Label, Leadership, NameKey, Node, NodeId, Nodes, Partition, Partitions, Route, TopicId};
use crate::sync::atomic::{AtomicU32, Ordering};
use crate::{ErrorCode, LookupError};

/// A topic and its partitions. It never changes, so all its answers belong together.
///
/// Every method is wait-free and allocates nothing.
// What a route reads comes first, to span the fewest cache lines.
#[repr(C)]
pub struct Topic {
    name_key: NameKey,
    label: Arc<Label>,
    /// 2^64 divided by the partition count, rounded up: two multiplications then replace a division.
    reciprocal: u64,
    partition_count: u32,
    /// The last [`Cluster::sweeps`](super::Cluster) at which a lookup marked the label. Relaxed, as that mark is.
    marked_at: AtomicU32,
    partitions: Partitions,
    nodes: Arc<Nodes>,
    head: TopicHead,
    /// Whether a leader or an epoch has come from elsewhere than a Metadata response.
    is_hinted: bool,
}

/// What a response says of a topic as a whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct TopicHead {
    pub(crate) id: Option<TopicId>,
    pub(crate) error: ErrorCode,
    pub(crate) internal: bool,
}

impl Topic {
    /// `partitions` must have been made for `nodes`.
    pub(crate) fn new(label: Arc<Label>, nodes: Arc<Nodes>, head: TopicHead, partitions: Partitions) -> Self {
        let partition_count = partitions.leaders().len();
        let reciprocal =
            u64::MAX.checked_div(partition_count as u64).map_or(0, |quotient| quotient.wrapping_add(1));
        Self {
            name_key: NameKey::of(label.name()),
            label,
            reciprocal,
            partition_count: partition_count as u32,
            marked_at: AtomicU32::new(0),
            partitions,
            nodes,
            head,
            is_hinted: false,
        }
    }

    /// A copy for the broker list `nodes`, with `edits` applied to its leaders.
    pub(crate) fn edited(&self, edits: &[(u32, Leadership)], nodes: &Arc<Nodes>) -> Self {
        let copy =
            Self::new(self.label.clone(), nodes.clone(), self.head, self.partitions.edited(edits, nodes));
        Self { is_hinted: self.is_hinted || !edits.is_empty(), ..copy }
    }

    pub(crate) fn is_hinted(&self) -> bool {
        self.is_hinted
    }

    /// The topic's name.
    #[inline]
    pub fn name(&self) -> &str {
        self.label.name()
    }

    /// The topic's id. Brokers before Kafka 2.8 give none.
    #[inline]
    pub fn id(&self) -> Option<TopicId> {
        self.head.id
    }

    /// Whether Kafka itself owns the topic, as it does `__consumer_offsets`.
    pub fn is_internal(&self) -> bool {
        self.head.internal
    }

    /// The error in the last answer for this topic. During
    /// [the grace period](crate::Config::topic_metadata_propagation_max) a topic has both an error and routes.
    pub fn error(&self) -> Option<ErrorCode> {
        self.head.error.unless_none()
    }

    /// The number of partitions, with or without a leader.
    #[inline]
    pub fn partition_count(&self) -> usize {
        self.partition_count as usize
    }

    /// The partition with this number.
    #[inline]
    pub fn partition(&self, partition: i32) -> Option<Partition<'_>> {
        let index = usize::try_from(partition).ok().filter(|index| *index < self.partition_count())?;
        Some(Partition::new(self, index))
    }

    /// All partitions, in order.
    pub fn partitions(&self) -> impl ExactSizeIterator<Item = Partition<'_>> + Clone {
        (0..self.partition_count()).map(|index| Partition::new(self, index))
    }

    /// The partitions whose leader is in the broker list, in order. The array is precomputed.
    #[inline]
    pub fn available_partitions(&self) -> &[i32] {
        self.partitions.available()
    }

    /// The broker that leads this partition, if the partition exists and its leader is listed.
    #[inline]
    pub fn leader(&self, partition: i32) -> Option<&Node> {
        self.node(self.route_to(partition).ok()?.leader_id()?)
    }

    /// A broker from the same view as this topic's routes.
    #[inline]
    pub fn node(&self, id: NodeId) -> Option<&Node> {
        self.nodes.get(id)
    }

    /// The route to a partition that the caller has chosen.
    ///
    /// # Errors
    /// If the topic has no such partition.
    #[inline]
    pub fn route_to(&self, partition: i32) -> Result<Route, LookupError> {
        // A negative number becomes one beyond any count.
        match self.partitions.leaders().get(partition as u32 as usize) {
            Some(leadership) => Ok(Route::new(partition, leadership)),
            None => Err(self.why_no_route()),
        }
    }

    #[cold]
    pub(crate) fn why_no_route(&self) -> LookupError {
        match self.partition_count() {
            0 => LookupError::Unavailable(self.error().unwrap_or(ErrorCode::LEADER_NOT_AVAILABLE)),
            _ => LookupError::NoSuchPartition,
        }
    }

    /// `hash % partition_count`, exactly (Lemire, Kaser and Kurz, 2019); 0 without partitions.
    #[inline]
    pub(crate) fn partition_of_hash(&self, hash: u32) -> i32 {
        let fraction = self.reciprocal.wrapping_mul(hash.into());
        ((u128::from(fraction) * self.partition_count() as u128) >> 64) as i32
    }

    /// Marks the label once between two sweeps, so that most lookups needn't load it.
    #[inline(always)]
    pub(crate) fn mark_used_since(&self, sweeps: u32) {
        if self.marked_at.load(Ordering::Relaxed) != sweeps {
            self.label.mark_used();
            self.marked_at.store(sweeps, Ordering::Relaxed);
        }
    }

    pub(super) fn name_key(&self) -> &NameKey {
        &self.name_key
    }

    /// `key` must be of `name`.
    #[inline(always)]
    pub(super) fn is_named(&self, name: &str, key: &NameKey) -> bool {
        self.name_key.equals(key) && (key.covers_name() || self.name() == name)
    }

    #[inline]
    pub(crate) fn label(&self) -> &Arc<Label> {
        &self.label
    }

    pub(crate) fn head(&self) -> TopicHead {
        self.head
    }

    #[inline]
    pub(crate) fn arrays(&self) -> &Partitions {
        &self.partitions
    }

    pub(crate) fn nodes(&self) -> &Arc<Nodes> {
        &self.nodes
    }
}

impl fmt::Debug for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Topic")
            .field("name", &self.name())
            .field("id", &self.id())
            .field("error", &self.error())
            .field("partitions", &self.partition_count())
            .finish_non_exhaustive()
    }
}
