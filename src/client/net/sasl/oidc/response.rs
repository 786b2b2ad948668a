//! A token endpoint's answer (RFC 6749, section 5), and how long its token lasts.

use std::time::{Duration, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hyper::StatusCode;
use serde_json::Value;

use crate::client::net::sasl::mechanism::{is_printable, without_secrets};
use crate::client::net::sasl::renewal::{Failure, Issued};

/// For a token that says nothing of its end.
const ASSUMED_LIFETIME: Duration = Duration::from_secs(300);

/// `secrets` were in the request, which an error may repeat.
pub(in crate::client::net::sasl) fn read(
    status: StatusCode,
    body: &[u8],
    secrets: &[String],
) -> Result<Issued<String>, Failure> {
    let json: Value = serde_json::from_slice(body).unwrap_or_default();
    let token = ["access_token", "id_token"].into_iter().find_map(|field| json[field].as_str());
    if let Some(token) = token.filter(|_| status.is_success()) {
        return Ok(issued(token.trim().to_owned(), seconds(&json["expires_in"]))?);
    }
    let reasons: Vec<_> =
        ["error", "error_description"].into_iter().filter_map(|field| json[field].as_str()).collect();
    let reason =
        if reasons.is_empty() { "no token".into() } else { without_secrets(&reasons.join(": "), secrets) };
    let is_busy = [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&status);
    Err(Failure::new(format!("it answered {status}, with {reason}"), status.is_server_error() || is_busy))
}

pub(super) fn issued(token: String, expires_in: Option<Duration>) -> Result<Issued<String>, String> {
    if !is_printable(&token) {
        return Err("the token is empty, or isn't printable ASCII".into());
    }
    let left = expiry(&token).map(|expiry| expiry.saturating_sub(UNIX_EPOCH.elapsed().unwrap_or_default()));
    let lifetime = match (expires_in.filter(|time| !time.is_zero()), left) {
        (None, Some(Duration::ZERO)) => return Err("the token has expired, by this machine's clock".into()),
        // With a clock that is far ahead, only the issuer's word counts.
        (Some(expires_in), None | Some(Duration::ZERO)) => expires_in,
        (Some(expires_in), Some(left)) => expires_in.min(left),
        (None, left) => left.unwrap_or(ASSUMED_LIFETIME),
    };
    Ok(Issued { value: token, lifetime })
}

/// Since 1970, if the token is a JWT. Its signature is for the broker to check.
fn expiry(token: &str) -> Option<Duration> {
    let claims = URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    seconds(&serde_json::from_slice::<Value>(&claims).ok()?["exp"])
}

/// Microsoft's endpoints write the number as a string.
fn seconds(value: &Value) -> Option<Duration> {
    let number = value.as_f64().or_else(|| value.as_str()?.parse().ok())?;
    Duration::try_from_secs_f64(number).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_lasts_as_long_as_the_answer_and_its_claims_both_say() {
        let jwt = |left: i64| {
            let exp = UNIX_EPOCH.elapsed().unwrap().as_secs() as i64 + left;
            format!("e30.{}.c2ln", URL_SAFE_NO_PAD.encode(format!(r#"{{"exp":{exp}}}"#)))
        };
        for (token, expires_in, minutes) in [
            (jwt(3630), "120", Some(2)),
            (jwt(150), r#""3600""#, Some(2)),
            (jwt(150), "null", Some(2)),
            (jwt(-150), "120.5", Some(2)),
            (jwt(-150), "-1", None),
            ("opaque".into(), "0", Some(5)),
            ("two\\nlines".into(), "120", None),
        ] {
            let body = format!(r#"{{"access_token":"{token}","expires_in":{expires_in}}}"#);
            let issued = read(StatusCode::OK, body.as_bytes(), &[]).ok();
            assert_eq!(issued.map(|issued| issued.lifetime.as_secs() / 60), minutes, "{body}");
        }
    }
}
