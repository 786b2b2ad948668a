//! AlterPartitionReassignments and ListPartitionReassignments (KIP-455).

use super::codec::structures;
use super::elect_leaders::ElectedTopic;
use super::offsets::TopicPartitions;
use super::{Api, Request, outcome};
use crate::ErrorCode;

impl Request for AlterPartitionReassignmentsRequest {
    const API: Api = Api::AlterPartitionReassignments;
    type Response = AlterPartitionReassignmentsResponse;
}

impl Request for ListPartitionReassignmentsRequest {
    const API: Api = Api::ListPartitionReassignments;
    type Response = ListPartitionReassignmentsResponse;
}

outcome!(AlterPartitionReassignmentsResponse: error, partitions);
outcome!(ListPartitionReassignmentsResponse: error);

structures! {
    AlterPartitionReassignmentsRequest {
        timeout_ms: i32,
        may_change_factor: bool [1..] = true,
        topics: Vec<TopicToReassign>,
    }

    TopicToReassign {
        name: String,
        partitions: Vec<PartitionToReassign>,
    }

    PartitionToReassign {
        partition: i32,
        /// Null cancels the reassignment that is under way.
        replicas: Option<Vec<i32>>,
    }

    AlterPartitionReassignmentsResponse {
        throttle_ms: i32,
        may_change_factor: bool [1..] = true,
        error: ErrorCode,
        message: Option<String>,
        topics: Vec<ElectedTopic>,
    }

    ListPartitionReassignmentsRequest {
        timeout_ms: i32,
        topics: Option<Vec<TopicPartitions>>,
    }

    ListPartitionReassignmentsResponse {
        throttle_ms: i32,
        error: ErrorCode,
        message: Option<String>,
        topics: Vec<MovingTopic>,
    }

    MovingTopic {
        name: String,
        partitions: Vec<MovingPartition>,
    }

    MovingPartition {
        partition: i32,
        replicas: Vec<i32>,
        adding: Vec<i32>,
        removing: Vec<i32>,
    }
}
