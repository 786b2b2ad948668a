//! The table of the requests that the client sends. A node has a table of its own.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::errors::{self, Remedy};
use super::request::{Channel, Decoded, Request, Sent};
use crate::time::from_millis;
use crate::wire::messages::{
    self, Api, Outcome, acls, api_versions, configs, consumer_group, delete_records, describe_cluster,
    describe_transactions, elect_leaders, fetch, fetch_snapshot, find_coordinator, groups, init_producer_id,
    leader_epoch, list_offsets, membership, offsets, produce, read_response, reassignments, topics,
    transactions, write_request,
};
use crate::wire::{ApiVersions, RequestHeader, throttle};
use crate::{Error, ErrorCode};

pub(crate) trait ClientRequest: messages::Request<Response: Outcome> + 'static {
    const VERSIONS: RangeInclusive<i16>;
    /// Before this version, a broker that throttles delays the response itself (KIP-219).
    const CLIENT_WAITS_FROM: i16;
    const CHANNEL: Channel;
    const REMEDY: fn(ErrorCode) -> Remedy;

    fn read_response(frame: &Bytes, sent: Sent) -> Result<(Self::Response, Decoded), Error> {
        let response = read_response::<Self>(frame, sent.correlation_id, sent.version)?;
        let throttle = throttle(response.throttle_ms(), sent.version >= Self::CLIENT_WAITS_FROM);
        let error = response.first_error().map(|code| (code, Self::REMEDY(code)));
        Ok((response, Decoded { throttle, error }))
    }
}

macro_rules! requests {
    ($($request:path: $versions:expr, client waits from $waits:literal, on $channel:ident, $table:path;)*) => {$(
        impl ClientRequest for $request {
            const VERSIONS: RangeInclusive<i16> = $versions;
            const CLIENT_WAITS_FROM: i16 = $waits;
            const CHANNEL: Channel = Channel::$channel;
            const REMEDY: fn(ErrorCode) -> Remedy = $table;
        }
    )*};
}

requests! {
    produce::ProduceRequest: 3..=13, client waits from 6, on Leader, errors::produce;
    fetch::FetchRequest: 4..=18, client waits from 8, on Fetch, errors::fetch;
    fetch_snapshot::FetchSnapshotRequest: 0..=1, client waits from 0, on Fetch, errors::usual;
    // Only controllers are asked, which v0 can't do.
    describe_cluster::DescribeClusterRequest: 1..=2, client waits from 0, on Fetch, errors::usual;
    list_offsets::ListOffsetsRequest: 1..=7, client waits from 3, on Leader, errors::list_offsets;
    offsets::OffsetCommitRequest: 2..=9, client waits from 4, on Group, errors::group;
    offsets::OffsetFetchRequest: 1..=9, client waits from 4, on Group, errors::group;
    find_coordinator::FindCoordinatorRequest: 0..=3, client waits from 2, on Coordinator, errors::usual;
    membership::JoinGroupRequest: 0..=9, client waits from 3, on Join, errors::group;
    membership::HeartbeatRequest: 0..=4, client waits from 2, on Coordinator, errors::group;
    membership::LeaveGroupRequest: 0..=5, client waits from 2, on Coordinator, errors::group;
    membership::SyncGroupRequest: 0..=5, client waits from 2, on Join, errors::group;
    // v0 was a preview, in which the broker chose the member's id.
    consumer_group::ConsumerGroupHeartbeatRequest: 1..=1, client waits from 0, on Coordinator, errors::consumer_group_heartbeat;
    init_producer_id::InitProducerIdRequest: 0..=5, client waits from 1, on Leader, errors::init_producer_id;
    // Before v3, it takes a permission that only brokers have.
    leader_epoch::OffsetForLeaderEpochRequest: 3..=4, client waits from 3, on Leader, errors::unless_denied;
    transactions::AddPartitionsToTxnRequest: 0..=3, client waits from 1, on Coordinator, errors::add_partitions_to_txn;
    transactions::AddOffsetsToTxnRequest: 0..=4, client waits from 1, on Coordinator, errors::transaction;
    transactions::EndTxnRequest: 0..=5, client waits from 1, on Coordinator, errors::transaction;
    transactions::TxnOffsetCommitRequest: 0..=5, client waits from 1, on Group, errors::txn_offset_commit;
    api_versions::ApiVersionsRequest: 0..=4, client waits from 2, on Leader, errors::admin;
    topics::CreateTopicsRequest: 2..=7, client waits from 3, on Leader, errors::admin;
    topics::CreatePartitionsRequest: 0..=3, client waits from 1, on Leader, errors::admin;
    topics::DeleteTopicsRequest: 1..=6, client waits from 2, on Leader, errors::admin;
    delete_records::DeleteRecordsRequest: 0..=2, client waits from 1, on Leader, errors::usual;
    configs::DescribeConfigsRequest: 1..=4, client waits from 2, on Leader, errors::admin;
    configs::IncrementalAlterConfigsRequest: 0..=1, client waits from 0, on Leader, errors::admin;
    elect_leaders::ElectLeadersRequest: 0..=2, client waits from 0, on Leader, errors::admin;
    reassignments::AlterPartitionReassignmentsRequest: 0..=1, client waits from 0, on Leader, errors::admin;
    reassignments::ListPartitionReassignmentsRequest: 0..=0, client waits from 0, on Leader, errors::admin;
    acls::CreateAclsRequest: 1..=3, client waits from 1, on Leader, errors::admin;
    acls::DescribeAclsRequest: 1..=3, client waits from 1, on Leader, errors::admin;
    acls::DeleteAclsRequest: 1..=3, client waits from 1, on Leader, errors::admin;
    groups::ListGroupsRequest: 0..=5, client waits from 2, on Group, errors::coordinator_admin;
    groups::DescribeGroupsRequest: 0..=5, client waits from 2, on Group, errors::coordinator_admin;
    groups::DeleteGroupsRequest: 0..=2, client waits from 1, on Group, errors::coordinator_admin;
    consumer_group::ConsumerGroupDescribeRequest: 0..=1, client waits from 0, on Group, errors::coordinator_admin;
    offsets::OffsetDeleteRequest: 0..=0, client waits from 0, on Group, errors::coordinator_admin;
    describe_transactions::ListTransactionsRequest: 0..=1, client waits from 0, on Group, errors::coordinator_admin;
    describe_transactions::DescribeTransactionsRequest: 0..=0, client waits from 0, on Group, errors::coordinator_admin;
}

impl<R: ClientRequest> Request for R {
    const API: Api = <R as messages::Request>::API;
    const CHANNEL: Channel = <R as ClientRequest>::CHANNEL;
    type Response = <R as messages::Request>::Response;

    fn encode(
        &mut self,
        versions: &ApiVersions,
        header: &mut RequestHeader<'_>,
    ) -> Result<Vec<Bytes>, Error> {
        let api = <R as Request>::API;
        let (oldest, newest) = R::VERSIONS.into_inner();
        let ours = self.oldest_version().max(oldest)..=self.newest_version().min(newest);
        header.version = versions.highest_shared(api, api.key(), ours)?;
        Ok(vec![write_request(self, *header).into()])
    }

    fn decode(&mut self, frame: &Bytes, sent: Sent, _: Instant) -> Result<(Self::Response, Decoded), Error> {
        R::read_response(frame, sent)
    }

    fn hold(&self) -> Option<Duration> {
        Some(from_millis(self.held_ms()))
    }
}
