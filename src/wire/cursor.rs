//! The one checked cursor through which every byte from a peer is read.

use std::fmt;

use crate::{Error, ErrorKind};

/// Where and why bytes couldn't be decoded. It is boxed so that results fit in registers.
#[derive(Debug)]
pub(crate) struct Fault(Box<FaultDetail>);

#[derive(Debug)]
struct FaultDetail {
    field: &'static str,
    offset: usize,
    problem: String,
}

impl Fault {
    #[cold]
    pub(crate) fn new(field: &'static str, offset: usize, problem: fmt::Arguments<'_>) -> Self {
        Self(Box::new(FaultDetail { field, offset, problem: problem.to_string() }))
    }

    pub(crate) fn in_response(self, api: &str, version: i16) -> Error {
        self.within(format_args!("{api} v{version} response"))
    }

    pub(crate) fn within(self, what: fmt::Arguments<'_>) -> Error {
        let FaultDetail { field, offset, problem } = *self.0;
        Error::new(ErrorKind::Malformed, format!("malformed {what}: `{field}` at offset {offset} {problem}"))
    }
}

/// Reads Kafka's primitive types. Nothing here allocates, and every length is checked first.
#[derive(Clone)]
pub(crate) struct Cursor<'a> {
    rest: &'a [u8],
    total: usize,
    /// Whether lengths are varints and structures end in tagged fields (KIP-482).
    flexible: bool,
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(bytes: &'a [u8], flexible: bool) -> Self {
        Self { rest: bytes, total: bytes.len(), flexible }
    }

    #[inline]
    pub(crate) fn offset(&self) -> usize {
        self.total - self.rest.len()
    }

    #[inline]
    pub(crate) fn rest(&self) -> &'a [u8] {
        self.rest
    }

    #[inline]
    fn truncated(&self, field: &'static str, wanted: usize) -> Fault {
        let left = self.rest.len();
        Fault::new(field, self.offset(), format_args!("needs {wanted} bytes, but {left} are left"))
    }

    #[inline]
    pub(crate) fn take(&mut self, field: &'static str, len: usize) -> Result<&'a [u8], Fault> {
        let (taken, rest) = self.rest.split_at_checked(len).ok_or_else(|| self.truncated(field, len))?;
        self.rest = rest;
        Ok(taken)
    }

    #[inline]
    pub(crate) fn array<const N: usize>(&mut self, field: &'static str) -> Result<[u8; N], Fault> {
        let (taken, rest) = self.rest.split_first_chunk().ok_or_else(|| self.truncated(field, N))?;
        self.rest = rest;
        Ok(*taken)
    }

    #[inline]
    pub(crate) fn bool(&mut self, field: &'static str) -> Result<bool, Fault> {
        Ok(self.array(field)? != [0])
    }

    #[inline]
    pub(crate) fn i16(&mut self, field: &'static str) -> Result<i16, Fault> {
        self.array(field).map(i16::from_be_bytes)
    }

    #[inline]
    pub(crate) fn i32(&mut self, field: &'static str) -> Result<i32, Fault> {
        self.array(field).map(i32::from_be_bytes)
    }

    /// An `i32` that must fit in `T`, such as a port or an index.
    #[inline]
    pub(crate) fn i32_as<T: TryFrom<i32>>(&mut self, field: &'static str) -> Result<T, Fault> {
        let offset = self.offset();
        let value = self.i32(field)?;
        T::try_from(value)
            .map_err(move |_| Fault::new(field, offset, format_args!("is out of range: {value}")))
    }

    #[inline]
    pub(super) fn varint(&mut self, field: &'static str) -> Result<u32, Fault> {
        if let [byte @ ..0x80, rest @ ..] = self.rest {
            self.rest = rest;
            return Ok((*byte).into());
        }
        let (value, rest) = self.clone().long_varint(field)?;
        self.rest = rest;
        Ok(value)
    }

    /// Works on a copy, so that the caller's cursor can stay in registers.
    #[cold]
    fn long_varint(mut self, field: &'static str) -> Result<(u32, &'a [u8]), Fault> {
        let offset = self.offset();
        let mut value = 0_u64;
        for shift in [0, 7, 14, 21, 28] {
            let [byte] = self.array(field)?;
            value |= u64::from(byte & 0x7f) << shift;
            if let (..0x80, Ok(value)) = (byte, u32::try_from(value)) {
                return Ok((value, self.rest));
            }
        }
        Err(Fault::new(field, offset, format_args!("is a varint of more than 32 bits")))
    }

    /// The length of an array whose items take at least `item_bytes` each. The result is safe to
    /// allocate for: that many items fit in the bytes that are left.
    #[inline]
    pub(crate) fn count(&mut self, field: &'static str, item_bytes: usize) -> Result<usize, Fault> {
        let offset = self.offset();
        let count = if self.flexible { i64::from(self.varint(field)?) - 1 } else { self.i32(field)?.into() };
        let left = self.rest.len();
        if count < 0 || count as u64 * item_bytes as u64 > left as u64 {
            return Err(impossible_count(field, offset, count, left));
        }
        Ok(count as usize)
    }

    /// As [`count`](Self::count), for an array that may be null.
    pub(crate) fn nullable_count(
        &mut self,
        field: &'static str,
        item_bytes: usize,
    ) -> Result<Option<usize>, Fault> {
        let null: &[u8] = if self.flexible { &[0] } else { &[0xff; 4] };
        match self.rest.strip_prefix(null) {
            Some(rest) => {
                self.rest = rest;
                Ok(None)
            }
            None => self.count(field, item_bytes).map(Some),
        }
    }

    /// An array of big-endian `i32`s, not yet converted.
    #[inline]
    pub(crate) fn i32_array(&mut self, field: &'static str) -> Result<&'a [[u8; 4]], Fault> {
        let count = self.count(field, 4)?;
        Ok(self.take(field, count * 4)?.as_chunks().0)
    }

    pub(crate) fn nullable_string(&mut self, field: &'static str) -> Result<Option<&'a str>, Fault> {
        let offset = self.offset();
        let len = if self.flexible { i64::from(self.varint(field)?) - 1 } else { self.i16(field)?.into() };
        if len == -1 {
            return Ok(None);
        }
        if !(0..=i16::MAX.into()).contains(&len) {
            return Err(Fault::new(field, offset, format_args!("has the impossible length {len}")));
        }
        let text = str::from_utf8(self.take(field, len as usize)?);
        text.map(Some).map_err(|_| Fault::new(field, offset, format_args!("is not UTF-8")))
    }

    pub(crate) fn string(&mut self, field: &'static str) -> Result<&'a str, Fault> {
        let offset = self.offset();
        self.nullable_string(field)?.ok_or_else(|| Fault::new(field, offset, format_args!("is null")))
    }

    /// Passes over the tagged fields that end a structure in flexible versions.
    #[inline]
    pub(crate) fn skip_tags(&mut self, field: &'static str) -> Result<(), Fault> {
        self.tags(field, |_, _| Ok(()))
    }

    /// Gives each tagged field to `read`, with a cursor that ends where the field does.
    #[inline]
    pub(crate) fn tags(
        &mut self,
        field: &'static str,
        mut read: impl FnMut(u32, Self) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        if self.flexible {
            for _ in 0..self.varint(field)? {
                let (tag, len) = (self.varint(field)?, self.varint(field)?);
                let rest = self.take(field, len as usize)?;
                read(tag, Self { rest, total: self.offset(), flexible: true })?;
            }
        }
        Ok(())
    }

    /// Refuses bytes beyond the last field. A response on a connection may have some, as for Java:
    /// there the version is agreed, and the frame and the correlation id keep the stream in step.
    pub(crate) fn finish(self) -> Result<(), Fault> {
        match self.rest.len() {
            0 => Ok(()),
            left => Err(Fault::new(
                "end of message",
                self.offset(),
                format_args!("is followed by {left} more bytes"),
            )),
        }
    }
}

#[cold]
fn impossible_count(field: &'static str, offset: usize, count: i64, left: usize) -> Fault {
    match count {
        -1 => Fault::new(field, offset, format_args!("is null")),
        _ => Fault::new(field, offset, format_args!("claims {count} entries, but {left} bytes are left")),
    }
}
