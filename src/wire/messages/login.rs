//! SaslHandshake and SaslAuthenticate, as a broker reads and answers them.

use bytes::Bytes;

use super::codec::structures;
use super::{Api, Request};
use crate::ErrorCode;

impl Request for SaslHandshakeRequest {
    const API: Api = Api::SaslHandshake;
    type Response = SaslHandshakeResponse;
}

impl Request for SaslAuthenticateRequest {
    const API: Api = Api::SaslAuthenticate;
    type Response = SaslAuthenticateResponse;
}

structures! {
    SaslHandshakeRequest {
        mechanism: String,
    }

    SaslHandshakeResponse {
        error: ErrorCode,
        mechanisms: Vec<String>,
    }

    SaslAuthenticateRequest {
        token: Bytes,
    }

    SaslAuthenticateResponse {
        error: ErrorCode,
        message: Option<String>,
        token: Bytes,
        session_lifetime_ms: i64 [1..],
    }
}
