//! The 61-byte header of a batch.

use bytes::Buf;

use super::fault::BatchFault;
use crate::Compression;

pub(crate) const HEADER_BYTES: usize = 61;
/// The base offset and the length itself are not part of the length.
pub(super) const UNCOUNTED_BYTES: usize = 12;
const MAGIC_AT: usize = 16;
pub(super) const MAGIC: u8 = 2;
/// The checksum starts here, so that a broker can stamp offset and leader epoch without redoing it.
pub(super) const CHECKED_FROM: usize = 21;

pub(super) const CODEC_BITS: i16 = 0b111;
const APPEND_TIME_BIT: i16 = 1 << 3;
pub(super) const TRANSACTIONAL_BIT: i16 = 1 << 4;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct BatchHeader {
    pub(crate) base_offset: i64,
    /// Of the whole batch.
    pub(crate) size: usize,
    pub(crate) leader_epoch: i32,
    pub(crate) crc: u32,
    pub(crate) attributes: i16,
    pub(crate) last_offset_delta: i32,
    pub(crate) base_timestamp: i64,
    pub(crate) max_timestamp: i64,
    pub(crate) producer_id: i64,
    pub(crate) producer_epoch: i16,
    pub(crate) base_sequence: i32,
    pub(crate) count: i32,
}

impl BatchHeader {
    /// Reads the header with which `bytes` start. Its offsets are then known not to overflow.
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, BatchFault> {
        match bytes.get(MAGIC_AT) {
            Some(&magic) if magic != MAGIC => return Err(BatchFault::OtherFormat(magic)),
            _ if bytes.len() < HEADER_BYTES => return Err(BatchFault::CutOff),
            _ => {}
        }
        let mut fields = &bytes[..HEADER_BYTES];
        let (base_offset, length, leader_epoch, _magic) =
            (fields.get_i64(), fields.get_i32(), fields.get_i32(), fields.get_u8());
        let header = Self {
            base_offset,
            size: usize::try_from(length).unwrap_or(0) + UNCOUNTED_BYTES,
            leader_epoch,
            crc: fields.get_u32(),
            attributes: fields.get_i16(),
            last_offset_delta: fields.get_i32(),
            base_timestamp: fields.get_i64(),
            max_timestamp: fields.get_i64(),
            producer_id: fields.get_i64(),
            producer_epoch: fields.get_i16(),
            base_sequence: fields.get_i32(),
            count: fields.get_i32(),
        };
        if header.size < HEADER_BYTES {
            return Err(BatchFault::malformed("its length is less than its header's"));
        }
        if header.count < 0 || header.last_offset_delta < 0 || base_offset > i64::MAX - (1 << 32) {
            return Err(BatchFault::malformed("its count or offsets are out of range"));
        }
        Ok(header)
    }

    pub(crate) fn compression(&self) -> Result<Compression, BatchFault> {
        Compression::from_id(self.attributes & CODEC_BITS)
            .ok_or_else(|| BatchFault::malformed("its codec is unknown"))
    }

    /// Whether every record has the batch's `max_timestamp`, which the broker set.
    pub(crate) fn has_append_time(&self) -> bool {
        self.attributes & APPEND_TIME_BIT != 0
    }

    #[cfg(feature = "embedded")]
    pub(crate) fn set_append_time(&mut self, time: Option<i64>) {
        self.attributes = self.attributes & !APPEND_TIME_BIT | time.map_or(0, |_| APPEND_TIME_BIT);
        self.max_timestamp = time.unwrap_or(self.max_timestamp);
    }
}
