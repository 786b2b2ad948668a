//! What is committed, and when.

use kmeta::Rebalance;

use crate::rig::*;

#[test]
fn a_commit_covers_what_was_handed_out_and_the_next_consumer_starts_there() {
    let rig = Rig::filled(10);
    let mut consumer = rig.reader(rig.grouped().enable_auto_commit(false));
    expect(&mut consumer, 0..4);
    assert_eq!(rig.committed(0), -1);
    consumer.commit(PATIENCE).unwrap();
    expect(&mut consumer, 4..6);
    consumer.close(PATIENCE).unwrap();
    expect(&mut rig.reader(rig.grouped()), 4..10);
    expect(&mut rig.reader(rig.config().group_id("other")), 0..10);
}

#[test]
fn chosen_offsets_may_not_pass_the_position() {
    let rig = Rig::filled(10);
    let mut consumer = rig.reader(rig.grouped());
    expect(&mut consumer, 0..4);
    consumer.commit_offsets([(T0, 2)], PATIENCE).unwrap();
    for offset in [(T0, 5), (T0, -1), (T1, 0)] {
        assert_eq!(consumer.commit_offsets([offset], PATIENCE).unwrap_err().kind(), ErrorKind::InvalidInput);
    }
    assert_eq!(rig.committed(0), 2);
}

#[test]
fn an_automatic_commit_leaves_out_the_record_being_worked_on() {
    let rig = Rig::filled(20_000);
    let (mut consumer, _) = rig.member(rig.grouped().auto_commit_interval(ms(1)));
    eventually("some commits have been made", || {
        let offset = next(&mut consumer).offset();
        std::thread::sleep(ms(10));
        let committed = rig.committed(0);
        assert!(committed <= offset, "{committed} was committed during the work on {offset}");
        committed >= 5
    });
}

#[test]
fn closing_commits_and_leaves() {
    let rig = Rig::filled(10);
    let (mut consumer, log) = rig.member(rig.grouped());
    expect(&mut consumer, 0..3);
    consumer.close(PATIENCE).unwrap();
    assert_eq!((rig.committed(0), &*rig.state()), (3, "Empty"));
    assert_eq!(*log.lock().unwrap(), ["assigned [0]", "revoked [0]"]);
    assert_eq!(failure(&mut consumer).kind(), ErrorKind::Closed);
    consumer.close(PATIENCE).unwrap();
}

#[test]
fn dropping_leaves_and_commits_nothing() {
    let rig = Rig::filled(10);
    let (mut consumer, _) = rig.member(rig.grouped().session_timeout(HOUR / 4));
    expect(&mut consumer, 0..3);
    drop(consumer);
    eventually("it has left", || rig.state() == "Empty");
    assert_eq!(rig.committed(0), -1);
}

#[test]
fn switching_between_subscribing_and_assigning_commits() {
    let rig = Rig::filled(10);
    let mut consumer = rig.reader(rig.grouped());
    expect(&mut consumer, 0..2);
    consumer.subscribe(["t"]).unwrap();
    expect(&mut consumer, 2..4);
    consumer.subscribe(["t"]).unwrap();
    expect(&mut consumer, 4..6);
    consumer.assign([T0]).unwrap();
    expect(&mut consumer, 6..8);
    assert_eq!((rig.committed(0), &*rig.state()), (6, "Empty"));
}

#[test]
fn a_callback_may_seek_and_commit_but_not_poll() {
    let rig = Rig::filled(10);
    let mut consumer = rig.consumer(rig.grouped().enable_auto_commit(false));
    consumer.on_rebalance(|consumer, change| {
        assert_eq!(failure(consumer).kind(), ErrorKind::InvalidInput);
        match change {
            Rebalance::Assigned { partitions: keys, .. } => {
                consumer.seek(&keys[0], Position::Offset(5)).unwrap()
            }
            _ => consumer.commit(PATIENCE).unwrap(),
        }
    });
    consumer.subscribe(["t"]).unwrap();
    expect(&mut consumer, 5..7);
    consumer.close(PATIENCE).unwrap();
    assert_eq!(rig.committed(0), 7);
}

#[test]
fn a_commit_is_retried_until_its_timeout() {
    let rig = Rig::filled(3);
    let mut consumer = rig.reader(rig.grouped());
    expect(&mut consumer, 0..3);
    rig.inject(Fault::fail_request(Api::OffsetCommit, ErrorCode::NOT_COORDINATOR));
    assert_eq!(consumer.commit(ms(50)).unwrap_err().kind(), ErrorKind::TimedOut);
    rig.clear_faults();
    rig.inject(Fault::drop_request(Api::OffsetCommit).times(2));
    consumer.commit(PATIENCE).unwrap();
    assert_eq!(rig.committed(0), 3);
}

