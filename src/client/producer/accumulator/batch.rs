//! A batch that records are still being added to.

use std::mem;
use std::time::Instant;

use super::{Refused, Stamped};
use crate::client::producer::memory::{Budget, Charge, Claim, chunk_bytes};
use crate::client::producer::results::Promise;
use crate::publish::warm::warm_for_writing;
use crate::records::HEADER_BYTES;
use crate::sync::Arc;

/// Its records lie in chunks that never move, so that it takes memory only as it grows.
/// What each record touches comes first.
#[repr(C)]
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
    pub(super) fn new(
        first: &Stamped<'_>,
        expected_bytes: usize,
        promise: impl FnOnce() -> Promise,
        budget: &Arc<Budget>,
        created: Instant,
        claim: &mut Claim,
    ) -> Result<Box<Self>, Refused> {
        let mut charge = Charge::empty(budget);
        let needed = first.bytes(0, 0);
        let wanted = chunk_bytes(expected_bytes, needed);
        Ok(Box::new(Self {
            chunk: charge.add_chunk(Self::OVERHEAD, wanted, needed, claim).ok_or(Refused::Full)?,
            bytes: HEADER_BYTES,
            base_timestamp: first.timestamp,
            max_timestamp: first.timestamp,
            promise: promise(),
            is_full: false,
            earlier_chunks: Vec::new(),
            created,
            charge,
        }))
    }

    /// The chunk comes from memory or from the I/O thread's cache, and unlocking waits for the stores to it.
    #[inline(always)]
    pub(super) fn warm_chunk(&self, ahead: usize) {
        for line in [0, 64, 128] {
            warm_for_writing(self.chunk.as_ptr_range().end.wrapping_add(ahead + line));
        }
    }

    /// False unless the record fits the chunk, and leaves the batch room for another.
    #[inline(always)]
    pub(super) fn append_quickly(&mut self, record: &Stamped<'_>, limit: usize) -> bool {
        let bytes = self.bytes_for(record);
        let fits = bytes <= self.chunk.capacity() - self.chunk.len() && self.bytes + 2 * bytes <= limit;
        if fits {
            self.write(record, bytes);
        }
        fits
    }

    /// False if the record would take it over `limit`. The first record always fits.
    pub(super) fn append(
        &mut self,
        record: &Stamped<'_>,
        limit: usize,
        claim: &mut Claim,
    ) -> Result<bool, Refused> {
        let bytes = self.bytes_for(record);
        if self.bytes + bytes > limit && self.promise.len() > 0 {
            self.is_full = true;
            return Ok(false);
        }
        if self.chunk.capacity() - self.chunk.len() < bytes {
            let wanted = chunk_bytes((self.bytes / 2).min(limit.saturating_sub(self.bytes)), bytes);
            let chunk = self.charge.add_chunk(0, wanted, bytes, claim).ok_or(Refused::Full)?;
            self.earlier_chunks.push(mem::replace(&mut self.chunk, chunk));
        }
        self.warm_chunk(bytes);
        self.write(record, bytes);
        // With no room for another such record, lingering would gain nothing.
        self.is_full = self.bytes + bytes > limit;
        Ok(true)
    }

    #[inline(always)]
    fn bytes_for(&self, record: &Stamped<'_>) -> usize {
        // Timestamps are not negative, so this can't overflow.
        record.bytes(record.timestamp - self.base_timestamp, self.promise.len())
    }

    #[inline(always)]
    fn write(&mut self, record: &Stamped<'_>, bytes: usize) {
        record.write(record.timestamp - self.base_timestamp, self.promise.len(), &mut self.chunk);
        self.bytes += bytes;
        self.max_timestamp = self.max_timestamp.max(record.timestamp);
        self.promise.add(record.watcher, record.record.tag, record.timestamp, &mut self.charge);
    }

    /// The bytes of its records, in order.
    pub(crate) fn take_chunks(&mut self) -> impl Iterator<Item = Vec<u8>> + use<> {
        mem::take(&mut self.earlier_chunks).into_iter().chain([mem::take(&mut self.chunk)])
    }
}
