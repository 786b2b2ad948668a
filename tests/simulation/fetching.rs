//! Fetch sessions, followers, seeks beside long polls, and the lag.

use std::pin::pin;
use std::time::Duration;

use super::brokers::Health;
use super::members::append;
use super::world::{Fault, World, config, poll_now};
use super::{TOPIC, ms, secs};
use crate::records::{BatchHeader, HEADER_BYTES};
use crate::wire::messages::Api;
use crate::wire::messages::fetch::FetchRequest;
use crate::wire::varint::put_record;
use crate::{Compression, Config, Consumer, ErrorCode, OffsetReset, Position};

/// Broker 1 leads every third, and so enough for a session.
const PARTITIONS: i32 = 30;

struct Rig {
    world: World,
    consumer: Consumer,
}

impl Rig {
    /// It has read a batch of each of broker 1's partitions among so many.
    fn new(partitions: i32, config: Config) -> Self {
        let mut world = World::new(1, partitions);
        let mut consumer = world.consumer(config.auto_offset_reset(OffsetReset::Earliest));
        let own = (0..partitions).step_by(3);
        own.clone().for_each(|partition| append(&mut world.brokers, partition as usize));
        consumer.assign(own.clone().map(|partition| (TOPIC, partition))).unwrap();
        let mut rig = Self { world, consumer };
        assert_eq!(rig.read_for(ms(1200)).len(), 2 * own.count());
        rig.world.log.clear();
        rig
    }

    /// Partitions and offsets.
    fn read_for(&mut self, time: Duration) -> Vec<(i32, i64)> {
        let mut read = Vec::new();
        for _ in 0..time.as_millis() / 5 {
            self.world.run_for(ms(5));
            while let Some(record) = self.consumer.poll(Duration::ZERO).unwrap() {
                read.push((record.partition(), record.offset()));
            }
        }
        read
    }

    fn fetches(&self) -> Vec<FetchRequest> {
        self.world.requests()
    }

    /// Those that were asked, without repeats in a row.
    fn brokers_fetched_from(&self) -> Vec<i32> {
        let mut brokers =
            Vec::from_iter(self.world.sent(Api::Fetch).iter().map(|sent| sent.connection.broker.get()));
        brokers.dedup();
        brokers
    }

    #[track_caller]
    fn expect_next_batch(&mut self, partition: i32, within: Duration) {
        let end = self.world.brokers.partitions[partition as usize].end;
        append(&mut self.world.brokers, partition as usize);
        assert_eq!(self.read_for(within), [(partition, end), (partition, end + 1)]);
    }

    #[track_caller]
    fn close_within(&mut self, time: Duration) {
        let mut closing = pin!(self.consumer.close_async(secs(60)));
        assert!(poll_now(closing.as_mut()).is_none());
        self.world.run_for(time);
        poll_now(closing).expect("it is still closing").unwrap();
    }
}

fn listed(request: &FetchRequest) -> Vec<i32> {
    request.topics.iter().flat_map(|topic| &topic.partitions).map(|it| it.partition).collect()
}

fn forgotten(requests: &[FetchRequest]) -> Vec<i32> {
    let mut partitions =
        Vec::from_iter(requests.iter().flat_map(|it| &it.forgotten).flat_map(|it| it.partitions.clone()));
    partitions.sort_unstable();
    partitions
}

#[test]
fn a_session_names_only_what_has_changed_in_epochs_that_rise() {
    let mut rig = Rig::new(PARTITIONS, config());
    rig.expect_next_batch(6, secs(2));
    let fetches = rig.fetches();
    assert_eq!(Vec::from_iter(fetches.iter().flat_map(listed)), [6]);
    assert!(
        fetches.len() > 2
            && fetches
                .is_sorted_by(|a, b| a.session_id == b.session_id && a.session_epoch + 1 == b.session_epoch)
    );
    assert_eq!(crate::wire::messages::fetch::next_session_epoch(i32::MAX), 1);
}

