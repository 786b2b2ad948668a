//! A batch that records are still being added to.

use std::mem;
use std::time::Instant;

use super::{Budget, Charge, Delivery, Promise, Refused, Stamped};
use crate::publish::warm::warm;
use crate::records::HEADER_BYTES;
use crate::sync::Arc;

const MIN_CHUNK_BYTES: usize = 512;

/// Few sizes, because an allocator keeps pages for each that it has seen.
fn chunk_bytes(wanted: usize, needed: usize) -> usize {
    wanted.max(MIN_CHUNK_BYTES).next_power_of_two().max(needed)
}

/// Its records lie in chunks that never move, so that it takes memory only as it grows.
pub(crate) struct OpenBatch {
    chunk: Vec<u8>,
    /// With the header.
    pub(crate) bytes: usize,
    pub(crate) base_timestamp: i64,
    pub(crate) max_timestamp: i64,
    pub(crate) promise: Promise,
    pub(super) is_full: bool,
    earlier_chunks: Vec<Vec<u8>>,
    /// When its first record was accepted.
    pub(crate) created: Instant,
    pub(crate) charge: Charge,
}

impl OpenBatch {
    /// What a batch takes besides its records, on both sides of the hand-off.
    pub(crate) const OVERHEAD: usize = 512;

    /// An empty batch with room for `first`, and for about `expected_bytes` if memory allows.
    pub(crate) fn new(
        first: &Stamped<'_>,
        expected_bytes: usize,
        promise: Promise,
        budget: &Arc<Budget>,
        created: Instant,
        force: bool,
    ) -> Result<Self, Refused> {
        let mut charge = Charge::empty(budget);
        let needed = first.bytes(0, 0);
        let wanted = chunk_bytes(expected_bytes, needed);
        let granted =
            charge.grow(Self::OVERHEAD + wanted, Self::OVERHEAD + needed, force).ok_or(Refused::Full)?;
        Ok(Self {
            chunk: Vec::with_capacity(granted - Self::OVERHEAD),
            bytes: HEADER_BYTES,
            base_timestamp: first.timestamp,
            max_timestamp: first.timestamp,
            promise,
            is_full: false,
            earlier_chunks: Vec::new(),
            created,
            charge,
        })
    }

    /// `None` if the record would take it over `limit`. The first record always fits.
    #[inline(always)]
    pub(super) fn append(
        &mut self,
        record: &Stamped<'_>,
        limit: usize,
        force: bool,
    ) -> Result<Option<Delivery>, Refused> {
        // Timestamps are not negative, so this can't overflow.
        let time_delta = record.timestamp - self.base_timestamp;
        let index = self.promise.len();
        let bytes = record.bytes(time_delta, index);
        if self.bytes + bytes > limit && index > 0 {
            self.is_full = true;
            return Ok(None);
        }
        if self.chunk.capacity() - self.chunk.len() < bytes {
            self.add_chunk(bytes, limit, force)?;
        }
        record.write(time_delta, index, &mut self.chunk);
        // Unlocking waits for these stores. With many partitions, the next record's lines would come from memory.
        for ahead in [32, 96, 160] {
            warm(self.chunk.as_ptr_range().end.wrapping_add(ahead));
        }
        self.bytes += bytes;
        self.max_timestamp = self.max_timestamp.max(record.timestamp);
        // With no room for another such record, lingering would gain nothing.
        self.is_full = self.bytes + bytes > limit;
        Ok(Some(self.promise.add()))
    }

    #[cold]
    fn add_chunk(&mut self, needed: usize, limit: usize, force: bool) -> Result<(), Refused> {
        let wanted = chunk_bytes((self.bytes / 2).min(limit.saturating_sub(self.bytes)), needed);
        let granted = self.charge.grow(wanted, needed, force).ok_or(Refused::Full)?;
        self.earlier_chunks.push(mem::replace(&mut self.chunk, Vec::with_capacity(granted)));
        Ok(())
    }

    /// The bytes of its records, in order.
    pub(crate) fn take_chunks(&mut self) -> impl Iterator<Item = Vec<u8>> + use<> {
        mem::take(&mut self.earlier_chunks).into_iter().chain([mem::take(&mut self.chunk)])
    }
}
