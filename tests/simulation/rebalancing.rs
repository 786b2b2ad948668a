//! Cooperative groups, static members, patterns and KIP-848: what each promises, and the traps of each.

use std::collections::BTreeMap;
use std::time::Duration;

use super::groups::GROUP;
use super::members::{Group, Member, Protocol, append};
use super::world::{Fault, World};
use super::{TOPIC, for_each_seed, ms, secs};
use crate::wire::messages::Api;
use crate::wire::messages::consumer_group::ConsumerGroupHeartbeatRequest;
use crate::wire::messages::membership::{HeartbeatRequest, JoinGroupRequest, SyncGroupRequest};
use crate::wire::messages::offsets::{OffsetCommitRequest, OffsetFetchRequest};
use crate::wire::messages::payloads::{Payload, Subscription};
use crate::{ErrorCode, ErrorKind, Rebalance};

const INCREMENTAL: [Protocol; 2] = [Protocol::Cooperative, Protocol::Consumer];
const HOUR: Duration = secs(3600);

/// By partition, the client that has it.
fn owners(group: &Group) -> BTreeMap<i32, usize> {
    group
        .members
        .iter()
        .flat_map(|member| member.partitions().into_iter().map(|it| (it, member.client)))
        .collect()
}

/// Writes to all partitions while the group changes. Gives those that didn't deliver at once, at any time.
fn stalled_within(group: &mut Group, time: Duration) -> Vec<i32> {
    let mut stalled = Vec::new();
    for _ in 0..time.as_millis() / 500 {
        let count = group.world.brokers.partitions.len();
        (0..count).for_each(|partition| append(&mut group.world.brokers, partition));
        group.poll_for(ms(500));
        let ends = (0..).zip(&group.world.brokers.partitions);
        stalled.extend(
            ends.filter(|(number, it)| !group.seen.contains(&(*number, it.end - 1)))
                .map(|(number, _)| number),
        );
    }
    stalled
}

#[test]
fn through_joins_leaves_and_kills_partitions_that_stay_never_stop() {
    for_each_seed(12, 1000, |seed| {
        let config = INCREMENTAL[seed as usize % 2].config().auto_commit_interval(secs(1));
        let mut world = World::new(seed, 4 + seed as i32 % 7);
        world.has_jitter = true;
        let mut group = Group::of(2, config.clone(), world);
        group.poll_for(secs(10));
        for _ in 0..4 {
            let before = owners(&group);
            let Group { world, members, .. } = &mut group;
            members.iter().for_each(|member| drop(member.story()));
            let chosen = world.rng.usize(..members.len());
            match world.rng.u8(..4) {
                0 if members.len() > 1 => {
                    world.block_on(members.remove(chosen).consumer.close_async(HOUR)).unwrap()
                }
                1 if members.len() > 1 => world.end(members.remove(chosen).client),
                _ => members.push(Member::join(world, config.clone())),
            }
            let stalled = stalled_within(&mut group, secs(16));
            let after = owners(&group);
            assert_eq!(after.len(), before.len());
            assert!(
                stalled.iter().all(|partition| before[partition] != after[partition]),
                "{stalled:?} in {before:?}"
            );
            let counts = group.members.iter().map(|member| member.partitions().len());
            assert!(counts.clone().max().unwrap() - counts.min().unwrap() <= 1, "{after:?}");
            for member in &group.members {
                let kept = member.partitions();
                assert!(member.events.lock().unwrap().iter().all(|event| match event {
                    Rebalance::Revoked { partitions } =>
                        partitions.iter().all(|key| !kept.contains(&key.partition())),
                    other => matches!(other, Rebalance::Assigned { .. }),
                }));
            }
        }
    });
}

#[test]
fn a_revoked_partition_goes_to_nobody_until_its_owner_polls_again_and_has_committed() {
    for protocol in Protocol::ALL {
        let mut group = Group::settled(1, protocol.config().auto_commit_interval(HOUR), 2);
        group.members[0].dawdles = 80;
        group.add(protocol.config());
        group.poll_for(secs(18));
        assert_eq!((group.members[0].partitions(), group.members[1].partitions()), (vec![0, 1], vec![]));
        assert_eq!(group.world.brokers.committed(1), None);
        group.poll_for(secs(10));
        let moved = group.members[1].partitions()[0];
        assert_eq!(group.world.brokers.committed(moved), Some(2));
        assert_eq!(group.members[0].losses(), 0);
    }
}

