//! Compaction: of each key's committed records only the last stays, and a tombstone only for a while.
//!
//! Offsets and sequence numbers stay as they are, and so do markers and all from the first open transaction on.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufWriter, Write};

use super::segment::{Scan, Segment};
use super::{CleanerSettings, Log, LogError, MAX_INFLATED_BYTES};
use crate::records::{Batch, BatchHeader, Codec, Compressor, HEADER_BYTES, RawRecord};
use crate::wire::varint::put_record;

/// What the last compaction has left. After a restart, all counts as dirty.
#[derive(Clone, Copy, Default)]
pub(super) struct Cleaned {
    up_to: i64,
    /// When the first of the tombstones that it kept may go.
    next_horizon: Option<i64>,
}

/// One compaction of one log.
struct Pass<'a> {
    log: &'a Log,
    last_offsets: HashMap<Vec<u8>, i64>,
    now_ms: i64,
    /// For the tombstones that it is the first to keep.
    new_horizon: i64,
    cleaned: Cleaned,
}

impl Log {
    /// As Kafka's cleaner does: it leaves the active segment alone, and waits until enough is dirty.
    pub(crate) fn compact_if_due(&mut self, settings: &CleanerSettings, now_ms: i64) -> Result<(), LogError> {
        let is_overdue = |segment: &Segment| {
            segment.first_timestamp.is_some_and(|first| now_ms.saturating_sub(first) > settings.max_lag_ms)
        };
        if self.segments.last().is_some_and(is_overdue) {
            self.roll()?;
        }
        let end = self.cleanable_end(settings, now_ms);
        let cleanable = self.segments.iter().filter(|segment| segment.base_offset < end);
        let mut dirty = cleanable.clone().filter(|segment| segment.end_offset.min(end) > self.cleaned.up_to);
        let [dirty_bytes, all_bytes]: [u64; 2] =
            [dirty.clone().map(|it| it.size).sum(), cleanable.map(|it| it.size).sum()];
        let is_due = (dirty_bytes > 0 && dirty_bytes as f64 >= settings.min_dirty_ratio * all_bytes as f64)
            || dirty.any(is_overdue)
            || self.cleaned.next_horizon.is_some_and(|horizon| horizon <= now_ms);
        if is_due { self.compact_up_to(end, settings, now_ms) } else { Ok(()) }
    }

    /// Also the active segment, however little is dirty.
    pub(crate) fn compact_now(&mut self, settings: &CleanerSettings, now_ms: i64) -> Result<(), LogError> {
        if self.segments.last().is_some_and(|active| active.size > 0) {
            self.roll()?;
        }
        self.compact_up_to(self.cleanable_end(settings, now_ms), settings, now_ms)
    }

    fn cleanable_end(&self, settings: &CleanerSettings, now_ms: i64) -> i64 {
        let is_young = |segment: &&Segment| {
            settings.min_lag_ms > 0 && segment.latest.timestamp > now_ms.saturating_sub(settings.min_lag_ms)
        };
        let first_kept = self.segments.iter().find(is_young).or(self.segments.last());
        first_kept.map_or(0, |segment| segment.base_offset).min(self.last_stable_offset())
    }

    fn compact_up_to(&mut self, end: i64, settings: &CleanerSettings, now_ms: i64) -> Result<(), LogError> {
        if end <= self.start_offset() {
            return Ok(());
        }
        let mut last_offsets = HashMap::new();
        self.for_each_committed(|_, record| {
            if let Some(key) = record.key.filter(|_| record.offset < end) {
                last_offsets.insert(key.to_vec(), record.offset);
            }
        })?;
        // A record must be on the disk before the one that it replaces goes.
        let mut unsynced =
            self.segments.iter().filter(|it| it.base_offset < end && it.end_offset > self.synced_to);
        unsynced.try_for_each(Segment::sync)?;
        let new_horizon = now_ms.saturating_add(settings.delete_retention_ms);
        let cleaned = Cleaned { up_to: end, next_horizon: None };
        let mut pass = Pass { log: self, last_offsets, now_ms, new_horizon, cleaned };
        // The oldest first, so that a crash can't leave a value whose tombstone has gone.
        let mut segments = self.segments.iter().take_while(|segment| segment.base_offset < end);
        let outcome = segments.try_for_each(|segment| pass.clean_segment(segment));
        let cleaned = pass.cleaned;
        // A batch that has gone may still be sent again.
        let producers = self.producers.clone();
        self.reopen(self.synced_to, settings.index_interval)?;
        self.producers = producers;
        outcome.map(|()| self.cleaned = cleaned)
    }
}

