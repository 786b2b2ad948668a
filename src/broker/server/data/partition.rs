//! What the handlers of records share: finding a partition that this node leads.

use std::collections::BTreeSet;

use crate::acl::Operation;
use crate::broker_side::cache::View;
use crate::broker_side::log::{Log, LogError};
use crate::broker_side::server::LISTENER;
use crate::broker_side::server::call::Call;
use crate::wire::messages::{CurrentLeader, Endpoint};
use crate::{Cluster, ErrorCode, NodeId, Partition, Topic, TopicId};

/// Newer versions of a request have only the id, and older ones only the name.
fn find_topic<'a>(cluster: &'a Cluster, name: &str, id: Option<TopicId>) -> Result<&'a Topic, ErrorCode> {
    match id {
        Some(id) => cluster.topic_by_id(id).ok_or(ErrorCode::UNKNOWN_TOPIC_ID),
        None => cluster.topic(name).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
    }
}

pub(super) fn topic_name(cluster: &Cluster, name: &str, id: Option<TopicId>) -> String {
    find_topic(cluster, name, id).map_or(name, Topic::name).to_owned()
}

impl Call<'_> {
    /// The topic, if the client may do that to it. One who may not isn't told whether it exists.
    pub(super) fn topic_for<'t>(
        &self,
        operation: Operation,
        cluster: &'t Cluster,
        name: &str,
        id: Option<TopicId>,
    ) -> Result<&'t Topic, ErrorCode> {
        let found = find_topic(cluster, name, id);
        if found.is_ok() || id.is_none() {
            self.authorize_topic(operation, found.map_or(name, Topic::name))?;
        }
        found
    }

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

    /// Looks something up in the log of a partition that is [`led`](Self::led), given its leader epoch.
    pub(super) fn look_up<R>(
        &self,
        topic: Result<&Topic, ErrorCode>,
        number: i32,
        known_epoch: i32,
        look: impl FnOnce(&mut Log, i32) -> Result<R, LogError>,
    ) -> Result<R, ErrorCode> {
        let partition = self.led(topic, number, known_epoch)?;
        let epoch = partition.leader_epoch().unwrap_or(-1);
        self.server.with_log(partition, |log| look(log, epoch)).map_err(|failure| failure.code)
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
        let Some((leader, epoch)) = route.and_then(|route| route.leader_id().zip(route.leader_epoch()))
        else {
            return CurrentLeader::default();
        };
        self.0.insert(leader);
        CurrentLeader { id: leader.get(), epoch }
    }

    pub(super) fn endpoints(&self, view: &View) -> Vec<Endpoint> {
        self.0.iter().filter_map(|id| view.node(*id, LISTENER)).map(Endpoint::from).collect()
    }
}
