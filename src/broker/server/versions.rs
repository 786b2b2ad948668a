//! The versions of each request that a node serves. The client has a table of its own.

use std::ops::RangeInclusive;

use crate::wire::messages::Api;

pub(crate) fn served_versions(api: Api) -> Option<RangeInclusive<i16>> {
    Some(match api {
        Api::Produce => 3..=13,
        Api::Fetch => 4..=18,
        Api::ListOffsets => 1..=7,
        Api::Metadata => 0..=13,
        Api::UpdateMetadata => 0..=8,
        Api::OffsetCommit => 2..=9,
        Api::OffsetFetch => 1..=9,
        Api::FindCoordinator => 0..=3,
        Api::JoinGroup => 0..=9,
        Api::Heartbeat => 0..=4,
        Api::LeaveGroup => 0..=5,
        Api::SyncGroup => 0..=5,
        Api::DescribeGroups => 0..=5,
        Api::ListGroups => 0..=5,
        // v0 is refused, but librdkafka uses no SASL unless it is listed.
        Api::SaslHandshake => 0..=1,
        Api::SaslAuthenticate => 0..=2,
        Api::DeleteRecords | Api::DeleteGroups | Api::AlterConfigs => 0..=2,
        Api::DescribeAcls | Api::CreateAcls | Api::DeleteAcls => 1..=3,
        Api::AlterReplicaLogDirs => 1..=2,
        Api::DescribeLogDirs => 1..=4,
        Api::AlterPartitionReassignments => 0..=1,
        Api::ListPartitionReassignments | Api::OffsetDelete | Api::DescribeTopicPartitions => 0..=0,
        // v0 lists only subscriptions to client metrics.
        Api::ListConfigResources => 0..=1,
        Api::ApiVersions => 0..=5,
        Api::CreateTopics => 2..=7,
        Api::DeleteTopics => 1..=6,
        Api::InitProducerId => 0..=5,
        Api::OffsetForLeaderEpoch => 2..=4,
        Api::AddPartitionsToTxn => 0..=3,
        Api::AddOffsetsToTxn => 0..=4,
        Api::EndTxn => 0..=5,
        Api::TxnOffsetCommit => 0..=5,
        Api::DescribeConfigs => 1..=4,
        Api::CreatePartitions => 0..=3,
        Api::ElectLeaders => 0..=2,
        Api::IncrementalAlterConfigs => 0..=1,
        Api::DescribeCluster => 0..=2,
        Api::DescribeProducers => 0..=0,
        Api::DescribeTransactions => 0..=0,
        Api::ListTransactions => 0..=1,
        Api::ConsumerGroupHeartbeat => 0..=1,
        Api::ConsumerGroupDescribe => 0..=1,
        #[allow(unreachable_patterns, reason = "for a request that only the client knows")]
        _ => return None,
    })
}
