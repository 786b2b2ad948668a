//! ElectLeaders.

use super::codec::structures;
use super::{Api, Request};
use crate::ErrorCode;

impl Request for ElectLeadersRequest {
    const API: Api = Api::ElectLeaders;
    type Response = ElectLeadersResponse;
}

structures! {
    ElectLeadersRequest {
        /// 0 is preferred, 1 unclean.
        election_type: i8 [1..],
        topics: Option<Vec<TopicToElect>>,
        timeout_ms: i32,
    }

    TopicToElect {
        name: String,
        partitions: Vec<i32>,
    }

    ElectLeadersResponse {
        throttle_ms: i32,
        error: ErrorCode [1..],
        topics: Vec<ElectedTopic>,
    }

    ElectedTopic {
        name: String,
        partitions: Vec<ElectedPartition>,
    }

    ElectedPartition {
        partition: i32,
        error: ErrorCode,
        message: Option<String>,
    }
}
