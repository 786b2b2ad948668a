//! Members that come and go.

use std::collections::BTreeSet;

use crate::rig::*;

#[test]
fn range_gives_each_member_a_run() {
    let rig = Rig::new(1, 5);
    let [(mut a, _), (mut b, _)] = [(); 2].map(|()| rig.member(rig.grouped()));
    assert_eq!(share(&mut [&mut a, &mut b], 5), [vec![0, 1, 2], vec![3, 4]]);
}

#[test]
fn roundrobin_deals_in_turn_if_it_is_what_all_offer() {
    let rig = Rig::new(1, 5);
    let javas = "org.apache.kafka.clients.consumer.RoundRobinAssignor";
    let [(mut a, _), (mut b, _)] =
        ["range,roundrobin", javas].map(|list| rig.member(rig.grouped().partition_assignment_strategy(list)));
    assert_eq!(share(&mut [&mut a, &mut b], 5), [vec![0, 2, 4], vec![1, 3]]);
}

#[test]
fn members_get_only_the_topics_that_they_subscribe_to() {
    let rig = Rig::of(builder(1).topic("t", 2, 1).topic("u", 3, 1));
    let ((mut a, _), mut b) = (rig.member(rig.grouped()), rig.consumer(rig.grouped()));
    b.subscribe(["u"]).unwrap();
    assert_eq!(share(&mut [&mut a, &mut b], 5), [vec![0, 1], vec![0, 1, 2]]);
    assert!(b.assignment().all(|key| key.topic() == "u"));
    b.subscribe(["t"]).unwrap();
    assert_eq!(share(&mut [&mut a, &mut b], 2), [[0], [1]]);
}

#[test]
fn a_member_that_shares_no_assignor_is_told_so() {
    let rig = Rig::new(1, 1);
    let (mut first, _) = rig.member(rig.grouped().partition_assignment_strategy("range"));
    reach_end(&mut first);
    let (mut second, _) = rig.member(rig.grouped().partition_assignment_strategy("roundrobin"));
    assert_eq!(failure(&mut second).code(), Some(ErrorCode::INCONSISTENT_GROUP_PROTOCOL));
}

#[test]
fn a_join_and_a_leave_hand_partitions_over_with_no_gap_or_repeat() {
    let rig = Rig::new(3, 2);
    let write = |first| {
        (0..2).for_each(|partition| {
            rig.write(partition, first + i64::from(partition)..first + i64::from(partition) + 1)
        })
    };
    let (mut a, log) = rig.member(rig.grouped());
    write(0);
    assert_eq!(take(&mut a, 2), [0, 1]);
    let (mut b, _) = rig.member(rig.grouped());
    assert_eq!(share(&mut [&mut a, &mut b], 2), [[0], [1]]);
    write(2);
    let kept = partitions(&a)[0];
    assert_eq!([take(&mut a, 1), take(&mut b, 1)], [[2 + i64::from(kept)], [3 - i64::from(kept)]]);
    b.close(PATIENCE).unwrap();
    share(&mut [&mut a], 2);
    write(4);
    assert_eq!(take(&mut a, 2), [4, 5]);
    let (assigned, revoked) = (format!("assigned [{kept}]"), format!("revoked [{kept}]"));
    assert_eq!(
        *log.lock().unwrap(),
        ["assigned [0, 1]", "revoked [0, 1]", &assigned, &revoked, "assigned [0, 1]"]
    );
}

#[test]
fn a_silent_member_loses_its_partitions_after_its_session() {
    let rig = Rig::new(1, 2);
    let [(mut a, _), (mut b, _)] =
        [HOUR / 4, ms(600)].map(|session| rig.member(rig.grouped().session_timeout(session)));
    share(&mut [&mut a, &mut b], 2);
    b.metadata().close();
    assert_eq!(share(&mut [&mut a], 2), [[0, 1]]);
    assert!(rig.take_requests().iter().all(|request| request.api() != Api::LeaveGroup));
}

#[test]
fn heartbeats_go_on_between_polls() {
    let rig = Rig::filled(2);
    let (mut consumer, log) = rig.member(rig.grouped());
    expect(&mut consumer, 0..1);
    rig.take_requests();
    rig.await_requests(Api::Heartbeat, 5);
    expect(&mut consumer, 1..2);
    assert_eq!(*log.lock().unwrap(), ["assigned [0]"]);
}

#[test]
fn a_member_that_stops_polling_leaves_and_rejoins_at_its_next_poll() {
    let rig = Rig::filled(5);
    let (mut consumer, log) = rig.member(rig.grouped().max_poll_interval(ms(400)));
    expect(&mut consumer, 0..1);
    eventually("it has left", || rig.state() == "Empty");
    assert_eq!(consumer.commit(PATIENCE).unwrap_err().kind(), ErrorKind::Rejected);
    expect(&mut consumer, 0..1);
    assert_eq!(log.lock().unwrap()[..3], ["assigned [0]", "lost [0]", "assigned [0]"]);
}

