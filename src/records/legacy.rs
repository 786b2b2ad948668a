//! Message formats v0 and v1, which a log keeps for as long as it keeps records from before Kafka 0.11.
//!
//! A message is one record, or a compressed set of them. Either is rewritten as one batch of format v2.

use std::borrow::Cow;

use bytes::Buf;

use super::fault::BatchFault;
use super::header::{BatchHeader, UNCOUNTED_BYTES};
use crate::Compression;
use crate::wire::varint::put_record;

/// The checksum, the format, the attributes, and the lengths of a key and a value.
const MIN_LENGTH: usize = 14;
const CODEC_BITS: u8 = 0b111;
const APPEND_TIME_BIT: u8 = 1 << 3;
const NO_HEADERS: &[u8] = &[0];

/// A header that has only the size, and the last offset, of the message with which `bytes` start.
fn outline(mut bytes: &[u8]) -> Result<BatchHeader, BatchFault> {
    let (Ok(offset), Ok(length)) = (bytes.try_get_i64(), bytes.try_get_i32()) else {
        return Err(BatchFault::CutOff);
    };
    let length = usize::try_from(length).unwrap_or(0);
    if length < MIN_LENGTH || !(0..i64::MAX - (1 << 32)).contains(&offset) {
        return Err(BatchFault::malformed("its length or offset is out of range"));
    }
    Ok(BatchHeader {
        base_offset: offset,
        size: length + UNCOUNTED_BYTES,
        leader_epoch: -1,
        producer_id: -1,
        ..BatchHeader::default()
    })
}

struct Message<'a> {
    offset: i64,
    format: u8,
    attributes: u8,
    timestamp: i64,
    key: Option<&'a [u8]>,
    value: Option<&'a [u8]>,
}

impl<'a> Message<'a> {
    /// Takes it off the front of `bytes`.
    fn read(bytes: &mut &'a [u8]) -> Result<Self, BatchFault> {
        let outline = outline(bytes)?;
        let mut fields = &bytes.split_off(..outline.size).ok_or(BatchFault::CutOff)?[UNCOUNTED_BYTES..];
        if fields.get_u32() != crc32fast::hash(fields) {
            return Err(BatchFault::Checksum);
        }
        Self::read_fields(outline.base_offset, fields)
            .ok_or_else(|| BatchFault::malformed("a message doesn't fit its length or its format"))
    }

    fn read_fields(offset: i64, mut fields: &'a [u8]) -> Option<Self> {
        let format = fields.try_get_u8().ok().filter(|format| *format <= 1)?;
        let attributes = fields.try_get_u8().ok()?;
        let timestamp = if format == 1 { fields.try_get_i64().ok()? } else { -1 };
        let key = nullable(&mut fields)?;
        let value = nullable(&mut fields)?;
        fields.is_empty().then_some(Self { offset, format, attributes, timestamp, key, value })
    }

    /// The set of messages that its value holds, if it is compressed.
    fn inflated(&self, limit: usize) -> Result<Option<Vec<u8>>, BatchFault> {
        let mut value = Cow::from(self.value.unwrap_or_default());
        let codec = match Compression::from_id((self.attributes & CODEC_BITS).into()) {
            Some(Compression::None) => return Ok(None),
            Some(Compression::Zstd) | None => return Err(BatchFault::malformed("its codec is unknown")),
            Some(codec) => codec,
        };
        if codec == Compression::Lz4 && self.format == 0 {
            mend_lz4_header(value.to_mut());
        }
        Ok(Some(codec.decompress(&value, limit)?.into_owned()))
    }
}

/// The inner `None` is null.
fn nullable<'a>(bytes: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match bytes.try_get_i32().ok()? {
        -1 => Some(None),
        len => bytes.split_off(..usize::try_from(len).ok()?).map(Some),
    }
}

/// In v0, the checksum of an LZ4 frame's header also covers the magic number, against the standard (KAFKA-3160).
#[cfg_attr(not(feature = "lz4"), expect(unused_variables))]
fn mend_lz4_header(frame: &mut [u8]) {
    #[cfg(feature = "lz4")]
    if let [_, _, _, _, descriptor @ ..] = frame {
        let has_content_size = descriptor.first().is_some_and(|flags| flags & 0b1000 != 0);
        let len = if has_content_size { 10 } else { 2 };
        if let Some((covered, [checksum, ..])) = descriptor.split_at_mut_checked(len) {
            *checksum = (twox_hash::XxHash32::oneshot(0, covered) >> 8) as u8;
        }
    }
}

/// The header and the payload that the message with which `bytes` start would have as a batch.
/// The header keeps the message's size.
#[cold]
pub(crate) fn upgrade(mut bytes: &[u8], limit: usize) -> Result<(BatchHeader, Vec<u8>), BatchFault> {
    let outline = outline(bytes)?;
    let outer = Message::read(&mut bytes)?;
    let append_time = (outer.attributes & APPEND_TIME_BIT != 0).then_some(outer.timestamp);
    let inflated = outer.inflated(limit)?;
    let mut batch = Upgraded::default();
    match inflated.as_deref() {
        None => batch.push(&outer, outer.timestamp)?,
        Some(mut set) => {
            while !set.is_empty() {
                let inner = Message::read(&mut set).map_err(|fault| match fault {
                    BatchFault::CutOff => BatchFault::malformed("a message within it is cut off"),
                    fault => fault,
                })?;
                if inner.attributes & CODEC_BITS != 0 {
                    return Err(BatchFault::malformed("a message within it is compressed again"));
                }
                batch.push(&inner, append_time.unwrap_or(inner.timestamp))?;
            }
        }
    }
    // The outer offset is that of the last record. In v1 the inner ones are only relative.
    let Upgraded { count, last_offset_delta, payload, .. } = batch;
    let base_offset = outline.base_offset - i64::from(last_offset_delta);
    Ok((BatchHeader { base_offset, last_offset_delta, count, ..outline }, payload))
}

#[derive(Default)]
struct Upgraded {
    first_offset: Option<i64>,
    last_offset_delta: i32,
    count: i32,
    payload: Vec<u8>,
}

impl Upgraded {
    fn push(&mut self, message: &Message<'_>, timestamp: i64) -> Result<(), BatchFault> {
        let delta = i32::try_from(message.offset - *self.first_offset.get_or_insert(message.offset)).ok();
        let delta = delta.filter(|delta| self.count == 0 || *delta > self.last_offset_delta);
        self.last_offset_delta = delta.ok_or_else(|| BatchFault::malformed("its offsets don't rise"))?;
        self.count = self.count.saturating_add(1);
        put_record(
            &mut self.payload,
            timestamp,
            self.last_offset_delta.into(),
            message.key,
            message.value,
            NO_HEADERS,
        );
        Ok(())
    }
}

impl BatchHeader {
    /// As [`parse`](Self::parse), but an old message gives its size and its last offset.
    pub(crate) fn parse_any_format(bytes: &[u8]) -> Result<Self, BatchFault> {
        match Self::parse(bytes) {
            Err(BatchFault::OtherFormat(0 | 1)) => outline(bytes),
            parsed => parsed,
        }
    }
}
