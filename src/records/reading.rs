//! What only the readers of a log ask: where a batch ends, what it is for, and its records' headers.

use super::header::{BatchHeader, TRANSACTIONAL_BIT};
use super::record::{RawRecord, header, varint};

pub(super) const CONTROL_BIT: i16 = 1 << 5;

impl BatchHeader {
    pub(crate) fn last_offset(&self) -> i64 {
        self.base_offset + i64::from(self.last_offset_delta)
    }

    pub(crate) fn is_transactional(&self) -> bool {
        self.attributes & TRANSACTIONAL_BIT != 0
    }

    pub(crate) fn is_control(&self) -> bool {
        self.attributes & CONTROL_BIT != 0
    }
}

impl<'a> RawRecord<'a> {
    /// Their keys and values.
    pub(crate) fn headers(&self) -> impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)> + use<'a> {
        let mut rest = self.headers;
        (0..varint(&mut rest).unwrap_or(0)).map_while(move |_| header(&mut rest))
    }
}
