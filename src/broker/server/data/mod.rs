//! What a node with logs serves besides: records, groups and their offsets, and transactions.

mod acls;
mod coordinating;
mod delete_groups;
mod delete_records;
mod describe_transactions;
mod features;
mod fetch;
mod fetch_sessions;
mod find_coordinator;
mod groups;
mod leader_epoch;
mod list_offsets;
mod listings;
mod log_dirs;
mod offsets;
mod partition;
mod produce;
mod reassignments;
mod shards;
mod transacting;
mod transactions;

use std::ops::Range;
use std::sync::Arc;

use super::authorizer::Authorizer;
use super::call::{Call, Reaction};
use super::intercept::{Interceptor, run};
use super::security::Security;
use super::unserved::Explanations;
use super::{LISTENER, Server};
use crate::broker_side::controller::catalog::items;
use crate::broker_side::controller::configs::Settings;
use crate::broker_side::log::{CleanerSettings, Log, LogError, LogSettings, Logs};
use crate::sync::Mutex;
use crate::wire::messages::{self, Api, Request};
use crate::{Error, NodeId, Partition};
pub(crate) use features::{NEWEST_TRANSACTION_VERSION, TransactionVersion};

pub(super) struct RecordState {
    logs: Arc<Logs>,
    peers: Box<dyn Peers>,
    fetch_sessions: fetch_sessions::FetchSessions,
    groups: coordinating::Groups,
    transactions: transacting::Coordination,
    transaction_version: Arc<TransactionVersion>,
    producer_ids: Mutex<Range<i64>>,
}

/// What all nodes of an embedded cluster have in common.
#[derive(Clone)]
pub(crate) struct Common {
    pub(crate) logs: Arc<Logs>,
    pub(crate) transaction_version: Arc<TransactionVersion>,
    pub(crate) interceptor: Arc<dyn Interceptor>,
    pub(crate) authorizer: Arc<Authorizer>,
    pub(crate) security: Arc<Security>,
    pub(crate) explanations: Arc<Explanations>,
}

/// The other nodes that write to the same logs.
pub(crate) trait Peers: Send + Sync {
    /// Whether another replica knows of a later leader than this one.
    fn know_successor(&self, partition: Partition<'_>) -> bool;

    /// `None` unless it is running.
    fn server(&self, id: NodeId) -> Option<Arc<Server>>;
}

impl Server {
    pub(crate) fn with_records(mut self, common: Common, peers: Box<dyn Peers>) -> Self {
        let Common { logs, transaction_version, interceptor, authorizer, security, explanations } = common;
        for key in ["advertised.listeners", "listeners"] {
            self.identity.entry(key).and_modify(|it| *it = it.replacen(LISTENER, security.protocol(), 1));
        }
        self.identity.insert("log.dirs", logs.folder().display().to_string());
        let records = Some(RecordState {
            logs,
            peers,
            fetch_sessions: Default::default(),
            groups: Default::default(),
            transactions: Default::default(),
            transaction_version,
            producer_ids: Default::default(),
        });
        Self { records, interceptor: Some(interceptor), authorizer, security, explanations, ..self }
    }

    /// `None` unless it runs in this process.
    pub(super) fn peer(&self, id: i32) -> Option<Arc<Self>> {
        self.records.as_ref()?.peers.server(id.into())
    }

    pub(super) fn has_records(&self) -> bool {
        self.records.is_some()
    }

    fn record_state(&self) -> &RecordState {
        self.records.as_ref().expect("a node without logs serves no request for records")
    }

    fn with_log<R>(
        &self,
        partition: Partition<'_>,
        work: impl FnOnce(&mut Log) -> Result<R, LogError>,
    ) -> Result<R, LogError> {
        self.record_state().logs.with(partition.topic(), partition.id(), work)
    }
}

pub(super) async fn dispatch(api: Api, call: Call<'_>) -> Result<Reaction, Error> {
    macro_rules! run_one_of {
        ($($request:ty,)*) => {
            match api {
                $(<$request>::API => run::<$request>(call).await,)*
                _ => Ok(call.unserved()),
            }
        };
    }
    run_one_of! {
        messages::init_producer_id::InitProducerIdRequest,
        messages::produce::ProduceRequest,
        messages::fetch::FetchRequest,
        messages::list_offsets::ListOffsetsRequest,
        messages::leader_epoch::OffsetForLeaderEpochRequest,
        messages::delete_records::DeleteRecordsRequest,
        messages::find_coordinator::FindCoordinatorRequest,
        messages::membership::JoinGroupRequest,
        messages::membership::SyncGroupRequest,
        messages::membership::HeartbeatRequest,
        messages::membership::LeaveGroupRequest,
        messages::consumer_group::ConsumerGroupHeartbeatRequest,
        messages::consumer_group::ConsumerGroupDescribeRequest,
        messages::offsets::OffsetCommitRequest,
        messages::offsets::OffsetFetchRequest,
        messages::offsets::OffsetDeleteRequest,
        messages::groups::ListGroupsRequest,
        messages::groups::DescribeGroupsRequest,
        messages::groups::DeleteGroupsRequest,
        messages::transactions::AddPartitionsToTxnRequest,
        messages::transactions::AddOffsetsToTxnRequest,
        messages::transactions::EndTxnRequest,
        messages::transactions::TxnOffsetCommitRequest,
        messages::describe_transactions::ListTransactionsRequest,
        messages::describe_transactions::DescribeTransactionsRequest,
        messages::describe_transactions::DescribeProducersRequest,
        messages::login::SaslHandshakeRequest,
        messages::login::SaslAuthenticateRequest,
        messages::acls::CreateAclsRequest,
        messages::acls::DescribeAclsRequest,
        messages::acls::DeleteAclsRequest,
        messages::log_dirs::DescribeLogDirsRequest,
        messages::log_dirs::AlterReplicaLogDirsRequest,
        messages::reassignments::AlterPartitionReassignmentsRequest,
        messages::reassignments::ListPartitionReassignmentsRequest,
        messages::describe_topic_partitions::DescribeTopicPartitionsRequest,
        messages::configs::ListConfigResourcesRequest,
    }
}

fn has_policy(settings: &Settings, policy: &str) -> bool {
    items(settings.text("cleanup.policy")).any(|item| item == policy)
}

/// `None` unless the topic is compacted.
pub(crate) fn cleaner_settings(settings: &Settings) -> Option<CleanerSettings> {
    has_policy(settings, "compact").then(|| CleanerSettings {
        delete_retention_ms: settings.number("delete.retention.ms"),
        min_lag_ms: settings.number("min.compaction.lag.ms"),
        max_lag_ms: settings.number("max.compaction.lag.ms"),
        min_dirty_ratio: settings.text("min.cleanable.dirty.ratio").parse().unwrap_or_default(),
        index_interval: settings.number("index.interval.bytes") as usize,
    })
}

pub(crate) fn log_settings(settings: &Settings) -> LogSettings {
    let retention =
        |key| Some(settings.number(key)).filter(|limit| *limit >= 0 && has_policy(settings, "delete"));
    LogSettings {
        segment_bytes: settings.number("segment.bytes") as u64,
        segment_ms: settings.number("segment.ms"),
        index_bytes: settings.number("segment.index.bytes") as usize,
        index_interval: settings.number("index.interval.bytes") as usize,
        retention_bytes: retention("retention.bytes").map(|limit| limit as u64),
        retention_ms: retention("retention.ms"),
        max_batch_bytes: settings.number("max.message.bytes") as u64,
        compacted: has_policy(settings, "compact"),
        append_time: settings.text("message.timestamp.type") == "LogAppendTime",
    }
}
