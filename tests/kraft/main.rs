//! The KRaft metadata log, from logs that the tests write. `tests/kafka` has Kafka's own.

#[path = "../support/mod.rs"]
mod support;

mod commands;
mod controller;
mod encoding;
mod files;
mod observer;
mod replay;

use kmeta::{Metadata, NodeIds};

/// Each partition as leader/epoch replicas ISR offline, such as `1/0 123 12 3`, and then any error's code.
fn shown(metadata: &Metadata, topic: &str) -> String {
    let snapshot = metadata.snapshot();
    let Some(topic) = snapshot.topic(topic) else { return "absent".into() };
    let list = |ids: NodeIds<'_>| String::from_iter(ids.map(|id| id.to_string()));
    let partitions = topic.partitions().map(|it| {
        let leadership =
            format!("{}/{}", it.leader_id().map_or(-1, |id| id.get()), it.leader_epoch().unwrap());
        let error = it.error().map(|code| format!("!{}", code.get())).unwrap_or_default();
        let mut fields =
            vec![leadership, list(it.replicas()), list(it.isr()), list(it.offline_replicas()), error];
        fields.retain(|field| !field.is_empty());
        fields.join(" ")
    });
    Vec::from_iter(partitions.chain(topic.error().map(|code| format!("!{}", code.get())))).join(", ")
}

/// What `Log::usual` makes of "t".
const USUAL: &str = "1/0 123 123, 2/0 231 231";
