//! Waits until a change of topics shows: at the brokers, and then in the client's own snapshot.

use std::collections::BTreeMap;
use std::time::Duration;

use super::outcomes::Results;
use crate::client::asking::QueryRequest;
use crate::client::engine::{Destination, Script, join_all};
use crate::{Cluster, Error, ErrorCode, ErrorKind, Node, NodeId, TopicId};

/// A broker that lags or is silent for longer than this must not hold up the call.
const BROKER_PATIENCE: Duration = Duration::from_secs(2);

/// What a change has led to. The ids tell a topic from an earlier or later one of its name, where brokers have ids.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Expected {
    Topic(Option<TopicId>),
    Partitions(i32),
    Gone(Option<TopicId>),
}

impl Expected {
    fn is_shown(self, name: &str, cluster: &Cluster) -> bool {
        let topic = cluster.topic(name);
        // The right to create a topic doesn't include the right to see it.
        if topic.is_some_and(|topic| topic.error() == Some(ErrorCode::TOPIC_AUTHORIZATION_FAILED)) {
            return true;
        }
        let topic = topic.filter(|topic| topic.partition_count() > 0);
        let is_other =
            |id: Option<TopicId>| topic.and_then(|topic| topic.id()).zip(id).is_some_and(|(a, b)| a != b);
        match self {
            Self::Topic(id) => topic.is_some_and(|topic| topic.error().is_none()) && !is_other(id),
            Self::Partitions(count) => topic.is_some_and(|topic| topic.partition(count - 1).is_some()),
            Self::Gone(id) => topic.is_none() || is_other(id),
        }
    }
}

type Changes = BTreeMap<String, Expected>;

/// A change that doesn't show in time gets an error.
pub(super) async fn await_shown<T>(script: &Script, results: &mut Results<String, (Expected, T)>) {
    let changed = results.iter().filter_map(|(name, result)| Some((name.clone(), result.as_ref().ok()?.0)));
    let mut changes = Changes::from_iter(changed);
    if changes.is_empty() {
        return;
    }
    // Otherwise the next refresh, or the first request to a leader, could go back on it.
    let briefly = script.within(BROKER_PATIENCE.min(script.time_left().await / 2)).await;
    let cluster = script.context.metadata.snapshot();
    let lagging =
        join_all(cluster.nodes().iter().map(|broker| await_broker(&briefly, broker, &changes))).await;
    let lagging: Vec<_> = lagging.into_iter().flatten().collect();

    if let Err(cause) = await_snapshot(script, &mut changes, &lagging).await {
        for name in changes.into_keys() {
            let message =
                format!("topic {name:?} was changed, but the client's snapshot doesn't show it: {cause}");
            results.insert(name, Err(Error::new(cause.kind(), message)));
        }
    }
}

/// Gives the broker's id if it doesn't show the changes in time.
async fn await_broker(script: &Script, broker: &Node, changes: &Changes) -> Option<NodeId> {
    for failures in 0.. {
        let request = QueryRequest { topics: Some(changes.keys().cloned().collect()) };
        let Ok(response) = script.ask(request, Destination::Broker(broker.clone())).await else { break };
        if changes.iter().all(|(name, expected)| expected.is_shown(name, &response.body.cluster)) {
            return None;
        }
        if !script.back_off(failures).await {
            break;
        }
    }
    Some(broker.id())
}

/// Leaves the changes that it still waits for.
async fn await_snapshot(script: &Script, changes: &mut Changes, lagging: &[NodeId]) -> Result<(), Error> {
    let metadata = &script.context.metadata;
    let is_gone = |expected: &Expected| matches!(expected, Expected::Gone(_));
    let present = changes.iter().filter(|(_, expected)| !is_gone(expected));
    let _tracked: Vec<_> = present.map(|(name, _)| metadata.track(name)).collect::<Result<_, _>>()?;
    for failures in 0.. {
        for (name, _) in changes.iter().filter(|(_, expected)| is_gone(expected)) {
            metadata.note_deletion(name);
        }
        metadata.note_lagging(lagging);
        let cluster = script.refresh().await?;
        changes.retain(|name, expected| !expected.is_shown(name, &cluster));
        if changes.is_empty() {
            break;
        }
        if !script.back_off(failures).await {
            return Err(Error::new(ErrorKind::TimedOut, "the brokers still answer as before"));
        }
    }
    Ok(())
}
