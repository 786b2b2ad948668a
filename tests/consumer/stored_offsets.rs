//! `enable.auto.offset.store=false`: only what the caller has finished is committed.

use std::thread;

use crate::rig::*;
use crate::warnings::Warnings;

fn storing(rig: &Rig) -> Config {
    rig.grouped().set("enable.auto.offset.store", "false").unwrap()
}

#[test]
fn records_that_were_polled_and_never_finished_go_to_the_next_member() {
    let rig = Rig::filled(100);
    let (mut consumer, _) = rig.member(storing(&rig).auto_commit_interval(ms(10)));
    expect(&mut consumer, 0..100);
    assert!(consumer.poll(ms(200)).unwrap().is_none());
    drop(consumer);
    eventually("it has left", || rig.state() == "Empty");
    assert_eq!(rig.committed(0), -1);
    expect(&mut rig.member(rig.grouped()).0, 0..100);
}

#[test]
fn another_thread_stores_and_each_kind_of_commit_covers_just_that() {
    let rig = Rig::filled(10);
    let (mut consumer, _) = rig.member(storing(&rig).auto_commit_interval(ms(10)));
    let records = Vec::from_iter((0..10).map(|_| next(&mut consumer)));
    let finish = |number: usize| {
        assert!(
            thread::scope(|scope| scope.spawn(|| records[number].store_offset()).join()).unwrap().unwrap()
        );
    };
    finish(2);
    idle_until(&mut consumer, "it is committed", |_| rig.committed(0) == 3);
    finish(5);
    finish(4);
    consumer.commit(PATIENCE).unwrap();
    assert_eq!(rig.committed(0), 6);
    consumer.pause(T0).unwrap();
    finish(7);
    consumer.close(PATIENCE).unwrap();
    assert_eq!(rig.committed(0), 8);
    assert!(!records[9].store_offset().unwrap());
}

#[test]
fn a_rebalance_commits_what_was_stored_and_outdates_the_other_records() {
    let rig = Rig::filled(10);
    let (mut consumer, log) = rig.member(storing(&rig));
    let records = Vec::from_iter((0..10).map(|_| next(&mut consumer)));
    records[3].store_offset().unwrap();
    consumer.subscribe(["t"]).unwrap();
    expect(&mut consumer, 4..10);
    assert_eq!(*log.lock().unwrap(), ["assigned [0]", "revoked [0]", "assigned [0]"]);
    assert!(!records[9].store_offset().unwrap());
    consumer.close(PATIENCE).unwrap();
    assert_eq!(rig.committed(0), 4);
}

#[test]
fn a_seek_outdates_earlier_records_and_any_offset_that_was_stored_beyond_it() {
    for (target, committed) in
        [(Position::Offset(6), 5), (Position::Offset(2), -1), (Position::Beginning, -1)]
    {
        let rig = Rig::filled(10);
        let mut consumer = rig.reader(storing(&rig));
        let records = Vec::from_iter((0..10).map(|_| next(&mut consumer)));
        records[4].store_offset().unwrap();
        consumer.seek(T0, target).unwrap();
        assert!(!records[9].store_offset().unwrap());
        let again = next(&mut consumer);
        consumer.commit(PATIENCE).unwrap();
        assert_eq!(rig.committed(0), committed);
        assert!(again.store_offset().unwrap());
        consumer.commit(PATIENCE).unwrap();
        assert_eq!(rig.committed(0), again.offset() + 1);
    }
}

#[test]
fn an_offset_that_was_committed_by_hand_is_not_undone_by_an_older_stored_one() {
    let rig = Rig::filled(10);
    let mut consumer = rig.reader(storing(&rig));
    next(&mut consumer).store_offset().unwrap();
    expect(&mut consumer, 1..10);
    consumer.commit_offsets([(T0, 7)], PATIENCE).unwrap();
    consumer.close(PATIENCE).unwrap();
    assert_eq!(rig.committed(0), 7);
}

#[test]
fn storing_needs_the_setting_and_a_commit_without_any_store_is_warned_of() {
    let warnings = Warnings::about("forgot-to-store");
    let rig = Rig::filled(1);
    let error = next(&mut rig.reader(rig.grouped())).store_offset().unwrap_err();
    assert!(error.to_string().contains("enable.auto.offset.store=false"), "{error}");

    let mut consumer = rig.reader(storing(&rig).group_id("forgot-to-store"));
    next(&mut consumer);
    (0..2).for_each(|_| consumer.commit(PATIENCE).unwrap());
    assert_eq!(warnings.lines().len(), 1);
}