#[test]
fn a_partition_that_stays_keeps_its_pause_and_what_it_had_fetched() {
    for protocol in INCREMENTAL {
        let mut group = Group::settled(1, protocol.config(), 2);
        for partition in 0..2 {
            group.members[0].consumer.pause((TOPIC, partition)).unwrap();
            append(&mut group.world.brokers, partition as usize);
        }
        group.add(protocol.config());
        group.poll_for(secs(15));
        let kept = group.members[0].partitions()[0];
        assert!(!group.seen.contains(&(kept, 2)));
        let Group { members, seen, .. } = &mut group;
        members[0].consumer.resume((TOPIC, kept)).unwrap();
        members[0].poll(seen);
        assert!(seen.contains(&(kept, 3)));
    }
}

#[test]
fn a_cooperative_member_states_what_it_owns_and_joins_again_as_soon_as_it_has_let_go() {
    let config = Protocol::Cooperative.config().client_rack("r");
    let mut group = Group::settled(1, config.clone(), 2);
    group.add(config);
    group.poll_for(secs(10));
    let mut joins = group.world.sent(Api::JoinGroup);
    joins.retain(|sent| sent.client == 0);
    let stated = joins.iter().map(|sent| {
        let subscription =
            Subscription::decode(&sent.request::<JoinGroupRequest>().protocols[0].bytes).unwrap();
        assert_eq!(subscription.user_data[..], subscription.generation.to_be_bytes());
        assert_eq!(subscription.rack.as_deref(), Some("r"));
        (subscription.generation, subscription.owned[0].partitions.len())
    });
    assert_eq!(Vec::from_iter(stated), [(1, 2), (2, 1)]);
    assert!(joins[1].at - joins[0].at < ms(600), "{joins:?}");
}

#[test]
fn a_group_migrates_to_cooperative_in_two_rolling_restarts() {
    let with = |list| Protocol::Eager.config().partition_assignment_strategy(list);
    let mut group = Group::settled(2, with("range"), 4);
    for (list, last_revocation) in [("cooperative-sticky,range", 2), ("cooperative-sticky", 0)] {
        for _ in 0..2 {
            group.members.iter().for_each(|member| drop(member.story()));
            drop(group.members.remove(0));
            group.add(with(list));
            (0..4).for_each(|partition| append(&mut group.world.brokers, partition));
            group.poll_for(secs(15));
            group.catch_up();
        }
        // Beside another assignor, it is eager.
        let revoked = group.members[0].events.lock().unwrap().iter().find_map(|event| match event {
            Rebalance::Revoked { partitions } => Some(partitions.len()),
            _ => None,
        });
        assert_eq!(revoked.unwrap_or(0), last_revocation);
    }
}

#[test]
fn a_commit_that_meets_a_rebalance_is_sent_again_after_it_and_loses_no_partition() {
    let cases = [
        (Protocol::Cooperative, Fault::Refuse(ErrorCode::REBALANCE_IN_PROGRESS)),
        (Protocol::Consumer, Fault::Refuse(ErrorCode::STALE_MEMBER_EPOCH)),
        // It arrives in the next generation.
        (Protocol::Cooperative, Fault::DelayRequest(secs(2))),
        (Protocol::Consumer, Fault::DelayRequest(secs(2))),
    ];
    for (protocol, fault) in cases {
        let config = protocol.config().enable_auto_commit(false).heartbeat_interval(ms(500));
        let mut group = Group::settled(1, config.clone(), 1);
        group.members[0].story();
        group.add(config);
        group.world.faults.push((Api::OffsetCommit, fault));
        group.world.block_on(group.members[0].consumer.commit_async(HOUR)).unwrap();
        assert_eq!(group.world.sent(Api::OffsetCommit).len(), 2, "{protocol:?} {fault:?}");
        assert_eq!(group.world.brokers.committed(0), Some(2));
        group.poll_for(secs(5));
        assert!(group.members[0].story().iter().all(|line| line == "assigned []"));
    }
}