#[test]
fn partitions_that_are_lost_while_a_revocation_waits_are_reported_as_lost() {
    let rig = Rig::new(1, 2);
    let (mut slow, log) = rig.member(rig.grouped().max_poll_interval(ms(600)));
    share(&mut [&mut slow], 2);
    let (mut other, _) = rig.member(rig.grouped());
    share(&mut [&mut other], 2);
    assert!(slow.poll(ms(0)).unwrap().is_none());
    assert_eq!(log.lock().unwrap()[..2], ["assigned [0, 1]", "lost [0, 1]"]);
}

#[test]
fn a_member_whose_heartbeats_go_unanswered_gives_up_its_partitions() {
    let rig = Rig::new(1, 1);
    let (mut consumer, log) = rig.member(rig.grouped().session_timeout(ms(600)));
    reach_end(&mut consumer);
    rig.inject(Fault::delay_request(Api::Heartbeat, HOUR));
    idle_until(&mut consumer, "they are lost", |_| log.lock().unwrap().len() > 1);
    assert_eq!(log.lock().unwrap()[1], "lost [0]");
    rig.clear_faults();
    rig.write(0, 0..1);
    expect(&mut consumer, 0..1);
}

#[test]
fn heartbeats_go_on_while_offsets_are_held_back() {
    let rig = Rig::filled(1);
    rig.inject(Fault::fail_request(Api::OffsetFetch, ErrorCode::COORDINATOR_LOAD_IN_PROGRESS));
    let (mut consumer, log) = rig.member(rig.grouped().session_timeout(ms(6000)));
    share(&mut [&mut consumer], 1);
    rig.await_requests(Api::OffsetFetch, 1);
    rig.await_requests(Api::Heartbeat, 1);
    rig.clear_faults();
    expect(&mut consumer, 0..1);
    assert_eq!(*log.lock().unwrap(), ["assigned [0]"]);
}

#[test]
fn a_killed_coordinator_costs_neither_the_membership_nor_the_offsets() {
    let rig = Rig::new(3, 1);
    rig.write(0, 0..3);
    let (mut consumer, log) = rig.member(rig.grouped());
    expect(&mut consumer, 0..3);
    consumer.commit(PATIENCE).unwrap();
    rig.kill_broker(rig.coordinator()).unwrap();
    assert_eq!(rig.committed(0), 3);
    rig.write(0, 3..5);
    expect(&mut consumer, 3..5);
    consumer.commit(PATIENCE).unwrap();
    assert_eq!((rig.committed(0), &*rig.state()), (5, "Stable"));
    assert_eq!(*log.lock().unwrap(), ["assigned [0]"]);
}

#[test]
fn added_partitions_are_shared_out() {
    let rig = Rig::new(1, 1);
    let (mut consumer, _) = rig.member(rig.grouped().metadata_max_age(ms(50)));
    reach_end(&mut consumer);
    rig.grow_topic("t", 2).unwrap();
    rig.write(1, 0..2);
    expect(&mut consumer, 0..2);
    assert_eq!(partitions(&consumer), [0, 1]);
}

#[test]
fn a_missing_topic_is_waited_for_and_not_created() {
    let rig = Rig::of(builder(1));
    let (mut consumer, log) = rig.member(rig.grouped());
    idle_until(&mut consumer, "it has joined", |_| !log.lock().unwrap().is_empty());
    rig.await_requests(Api::Heartbeat, 3);
    rig.create_topic("t", 1, 1).unwrap();
    rig.write(0, 0..2);
    expect(&mut consumer, 0..2);
    assert_eq!(*log.lock().unwrap(), ["assigned []", "assigned [0]"]);
}

#[test]
fn one_long_poll_counts_as_polling() {
    let rig = Rig::new(1, 1);
    let (mut consumer, log) = rig.member(rig.grouped().max_poll_interval(ms(3000)));
    assert!(consumer.poll(ms(3500)).unwrap().is_none());
    reach_end(&mut consumer);
    assert_eq!(*log.lock().unwrap(), ["assigned [0]"]);
}

#[test]
fn no_record_is_missed_while_members_and_brokers_come_and_go() {
    let rig = Rig::new(3, 4);
    let config = rig.grouped().session_timeout(ms(3000)).auto_commit_interval(ms(3));
    let join = || rig.member(config.clone().max_partition_fetch_bytes(200)).0;
    let (mut members, mut missing) = (vec![join(), join()], BTreeSet::new());
    let mut read_until = |members: &mut [Consumer], written: std::ops::Range<i64>, left| {
        missing.extend(written);
        eventually("the records come", || {
            for member in &mut *members {
                for _ in 0..5 {
                    missing.remove(&member.poll(ms(0)).unwrap().as_ref().map_or(-1, number));
                }
            }
            missing.len() <= left
        });
    };
    for round in 0..16 {
        let first = round * 40;
        (0..8).for_each(|batch| rig.write(batch as i32 % 4, first + batch * 5..first + batch * 5 + 5));
        read_until(&mut members, first..first + 40, 25);
        match round % 4 {
            0 => members.push(join()),
            1 => rig.restart_broker(rig.coordinator()).unwrap(),
            2 => drop(members.remove(0)),
            _ => rig.restart_broker(rig.leader_id("t", 0).unwrap().unwrap()).unwrap(),
        }
    }
    read_until(&mut members, 0..0, 0);
}
