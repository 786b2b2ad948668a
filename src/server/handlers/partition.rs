//! What the handlers of records share: finding a partition that this node leads.

use std::collections::BTreeSet;

use crate::broker::View;
use crate::controller::catalog::items;
use crate::controller::configs::Settings;
use crate::log::{Log, LogError, LogSettings};
use crate::server::dispatch::Call;
use crate::server::{LISTENER, RecordState, Server};
use crate::wire::messages::{CurrentLeader, Endpoint};
use crate::{Cluster, ErrorCode, NodeId, Partition, Topic, TopicId};

pub(crate) fn log_settings(settings: &Settings) -> LogSettings {
    let has_policy = |policy| items(settings.text("cleanup.policy")).any(|item| item == policy);
    let retention = |key| Some(settings.number(key)).filter(|limit| *limit >= 0 && has_policy("delete"));
    LogSettings {
        segment_bytes: settings.number("segment.bytes") as u64,
        segment_ms: settings.number("segment.ms"),
        index_bytes: settings.number("segment.index.bytes") as usize,
        index_interval: settings.number("index.interval.bytes") as usize,
        retention_bytes: retention("retention.bytes").map(|limit| limit as u64),
        retention_ms: retention("retention.ms"),
        max_batch_bytes: settings.number("max.message.bytes") as u64,
        compacted: has_policy("compact"),
        append_time: settings.text("message.timestamp.type") == "LogAppendTime",
    }
}

/// Newer versions of a request have only the id, and older ones only the name.
pub(super) fn find_topic<'a>(
    cluster: &'a Cluster,
    name: &str,
    id: Option<TopicId>,
) -> Result<&'a Topic, ErrorCode> {
    match id {
        Some(id) => cluster.topic_by_id(id).ok_or(ErrorCode::UNKNOWN_TOPIC_ID),
        None => cluster.topic(name).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
    }
}

pub(super) fn topic_name(cluster: &Cluster, name: &str, id: Option<TopicId>) -> String {
    find_topic(cluster, name, id).map_or(name, Topic::name).to_owned()
}

impl Call<'_> {
    /// The partition, if this node leads it in the epoch that the client knows. -1 stands for any.
    pub(super) fn led<'t>(
        &self,
        topic: Result<&'t Topic, ErrorCode>,
        number: i32,
        known_epoch: i32,
    ) -> Result<Partition<'t>, ErrorCode> {
        self.refusal.map_or(Ok(()), Err)?;
        let partition = topic?.partition(number).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
        let (us, epoch) = (NodeId::new(self.server.id), partition.leader_epoch().unwrap_or(-1));
        match known_epoch {
            _ if !partition.replicas().any(|id| id == us) => Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
            0.. if known_epoch < epoch => Err(ErrorCode::FENCED_LEADER_EPOCH),
            0.. if known_epoch > epoch => Err(ErrorCode::UNKNOWN_LEADER_EPOCH),
            _ if partition.leader_id() != Some(us) => Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
            _ => Ok(partition),
        }
    }
}

impl Server {
    pub(in crate::server) fn record_state(&self) -> &RecordState {
        self.records.as_ref().expect("a node without logs serves no request for records")
    }

    pub(in crate::server) fn with_log<R>(
        &self,
        partition: Partition<'_>,
        work: impl FnOnce(&mut Log) -> Result<R, LogError>,
    ) -> Result<R, LogError> {
        self.record_state().logs.with(partition.topic(), partition.id(), work)
    }
}

/// The leader hints of one response (KIP-951).
#[derive(Default)]
pub(super) struct Hints(BTreeSet<NodeId>);

impl Hints {
    /// The leader to name beside this error, if any.
    pub(super) fn beside(
        &mut self,
        error: ErrorCode,
        topic: Result<&Topic, ErrorCode>,
        number: i32,
    ) -> CurrentLeader {
        let is_hinted = [ErrorCode::NOT_LEADER_OR_FOLLOWER, ErrorCode::FENCED_LEADER_EPOCH].contains(&error);
        let route = topic.ok().filter(|_| is_hinted).and_then(|topic| topic.route_to(number).ok());
        let Some((leader, epoch)) = route.and_then(|route| route.leader().zip(route.leader_epoch())) else {
            return CurrentLeader::default();
        };
        self.0.insert(leader);
        CurrentLeader { id: leader.get(), epoch }
    }

    pub(super) fn endpoints(&self, view: &View) -> Vec<Endpoint> {
        self.0.iter().filter_map(|id| view.node(*id, LISTENER)).map(Endpoint::from).collect()
    }
}
