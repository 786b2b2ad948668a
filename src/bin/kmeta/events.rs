//! Changes, as JSON and as sentences.

use kmeta::{Change, Error, Node, NodeId, Partition};
use serde_json::{Value, json};

use crate::json::{broker, code, id, ids, topic_id};
use crate::text::{count, escaped, list, or_dash};

pub struct Event {
    pub json: Value,
    /// Safe for a terminal.
    pub text: String,
}

impl Event {
    pub fn new(name: &str, mut fields: Value, text: &str) -> Self {
        if let Some(fields) = fields.as_object_mut() {
            fields.shift_insert(0, "event".into(), name.into());
        }
        Self { json: fields, text: escaped(text) }
    }

    pub fn controller_changed(from: Option<NodeId>, to: Option<NodeId>) -> Self {
        let text = format!("controller {} -> {}", or_dash(from), or_dash(to));
        Self::new("controller_changed", json!({"from": id(from), "to": id(to)}), &text)
    }

    pub fn unreachable(error: &Error) -> Self {
        Self::new("unreachable", json!({"error": error.to_string()}), &format!("unreachable: {error}"))
    }

    pub fn recovered() -> Self {
        Self::new("recovered", json!({}), "recovered")
    }

    fn of_partition(name: &str, partition: Partition<'_>, [from, to]: [Value; 2], text: &str) -> Self {
        let (topic, id) = (partition.topic().name(), partition.id());
        Self::new(
            name,
            json!({"topic": topic, "partition": id, "from": from, "to": to}),
            &format!("{topic}/{id}: {text}"),
        )
    }
}

fn place(broker: &Node) -> String {
    broker.address() + &broker.rack().map(|rack| format!(" in rack {rack}")).unwrap_or_default()
}

impl From<Change<'_>> for Event {
    fn from(change: Change<'_>) -> Self {
        match change {
            Change::ClusterIdChanged { from, to, .. } => {
                let text = format!("cluster id {} -> {}", or_dash(from), or_dash(to));
                Self::new("cluster_id_changed", json!({"from": from, "to": to}), &text)
            }
            Change::BrokerAdded { broker: node, .. } => Self::new(
                "broker_added",
                broker(node),
                &format!("broker {} joined at {}", node.id(), place(node)),
            ),
            Change::BrokerRemoved { broker: node, .. } => {
                Self::new("broker_removed", broker(node), &format!("broker {} left", node.id()))
            }
            Change::BrokerMoved { from, to, .. } => Self::new(
                "broker_moved",
                broker(to),
                &format!("broker {} moved: {} -> {}", to.id(), place(from), place(to)),
            ),
            Change::ControllerChanged { from, to, .. } => Self::controller_changed(from, to),
            Change::TopicAdded { topic, .. } => {
                let fields = json!({"topic": topic.name(), "id": topic_id(topic), "partitions": topic.partition_count()});
                Self::new(
                    "topic_added",
                    fields,
                    &format!("{}: added, with {}", topic.name(), count(topic.partition_count(), "partition")),
                )
            }
            Change::TopicRemoved { topic, .. } => Self::new(
                "topic_removed",
                json!({"topic": topic.name()}),
                &format!("{}: removed", topic.name()),
            ),
            Change::TopicRecreated { from, to, .. } => {
                let fields = json!({"topic": to.name(), "from": topic_id(from), "to": topic_id(to), "partitions": to.partition_count()});
                Self::new(
                    "topic_recreated",
                    fields,
                    &format!("{}: recreated, with {}", to.name(), count(to.partition_count(), "partition")),
                )
            }
            Change::TopicErrorChanged { topic, from, to, .. } => {
                let text = format!("{}: error {} -> {}", topic.name(), or_dash(from), or_dash(to));
                Self::new(
                    "topic_error_changed",
                    json!({"topic": topic.name(), "from": code(from), "to": code(to)}),
                    &text,
                )
            }
            Change::PartitionsAdded { topic, from, to, .. }
            | Change::PartitionsRemoved { topic, from, to, .. } => {
                let name = if to > from { "partitions_added" } else { "partitions_removed" };
                Self::new(
                    name,
                    json!({"topic": topic.name(), "from": from, "to": to}),
                    &format!("{}: partitions {from} -> {to}", topic.name()),
                )
            }
            Change::LeaderChanged { partition, from, to, .. } => {
                let text = format!("leader {} -> {}", or_dash(from), or_dash(to));
                Self::of_partition(
                    "leader_changed",
                    partition,
                    [from, to].map(|leader| id(leader).into()),
                    &text,
                )
            }
            Change::LeaderEpochChanged { partition, from, to, .. } => {
                let text = format!("leader epoch {} -> {}", or_dash(from), or_dash(to));
                Self::of_partition(
                    "leader_epoch_changed",
                    partition,
                    [from, to].map(|epoch| epoch.unwrap_or(-1).into()),
                    &text,
                )
            }
            Change::IsrChanged { from, to, .. } => {
                let text = format!("isr {} -> {}", list(from.isr()), list(to.isr()));
                Self::of_partition("isr_changed", to, [from, to].map(|side| ids(side.isr()).into()), &text)
            }
            Change::ReplicasChanged { from, to, .. } => {
                let lists = |side: Partition<'_>| json!({"replicas": ids(side.replicas()), "offline": ids(side.offline_replicas())});
                let words = |side: Partition<'_>| {
                    format!("{} (offline {})", list(side.replicas()), list(side.offline_replicas()))
                };
                Self::of_partition(
                    "replicas_changed",
                    to,
                    [from, to].map(lists),
                    &format!("replicas {} -> {}", words(from), words(to)),
                )
            }
            Change::PartitionErrorChanged { partition, from, to, .. } => {
                let text = format!("error {} -> {}", or_dash(from), or_dash(to));
                Self::of_partition(
                    "partition_error_changed",
                    partition,
                    [from, to].map(|error| code(error).into()),
                    &text,
                )
            }
            other => Self::new("other", json!({"detail": format!("{other:?}")}), &format!("{other:?}")),
        }
    }
}
