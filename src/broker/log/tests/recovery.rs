//! Opening a log whose files are damaged.

use super::*;
use crate::broker_side::log::fuzz::fuzz_recovery;

#[test]
fn a_tail_torn_at_any_byte_keeps_the_whole_batches() {
    let mut fixture = Fixture::three_segments();
    let (written, originals) = (batches(&fixture.log), files(fixture.folder.path()));
    for (len, synced_to) in (0..300).flat_map(|len| [(len, UNCLEAN), (len, CLEAN)]) {
        for path in ["log", "index", "timeindex"].map(|extension| fixture.path(12, extension)) {
            fs::write(&path, &originals[&path]).unwrap();
        }
        edit_file(&fixture.path(12, "log"), |bytes| bytes.truncate(len));
        fixture.reopen(synced_to);
        let whole = len / 100;
        assert_eq!(batches(&fixture.log), written[..6 + whole], "{len}");
        assert_eq!(fs::read(fixture.path(12, "log")).unwrap().len(), whole * 100);
        assert_eq!(fixture.index(12), [(3, 100)][..whole / 2]);
        assert_eq!(fixture.time_index(12), [&[][..], &[(70, 1)], &[(80, 3)]][whole]);
        assert_eq!(fixture.append(&sized(100, 1)), Ok(12 + 2 * whole as i64));
    }
}

#[test]
fn a_flipped_byte_cuts_the_log_and_deletes_later_segments() {
    // The leader epoch, at 12 to 16, has no checksum. Nor has the offset, but it must fit its place.
    for at in (0..12).chain(16..100) {
        let mut fixture = Fixture::three_segments();
        let written = batches(&fixture.log);
        edit_file(&fixture.path(6, "log"), |bytes| bytes[100 + at] ^= 0x10);
        fixture.reopen(UNCLEAN);
        assert_eq!(batches(&fixture.log), written[..4], "{at}");
        assert_eq!(fixture.bases(), [0, 6]);
        assert!(!fixture.path(12, "index").exists() && !fixture.path(12, "timeindex").exists());
    }
}

#[test]
fn verifying_starts_at_the_segment_that_holds_the_recovery_point() {
    for (synced_to, end) in [(0, 6), (11, 6), (12, 12), (18, 12), (CLEAN, 18)] {
        let mut fixture = Fixture::three_segments();
        for base in [6, 12] {
            edit_file(&fixture.path(base, "log"), |bytes| bytes[90] ^= 1);
        }
        fixture.reopen(synced_to);
        assert_eq!(fixture.offsets(), (0, end), "{synced_to}");
    }
}

#[test]
fn indexes_that_are_missing_padded_or_wrong_are_restored() {
    let damages: [fn(&Path); 7] = [
        |path| fs::remove_file(path).unwrap(),
        |path| edit_file(path, |bytes| bytes.extend([0; 240])),
        |path| edit_file(path, |bytes| bytes.truncate(5)),
        |path| edit_file(path, |bytes| bytes.fill(0xab)),
        // These still rise, so only the batches show that they are wrong.
        |path| edit_file(path, |bytes| bytes[3] ^= 2),
        |path| edit_file(path, |bytes| bytes[7] ^= 1),
        |path| edit_file(path, |bytes| *bytes.last_mut().unwrap() += 1),
    ];
    for (number, damage) in damages.iter().enumerate() {
        for (extension, synced_to) in
            [("index", CLEAN), ("index", UNCLEAN), ("timeindex", CLEAN), ("timeindex", UNCLEAN)]
        {
            let mut fixture = Fixture::three_segments();
            let originals = files(fixture.folder.path());
            damage(&fixture.path(6, extension));
            fixture.reopen(synced_to);
            assert!(
                files(fixture.folder.path()) == originals,
                "damage {number} to the {extension}, synced to {synced_to}"
            );
        }
    }
}

#[test]
fn an_index_of_appends_with_several_batches_is_kept_unless_rescanned() {
    let mut fixture = Fixture::three_segments();
    fs::write(fixture.path(6, "index"), [0, 0, 0, 5, 0, 0, 0, 100]).unwrap();
    fixture.reopen(CLEAN);
    assert_eq!(fixture.index(6), [(5, 100)]);
    assert_eq!(decode(fixture.log.read(11, 1, true).unwrap())[0].offset, 10);
    fixture.reopen(UNCLEAN);
    assert_eq!(fixture.index(6), [(3, 100), (5, 200)]);
}

#[test]
fn an_index_without_its_log_is_deleted_and_other_files_stay() {
    let mut fixture = Fixture::three_segments();
    fs::write(fixture.path(18, "snapshot"), "kept").unwrap();
    let originals = files(fixture.folder.path());
    for extension in ["index", "timeindex"] {
        fs::write(fixture.path(99, extension), [0; 24]).unwrap();
    }
    fixture.reopen(CLEAN);
    assert_eq!(files(fixture.folder.path()), originals);
}

#[test]
fn random_damage_is_recovered_from() {
    let mut random = fastrand::Rng::with_seed(6);
    for _ in 0..500 {
        let script: Vec<_> = [0].into_iter().chain((0..400).map(|_| random.u8(..))).collect();
        fuzz_recovery(&script);
    }
}

#[test]
fn random_bytes_in_a_segment_are_recovered_from() {
    let mut random = fastrand::Rng::with_seed(7);
    let sound = in_every_codec(&records(&[30, 10, 50], b"value"));
    for _ in 0..300 {
        let mut input = vec![[1, 3, 3][random.usize(..3)]];
        for base in [0, 3] {
            input.extend(edited(sound[random.usize(..sound.len())].clone(), |header| {
                header.base_offset = base
            }));
        }
        for _ in 0..random.usize(..4) {
            let at = random.usize(1..input.len());
            input[at] = random.u8(..);
        }
        fuzz_recovery(&input);
    }
}
