//! ApiVersions, as a broker answers it and as an admin asks for features. The handshake has its own reader.

use super::codec::structures;
use super::{Api, Request, outcome};
use crate::ErrorCode;

impl Request for ApiVersionsRequest {
    const API: Api = Api::ApiVersions;
    type Response = ApiVersionsResponse;
}

outcome!(ApiVersionsResponse: error);

structures! {
    ApiVersionsRequest {
        software_name: String [3..],
        software_version: String [3..],
        cluster_id: Option<String> [5..],
        node_id: i32 [5..] = -1,
    }

    ApiVersionsResponse {
        error: ErrorCode,
        apis: Vec<Versions>,
        throttle_ms: i32 [1..];
        0 => supported_features: Vec<SupportedFeature> [3..],
        1 => features_epoch: Option<i64> [3..],
        2 => finalized_features: Vec<FinalizedFeature> [3..],
    }

    SupportedFeature {
        name: String,
        min: i16,
        max: i16,
    }

    FinalizedFeature {
        name: String,
        max_level: i16,
        min_level: i16,
    }

    Versions {
        key: i16,
        min: i16,
        max: i16,
    }
}
