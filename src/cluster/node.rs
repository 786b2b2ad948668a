//! Brokers, and finding one by id.

use std::fmt;
use std::sync::Arc;

use ahash::AHashMap;

use super::{Leaders, NodeId};

/// A broker, or a seed that hasn't answered yet.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    id: NodeId,
    port: u16,
    host: Arc<str>,
    rack: Option<Arc<str>>,
}

impl Node {
    /// A broker as a leader hint describes it.
    pub fn new(id: NodeId, host: &str, port: u16, rack: Option<&str>) -> Self {
        Self { id, port, host: host.into(), rack: rack.map(Arc::from) }
    }

    /// The broker's id; negative for a seed.
    #[inline]
    pub fn id(&self) -> NodeId {
        self.id
    }

    /// The advertised host name or IP address, without brackets.
    #[inline]
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The advertised port.
    #[inline]
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The broker's rack, if it has one.
    #[inline]
    pub fn rack(&self) -> Option<&str> {
        self.rack.as_deref()
    }

    /// `host:port`, with brackets around an IPv6 address.
    pub fn address(&self) -> String {
        if self.host.contains(':') && !self.host.starts_with('[') {
            format!("[{}]:{}", self.host, self.port)
        } else {
            format!("{}:{}", self.host, self.port)
        }
    }

    /// Whether this is an entry of the bootstrap list, and not a broker learned from the cluster.
    pub fn is_seed(&self) -> bool {
        self.id.get() < 0
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The host comes from a broker, and this text ends up in logs.
        let address = self.address();
        if self.is_seed() {
            write!(f, "seed {}", address.escape_debug())
        } else {
            write!(f, "broker {} at {}", self.id, address.escape_debug())
        }
    }
}

/// Ids this close above the lowest are found by position; the others through a hash map.
const DENSE_SPAN: usize = 1024;
const ABSENT: u32 = u32::MAX;

/// A set of brokers, sorted by id.
#[derive(Debug, Default)]
pub(crate) struct Nodes {
    sorted: Box<[Node]>,
    lowest_id: i32,
    dense: Box<[u32]>,
    sparse: AHashMap<NodeId, u32>,
}

impl Nodes {
    /// Of several nodes with one id, the first is kept.
    pub(crate) fn new(mut nodes: Vec<Node>) -> Self {
        nodes.sort_by_key(Node::id);
        nodes.dedup_by_key(|node| node.id);
        let lowest_id = nodes.first().map_or(0, |node| node.id.get());
        let (mut dense, mut sparse) = (Vec::new(), AHashMap::new());
        for (position, node) in (0..).zip(&nodes) {
            let offset = node.id.get().abs_diff(lowest_id) as usize;
            if offset < DENSE_SPAN {
                dense.resize(offset, ABSENT);
                dense.push(position);
            } else {
                sparse.insert(node.id, position);
            }
        }
        Self { sorted: nodes.into(), lowest_id, dense: dense.into(), sparse }
    }

    /// Seeds get the ids -1, -2 and so on, in their order.
    pub(crate) fn seeds(addresses: &[(&str, u16)]) -> Self {
        let ids = (1..).map(|count: i32| NodeId::new(-count));
        Self::new(ids.zip(addresses).map(|(id, (host, port))| Node::new(id, host, *port, None)).collect())
    }

    #[inline]
    pub(crate) fn all(&self) -> &[Node] {
        &self.sorted
    }

    #[inline]
    pub(crate) fn get(&self, id: NodeId) -> Option<&Node> {
        self.sorted.get(self.position(id) as usize)
    }

    #[inline]
    pub(crate) fn contains(&self, id: NodeId) -> bool {
        self.position(id) != ABSENT
    }

    /// Brokers are usually numbered without gaps, and then this is one range check that vectorizes.
    #[inline]
    pub(super) fn contains_all(&self, leaders: &Leaders) -> bool {
        if self.sparse.is_empty() && self.dense.len() == self.sorted.len() {
            leaders.are_all_within(self.lowest_id, self.dense.len() as u32)
        } else {
            leaders.iter().all(|entry| self.contains(NodeId::new(entry.leader)))
        }
    }

    #[inline]
    fn position(&self, id: NodeId) -> u32 {
        match self.dense.get(id.get().wrapping_sub(self.lowest_id) as u32 as usize) {
            Some(position) => *position,
            None => self.sparse_position(id),
        }
    }

    #[inline(never)]
    fn sparse_position(&self, id: NodeId) -> u32 {
        self.sparse.get(&id).copied().unwrap_or(ABSENT)
    }
}
