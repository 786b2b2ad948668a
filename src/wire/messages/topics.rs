//! CreateTopics, CreatePartitions and DeleteTopics.

use super::codec::structures;
use super::{Api, Request, outcome};
use crate::{ErrorCode, TopicId};

impl Request for CreateTopicsRequest {
    const API: Api = Api::CreateTopics;
    type Response = CreateTopicsResponse;

    /// The brokers' defaults for the counts came with v4 (KIP-464).
    fn oldest_version(&self) -> i16 {
        let lacks_count = |it: &TopicToCreate| {
            it.assignments.is_empty() && (it.partitions == -1 || it.replication_factor == -1)
        };
        if self.topics.iter().any(lacks_count) { 4 } else { 0 }
    }
}

impl Request for CreatePartitionsRequest {
    const API: Api = Api::CreatePartitions;
    type Response = CreatePartitionsResponse;
}

impl Request for DeleteTopicsRequest {
    const API: Api = Api::DeleteTopics;
    type Response = DeleteTopicsResponse;
}

outcome!(CreateTopicsResponse: topics);
outcome!(CreatePartitionsResponse: topics);
outcome!(DeleteTopicsResponse: topics);

structures! {
    CreateTopicsRequest {
        topics: Vec<TopicToCreate>,
        timeout_ms: i32,
        validate_only: bool,
    }

    TopicToCreate {
        name: String,
        partitions: i32 = -1,
        replication_factor: i16 = -1,
        assignments: Vec<ReplicaAssignment>,
        configs: Vec<ConfigToSet>,
    }

    ReplicaAssignment {
        partition: i32,
        brokers: Vec<i32>,
    }

    ConfigToSet {
        name: String,
        value: Option<String>,
    }

    CreateTopicsResponse {
        throttle_ms: i32,
        topics: Vec<CreatedTopic>,
    }

    CreatedTopic {
        name: String,
        id: Option<TopicId> [7..],
        error: ErrorCode,
        message: Option<String>,
        partitions: i32 [5..] = -1,
        replication_factor: i16 [5..] = -1,
        configs: Option<Vec<CreatedConfig>> [5..],
    }

    CreatedConfig {
        name: String,
        value: Option<String>,
        read_only: bool,
        source: i8,
        is_sensitive: bool,
    }

    CreatePartitionsRequest {
        topics: Vec<TopicToExpand>,
        timeout_ms: i32,
        validate_only: bool,
    }

    TopicToExpand {
        name: String,
        count: i32,
        assignments: Option<Vec<Replicas>>,
    }

    Replicas {
        brokers: Vec<i32>,
    }

    CreatePartitionsResponse {
        throttle_ms: i32,
        topics: Vec<ExpandedTopic>,
    }

    ExpandedTopic {
        name: String,
        error: ErrorCode,
        message: Option<String>,
    }

    DeleteTopicsRequest {
        topics: Vec<TopicToDelete> [6..],
        names: Vec<String> [..=5],
        timeout_ms: i32,
    }

    TopicToDelete {
        name: Option<String>,
        id: Option<TopicId>,
    }

    DeleteTopicsResponse {
        throttle_ms: i32,
        topics: Vec<DeletedTopic>,
    }

    DeletedTopic {
        name: Option<String>,
        id: Option<TopicId> [6..],
        error: ErrorCode,
        message: Option<String> [5..],
    }
}
