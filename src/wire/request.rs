//! Writes request frames, and reads the header of their responses.

use bytes::BufMut;

use super::cursor::{Cursor, Fault};
use super::writer::Writer;

/// What every request starts with.
#[derive(Clone, Copy)]
pub(crate) struct RequestHeader<'a> {
    pub(crate) version: i16,
    pub(crate) correlation_id: i32,
    /// At most 32,767 bytes, as `Config` ensures.
    pub(crate) client_id: &'a str,
}

impl Writer {
    /// A request frame, up to its body.
    pub(crate) fn request(api_key: i16, header: RequestHeader<'_>, flexible: bool) -> Self {
        // The client id is never compact, so that any broker can read any header.
        let mut writer = Self::new(Vec::with_capacity(128), false);
        writer.bytes.put_i32(0);
        writer.bytes.put_i16(api_key);
        writer.bytes.put_i16(header.version);
        writer.bytes.put_i32(header.correlation_id);
        writer.string(Some(header.client_id));
        writer.flexible = flexible;
        writer.no_tags();
        writer
    }

    /// Ends the body of a request, and its frame.
    pub(crate) fn finish(mut self) -> Vec<u8> {
        self.no_tags();
        self.into_frame()
    }
}

/// What follows the header of `frame`, which must answer the request with this correlation id.
pub(crate) fn response_body(frame: &[u8], correlation_id: i32, flexible: bool) -> Result<&[u8], Fault> {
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