#[test]
fn an_outsider_cannot_commit_for_a_group_that_has_members() {
    let rig = Rig::filled(3);
    let ((mut member, _), mut outsider) = (rig.member(rig.grouped()), rig.reader(rig.grouped()));
    expect(&mut member, 0..1);
    expect(&mut outsider, 0..3);
    assert_eq!((outsider.commit(PATIENCE).unwrap_err().kind(), rig.committed(0)), (ErrorKind::Rejected, -1));
}

#[test]
fn closing_with_nothing_to_commit_needs_no_coordinator() {
    let rig = Rig::new(1, 1);
    rig.inject(Fault::delay_request(Api::FindCoordinator, HOUR));
    let mut consumer = rig.reader(rig.grouped());
    rig.await_requests(Api::FindCoordinator, 1);
    assert!(consumer.close(ms(20)).is_ok());
}

#[test]
fn a_position_in_a_deleted_topic_is_not_committed_for_its_successor() {
    let rig = Rig::filled(3);
    let (mut consumer, _) = rig.member(rig.grouped());
    expect(&mut consumer, 0..3);
    rig.delete_topic("t").unwrap();
    rig.create_topic("t", 1, 1).unwrap();
    rig.write(0, 10..15);
    consumer.metadata().refresh(PATIENCE).unwrap();
    consumer.close(PATIENCE).unwrap();
    expect(&mut rig.member(rig.grouped()).0, 10..15);
}

#[test]
fn a_commit_after_a_seek_covers_where_the_seek_leads_even_without_a_poll() {
    let rig = Rig::new(1, 1);
    rig.append(0, &Batch::of(["0", "1", "2"]).timestamps([10, 20, 30]));
    let targets = [
        (Position::End, 3),
        (Position::Beginning, 0),
        (Position::Timestamp(15), 1),
        (Position::Offset(2), 2),
    ];
    for way in ["commit", "async", "paused", "close"] {
        for (target, offset) in targets {
            let mut consumer = rig.reader(rig.grouped());
            if way == "paused" {
                consumer.pause(T0).unwrap();
            }
            consumer.seek(T0, target).unwrap();
            match way {
                "async" => futures_lite::future::block_on(consumer.commit_async(PATIENCE)).unwrap(),
                "close" => consumer.close(PATIENCE).unwrap(),
                _ => consumer.commit(PATIENCE).unwrap(),
            }
            assert_eq!(rig.committed(0), offset, "{way} {target:?}");
            if way != "close" {
                consumer.resume(T0).unwrap();
                expect(&mut consumer, offset..3);
            }
        }
    }
}

#[test]
fn a_commit_that_cannot_learn_where_a_seek_leads_says_so_and_covers_the_other_partitions() {
    let rig = Rig::new(1, 2);
    rig.write(1, 0..3);
    let mut consumer = rig.consumer(rig.grouped());
    consumer.assign([T0, T1]).unwrap();
    expect(&mut consumer, 0..3);
    for (code, patience, kind) in [(29, PATIENCE, ErrorKind::Rejected), (5, ms(1000), ErrorKind::TimedOut)] {
        rig.clear_faults();
        rig.inject(Fault::fail_request(Api::ListOffsets, ErrorCode::new(code)));
        consumer.seek(T0, Position::End).unwrap();
        assert_eq!(consumer.commit(patience).unwrap_err().kind(), kind);
    }
    assert_eq!([rig.committed(0), rig.committed(1)], [-1, 3]);
}

#[test]
fn a_commit_in_a_revocation_covers_where_a_seek_there_leads() {
    let rig = Rig::filled(10);
    let mut consumer = rig.consumer(rig.grouped().enable_auto_commit(false));
    consumer.on_rebalance(|consumer, change| {
        if matches!(change, Rebalance::Revoked { .. }) {
            consumer.seek(T0, Position::End).and_then(|()| consumer.commit(PATIENCE)).unwrap();
        }
    });
    consumer.subscribe(["t"]).unwrap();
    expect(&mut consumer, 0..2);
    consumer.close(PATIENCE).unwrap();
    assert_eq!(rig.committed(0), 10);
}
