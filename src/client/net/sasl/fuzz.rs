//! The fuzzer's way in to what a broker sends during SASL.

use super::mechanism::Exchange;
use crate::SaslMechanism;
use crate::config::Secret;
use crate::wire::{RequestHeader, sasl};

/// Reads `input` as each SASL response, and as two lines of SCRAM that follow our own nonce.
pub fn fuzz_sasl(input: &[u8]) {
    for version in [0, 1] {
        let header = RequestHeader { version, correlation_id: 0, client_id: "" };
        drop((sasl::handshake_response(input, header), sasl::authenticate_response(input, header)));
    }
    let (mut exchange, first) =
        Exchange::with_password(SaslMechanism::ScramSha256, "u".into(), Secret("p".into())).unwrap();
    let mut lines = input.splitn(2, |byte| *byte == b'\n');
    let challenge = [&first["n,,n=u,".len()..], lines.next().unwrap_or_default()].concat();
    if let Ok(proof) = exchange.answer(&challenge) {
        assert!(
            proof.is_some() && exchange.answer(lines.next().unwrap_or_default()).is_err(),
            "accepted without the password"
        );
    }
}

/// Reads `input` as a token endpoint's answer.
#[cfg(feature = "oidc")]
pub fn fuzz_token_response(input: &[u8]) {
    use hyper::StatusCode;

    const SECRET: &str = "w7Qz9-Kp4X";
    for status in [StatusCode::OK, StatusCode::UNAUTHORIZED] {
        match super::oidc::response::read(status, input, &[SECRET.into()]) {
            Ok(issued) => assert!(
                status.is_success() && Exchange::with_token(crate::OAuthToken::new(issued.value)).is_ok()
            ),
            Err(failure) => {
                assert!(!failure.message.contains(SECRET) && !failure.message.contains(char::is_control))
            }
        }
    }
}
