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
    1 OFFSET_OUT_OF_RANGE "the offset is not in the partition's log",
    2 CORRUPT_MESSAGE "a record batch fails its checksum",
    3 UNKNOWN_TOPIC_OR_PARTITION "this broker doesn't know the topic or partition",
    5 LEADER_NOT_AVAILABLE "the partition has no leader at the moment",
    6 NOT_LEADER_OR_FOLLOWER "this broker doesn't lead the partition",
    7 REQUEST_TIMED_OUT "the broker didn't finish within the request's timeout",
    9 REPLICA_NOT_AVAILABLE "a replica of the partition is down",
    10 MESSAGE_TOO_LARGE "the batch is over the topic's size limit",
    11 STALE_CONTROLLER_EPOCH "a newer controller has spoken",
    12 OFFSET_METADATA_TOO_LARGE "a commit's metadata is over the limit",
    13 NETWORK_EXCEPTION "the connection broke before the answer came",
    14 COORDINATOR_LOAD_IN_PROGRESS "the coordinator isn't ready yet",
    15 COORDINATOR_NOT_AVAILABLE "the group or transactional id has no coordinator at the moment",
    16 NOT_COORDINATOR "this broker doesn't coordinate the group or transactional id",
    17 INVALID_TOPIC_EXCEPTION "the topic's name isn't allowed",
    18 RECORD_LIST_TOO_LARGE "the batch is larger than a log segment",
    19 NOT_ENOUGH_REPLICAS "fewer replicas are in sync than the topic requires",
    20 NOT_ENOUGH_REPLICAS_AFTER_APPEND "the batch was written, but to fewer replicas than the topic requires",
    21 INVALID_REQUIRED_ACKS "acks is not 0, 1 or -1",
    22 ILLEGAL_GENERATION "the group has rebalanced since",
    23 INCONSISTENT_GROUP_PROTOCOL "the member shares no assignor with the group",
    24 INVALID_GROUP_ID "the group's id is empty",
    25 UNKNOWN_MEMBER_ID "the group has no such member",
    26 INVALID_SESSION_TIMEOUT "the session timeout is outside the broker's bounds",
    27 REBALANCE_IN_PROGRESS "the members must join again",
    29 TOPIC_AUTHORIZATION_FAILED "access to the topic is denied",
    30 GROUP_AUTHORIZATION_FAILED "access to the group is denied",
    31 CLUSTER_AUTHORIZATION_FAILED "the operation is denied",
    32 INVALID_TIMESTAMP "a timestamp breaks the topic's rules",
    33 UNSUPPORTED_SASL_MECHANISM "the listener doesn't have this SASL mechanism",
    34 ILLEGAL_SASL_STATE "the listener expects no SASL request now",
    35 UNSUPPORTED_VERSION "the broker doesn't speak this version of the request",
    36 TOPIC_ALREADY_EXISTS "a topic has this name",
    37 INVALID_PARTITIONS "the number of partitions isn't allowed",
    38 INVALID_REPLICATION_FACTOR "the number of replicas isn't allowed",
    39 INVALID_REPLICA_ASSIGNMENT "the chosen replicas aren't allowed",
    40 INVALID_CONFIG "a setting is unknown, or its value is wrong",
    41 NOT_CONTROLLER "this broker isn't the controller",
    42 INVALID_REQUEST "the broker couldn't make sense of the request",
    43 UNSUPPORTED_FOR_MESSAGE_FORMAT "the log's format is too old for the request",
    44 POLICY_VIOLATION "the request is over a limit of the cluster",
    45 OUT_OF_ORDER_SEQUENCE_NUMBER "the batch doesn't follow the producer's last one",
    46 DUPLICATE_SEQUENCE_NUMBER "the batch was written before",
    47 INVALID_PRODUCER_EPOCH "the producer's epoch is older than the broker's",
    48 INVALID_TXN_STATE "the transaction is in no state for this request",
    49 INVALID_PRODUCER_ID_MAPPING "the transactional id has another producer id, or none",
    50 INVALID_TRANSACTION_TIMEOUT "the transaction timeout is outside the broker's bounds",
    51 CONCURRENT_TRANSACTIONS "the last transaction is still being completed",
    53 TRANSACTIONAL_ID_AUTHORIZATION_FAILED "access to the transactional id is denied",
    54 SECURITY_DISABLED "the brokers have no authorizer, and so no ACLs",
    55 OPERATION_NOT_ATTEMPTED "another part of the request has failed",
    56 KAFKA_STORAGE_ERROR "the broker's disk failed",
    57 LOG_DIR_NOT_FOUND "the broker has no such log dir",
    58 SASL_AUTHENTICATION_FAILED "the credentials were refused",
    59 UNKNOWN_PRODUCER_ID "the broker has no record of the producer",
    60 REASSIGNMENT_IN_PROGRESS "the partition is being reassigned",
    68 NON_EMPTY_GROUP "the group has members",
    69 GROUP_ID_NOT_FOUND "there is no such group",
    70 FETCH_SESSION_ID_NOT_FOUND "the broker has no such fetch session",
    71 INVALID_FETCH_SESSION_EPOCH "the fetch session expects another epoch",
    72 LISTENER_NOT_FOUND "the leader lacks the listener that was asked",
    73 TOPIC_DELETION_DISABLED "the cluster deletes no topics",
    74 FENCED_LEADER_EPOCH "the request's leader epoch is older than the broker's",
    75 UNKNOWN_LEADER_EPOCH "the request's leader epoch is newer than the broker's",
    76 UNSUPPORTED_COMPRESSION_TYPE "the codec needs a newer version of the request",
    77 STALE_BROKER_EPOCH "the request was meant for an earlier life of the broker",
    78 OFFSET_NOT_AVAILABLE "the replica doesn't know yet that the offset is committed",
    79 MEMBER_ID_REQUIRED "the member must join again with the id that it was given",
    80 PREFERRED_LEADER_NOT_AVAILABLE "the preferred replica is down or out of sync",
    81 GROUP_MAX_SIZE_REACHED "the group takes no more members",
    82 FENCED_INSTANCE_ID "another member has taken the group instance id",
    83 ELIGIBLE_LEADERS_NOT_AVAILABLE "no replica can lead",
    84 ELECTION_NOT_NEEDED "the partition has the leader that the election would give it",
    85 NO_REASSIGNMENT_IN_PROGRESS "the partition has no reassignment to cancel",
    86 GROUP_SUBSCRIBED_TO_TOPIC "a member of the group reads the topic",
    87 INVALID_RECORD "a record breaks the format or the topic's rules",
    88 UNSTABLE_OFFSET_COMMIT "an open transaction may replace the committed offset",
    89 THROTTLING_QUOTA_EXCEEDED "the controller takes no more changes from this client for now",
    90 PRODUCER_FENCED "a newer producer has the transactional id, or the transaction timed out",
    98 SNAPSHOT_NOT_FOUND "the controller no longer has that snapshot",
    100 UNKNOWN_TOPIC_ID "this broker doesn't know the topic id",
    103 INCONSISTENT_TOPIC_ID "the topic id differs from the broker's",
    104 INCONSISTENT_CLUSTER_ID "the controller belongs to another cluster",
    105 TRANSACTIONAL_ID_NOT_FOUND "there is no such transactional id",
    106 FETCH_SESSION_TOPIC_ID_ERROR "the fetch session names its topics in the other way",
    110 FENCED_MEMBER_EPOCH "the member must give up its partitions and join again",
    111 UNRELEASED_INSTANCE_ID "a member that hasn't left has the group instance id",
    112 UNSUPPORTED_ASSIGNOR "the coordinator has no such assignor",
    113 STALE_MEMBER_EPOCH "the member's epoch is older than the group's",
    114 MISMATCHED_ENDPOINT_TYPE "the request was meant for a KRaft controller",
    120 TRANSACTION_ABORTABLE "the transaction can only be aborted",
    128 INVALID_REGULAR_EXPRESSION "the coordinator can't read the pattern",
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

    /// Whether a request for metadata, records or offsets that got this code may succeed later as it is.
    pub const fn is_retriable(self) -> bool {
        self.is_stale_route()
            || matches!(self.0, 2 | 7 | 8 | 14..=16 | 19 | 20 | 41 | 51 | 70 | 71 | 75 | 78 | 88 | 89 | 106)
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
