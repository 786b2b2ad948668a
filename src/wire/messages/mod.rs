//! The messages other than Metadata and UpdateMetadata, declared once for both directions.

pub(crate) mod acls;
mod api;
pub(crate) mod api_versions;
mod codec;
pub(crate) mod configs;
pub(crate) mod consumer_group;
pub(crate) mod delete_records;
pub(crate) mod describe_cluster;
pub(crate) mod describe_topic_partitions;
pub(crate) mod describe_transactions;
pub(crate) mod elect_leaders;
pub(crate) mod fetch;
pub(crate) mod fetch_snapshot;
pub(crate) mod find_coordinator;
pub(crate) mod groups;
mod incoming;
pub(crate) mod init_producer_id;
pub(crate) mod leader_epoch;
pub(crate) mod list_offsets;
pub(crate) mod log_dirs;
pub(crate) mod login;
pub(crate) mod membership;
pub(crate) mod offsets;
pub(crate) mod payloads;
pub(crate) mod produce;
pub(crate) mod reassignments;
pub(crate) mod topics;
pub(crate) mod transactions;

use std::time::Duration;

use bytes::Bytes;

use super::RequestHeader;
use super::request::response_body;
use super::writer::Writer;
use crate::{Error, ErrorCode, Node};
pub use api::Api;
use codec::{Decoder, Field, structures};
#[cfg(feature = "controller")]
pub(crate) use incoming::Incoming;

/// The versions of a field that only chooses the version.
const NOT_ON_THE_WIRE: std::ops::RangeTo<i16> = ..0;

pub(crate) trait Request: Field {
    const API: Api;
    type Response: Field;

    /// The oldest version in which this one can be said, if that depends on its content.
    fn oldest_version(&self) -> i16 {
        0
    }

    /// The newest version in which this one can be said, if that depends on its content.
    fn newest_version(&self) -> i16 {
        i16::MAX
    }

    /// How long a broker may hold it on purpose, on top of the usual timeout.
    fn held_ms(&self) -> i32 {
        0
    }
}

/// What a client reads in a response of any kind. `outcome!` writes it.
pub(crate) trait Outcome {
    fn throttle_ms(&self) -> i32;
    fn first_error(&self) -> Option<ErrorCode>;
}

/// Says where a response has its codes: in its own `error`, in that of each of its topics' `partitions`, or in that of
/// each entry of another array, which it names.
macro_rules! outcome {
    ($response:ident: $($place:ident),+) => {
        impl crate::wire::messages::Outcome for $response {
            fn throttle_ms(&self) -> i32 {
                self.throttle_ms
            }

            fn first_error(&self) -> Option<crate::ErrorCode> {
                None$(.or_else(|| outcome!(@$place self)))+
            }
        }
    };
    (@error $response:ident) => {
        $response.error.unless_none()
    };
    (@partitions $response:ident) => {
        $response.topics.iter().flat_map(|topic| &topic.partitions).find_map(|it| it.error.unless_none())
    };
    (@$array:ident $response:ident) => {
        $response.$array.iter().find_map(|it| it.error.unless_none())
    };
}

use outcome;

structures! {
    /// A leader hint (KIP-951).
    CurrentLeader {
        id: i32 = -1,
        epoch: i32 = -1,
    }

    Endpoint {
        id: i32,
        host: String,
        port: i32,
        rack: Option<String>,
    }
}

impl From<&Node> for Endpoint {
    fn from(node: &Node) -> Self {
        Self {
            id: node.id().get(),
            host: node.host().into(),
            port: node.port().into(),
            rack: node.rack().map(Into::into),
        }
    }
}

impl Endpoint {
    pub(crate) fn to_node(&self) -> Option<Node> {
        Some(Node::new(self.id.into(), &self.host, self.port.try_into().ok()?, self.rack.as_deref()))
    }
}

/// A timeout as requests carry it, saturating.
pub(crate) fn millis(duration: Duration) -> i32 {
    duration.as_millis().try_into().unwrap_or(i32::MAX)
}

/// The frame, with its size prefix.
pub(crate) fn write_request<R: Request>(request: &R, header: RequestHeader<'_>) -> Vec<u8> {
    let mut writer = Writer::request(R::API.key(), header, R::API.is_flexible(header.version));
    request.write(&mut writer, header.version);
    writer.into_frame()
}

/// `frame` has no size prefix. Fields of bytes share it.
pub(crate) fn read_response<R: Request>(
    frame: &Bytes,
    correlation_id: i32,
    version: i16,
) -> Result<R::Response, Error> {
    let flexible = R::API.is_flexible(version);
    let read = || {
        let has_tags = flexible && R::API != Api::ApiVersions;
        let body = frame.slice_ref(response_body(frame, correlation_id, has_tags)?);
        R::Response::read(&mut Decoder::new(&body, version, flexible).null_as_empty(), "response")
    };
    read().map_err(|fault| fault.in_response(&R::API.to_string(), version))
}