#[test]
fn partitions_that_are_lost_are_not_committed() {
    let cases = [
        (Protocol::Cooperative, Api::Heartbeat, ErrorCode::ILLEGAL_GENERATION),
        (Protocol::Cooperative, Api::Heartbeat, ErrorCode::UNKNOWN_MEMBER_ID),
        (Protocol::Consumer, Api::ConsumerGroupHeartbeat, ErrorCode::FENCED_MEMBER_EPOCH),
        (Protocol::Consumer, Api::ConsumerGroupHeartbeat, ErrorCode::UNKNOWN_MEMBER_ID),
    ];
    for (protocol, api, code) in cases {
        let mut group = Group::settled(1, protocol.config().auto_commit_interval(HOUR), 1);
        group.members[0].story();
        group.world.faults.push((api, Fault::Refuse(code)));
        group.world.run_for(secs(4));
        let error = group.world.block_on(group.members[0].consumer.commit_async(HOUR)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Rejected);
        group.poll_for(secs(15));
        assert_eq!(group.members[0].story(), ["lost [0]", "assigned [0]"]);
        assert!(group.world.sent(Api::OffsetCommit).is_empty());
        assert_eq!(group.members[0].consumer.handle().stats().losses(), 1);
    }
}

#[test]
fn a_member_that_is_cut_off_while_it_joins_stops_reading_when_its_session_ends() {
    let mut group = Group::settled(1, Protocol::Cooperative.config(), 2);
    group.add(Protocol::Cooperative.config());
    group.world.run_until(|world| world.sent(Api::JoinGroup).len() == 2);
    group.world.faults.push((Api::JoinGroup, Fault::DelayRequest(HOUR)));
    group.world.run_until(|world| world.faults.is_empty());
    group.world.cut_off = Some(0);
    group.poll_for(secs(15));
    assert_eq!((group.members[0].losses(), group.members[1].partitions()), (1, vec![0, 1]));
}

#[test]
fn a_static_member_that_restarts_gets_its_partitions_back_with_no_rebalance() {
    for protocol in Protocol::ALL {
        let config = |name: usize| protocol.config().group_instance_id(format!("i{name}"));
        let mut group = Group::of(0, config(0), World::new(1, 4));
        (0..2).for_each(|name| group.add(config(name)));
        group.poll_for(secs(10));
        group.world.log.clear();
        // One of them leads.
        for name in 0..2 {
            let mut old = group.members.remove(0);
            let had = old.partitions();
            group.members[0].story();
            group.world.block_on(old.consumer.close_async(HOUR)).unwrap();
            group.poll_for(secs(3));
            group.add(config(name));
            group.poll_for(secs(15));
            assert_eq!((had.len(), group.members[1].partitions()), (2, had));
            assert_eq!(group.members[0].story(), [""; 0]);
        }
        let world = &group.world;
        assert!(world.sent(Api::LeaveGroup).is_empty());
        assert!(
            world
                .requests::<SyncGroupRequest>()
                .iter()
                .all(|it| it.instance.is_some() && it.assignments.is_empty())
        );
        assert!(world.requests::<HeartbeatRequest>().iter().all(|it| it.instance.is_some()));
        assert!(world.requests::<OffsetCommitRequest>().iter().all(|it| it.instance.is_some()));
    }
}

#[test]
fn a_static_leader_that_skipped_the_assignment_still_notices_new_partitions() {
    let config = Protocol::Eager.config().group_instance_id("i").metadata_max_age(secs(5));
    let mut group = Group::settled(1, config.clone(), 1);
    group.world.end(group.members.remove(0).client);
    group.add(config);
    group.poll_for(secs(3));
    assert!(group.world.requests::<SyncGroupRequest>()[0].assignments.is_empty());
    group.world.brokers.add_output(1);
    group.world.brokers.first_output = 2;
    group.poll_for(secs(10));
    assert_eq!(group.members[0].partitions(), [0, 1]);
}

#[test]
fn range_goes_by_instance_ids_and_not_by_the_order_of_joining() {
    let mut group = Group::of(0, Protocol::Eager.config(), World::new(1, 2));
    for name in ["b", "a"] {
        group.add(Protocol::Eager.config().group_instance_id(name));
        group.poll_for(secs(10));
    }
    assert_eq!((group.members[0].partitions(), group.members[1].partitions()), (vec![1], vec![0]));
}

#[test]
fn a_static_member_leaves_for_good_by_subscribing_to_nothing() {
    for protocol in Protocol::ALL {
        let mut group = Group::settled(1, protocol.config().group_instance_id("i"), 1);
        group.members[0].consumer.subscribe([""; 0]).unwrap();
        group.poll_for(secs(1));
        assert_eq!(group.world.brokers.groups.group(GROUP).list().state, "Empty");
    }
}

