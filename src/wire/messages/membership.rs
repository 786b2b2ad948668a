//! JoinGroup, SyncGroup, Heartbeat and LeaveGroup: the classic group protocol.

use bytes::Bytes;

use super::codec::structures;
use super::{Api, Outcome, Request, outcome};
use crate::ErrorCode;

impl Request for JoinGroupRequest {
    const API: Api = Api::JoinGroup;
    type Response = JoinGroupResponse;

    fn oldest_version(&self) -> i16 {
        if self.instance.is_some() { 5 } else { 0 }
    }

    /// The mock in librdkafka 2.16 offers v6, and hangs up on it. Only a static member has a use for the later ones (KIP-814).
    fn newest_version(&self) -> i16 {
        if self.instance.is_some() { i16::MAX } else { 5 }
    }

    fn held_ms(&self) -> i32 {
        self.rebalance_timeout_ms
    }
}

impl Request for SyncGroupRequest {
    const API: Api = Api::SyncGroup;
    type Response = SyncGroupResponse;

    /// As for JoinGroup.
    fn newest_version(&self) -> i16 {
        if self.instance.is_some() { i16::MAX } else { 3 }
    }
}

impl Request for HeartbeatRequest {
    const API: Api = Api::Heartbeat;
    type Response = HeartbeatResponse;
}

impl Request for LeaveGroupRequest {
    const API: Api = Api::LeaveGroup;
    type Response = LeaveGroupResponse;

    /// That mock also cuts its answer to v4 short.
    fn newest_version(&self) -> i16 {
        if self.members.iter().any(|member| member.instance.is_some()) { i16::MAX } else { 2 }
    }
}

outcome!(JoinGroupResponse: error);
outcome!(SyncGroupResponse: error);
outcome!(HeartbeatResponse: error);

impl Outcome for LeaveGroupResponse {
    fn throttle_ms(&self) -> i32 {
        self.throttle_ms
    }

    fn first_error(&self) -> Option<ErrorCode> {
        self.error.unless_none().or_else(|| self.members.iter().find_map(|it| it.error.unless_none()))
    }
}

structures! {
    JoinGroupRequest {
        group: String,
        session_timeout_ms: i32,
        rebalance_timeout_ms: i32 [1..] = -1,
        member: String,
        instance: Option<String> [5..],
        protocol_type: String,
        /// Each with the member's subscription, the preferred one first.
        protocols: Vec<Named>,
        reason: Option<String> [8..],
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
        protocol_type: Option<String> [7..],
        protocol: String,
        leader: String,
        /// For a static leader that comes back to a stable group (KIP-814).
        skip_assignment: bool [9..],
        member: String,
        /// Only the leader gets them.
        members: Vec<JoinedMember>,
    }

    JoinedMember {
        member: String,
        instance: Option<String> [5..],
        subscription: Bytes,
    }

    SyncGroupRequest {
        group: String,
        generation: i32,
        member: String,
        instance: Option<String> [3..],
        protocol_type: Option<String> [5..],
        protocol: Option<String> [5..],
        assignments: Vec<Named>,
    }

    SyncGroupResponse {
        throttle_ms: i32 [1..],
        error: ErrorCode,
        protocol_type: Option<String> [5..],
        protocol: Option<String> [5..],
        assignment: Bytes,
    }

    HeartbeatRequest {
        group: String,
        generation: i32,
        member: String,
        instance: Option<String> [3..],
    }

    HeartbeatResponse {
        throttle_ms: i32 [1..],
        error: ErrorCode,
    }

    LeaveGroupRequest {
        group: String,
        member: String [..=2],
        members: Vec<LeavingMember> [3..],
    }

    LeavingMember {
        member: String,
        instance: Option<String>,
        reason: Option<String> [5..],
    }

    LeaveGroupResponse {
        throttle_ms: i32 [1..],
        error: ErrorCode,
        members: Vec<LeftMember> [3..],
    }

    LeftMember {
        member: String,
        instance: Option<String>,
        error: ErrorCode,
    }
}
