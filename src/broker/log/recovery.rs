//! Opens a log from its files, whatever state a crash has left them in.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::index::{Index, OffsetEntry, TimeEntry};
use super::segment::{EXTENSIONS, MAX_RELATIVE, Scan, Segment};
use super::{Log, Marker};
use crate::records::{Batch, BatchFault, BatchHeader};

impl Log {
    /// Segments that end above `synced_to` are verified and get new indexes; the others keep theirs,
    /// if those fit the batches' headers. The log is cut at its first torn or corrupt batch.
    pub(super) fn open(folder: PathBuf, synced_to: i64, index_interval: usize) -> io::Result<Self> {
        let bases = list_segments(&folder)?;
        let mut log = Self::new(folder);
        for (position, base) in bases.iter().enumerate() {
            let next_base = bases.get(position + 1).copied().unwrap_or(i64::MAX);
            let fault = log.load_segment(*base, next_base, next_base <= synced_to, index_interval)?;
            if let Some(fault) = &fault {
                tracing::warn!(log = %log.folder.display(), offset = log.end_offset(), "cutting the log here: {fault}");
                // The last first, so that a crash meanwhile leaves no hole.
                bases[position + 1..]
                    .iter()
                    .rev()
                    .try_for_each(|later| Segment::empty(&log.folder, *later).delete())?;
            }
            log.segments[position].finish()?;
            if fault.is_some() {
                break;
            }
        }
        log.synced_to = synced_to.min(log.end_offset());
        log.mark_times();
        log.store_epochs();
        Ok(log)
    }

    /// Adds the segment as far as it is sound, and gives the fault that ended it early, if one did.
    fn load_segment(
        &mut self,
        base: i64,
        next_base: i64,
        is_synced: bool,
        index_interval: usize,
    ) -> io::Result<Option<BatchFault>> {
        let mut segment = Segment::empty(&self.folder, base);
        if is_synced && let Some((offsets, times)) = stored_indexes(&segment.path) {
            // Epochs and producers come from the headers, so those are read in any case.
            let before = (self.epochs.clone(), self.producers.clone());
            let mut unmatched = Unmatched { offsets: offsets.entries(), times: times.entries() };
            let fault = self.scan(&mut segment, next_base, index_interval, |segment, header, _| {
                unmatched.pass(segment, &header);
                Ok(Ok(()))
            })?;
            if fault.is_none() && unmatched.offsets.is_empty() && unmatched.times.is_empty() {
                (segment.offsets, segment.times) = (offsets, times);
                self.segments.push(segment);
                return Ok(None);
            }
            // The files have changed since they were synced, so nothing in them is trusted.
            (self.epochs, self.producers) = before;
            segment = Segment::empty(&self.folder, base);
        }
        let fault = self.scan(&mut segment, next_base, index_interval, |_, header, scan| {
            Ok(Batch::parse(&scan.bytes(header.size)?).map(drop))
        })?;
        self.segments.push(segment);
        Ok(fault)
    }

    /// Accounts for the batches in the segment's file, up to the first that is out of place or fails `check`.
    fn scan(
        &mut self,
        segment: &mut Segment,
        next_base: i64,
        index_interval: usize,
        mut check: impl FnMut(&Segment, BatchHeader, &mut Scan) -> io::Result<Result<(), BatchFault>>,
    ) -> io::Result<Option<BatchFault>> {
        let mut scan = Scan::open(&segment.path, 0, fs::metadata(&segment.path)?.len())?;
        while let Some(header) = scan.next_header()? {
            let header = match header.and_then(|header| check_place(header, segment, next_base)) {
                Ok(header) => header,
                Err(fault) => return Ok(Some(fault)),
            };
            if let Err(fault) = check(segment, header, &mut scan)? {
                return Ok(Some(fault));
            }
            segment.note(&header, index_interval);
            self.epochs.note(&header);
            // The index of aborted transactions is always built anew, since only markers need reading for it.
            let marker = if header.is_control() { Marker::read(&scan.bytes(header.size)?) } else { None };
            if let Some(aborted) = self.producers.note(&header, marker) {
                segment.aborted.offer(aborted);
            }
        }
        Ok(None)
    }
}

/// The stored index entries that no batch has borne out yet.
struct Unmatched<'a> {
    offsets: &'a [OffsetEntry],
    times: &'a [TimeEntry],
}

impl Unmatched<'_> {
    /// Drops the entries for the batch that comes next in `segment`.
    fn pass(&mut self, segment: &Segment, header: &BatchHeader) {
        let last = (header.last_offset() - segment.base_offset) as u32;
        // Kafka's entry for an append of several batches has the offset of the last of them.
        if let [entry, rest @ ..] = self.offsets
            && u64::from(entry.position) == segment.size
            && entry.offset >= last
        {
            self.offsets = rest;
        }
        // Older Kafka gives the offset of the record, and not of the batch's end.
        if let [entry, rest @ ..] = self.times
            && entry.timestamp == header.max_timestamp
            && entry.timestamp > segment.latest.timestamp
            && entry.offset <= last
        {
            self.times = rest;
        }
    }
}

/// The checksum leaves out the base offset, so that is checked against its neighbours.
fn check_place(header: BatchHeader, segment: &Segment, next_base: i64) -> Result<BatchHeader, BatchFault> {
    let fits = header.base_offset >= segment.end_offset
        && header.last_offset() < next_base
        && header.last_offset() - segment.base_offset <= MAX_RELATIVE
        && segment.size <= MAX_RELATIVE as u64;
    if fits { Ok(header) } else { Err(BatchFault::malformed("its offsets don't fit its place in the log")) }
}

fn stored_indexes(log_path: &Path) -> Option<(Index<OffsetEntry>, Index<TimeEntry>)> {
    Some((Index::load(log_path.with_extension("index"))?, Index::load(log_path.with_extension("timeindex"))?))
}

/// The base offsets, in order. Indexes without their `.log` are deleted.
fn list_segments(folder: &Path) -> io::Result<Vec<i64>> {
    let (mut logs, mut indexes) = (BTreeSet::new(), Vec::new());
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let name = path.file_name().and_then(|name| name.to_str()?.split_once('.'));
        let Some((digits, extension)) =
            name.filter(|(digits, _)| digits.len() == 20 && digits.starts_with('0'))
        else {
            continue;
        };
        match digits.parse::<i64>() {
            Ok(base) if base > i64::MAX / 2 => {}
            Ok(base) if extension == EXTENSIONS[0] => drop(logs.insert(base)),
            Ok(base) if EXTENSIONS[1..4].contains(&extension) => indexes.push((base, path)),
            _ => {}
        }
    }
    indexes
        .iter()
        .filter(|(base, _)| !logs.contains(base))
        .try_for_each(|(_, path)| fs::remove_file(path))?;
    Ok(logs.into_iter().collect())
}