#[test]
fn partitions_that_are_paused_unassigned_or_moved_are_forgotten() {
    let mut rig = Rig::new(PARTITIONS, config());
    rig.consumer.assign((3..PARTITIONS).step_by(3).map(|partition| (TOPIC, partition))).unwrap();
    rig.consumer.pause((TOPIC, 3)).unwrap();
    rig.world.brokers.move_leader(6, 2);
    append(&mut rig.world.brokers, 3);
    assert_eq!(rig.read_for(secs(2)), []);
    assert_eq!(forgotten(&rig.fetches()), [0, 3, 6]);
    append(&mut rig.world.brokers, 3);
    rig.consumer.resume((TOPIC, 3)).unwrap();
    assert_eq!(rig.read_for(ms(20)), [(3, 2), (3, 3), (3, 4), (3, 5)]);
}

#[test]
fn what_comes_for_a_partition_that_was_sought_meanwhile_is_dropped() {
    for partitions in [1, PARTITIONS] {
        let mut rig = Rig::new(partitions, config());
        rig.world.faults.push((Api::Fetch, Fault::DelayReply(secs(1))));
        rig.world.run_until(|world| world.faults.is_empty());
        append(&mut rig.world.brokers, 0);
        rig.world.run_for(ms(100));
        rig.consumer.seek((TOPIC, 0), Position::Offset(1)).unwrap();
        assert_eq!(rig.read_for(secs(3)), [(0, 1), (0, 2), (0, 3)]);
    }
}

#[test]
fn a_session_that_breaks_is_opened_anew_and_positions_stay() {
    let cases = [
        (Some(ErrorCode::FETCH_SESSION_ID_NOT_FOUND), None),
        (Some(ErrorCode::INVALID_FETCH_SESSION_EPOCH), None),
        (Some(ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR), None),
        (None, Some(Fault::LoseReply)),
        (None, Some(Fault::DelayReply(secs(3600)))),
    ];
    for (code, fault) in cases {
        let mut rig = Rig::new(PARTITIONS, config().request_timeout(secs(1)));
        rig.world.brokers.fetches.next_error = code;
        rig.world.faults.extend(fault.map(|fault| (Api::Fetch, fault)));
        assert_eq!(rig.read_for(secs(4)), []);
        let fetches = rig.fetches();
        let full = fetches.iter().find(|it| it.session_epoch == 0).unwrap();
        let id = if code == Some(ErrorCode::FETCH_SESSION_ID_NOT_FOUND) { 0 } else { fetches[0].session_id };
        assert_eq!((full.session_id, listed(full).len()), (id, 10), "{code:?} {fault:?}");
        assert!(fetches.last().unwrap().session_epoch > 0);
        rig.expect_next_batch(9, ms(20));
    }
}

#[test]
fn a_broker_that_gives_no_session_gets_full_fetches_and_an_empty_throttled_answer_is_waited_out() {
    let mut rig = Rig::new(PARTITIONS, config());
    rig.world.brokers.fetches.sessions.clear();
    rig.world.brokers.fetches.opens_no_sessions = true;
    rig.read_for(secs(1));
    rig.world.log.clear();
    rig.world.faults.push((Api::Fetch, Fault::Throttle(secs(2))));
    rig.world.run_until(|world| world.faults.is_empty());
    rig.world.run_for(ms(10));
    // Not by the other lane either.
    rig.consumer.seek((TOPIC, 0), Position::Offset(2)).unwrap();
    rig.expect_next_batch(3, secs(3));
    let sent = rig.world.sent(Api::Fetch);
    assert!(sent[1].at - sent[0].at >= secs(2) && rig.world.sent(Api::Metadata).is_empty());
    assert!(rig.fetches().iter().all(|it| (it.session_id, it.session_epoch, listed(it).len()) == (0, 0, 10)));
}

