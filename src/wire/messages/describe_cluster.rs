//! DescribeCluster.

use super::codec::structures;
use super::{Api, Request, outcome};
use crate::ErrorCode;

pub(crate) const CONTROLLERS: i8 = 2;

outcome!(DescribeClusterResponse: error);

impl Request for DescribeClusterRequest {
    const API: Api = Api::DescribeCluster;
    type Response = DescribeClusterResponse;
}

structures! {
    DescribeClusterRequest {
        include_operations: bool,
        /// 1 asks for brokers, 2 for KRaft controllers.
        endpoint_type: i8 [1..] = 1,
        include_fenced: bool [2..],
    }

    DescribeClusterResponse {
        throttle_ms: i32,
        error: ErrorCode,
        message: Option<String>,
        endpoint_type: i8 [1..] = 1,
        cluster_id: String,
        controller: i32 = -1,
        brokers: Vec<DescribedBroker>,
        operations: i32,
    }

    DescribedBroker {
        id: i32,
        host: String,
        port: i32,
        rack: Option<String>,
        is_fenced: bool [2..],
    }
}
