//! The indexes of a segment. Their entries are searched in memory and mirrored in a file.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::PathBuf;

use bytes::{Buf, BufMut};

pub(super) trait Entry: Copy {
    const BYTES: usize;
    fn read(bytes: &[u8]) -> Self;
    fn write(self, out: &mut Vec<u8>);
    /// Whether it can come after `previous`, or first.
    fn follows(self, previous: Option<Self>) -> bool;
}

/// The last offset of a batch, relative to the segment's base, and where the batch starts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct OffsetEntry {
    pub(super) offset: u32,
    pub(super) position: u32,
}

impl Entry for OffsetEntry {
    const BYTES: usize = 8;

    fn read(mut bytes: &[u8]) -> Self {
        Self { offset: bytes.get_u32(), position: bytes.get_u32() }
    }

    fn write(self, out: &mut Vec<u8>) {
        out.put_u32(self.offset);
        out.put_u32(self.position);
    }

    fn follows(self, previous: Option<Self>) -> bool {
        previous.map_or(self.position > 0, |previous| {
            self.offset > previous.offset && self.position > previous.position
        })
    }
}

/// The greatest timestamp so far, and the relative last offset of the first batch that has it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct TimeEntry {
    pub(super) timestamp: i64,
    pub(super) offset: u32,
}

impl Entry for TimeEntry {
    const BYTES: usize = 12;

    fn read(mut bytes: &[u8]) -> Self {
        Self { timestamp: bytes.get_i64(), offset: bytes.get_u32() }
    }

    fn write(self, out: &mut Vec<u8>) {
        out.put_i64(self.timestamp);
        out.put_u32(self.offset);
    }

    fn follows(self, previous: Option<Self>) -> bool {
        previous.map_or(self.timestamp >= 0, |previous| {
            self.timestamp > previous.timestamp && self.offset >= previous.offset
        })
    }
}

/// A transaction that a marker in this segment has aborted. Its offsets are absolute.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct AbortedEntry {
    pub(crate) producer_id: i64,
    pub(crate) first_offset: i64,
    pub(crate) marker_offset: i64,
    /// Once the marker was written.
    pub(crate) last_stable_offset: i64,
}

impl Entry for AbortedEntry {
    const BYTES: usize = 34;

    fn read(mut bytes: &[u8]) -> Self {
        let _version = bytes.get_i16();
        Self {
            producer_id: bytes.get_i64(),
            first_offset: bytes.get_i64(),
            marker_offset: bytes.get_i64(),
            last_stable_offset: bytes.get_i64(),
        }
    }

    fn write(self, out: &mut Vec<u8>) {
        out.put_i16(0);
        for field in [self.producer_id, self.first_offset, self.marker_offset, self.last_stable_offset] {
            out.put_i64(field);
        }
    }

    fn follows(self, previous: Option<Self>) -> bool {
        previous.is_none_or(|previous| self.marker_offset > previous.marker_offset)
    }
}

pub(super) struct Index<E> {
    path: PathBuf,
    entries: Vec<E>,
    /// How many of the entries the file holds. `None` if it must be written afresh.
    stored: Option<usize>,
}

impl<E: Entry> Index<E> {
    pub(super) fn empty(path: PathBuf) -> Self {
        Self { path, entries: Vec::new(), stored: None }
    }

    /// `None` if the file is missing or isn't an index. Kafka's own end in zeros while they are in use.
    pub(super) fn load(path: PathBuf) -> Option<Self> {
        let bytes = fs::read(&path).ok().filter(|bytes| bytes.len().is_multiple_of(E::BYTES))?;
        let used = bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| last / E::BYTES + 1);
        let mut entries = Vec::<E>::with_capacity(used);
        for entry in bytes.chunks_exact(E::BYTES).take(used).map(E::read) {
            entry.follows(entries.last().copied()).then(|| entries.push(entry))?;
        }
        Some(Self { path, entries, stored: (used * E::BYTES == bytes.len()).then_some(used) })
    }

    pub(super) fn entries(&self) -> &[E] {
        &self.entries
    }

    /// The last entry of those at the start for which `is_before` holds, by binary search.
    pub(super) fn floor(&self, is_before: impl FnMut(&E) -> bool) -> Option<E> {
        self.entries[..self.entries.partition_point(is_before)].last().copied()
    }

    /// Adds the entry if it is above the last one.
    pub(super) fn offer(&mut self, entry: E) {
        if entry.follows(self.entries.last().copied()) {
            self.entries.push(entry);
        }
    }

    pub(super) fn room(&self, max_bytes: usize) -> usize {
        (max_bytes / E::BYTES).saturating_sub(self.entries.len())
    }

    /// Brings the file up to date. After a failure, the next call writes all of it.
    pub(super) fn store(&mut self) -> io::Result<()> {
        if self.stored == Some(self.entries.len()) {
            return Ok(());
        }
        let stored = self.stored.take();
        let mut bytes = Vec::new();
        self.entries[stored.unwrap_or(0)..].iter().for_each(|entry| entry.write(&mut bytes));
        match stored {
            Some(_) => OpenOptions::new().append(true).open(&self.path)?.write_all(&bytes)?,
            None => fs::write(&self.path, bytes)?,
        }
        self.stored = Some(self.entries.len());
        Ok(())
    }
}
