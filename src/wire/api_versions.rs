//! ApiVersions (key 18), v0-5: the exchange that opens every connection.

use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::BufMut;

use super::cursor::{Cursor, Fault};
use super::features::FinalizedFeatures;
use super::request::{RequestHeader, response_body};
use super::writer::Writer;
use super::{metadata_request, throttle};
use crate::{Config, Error, ErrorCode, ErrorKind, NodeId};

const API_KEY: i16 = 18;
const NEWEST_VERSION: i16 = 5;
const FIRST_FLEXIBLE_VERSION: i16 = 3;

/// The versions of each request that one connection's broker speaks, as a [`Handshake`] learns them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApiVersions {
    ranges: Vec<(i16, RangeInclusive<i16>)>,
    throttle: Duration,
    features: FinalizedFeatures,
}

impl ApiVersions {
    /// The versions that the broker speaks of the request with this API key, for a driver that
    /// sends requests of its own on the connection. `None` if it doesn't serve that request.
    pub fn range(&self, api_key: i16) -> Option<RangeInclusive<i16>> {
        self.ranges.iter().find(|(key, _)| *key == api_key).map(|(_, range)| range.clone())
    }

    /// The version of Metadata to use: the highest of v4 to v13 that the broker speaks.
    ///
    /// # Errors
    /// If it speaks none of them, as brokers before Kafka 0.11 do. [`Fetch::request_for`](crate::driver::Fetch::request_for)
    /// can ask those too.
    pub fn metadata_version(&self) -> Result<i16, Error> {
        self.highest_shared("Metadata", metadata_request::API_KEY, metadata_request::NON_CREATING_VERSIONS)
    }

    /// As `metadata_version`, down to v0.
    pub(crate) fn any_metadata_version(&self) -> Result<i16, Error> {
        self.highest_shared("Metadata", metadata_request::API_KEY, metadata_request::VERSIONS)
    }

    /// The versions of ApiVersions to try after the broker has hung up on `failed`, newest first.
    /// A gateway may offer more than it lets through, so the one that most clients send follows.
    #[cfg(feature = "client")]
    pub(crate) fn handshakes_to_try(&self, failed: i16) -> impl Iterator<Item = i16> + use<> {
        let offered = self.range(API_KEY).map_or(0, |range| *range.end()).min(failed);
        let common = Some(FIRST_FLEXIBLE_VERSION).filter(|version| *version < offered);
        [offered].into_iter().chain(common).filter(|version| *version > 0)
    }

    /// How long the broker asks not to be sent anything.
    pub fn throttle(&self) -> Duration {
        self.throttle
    }

    #[cfg(feature = "client")]
    pub(crate) fn finalized_features(&self) -> &FinalizedFeatures {
        &self.features
    }

    pub(crate) fn highest_shared(
        &self,
        api: impl std::fmt::Display,
        api_key: i16,
        ours: RangeInclusive<i16>,
    ) -> Result<i16, Error> {
        let unsupported = |theirs| {
            let message =
                format!("kmeta needs {api} v{} to v{}, but the broker {theirs}", ours.start(), ours.end());
            Error::new(ErrorKind::UnsupportedVersion, message)
        };
        let theirs = self.range(api_key).ok_or_else(|| unsupported("doesn't serve it".to_owned()))?;
        let highest = *ours.end().min(theirs.end());
        if ours.contains(&highest) && theirs.contains(&highest) {
            Ok(highest)
        } else {
            Err(unsupported(format!("speaks v{} to v{}", theirs.start(), theirs.end())))
        }
    }
}

/// The exchange that opens a connection, made by [`Metadata::handshake`](crate::Metadata::handshake).
///
/// Send [`request`](Self::request) and pass the answer to [`response`](Self::response), until that
/// gives the versions. An older broker takes a second round.
///
/// ```
/// # #[cfg(feature = "embedded")] {
/// use std::io::{Read, Write};
/// use std::net::TcpStream;
/// use kmeta::driver::FrameDecoder;
/// use kmeta::{Config, Metadata};
///
/// # let cluster = kmeta::embedded::EmbeddedCluster::builder().brokers(1).start()?;
/// # let servers = cluster.bootstrap_servers();
/// let config = Config::new(servers);
/// let mut frames = FrameDecoder::new(&config);
/// let metadata = Metadata::new(config)?;
/// let broker = metadata.snapshot().nodes()[0].clone();
///
/// let mut socket = TcpStream::connect((broker.host(), broker.port()))?;
/// let mut handshake = metadata.handshake(&broker);
/// socket.write_all(&handshake.request(1))?;
/// let versions = loop {
///     let mut bytes = [0; 4096];
///     let count = socket.read(&mut bytes)?;
///     assert!(count > 0, "the broker hung up");
///     frames.push(&bytes[..count]);
///     let Some(frame) = frames.next_frame()? else { continue };
///     match handshake.response(&frame)? {
///         Some(versions) => break versions,
///         None => socket.write_all(&handshake.request(2))?,
///     }
/// };
/// assert_eq!(versions.metadata_version()?, 13);
/// # }
/// # Ok::<(), kmeta::Error>(())
/// ```
#[derive(Debug)]
pub struct Handshake {
    client_id: String,
    software_name: Option<String>,
    software_version: Option<String>,
    /// The cluster and node that the broker should confirm that it is (KIP-1242).
    expected: Option<(String, NodeId)>,
    version: i16,
    correlation_id: i32,
}

