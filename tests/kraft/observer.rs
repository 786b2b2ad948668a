//! Following a scripted quorum.

use std::time::Duration;

use kmeta::kraft::Observer;
use kmeta::{Config, ErrorCode, ErrorKind};

use crate::controller::Quorum;
use crate::encoding::*;
use crate::support::fake_broker::{PATIENCE, eventually};
use crate::{USUAL, shown};

fn observe(quorum: &Quorum, seeds: usize) -> Observer {
    Observer::connect(Config::new(quorum.addresses(seeds)), None).unwrap()
}

fn refreshed(observer: &Observer) -> String {
    observer.metadata().refresh(PATIENCE).unwrap();
    shown(observer.metadata(), "t")
}

#[test]
fn it_finds_the_leader_by_its_address_or_else_among_the_seeds() {
    for (version, seeds, cluster_id) in [(13, 3, None), (17, 1, Some("one")), (18, 1, Some("one"))] {
        let quorum = Quorum::start(version);
        let observer = observe(&quorum, seeds);
        assert_eq!(refreshed(&observer), USUAL);
        assert_eq!(observer.metadata().snapshot().id(), cluster_id);
        let stats = observer.stats();
        assert_eq!((stats.leader_id(), stats.next_offset(), stats.lag()), (Some(3.into()), 9, Some(0)));
        assert!(stats.staleness().is_some() && observer.metadata().last_failure().is_none());
    }
}

#[test]
fn only_what_is_committed_is_applied_and_a_diverged_tail_never_is() {
    for version in [13, 18] {
        let quorum = Quorum::start(version);
        let observer = observe(&quorum, 3);
        quorum.state().log.add(&[elect(1, 0, 2)]);
        eventually("it has the batch", || quorum.state().fetched_to == 10);
        assert_eq!(refreshed(&observer), USUAL);
        quorum.state().commit();
        assert_eq!(refreshed(&observer), "2/1 123 123, 2/0 231 231");

        quorum.state().log.add(&[remove_topic(1)]);
        eventually("it has the batch", || quorum.state().fetched_to == 11);
        let mut state = quorum.state();
        state.elect(1);
        state.log.add(&[elect(1, 1, 3)]);
        state.commit();
        drop(state);
        assert_eq!(refreshed(&observer), "2/1 123 123, 3/1 231 231");
    }
}

#[test]
fn it_goes_from_leader_to_leader_when_its_only_seed_has_gone() {
    let quorum = Quorum::start(18);
    let observer = observe(&quorum, 1);
    refreshed(&observer);
    quorum.state().dead = Some(1);
    quorum.state().elect(2);
    refreshed(&observer);
    assert_eq!(observer.stats().leader_id(), Some(2.into()));
}

#[test]
fn an_answer_without_one_whole_batch_is_a_failure() {
    let quorum = Quorum::start(18);
    quorum.state().log.batches[0].bytes[9] = 1;
    let observer = observe(&quorum, 3);
    eventually("it says so", || {
        observer
            .metadata()
            .last_failure()
            .is_some_and(|it| it.to_string().contains("offset 0: the batch is cut off"))
    });
}

#[test]
fn nothing_is_published_before_it_has_reached_a_high_watermark() {
    let quorum = Quorum::start(18);
    quorum.state().high_watermark = 100;
    let observer = observe(&quorum, 3);
    eventually("it has applied the log", || observer.stats().lag() == Some(91));
    assert!(observer.metadata().snapshot().is_bootstrap() && observer.stats().staleness().is_none());
    assert_eq!(observer.topic_config("t"), None);
    quorum.state().commit();
    observer.metadata().await_topic("t", PATIENCE).unwrap();
}

