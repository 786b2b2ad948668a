//! One `.log` file with its indexes.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::index::{AbortedEntry, Index, OffsetEntry, TimeEntry};
use super::{LogSettings, MAX_INFLATED_BYTES};
use crate::records::{Batch, BatchFault, BatchHeader, HEADER_BYTES};

/// The extensions of a segment's files. The last is only in segments that Kafka wrote.
pub(super) const EXTENSIONS: [&str; 5] = ["log", "index", "timeindex", "txnindex", "snapshot"];
/// Positions and relative offsets are stored in 32 signed bits.
pub(super) const MAX_RELATIVE: i64 = i32::MAX as i64;

pub(super) struct Segment {
    pub(super) base_offset: i64,
    pub(super) path: PathBuf,
    pub(super) size: u64,
    /// One above its last offset, or the base while it is empty.
    pub(super) end_offset: i64,
    pub(super) offsets: Index<OffsetEntry>,
    pub(super) times: Index<TimeEntry>,
    /// As in Kafka, it has a file only if it has entries.
    pub(super) aborted: Index<AbortedEntry>,
    /// The greatest timestamp; -1 if no batch has one.
    pub(super) latest: TimeEntry,
    pub(super) first_timestamp: Option<i64>,
    unindexed_bytes: usize,
}

pub(super) fn corrupt(fault: BatchFault) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, fault.to_string())
}

impl Segment {
    /// It touches no file.
    pub(super) fn empty(folder: &Path, base_offset: i64) -> Self {
        let path = folder.join(format!("{base_offset:020}.log"));
        Self {
            base_offset,
            size: 0,
            end_offset: base_offset,
            offsets: Index::empty(path.with_extension("index")),
            times: Index::empty(path.with_extension("timeindex")),
            aborted: Index::empty(path.with_extension("txnindex")),
            path,
            latest: TimeEntry { timestamp: -1, offset: 0 },
            first_timestamp: None,
            unindexed_bytes: 0,
        }
    }

    pub(super) fn create(folder: &Path, base_offset: i64) -> io::Result<Self> {
        let mut segment = Self::empty(folder, base_offset);
        // The `.log` comes last: an index without one counts for nothing.
        segment.store_indexes()?;
        File::create(&segment.path)?;
        Ok(segment)
    }

    pub(super) fn must_roll_for(&self, header: &BatchHeader, settings: &LogSettings) -> bool {
        let age = self
            .first_timestamp
            .filter(|first| *first >= 0)
            .map_or(0, |first| header.max_timestamp.saturating_sub(first));
        self.size > 0
            && (self.size + header.size as u64 > settings.segment_bytes.min(MAX_RELATIVE as u64)
                || age > settings.segment_ms
                || self.offsets.room(settings.index_bytes) == 0
                // One slot is kept for the entry that rolling adds.
                || self.times.room(settings.index_bytes) <= 1
                || header.last_offset() - self.base_offset > MAX_RELATIVE)
    }

    /// If the write fails, the segment is as it was.
    pub(super) fn append(
        &mut self,
        header: &BatchHeader,
        bytes: &[u8],
        index_interval: usize,
    ) -> io::Result<()> {
        let mut file = OpenOptions::new().write(true).open(&self.path)?;
        // Not in append mode: if a failed write couldn't be cut off, this one goes over it.
        file.seek(SeekFrom::Start(self.size))?;
        file.write_all(bytes).inspect_err(|_| drop(file.set_len(self.size)))?;
        self.note(header, index_interval);
        self.try_to_store_indexes();
        Ok(())
    }

    /// If that fails, the records are safe, and indexes can be rebuilt from them.
    pub(super) fn try_to_store_indexes(&mut self) {
        if let Err(error) = self.store_indexes() {
            tracing::warn!(segment = %self.path.display(), %error, "can't write an index");
        }
    }

    /// Accounts for a batch at the end of the file.
    pub(super) fn note(&mut self, header: &BatchHeader, index_interval: usize) {
        let offset = (header.last_offset() - self.base_offset) as u32;
        self.first_timestamp.get_or_insert(header.max_timestamp);
        if header.max_timestamp > self.latest.timestamp {
            self.latest = TimeEntry { timestamp: header.max_timestamp, offset };
        }
        if self.unindexed_bytes > index_interval {
            self.offsets.offer(OffsetEntry { offset, position: self.size as u32 });
            self.times.offer(self.latest);
            self.unindexed_bytes = 0;
        }
        self.unindexed_bytes += header.size;
        self.size += header.size as u64;
        self.end_offset = header.last_offset() + 1;
    }

    fn store_indexes(&mut self) -> io::Result<()> {
        let aborted = if self.aborted.entries().is_empty() { Ok(()) } else { self.aborted.store() };
        self.offsets.store().and(self.times.store()).and(aborted)
    }

    /// Completes the files, on rolling, closing and recovering.
    pub(super) fn finish(&mut self) -> io::Result<()> {
        self.times.offer(self.latest);
        let file = OpenOptions::new().write(true).open(&self.path)?;
        if file.metadata()?.len() > self.size {
            file.set_len(self.size)?;
        }
        // Its markers may have been cut off.
        if self.aborted.entries().is_empty() {
            self.remove_file("txnindex")?;
        }
        self.store_indexes()
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        EXTENSIONS[..3].iter().try_for_each(|extension| {
            OpenOptions::new().write(true).open(self.path.with_extension(extension))?.sync_all()
        })
    }

