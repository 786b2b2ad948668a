//! ListGroups, DescribeGroups and DeleteGroups.

use bytes::Bytes;

use super::codec::structures;
use super::{Api, Request, outcome};
use crate::ErrorCode;

impl Request for ListGroupsRequest {
    const API: Api = Api::ListGroups;
    type Response = ListGroupsResponse;
}

impl Request for DescribeGroupsRequest {
    const API: Api = Api::DescribeGroups;
    type Response = DescribeGroupsResponse;
}

impl Request for DeleteGroupsRequest {
    const API: Api = Api::DeleteGroups;
    type Response = DeleteGroupsResponse;
}

outcome!(ListGroupsResponse: error);
outcome!(DescribeGroupsResponse: groups);
outcome!(DeleteGroupsResponse: groups);

structures! {
    ListGroupsRequest {
        states: Vec<String> [4..],
        types: Vec<String> [5..],
    }

    ListGroupsResponse {
        throttle_ms: i32 [1..],
        error: ErrorCode,
        groups: Vec<ListedGroup>,
    }

    ListedGroup {
        group: String,
        protocol_type: String,
        state: String [4..],
        group_type: String [5..],
    }

    DescribeGroupsRequest {
        groups: Vec<String>,
        include_operations: bool [3..],
    }

    DescribeGroupsResponse {
        throttle_ms: i32 [1..],
        groups: Vec<DescribedGroup>,
    }

    DescribedGroup {
        error: ErrorCode,
        group: String,
        state: String,
        protocol_type: String,
        protocol: String,
        members: Vec<DescribedMember>,
        operations: i32 [3..] = i32::MIN,
    }

    DescribedMember {
        member: String,
        instance: Option<String> [4..],
        client_id: String,
        host: String,
        subscription: Bytes,
        assignment: Bytes,
    }

    DeleteGroupsRequest {
        groups: Vec<String>,
    }

    DeleteGroupsResponse {
        throttle_ms: i32,
        groups: Vec<DeletedGroup>,
    }

    DeletedGroup {
        group: String,
        error: ErrorCode,
    }
}
