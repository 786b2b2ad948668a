//! Reads the records of a batch.

use super::fault::BatchFault;
use super::header::BatchHeader;

/// A record that borrows from its batch's payload.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RawRecord<'a> {
    pub(crate) offset: i64,
    pub(crate) timestamp: i64,
    pub(crate) key: Option<&'a [u8]>,
    pub(crate) value: Option<&'a [u8]>,
    /// Their count and then each header, already checked.
    pub(crate) headers: &'a [u8],
}

/// Gives as many records as the header counts, and a fault if the payload has other bytes.
#[derive(Clone)]
pub(crate) struct Records<'a> {
    rest: &'a [u8],
    left: i32,
    base_offset: i64,
    last_offset_delta: i32,
    base_timestamp: i64,
    append_time: Option<i64>,
}

impl<'a> Records<'a> {
    #[inline]
    pub(crate) fn new(header: &BatchHeader, payload: &'a [u8]) -> Self {
        Self {
            rest: payload,
            left: header.count,
            base_offset: header.base_offset,
            last_offset_delta: header.last_offset_delta,
            base_timestamp: header.base_timestamp,
            append_time: header.has_append_time().then_some(header.max_timestamp),
        }
    }

    /// Goes on where an earlier reading of the same payload had this much [`left`](Self::left).
    #[cfg(feature = "consumer")]
    #[inline]
    pub(crate) fn resumed(self, (bytes, records): (usize, i32)) -> Self {
        Self { rest: &self.rest[self.rest.len() - bytes..], left: records, ..self }
    }

    #[cfg(feature = "consumer")]
    #[inline]
    pub(crate) fn left(&self) -> (usize, i32) {
        (self.rest.len(), self.left)
    }

    #[inline(always)]
    fn read(&mut self) -> Option<RawRecord<'a>> {
        let (_attributes, mut fields) = nullable(&mut self.rest)??.split_first()?;
        let timestamp = self.base_timestamp.wrapping_add(varlong(&mut fields)?);
        let offset_delta =
            varint(&mut fields).filter(|delta| (0..=self.last_offset_delta.into()).contains(delta))?;
        let (key, value, headers) = (nullable(&mut fields)?, nullable(&mut fields)?, fields);
        for _ in 0..u32::try_from(varint(&mut fields)?).ok()? {
            header(&mut fields)?;
        }
        let (offset, timestamp) = (self.base_offset + offset_delta, self.append_time.unwrap_or(timestamp));
        fields.is_empty().then_some(RawRecord { offset, timestamp, key, value, headers })
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<RawRecord<'a>, BatchFault>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if self.left == 0 {
            let has_extra = !std::mem::take(&mut self.rest).is_empty();
            return has_extra.then(|| Err(BatchFault::malformed("bytes follow its last record")));
        }
        self.left -= 1;
        Some(self.read().ok_or_else(|| {
            (self.rest, self.left) = (&[], 0);
            BatchFault::malformed("a record doesn't fit its length or the batch's offsets")
        }))
    }
}

pub(super) fn header<'a>(bytes: &mut &'a [u8]) -> Option<(&'a [u8], Option<&'a [u8]>)> {
    Some((nullable(bytes)??, nullable(bytes)?))
}

/// A length and that many bytes. The inner `None` is null.
#[inline(always)]
fn nullable<'a>(bytes: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match varint(bytes)? {
        -1 => Some(None),
        len => bytes.split_off(..usize::try_from(len).ok()?).map(Some),
    }
}

/// At most five bytes: Java's consumer fails on more, whatever their value.
#[inline(always)]
pub(super) fn varint(bytes: &mut &[u8]) -> Option<i64> {
    zigzag::<32>(bytes)
}

#[inline(always)]
fn varlong(bytes: &mut &[u8]) -> Option<i64> {
    zigzag::<64>(bytes)
}

#[inline(always)]
fn zigzag<const BITS: u32>(bytes: &mut &[u8]) -> Option<i64> {
    let mut zigzag = 0_u64;
    for shift in (0..BITS).step_by(7) {
        let byte = *bytes.split_off_first()?;
        zigzag |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
        }
    }
    None
}
