//! The paths and the JSON of Kafka's nodes in ZooKeeper.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::store::Znode;
use crate::wire::update_metadata::SECURITY_PROTOCOLS;
use crate::{Node, NodeId, TopicId};

pub(crate) const CONTROLLER: &str = "/controller";
pub(crate) const CONTROLLER_EPOCH: &str = "/controller_epoch";
pub(crate) const CLUSTER_ID: &str = "/cluster/id";
pub(crate) const BROKERS: &str = "/brokers/ids";
pub(crate) const BROKER_SEQUENCE: &str = "/brokers/seqid";
pub(crate) const TOPICS: &str = "/brokers/topics";
pub(crate) const DELETIONS: &str = "/admin/delete_topics";
pub(crate) const PREFERRED_ELECTION: &str = "/admin/preferred_replica_election";
pub(crate) const ISR_CHANGES: &str = "/isr_change_notification";
pub(crate) const CONFIG_CHANGES: &str = "/config/changes";
pub(crate) const PRODUCER_IDS: &str = "/latest_producer_id_block";

/// The folders whose children the store numbers.
pub(crate) const SEQUENTIAL_FOLDERS: &[&str] = &[ISR_CHANGES, CONFIG_CHANGES];

/// Made at startup, in this order.
pub(crate) const FOLDERS: [&str; 18] = [
    "/brokers",
    BROKERS,
    TOPICS,
    BROKER_SEQUENCE,
    "/config",
    CONFIG_CHANGES,
    "/config/topics",
    "/config/clients",
    "/config/users",
    "/config/brokers",
    "/config/ips",
    "/admin",
    DELETIONS,
    ISR_CHANGES,
    "/log_dir_event_notification",
    PRODUCER_IDS,
    "/consumers",
    "/cluster",
];

pub(crate) fn child(folder: &str, name: impl std::fmt::Display) -> String {
    format!("{folder}/{name}")
}

pub(crate) fn partitions_path(topic: &str) -> String {
    format!("{TOPICS}/{topic}/partitions")
}

pub(crate) fn state_path(topic: &str, partition: usize) -> String {
    format!("{TOPICS}/{topic}/partitions/{partition}/state")
}

pub(crate) trait Stored: Sized {
    fn decode(node: &Znode) -> Result<Self, String>;

    /// A node that can't be read is reported, and treated as missing.
    fn from_node(path: &str, node: Option<&Znode>) -> Option<Self> {
        Self::decode(node?)
            .inspect_err(|problem| tracing::warn!(?path, "skipping a malformed node: {problem}"))
            .ok()
    }
}

/// serde's own messages quote values, which may be secrets.
fn parse<T: DeserializeOwned>(node: &Znode) -> Result<T, String> {
    serde_json::from_slice(&node.data).map_err(|error| match error.classify() {
        serde_json::error::Category::Data => {
            format!("a field is missing or wrong, by column {}", error.column())
        }
        _ => format!("it is not JSON, from column {}", error.column()),
    })
}

pub(crate) struct ClusterId(pub(crate) String);

impl ClusterId {
    pub(crate) fn encode(&self) -> String {
        json!({"version": "1", "id": self.0}).to_string()
    }
}

impl Stored for ClusterId {
    fn decode(node: &Znode) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Json {
            id: String,
        }
        parse(node).map(|Json { id }| Self(id))
    }
}

/// Who holds [`CONTROLLER`].
#[derive(Deserialize)]
pub(crate) struct Claim {
    pub(crate) brokerid: i32,
}

impl Claim {
    pub(crate) fn encode(&self, now_ms: i64) -> String {
        json!({"version": 2, "brokerid": self.brokerid, "timestamp": now_ms.to_string(), "kraftControllerEpoch": -1}).to_string()
    }
}

