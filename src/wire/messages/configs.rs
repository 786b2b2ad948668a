//! DescribeConfigs, IncrementalAlterConfigs, AlterConfigs and ListConfigResources.

use super::codec::structures;
use super::topics::ConfigToSet;
use super::{Api, Request, outcome};
use crate::ErrorCode;

/// The kinds of resource.
pub(crate) const TOPIC: i8 = 2;
pub(crate) const BROKER: i8 = 4;

impl Request for DescribeConfigsRequest {
    const API: Api = Api::DescribeConfigs;
    type Response = DescribeConfigsResponse;
}

impl Request for IncrementalAlterConfigsRequest {
    const API: Api = Api::IncrementalAlterConfigs;
    type Response = IncrementalAlterConfigsResponse;
}

impl Request for AlterConfigsRequest {
    const API: Api = Api::AlterConfigs;
    type Response = IncrementalAlterConfigsResponse;
}

impl Request for ListConfigResourcesRequest {
    const API: Api = Api::ListConfigResources;
    type Response = ListConfigResourcesResponse;
}

outcome!(DescribeConfigsResponse: resources);
outcome!(IncrementalAlterConfigsResponse: resources);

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

    /// It replaces all of a resource's overrides.
    AlterConfigsRequest {
        resources: Vec<ResourceToReplace>,
        validate_only: bool,
    }

    ResourceToReplace {
        kind: i8,
        name: String,
        configs: Vec<ConfigToSet>,
    }

    ListConfigResourcesRequest {
        kinds: Vec<i8> [1..],
    }

    ListConfigResourcesResponse {
        throttle_ms: i32,
        error: ErrorCode,
        resources: Vec<ListedResource>,
    }

    ListedResource {
        name: String,
        kind: i8 [1..],
    }
}
