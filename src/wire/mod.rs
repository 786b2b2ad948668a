//! Kafka's wire format. No policy lives here.

mod api_versions;
mod cursor;
mod features;
mod fingerprint;
mod frame;
#[cfg(any(feature = "client", feature = "controller"))]
#[cfg_attr(
    not(all(
        feature = "admin",
        feature = "consumer",
        feature = "embedded",
        feature = "kraft",
        feature = "producer"
    )),
    allow(dead_code, reason = "each side uses a part")
)]
pub(crate) mod messages;
pub(crate) mod metadata_answer;
mod metadata_encode;
mod metadata_partitions;
pub(crate) mod metadata_question;
#[cfg(feature = "kraft")]
pub(crate) mod metadata_record;
pub(crate) mod metadata_request;
pub(crate) mod metadata_response;
#[cfg(feature = "producer")]
pub(crate) mod produce_request;
#[cfg(any(feature = "consumer", feature = "embedded", feature = "producer"))]
mod record_header;
mod request;
#[cfg(feature = "client")]
#[cfg_attr(not(feature = "sasl"), expect(dead_code))]
pub(crate) mod sasl;
#[cfg(feature = "broker")]
pub(crate) mod update_metadata;
#[cfg(any(feature = "consumer", feature = "embedded", feature = "producer", test))]
#[cfg_attr(not(feature = "producer"), allow(dead_code, reason = "only the producer needs sizes"))]
pub(crate) mod varint;
mod writer;

use std::time::Duration;

pub use api_versions::{ApiVersions, Handshake};
#[cfg(feature = "tls")]
pub(crate) use cursor::{Cursor, Fault};
#[cfg(feature = "client")]
pub(crate) use features::FinalizedFeatures;
pub(crate) use fingerprint::Fingerprint;
pub use frame::FrameDecoder;
#[cfg(any(feature = "consumer", feature = "embedded", feature = "producer"))]
pub use record_header::Header;
pub(crate) use request::RequestHeader;

/// How long to leave a broker alone. In older versions it delayed the response itself (KIP-219).
pub(crate) fn throttle(millis: i32, client_waits: bool) -> Duration {
    crate::time::from_millis(if client_waits { millis } else { 0 })
}
