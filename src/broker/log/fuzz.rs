//! The fuzzer's way in to recovery.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::{Log, LogSettings, MAX_INFLATED_BYTES, validate};
use crate::broker_side::coordinator::transactions::Transactions;
use crate::records::{Batch, BatchHeader, HEADER_BYTES};

pub(super) const SETTINGS: LogSettings = LogSettings {
    segment_bytes: 1 << 30,
    segment_ms: 7 * 24 * 3_600_000,
    index_bytes: 10 << 20,
    index_interval: 4096,
    retention_bytes: None,
    retention_ms: None,
    max_batch_bytes: 1 << 20,
    compacted: false,
    append_time: false,
};

/// Where a batch has its base offset and its leader epoch, which no checksum covers.
const UNCHECKED: [std::ops::Range<usize>; 2] = [0..8, 12..16];

/// Recovers a log that `input` writes and damages or, if its first byte is odd, one whose only
/// segment is the rest of it.
pub fn fuzz_recovery(input: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    match input {
        [mode, segment @ ..] if mode & 1 == 1 => {
            recover_bytes(folder.path(), segment.to_vec(), mode & 2 != 0)
        }
        [_, script @ ..] => recover_script(folder.path(), &mut Script(script)),
        [] => {}
    }
}

struct Script<'a>(&'a [u8]);

impl Script<'_> {
    /// 0 once the input is used up.
    fn below(&mut self, bound: usize) -> usize {
        let bytes =
            (0..if bound > 256 { 2 } else { 1 }).map(|_| self.0.split_off_first().map_or(0, |byte| *byte));
        bytes.fold(0, |number, byte| number << 8 | usize::from(byte)) % bound
    }
}

fn recover_bytes(folder: &Path, mut segment: Vec<u8>, set_checksums: bool) {
    // A fuzzer can't guess a checksum, and would never reach the records.
    let mut rest = &mut segment[..];
    while set_checksums
        && let Ok(mut header) = BatchHeader::parse(rest)
        && let Some(batch) = rest.split_off_mut(..header.size)
    {
        header.seal(batch);
    }
    drop(validate(&segment, &SETTINGS, 0));
    // As a record of `__transaction_state`.
    let (key, value) = segment.split_at(segment.len().min(5));
    Transactions::default().replay(key, Some(value));
    fs::write(folder.join("00000000000000000000.log"), &segment).unwrap();
    let kept = recover(folder, 0, &LogSettings { index_interval: 100, ..SETTINGS });
    assert!(segment.starts_with(&kept.concat()));
}

fn recover_script(folder: &Path, script: &mut Script) {
    let settings = LogSettings {
        segment_bytes: 200 + 8 * script.below(256) as u64,
        index_interval: script.below(256),
        ..SETTINGS
    };
    let (mut log, mut epoch) = (Log::new(folder.to_owned()), 0);
    for _ in 0..=script.below(24) {
        let timestamps: Vec<_> = (0..=script.below(3)).map(|_| script.below(64) as u8).collect();
        epoch += i32::from(script.below(8) == 0);
        let batch = validate(&batch_of(&timestamps, script.below(32)), &settings, 0).unwrap();
        log.append(batch, None, epoch, &settings).unwrap();
    }
    let written = batches(&log);
    let synced_to = [0, 0, i64::MAX, script.below(64) as i64][script.below(4)];
    if synced_to == i64::MAX {
        log.segments.last_mut().unwrap().finish().unwrap();
    }

    let originals = files(folder);
    for _ in 0..script.below(4) {
        let segment = &log.segments[script.below(log.segments.len())];
        damage(&segment.path.with_extension(["log", "log", "index", "timeindex"][script.below(4)]), script);
    }
    let survivors = survivors(&log, &originals, &files(folder));
    let kept = recover(folder, synced_to, &settings);
    if let Some(survivors) = survivors {
        // What is synced is trusted, so its damage may stay.
        assert!(kept.starts_with(&written[..survivors]), "sound batches were lost");
        assert!(synced_to > 0 || kept.len() == survivors, "damaged batches were kept");
    }
}

/// Records without keys. Each varint has one byte, so timestamps must be below 64.
pub(super) fn batch_of(timestamps: &[u8], value_bytes: usize) -> Vec<u8> {
    let (mut batch, len) = (vec![0; HEADER_BYTES], value_bytes as u8);
    for (timestamp, offset) in timestamps.iter().zip(0..) {
        batch.extend([(6 + len) * 2, 0, timestamp * 2, offset * 2, 1, len * 2]);
        batch.extend((0..len).chain([0]));
    }
    let count = timestamps.len() as i32;
    BatchHeader { count, last_offset_delta: count - 1, producer_id: -1, ..BatchHeader::default() }
        .seal(&mut batch);
    batch
}