    pub(super) fn delete(&self) -> io::Result<()> {
        EXTENSIONS.iter().try_for_each(|extension| self.remove_file(extension))
    }

    /// Takes `draft` as its `.log`. The indexes go first, so that a crash leaves none that don't fit.
    pub(super) fn replace_file(&self, draft: &Path) -> io::Result<()> {
        EXTENSIONS[1..].iter().try_for_each(|extension| self.remove_file(extension))?;
        fs::rename(draft, &self.path)
    }

    fn remove_file(&self, extension: &str) -> io::Result<()> {
        match fs::remove_file(self.path.with_extension(extension)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }

    /// A scan that starts at or before the batch that holds `offset`.
    fn scan_towards(&self, offset: i64) -> io::Result<Scan> {
        let entry = self.offsets.floor(|entry| self.base_offset + i64::from(entry.offset) <= offset);
        Scan::open(&self.path, entry.map_or(0, |entry| entry.position.into()), self.size)
    }

    /// From the first batch that ends at or after `offset`: that batch if `at_least_one` or it
    /// fits, and what follows up to `max_bytes`. The last batch may be cut off.
    pub(super) fn read(&self, offset: i64, max_bytes: usize, at_least_one: bool) -> io::Result<Vec<u8>> {
        let mut scan = self.scan_towards(offset)?;
        match scan.find(|header| header.last_offset() >= offset)? {
            Some(first) if at_least_one || first.size <= max_bytes => scan.bytes(max_bytes.max(first.size)),
            _ => Ok(Vec::new()),
        }
    }

    /// Cuts the file before the first batch that ends at or after `offset`. The segment must be opened anew then.
    pub(super) fn cut_file(&self, offset: i64) -> io::Result<()> {
        let mut scan = self.scan_towards(offset)?;
        let found = scan.find(|header| header.last_offset() >= offset)?;
        found.map_or(Ok(()), |_| OpenOptions::new().write(true).open(&self.path)?.set_len(scan.found_at))
    }

    /// The offset and timestamp of the first record at or after `target`, from the offset `start` on.
    pub(super) fn find_time(&self, target: i64, start: i64) -> io::Result<Option<(i64, i64)>> {
        let floor = self.times.floor(|entry| entry.timestamp <= target);
        let mut scan = self.scan_towards(self.base_offset + floor.map_or(0, |entry| entry.offset.into()))?;
        while let Some(header) = scan.find(|header| header.max_timestamp >= target)? {
            let bytes = scan.bytes(header.size)?;
            let batch = Batch::parse(&bytes).map_err(corrupt)?;
            for record in batch.records(&batch.payload(MAX_INFLATED_BYTES).map_err(corrupt)?) {
                let record = record.map_err(corrupt)?;
                if record.timestamp >= target && record.offset >= start {
                    return Ok(Some((record.offset, record.timestamp)));
                }
            }
        }
        Ok(None)
    }
}

/// Walks the batches of a `.log` by their headers.
pub(super) struct Scan {
    reader: BufReader<File>,
    /// Where the reader is.
    position: u64,
    /// Where the batch that was found last starts, and where the next one does.
    found_at: u64,
    next_at: u64,
    end: u64,
}

impl Scan {
    pub(super) fn open(path: &Path, start: u64, end: u64) -> io::Result<Self> {
        Ok(Self {
            reader: BufReader::new(File::open(path)?),
            position: 0,
            found_at: start,
            next_at: start,
            end,
        })
    }

    fn read_at(&mut self, position: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.reader.seek_relative(position as i64 - self.position as i64)?;
        self.position = position + bytes.len() as u64;
        self.reader.read_exact(bytes)
    }

    /// The inner error says why the bytes at this place aren't a batch.
    pub(super) fn next_header(&mut self) -> io::Result<Option<Result<BatchHeader, BatchFault>>> {
        let Some(left @ 1..) = self.end.checked_sub(self.next_at) else { return Ok(None) };
        let bytes = &mut [0; HEADER_BYTES][..left.min(HEADER_BYTES as u64) as usize];
        self.read_at(self.next_at, bytes)?;
        let header = BatchHeader::parse(bytes)
            .and_then(|header| if header.size as u64 <= left { Ok(header) } else { Err(BatchFault::CutOff) });
        self.found_at = self.next_at;
        self.next_at += header.as_ref().map_or(left, |header| header.size as u64);
        Ok(Some(header))
    }

    fn find(&mut self, fits: impl Fn(&BatchHeader) -> bool) -> io::Result<Option<BatchHeader>> {
        loop {
            match self.next_header()?.transpose().map_err(corrupt)? {
                Some(header) if !fits(&header) => {}
                found => return Ok(found),
            }
        }
    }

    /// Up to `max_bytes`, from the start of the batch that was found last.
    pub(super) fn bytes(&mut self, max_bytes: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; (self.end - self.found_at).min(max_bytes as u64) as usize];
        self.read_at(self.found_at, &mut bytes).map(|()| bytes)
    }
}
