//! Whoever sees a version finds every way of reading at least that new, and no way goes back.

use loom::thread;

use super::{Rig, epoch_of, model};
use crate::driver::LeaderHint;
use crate::{Metadata, NodeId, Reader, Topic, TopicHandle};

struct Ways {
    metadata: Metadata,
    reader: Reader,
    handle: TopicHandle,
}

/// Each gives the epoch that it sees. The epoch is always one below the version.
impl Ways {
    fn version(&mut self) -> i32 {
        self.metadata.version().get() as i32 - 1
    }

    fn shared(&mut self) -> i32 {
        epoch_of(self.metadata.route("t", b"").unwrap())
    }

    fn reader(&mut self) -> i32 {
        epoch_of(self.reader.route(&self.handle, b"").unwrap())
    }

    fn handle(&mut self) -> i32 {
        epoch_of(self.handle.route(b"").unwrap())
    }
}

/// Reads in these ways, one after the other, while the topic is updated.
fn never_goes_back(ways: &'static [fn(&mut Ways) -> i32]) {
    model(move || {
        let mut rig = Rig::following(&["t"]);
        let (fetch, metadata) = (rig.periodic_fetch(), rig.metadata.clone());
        let mut reading = Ways { reader: metadata.reader(), handle: metadata.track("t").unwrap(), metadata };
        let reader = thread::spawn(move || {
            let epochs: Vec<_> = ways.iter().map(|way| way(&mut reading)).collect();
            assert!(epochs.is_sorted(), "went back in time: {epochs:?}");
            reading
        });
        rig.answer(fetch, &[("t", 2)]);
        let mut reading = reader.join().unwrap();
        assert!(ways.iter().all(|way| way(&mut reading) == 2));
    });
}

#[test]
fn a_reader_is_as_new_as_a_version_seen() {
    never_goes_back(&[Ways::version, Ways::reader, Ways::reader]);
}

#[test]
fn a_shared_lookup_and_a_reader_never_undercut_each_other() {
    never_goes_back(&[Ways::reader, Ways::shared, Ways::reader, Ways::version]);
}

/// The reverse isn't promised: a handle's cell may be ahead of the snapshot.
#[test]
fn a_handle_is_as_new_as_a_version_seen() {
    never_goes_back(&[Ways::version, Ways::handle, Ways::handle]);
}

#[test]
fn a_handle_is_as_new_as_a_reader() {
    never_goes_back(&[Ways::reader, Ways::handle]);
}

#[test]
fn a_reader_follows_two_updates_in_order() {
    model(|| {
        let mut rig = Rig::following(&[]);
        let (fetch, metadata, mut reader) =
            (rig.periodic_fetch(), rig.metadata.clone(), rig.metadata.reader());
        let reader = thread::spawn(move || {
            let versions = [
                reader.cluster().version(),
                metadata.version(),
                reader.cluster().version(),
                metadata.version(),
            ];
            assert!(versions.is_sorted(), "went back in time: {versions:?}");
        });
        rig.answer(fetch, &[]);
        let fetch = rig.periodic_fetch();
        rig.answer(fetch, &[]);
        reader.join().unwrap();
    });
}

/// The models install one cell at a time, so the hint can come before, between or after the two.
#[test]
fn a_hint_during_an_update_is_kept_and_takes_no_handle_back() {
    model(|| {
        let mut rig = Rig::new();
        let handles = ["a", "b"].map(|name| rig.metadata.track(name).unwrap());
        rig.answer_with(rig.due_fetch(), &[("a", &[1, 1]), ("b", &[1])]);
        let fetch = rig.periodic_fetch();
        let metadata = rig.metadata.clone();
        let hinter = thread::spawn(move || {
            let hint = LeaderHint::new("a", 1, NodeId::new(3), 3);
            assert_eq!(metadata.apply_leader_hints(&[hint], &[]).unwrap(), 1);
            let seen = metadata.with_topic("a", |topic| epoch_of(topic.route_to(1).unwrap()));
            assert_eq!(seen, Ok(3), "the hint was undone");
        });
        rig.answer_with(fetch, &[("a", &[2, 2]), ("b", &[2])]);
        hinter.join().unwrap();

        let epochs = |topic: &Topic| [0, 1].map(|partition| epoch_of(topic.route_to(partition).unwrap()));
        assert_eq!(rig.metadata.with_topic("a", epochs), Ok([2, 3]));
        assert_eq!(handles[0].with_topic(epochs), Ok([2, 3]));
        assert_eq!(epoch_of(handles[1].route(b"").unwrap()), 2);
        assert_eq!(rig.metadata.version().get(), 4);
    });
}
