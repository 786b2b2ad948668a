//! A broker's side of an exchange.

use bytes::{BufMut, Bytes};

use super::codec::{Decoder, Field};
use super::{Api, Request};
use crate::Error;
use crate::wire::cursor::{Cursor, Fault};
use crate::wire::writer::Writer;

/// A request frame whose header has been read as far as all versions agree.
pub(crate) struct Incoming {
    pub(crate) api_key: i16,
    pub(crate) version: i16,
    pub(crate) correlation_id: i32,
    pub(crate) client_id: String,
    rest: Bytes,
}

impl Incoming {
    /// `frame` has no size prefix.
    pub(crate) fn decode(frame: &Bytes) -> Result<Self, Error> {
        let read = |mut cursor: Cursor<'_>| {
            Ok(Self {
                api_key: cursor.i16("api_key")?,
                version: cursor.i16("api_version")?,
                correlation_id: cursor.i32("correlation_id")?,
                client_id: cursor.nullable_string("client_id")?.unwrap_or_default().to_owned(),
                rest: frame.slice_ref(cursor.rest()),
            })
        };
        read(Cursor::new(frame, false)).map_err(|fault: Fault| fault.within(format_args!("request header")))
    }

    pub(crate) fn body(&self, flexible: bool) -> Result<Bytes, Error> {
        let mut cursor = Cursor::new(&self.rest, flexible);
        cursor.skip_tags("header tags").map_err(|fault| fault.within(format_args!("request header")))?;
        Ok(self.rest.slice_ref(cursor.rest()))
    }

    /// Bytes after the last field are passed over, as Kafka does.
    pub(crate) fn request<R: Request>(&self) -> Result<R, Error> {
        let flexible = R::API.is_flexible(self.version);
        R::read(&mut Decoder::new(&self.body(flexible)?, self.version, flexible), "request")
            .map_err(|fault| fault.within(format_args!("{} v{} request", R::API, self.version)))
    }

    /// The response's frame, up to its body.
    pub(crate) fn response_header(&self, flexible: bool) -> Writer {
        let mut writer = Writer::new(Vec::with_capacity(256), flexible);
        writer.bytes.put_i32(0);
        writer.bytes.put_i32(self.correlation_id);
        // A client reads ApiVersions' header before it knows whether the broker has tagged fields.
        if self.api_key != Api::ApiVersions.key() {
            writer.no_tags();
        }
        writer
    }

    pub(crate) fn respond<R: Request>(&self, response: &R::Response, version: i16) -> Vec<u8> {
        let mut writer = self.response_header(R::API.is_flexible(version));
        response.write(&mut writer, version);
        writer.into_frame()
    }
}
