//! The requests of a group's members, under both protocols, and those that list and describe groups.

use crate::ErrorCode;
use crate::acl::{CLUSTER, Operation, ResourceType};
use crate::broker_side::controller::random_id;
use crate::broker_side::coordinator::{Group, Joiner, Moment, Sender};
use crate::broker_side::server::call::{Call, Handler, Reaction};
use crate::broker_side::server::handlers::each_once;
use crate::wire::messages::consumer_group::{
    ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, ConsumerGroupHeartbeatRequest,
    ConsumerGroupHeartbeatResponse, DescribedConsumerGroup,
};
use crate::wire::messages::groups::{
    DescribeGroupsRequest, DescribeGroupsResponse, DescribedGroup, ListGroupsRequest, ListGroupsResponse,
};
use crate::wire::messages::membership::{
    HeartbeatRequest, HeartbeatResponse, JoinGroupRequest, JoinGroupResponse, LeaveGroupRequest,
    LeaveGroupResponse, LeftMember, SyncGroupRequest, SyncGroupResponse,
};

/// For a held request whose member or coordinator has been replaced. The client looks again and rejoins.
const ABANDONED: ErrorCode = ErrorCode::NOT_COORDINATOR;

impl Call<'_> {
    pub(super) fn with_group<T>(
        &self,
        operation: Operation,
        id: &str,
        work: impl FnOnce(&mut Group, &mut Moment<'_>) -> Result<T, ErrorCode>,
    ) -> Result<T, ErrorCode> {
        self.refusal.map_or(Ok(()), Err)?;
        self.authorize_group(operation, id)?;
        self.server.with_group(id, work)
    }

    fn as_member<T>(
        &self,
        id: &str,
        work: impl FnOnce(&mut Group, &mut Moment<'_>) -> Result<T, ErrorCode>,
    ) -> Result<T, ErrorCode> {
        if id.is_empty() {
            Err(ErrorCode::INVALID_GROUP_ID)
        } else {
            self.with_group(Operation::Read, id, work)
        }
    }

    fn joiner(&self, instance: Option<&str>) -> Joiner<'_> {
        let client_id = &*self.incoming.client_id;
        let fresh_id =
            format!("{:.200}-{}", instance.unwrap_or(client_id), random_id(&mut fastrand::Rng::new()));
        Joiner { client_id, host: format!("/{}", self.peer.ip()), fresh_id, version: self.version }
    }
}

impl Handler for JoinGroupRequest {
    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let joiner = call.joiner(self.instance.as_deref());
        let joined = match call
            .as_member(&self.group, |group, moment| Ok(group.as_classic(moment)?.join(self, joiner, moment)))
        {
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
        let synced = match call.as_member(&self.group, |group, moment| Ok(group.classic.sync(self, moment))) {
            Ok(held) => held.await.unwrap_or(Err(ABANDONED)),
            Err(error) => Err(error),
        };
        call.reply::<Self>(&synced.unwrap_or_else(|error| SyncGroupResponse { error, ..Default::default() }))
    }
}

impl Handler for HeartbeatRequest {
    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let sender = Sender::new(&self.member, &self.instance, self.generation);
        let outcome =
            call.as_member(&self.group, |group, moment| group.classic.heartbeat(sender, moment.now));
        call.reply::<Self>(&HeartbeatResponse { throttle_ms: 0, error: outcome.err().unwrap_or_default() })
    }
}

impl Handler for LeaveGroupRequest {
    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let outcome = call.as_member(&self.group, |group, moment| {
            if call.version < 3 {
                return group.classic.leave(&self.member, None, moment).map(|()| Vec::new());
            }
            let members = self.members.iter().map(|leaving| LeftMember {
                error: group
                    .classic
                    .leave(&leaving.member, leaving.instance.as_deref(), moment)
                    .err()
                    .unwrap_or_default(),
                member: leaving.member.clone(),
                instance: leaving.instance.clone(),
            });
            Ok(members.collect())
        });
        let error = outcome.as_ref().err().copied().unwrap_or_default();
        call.reply::<Self>(&LeaveGroupResponse {
            throttle_ms: 0,
            error,
            members: outcome.unwrap_or_default(),
        })
    }
}