#[test]
fn closing_gives_the_session_back_without_waiting_for_the_long_poll() {
    for has_moved_on in [false, true] {
        let mut rig = Rig::new(PARTITIONS, config());
        if has_moved_on {
            rig.consumer.assign([(TOPIC, 1)]).unwrap();
            rig.read_for(secs(2));
        }
        assert_eq!(rig.world.brokers.fetches.sessions.len(), 1);
        rig.close_within(ms(20));
        assert_eq!(rig.world.brokers.fetches.sessions.len(), 0);
    }
}

#[test]
fn dropping_gives_the_session_back_too() {
    let Rig { mut world, consumer } = Rig::new(PARTITIONS, config());
    drop(consumer);
    world.run_for(ms(20));
    assert_eq!(world.brokers.fetches.sessions.len(), 0);
}

#[test]
fn a_broker_that_is_gone_barely_holds_up_closing_and_only_if_it_has_a_session() {
    for (partitions, time) in [(PARTITIONS, ms(250)), (1, Duration::ZERO)] {
        for health in [Health::Frozen, Health::Down] {
            let mut rig = Rig::new(partitions, config());
            rig.world.set_health(1, health);
            rig.close_within(time);
        }
    }
}

#[test]
fn a_recreated_topic_leaves_the_session_under_its_old_id() {
    let mut rig = Rig::new(PARTITIONS, config());
    rig.world.brokers.topic_id = [9; 16];
    assert_eq!(rig.read_for(secs(3)).len(), 20);
    for session in rig.world.brokers.fetches.sessions.values() {
        assert_eq!(
            Vec::from_iter(session.borrow().topics().map(|(_, id)| id.unwrap().to_bytes())),
            [[9; 16]]
        );
    }
    rig.expect_next_batch(0, ms(20));
}

#[test]
fn neither_a_seek_nor_a_resume_waits_for_a_long_poll() {
    for partitions in [1, 6, PARTITIONS] {
        let mut rig = Rig::new(partitions, config());
        for _ in 0..3 {
            rig.consumer.seek((TOPIC, 0), Position::Offset(0)).unwrap();
            assert_eq!(rig.read_for(ms(20)), [(0, 0), (0, 1)]);
        }
        rig.consumer.pause((TOPIC, 0)).unwrap();
        rig.read_for(ms(50));
        rig.consumer.resume((TOPIC, 0)).unwrap();
        rig.expect_next_batch(0, ms(20));
        // The short polls end with the long one.
        rig.read_for(secs(1));
        rig.world.log.clear();
        rig.read_for(secs(5));
        assert!(rig.fetches().len() <= 11, "{}", rig.fetches().len());
        assert_eq!(rig.consumer.lag((TOPIC, 0)), Some(0));
    }
}

#[test]
fn a_seek_to_the_same_place_learns_the_end_although_the_session_repeats_none() {
    let mut rig = Rig::new(PARTITIONS, config());
    rig.world.run_until(|world| !world.sent(Api::Fetch).is_empty());
    rig.world.faults.push((Api::Fetch, Fault::DelayRequest(secs(20))));
    rig.consumer.seek((TOPIC, 0), Position::Offset(2)).unwrap();
    assert_eq!(rig.consumer.lag((TOPIC, 0)), None);
    rig.read_for(secs(2));
    assert_eq!(rig.consumer.lag((TOPIC, 0)), Some(0));
}

#[test]
fn the_lag_follows_the_log_while_a_partition_is_paused_or_nobody_polls() {
    for limit in [200, 1 << 20] {
        let mut rig = Rig::new(6, config().prefetch_max_bytes(limit).max_partition_fetch_bytes(100));
        rig.consumer.pause((TOPIC, 0)).unwrap();
        for round in 1..4 {
            for partition in [0, 3].repeat(50) {
                append(&mut rig.world.brokers, partition);
            }
            rig.world.run_for(ms(1100));
            assert_eq!([0, 3].map(|partition| rig.consumer.lag((TOPIC, partition))), [Some(100 * round); 2]);
        }
    }
}

