//! Kafka's numeric error codes.

use std::fmt;

/// An error code of the Kafka protocol. Codes that have no constant here are kept as they came.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct ErrorCode(i16);

macro_rules! named_codes {
    ($($code:literal $name:ident $meaning:literal,)*) => {
        impl ErrorCode {
            $(
                #[doc = concat!("Code ", stringify!($code), ": ", $meaning, ".")]
                pub const $name: Self = Self($code);
            )*

            fn name(self) -> Option<&'static str> {
                match self.0 {
                    $($code => Some(stringify!($name)),)*
                    _ => None,
                }
            }
        }
    };
}

named_codes! {
    -1 UNKNOWN_SERVER_ERROR "the broker failed in a way that it doesn't name",
    0 NONE "no error",
    3 UNKNOWN_TOPIC_OR_PARTITION "this broker doesn't know the topic or partition",
    5 LEADER_NOT_AVAILABLE "the partition has no leader at the moment",
    6 NOT_LEADER_OR_FOLLOWER "this broker doesn't lead the partition",
    9 REPLICA_NOT_AVAILABLE "a replica of the partition is down",
    13 NETWORK_EXCEPTION "the connection broke before the answer came",
    17 INVALID_TOPIC_EXCEPTION "the topic's name isn't allowed",
    29 TOPIC_AUTHORIZATION_FAILED "access to the topic is denied",
    33 UNSUPPORTED_SASL_MECHANISM "the listener doesn't have this SASL mechanism",
    34 ILLEGAL_SASL_STATE "the listener expects no SASL request now",
    35 UNSUPPORTED_VERSION "the broker doesn't speak this version of the request",
    42 INVALID_REQUEST "the broker couldn't make sense of the request",
    56 KAFKA_STORAGE_ERROR "the broker's disk failed",
    58 SASL_AUTHENTICATION_FAILED "the credentials were refused",
    72 LISTENER_NOT_FOUND "the leader lacks the listener that was asked",
    74 FENCED_LEADER_EPOCH "the request's leader epoch is older than the broker's",
    100 UNKNOWN_TOPIC_ID "this broker doesn't know the topic id",
    103 INCONSISTENT_TOPIC_ID "the topic id differs from the broker's",
    129 REBOOTSTRAP_REQUIRED "the client should start again from its seeds",
}

impl ErrorCode {
    /// Wraps a code from the wire.
    pub const fn new(code: i16) -> Self {
        Self(code)
    }

    /// The code as it is on the wire.
    pub const fn get(self) -> i16 {
        self.0
    }

    /// Whether the code says that the sender's metadata is out of date.
    pub const fn is_stale_route(self) -> bool {
        matches!(self.0, 3 | 5 | 6 | 9 | 13 | 56 | 72 | 74 | 100 | 103)
    }

    /// Whether asking for the topic again is pointless until someone changes its name or its ACLs.
    pub(crate) fn rejects_topic(self) -> bool {
        self == Self::INVALID_TOPIC_EXCEPTION || self == Self::TOPIC_AUTHORIZATION_FAILED
    }

    pub(crate) fn unless_none(self) -> Option<Self> {
        (self != Self::NONE).then_some(self)
    }
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => write!(f, "{name} ({})", self.0),
            None => write!(f, "error code {}", self.0),
        }
    }
}

impl fmt::Debug for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
