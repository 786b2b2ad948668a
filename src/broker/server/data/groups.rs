//! JoinGroup, SyncGroup, Heartbeat, LeaveGroup, ListGroups and DescribeGroups. There is no static membership.

use crate::ErrorCode;
use crate::broker_side::controller::random_id;
use crate::broker_side::coordinator::{Group, Joiner, Moment};
use crate::broker_side::server::call::{Call, Handler, Reaction};
use crate::broker_side::server::handlers::each_once;
use crate::wire::messages::groups::{
    DescribeGroupsRequest, DescribeGroupsResponse, DescribedGroup, ListGroupsRequest, ListGroupsResponse,
    ListedGroup,
};
use crate::wire::messages::membership::{
    HeartbeatRequest, HeartbeatResponse, JoinGroupRequest, JoinGroupResponse, LeaveGroupRequest,
    LeaveGroupResponse, SyncGroupRequest, SyncGroupResponse,
};

/// With no authorizer: read, delete and describe.
const GROUP_OPERATIONS: i32 = 0b1_0100_1000;
/// For a held request whose member or coordinator has been replaced. The client looks again and rejoins.
const ABANDONED: ErrorCode = ErrorCode::NOT_COORDINATOR;

impl Call<'_> {
    pub(super) fn with_group<T>(
        &self,
        id: &str,
        work: impl FnOnce(&mut Group, &mut Moment<'_>) -> Result<T, ErrorCode>,
    ) -> Result<T, ErrorCode> {
        self.refusal.map_or_else(|| self.server.with_group(id, work), Err)
    }

    fn as_member<T>(
        &self,
        id: &str,
        work: impl FnOnce(&mut Group, &mut Moment<'_>) -> Result<T, ErrorCode>,
    ) -> Result<T, ErrorCode> {
        if id.is_empty() { Err(ErrorCode::INVALID_GROUP_ID) } else { self.with_group(id, work) }
    }
}

impl Handler for JoinGroupRequest {
    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let client_id = &*call.incoming.client_id;
        let fresh_id = format!("{client_id:.200}-{}", random_id(&mut fastrand::Rng::new()));
        let joiner = Joiner {
            client_id,
            host: format!("/{}", call.peer.ip()),
            fresh_id,
            must_echo_id: call.version >= 4,
        };
        let joined = match call.as_member(&self.group, |group, moment| Ok(group.join(self, joiner, moment))) {
            Ok(held) => held.await.map_err(|_| ABANDONED),
            Err(error) => Err(error),
        };
        call.reply::<Self>(&joined.unwrap_or_else(|error| JoinGroupResponse {
            error,
            member: self.member.clone(),
            ..Default::default()
        }))
    }
}

impl Handler for SyncGroupRequest {
    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let synced = match call.as_member(&self.group, |group, moment| Ok(group.sync(self, moment))) {
            Ok(held) => held.await.unwrap_or(Err(ABANDONED)),
            Err(error) => Err(error),
        };
        call.reply::<Self>(&SyncGroupResponse {
            throttle_ms: 0,
            error: synced.clone().err().unwrap_or_default(),
            assignment: synced.unwrap_or_default(),
        })
    }
}

impl Handler for HeartbeatRequest {
    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let outcome = call.as_member(&self.group, |group, moment| {
            group.heartbeat(&self.member, self.generation, moment.now)
        });
        call.reply::<Self>(&HeartbeatResponse { throttle_ms: 0, error: outcome.err().unwrap_or_default() })
    }
}

impl Handler for LeaveGroupRequest {
    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let outcome = call.as_member(&self.group, |group, moment| group.leave(&self.member, moment));
        call.reply::<Self>(&LeaveGroupResponse { throttle_ms: 0, error: outcome.err().unwrap_or_default() })
    }
}

impl Handler for ListGroupsRequest {
    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let mut groups = Vec::new();
        if call.refusal.is_none() {
            call.server.for_each_shard(|shard, _| {
                groups.extend(shard.groups.values().filter(|group| !group.is_unused()).map(Group::describe))
            });
        }
        let is_wanted = |group: &DescribedGroup| {
            self.states.is_empty() || self.states.iter().any(|state| state.eq_ignore_ascii_case(&group.state))
        };
        let listed =
            |DescribedGroup { group, protocol_type, state, .. }| ListedGroup { group, protocol_type, state };
        let groups = groups.into_iter().filter(is_wanted).map(listed).collect();
        call.reply::<Self>(&ListGroupsResponse {
            throttle_ms: 0,
            error: call.refusal.unwrap_or_default(),
            groups,
        })
    }
}

impl Handler for DescribeGroupsRequest {
    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let groups = each_once(&self.groups, |id| id).into_iter().map(|(id, _)| {
            match call.with_group(id, |group, _| Ok(group.describe())) {
                Ok(described) if self.include_operations => {
                    DescribedGroup { operations: GROUP_OPERATIONS, ..described }
                }
                Ok(described) => described,
                Err(error) => DescribedGroup { error, group: id.clone(), ..Default::default() },
            }
        });
        call.reply::<Self>(&DescribeGroupsResponse { throttle_ms: 0, groups: groups.collect() })
    }
}
