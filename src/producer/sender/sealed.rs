//! A batch that takes no more records: compressed once, and sent as often as need be.

use std::time::Instant;

use bytes::Bytes;

use crate::Compression;
use crate::producer::accumulator::{BATCH_HEADER_BYTES, Charge, OpenBatch, Promise};
use crate::records::{BatchHeader, HEADER_BYTES, split_records};

// The accumulator has its own, since loom builds it without `records`.
const _: () = assert!(BATCH_HEADER_BYTES == HEADER_BYTES);

pub(super) struct Sealed {
    /// Without the producer's numbers and the checksum, which each attempt fills in.
    pub(super) header: BatchHeader,
    pub(super) payload: Vec<Bytes>,
    pub(super) created: Instant,
    pub(super) promise: Promise,
    charge: Charge,
}

impl Sealed {
    pub(super) fn new(mut batch: OpenBatch, codec: Compression) -> Self {
        let payload = batch.take_chunks().map(Bytes::from).collect();
        let OpenBatch { base_timestamp, max_timestamp, promise, created, charge, .. } = batch;
        let header = BatchHeader { base_timestamp, max_timestamp, ..BatchHeader::default() };
        Self { header, payload, created, promise, charge }.packed(codec)
    }

    /// Compresses the records, unless that would make them no smaller.
    fn packed(mut self, codec: Compression) -> Self {
        let plain_bytes: usize = self.payload.iter().map(Bytes::len).sum();
        let compressed = codec.compress(&self.payload).filter(|compressed| compressed.len() < plain_bytes);
        let (codec, bytes) = compressed
            .as_ref()
            .map_or((Compression::None, plain_bytes), |compressed| (codec, compressed.len()));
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

    /// Two halves, or itself if it has only one record.
    pub(super) fn split(mut self, codec: Compression) -> Vec<Self> {
        let Some([(first, first_max), (second, second_max)]) = split_records(self.header, &self.payload)
        else {
            return vec![self];
        };
        let other = Self {
            header: BatchHeader { max_timestamp: second_max, ..self.header },
            created: self.created,
            promise: self.promise.split_off(self.header.count as u32 / 2),
            charge: self.charge.split_off(self.header.size / 2),
            payload: vec![second.into()],
        };
        (self.header.max_timestamp, self.payload) = (first_max, vec![first.into()]);
        vec![self.packed(codec), other.packed(codec)]
    }
}