#[test]
fn of_two_with_one_instance_id_one_stays_out_and_says_why_again_and_again() {
    for (protocol, loser, code) in [
        (Protocol::Cooperative, 0, ErrorCode::FENCED_INSTANCE_ID),
        (Protocol::Consumer, 1, ErrorCode::UNRELEASED_INSTANCE_ID),
    ] {
        let config = protocol.config().group_instance_id("i");
        let mut group = Group::settled(1, config.clone(), 1);
        group.expects_errors = true;
        group.add(config);
        group.world.run_for(secs(4));
        group.world.log.clear();
        group.poll_for(secs(20));
        let errors = &group.members[loser].errors;
        assert!(errors.len() > 10 && errors.iter().all(|error| error.code() == Some(code)), "{errors:?}");
        assert!(group.world.log.iter().all(|sent| sent.client != loser || sent.api == Api::Fetch));
        assert_eq!(group.members[1 - loser].partitions(), [0]);
    }
}

fn is_full(request: &ConsumerGroupHeartbeatRequest) -> bool {
    request.topics.is_some()
        && request.pattern.is_some()
        && request.owned.is_some()
        && request.rebalance_timeout_ms > 0
}

#[test]
fn heartbeats_keep_one_id_say_only_what_has_changed_and_say_all_after_any_failure() {
    let mut group = Group::of(1, Protocol::Consumer.config(), World::new(1, 1));
    group.poll_for(secs(3));
    let sent = group.world.requests::<ConsumerGroupHeartbeatRequest>();
    assert!(is_full(&sent[0]) && sent[0].epoch == 0 && sent[0].owned == Some(Vec::new()));
    assert_eq!((sent[1].topics.clone(), sent[1].owned.as_ref().map(Vec::len)), (None, Some(1)));
    assert_eq!((sent[2].topics.clone(), sent[2].owned.clone()), (None, None));
    let times = Vec::from_iter(group.world.sent(Api::ConsumerGroupHeartbeat).iter().map(|it| it.at));
    assert!(times[1] - times[0] < ms(200) && times[2] - times[1] >= secs(1), "{times:?}");
    let read = group.world.requests::<OffsetFetchRequest>().remove(0).groups.remove(0);
    assert_eq!((read.member.as_ref(), read.member_epoch), (Some(&sent[0].member), 1));

    group.expects_errors = true;
    let denied = ErrorCode::TOPIC_AUTHORIZATION_FAILED;
    for fault in [
        Fault::LoseReply,
        Fault::DelayReply(HOUR),
        Fault::Refuse(ErrorCode::NOT_COORDINATOR),
        Fault::Refuse(denied),
    ] {
        group.world.log.clear();
        group.world.faults.push((Api::ConsumerGroupHeartbeat, fault));
        group.poll_for(secs(8));
        let later = group.world.requests::<ConsumerGroupHeartbeatRequest>();
        assert_eq!([0, 1, 2].map(|index| is_full(&later[index])), [false, true, false], "{fault:?}");
        assert!(later.iter().all(|it| it.member == sent[0].member));
    }
    assert_eq!(Vec::from_iter(group.members[0].errors.iter().map(|error| error.code())), [Some(denied)]);
    assert_eq!(group.members[0].story(), ["assigned [0]"]);
}

#[test]
fn a_lost_reply_with_a_new_epoch_costs_no_partition() {
    let mut group = Group::settled(2, Protocol::Consumer.config(), 2);
    group.members[0].story();
    let mut other = group.members.remove(1);
    let moved = other.partitions();
    group.world.block_on(other.consumer.close_async(HOUR)).unwrap();
    group.world.faults.push((Api::ConsumerGroupHeartbeat, Fault::LoseReply));
    group.poll_for(secs(5));
    assert_eq!(group.members[0].story(), [format!("assigned {moved:?}")]);
}

#[test]
fn refusals_that_no_retry_cures_end_the_heartbeats_until_the_next_subscription() {
    for code in [30, 35, 42, 81, 82, 111, 112, 128].map(ErrorCode::new) {
        let mut group = Group::settled(1, Protocol::Consumer.config(), 1);
        group.expects_errors = true;
        group.world.faults.push((Api::ConsumerGroupHeartbeat, Fault::Refuse(code)));
        group.poll_for(secs(12));
        assert_eq!(group.world.sent(Api::ConsumerGroupHeartbeat).len(), 1);
        assert_eq!((group.members[0].errors[0].code(), group.members[0].losses()), (Some(code), 1));
        group.members[0].consumer.subscribe([TOPIC]).unwrap();
        group.catch_up();
    }
}

