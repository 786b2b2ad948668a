//! JoinGroup, SyncGroup, Heartbeat and LeaveGroup, in the versions before static membership.

use bytes::Bytes;

use super::codec::structures;
use super::{Api, Request, outcome};
use crate::ErrorCode;

impl Request for JoinGroupRequest {
    const API: Api = Api::JoinGroup;
    type Response = JoinGroupResponse;

    fn held_ms(&self) -> i32 {
        self.rebalance_timeout_ms
    }
}

impl Request for SyncGroupRequest {
    const API: Api = Api::SyncGroup;
    type Response = SyncGroupResponse;
}

impl Request for HeartbeatRequest {
    const API: Api = Api::Heartbeat;
    type Response = HeartbeatResponse;
}

impl Request for LeaveGroupRequest {
    const API: Api = Api::LeaveGroup;
    type Response = LeaveGroupResponse;
}

outcome!(JoinGroupResponse: error);
outcome!(SyncGroupResponse: error);
outcome!(HeartbeatResponse: error);
outcome!(LeaveGroupResponse: error);

structures! {
    JoinGroupRequest {
        group: String,
        session_timeout_ms: i32,
        rebalance_timeout_ms: i32 [1..] = -1,
        member: String,
        protocol_type: String,
        /// Each with the member's subscription, the preferred one first.
        protocols: Vec<Named>,
    }

    /// A protocol or a member, with bytes that only consumers read.
    Named {
        name: String,
        bytes: Bytes,
    }

    JoinGroupResponse {
        throttle_ms: i32 [2..],
        error: ErrorCode,
        generation: i32 = -1,
        protocol: String,
        leader: String,
        member: String,
        /// Only the leader gets them.
        members: Vec<Named>,
    }

    SyncGroupRequest {
        group: String,
        generation: i32,
        member: String,
        assignments: Vec<Named>,
    }

    SyncGroupResponse {
        throttle_ms: i32 [1..],
        error: ErrorCode,
        assignment: Bytes,
    }

    HeartbeatRequest {
        group: String,
        generation: i32,
        member: String,
    }

    HeartbeatResponse {
        throttle_ms: i32 [1..],
        error: ErrorCode,
    }

    LeaveGroupRequest {
        group: String,
        member: String,
    }

    LeaveGroupResponse {
        throttle_ms: i32 [1..],
        error: ErrorCode,
    }
}
