//! Nothing that is asked for during a fetch is lost.

use loom::thread;

use super::{FOREVER, Rig, epoch_of, model};
use crate::metadata::LeaderHint;
use crate::{ErrorCode, FetchReason, LookupError, Metadata, NodeId};

/// The driver ends one fetch and goes to sleep while another thread asks.
fn brings_another_fetch(ask: fn(&Metadata), reason: FetchReason) {
    model(move || {
        let mut rig = Rig::following(&[]);
        let (fetch, metadata) = (rig.periodic_fetch(), rig.metadata.clone());
        let asker = thread::spawn(move || ask(&metadata));
        // A driver keeps polling while it waits for the response.
        rig.metadata.poll(rig.now);
        rig.answer(fetch, &[]);
        let next = rig.await_fetch().unwrap();
        asker.join().unwrap();
        assert_eq!(next.reason(), reason);
    });
}

#[test]
fn a_request_during_a_fetch_is_not_lost() {
    brings_another_fetch(|metadata| _ = metadata.request_update(), FetchReason::Requested);
}

#[test]
fn a_stale_route_during_a_fetch_is_not_lost() {
    brings_another_fetch(|metadata| _ = metadata.report_error(ErrorCode::new(6)), FetchReason::StaleRoute);
}

#[test]
fn a_topic_added_during_a_fetch_is_not_lost() {
    brings_another_fetch(|metadata| drop(metadata.track("t")), FetchReason::NewTopic);
}

#[test]
fn a_fetch_dropped_on_another_thread_is_retried() {
    // With a want raised already, the drop wakes nobody, so only the wants order it.
    for is_driver_awake in [false, true] {
        model(move || {
            let rig = Rig::new();
            let fetch = rig.due_fetch();
            is_driver_awake.then(|| rig.metadata.request_update());
            let dropper = thread::spawn(move || drop(fetch));
            let _retry = rig.await_fetch().unwrap();
            dropper.join().unwrap();
            assert!(rig.metadata.last_failure().is_some());
        });
    }
}

#[test]
fn awaiting_a_requested_update_always_ends() {
    model(|| {
        let rig = Rig::following(&[]);
        let metadata = rig.metadata.clone();
        let waiter = thread::spawn(move || metadata.await_update(metadata.request_update(), FOREVER));
        rig.answer(rig.await_fetch().unwrap(), &[]);
        waiter.join().unwrap().unwrap();
    });
}

#[test]
fn refresh_ends_with_a_later_fetch_and_every_reader_has_it() {
    model(|| {
        let mut rig = Rig::following(&[]);
        let (earlier, metadata, mut reader) =
            (rig.periodic_fetch(), rig.metadata.clone(), rig.metadata.reader());
        let waiter = thread::spawn(move || {
            let version = metadata.refresh(FOREVER).unwrap();
            assert_eq!((version.get(), reader.cluster().version().get()), (4, 4));
        });
        rig.answer(earlier, &[]);
        rig.answer(rig.await_fetch().unwrap(), &[]);
        waiter.join().unwrap();
    });
}

#[test]
fn refresh_brings_the_topics_that_were_tracked_before_it() {
    model(|| {
        let rig = Rig::new();
        let metadata = rig.metadata.clone();
        let waiter = thread::spawn(move || {
            let topic = metadata.track("t").unwrap();
            metadata.refresh(FOREVER).unwrap();
            assert_ne!(metadata.route(&topic, b""), Err(LookupError::Pending));
            metadata.close();
        });
        while let Some(mut fetch) = rig.await_fetch() {
            let asks_for_it = fetch.request(9, 0).unwrap().windows(2).any(|bytes| bytes == b"\x02t");
            rig.answer_unless_closed(fetch, if asks_for_it { &[("t", 1)] } else { &[] });
        }
        waiter.join().unwrap();
    });
}

#[test]
fn a_hint_racing_a_response_never_leaves_the_lower_epoch() {
    for (hinted, answered) in [(3, 2), (2, 3)] {
        model(move || {
            let mut rig = Rig::following(&["t"]);
            let (topic, fetch, metadata) =
                (rig.metadata.track("t").unwrap(), rig.periodic_fetch(), rig.metadata.clone());
            let hint = LeaderHint::new("t", 0, NodeId::new(hinted), hinted);
            let hinter = thread::spawn(move || metadata.apply_leader_hints(&[hint], &[]));
            rig.answer(fetch, &[("t", answered)]);
            hinter.join().unwrap().unwrap();
            assert_eq!(
                [topic.route(b""), rig.metadata.route("t", b"")].map(|route| epoch_of(route.unwrap())),
                [3, 3]
            );
        });
    }
}
