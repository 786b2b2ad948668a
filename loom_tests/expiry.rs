//! Idle expiry never gives a wrong route, and tracking revives the topic.

use loom::thread;

use super::{Rig, epoch_of, model, name_of};
use crate::{LookupError, Metadata, Reader, TopicHandle};

/// Runs `race` beside the update that finds topic "t" idle. If it gives a handle, that must route soon after.
fn racing_expiry(race: fn(&Metadata, &mut Reader) -> TopicHandle) {
    model(move || {
        let mut rig = Rig::following(&["t"]);
        let (fetch, metadata, mut reader) =
            (rig.periodic_fetch(), rig.metadata.clone(), rig.metadata.reader());
        let racer = thread::spawn(move || race(&metadata, &mut reader));
        rig.answer(fetch, &[("t", 1)]);
        let handle = racer.join().unwrap();

        if handle.route(b"") == Err(LookupError::Pending) {
            rig.answer(rig.due_fetch(), &[(handle.name(), 1)]);
        }
        for route in [handle.route(b""), rig.metadata.route(handle.name(), b"")] {
            assert_eq!(route.map(epoch_of), Ok(1));
        }
    });
}

fn assert_right_or_pending(found: Result<String, LookupError>, handle: &TopicHandle) {
    assert!(
        found == Ok(handle.name().into()) || found == Err(LookupError::Pending),
        "{handle:?} gave {found:?}"
    );
}

#[test]
fn a_lookup_that_loses_the_race_is_untracked_and_tracking_revives_it() {
    racing_expiry(|metadata, reader| {
        let route = reader.route("t", b"").map(epoch_of);
        assert!(route == Ok(1) || route == Err(LookupError::Untracked), "{route:?}");
        metadata.track("t").unwrap()
    });
}

#[test]
fn a_new_handle_keeps_or_revives_its_topic() {
    racing_expiry(|metadata, reader| {
        let handle = metadata.track("t").unwrap();
        assert_right_or_pending(reader.topic(&handle).map(name_of), &handle);
        assert_right_or_pending(handle.with_topic(name_of), &handle);
        handle
    });
}

#[test]
fn a_topic_that_gets_the_freed_slot_never_gets_the_old_routes() {
    racing_expiry(|metadata, reader| {
        let handle = metadata.track("u").unwrap();
        assert_right_or_pending(reader.topic(&handle).map(name_of), &handle);
        handle
    });
}

#[test]
fn the_idle_time_starts_only_when_the_last_handle_is_dropped() {
    model(|| {
        let mut rig = Rig::new();
        let handle = rig.metadata.track("t").unwrap();
        rig.answer(rig.due_fetch(), &[("t", 1)]);
        let fetch = rig.periodic_fetch();
        let dropper = thread::spawn(move || drop(handle));
        rig.answer(fetch, &[("t", 1)]);
        dropper.join().unwrap();
        assert_eq!(rig.metadata.route("t", b"").map(epoch_of), Ok(1));
    });
}
