//! Replaying the changes on the old snapshot gives the new one.

use kmeta::{Change, Cluster, NodeId};

use super::super::model::{Broker, Partition, Reply, Topic, code, ids};

pub fn assert_changes_lead_to(new: &Cluster, old: &Cluster) {
    let mut replayed = Reply::of(old);
    replayed.brokers.retain(|broker| broker.id >= 0);
    let mut expected = Reply::of(new);
    expected.brokers.retain(|broker| broker.id >= 0);
    for change in new.changes_since(old) {
        let before = replayed.clone();
        replay(&mut replayed, change);
        assert_ne!(before, replayed, "{change:?} changes nothing");
    }

    // No event tells of these: a controller that is still listed, a first topic id, and a topic
    // that never had partitions or is no longer tracked.
    if old.controller_id().is_some_and(|id| new.node(id).is_some()) {
        replayed.controller = expected.controller;
    }
    replayed.topics.retain(|topic| {
        !topic.partitions.is_empty() || expected.topics.iter().any(|kept| kept.name == topic.name)
    });
    let mut replayed = replayed.sorted();
    for (replayed, expected) in replayed.topics.iter_mut().zip(&expected.topics) {
        if replayed.id == 0 || expected.partitions.is_empty() {
            replayed.id = expected.id;
        }
    }
    assert_eq!(replayed, expected);
}

fn topic_in<'a>(reply: &'a mut Reply, topic: &kmeta::Topic) -> &'a mut Topic {
    if reply.topics.iter().all(|known| known.name != topic.name()) {
        reply.topics.push(Topic { name: topic.name().into(), ..Topic::default() });
    }
    reply.topics.iter_mut().find(|known| known.name == topic.name()).unwrap()
}

fn partition_in<'a>(reply: &'a mut Reply, partition: kmeta::Partition<'_>) -> &'a mut Partition {
    &mut topic_in(reply, partition.topic()).partitions[partition.id() as usize]
}

/// Replaces a value, which must be what the event says that it was.
fn step<T: PartialEq + std::fmt::Debug>(value: &mut T, from: T, to: T) {
    assert_eq!(std::mem::replace(value, to), from);
}

fn replay(reply: &mut Reply, change: Change<'_>) {
    let id = |id: Option<NodeId>| id.map_or(-1, NodeId::get);
    match change {
        Change::ClusterIdChanged { from, to, .. } => {
            step(&mut reply.cluster_id, from.map(Into::into), to.map(Into::into))
        }
        Change::BrokerAdded { broker, .. } => reply.brokers.push(Broker::of(broker)),
        Change::BrokerRemoved { broker, .. } => reply.brokers.retain(|known| *known != Broker::of(broker)),
        Change::BrokerMoved { from, to, .. } => {
            *reply.brokers.iter_mut().find(|known| **known == Broker::of(from)).unwrap() = Broker::of(to);
        }
        Change::ControllerChanged { from, to, .. } => step(&mut reply.controller, id(from), id(to)),
        Change::TopicAdded { topic, .. } | Change::TopicRecreated { to: topic, .. } => {
            let known = topic_in(reply, topic);
            *known = Topic { error: known.error, ..Topic::of(topic) };
        }
        Change::TopicRemoved { topic, .. } => topic_in(reply, topic).partitions.clear(),
        Change::TopicErrorChanged { topic, from, to, .. } => {
            step(&mut topic_in(reply, topic).error, code(from), code(to))
        }
        Change::PartitionsAdded { topic, from, to, .. } => {
            topic_in(reply, topic)
                .partitions
                .extend(topic.partitions().take(to).skip(from).map(Partition::of));
        }
        Change::PartitionsRemoved { topic, to, .. } => topic_in(reply, topic).partitions.truncate(to),
        Change::LeaderChanged { partition, from, to, .. } => {
            let known = partition_in(reply, partition);
            step(&mut known.leader, id(from), id(to));
            known.epoch = partition.leader_epoch().unwrap_or(-1);
        }
        Change::LeaderEpochChanged { partition, from, to, .. } => {
            step(&mut partition_in(reply, partition).epoch, from.unwrap_or(-1), to.unwrap_or(-1));
        }
        Change::IsrChanged { from, to, .. } => {
            step(&mut partition_in(reply, to).isr, ids(from.isr()), ids(to.isr()))
        }
        Change::ReplicasChanged { from, to, .. } => {
            let known = partition_in(reply, to);
            step(&mut known.replicas, ids(from.replicas()), ids(to.replicas()));
            step(&mut known.offline, ids(from.offline_replicas()), ids(to.offline_replicas()));
        }
        Change::PartitionErrorChanged { partition, from, to, .. } => {
            step(&mut partition_in(reply, partition).error, code(from), code(to));
        }
        other => panic!("this test doesn't know {other:?}"),
    }
}
