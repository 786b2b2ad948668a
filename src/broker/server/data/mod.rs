//! What a node with logs serves besides: records, groups and their offsets, and transactions.

mod coordinating;
mod describe_transactions;
mod features;
mod fetch;
mod fetch_sessions;
mod find_coordinator;
mod groups;
mod leader_epoch;
mod list_offsets;
mod offsets;
mod partition;
mod produce;
mod shards;
mod transacting;
mod transactions;

use std::ops::Range;
use std::sync::Arc;

use super::Server;
use super::call::{Call, Reaction};
use super::intercept::{Interceptor, run};
use crate::broker_side::controller::catalog::items;
use crate::broker_side::controller::configs::Settings;
use crate::broker_side::log::{Log, LogError, LogSettings, Logs};
use crate::sync::Mutex;
use crate::wire::messages::{self, Api};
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

/// The other nodes that write to the same logs.
pub(crate) trait Peers: Send + Sync {
    /// Whether another replica knows of a later leader than this one.
    fn know_successor(&self, partition: Partition<'_>) -> bool;

    /// `None` unless it is running.
    fn server(&self, id: NodeId) -> Option<Arc<Server>>;
}

impl Server {
    pub(crate) fn with_records(
        self,
        logs: Arc<Logs>,
        peers: Box<dyn Peers>,
        transaction_version: Arc<TransactionVersion>,
        interceptor: Arc<dyn Interceptor>,
    ) -> Self {
        let records = Some(RecordState {
            logs,
            peers,
            fetch_sessions: Default::default(),
            groups: Default::default(),
            transactions: Default::default(),
            transaction_version,
            producer_ids: Default::default(),
        });
        Self { records, interceptor: Some(interceptor), ..self }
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
    match api {
        Api::InitProducerId => run::<messages::init_producer_id::InitProducerIdRequest>(call).await,
        Api::Produce => run::<messages::produce::ProduceRequest>(call).await,
        Api::Fetch => run::<messages::fetch::FetchRequest>(call).await,
        Api::ListOffsets => run::<messages::list_offsets::ListOffsetsRequest>(call).await,
        Api::OffsetForLeaderEpoch => run::<messages::leader_epoch::OffsetForLeaderEpochRequest>(call).await,
        Api::FindCoordinator => run::<messages::find_coordinator::FindCoordinatorRequest>(call).await,
        Api::JoinGroup => run::<messages::membership::JoinGroupRequest>(call).await,
        Api::SyncGroup => run::<messages::membership::SyncGroupRequest>(call).await,
        Api::Heartbeat => run::<messages::membership::HeartbeatRequest>(call).await,
        Api::LeaveGroup => run::<messages::membership::LeaveGroupRequest>(call).await,
        Api::ConsumerGroupHeartbeat => {
            run::<messages::consumer_group::ConsumerGroupHeartbeatRequest>(call).await
        }
        Api::ConsumerGroupDescribe => {
            run::<messages::consumer_group::ConsumerGroupDescribeRequest>(call).await
        }
        Api::OffsetCommit => run::<messages::offsets::OffsetCommitRequest>(call).await,
        Api::OffsetFetch => run::<messages::offsets::OffsetFetchRequest>(call).await,
        Api::ListGroups => run::<messages::groups::ListGroupsRequest>(call).await,
        Api::DescribeGroups => run::<messages::groups::DescribeGroupsRequest>(call).await,
        Api::AddPartitionsToTxn => run::<messages::transactions::AddPartitionsToTxnRequest>(call).await,
        Api::AddOffsetsToTxn => run::<messages::transactions::AddOffsetsToTxnRequest>(call).await,
        Api::EndTxn => run::<messages::transactions::EndTxnRequest>(call).await,
        Api::TxnOffsetCommit => run::<messages::transactions::TxnOffsetCommitRequest>(call).await,
        Api::ListTransactions => run::<messages::describe_transactions::ListTransactionsRequest>(call).await,
        Api::DescribeTransactions => {
            run::<messages::describe_transactions::DescribeTransactionsRequest>(call).await
        }
        Api::DescribeProducers => {
            run::<messages::describe_transactions::DescribeProducersRequest>(call).await
        }
        _ => Err(call.unserved()),
    }
}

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
