//! The fetcher and the member, through faults and time.

use std::collections::{BTreeMap, BTreeSet};

use super::brokers::Health;
use super::members::{Group, Member, Protocol, append, grouped};
use super::world::{Fault, World};
use super::{TOPIC, for_each_seed, ms, secs};
use crate::wire::messages::Api;
use crate::{Config, ErrorCode, Position};

const APIS: [Api; 13] = [
    Api::Fetch,
    Api::Fetch,
    Api::ListOffsets,
    Api::OffsetForLeaderEpoch,
    Api::Metadata,
    Api::FindCoordinator,
    Api::JoinGroup,
    Api::SyncGroup,
    Api::Heartbeat,
    Api::ConsumerGroupHeartbeat,
    Api::ConsumerGroupHeartbeat,
    Api::OffsetCommit,
    Api::OffsetFetch,
];
/// Each of these APIs retries them.
const PASSING_CODES: [ErrorCode; 3] = [
    ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode::COORDINATOR_NOT_AVAILABLE,
    ErrorCode::REQUEST_TIMED_OUT,
];

type Reached = BTreeMap<&'static str, usize>;

fn history(seed: u64, reached: &mut Reached) {
    // With the most, each broker has a fetch session.
    let partitions = [1, 2, 3, 5, 27][seed as usize % 5];
    let mut world = World::new(seed, partitions as i32);
    world.has_jitter = true;
    world.brokers.fetches.follower = Some(2);
    let config = Protocol::ALL[seed as usize % 3]
        .config()
        .auto_commit_interval(secs(1))
        .prefetch_max_bytes(world.rng.choice([200, 1 << 20]).unwrap())
        .client_rack(world.rng.choice(["", "", "r"]).unwrap());
    let join = |world: &mut World| {
        let instance = format!("i{}", world.clients.len());
        let config =
            if world.rng.u8(..4) == 0 { config.clone().group_instance_id(instance) } else { config.clone() };
        Member::join(world, config)
    };
    let mut group = Group::of(0, config.clone(), world);
    group.members = vec![join(&mut group.world), join(&mut group.world)];
    for _ in 0..15 {
        let Group { world, members, .. } = &mut group;
        for _ in 0..world.rng.u8(..4) {
            append(&mut world.brokers, world.rng.usize(..partitions));
        }
        let chosen = world.rng.usize(..members.len());
        let name = match world.rng.u8(..13) {
            0 if members.len() < 4 => {
                members.push(join(world));
                "joins"
            }
            1 if members.len() > 1 => {
                drop(members.remove(chosen));
                "leaves"
            }
            2 if members.len() > 1 => {
                world.end(members.remove(chosen).client);
                "killed members"
            }
            3 => {
                let consumer = &mut members[chosen].consumer;
                for key in Vec::from_iter(consumer.assignment().cloned()) {
                    consumer.pause(&key).and_then(|()| consumer.resume(&key)).unwrap();
                    if let Some(position) = consumer.position(&key).filter(|_| world.rng.bool()) {
                        consumer.seek(&key, Position::Offset(position)).unwrap();
                    }
                }
                "pauses and seeks"
            }
            4 => {
                world.cut_off = Some(members[chosen].client);
                group.poll_for(secs(12));
                group.world.cut_off = None;
                "members cut off"
            }
            5 => {
                members[chosen].consumer.subscribe([TOPIC]).unwrap();
                "subscriptions"
            }
            _ => world.disturb(&APIS, &PASSING_CODES),
        };
        *reached.entry(name).or_default() += 1;
        let pause = ms(group.world.rng.choice([2, 20, 300, 4000]).unwrap());
        group.poll_for(pause);
    }
    group.world.heal_brokers();
    group.world.faults.clear();
    group.catch_up();
    *reached.entry("lost assignments").or_default() +=
        group.members.iter().map(Member::losses).sum::<usize>();
    *reached.entry("validations").or_default() += group.world.sent(Api::OffsetForLeaderEpoch).len();
}

#[test]
fn no_history_misses_a_record_commits_ahead_or_gives_a_partition_two_owners() {
    let mut reached = Reached::new();
    if for_each_seed(150, 10_000, |seed| history(seed, &mut reached)) {
        assert!(reached.len() == 19 && reached.values().all(|count| *count >= 3), "{reached:#?}");
    }
}

