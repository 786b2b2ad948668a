//! ConsumerGroupHeartbeat and ConsumerGroupDescribe: the group protocol in which the broker assigns (KIP-848).

use super::codec::{nullable, structures};
use super::{Api, Request, outcome};
use crate::{ErrorCode, TopicId};

/// The member epochs that join, leave, and leave for a while as a static member.
pub(crate) const JOIN: i32 = 0;
pub(crate) const LEAVE: i32 = -1;
pub(crate) const STATIC_LEAVE: i32 = -2;

impl Request for ConsumerGroupHeartbeatRequest {
    const API: Api = Api::ConsumerGroupHeartbeat;
    type Response = ConsumerGroupHeartbeatResponse;
}

impl Request for ConsumerGroupDescribeRequest {
    const API: Api = Api::ConsumerGroupDescribe;
    type Response = ConsumerGroupDescribeResponse;
}

outcome!(ConsumerGroupHeartbeatResponse: error);

outcome!(ConsumerGroupDescribeResponse: groups);
nullable!(MemberAssignment);

structures! {
    /// What is null, or -1, hasn't changed.
    ConsumerGroupHeartbeatRequest {
        group: String,
        member: String,
        epoch: i32,
        instance: Option<String>,
        rack: Option<String>,
        rebalance_timeout_ms: i32 = -1,
        topics: Option<Vec<String>>,
        pattern: Option<String> [1..],
        assignor: Option<String>,
        owned: Option<Vec<PartitionsById>>,
    }

    PartitionsById {
        id: Option<TopicId>,
        partitions: Vec<i32>,
    }

    ConsumerGroupHeartbeatResponse {
        throttle_ms: i32,
        error: ErrorCode,
        message: Option<String>,
        member: Option<String>,
        epoch: i32,
        interval_ms: i32,
        assignment: Option<MemberAssignment>,
    }

    MemberAssignment {
        topics: Vec<PartitionsById>,
    }

    ConsumerGroupDescribeRequest {
        groups: Vec<String>,
        include_operations: bool,
    }

    ConsumerGroupDescribeResponse {
        throttle_ms: i32,
        groups: Vec<DescribedConsumerGroup>,
    }

    DescribedConsumerGroup {
        error: ErrorCode,
        message: Option<String>,
        group: String,
        state: String,
        epoch: i32,
        assignment_epoch: i32,
        assignor: String,
        members: Vec<DescribedConsumer>,
        operations: i32 = i32::MIN,
    }

    DescribedConsumer {
        member: String,
        instance: Option<String>,
        rack: Option<String>,
        epoch: i32,
        client_id: String,
        host: String,
        topics: Vec<String>,
        pattern: Option<String>,
        assignment: DescribedAssignment,
        target: DescribedAssignment,
        /// 1 for a member of this protocol.
        member_type: i8 [1..] = -1,
    }

    DescribedAssignment {
        topics: Vec<DescribedPartitions>,
    }

    DescribedPartitions {
        id: Option<TopicId>,
        name: String,
        partitions: Vec<i32>,
    }
}
