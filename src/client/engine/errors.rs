//! What an error code means in each API. Where Java retries, so do we.

use crate::ErrorCode as Code;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Remedy {
    Retry,
    /// It is over within milliseconds, as a rule.
    RetrySoon,
    /// Refresh the metadata, and retry.
    Refresh,
    /// Find the coordinator again, and retry.
    FindCoordinator,
    /// Join the group again.
    Rejoin,
    /// Tell the caller.
    Fail,
    /// The transaction can only be aborted.
    Abort,
    /// The client can't go on.
    End,
}

/// For an API with no rules of its own.
pub(crate) fn usual(code: Code) -> Remedy {
    match code {
        Code::NOT_CONTROLLER => Remedy::Refresh,
        _ if code.is_stale_route() => Remedy::Refresh,
        _ if code.is_retriable() => Remedy::Retry,
        _ => Remedy::Fail,
    }
}

/// The producer's lanes act on codes about sizes and sequence numbers before they look here.
pub(crate) fn produce(code: Code) -> Remedy {
    match code {
        Code::CLUSTER_AUTHORIZATION_FAILED | Code::UNSUPPORTED_VERSION => Remedy::End,
        Code::INVALID_PRODUCER_ID_MAPPING | Code::PRODUCER_FENCED => Remedy::End,
        Code::TRANSACTIONAL_ID_AUTHORIZATION_FAILED => Remedy::End,
        _ => usual(code),
    }
}

pub(crate) fn fetch(code: Code) -> Remedy {
    match code {
        // A broker says so when, for one, its remote storage is slow.
        Code::UNKNOWN_SERVER_ERROR => Remedy::Retry,
        // A producer may retry this code, but a damaged log stays damaged.
        Code::CORRUPT_MESSAGE => Remedy::Fail,
        _ => usual(code),
    }
}

pub(crate) fn list_offsets(code: Code) -> Remedy {
    match code {
        // Format v0 has no timestamps to search.
        Code::UNSUPPORTED_FOR_MESSAGE_FORMAT => Remedy::Fail,
        _ => unless_denied(code),
    }
}

/// For OffsetForLeaderEpoch, and for a Fetch that fails as a whole.
pub(crate) fn unless_denied(code: Code) -> Remedy {
    match code {
        Code::TOPIC_AUTHORIZATION_FAILED => Remedy::Fail,
        _ if code.is_stale_route() => Remedy::Refresh,
        _ => Remedy::Retry,
    }
}

/// For the requests to a group's coordinator.
pub(crate) fn group(code: Code) -> Remedy {
    match code {
        Code::NOT_COORDINATOR | Code::COORDINATOR_NOT_AVAILABLE | Code::REQUEST_TIMED_OUT => {
            Remedy::FindCoordinator
        }
        Code::REBALANCE_IN_PROGRESS | Code::ILLEGAL_GENERATION => Remedy::Rejoin,
        Code::UNKNOWN_MEMBER_ID | Code::MEMBER_ID_REQUIRED => Remedy::Rejoin,
        Code::FENCED_MEMBER_EPOCH | Code::STALE_MEMBER_EPOCH => Remedy::Rejoin,
        Code::FENCED_INSTANCE_ID => Remedy::End,
        _ => usual(code),
    }
}

pub(crate) fn consumer_group_heartbeat(code: Code) -> Remedy {
    match group(code) {
        Remedy::Fail if code != Code::TOPIC_AUTHORIZATION_FAILED && code != Code::UNKNOWN_SERVER_ERROR => {
            Remedy::End
        }
        remedy => remedy,
    }
}

/// For AddOffsetsToTxn and EndTxn, and what the other requests of a transaction share with them (KIP-1050).
pub(crate) fn transaction(code: Code) -> Remedy {
    match code {
        Code::NOT_COORDINATOR | Code::COORDINATOR_NOT_AVAILABLE => Remedy::FindCoordinator,
        Code::CONCURRENT_TRANSACTIONS => Remedy::RetrySoon,
        Code::TOPIC_AUTHORIZATION_FAILED | Code::GROUP_AUTHORIZATION_FAILED => Remedy::Abort,
        Code::UNKNOWN_PRODUCER_ID | Code::TRANSACTION_ABORTABLE => Remedy::Abort,
        _ if code.is_retriable() => usual(code),
        _ => Remedy::End,
    }
}

pub(crate) fn init_producer_id(code: Code) -> Remedy {
    match code {
        // An ACL may have been added by the next attempt.
        Code::CLUSTER_AUTHORIZATION_FAILED | Code::TRANSACTIONAL_ID_AUTHORIZATION_FAILED => Remedy::Abort,
        _ => transaction(code),
    }
}

pub(crate) fn add_partitions_to_txn(code: Code) -> Remedy {
    match code {
        Code::INVALID_PRODUCER_EPOCH | Code::PRODUCER_FENCED | Code::INVALID_PRODUCER_ID_MAPPING => {
            Remedy::End
        }
        Code::INVALID_TXN_STATE | Code::UNSUPPORTED_VERSION => Remedy::End,
        Code::TRANSACTIONAL_ID_AUTHORIZATION_FAILED => Remedy::End,
        _ if code.is_retriable() => transaction(code),
        _ => Remedy::Abort,
    }
}

pub(crate) fn txn_offset_commit(code: Code) -> Remedy {
    match code {
        Code::REQUEST_TIMED_OUT => Remedy::FindCoordinator,
        Code::ILLEGAL_GENERATION | Code::UNKNOWN_MEMBER_ID | Code::REBALANCE_IN_PROGRESS => Remedy::Abort,
        Code::GROUP_ID_NOT_FOUND | Code::FENCED_INSTANCE_ID | Code::STALE_MEMBER_EPOCH => Remedy::Abort,
        _ => transaction(code),
    }
}

/// For what goes to the controller, and for settings and ACLs. A missing topic is an answer here, and no stale route.
pub(crate) fn admin(code: Code) -> Remedy {
    if code == Code::NOT_CONTROLLER { Remedy::Refresh } else { Remedy::Fail }
}

/// For what an admin asks of a coordinator.
pub(crate) fn coordinator_admin(code: Code) -> Remedy {
    match code {
        Code::NOT_COORDINATOR | Code::COORDINATOR_NOT_AVAILABLE => Remedy::FindCoordinator,
        Code::COORDINATOR_LOAD_IN_PROGRESS => Remedy::Retry,
        _ => Remedy::Fail,
    }
}