/// One member, which has read a batch of each of three partitions.
fn settled(config: Config) -> Group {
    Group::settled(1, config, 3)
}

fn assert_undisturbed(group: &Group) {
    assert_eq!(group.members[0].count(|_| true), 1, "{:?}", group.members[0].events);
}

#[test]
fn a_throttle_of_over_a_third_of_the_session_is_honoured_and_costs_no_membership() {
    let mut group = settled(grouped().heartbeat_interval(secs(1)));
    group.world.faults.push((Api::Heartbeat, Fault::Throttle(secs(6))));
    group.poll_for(secs(30));
    let sent = group.world.sent(Api::Heartbeat);
    assert!(sent[1].at - sent[0].at >= secs(6) && sent[1].connection == sent[0].connection, "{sent:#?}");
    assert_undisturbed(&group);
}

#[test]
fn closing_waits_out_a_throttle_to_commit() {
    let mut group = settled(grouped().auto_commit_interval(secs(3600)));
    let Group { world, members, .. } = &mut group;
    world.faults.push((Api::OffsetCommit, Fault::Throttle(secs(6))));
    world.block_on(members[0].consumer.commit_async(secs(60))).unwrap();
    append(&mut world.brokers, 0);
    group.catch_up();
    group.world.block_on(group.members[0].consumer.close_async(secs(60))).unwrap();
    assert_eq!(group.world.brokers.committed(0), Some(4));
}

#[test]
fn a_frozen_coordinator_costs_neither_the_membership_nor_a_commit() {
    let mut group = settled(grouped().enable_auto_commit(false));
    group.world.set_health(1, Health::Frozen);
    let start = group.world.elapsed();
    group.world.block_on(group.members[0].consumer.commit_async(secs(60))).unwrap();
    assert!(group.world.elapsed() - start < secs(9));
    group.poll_for(secs(30));
    assert_undisturbed(&group);
}

#[test]
fn partitions_are_lost_when_the_session_ends_and_not_before() {
    let mut group = settled(grouped());
    group.world.run_until(|world| !world.sent(Api::Heartbeat).is_empty());
    group.world.faults = vec![(Api::Heartbeat, Fault::LoseRequest); 1000];
    group.poll_for(ms(8750));
    assert_undisturbed(&group);
    group.poll_for(ms(250));
    assert_eq!(group.members[0].losses(), 1);
}

#[test]
fn a_member_that_stops_polling_leaves_after_max_poll_interval() {
    let mut group = settled(grouped());
    let took = group.world.run_until(|world| !world.sent(Api::LeaveGroup).is_empty());
    assert!((secs(60)..secs(67)).contains(&took), "{took:?}");
    group.catch_up();
    assert_eq!(group.members[0].losses(), 1);
}

#[test]
fn automatic_commits_do_not_pile_up_before_a_slow_coordinator() {
    let mut group = settled(grouped().auto_commit_interval(ms(100)));
    group.world.faults = vec![(Api::OffsetCommit, Fault::DelayRequest(secs(1))); 1000];
    group.poll_for(secs(20));
    let start = group.world.elapsed();
    group.world.block_on(group.members[0].consumer.commit_async(secs(60))).unwrap();
    assert!(group.world.elapsed() - start < secs(4));
}

#[test]
fn a_commit_that_hangs_while_heartbeats_pass_is_sent_again_and_no_connection_idles_past_a_session() {
    let mut group = settled(grouped().enable_auto_commit(false));
    group.world.faults.push((Api::OffsetCommit, Fault::DelayRequest(secs(3600))));
    for _ in 0..2 {
        let start = group.world.elapsed();
        group.world.block_on(group.members[0].consumer.commit_async(secs(60))).unwrap();
        assert!(group.world.elapsed() - start < secs(4));
        group.poll_for(secs(10));
    }
    let connections =
        BTreeSet::from_iter(group.world.sent(Api::OffsetCommit).iter().map(|sent| sent.connection));
    assert_eq!(connections.len(), 3);
    assert_undisturbed(&group);
}
