//! DescribeTopicPartitions: Metadata in pages (KIP-966).

use super::codec::{nullable, structures};
use super::{Api, Request};
use crate::{ErrorCode, TopicId};

impl Request for DescribeTopicPartitionsRequest {
    const API: Api = Api::DescribeTopicPartitions;
    type Response = DescribeTopicPartitionsResponse;
}

nullable!(PageStart);

structures! {
    /// With no topics, it asks for all.
    DescribeTopicPartitionsRequest {
        topics: Vec<TopicToDescribe>,
        partition_limit: i32 = 2000,
        cursor: Option<PageStart>,
    }

    TopicToDescribe {
        name: String,
    }

    PageStart {
        topic: String,
        partition: i32,
    }

    DescribeTopicPartitionsResponse {
        throttle_ms: i32,
        topics: Vec<DescribedTopic>,
        next_cursor: Option<PageStart>,
    }

    DescribedTopic {
        error: ErrorCode,
        name: Option<String>,
        id: Option<TopicId>,
        is_internal: bool,
        partitions: Vec<DescribedPartition>,
        operations: i32 = i32::MIN,
    }

    DescribedPartition {
        error: ErrorCode,
        partition: i32,
        leader: i32,
        leader_epoch: i32,
        replicas: Vec<i32>,
        isr: Vec<i32>,
        eligible_leaders: Option<Vec<i32>> = Some(Vec::new()),
        last_known_eligible: Option<Vec<i32>> = Some(Vec::new()),
        offline: Vec<i32>,
    }
}
