//! The 61-byte header of a batch, and the checksum over it.

use std::borrow::Cow;
use std::fmt;

use bytes::{Buf, BufMut};

use super::record::Records;
use crate::Compression;

pub(crate) const HEADER_BYTES: usize = 61;
/// The base offset and the length itself are not part of the length.
const UNCOUNTED_BYTES: usize = 12;
pub(super) const MAGIC_AT: usize = 16;
const MAGIC: u8 = 2;
/// The checksum starts here, so that a broker can stamp offset and leader epoch without redoing it.
pub(super) const CHECKED_FROM: usize = 21;

const CODEC_BITS: i16 = 0b111;
const APPEND_TIME_BIT: i16 = 1 << 3;
const TRANSACTIONAL_BIT: i16 = 1 << 4;
const CONTROL_BIT: i16 = 1 << 5;

/// Why bytes are not a usable batch.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum BatchFault {
    /// The bytes end within the batch.
    CutOff,
    OldFormat(u8),
    Checksum,
    Inflates {
        limit: usize,
    },
    Malformed(Cow<'static, str>),
}

impl BatchFault {
    #[cold]
    pub(crate) fn malformed(problem: impl Into<Cow<'static, str>>) -> Self {
        Self::Malformed(problem.into())
    }
}

impl fmt::Display for BatchFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CutOff => f.write_str("the batch is cut off"),
            Self::OldFormat(magic) => {
                write!(f, "the batch has format v{magic}, and only v{MAGIC} is supported")
            }
            Self::Checksum => f.write_str("the batch fails its CRC check"),
            Self::Inflates { limit } => {
                write!(f, "the batch inflates to more than the limit of {limit} bytes")
            }
            Self::Malformed(problem) => write!(f, "the batch is malformed: {problem}"),
        }
    }
}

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

    /// Reads the header with which `bytes` start. Its offsets are then known not to overflow.
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, BatchFault> {
        match bytes.get(MAGIC_AT) {
            Some(&magic) if magic != MAGIC => return Err(BatchFault::OldFormat(magic)),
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

    /// As [`write`](Self::write), with the size and checksum that `batch` then has.
    pub(crate) fn seal(&mut self, batch: &mut [u8]) {
        self.size = batch.len();
        self.write(batch);
        self.crc = checksum(batch);
        batch[MAGIC_AT + 1..CHECKED_FROM].copy_from_slice(&self.crc.to_be_bytes());
    }

    pub(crate) fn last_offset(&self) -> i64 {
        self.base_offset + i64::from(self.last_offset_delta)
    }

    pub(crate) fn compression(&self) -> Result<Compression, BatchFault> {
        Compression::from_id(self.attributes & CODEC_BITS)
            .ok_or_else(|| BatchFault::malformed("its codec is unknown"))
    }

    /// Whether every record has the batch's `max_timestamp`, which the broker set.
    pub(crate) fn has_append_time(&self) -> bool {
        self.attributes & APPEND_TIME_BIT != 0
    }

    pub(crate) fn set_append_time(&mut self, time: Option<i64>) {
        self.attributes = self.attributes & !APPEND_TIME_BIT | time.map_or(0, |_| APPEND_TIME_BIT);
        self.max_timestamp = time.unwrap_or(self.max_timestamp);
    }

    pub(crate) fn is_transactional(&self) -> bool {
        self.attributes & TRANSACTIONAL_BIT != 0
    }

    pub(crate) fn is_control(&self) -> bool {
        self.attributes & CONTROL_BIT != 0
    }
}

fn checksum(batch: &[u8]) -> u32 {
    crc32c::crc32c(&batch[CHECKED_FROM..])
}

/// A whole batch whose checksum holds.
#[derive(Clone, Copy)]
pub(crate) struct Batch<'a> {
    pub(crate) header: BatchHeader,
    pub(crate) bytes: &'a [u8],
}

impl<'a> Batch<'a> {
    /// The batch with which `bytes` start.
    pub(crate) fn parse(bytes: &'a [u8]) -> Result<Self, BatchFault> {
        let header = BatchHeader::parse(bytes)?;
        let bytes = bytes.get(..header.size).ok_or(BatchFault::CutOff)?;
        if checksum(bytes) == header.crc { Ok(Self { header, bytes }) } else { Err(BatchFault::Checksum) }
    }

    /// The bytes of its records, decompressed up to `limit`.
    pub(crate) fn payload(&self, limit: usize) -> Result<Cow<'a, [u8]>, BatchFault> {
        self.header.compression()?.decompress(&self.bytes[HEADER_BYTES..], limit)
    }

    pub(crate) fn records<'p>(&self, payload: &'p [u8]) -> Records<'p> {
        Records::new(&self.header, payload)
    }
}
