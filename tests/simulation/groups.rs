//! The model's coordinator, which is the embedded cluster's state machine. A move of it keeps all state.

use super::brokers::{Brokers, Call, Reply};
use super::world::{UNIX_MS, now};
use super::{TOPIC, ms, secs};
use crate::ErrorCode;
use crate::broker_side::coordinator::{Group, Joiner, Moment, Rules, Sender, Shard};
use crate::wire::messages::Api;
use crate::wire::messages::consumer_group::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};
use crate::wire::messages::find_coordinator::{FindCoordinatorRequest, FindCoordinatorResponse};
use crate::wire::messages::membership::{
    HeartbeatRequest, HeartbeatResponse, JoinGroupRequest, JoinGroupResponse, LeaveGroupRequest,
    LeaveGroupResponse, LeavingMember, SyncGroupRequest, SyncGroupResponse,
};
use crate::wire::messages::offsets::{
    CommittedPartition, CommittedTopic, FetchedGroup, FetchedOffset, OffsetCommitRequest,
    OffsetCommitResponse, OffsetFetchRequest, OffsetFetchResponse, TopicOffsets,
};
use crate::wire::messages::payloads::OffsetValue;

pub(super) const GROUP: &str = "g";

fn at_this_moment<T>(shard: &mut Shard, work: impl FnOnce(&mut Shard, &mut Moment<'_>) -> T) -> T {
    let rules = Rules {
        initial_delay: ms(100),
        min_session_ms: 1,
        max_session_ms: i64::MAX,
        consumer_heartbeat_ms: 1000,
        consumer_session: secs(9),
    };
    work(shard, &mut Moment { now: now(), unix_ms: UNIX_MS, rules, write: &mut |_, _| Ok(()) })
}

/// What a held request's channel gives. If it is closed, the client is to look for the coordinator again.
fn held<T>(
    receiver: &mut Result<tokio::sync::oneshot::Receiver<T>, ErrorCode>,
) -> Option<Result<T, ErrorCode>> {
    match receiver.as_mut().map(|receiver| receiver.try_recv()) {
        Ok(Err(tokio::sync::oneshot::error::TryRecvError::Empty)) => None,
        Ok(received) => Some(received.or(Err(ErrorCode::NOT_COORDINATOR))),
        Err(code) => Some(Err(*code)),
    }
}

impl Brokers {
    pub(super) fn tick(&mut self) {
        self.has_timers = at_this_moment(&mut self.groups, Shard::tick);
        self.tick_transactions();
    }

    pub(super) fn committed(&mut self, partition: i32) -> Option<i64> {
        self.groups.group(GROUP).offsets.get(&(TOPIC.into(), partition)).map(|value| value.offset)
    }

    pub(super) fn with_group<T>(
        &mut self,
        call: &Call,
        work: impl FnOnce(&mut Group, &mut Moment<'_>) -> Result<T, ErrorCode>,
    ) -> Result<T, ErrorCode> {
        match call.refusal {
            Some(code) => Err(code),
            None if call.broker != self.coordinator => Err(ErrorCode::NOT_COORDINATOR),
            None => at_this_moment(&mut self.groups, |shard, moment| work(shard.group(GROUP), moment)),
        }
    }

    pub(super) fn serve_group(&mut self, api: Api, call: Call) -> Reply {
        let throttle_ms = call.throttle_ms;
        match api {
            Api::FindCoordinator => call.reply::<FindCoordinatorRequest>(&FindCoordinatorResponse {
                throttle_ms,
                error: call.refusal.unwrap_or_default(),
                message: None,
                id: self.coordinator,
                host: format!("b{}", self.coordinator),
                port: 9092,
            }),
            Api::JoinGroup => self.join(call),
            Api::SyncGroup => {
                let mut synced =
                    self.with_group(&call, |group, moment| Ok(group.classic.sync(&call.request(), moment)));
                Box::new(move |_| {
                    let outcome = held(&mut synced)?.and_then(|outcome| outcome);
                    let response =
                        outcome.unwrap_or_else(|error| SyncGroupResponse { error, ..Default::default() });
                    Some(call.frame::<SyncGroupRequest>(&SyncGroupResponse { throttle_ms, ..response }))
                })
            }
            Api::Heartbeat => {
                let HeartbeatRequest { member, generation, instance, .. } = call.request();
                let sender = Sender { member: &member, instance: instance.as_deref(), generation };
                let outcome = self.with_group(&call, |group, _| group.classic.heartbeat(sender, now()));
                call.reply::<HeartbeatRequest>(&HeartbeatResponse {
                    throttle_ms,
                    error: outcome.err().unwrap_or_default(),
                })
            }
            Api::LeaveGroup => {
                let LeaveGroupRequest { member, mut members, .. } = call.request();
                let leaving = members.pop().unwrap_or(LeavingMember { member, ..Default::default() });
                let outcome = self.with_group(&call, |group, moment| {
                    group.classic.leave(&leaving.member, leaving.instance.as_deref(), moment)
                });
                let error = outcome.err().unwrap_or_default();
                call.reply::<LeaveGroupRequest>(&LeaveGroupResponse {
                    throttle_ms,
                    error,
                    members: Vec::new(),
                })
            }
            Api::ConsumerGroupHeartbeat => {
                let request: ConsumerGroupHeartbeatRequest = call.request();
                let joiner = self.joiner(&call);
                let cluster = self.cluster();
                let outcome = self.with_group(&call, |group, moment| {
                    group.consumer_heartbeat(&request, joiner, &cluster, None, moment)
                });
                let response = outcome
                    .unwrap_or_else(|error| ConsumerGroupHeartbeatResponse { error, ..Default::default() });
                call.reply::<ConsumerGroupHeartbeatRequest>(&ConsumerGroupHeartbeatResponse {
                    throttle_ms,
                    ..response
                })
            }
            Api::OffsetCommit => self.commit(&call),
            Api::OffsetFetch => self.fetch_offsets(&call),
            _ => panic!("the model doesn't serve {api}"),
        }
    }

    fn joiner(&mut self, call: &Call) -> Joiner<'static> {
        self.last_id += 1;
        Joiner {
            client_id: "",
            host: String::new(),
            fresh_id: format!("m{}", self.last_id),
            version: call.incoming.version,
        }
    }

    fn join(&mut self, call: Call) -> Reply {
        let request: JoinGroupRequest = call.request();
        let joiner = self.joiner(&call);
        let mut joined = self
            .with_group(&call, |group, moment| Ok(group.as_classic(moment)?.join(&request, joiner, moment)));
        Box::new(move |_| {
            let response =
                held(&mut joined)?.unwrap_or_else(|error| JoinGroupResponse { error, ..Default::default() });
            Some(
                call.frame::<JoinGroupRequest>(&JoinGroupResponse {
                    throttle_ms: call.throttle_ms,
                    ..response
                }),
            )
        })
    }

    fn commit(&mut self, call: &Call) -> Reply {
        let request: OffsetCommitRequest = call.request();
        let offsets = &request.topics[0].partitions;
        let outcome = self.with_group(call, |group, _| {
            let sender = Sender {
                member: &request.member,
                instance: request.instance.as_deref(),
                generation: request.generation,
            };
            group.may_commit(sender, call.incoming.version, now())?;
            for it in offsets {
                let value =
                    OffsetValue { offset: it.offset, leader_epoch: it.leader_epoch, ..Default::default() };
                group.offsets.insert((TOPIC.into(), it.partition), value);
            }
            Ok(())
        });
        let error = outcome.err().unwrap_or_default();
        let partitions =
            offsets.iter().map(|it| CommittedPartition { partition: it.partition, error }).collect();
        let topics = vec![CommittedTopic { name: TOPIC.into(), partitions }];
        call.reply::<OffsetCommitRequest>(&OffsetCommitResponse { throttle_ms: call.throttle_ms, topics })
    }

    fn fetch_offsets(&mut self, call: &Call) -> Reply {
        let request: OffsetFetchRequest = call.request();
        let wanted = &request.groups[0];
        let found = self.with_group(call, |group, _| {
            group.may_fetch(wanted.member.as_deref(), wanted.member_epoch)?;
            let partitions =
                wanted.topics.iter().flatten().flat_map(|topic| &topic.partitions).map(|&partition| {
                    let key = (TOPIC.into(), partition);
                    if request.require_stable && group.pending.has(&key) {
                        return FetchedOffset {
                            partition,
                            error: ErrorCode::UNSTABLE_OFFSET_COMMIT,
                            ..Default::default()
                        };
                    }
                    let value = group.offsets.get(&key);
                    let (offset, leader_epoch) =
                        value.map_or((-1, -1), |value| (value.offset, value.leader_epoch));
                    FetchedOffset { partition, offset, leader_epoch, ..Default::default() }
                });
            Ok(vec![TopicOffsets { name: TOPIC.into(), partitions: partitions.collect() }])
        });
        let error = found.clone().err().unwrap_or_default();
        let groups = vec![FetchedGroup { group: GROUP.into(), topics: found.unwrap_or_default(), error }];
        let response = OffsetFetchResponse { throttle_ms: call.throttle_ms, groups, ..Default::default() };
        call.reply::<OffsetFetchRequest>(&response)
    }
}