#[test]
fn a_long_pause_gives_its_memory_to_the_others_and_loses_nothing() {
    let mut rig = Rig::new(6, config().prefetch_max_bytes(300));
    (0..6).for_each(|_| append(&mut rig.world.brokers, 0));
    rig.world.run_for(ms(100));
    assert_eq!(rig.consumer.poll(Duration::ZERO).unwrap().unwrap().offset(), 2);
    rig.consumer.pause((TOPIC, 0)).unwrap();
    rig.expect_next_batch(3, secs(1));
    rig.consumer.resume((TOPIC, 0)).unwrap();
    assert_eq!(rig.read_for(secs(1)), Vec::from_iter((3..14).map(|offset| (0, offset))));
}

#[test]
fn batches_over_the_limit_wait_in_their_sockets_for_as_long_as_the_caller_takes() {
    let mut world = World::new(1, 3);
    let mut batch = vec![0; HEADER_BYTES];
    put_record(&mut batch, 0, 0, None, Some(&[0; 100_000]), &[0]);
    BatchHeader::unsent(1, 0, Compression::None, 0, 0).seal(&mut batch);
    for partition in &mut world.brokers.partitions {
        partition.append(&batch).unwrap();
    }
    let mut consumer =
        world.consumer(config().auto_offset_reset(OffsetReset::Earliest).prefetch_max_bytes(60_000));
    consumer.assign((0..3).map(|partition| (TOPIC, partition))).unwrap();
    world.run_for(secs(600));
    assert!((100_000..101_000).contains(&consumer.handle().stats().prefetched_bytes()));
    assert_eq!(world.sent(Api::Fetch).len(), 3);
    assert_eq!(Rig { world, consumer }.read_for(ms(100)).len(), 3);
}

fn with_follower() -> Rig {
    let mut rig = Rig::new(1, config().client_rack("r").metadata_max_age(secs(20)));
    rig.world.brokers.fetches.follower = Some(2);
    rig.expect_next_batch(0, secs(1));
    assert_eq!(rig.brokers_fetched_from().last(), Some(&2));
    rig.world.log.clear();
    rig
}

#[test]
fn a_follower_is_read_until_the_metadata_is_old_and_no_record_comes_twice_on_the_way_back() {
    let mut rig = with_follower();
    (0..25).for_each(|_| rig.expect_next_batch(0, secs(1)));
    assert_eq!(rig.brokers_fetched_from(), [2, 1, 2]);
    rig.world.log.clear();
    rig.consumer.seek((TOPIC, 0), Position::End).unwrap();
    rig.read_for(secs(1));
    assert_eq!(rig.world.sent(Api::ListOffsets)[0].connection.broker.get(), 1);
}

#[test]
fn a_follower_that_fails_sends_the_consumer_to_the_leader_and_resets_nothing() {
    let refusals = [ErrorCode::OFFSET_OUT_OF_RANGE, ErrorCode::NOT_LEADER_OR_FOLLOWER].map(Fault::Refuse);
    for fault in refusals.into_iter().chain([Fault::LoseRequest]) {
        let mut rig = with_follower();
        rig.world.faults.push((Api::Fetch, fault));
        assert_eq!(rig.read_for(secs(2)), []);
        assert_eq!(rig.brokers_fetched_from(), [2, 1, 2], "{fault:?}");
        let sent = rig.world.sent(Api::Fetch);
        assert!(sent[1].at - sent[0].at >= ms(80) && rig.world.sent(Api::ListOffsets).is_empty());
    }
    let mut rig = with_follower();
    rig.world.faults.push((Api::Fetch, Fault::Refuse(ErrorCode::OFFSET_NOT_AVAILABLE)));
    rig.read_for(secs(2));
    assert_eq!(rig.brokers_fetched_from(), [2]);
    rig.world.set_health(2, Health::Down);
    rig.expect_next_batch(0, secs(1));
    assert_eq!(rig.brokers_fetched_from(), [2, 1]);
}
