//! Which error codes the caller is told of. The others are retried, as in Java.

use crate::ErrorCode;

/// Says whether a code is final for one kind of request.
pub(super) type IsFinal = fn(ErrorCode) -> bool;

/// For one partition of a Fetch. A broker answers `UNKNOWN_SERVER_ERROR` when, say, its remote storage is slow.
pub(super) fn ends_fetch(code: ErrorCode) -> bool {
    !code.is_retriable() && code != ErrorCode::UNKNOWN_SERVER_ERROR
}

/// For ListOffsets. Format v0 has no timestamps to search.
pub(super) fn ends_lookup(code: ErrorCode) -> bool {
    is_denial(code) || code == ErrorCode::UNSUPPORTED_FOR_MESSAGE_FORMAT
}

/// For OffsetForLeaderEpoch, and for a Fetch that fails as a whole.
pub(super) fn is_denial(code: ErrorCode) -> bool {
    code == ErrorCode::TOPIC_AUTHORIZATION_FAILED
}