#[test]
fn a_pruned_log_brings_a_snapshot_even_if_that_is_lost_part_way() {
    let quorum = Quorum::start(18);
    let observer = observe(&quorum, 3);
    let handle = observer.metadata().await_topic("t", PATIENCE).unwrap();
    let mut state = quorum.state();
    let values = [
        brokers(2),
        vec![topic(2, "t"), partition(2, 0, &[2, 1]), config(2, "t", "k", Some("v")), feature("f", 3)],
    ];
    state.snapshot = Some((50, snapshot(0, &values.concat(), 2)));
    state.lost_chunks = 2;
    state.log.next_offset = 50;
    state.log.add(&[elect(2, 0, 1)]);
    state.commit();
    drop(state);
    assert_eq!(refreshed(&observer), "1/1 21 21");
    assert_eq!(handle.route(b"k").unwrap().leader_id(), Some(1.into()));
    assert_eq!((observer.stats().snapshots_loaded(), quorum.state().lost_chunks), (1, 0));
    assert_eq!((&*observer.topic_config("t").unwrap()["k"], observer.features().unwrap()["f"]), ("v", 3));
}

#[test]
fn a_missing_topic_has_a_brokers_error_and_its_waiter_wakes_when_it_is_made() {
    let quorum = Quorum::start(18);
    let observer = observe(&quorum, 3);
    let _handle = observer.metadata().track("u").unwrap();
    refreshed(&observer);
    let error = observer.metadata().await_topic("u", Duration::ZERO).unwrap_err();
    assert_eq!(error.code(), Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));
    quorum.state().log.add(&[topic(2, "u"), partition(2, 0, &[1])]);
    quorum.state().commit();
    observer.metadata().await_topic("u", PATIENCE).unwrap();

    let metadata = observer.metadata().clone();
    drop(observer);
    assert_eq!(metadata.refresh(PATIENCE).unwrap_err().kind(), ErrorKind::Closed);
}

#[test]
fn a_refusal_that_waiting_cannot_cure_ends_a_wait_until_it_is_lifted() {
    for (code, cause) in [(31, "CLUSTER_ACTION"), (100, "a broker's listener")] {
        let quorum = Quorum::start(18);
        quorum.state().error = code;
        let observer = observe(&quorum, 3);
        let error = observer.metadata().refresh(PATIENCE).unwrap_err();
        assert!(error.kind() != ErrorKind::TimedOut && error.to_string().contains(cause), "{error}");
        quorum.state().error = 0;
        eventually("it follows", || observer.metadata().refresh(PATIENCE).is_ok());
    }
}

#[test]
fn another_cluster_is_refused_unless_it_is_to_be_adopted() {
    // It shows by its id, or without one by its log or by its epoch.
    for (version, epoch, adopts) in
        [(18, 1), (13, 1), (13, 0)].into_iter().flat_map(|(a, b)| [(a, b, false), (a, b, true)])
    {
        let quorum = Quorum::start(version);
        let observer =
            Observer::connect(Config::new(quorum.addresses(3)).metadata_adopt_new_cluster(adopts), None)
                .unwrap();
        refreshed(&observer);
        let mut state = quorum.state();
        state.cluster_id = "two";
        state.log = Log { epoch, ..Log::default() };
        state.log.add(&brokers(1));
        state.commit();
        drop(state);
        if adopts {
            assert_eq!(refreshed(&observer), "absent");
        } else {
            assert_eq!(observer.metadata().refresh(PATIENCE).unwrap_err().kind(), ErrorKind::WrongCluster);
            assert_eq!(shown(observer.metadata(), "t"), USUAL);
        }
    }
}

#[test]
fn a_record_that_is_too_new_stops_it_at_its_last_snapshot() {
    let quorum = Quorum::start(18);
    let observer = observe(&quorum, 3);
    refreshed(&observer);
    quorum.state().log.add(&[elect(1, 0, 2), record(5, 9, &[], &[])]);
    quorum.state().commit();
    let error = observer.metadata().refresh(PATIENCE).unwrap_err();
    assert!(
        error.kind() == ErrorKind::UnsupportedVersion && error.to_string().contains("at offset 10"),
        "{error}"
    );
    assert_eq!(shown(observer.metadata(), "t"), USUAL);
}