impl Handshake {
    pub(crate) fn new(client_id: &str, expected: Option<(&str, NodeId)>) -> Self {
        let expected = expected.map(|(cluster, node)| (cluster.to_owned(), node));
        Self {
            client_id: client_id.to_owned(),
            software_name: None,
            software_version: None,
            expected,
            version: NEWEST_VERSION,
            correlation_id: 0,
        }
    }

    pub(crate) fn with_software_of(mut self, config: &Config) -> Self {
        self.software_name = config.client_software_name.clone().map(|label| label.0);
        self.software_version = config.client_software_version.clone().map(|label| label.0);
        self
    }

    /// The version of the next request.
    #[cfg(feature = "client")]
    pub(crate) fn version(&self) -> i16 {
        self.version
    }

    #[cfg(feature = "client")]
    pub(crate) fn at_version(self, version: i16) -> Self {
        Self { version, ..self }
    }

    /// The next request, with its size prefix.
    pub fn request(&mut self, correlation_id: i32) -> Vec<u8> {
        self.correlation_id = correlation_id;
        let header = RequestHeader { version: self.version, correlation_id, client_id: &self.client_id };
        let mut writer = Writer::request(API_KEY, header, self.version >= FIRST_FLEXIBLE_VERSION);
        if self.version >= 3 {
            writer.string(self.software_name.as_deref().or(Some("kmeta")));
            writer.string(self.software_version.as_deref().or(Some(env!("CARGO_PKG_VERSION"))));
        }
        if self.version >= 5 {
            writer.string(self.expected.as_ref().map(|(cluster, _)| cluster.as_str()));
            writer.bytes.put_i32(self.expected.as_ref().map_or(-1, |(_, node)| node.get()));
        }
        writer.finish()
    }

    /// Takes the answer, without its size prefix. `None` means: send another request.
    ///
    /// # Errors
    /// If the answer is malformed or a refusal. Close the connection then.
    pub fn response(&mut self, frame: &[u8]) -> Result<Option<ApiVersions>, Error> {
        let sent = self.version;
        let malformed = |fault: Fault| fault.in_response("ApiVersions", sent);
        // This header never has tagged fields: the client can't know yet whether the broker knows them.
        let body = response_body(frame, self.correlation_id, false).map_err(malformed)?;
        let code = ErrorCode::new(Cursor::new(body, false).i16("error_code").map_err(malformed)?);
        let (kind, meaning) = match code {
            ErrorCode::NONE => return decode(body, sent).map(Some).map_err(malformed),
            ErrorCode::UNSUPPORTED_VERSION => {
                // The refusal has the v0 layout. Without a usable list, v0 is what any broker speaks.
                let offered = decode(body, 0).ok().and_then(|versions| versions.range(API_KEY));
                let retry = offered.map_or(0, |range| *range.end());
                if (0..sent).contains(&retry) {
                    self.version = retry;
                    return Ok(None);
                }
                (ErrorKind::UnsupportedVersion, ", and offers no older version")
            }
            ErrorCode::REBOOTSTRAP_REQUIRED => {
                (ErrorKind::Broker, ": another broker or cluster has this address now")
            }
            _ => (ErrorKind::Broker, ""),
        };
        Err(Error::new(kind, format!("refused ApiVersions v{sent} with {code}{meaning}"))
            .with_code(Some(code)))
    }
}

fn decode(body: &[u8], version: i16) -> Result<ApiVersions, Fault> {
    let mut cursor = Cursor::new(body, version >= FIRST_FLEXIBLE_VERSION);
    cursor.i16("error_code")?;
    let count = cursor.count("api_keys", 6)?;
    let mut ranges = Vec::with_capacity(count);
    for _ in 0..count {
        ranges.push((cursor.i16("api_key")?, cursor.i16("min_version")?..=cursor.i16("max_version")?));
        cursor.skip_tags("api key tags")?;
    }
    let throttle_ms = if version >= 1 { cursor.i32("throttle_time_ms")? } else { 0 };
    let mut features = FinalizedFeatures::default();
    cursor.tags("response tags", |tag, value| features.read(tag, value))?;
    Ok(ApiVersions { ranges, throttle: throttle(throttle_ms, version >= 2), features })
}
