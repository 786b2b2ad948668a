//! A record on its way in, and its bytes in a batch.

use crate::client::producer::record::{Headers, Record};
use crate::client::producer::results::Watcher;
use crate::wire::Header;
use crate::wire::varint::{field_bytes, put_field, put_varint, put_varints, varint_bytes};

/// A record with its time settled and its size known.
#[derive(Clone, Copy)]
pub(crate) struct Stamped<'a> {
    pub(crate) record: &'a Record<'a>,
    pub(crate) timestamp: i64,
    pub(super) watcher: Option<Watcher<'a>>,
    /// Of its key, value and headers.
    body_bytes: usize,
}

impl<'a> Stamped<'a> {
    #[inline(always)]
    pub(crate) fn new(record: &'a Record<'a>, timestamp: i64, watcher: Option<Watcher<'a>>) -> Self {
        let body_bytes = field_bytes(record.key) + field_bytes(record.value) + record.headers.bytes();
        Self { record, timestamp, watcher, body_bytes }
    }

    /// What its length counts, at this place in a batch.
    #[inline(always)]
    fn counted_bytes(&self, time_delta: i64, index: u32) -> usize {
        1 + varint_bytes(time_delta) + varint_bytes(index.into()) + self.body_bytes
    }

    /// As the first of a batch. Few records need their exact size for this.
    #[inline(always)]
    pub(crate) fn fits(&self, limit: usize) -> bool {
        self.body_bytes + 8 <= limit || self.bytes(0, 0) <= limit
    }

    #[inline(always)]
    pub(crate) fn bytes(&self, time_delta: i64, index: u32) -> usize {
        let counted = self.counted_bytes(time_delta, index);
        varint_bytes(counted as i64) + counted
    }

    #[inline(always)]
    pub(super) fn write(&self, time_delta: i64, index: u32, out: &mut Vec<u8>) {
        let counted = self.counted_bytes(time_delta, index) as i64;
        // No attributes are defined.
        put_varints(out, [counted, 0, time_delta, index.into()]);
        put_field(out, self.record.key);
        put_field(out, self.record.value);
        self.record.headers.write(out);
    }
}

impl Headers<'_> {
    #[inline(always)]
    pub(super) fn bytes(&self) -> usize {
        let of_one = |header: &Header<'_>| field_bytes(Some(header.key)) + field_bytes(header.value);
        match self {
            Self::Listed([]) => 1,
            Self::Listed(headers) => {
                varint_bytes(headers.len() as i64) + headers.iter().map(of_one).sum::<usize>()
            }
            Self::Encoded(bytes) => bytes.len(),
        }
    }

    #[inline(always)]
    pub(super) fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Listed(headers) => {
                put_varint(out, headers.len() as i64);
                for header in *headers {
                    put_field(out, Some(header.key));
                    put_field(out, header.value);
                }
            }
            Self::Encoded(bytes) => out.extend_from_slice(bytes),
        }
    }
}