#[test]
fn where_the_new_protocol_is_not_served_the_classic_one_is_used() {
    let mut world = World::new(1, 2);
    world.faults.push((Api::ConsumerGroupHeartbeat, Fault::Refuse(ErrorCode::UNSUPPORTED_VERSION)));
    let mut group = Group::of(1, Protocol::Consumer.config(), world);
    group.catch_up();
    // The group is a classic one now.
    group.add(Protocol::Consumer.config());
    group.poll_for(secs(10));
    assert_eq!(group.members[1].partitions().len(), 1);
    assert_eq!(group.world.sent(Api::ConsumerGroupHeartbeat).len(), 2);
}

#[test]
fn an_assigned_topic_that_the_metadata_lacks_is_taken_up_once_it_is_known() {
    for is_pattern in [false, true] {
        let mut world = World::new(1, 1);
        world.brokers.hides_topic = true;
        world.brokers.topic_id = [9; 16];
        let mut group = Group::of(1, Protocol::Consumer.config(), world);
        if is_pattern {
            group.members[0].consumer.subscribe_pattern("t.*").unwrap();
        }
        group.poll_for(secs(10));
        let is_unacknowledged =
            |it: &ConsumerGroupHeartbeatRequest| it.owned.as_ref().is_none_or(Vec::is_empty);
        assert!(group.world.requests::<ConsumerGroupHeartbeatRequest>().iter().all(is_unacknowledged));
        group.world.brokers.hides_topic = false;
        group.poll_for(secs(5));
        assert_eq!(group.members[0].story(), ["assigned [0]"]);
    }
}

#[test]
fn a_subscription_by_names_clears_the_brokers_pattern() {
    let mut group = Group::settled(1, Protocol::Consumer.config(), 1);
    group.members[0].consumer.subscribe_pattern("[st]").unwrap();
    group.poll_for(secs(3));
    group.members[0].consumer.subscribe(["other"]).unwrap();
    group.poll_for(secs(3));
    let patterns =
        group.world.requests::<ConsumerGroupHeartbeatRequest>().into_iter().filter_map(|it| it.pattern);
    assert_eq!(Vec::from_iter(patterns), ["[st]", ""]);
    assert!(group.members[0].partitions().is_empty());
    assert_eq!(group.members[0].count(|event| matches!(event, Rebalance::Revoked { .. })), 1);
}

#[test]
fn after_a_matched_topic_is_deleted_the_refreshes_come_to_rest() {
    let mut group = Group::settled(
        1,
        Protocol::Eager.config().topic_metadata_propagation_max(secs(1)).metadata_max_idle(secs(5)),
        1,
    );
    group.members[0].consumer.subscribe_pattern("t").unwrap();
    group.poll_for(secs(5));
    assert_eq!(group.members[0].partitions(), [0]);
    group.world.brokers.hides_topic = true;
    group.members[0].consumer.metadata().request_update();
    group.poll_for(secs(30));
    assert!(group.members[0].partitions().is_empty());
    group.world.log.clear();
    group.poll_for(secs(60));
    assert_eq!(group.world.sent(Api::Metadata).len(), 0);
}

#[test]
fn a_member_that_stops_polling_is_out_until_it_polls_again() {
    for protocol in INCREMENTAL {
        let mut group = Group::settled(1, protocol.config(), 1);
        group.world.run_for(secs(100));
        assert_eq!(group.world.brokers.groups.group(GROUP).list().state, "Empty");
        group.poll_for(secs(5));
        assert_eq!(group.members[0].story(), ["assigned [0]", "lost [0]", "assigned [0]"]);
    }
}

#[test]
fn commits_in_the_background_are_merged_while_they_wait() {
    let mut group = Group::settled(1, Protocol::Eager.config().enable_auto_commit(false), 1);
    group.world.faults.push((Api::OffsetCommit, Fault::DelayRequest(secs(2))));
    for _ in 0..100 {
        append(&mut group.world.brokers, 0);
        group.poll_for(ms(10));
        group.members[0].consumer.handle().commit_in_background().unwrap();
    }
    group.poll_for(secs(2));
    assert_eq!((group.world.sent(Api::OffsetCommit).len(), group.world.brokers.committed(0)), (2, Some(202)));
}

#[test]
fn a_topic_that_a_new_pattern_leaves_out_is_not_taken_up_again_from_the_old_assignment() {
    let mut group = Group::settled(1, Protocol::Consumer.config(), 1);
    group.members[0].story();
    group.world.faults.push((Api::ConsumerGroupHeartbeat, Fault::DelayRequest(secs(2))));
    group.members[0].consumer.subscribe_pattern("other.*").unwrap();
    group.poll_for(secs(5));
    assert!(group.members[0].story().iter().all(|line| line != "assigned [0]"));
}
