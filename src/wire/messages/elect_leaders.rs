//! ElectLeaders.

use super::codec::structures;
use super::{Api, Request, outcome};
use crate::ErrorCode;

impl Request for ElectLeadersRequest {
    const API: Api = Api::ElectLeaders;
    type Response = ElectLeadersResponse;

    fn oldest_version(&self) -> i16 {
        self.election_type.into()
    }
}

outcome!(ElectLeadersResponse: error, partitions);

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
