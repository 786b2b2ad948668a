//! What can go wrong: `Error` for the slow calls, `LookupError` for the lookups.

use std::{fmt, io};

use crate::ErrorCode;

/// A failure: what went wrong, at which broker, and whether a retry can help.
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    code: Option<ErrorCode>,
    message: Box<str>,
    broker: Option<Box<str>>,
    /// A record's topic and partition.
    place: Option<std::sync::Arc<(Box<str>, Option<i32>)>>,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting or an argument is wrong.
    InvalidInput,
    /// The `Metadata`, the producer or the consumer was closed, or the client dropped.
    Closed,
    /// A wait, a connection attempt or a request ran out of time.
    TimedOut,
    /// A connection couldn't be made, or broke.
    Connection,
    /// The port speaks HTTP, or TLS where plaintext was expected, or the reverse.
    WrongProtocol,
    /// A message is truncated, inconsistent or over the frame limit.
    Malformed,
    /// The broker and kmeta share no version of a request.
    UnsupportedVersion,
    /// SASL failed, or the port requires it.
    Authentication,
    /// TLS failed: one side doesn't accept the other's certificate, versions or ciphers.
    Tls,
    /// A seed answered, but the address that the cluster advertises for a broker can't be reached.
    AdvertisedAddress,
    /// A response came from another cluster than the earlier ones, or a path in ZooKeeper holds the wrong cluster, or none.
    WrongCluster,
    /// The broker answered, but with an error or with nothing usable.
    Broker,
    /// The broker refused for a reason that a retry can't change; see [`Error::code`].
    Rejected,
    /// A fetched batch is damaged, or inflates past the limit.
    Corrupt,
    /// A consumer has no usable offset for a partition, and `auto.offset.reset` is `none`.
    NoOffset,
    /// The producer's buffer has no room.
    BufferFull,
    /// The embedded cluster's data folder can't be read, written or locked.
    Storage,
    /// The topic is denied, badly named, missing or forgotten; see [`Error::code`].
    Topic,
    /// A lookup came before any broker had answered for its topic.
    Pending,
    /// The record's transaction was aborted, or had failed, before the record was acknowledged.
    Aborted,
}