impl Pass<'_> {
    fn clean_segment(&mut self, segment: &Segment) -> Result<(), LogError> {
        let path = segment.path.with_extension("log.cleaned");
        let mut clean = || -> Result<(), LogError> {
            let mut draft = BufWriter::new(File::create(&path)?);
            let mut scan = Scan::open(&segment.path, 0, segment.size)?;
            let mut is_changed = false;
            let mut size = 0;
            while let Some(header) = scan.next_header()? {
                let bytes = scan.bytes(header?.size)?;
                let cleaned = self.clean_batch(Batch::parse(&bytes)?)?;
                is_changed |= cleaned.is_some();
                let bytes = cleaned.unwrap_or(bytes);
                size += bytes.len();
                draft.write_all(&bytes)?;
            }
            // The first segment's name holds the log's start.
            if size == 0 && segment.base_offset > self.log.segments[0].base_offset {
                segment.delete()?;
            } else if is_changed {
                draft.into_inner().map_err(|error| error.into_error())?.sync_all()?;
                segment.replace_file(&path)?;
            }
            #[cfg(unix)]
            if is_changed {
                File::open(&self.log.folder)?.sync_all()?;
            }
            Ok(())
        };
        let outcome = clean();
        // If it has become the segment, it is gone already.
        let _ = fs::remove_file(&path);
        outcome
    }

    /// What takes the batch's place, which may be nothing. `None` if it stays as it is.
    fn clean_batch(&mut self, batch: Batch<'_>) -> Result<Option<Vec<u8>>, LogError> {
        let mut header = batch.header;
        if header.is_control() || header.base_offset >= self.cleaned.up_to {
            return Ok(None);
        }
        let payload = batch.payload(MAX_INFLATED_BYTES)?;
        let mut records: Vec<_> = batch.records(&payload).collect::<Result<_, _>>()?;
        let are_tombstones_due = header.delete_horizon().is_some_and(|horizon| horizon <= self.now_ms);
        records.retain(|record| {
            record.key.and_then(|key| self.last_offsets.get(key)) == Some(&record.offset)
                && (record.value.is_some() || !are_tombstones_due)
        });
        if records.iter().any(|record| record.value.is_none()) {
            let horizon = header.delete_horizon().unwrap_or(self.new_horizon);
            header.set_delete_horizon(horizon);
            self.cleaned.next_horizon = Some(self.cleaned.next_horizon.map_or(horizon, |it| it.min(horizon)));
        }
        // An empty batch takes consumers to the end of the log, holds its producer's sequence number, or starts a leader epoch.
        let is_needed = header.last_offset() + 1 >= self.cleaned.up_to
            || self.log.producers.is_latest(&header)
            || self.log.epoch_at(header.base_offset - 1) != header.leader_epoch;
        if records.is_empty() && !is_needed {
            return Ok(Some(Vec::new()));
        }
        let is_whole = header == batch.header && records.len() == header.count as usize;
        if is_whole { Ok(None) } else { rewrite(header, &records).map(Some) }
    }
}

fn rewrite(mut header: BatchHeader, records: &[RawRecord<'_>]) -> Result<Vec<u8>, LogError> {
    let mut payload = Vec::new();
    for RawRecord { offset, timestamp, key, value, headers } in records {
        let time_delta = timestamp.wrapping_sub(header.base_timestamp);
        put_record(&mut payload, time_delta, offset - header.base_offset, *key, *value, headers);
    }
    header.count = records.len() as i32;
    header.max_timestamp =
        records.iter().map(|record| record.timestamp).max().unwrap_or(header.max_timestamp);
    let plain = [payload.into()];
    let compressed = Compressor::new(Codec::at_default_level(header.compression()?)).compress(&plain);
    if compressed.is_none() {
        header.set_uncompressed();
    }
    let mut bytes = [&[0; HEADER_BYTES], compressed.as_deref().unwrap_or(&plain[0])].concat();
    header.seal(&mut bytes);
    Ok(bytes)
}
