//! Batches that have been fetched, and aren't known to be committed.

use std::collections::VecDeque;

use bytes::Bytes;

use crate::kraft::{MAX_BATCH_BYTES, Replay};
use crate::records::{Batch, BatchFault, BatchHeader};
use crate::{Error, ErrorKind};

#[derive(Default)]
pub(super) struct Tail {
    held: VecDeque<(BatchHeader, Bytes)>,
    /// Where the applied log ends, and the epoch of its last batch.
    applied: (i64, i32),
}

impl Tail {
    pub(super) fn after(next_offset: i64, epoch: i32) -> Self {
        Self { held: VecDeque::new(), applied: (next_offset, epoch) }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    pub(super) fn clear(&mut self) {
        self.held.clear();
    }

    /// The offset to fetch, and the epoch of the batch before it.
    pub(super) fn end(&self) -> (i64, i32) {
        self.held.back().map_or(self.applied, |(last, _)| (last.last_offset() + 1, last.leader_epoch))
    }

    pub(super) fn is_full(&self) -> bool {
        self.held.iter().map(|(header, _)| header.size).sum::<usize>() > MAX_BATCH_BYTES
    }

    /// An answer may end within a batch, but not within its first.
    pub(super) fn extend(&mut self, mut records: Bytes) -> Result<(), Error> {
        let start = self.end().0;
        while !records.is_empty() {
            let offset = self.end().0;
            let problem = match Batch::parse(&records) {
                Ok(Batch { header, .. }) if header.base_offset == offset => {
                    self.held.push_back((header, records.split_to(header.size)));
                    continue;
                }
                Ok(Batch { header, .. }) => format!("the batch starts at {} instead", header.base_offset),
                Err(BatchFault::CutOff) if offset > start => break,
                Err(fault) => fault.to_string(),
            };
            return Err(Error::new(
                ErrorKind::Malformed,
                format!("the metadata log at offset {offset}: {problem}"),
            ));
        }
        Ok(())
    }

    pub(super) fn apply_below(&mut self, high_watermark: i64, replay: &mut Replay) -> Result<(), Error> {
        while let Some((header, bytes)) =
            self.held.front().filter(|(header, _)| header.last_offset() < high_watermark)
        {
            replay.apply_batch(Batch { header: *header, bytes })?;
            self.applied = (header.last_offset() + 1, header.leader_epoch);
            self.held.pop_front();
        }
        Ok(())
    }
}
