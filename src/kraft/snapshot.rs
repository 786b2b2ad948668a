//! Reads a snapshot (KIP-630) from chunks that may end anywhere.

use std::io::BufRead;
use std::mem;

use super::image::Image;
use super::{MAX_BATCH_BYTES, corrupt, located};
use crate::Error;
use crate::records::{Batch, BatchFault, BatchHeader, HEADER_BYTES};

const HEADER: i16 = 3;
const FOOTER: i16 = 4;

#[derive(Default)]
pub(crate) struct SnapshotLoader {
    pub(super) image: Image,
    pub(super) unknown: u64,
    /// That of the last batch of the log that it covers. `None` before the header.
    pub(super) timestamp: Option<i64>,
    has_footer: bool,
    /// Where the next batch starts.
    position: u64,
    /// The start of a batch whose rest is still to come.
    partial: Vec<u8>,
}

impl SnapshotLoader {
    pub(super) fn read(mut input: impl BufRead, wants_more: impl Fn(&Self) -> bool) -> Result<Self, Error> {
        let mut loader = Self::default();
        while wants_more(&loader) {
            let chunk = input.fill_buf().map_err(super::files::unreadable)?;
            if chunk.is_empty() {
                break;
            }
            loader.push(chunk)?;
            let len = chunk.len();
            input.consume(len);
        }
        Ok(loader)
    }

    pub(crate) fn push(&mut self, chunk: &[u8]) -> Result<(), Error> {
        self.split(chunk).map_err(|error| located(format_args!("at byte {}", self.position), &error))
    }

    fn split(&mut self, mut chunk: &[u8]) -> Result<(), Error> {
        while !chunk.is_empty() {
            if self.partial.is_empty()
                && let Some(whole) = chunk.split_off(..wanted_bytes(chunk)?)
            {
                self.apply(whole)?;
                continue;
            }
            let missing = wanted_bytes(&self.partial)? - self.partial.len();
            let (taken, rest) = chunk.split_at(missing.min(chunk.len()));
            self.partial.extend_from_slice(taken);
            chunk = rest;
            if wanted_bytes(&self.partial)? == self.partial.len() {
                let whole = mem::take(&mut self.partial);
                self.apply(&whole)?;
                self.partial = whole;
                self.partial.clear();
            }
        }
        Ok(())
    }

    fn apply(&mut self, bytes: &[u8]) -> Result<(), Error> {
        let batch = Batch::parse(bytes).map_err(corrupt)?;
        if self.has_footer {
            return Err(corrupt("a batch follows the snapshot's footer"));
        }
        let payload = batch.payload(MAX_BATCH_BYTES).map_err(corrupt)?;
        if batch.header.is_control() {
            for record in batch.records(&payload) {
                let record = record.map_err(corrupt)?;
                self.note_control(record.key.unwrap_or_default(), record.value.unwrap_or_default());
            }
        } else if self.timestamp.is_some() {
            self.image.apply_all(batch.records(&payload), &mut self.unknown)?;
        } else {
            return Err(corrupt("the snapshot doesn't start with its header"));
        }
        self.position += bytes.len() as u64;
        Ok(())
    }

    /// Both key and value start with a version.
    fn note_control(&mut self, key: &[u8], value: &[u8]) {
        match key.get(2..).and_then(<[u8]>::first_chunk).map(|it| i16::from_be_bytes(*it)) {
            Some(HEADER) => {
                self.timestamp =
                    value.get(2..).and_then(<[u8]>::first_chunk).map(|it| i64::from_be_bytes(*it))
            }
            Some(FOOTER) => self.has_footer = true,
            _ => {}
        }
    }

    pub(super) fn ensure_whole(&self) -> Result<(), Error> {
        if self.has_footer && self.partial.is_empty() {
            return Ok(());
        }
        Err(corrupt(format_args!("at byte {}: the snapshot doesn't end with its footer", self.position)))
    }
}

/// The size of the batch that `start` starts, or of a header if it is too short to tell.
pub(super) fn wanted_bytes(start: &[u8]) -> Result<usize, Error> {
    match BatchHeader::parse(start) {
        Ok(header) if header.size <= MAX_BATCH_BYTES => Ok(header.size),
        Ok(header) => Err(corrupt(format_args!(
            "a batch claims {} bytes; the limit is {} MiB",
            header.size,
            MAX_BATCH_BYTES >> 20
        ))),
        Err(BatchFault::CutOff) => Ok(HEADER_BYTES),
        Err(fault) => Err(corrupt(fault)),
    }
}
