//! A batch that takes no more records: compressed once, and sent as often as need be.

use std::time::Instant;

use bytes::Bytes;

use crate::Compression;
use crate::client::producer::accumulator::OpenBatch;
use crate::client::producer::memory::Charge;
use crate::client::producer::results::Promise;
use crate::publish::warm::warm_all;
use crate::records::{BatchHeader, Codec, Compressor, HEADER_BYTES, split_records};

/// Beyond this, the processor's own prefetching has caught up.
const WARMED_BYTES: usize = 2048;

pub(super) struct Sealed {
    /// With the producer's numbers and the checksum of the last attempt.
    pub(super) header: BatchHeader,
    has_checksum: bool,
    pub(super) payload: Vec<Bytes>,
    /// With the header.
    pub(super) uncompressed_bytes: usize,
    pub(super) created: Instant,
    pub(super) promise: Promise,
    charge: Charge,
}

impl Sealed {
    /// Not compressed.
    pub(super) fn new(mut batch: OpenBatch) -> Self {
        // The checksum's loop alone would wait for one line after the other.
        let warm = |chunk: &Vec<u8>| warm_all(&chunk[..chunk.len().min(WARMED_BYTES)]);
        let payload = batch.take_chunks().inspect(warm).map(Bytes::from).collect();
        let OpenBatch { base_timestamp, max_timestamp, promise, created, charge, .. } = batch;
        Self::of(payload, [base_timestamp, max_timestamp], created, promise, charge)
    }

    fn of(
        payload: Vec<Bytes>,
        [base, max]: [i64; 2],
        created: Instant,
        promise: Promise,
        charge: Charge,
    ) -> Self {
        let bytes = payload.iter().map(Bytes::len).sum();
        let header = BatchHeader::unsent(promise.len() as i32, bytes, Compression::None, base, max);
        Self {
            header,
            has_checksum: false,
            payload,
            uncompressed_bytes: header.size,
            created,
            promise,
            charge,
        }
    }

    /// With `None` it stays as it is.
    pub(super) fn set_compressed(&mut self, codec: Codec, compressed: Option<Box<[u8]>>) {
        let Some(compressed) = compressed else { return };
        let BatchHeader { count, base_timestamp, max_timestamp, .. } = self.header;
        self.header =
            BatchHeader::unsent(count, compressed.len(), codec.compression, base_timestamp, max_timestamp);
        // What it has beyond its chunks, such as its listeners' tags, stays.
        let with_both = self.charge.bytes() + compressed.len();
        self.charge.recycle(self.payload.drain(..), |chunk_bytes| with_both.saturating_sub(chunk_bytes));
        self.payload.push(compressed.into());
    }

    /// The checksum covers the producer's numbers, so it is worked out for the first attempt, and again only if they change.
    pub(super) fn header_with(
        &mut self,
        producer_id: i64,
        producer_epoch: i16,
        base_sequence: i32,
    ) -> [u8; HEADER_BYTES] {
        let header = &mut self.header;
        let numbers = (producer_id, producer_epoch, base_sequence);
        if self.has_checksum && numbers == (header.producer_id, header.producer_epoch, header.base_sequence) {
            let mut bytes = [0; HEADER_BYTES];
            header.write(&mut bytes);
            return bytes;
        }
        (header.producer_id, header.producer_epoch, header.base_sequence) = numbers;
        self.has_checksum = true;
        header.sealed_over(&self.payload)
    }

    /// Its records in order, with a new batch at each index that `starts_part`.
    pub(super) fn split(mut self, codec: Codec, starts_part: impl Fn(u32) -> bool) -> Vec<Self> {
        let Some(parts) = split_records(self.header, &self.payload, starts_part) else { return vec![self] };
        let mut compressor = Compressor::new(codec);
        let mut batches = Vec::with_capacity(parts.len());
        // From the back, since a promise gives up its last records.
        for (position, part) in parts.into_iter().enumerate().rev() {
            let share = self.header.size * part.count as usize / self.header.count as usize;
            let mut batch = Self::of(
                vec![part.payload.into()],
                [self.header.base_timestamp, part.max_timestamp],
                self.created,
                self.promise.split_off(self.promise.len() - part.count),
                // The part's share is that of compressed bytes already.
                self.charge.split_off(0),
            );
            batch.set_compressed(codec, compressor.compress(&batch.payload));
            batch.charge = self.charge.split_off(if position == 0 { usize::MAX } else { share });
            batches.push(batch);
        }
        batches.reverse();
        batches
    }
}

impl Drop for Sealed {
    fn drop(&mut self) {
        self.charge.recycle(self.payload.drain(..), |_| 0);
    }
}
