//! CreateAcls, DescribeAcls and DeleteAcls, from v1, which added patterns.

use super::codec::structures;
use super::{Api, Request, outcome};
use crate::ErrorCode;

impl Request for CreateAclsRequest {
    const API: Api = Api::CreateAcls;
    type Response = CreateAclsResponse;
}

impl Request for DescribeAclsRequest {
    const API: Api = Api::DescribeAcls;
    type Response = DescribeAclsResponse;
}

impl Request for DeleteAclsRequest {
    const API: Api = Api::DeleteAcls;
    type Response = DeleteAclsResponse;
}

outcome!(CreateAclsResponse: results);
outcome!(DescribeAclsResponse: error);
outcome!(DeleteAclsResponse: results);

structures! {
    CreateAclsRequest {
        bindings: Vec<AclBinding>,
    }

    AclBinding {
        resource_type: i8,
        name: String,
        pattern: i8,
        principal: String,
        host: String,
        operation: i8,
        permission: i8,
    }

    CreateAclsResponse {
        throttle_ms: i32,
        results: Vec<CreatedAcl>,
    }

    CreatedAcl {
        error: ErrorCode,
        message: Option<String>,
    }

    /// A filter, here and in DeleteAcls. Null and 1 match anything.
    DescribeAclsRequest {
        resource_type: i8 = 1,
        name: Option<String>,
        pattern: i8 = 1,
        principal: Option<String>,
        host: Option<String>,
        operation: i8 = 1,
        permission: i8 = 1,
    }

    DescribeAclsResponse {
        throttle_ms: i32,
        error: ErrorCode,
        message: Option<String>,
        resources: Vec<ResourceAcls>,
    }

    ResourceAcls {
        resource_type: i8,
        name: String,
        pattern: i8,
        entries: Vec<AclEntry>,
    }

    AclEntry {
        principal: String,
        host: String,
        operation: i8,
        permission: i8,
    }

    DeleteAclsRequest {
        filters: Vec<DescribeAclsRequest>,
    }

    DeleteAclsResponse {
        throttle_ms: i32,
        results: Vec<DeletedAcls>,
    }

    DeletedAcls {
        error: ErrorCode,
        message: Option<String>,
        matches: Vec<DeletedAcl>,
    }

    DeletedAcl {
        error: ErrorCode,
        message: Option<String>,
        resource_type: i8,
        name: String,
        pattern: i8,
        principal: String,
        host: String,
        operation: i8,
        permission: i8,
    }
}