impl Stored for Claim {
    fn decode(node: &Znode) -> Result<Self, String> {
        parse(node)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Endpoint {
    pub(crate) listener: String,
    /// An index into [`SECURITY_PROTOCOLS`].
    pub(crate) protocol: i16,
    pub(crate) host: String,
    pub(crate) port: u16,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Registration {
    pub(crate) endpoints: Vec<Endpoint>,
    pub(crate) rack: Option<String>,
    /// The transaction that registered it, so each life of a broker has a higher one.
    pub(crate) epoch: i64,
}

impl Registration {
    /// With one plaintext listener.
    pub(crate) fn new(listener: &str, host: &str, port: u16, rack: Option<String>) -> Self {
        Self {
            endpoints: vec![Endpoint { listener: listener.into(), protocol: 0, host: host.into(), port }],
            rack,
            epoch: -1,
        }
    }

    pub(crate) fn encode(&self, now_ms: i64) -> String {
        let address =
            |endpoint: &Endpoint| Node::new(NodeId::new(0), &endpoint.host, endpoint.port, None).address();
        let endpoints =
            self.endpoints.iter().map(|endpoint| format!("{}://{}", endpoint.listener, address(endpoint)));
        let protocols = self
            .endpoints
            .iter()
            .map(|endpoint| (&endpoint.listener, SECURITY_PROTOCOLS[endpoint.protocol as usize]));
        let plaintext = self.endpoints.iter().find(|endpoint| endpoint.protocol == 0);
        let mut json = json!({
            "version": 5,
            "endpoints": endpoints.collect::<Vec<_>>(),
            "listener_security_protocol_map": protocols.collect::<BTreeMap<_, _>>(),
            "host": plaintext.map(|endpoint| &endpoint.host),
            "port": plaintext.map_or(-1, |endpoint| i32::from(endpoint.port)),
            "jmx_port": -1,
            "timestamp": now_ms.to_string(),
            "features": {},
        });
        if let Some(rack) = &self.rack {
            json["rack"] = json!(rack);
        }
        json.to_string()
    }
}

impl Stored for Registration {
    fn decode(node: &Znode) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Json {
            endpoints: Vec<String>,
            #[serde(default)]
            listener_security_protocol_map: BTreeMap<String, String>,
            rack: Option<String>,
        }
        let Json { endpoints, listener_security_protocol_map: protocols, rack } = parse(node)?;
        let endpoint = |text: &String| {
            let (listener, address) = text.split_once("://")?;
            let (host, port) = address.rsplit_once(':')?;
            let protocol = protocols.get(listener).map_or(listener, String::as_str);
            let protocol = SECURITY_PROTOCOLS.iter().position(|known| *known == protocol)? as i16;
            Some(Endpoint {
                listener: listener.into(),
                protocol,
                host: host.trim_matches(['[', ']']).into(),
                port: port.parse().ok()?,
            })
        };
        let endpoints: Option<Vec<_>> = endpoints.iter().map(endpoint).collect();
        let endpoints = endpoints
            .filter(|endpoints| !endpoints.is_empty())
            .ok_or("its endpoints are missing or malformed")?;
        Ok(Self { endpoints, rack, epoch: node.created_in })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Assignment {
    pub(crate) id: Option<TopicId>,
    /// Each partition's replicas, the preferred leader first.
    pub(crate) replicas: Vec<Vec<i32>>,
}

impl Assignment {
    pub(crate) fn encode(&self) -> String {
        let partitions: BTreeMap<_, _> = self.replicas.iter().enumerate().collect();
        let mut json =
            json!({"version": 3, "partitions": partitions, "adding_replicas": {}, "removing_replicas": {}});
        if let Some(id) = self.id {
            json["topic_id"] = json!(id.to_string());
        }
        json.to_string()
    }
}

impl Stored for Assignment {
    fn decode(node: &Znode) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Json {
            topic_id: Option<String>,
            partitions: BTreeMap<usize, Vec<i32>>,
        }
        let Json { topic_id, partitions } = parse(node)?;
        let id = topic_id.map(|text| TopicId::parse(&text).ok_or("its topic id is malformed")).transpose()?;
        if partitions.last_key_value().is_none_or(|(last, _)| *last != partitions.len() - 1) {
            return Err("it has no partitions, or their numbers have a gap".into());
        }
        if partitions.values().any(|replicas| replicas.is_empty() || replicas.iter().any(|id| *id < 0)) {
            return Err("a partition has no replicas, or a negative one".into());
        }
        if partitions.values().any(|replicas| BTreeSet::from_iter(replicas).len() < replicas.len()) {
            return Err("a partition has the same replica twice".into());
        }
        Ok(Self { id, replicas: partitions.into_values().collect() })
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct PartitionState {
    pub(crate) leader: i32,
    pub(crate) leader_epoch: i32,
    pub(crate) controller_epoch: i32,
    pub(crate) isr: Vec<i32>,
    /// 1 from an unclean election until the leader has recovered.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) leader_recovery_state: u8,
}

fn is_zero(value: &u8) -> bool {
    *value == 0
}

impl PartitionState {
    pub(crate) fn encode(&self) -> Vec<u8> {
        #[derive(Serialize)]
        struct Json<'a> {
            version: i32,
            #[serde(flatten)]
            state: &'a PartitionState,
        }
        serde_json::to_vec(&Json { version: 1, state: self }).expect("numbers can be written")
    }
}

impl Stored for PartitionState {
    fn decode(node: &Znode) -> Result<Self, String> {
        let state: Self = parse(node)?;
        // A leader of -2 would delete the partition from every cache.
        if state.leader < -1 || state.leader_epoch == i32::MAX {
            Err("its leader or epoch is out of range".into())
        } else {
            Ok(state)
        }
    }
}

/// The content of an ISR notification, and of a request for preferred elections.
#[derive(Deserialize)]
pub(crate) struct PartitionList {
    pub(crate) partitions: Vec<ListedPartition>,
}

#[derive(Deserialize)]
pub(crate) struct ListedPartition {
    pub(crate) topic: String,
    pub(crate) partition: usize,
}

impl Stored for PartitionList {
    fn decode(node: &Znode) -> Result<Self, String> {
        parse(node)
    }
}

/// All the overrides of one topic or broker. It has no `Debug`, as values may be secrets.
#[derive(Clone, Default, PartialEq, Deserialize)]
pub(crate) struct Overrides {
    pub(crate) config: BTreeMap<String, String>,
}

impl Overrides {
    pub(crate) fn encode(&self) -> String {
        json!({"version": 1, "config": self.config}).to_string()
    }
}

impl Stored for Overrides {
    fn decode(node: &Znode) -> Result<Self, String> {
        parse(node)
    }
}

/// Whose overrides have changed.
pub(crate) struct ConfigChange {
    pub(crate) kind: String,
    pub(crate) name: String,
}

impl ConfigChange {
    pub(crate) fn encode(&self) -> String {
        json!({"version": 2, "entity_path": format!("{}/{}", self.kind, self.name)}).to_string()
    }
}

impl Stored for ConfigChange {
    fn decode(node: &Znode) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Json {
            version: i32,
            entity_path: Option<String>,
            entity_type: Option<String>,
            entity_name: Option<String>,
        }
        let json: Json = parse(node)?;
        let (entity, kinds) = match json.version {
            1 => (json.entity_type.as_deref().zip(json.entity_name.as_deref()), &["topics", "clients"][..]),
            2 => (
                json.entity_path.as_deref().and_then(|path| path.split_once('/')),
                &["topics", "clients", "users", "brokers", "ips"][..],
            ),
            version => return Err(format!("its version {version} is unknown")),
        };
        let (kind, name) =
            entity.filter(|(kind, _)| kinds.contains(kind)).ok_or("it names no entity of a known type")?;
        Ok(Self { kind: kind.into(), name: name.into() })
    }
}

/// The last producer id that was given to a broker.
pub(crate) struct ProducerIdBlock {
    pub(crate) last: i64,
}

impl ProducerIdBlock {
    pub(crate) fn encode(broker: i32, ids: &std::ops::Range<i64>) -> String {
        json!({"version": 1, "broker": broker, "block_start": ids.start.to_string(), "block_end": (ids.end - 1).to_string()}).to_string()
    }
}

impl Stored for ProducerIdBlock {
    fn decode(node: &Znode) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Json {
            block_end: String,
        }
        if node.data.is_empty() {
            return Ok(Self { last: -1 });
        }
        let last =
            parse::<Json>(node)?.block_end.parse().ok().filter(|last| (0..i64::MAX / 2).contains(last));
        last.map(|last| Self { last }).ok_or_else(|| "its block_end is out of range".into())
    }
}
