//! The JSON shapes that `describe` and `watch` share.

use std::io::{self, Write};

use kmeta::{Cluster, ErrorCode, Node, NodeId, NodeIds, Partition, Topic};
use serde_json::{Value, json};

use crate::text::is_unsafe;

pub fn write_line(out: &mut impl Write, value: &Value) -> io::Result<()> {
    write(out, value).and_then(|()| writeln!(out))
}

/// JSON itself would let DEL and the C1 controls through to a terminal.
pub fn write(out: &mut impl Write, value: &Value) -> io::Result<()> {
    let text = value.to_string();
    let mut written = 0;
    for (position, c) in text.char_indices().filter(|(_, c)| is_unsafe(*c)) {
        write!(out, "{}\\u{:04x}", &text[written..position], u32::from(c))?;
        written = position + c.len_utf8();
    }
    write!(out, "{}", &text[written..])
}

pub fn id(id: Option<NodeId>) -> i32 {
    id.map_or(-1, NodeId::get)
}

pub fn ids(ids: NodeIds<'_>) -> Vec<i32> {
    ids.map(NodeId::get).collect()
}

pub fn code(code: Option<ErrorCode>) -> i16 {
    code.map_or(0, ErrorCode::get)
}

pub fn topic_id(topic: &Topic) -> Option<String> {
    topic.id().map(|id| id.to_string())
}

pub fn broker(broker: &Node) -> Value {
    json!({"id": broker.id().get(), "host": broker.host(), "port": broker.port(), "rack": broker.rack()})
}

pub fn cluster(cluster: &Cluster, topics: &[&Topic], shows: impl Fn(&Partition<'_>) -> bool) -> Value {
    let topics = topics.iter().map(|topic| {
        json!({
            "name": topic.name(),
            "id": topic_id(topic),
            "error_code": code(topic.error()),
            "internal": topic.is_internal(),
            "partitions": topic.partitions().filter(&shows).map(partition).collect::<Value>(),
            "available": topic.available_partitions(),
        })
    });
    json!({
        "cluster_id": cluster.id(),
        "controller_id": id(cluster.controller_id()),
        "brokers": cluster.nodes().iter().map(broker).collect::<Value>(),
        "topics": topics.collect::<Value>(),
    })
}

fn partition(partition: Partition<'_>) -> Value {
    json!({
        "partition": partition.id(),
        "error_code": code(partition.error()),
        "leader": id(partition.leader_id()),
        "leader_epoch": partition.leader_epoch().unwrap_or(-1),
        "replicas": ids(partition.replicas()),
        "isr": ids(partition.isr()),
        "offline": ids(partition.offline_replicas()),
    })
}
