//! The model's coordinator, which is the embedded cluster's state machine. A move of it keeps all state.

use super::brokers::{Brokers, Call, Reply};
use super::world::{UNIX_MS, now};
use super::{TOPIC, ms};
use crate::ErrorCode;
use crate::broker_side::coordinator::{Group, Joiner, Moment, Rules, Shard};
use crate::wire::messages::Api;
use crate::wire::messages::find_coordinator::{FindCoordinatorRequest, FindCoordinatorResponse};
use crate::wire::messages::membership::{
    HeartbeatRequest, HeartbeatResponse, JoinGroupRequest, JoinGroupResponse, LeaveGroupRequest,
    LeaveGroupResponse, SyncGroupRequest, SyncGroupResponse,
};
use crate::wire::messages::offsets::{
    CommittedPartition, CommittedTopic, FetchedOffset, OffsetCommitRequest, OffsetCommitResponse,
    OffsetFetchRequest, OffsetFetchResponse, TopicOffsets,
};
use crate::wire::messages::payloads::OffsetValue;

pub(super) const GROUP: &str = "g";

fn at_this_moment<T>(shard: &mut Shard, work: impl FnOnce(&mut Shard, &mut Moment<'_>) -> T) -> T {
    let rules = Rules { initial_delay: ms(100), min_session_ms: 1, max_session_ms: i64::MAX };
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
                    self.with_group(&call, |group, moment| Ok(group.sync(&call.request(), moment)));
                Box::new(move |_| {
                    let outcome = held(&mut synced)?.and_then(|outcome| outcome);
                    let error = outcome.clone().err().unwrap_or_default();
                    let assignment = outcome.unwrap_or_default();
                    Some(call.frame::<SyncGroupRequest>(&SyncGroupResponse {
                        throttle_ms,
                        error,
                        assignment,
                    }))
                })
            }
            Api::Heartbeat => {
                let HeartbeatRequest { member, generation, .. } = call.request();
                let outcome = self.with_group(&call, |group, _| group.heartbeat(&member, generation, now()));
                call.reply::<HeartbeatRequest>(&HeartbeatResponse {
                    throttle_ms,
                    error: outcome.err().unwrap_or_default(),
                })
            }
            Api::LeaveGroup => {
                let LeaveGroupRequest { member, .. } = call.request();
                let outcome = self.with_group(&call, |group, moment| group.leave(&member, moment));
                call.reply::<LeaveGroupRequest>(&LeaveGroupResponse {
                    throttle_ms,
                    error: outcome.err().unwrap_or_default(),
                })
            }
            Api::OffsetCommit => self.commit(&call),
            Api::OffsetFetch => self.fetch_offsets(&call),
            _ => panic!("the model doesn't serve {api}"),
        }
    }

    fn join(&mut self, call: Call) -> Reply {
        let request: JoinGroupRequest = call.request();
        self.last_id += 1;
        let joiner = Joiner {
            client_id: "",
            host: String::new(),
            fresh_id: format!("m{}", self.last_id),
            must_echo_id: true,
        };
        let mut joined = self.with_group(&call, |group, moment| Ok(group.join(&request, joiner, moment)));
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
            group.may_commit(&request.member, request.generation, now())?;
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
        let found = self.with_group(call, |group, _| {
            let partitions =
                request.topics.iter().flatten().flat_map(|topic| &topic.partitions).map(|&partition| {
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
        let response =
            OffsetFetchResponse { throttle_ms: call.throttle_ms, topics: found.unwrap_or_default(), error };
        call.reply::<OffsetFetchRequest>(&response)
    }
}
