//! Asking one broker directly, past the merge rules: for tools that show what a broker says.

use bytes::Bytes;

use crate::{Cluster, Node};

/// What to ask in [`Client::query`](crate::Client::query), and whom.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Query {
    pub(super) topics: Option<Vec<String>>,
    pub(super) broker: Option<Node>,
}

impl Query {
    /// Asks for all topics, from the first seed or known broker that answers.
    pub fn new() -> Self {
        Self::default()
    }

    /// Asks for these topics only. It never creates one.
    pub fn topics(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let mut names: Vec<String> = names.into_iter().map(Into::into).collect();
        names.sort_unstable();
        names.dedup();
        Self { topics: Some(names), ..self }
    }

    /// Asks this broker, once.
    pub fn broker(self, broker: Node) -> Self {
        Self { broker: Some(broker), ..self }
    }
}

/// One broker's answer to a [`Query`].
#[derive(Debug)]
pub struct QueryResponse {
    pub(super) cluster: Cluster,
    pub(super) broker: Node,
    pub(super) api_version: i16,
    pub(super) body: Bytes,
}

impl QueryResponse {
    /// The answer, as [`Cluster::decode`] reads it.
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// Who answered. It is a [seed](Node::is_seed) if no listed broker advertises the seed's address.
    pub fn broker(&self) -> &Node {
        &self.broker
    }

    /// The version of Metadata that was used.
    pub fn api_version(&self) -> i16 {
        self.api_version
    }

    /// The response's body, as [`Cluster::decode`] takes it. Before v4 it has all topics, whichever were asked for.
    pub fn body(&self) -> &[u8] {
        &self.body
    }
}
