//! A batch that takes no more records: compressed once, and sent as often as need be.

use std::time::Instant;

use bytes::Bytes;

use crate::Compression;
use crate::client::producer::accumulator::{Charge, OpenBatch, Promise};
use crate::records::{BatchHeader, Codec, HEADER_BYTES, split_records};

pub(super) struct Sealed {
    /// Without the producer's numbers and the checksum, which each attempt fills in.
    pub(super) header: BatchHeader,
    pub(super) payload: Vec<Bytes>,
    /// With the header.
    pub(super) uncompressed_bytes: usize,
    pub(super) created: Instant,
    pub(super) promise: Promise,
    charge: Charge,
}

impl Sealed {
    pub(super) fn new(mut batch: OpenBatch, codec: Codec) -> Self {
        let payload = batch.take_chunks().map(Bytes::from).collect();
        let OpenBatch { base_timestamp, max_timestamp, promise, created, charge, .. } = batch;
        let header = BatchHeader { base_timestamp, max_timestamp, ..BatchHeader::default() };
        Self { header, payload, uncompressed_bytes: 0, created, promise, charge }.packed(codec)
    }

    /// Compresses the records, unless that would make them no smaller.
    fn packed(mut self, codec: Codec) -> Self {
        let plain_bytes: usize = self.payload.iter().map(Bytes::len).sum();
        self.uncompressed_bytes = HEADER_BYTES + plain_bytes;
        let compressed = codec.compress(&self.payload).filter(|compressed| compressed.len() < plain_bytes);
        let (codec, bytes) = compressed
            .as_ref()
            .map_or((Compression::None, plain_bytes), |compressed| (codec.compression, compressed.len()));
        if let Some(compressed) = compressed {
            self.payload = vec![compressed.into_boxed_slice().into()];
            self.charge = self.charge.split_off(bytes + OpenBatch::OVERHEAD);
        }
        self.header = BatchHeader::unsent(
            self.promise.len() as i32,
            bytes,
            codec,
            self.header.base_timestamp,
            self.header.max_timestamp,
        );
        self
    }

    /// Its records in order, with a new batch at each index that `starts_part`.
    pub(super) fn split(mut self, codec: Codec, starts_part: impl Fn(u32) -> bool) -> Vec<Self> {
        let Some(parts) = split_records(self.header, &self.payload, starts_part) else { return vec![self] };
        let mut batches = Vec::with_capacity(parts.len());
        // From the back, since a promise gives up its last records.
        for (position, part) in parts.into_iter().enumerate().rev() {
            let share = self.header.size * part.count as usize / self.header.count as usize;
            let batch = Self {
                header: BatchHeader { max_timestamp: part.max_timestamp, ..self.header },
                uncompressed_bytes: 0,
                created: self.created,
                promise: self.promise.split_off(self.promise.len() - part.count),
                charge: self.charge.split_off(if position == 0 { usize::MAX } else { share }),
                payload: vec![part.payload.into()],
            };
            batches.push(batch.packed(codec));
        }
        batches.reverse();
        batches
    }
}
