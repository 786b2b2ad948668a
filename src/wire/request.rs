//! Writes request frames, and reads the header of their responses.

use bytes::BufMut;

use super::cursor::{Cursor, Fault};

/// What every request starts with.
#[derive(Clone, Copy)]
pub(crate) struct RequestHeader<'a> {
    pub(crate) version: i16,
    pub(crate) correlation_id: i32,
    /// At most 32,767 bytes, as `Config` ensures.
    pub(crate) client_id: &'a str,
}

/// A request frame in the making.
pub(super) struct RequestWriter {
    pub(super) bytes: Vec<u8>,
    flexible: bool,
}

impl RequestWriter {
    pub(super) fn new(api_key: i16, header: RequestHeader<'_>, flexible: bool) -> Self {
        // The client id is never compact, so that any broker can read any header.
        let mut writer = Self { bytes: Vec::with_capacity(128), flexible: false };
        writer.bytes.put_i32(0);
        writer.bytes.put_i16(api_key);
        writer.bytes.put_i16(header.version);
        writer.bytes.put_i32(header.correlation_id);
        writer.string(Some(header.client_id));
        writer.flexible = flexible;
        writer.no_tags();
        writer
    }

    fn compact_length(&mut self, len: Option<usize>) {
        let mut value = len.map_or(0, |len| len + 1);
        while value >= 0x80 {
            self.bytes.put_u8(value as u8 | 0x80);
            value >>= 7;
        }
        self.bytes.put_u8(value as u8);
    }

    pub(super) fn count(&mut self, count: Option<usize>) {
        if self.flexible {
            self.compact_length(count);
        } else {
            self.bytes.put_i32(count.map_or(-1, |count| count as i32));
        }
    }

    pub(super) fn string(&mut self, text: Option<&str>) {
        if self.flexible {
            self.compact_length(text.map(str::len));
        } else {
            self.bytes.put_i16(text.map_or(-1, |text| text.len() as i16));
        }
        self.bytes.put_slice(text.unwrap_or_default().as_bytes());
    }

    pub(super) fn no_tags(&mut self) {
        if self.flexible {
            self.bytes.put_u8(0);
        }
    }

    /// Ends the body, and fills in the size prefix.
    pub(super) fn finish(mut self) -> Vec<u8> {
        self.no_tags();
        let size = self.bytes.len() as u32 - 4;
        self.bytes[..4].copy_from_slice(&size.to_be_bytes());
        self.bytes
    }
}

/// What follows the header of `frame`, which must answer the request with this correlation id.
pub(super) fn response_body(frame: &[u8], correlation_id: i32, flexible: bool) -> Result<&[u8], Fault> {
    let mut cursor = Cursor::new(frame, flexible);
    let answered = cursor.i32("correlation_id")?;
    if answered != correlation_id {
        return Err(Fault::new(
            "correlation_id",
            0,
            format_args!("is {answered}, but the request had {correlation_id}"),
        ));
    }
    cursor.skip_tags("header tags")?;
    Ok(cursor.rest())
}