fn damage(path: &Path, script: &mut Script) {
    let mut bytes = fs::read(path).unwrap_or_default();
    let at = script.below(bytes.len() + 1);
    match script.below(8) {
        0 => return drop(fs::remove_file(path)),
        1 | 2 => bytes.truncate(at),
        3 => bytes[at..].fill(0),
        4 => bytes.resize(bytes.len() + 12 * script.below(16), 0),
        5 => bytes.extend((0..script.below(80)).map(|_| script.below(256) as u8)),
        _ => bytes.iter_mut().skip(at).take(1).for_each(|byte| *byte ^= 1 << script.below(8)),
    }
    fs::write(path, bytes).unwrap();
}

/// How many batches come before the first damage. `None` if Kafka's format can't reveal it: a
/// changed offset or epoch, or whole batches missing before others, as after compaction.
fn survivors(log: &Log, originals: &Files, damaged: &Files) -> Option<usize> {
    let mut sound = 0;
    for segment in &log.segments {
        let mut rest = damaged.get(&segment.path).map_or(&[][..], Vec::as_slice);
        for batch in split(&originals[&segment.path]) {
            if rest.is_empty() {
                return (segment.end_offset == log.end_offset()).then_some(sound);
            }
            let Some(found) = rest.split_off(..batch.len()) else { return Some(sound) };
            if found != batch {
                let is_checked = |at: &usize| !UNCHECKED.iter().any(|range| range.contains(at));
                return (0..batch.len()).filter(is_checked).any(|at| found[at] != batch[at]).then_some(sound);
            }
            sound += 1;
        }
        if !rest.is_empty() {
            break;
        }
    }
    Some(sound)
}

/// Opens the log twice and uses it. Gives the batches that it kept.
fn recover(folder: &Path, synced_to: i64, settings: &LogSettings) -> Vec<Vec<u8>> {
    let first = Log::open(folder.to_owned(), synced_to, settings.index_interval).unwrap();
    let (kept, recovered) = (batches(&first), files(folder));
    check_lookups(&first, &kept);

    let synced_to = if synced_to == i64::MAX { synced_to } else { first.synced_to };
    let mut second = Log::open(folder.to_owned(), synced_to, settings.index_interval).unwrap();
    assert_eq!(files(folder), recovered, "the second start changed a file");
    assert_eq!(batches(&second), kept);

    for timestamp in [40, 63, 20] {
        let (end, batch) = (second.end_offset(), validate(&batch_of(&[timestamp], 31), settings, 0).unwrap());
        assert_eq!(second.append(batch, None, i32::MAX, settings).unwrap().base_offset, end);
    }
    let grown = batches(&second);
    assert!(grown.starts_with(&kept) && grown.len() == kept.len() + 3);
    check_lookups(&second, &grown);
    kept
}

fn check_lookups(log: &Log, batches: &[Vec<u8>]) {
    for batch in batches {
        let header = BatchHeader::parse(batch).unwrap();
        for offset in [header.base_offset, header.last_offset()] {
            assert_eq!(&log.read(offset, 0, true).unwrap(), batch);
        }
    }
    let (stable, _) = log.read_stable(log.start_offset(), usize::MAX, true).unwrap();
    assert!(
        split(&stable).all(|batch| BatchHeader::parse(batch).unwrap().base_offset < log.last_stable_offset())
    );
    let records: Option<Vec<_>> = batches.iter().map(|batch| sound_records(batch)).collect();
    for target in [0, 1, 20, 33, 40, 50, 58, 62, 63, 64, i64::MAX] {
        // Where a batch is unsound, any answer will do but a panic.
        let found = log.find_time(target);
        if let Some(records) = &records {
            assert_eq!(
                found.unwrap(),
                records.iter().flatten().copied().find(|(_, timestamp)| *timestamp >= target)
            );
        }
    }
}

/// Offsets and timestamps, if the batch can be read and its header tells the truth.
fn sound_records(batch: &[u8]) -> Option<Vec<(i64, i64)>> {
    let batch = Batch::parse(batch).ok()?;
    let payload = batch.payload(MAX_INFLATED_BYTES).ok()?;
    let records = batch
        .records(&payload)
        .map(|record| record.ok().filter(|record| record.timestamp <= batch.header.max_timestamp));
    records.map(|record| record.map(|record| (record.offset, record.timestamp))).collect()
}

/// Every batch, as a consumer would fetch them.
pub(super) fn batches(log: &Log) -> Vec<Vec<u8>> {
    let (mut all, mut offset) = (Vec::new(), log.start_offset());
    while let bytes = log.read(offset, usize::MAX, true).unwrap()
        && !bytes.is_empty()
    {
        all.extend(split(&bytes).map(<[u8]>::to_vec));
        offset = BatchHeader::parse(all.last().unwrap()).unwrap().last_offset() + 1;
    }
    all
}

fn split(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        (!bytes.is_empty()).then(|| bytes.split_off(..BatchHeader::parse(bytes).unwrap().size).unwrap())
    })
}

type Files = BTreeMap<PathBuf, Vec<u8>>;

pub(super) fn files(folder: &Path) -> Files {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}
