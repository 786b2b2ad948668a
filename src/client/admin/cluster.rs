//! The cluster as a whole: its brokers and its features.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::Admin;
use super::requests::Status;
use crate::client::asking::QueryRequest;
use crate::client::engine::{Destination, Script};
use crate::wire::messages::api_versions::ApiVersionsRequest;
use crate::{Error, Node, NodeId};

/// From [`Admin::describe_cluster`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClusterDescription {
    id: Option<String>,
    controller_id: Option<NodeId>,
    brokers: Vec<Node>,
    features: BTreeMap<String, Feature>,
}

impl ClusterDescription {
    /// The cluster's id.
    pub fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    /// The broker that takes admin requests. A KRaft cluster names a random one.
    pub fn controller_id(&self) -> Option<NodeId> {
        self.controller_id
    }

    /// The live brokers, sorted by id.
    pub fn brokers(&self) -> &[Node] {
        &self.brokers
    }

    /// By name, such as `metadata.version` or `transaction.version`. There are none before Kafka 2.7.
    pub fn features(&self) -> &BTreeMap<String, Feature> {
        &self.features
    }
}

/// One of a cluster's features (KIP-584).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Feature {
    level: i16,
    supported: RangeInclusive<i16>,
}

impl Feature {
    /// The finalized level, at which the cluster runs. 0 is off.
    pub fn level(&self) -> i16 {
        self.level
    }

    /// The levels that the broker which answered could run at.
    pub fn supported(&self) -> RangeInclusive<i16> {
        self.supported.clone()
    }
}

/// # The cluster
impl Admin {
    twins! {
        /// Asks a broker, and not the snapshot.
        pub fn describe_cluster | describe_cluster_async(&self, timeout: Duration) -> Result<ClusterDescription, Error> {
            self.start(timeout, describe)
        }
    }
}

async fn describe(script: &Script) -> Result<ClusterDescription, Error> {
    let cluster =
        script.ask(QueryRequest { topics: Some(Vec::new()) }, Destination::AnyBroker).await?.body.cluster;
    let config = &script.context.config;
    let request = ApiVersionsRequest {
        software_name: config.client_software_name.as_ref().map_or(env!("CARGO_PKG_NAME"), |it| &it.0).into(),
        software_version: config
            .client_software_version
            .as_ref()
            .map_or(env!("CARGO_PKG_VERSION"), |it| &it.0)
            .into(),
        ..Default::default()
    };
    let versions = script.ask(request, Destination::AnyBroker).await?.body;
    Status(versions.error, None).about("the cluster's features")?;

    let supported = versions.supported_features.into_iter();
    let mut features =
        BTreeMap::from_iter(supported.map(|it| (it.name, Feature { level: 0, supported: it.min..=it.max })));
    for finalized in versions.finalized_features {
        let level = finalized.max_level;
        features.entry(finalized.name).or_insert(Feature { level, supported: level..=level }).level = level;
    }
    Ok(ClusterDescription {
        id: cluster.id().map(str::to_owned),
        controller_id: cluster.controller_id(),
        brokers: cluster.nodes().to_vec(),
        features,
    })
}
