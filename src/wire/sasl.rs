//! SaslHandshake (key 17), v1, and SaslAuthenticate (key 36), v0-1.

use std::time::Duration;

use bytes::BufMut;

use super::cursor::{Cursor, Fault};
use super::request::{RequestHeader, response_body};
use super::writer::Writer;
use crate::wire::ApiVersions;
use crate::{Error, ErrorCode};

const HANDSHAKE_KEY: i16 = 17;
const AUTHENTICATE_KEY: i16 = 36;

/// From v1 on, the tokens travel in SaslAuthenticate requests.
pub(crate) fn handshake_version(versions: &ApiVersions) -> Result<i16, Error> {
    versions.highest_shared("SaslHandshake", HANDSHAKE_KEY, 1..=1)
}

pub(crate) fn handshake_request(header: RequestHeader<'_>, mechanism: &str) -> Vec<u8> {
    let mut writer = Writer::request(HANDSHAKE_KEY, header, false);
    writer.string(Some(mechanism));
    writer.finish()
}

/// The error code, and the mechanisms that the listener has.
pub(crate) fn handshake_response<'a>(
    frame: &'a [u8],
    header: RequestHeader<'_>,
) -> Result<(ErrorCode, Vec<&'a str>), Error> {
    let decode = || {
        let mut cursor = Cursor::new(response_body(frame, header.correlation_id, false)?, false);
        let code = ErrorCode::new(cursor.i16("error_code")?);
        let mechanisms = (0..cursor.nullable_count("mechanisms", 2)?.unwrap_or(0))
            .map(|_| cursor.string("mechanism"))
            .collect::<Result<_, _>>()?;
        Ok((code, mechanisms))
    };
    decode().map_err(|fault: Fault| fault.in_response("SaslHandshake", header.version))
}

/// v1 adds the session's lifetime. v2 adds nothing but tagged fields.
pub(crate) fn authenticate_version(versions: &ApiVersions) -> Result<i16, Error> {
    versions.highest_shared("SaslAuthenticate", AUTHENTICATE_KEY, 0..=1)
}

pub(crate) fn authenticate_request(header: RequestHeader<'_>, token: &[u8]) -> Vec<u8> {
    let mut writer = Writer::request(AUTHENTICATE_KEY, header, false);
    writer.count(Some(token.len()));
    writer.bytes.put_slice(token);
    writer.finish()
}

pub(crate) struct Authenticated<'a> {
    pub(crate) code: ErrorCode,
    pub(crate) message: Option<&'a str>,
    pub(crate) token: &'a [u8],
    /// `None` if the session never ends.
    pub(crate) lifetime: Option<Duration>,
}

pub(crate) fn authenticate_response<'a>(
    frame: &'a [u8],
    header: RequestHeader<'_>,
) -> Result<Authenticated<'a>, Error> {
    let decode = || {
        let mut cursor = Cursor::new(response_body(frame, header.correlation_id, false)?, false);
        let (code, message) =
            (ErrorCode::new(cursor.i16("error_code")?), cursor.nullable_string("error_message")?);
        // Event Hubs makes it null in a refusal.
        let len = cursor.nullable_count("auth_bytes", 1)?.unwrap_or(0);
        let token = cursor.take("auth_bytes", len)?;
        let millis =
            if header.version >= 1 { i64::from_be_bytes(cursor.array("session_lifetime_ms")?) } else { 0 };
        let lifetime = u64::try_from(millis).ok().filter(|millis| *millis > 0).map(Duration::from_millis);
        Ok(Authenticated { code, message, token, lifetime })
    };
    decode().map_err(|fault: Fault| fault.in_response("SaslAuthenticate", header.version))
}
