//! Makes a batch's header, with the checksum over its records.

use bytes::BufMut;

use super::header::{BatchHeader, CHECKED_FROM, HEADER_BYTES, MAGIC, TRANSACTIONAL_BIT, UNCOUNTED_BYTES};
use crate::Compression;

impl BatchHeader {
    /// For `count` records that take `payload_bytes`, from no particular producer.
    pub(crate) fn unsent(
        count: i32,
        payload_bytes: usize,
        codec: Compression,
        base_timestamp: i64,
        max_timestamp: i64,
    ) -> Self {
        Self {
            size: HEADER_BYTES + payload_bytes,
            leader_epoch: -1,
            attributes: codec as i16,
            last_offset_delta: count - 1,
            base_timestamp,
            max_timestamp,
            producer_id: -1,
            producer_epoch: -1,
            base_sequence: -1,
            count,
            ..Self::default()
        }
    }

    pub(crate) fn set_transactional(&mut self) {
        self.attributes |= TRANSACTIONAL_BIT;
    }

    #[cfg(feature = "embedded")]
    pub(crate) fn set_control(&mut self) {
        self.attributes |= super::reading::CONTROL_BIT;
    }

    /// Writes the header over the start of `batch`, leaving the checksum as it says.
    pub(crate) fn write(&self, batch: &mut [u8]) {
        let mut fields = &mut batch[..HEADER_BYTES];
        fields.put_i64(self.base_offset);
        fields.put_i32((self.size - UNCOUNTED_BYTES) as i32);
        fields.put_i32(self.leader_epoch);
        fields.put_u8(MAGIC);
        fields.put_u32(self.crc);
        fields.put_i16(self.attributes);
        fields.put_i32(self.last_offset_delta);
        fields.put_i64(self.base_timestamp);
        fields.put_i64(self.max_timestamp);
        fields.put_i64(self.producer_id);
        fields.put_i16(self.producer_epoch);
        fields.put_i32(self.base_sequence);
        fields.put_i32(self.count);
    }

    /// Its bytes, with the checksum of a batch that has this payload.
    pub(crate) fn sealed_over(&mut self, payload: &[impl AsRef<[u8]>]) -> [u8; HEADER_BYTES] {
        let mut bytes = [0; HEADER_BYTES];
        self.write(&mut bytes);
        let mut digest = crc_fast::Digest::new(crc_fast::CrcAlgorithm::Crc32Iscsi);
        digest.update(&bytes[CHECKED_FROM..]);
        payload.iter().for_each(|piece| digest.update(piece.as_ref()));
        self.crc = digest.finalize() as u32;
        self.write(&mut bytes);
        bytes
    }

    /// As [`write`](Self::write), with the size and checksum that `batch` then has.
    #[cfg(any(feature = "embedded", test))]
    pub(crate) fn seal(&mut self, batch: &mut [u8]) {
        self.size = batch.len();
        let (header, payload) = batch.split_at_mut(HEADER_BYTES);
        header.copy_from_slice(&self.sealed_over(&[payload]));
    }
}

/// What compaction changes.
#[cfg(feature = "embedded")]
impl BatchHeader {
    const DELETE_HORIZON_BIT: i16 = 1 << 6;

    /// From when on its tombstones may go. It is kept in place of the base timestamp (KIP-534).
    pub(crate) fn delete_horizon(&self) -> Option<i64> {
        (self.attributes & Self::DELETE_HORIZON_BIT != 0).then_some(self.base_timestamp)
    }

    pub(crate) fn set_delete_horizon(&mut self, time: i64) {
        self.attributes |= Self::DELETE_HORIZON_BIT;
        self.base_timestamp = time;
    }

    pub(crate) fn set_uncompressed(&mut self) {
        self.attributes &= !super::header::CODEC_BITS;
    }
}
