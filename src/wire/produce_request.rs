//! Produce requests, v3-13, written around their batches so that those aren't copied.

use std::time::Duration;

use bytes::{BufMut, Bytes};

use super::RequestHeader;
use super::messages::{Api, millis};
use super::writer::Writer;
use crate::TopicId;

/// Below this, copying is cheaper than one more piece in a write.
const MIN_PIECE_BYTES: usize = 256;

/// Takes each topic with its partitions, as many as it was told.
pub(crate) struct ProduceWriter {
    writer: Writer,
    version: i16,
    /// What goes in between the writer's bytes, and where.
    inserts: Vec<(usize, Bytes)>,
}

impl ProduceWriter {
    pub(crate) fn new(
        header: RequestHeader<'_>,
        transactional_id: Option<&str>,
        acks: i16,
        timeout: Duration,
        topics: usize,
    ) -> Self {
        let mut writer =
            Writer::request(Api::Produce.key(), header, Api::Produce.is_flexible(header.version));
        writer.string(transactional_id);
        writer.bytes.put_i16(acks);
        writer.bytes.put_i32(millis(timeout));
        writer.count(Some(topics));
        Self { writer, version: header.version, inserts: Vec::new() }
    }

    pub(crate) fn begin_topic(&mut self, name: &str, id: Option<TopicId>, partitions: usize) {
        match id.filter(|_| self.version >= 13) {
            Some(id) => self.writer.bytes.put_slice(&id.to_bytes()),
            None => self.writer.string(Some(name)),
        }
        self.writer.count(Some(partitions));
        self.inserts.reserve(partitions);
    }

    pub(crate) fn partition(&mut self, partition: i32, batch_header: &[u8], payload: &[Bytes]) {
        self.writer.bytes.put_i32(partition);
        self.writer.count(Some(batch_header.len() + payload.iter().map(Bytes::len).sum::<usize>()));
        self.writer.bytes.extend_from_slice(batch_header);
        for piece in payload {
            if piece.len() < MIN_PIECE_BYTES {
                self.writer.bytes.extend_from_slice(piece);
            } else {
                self.inserts.push((self.writer.bytes.len(), piece.clone()));
            }
        }
        self.writer.no_tags();
    }

    pub(crate) fn end_topic(&mut self) {
        self.writer.no_tags();
    }

    /// The pieces of the frame, in order.
    pub(crate) fn finish(mut self, correlation_id: i32) -> Vec<Bytes> {
        self.writer.no_tags();
        let mut own = self.writer.bytes;
        let size = own.len() - 4 + self.inserts.iter().map(|(_, piece)| piece.len()).sum::<usize>();
        own[..4].copy_from_slice(&(size as u32).to_be_bytes());
        // It follows the size, the API key and the version.
        own[8..12].copy_from_slice(&correlation_id.to_be_bytes());
        let own = Bytes::from(own);
        let mut pieces = Vec::with_capacity(2 * self.inserts.len() + 1);
        let mut start = 0;
        for (position, piece) in self.inserts {
            pieces.extend([own.slice(start..position), piece]);
            start = position;
        }
        pieces.push(own.slice(start..));
        pieces
    }
}
