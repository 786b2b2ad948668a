//! A batch as it is read: checked, and then decompressed.

use std::borrow::Cow;

use super::fault::BatchFault;
use super::header::{BatchHeader, CHECKED_FROM, HEADER_BYTES};
#[cfg(any(feature = "embedded", feature = "kraft", feature = "producer"))]
use super::record::Records;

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
        let is_sound = crc_fast::crc32_iscsi(&bytes[CHECKED_FROM..]) == header.crc;
        if is_sound { Ok(Self { header, bytes }) } else { Err(BatchFault::Checksum) }
    }

    /// The bytes of its records, decompressed up to `limit`.
    pub(crate) fn payload(&self, limit: usize) -> Result<Cow<'a, [u8]>, BatchFault> {
        self.header.compression()?.decompress(&self.bytes[HEADER_BYTES..], limit)
    }

    #[cfg(any(feature = "embedded", feature = "kraft", feature = "producer"))]
    pub(crate) fn records<'p>(&self, payload: &'p [u8]) -> Records<'p> {
        Records::new(&self.header, payload)
    }
}
