//! Whoever sees a version finds every way of reading at least that new, and no way goes back.

use loom::thread;

use super::{Rig, epoch_of, model};
use crate::{Metadata, Reader, TopicHandle};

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