impl Error {
    /// An error of your own, for a driver to pass to
    /// [`Metadata::failed_update`](crate::Metadata::failed_update).
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, code: None, message: message.into().into(), broker: None, place: None }
    }

    pub(crate) fn closed() -> Self {
        Self::new(ErrorKind::Closed, "the metadata is closed")
    }

    pub(crate) fn invalid_input(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    #[cfg(feature = "client")]
    pub(crate) fn from_broker(code: ErrorCode, message: String) -> Self {
        Self::new(if code.is_retriable() { ErrorKind::Broker } else { ErrorKind::Rejected }, message)
            .with_code(Some(code))
    }

    pub(crate) fn of_topic(name: &str, code: ErrorCode) -> Self {
        Self::new(ErrorKind::Topic, format!("topic {name:?}: {code}")).with_code(Some(code))
    }

    pub(crate) fn with_code(self, code: Option<ErrorCode>) -> Self {
        Self { code, ..self }
    }

    /// Names the broker, unless one is named already.
    pub(crate) fn at(mut self, broker: &impl fmt::Display) -> Self {
        self.broker.get_or_insert_with(|| broker.to_string().into());
        self
    }

    /// Makes it the error of a record. Its text then names the topic, and the partition if there is one.
    #[cfg(feature = "producer")]
    pub(crate) fn of_record(mut self, topic: &str, partition: Option<i32>) -> Self {
        let place = match partition {
            Some(partition) => format!("partition {partition} of topic {topic:?}"),
            None => format!("topic {topic:?}"),
        };
        if !self.message.contains(&place) {
            self.message = format!("{} ({place})", self.message).into();
        }
        Self { place: Some((topic.into(), partition).into()), ..self }
    }

    /// With a text that names the broker already.
    #[cfg(feature = "producer")]
    pub(crate) fn reworded(&self, message: String) -> Self {
        Self { message: message.into(), broker: None, place: self.place.clone(), ..*self }
    }

    #[cfg(feature = "producer")]
    pub(crate) fn says_the_same_as(&self, other: &Self) -> bool {
        (self.kind, self.code, &self.message, &self.broker)
            == (other.kind, other.code, &other.message, &other.broker)
    }

    /// Whether one broker's saying so is enough to end a wait.
    pub(crate) fn is_verdict(&self) -> bool {
        matches!(self.kind, ErrorKind::Authentication | ErrorKind::Tls | ErrorKind::UnsupportedVersion)
    }

    /// Says so, if this failure to reach a broker comes right after `seed` had listed that broker.
    pub(crate) fn after_answer_from(self, seed: &impl fmt::Display) -> Self {
        if !matches!(self.kind, ErrorKind::Connection | ErrorKind::TimedOut) {
            return self;
        }
        let message = format!(
            "{seed} answered, but this advertised address is unreachable (check advertised.listeners, or rewrite the address): {}",
            self.message
        );
        Self { kind: ErrorKind::AdvertisedAddress, message: message.into(), ..self }
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The broker's error code. After a wait for a topic timed out, the topic's last error.
    pub fn code(&self) -> Option<ErrorCode> {
        self.code
    }

    /// The broker at which it failed, such as `broker 2 at kafka-2:9092`.
    pub fn broker(&self) -> Option<&str> {
        self.broker.as_deref()
    }

    /// The topic of the record that a producer has refused or failed to deliver.
    pub fn topic(&self) -> Option<&str> {
        self.place.as_ref().map(|place| &*place.0)
    }

    /// That record's partition, if it had one by then.
    pub fn partition(&self) -> Option<i32> {
        self.place.as_ref()?.1
    }

    /// Whether the same call may succeed later without anyone changing anything.
    pub fn is_retriable(&self) -> bool {
        match self.kind {
            ErrorKind::TimedOut
            | ErrorKind::Connection
            | ErrorKind::AdvertisedAddress
            | ErrorKind::Malformed
            | ErrorKind::BufferFull
            | ErrorKind::Pending
            | ErrorKind::Broker => true,
            ErrorKind::Topic => self.code.is_some_and(|code| !code.rejects_topic()),
            _ => false,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(broker) = &self.broker {
            write!(f, "{broker}: ")?;
        }
        f.write_str(&self.message)
    }
}

/// The message has the place.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Error")
            .field("kind", &self.kind)
            .field("code", &self.code)
            .field("message", &self.message)
            .field("broker", &self.broker)
            .finish()
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        let kind = match error.kind() {
            // The second is how a blocking socket's timeout shows on Unix.
            io::ErrorKind::TimedOut | io::ErrorKind::WouldBlock => ErrorKind::TimedOut,
            _ => ErrorKind::Connection,
        };
        Self::new(kind, error.to_string())
    }
}

/// Why a lookup has no answer. It comes at once, and making it allocates nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LookupError {
    /// Nobody asked for the topic, or it idled out. [`Metadata::track`](crate::Metadata::track) it.
    Untracked,
    /// The topic is tracked, and no broker has answered for it yet.
    Pending,
    /// The brokers give no partitions for the topic, for this reason.
    Unavailable(ErrorCode),
    /// The topic has no partition with the number that was asked for or chosen.
    NoSuchPartition,
    /// The handle's topic was forgotten. Track it again for a new handle.
    Forgotten,
    /// The handle belongs to another `Metadata`.
    ForeignHandle,
}

impl fmt::Display for LookupError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Untracked => f.write_str("the topic is not tracked"),
            Self::Pending => f.write_str("no broker has answered for the topic yet"),
            Self::Unavailable(code) => write!(f, "the topic has no partitions: {code}"),
            Self::NoSuchPartition => f.write_str("the topic has no such partition"),
            Self::Forgotten => f.write_str("the handle's topic was forgotten"),
            Self::ForeignHandle => f.write_str("the handle belongs to another Metadata"),
        }
    }
}

impl std::error::Error for LookupError {}

impl From<LookupError> for Error {
    fn from(error: LookupError) -> Self {
        let (kind, code) = match error {
            LookupError::Pending => (ErrorKind::Pending, None),
            LookupError::Unavailable(code) => (ErrorKind::Topic, Some(code)),
            LookupError::ForeignHandle => (ErrorKind::InvalidInput, None),
            LookupError::Untracked | LookupError::NoSuchPartition | LookupError::Forgotten => {
                (ErrorKind::Topic, None)
            }
        };
        Self::new(kind, error.to_string()).with_code(code)
    }
}
