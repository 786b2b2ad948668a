//! The fetcher and the member, through faults and time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::brokers::{Brokers, Health};
use super::groups::GROUP;
use super::world::{Fault, World, config};
use super::{TOPIC, for_each_seed, ms, secs};
use crate::records::{BatchHeader, HEADER_BYTES};
use crate::wire::messages::Api;
use crate::{Compression, Config, Consumer, ErrorCode, OffsetReset, Rebalance};

const APIS: [Api; 11] = [
    Api::Fetch,
    Api::Fetch,
    Api::ListOffsets,
    Api::OffsetForLeaderEpoch,
    Api::Metadata,
    Api::FindCoordinator,
    Api::JoinGroup,
    Api::SyncGroup,
    Api::Heartbeat,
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

fn append(brokers: &mut Brokers, partition: usize) {
    // Two records, with the values "a" and "b".
    let mut batch = [&[0; HEADER_BYTES][..], b"\x0e\0\0\0\x01\x02a\0\x0e\0\0\x02\x01\x02b\0"].concat();
    BatchHeader::unsent(2, 0, Compression::None, 0, 0).seal(&mut batch);
    brokers.partitions[partition].append(&batch).unwrap();
}

fn grouped() -> Config {
    config()
        .group_id(GROUP)
        .auto_offset_reset(OffsetReset::Earliest)
        .session_timeout(secs(9))
        .max_poll_interval(secs(60))
}

struct Member {
    consumer: Consumer,
    client: usize,
    /// What its callback has been told.
    events: Arc<Mutex<Vec<Rebalance>>>,
    /// For each partition, the offset that must come next, once one has come since the assignment.
    next: BTreeMap<i32, i64>,
    told: usize,
}

impl Member {
    fn join(world: &mut World, config: Config) -> Self {
        let mut consumer = world.consumer(config);
        let events = Arc::<Mutex<Vec<_>>>::default();
        let log = events.clone();
        consumer.on_rebalance(move |_, event| log.lock().unwrap().push(event.clone()));
        consumer.subscribe([TOPIC]).unwrap();
        Self { consumer, client: world.clients.len() - 1, events, next: BTreeMap::new(), told: 0 }
    }

    /// Takes all that has come, and checks that nothing is skipped or repeated within an assignment.
    fn poll(&mut self, seen: &mut BTreeSet<(i32, i64)>) {
        while let Some(record) = self.consumer.poll(Duration::ZERO).unwrap() {
            let told = self.events.lock().unwrap().len();
            if std::mem::replace(&mut self.told, told) != told {
                self.next.clear();
            }
            let (partition, offset) = (record.partition(), record.offset());
            let expected = self.next.insert(partition, offset + 1);
            assert!(
                expected.is_none_or(|expected| expected == offset),
                "{offset} came in place of {expected:?}"
            );
            assert!(
                offset == 0 || seen.contains(&(partition, offset - 1)),
                "a record before {offset} is missed"
            );
            seen.insert((partition, offset));
        }
    }

    fn count(&self, is_counted: fn(&Rebalance) -> bool) -> usize {
        self.events.lock().unwrap().iter().filter(|event| is_counted(event)).count()
    }

    fn losses(&self) -> usize {
        self.count(|event| matches!(event, Rebalance::Lost { .. }))
    }
}

struct Group {
    world: World,
    members: Vec<Member>,
    seen: BTreeSet<(i32, i64)>,
}

impl Group {
    fn of(members: usize, config: Config, mut world: World) -> Self {
        let members = (0..members).map(|_| Member::join(&mut world, config.clone())).collect();
        Self { world, members, seen: BTreeSet::new() }
    }

    fn poll_for(&mut self, time: Duration) {
        let end = self.world.elapsed() + time;
        while self.world.elapsed() < end {
            self.world.run_for(time.min(ms(250)));
            self.members.iter_mut().for_each(|member| member.poll(&mut self.seen));
            let owned = Vec::from_iter(self.members.iter().flat_map(|member| member.consumer.assignment()));
            assert_eq!(
                BTreeSet::from_iter(&owned).len(),
                owned.len(),
                "a partition has two owners: {owned:?}"
            );
            for partition in 0..self.world.brokers.partitions.len() as i32 {
                let committed = self.world.brokers.committed(partition).unwrap_or(0);
                assert!(
                    committed == 0 || self.seen.contains(&(partition, committed - 1)),
                    "{committed} is ahead"
                );
            }
        }
    }

    /// Polls until all is read and each partition has an owner.
    fn catch_up(&mut self) {
        for _ in 0..300 {
            self.poll_for(secs(1));
            let partitions = &self.world.brokers.partitions;
            let owned: usize = self.members.iter().map(|member| member.consumer.assignment().count()).sum();
            if owned == partitions.len()
                && self.seen.len() as i64 == partitions.iter().map(|it| it.end).sum::<i64>()
            {
                return;
            }
        }
        panic!("the group is stuck, with {} records", self.seen.len());
    }
}

fn history(seed: u64, reached: &mut Reached) {
    let partitions = 1 + seed as usize % 5;
    let mut world = World::new(seed, partitions as i32);
    world.has_jitter = true;
    let config =
        grouped().auto_commit_interval(secs(1)).prefetch_max_bytes(world.rng.choice([200, 1 << 20]).unwrap());
    let mut group = Group::of(2, config.clone(), world);
    for _ in 0..15 {
        let Group { world, members, .. } = &mut group;
        for _ in 0..world.rng.u8(..4) {
            append(&mut world.brokers, world.rng.usize(..partitions));
        }
        let chosen = world.rng.usize(..members.len());
        let name = match world.rng.u8(..12) {
            0 if members.len() < 4 => {
                members.push(Member::join(world, config.clone()));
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
                }
                "pauses"
            }
            4 => {
                world.cut_off = Some(members[chosen].client);
                group.poll_for(secs(12));
                group.world.cut_off = None;
                "members cut off"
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
        assert!(reached.len() == 18 && reached.values().all(|count| *count >= 3), "{reached:#?}");
    }
}

/// One member, which has read a batch of each of three partitions.
fn settled(config: Config) -> Group {
    let mut world = World::new(1, 3);
    (0..3).for_each(|partition| append(&mut world.brokers, partition));
    let mut group = Group::of(1, config, world);
    group.catch_up();
    group.world.log.clear();
    group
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
