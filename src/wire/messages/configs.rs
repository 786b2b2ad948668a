//! DescribeConfigs and IncrementalAlterConfigs.

use super::codec::structures;
use super::{Api, Request};
use crate::ErrorCode;

impl Request for DescribeConfigsRequest {
    const API: Api = Api::DescribeConfigs;
    type Response = DescribeConfigsResponse;
}

impl Request for IncrementalAlterConfigsRequest {
    const API: Api = Api::IncrementalAlterConfigs;
    type Response = IncrementalAlterConfigsResponse;
}

structures! {
    DescribeConfigsRequest {
        resources: Vec<ResourceToDescribe>,
        include_synonyms: bool,
        include_documentation: bool [3..],
    }

    ResourceToDescribe {
        kind: i8,
        name: String,
        keys: Option<Vec<String>>,
    }

    DescribeConfigsResponse {
        throttle_ms: i32,
        resources: Vec<DescribedResource>,
    }

    DescribedResource {
        error: ErrorCode,
        message: Option<String>,
        kind: i8,
        name: String,
        configs: Vec<DescribedConfig>,
    }

    DescribedConfig {
        name: String,
        value: Option<String>,
        read_only: bool,
        source: i8,
        is_sensitive: bool,
        synonyms: Vec<Synonym>,
        kind: i8 [3..],
        documentation: Option<String> [3..],
    }

    Synonym {
        name: String,
        value: Option<String>,
        source: i8,
    }

    IncrementalAlterConfigsRequest {
        resources: Vec<ResourceToAlter>,
        validate_only: bool,
    }

    ResourceToAlter {
        kind: i8,
        name: String,
        configs: Vec<ConfigToAlter>,
    }

    ConfigToAlter {
        name: String,
        operation: i8,
        value: Option<String>,
    }

    IncrementalAlterConfigsResponse {
        throttle_ms: i32,
        resources: Vec<AlteredResource>,
    }

    AlteredResource {
        error: ErrorCode,
        message: Option<String>,
        kind: i8,
        name: String,
    }
}