impl Handler for ConsumerGroupHeartbeatRequest {
    fn authorize(&self, call: &Call<'_>) -> Result<(), ErrorCode> {
        call.authorize_group(Operation::Read, &self.group)?;
        self.topics.iter().flatten().try_for_each(|topic| call.authorize_topic(Operation::Describe, topic))
    }

    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let view = call.server.cache.view();
        let outcome = match &*self.group {
            "" => Err(ErrorCode::INVALID_REQUEST),
            id => call.with_group(Operation::Read, id, |group, moment| {
                group.consumer_heartbeat(self, call.joiner(None), view.cluster(), call.access(), moment)
            }),
        };
        call.reply::<Self>(
            &outcome.unwrap_or_else(|error| ConsumerGroupHeartbeatResponse { error, ..Default::default() }),
        )
    }
}

impl Handler for ListGroupsRequest {
    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let mut groups = Vec::new();
        if call.refusal.is_none() {
            call.server.for_each_shard(|shard, _| {
                groups.extend(shard.groups.values().filter(|group| !group.is_unused()).map(Group::list))
            });
        }
        let passes = |filter: &[String], value: &str| {
            filter.is_empty() || filter.iter().any(|it| it.eq_ignore_ascii_case(value))
        };
        let sees_all = call.may(Operation::Describe, ResourceType::Cluster, CLUSTER);
        groups.retain(|it| sees_all || call.may(Operation::Describe, ResourceType::Group, &it.group));
        groups.retain(|group| passes(&self.states, &group.state) && passes(&self.types, &group.group_type));
        call.reply::<Self>(&ListGroupsResponse {
            throttle_ms: 0,
            error: call.refusal.unwrap_or_default(),
            groups,
        })
    }
}

impl Handler for ConsumerGroupDescribeRequest {
    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let view = call.server.cache.view();
        let groups = each_once(&self.groups, |id| id).into_iter().map(|(id, _)| {
            let described = call.with_group(Operation::Describe, id, |group, _| {
                if id.is_empty() {
                    return Err(ErrorCode::INVALID_GROUP_ID);
                }
                group
                    .consumers
                    .exists()
                    .then(|| group.consumers.describe(view.cluster()))
                    .ok_or(ErrorCode::GROUP_ID_NOT_FOUND)
            });
            let described = described.and_then(|described| {
                let assignments =
                    described.members.iter().flat_map(|member| [&member.assignment, &member.target]);
                for topic in assignments.flat_map(|assignment| &assignment.topics) {
                    call.authorize_topic(Operation::Describe, &topic.name)?;
                }
                Ok(described)
            });
            match described {
                Ok(described) => {
                    let operations = call.operations(self.include_operations, ResourceType::Group, id);
                    DescribedConsumerGroup { operations, ..described }
                }
                Err(error) => DescribedConsumerGroup { error, group: id.clone(), ..Default::default() },
            }
        });
        call.reply::<Self>(&ConsumerGroupDescribeResponse { throttle_ms: 0, groups: groups.collect() })
    }
}

impl Handler for DescribeGroupsRequest {
    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let groups = each_once(&self.groups, |id| id).into_iter().map(|(id, _)| {
            match call.with_group(Operation::Describe, id, |group, _| Ok(group.describe())) {
                Ok(described) => {
                    let operations = call.operations(self.include_operations, ResourceType::Group, id);
                    DescribedGroup { operations, ..described }
                }
                Err(error) => DescribedGroup { error, group: id.clone(), ..Default::default() },
            }
        });
        call.reply::<Self>(&DescribeGroupsResponse { throttle_ms: 0, groups: groups.collect() })
    }
}
