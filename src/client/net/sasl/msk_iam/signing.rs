//! AWS Signature Version 4, for the one request that MSK takes. reqsign presigns only as S3 wants it, with an
//! unsigned payload.

use hmac::{Hmac, KeyInit, Mac};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqsign_aws_v4::{Credential, EMPTY_STRING_SHA256};
use reqsign_core::time::Timestamp;
use sha2::{Digest, Sha256};

pub(super) const SIGNATURE: &str = "X-Amz-Signature";
pub(super) const SESSION_TOKEN: &str = "X-Amz-Security-Token";
const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub(super) type Query = Vec<(&'static str, String)>;

/// The query of a GET request to `host`, valid for 15 minutes.
pub(super) fn presign(credential: &Credential, region: &str, host: &str, now: Timestamp) -> Query {
    let time = now.format_iso8601();
    let scope = format!("{}/{region}/kafka-cluster/aws4_request", now.format_date());
    let mut query = vec![
        ("Action", "kafka-cluster:Connect".into()),
        ("X-Amz-Algorithm", ALGORITHM.into()),
        ("X-Amz-Credential", format!("{}/{scope}", credential.access_key_id)),
        ("X-Amz-Date", time.clone()),
        ("X-Amz-Expires", "900".into()),
        ("X-Amz-SignedHeaders", "host".into()),
    ];
    query.extend(credential.session_token.clone().map(|token| (SESSION_TOKEN, token)));

    let mut sorted = query.clone();
    sorted.sort();
    let request = format!("GET\n/\n{}\nhost:{host}\n\nhost\n{EMPTY_STRING_SHA256}", query_string(&sorted));
    let summary = format!("{ALGORITHM}\n{time}\n{scope}\n{}", hex::encode(Sha256::digest(request)));
    let secret = format!("AWS4{}", credential.secret_access_key).into_bytes();
    let key = scope.split('/').fold(secret, |key, part| hmac_sha256(&key, part.as_bytes()).into());
    query.push((SIGNATURE, hex::encode(hmac_sha256(&key, summary.as_bytes()))));
    query
}

pub(super) fn query_string(query: &Query) -> String {
    query.iter().map(|(name, value)| format!("{name}={}", encoded(value))).collect::<Vec<_>>().join("&")
}

pub(super) fn encoded(value: &str) -> String {
    utf8_percent_encode(value, ESCAPED).to_string()
}

pub(super) fn hmac_sha256(key: &[u8], data: &[u8]) -> [u8; 32] {
    let hmac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    hmac.chain_update(data).finalize().into_bytes().into()
}
