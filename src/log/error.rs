//! Why a log refuses or fails.

use std::io;

use crate::ErrorCode;
use crate::records::BatchFault;

/// What a client is told.
#[derive(Debug)]
pub(crate) struct LogError {
    pub(crate) code: ErrorCode,
    pub(crate) message: Option<String>,
}

impl LogError {
    pub(crate) fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: Some(message.into()) }
    }
}

impl From<ErrorCode> for LogError {
    fn from(code: ErrorCode) -> Self {
        Self { code, message: None }
    }
}

impl From<io::Error> for LogError {
    fn from(error: io::Error) -> Self {
        tracing::warn!(%error, "a partition log failed");
        Self::new(ErrorCode::KAFKA_STORAGE_ERROR, format!("the log failed: {error}"))
    }
}

impl From<BatchFault> for LogError {
    fn from(fault: BatchFault) -> Self {
        let code = match fault {
            BatchFault::Checksum | BatchFault::CutOff => ErrorCode::CORRUPT_MESSAGE,
            BatchFault::Inflates { .. } => ErrorCode::MESSAGE_TOO_LARGE,
            BatchFault::OldFormat(_) | BatchFault::Malformed(_) => ErrorCode::INVALID_RECORD,
        };
        Self::new(code, fault.to_string())
    }
}
