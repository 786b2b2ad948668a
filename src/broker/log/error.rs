//! Why a log refuses or fails.

use std::io;

use crate::ErrorCode;
use crate::records::BatchFault;

/// What a client is told.
#[derive(Debug)]
pub(crate) struct LogError {
    pub(crate) code: ErrorCode,
    pub(crate) message: Option<String>,
    /// The records of the batch of which the message is true, if it isn't about the batch as a whole.
    pub(crate) records: Vec<i32>,
}

impl LogError {
    pub(crate) fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: Some(message.into()), records: Vec::new() }
    }
}

impl From<ErrorCode> for LogError {
    fn from(code: ErrorCode) -> Self {
        Self { code, message: None, records: Vec::new() }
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
            BatchFault::OtherFormat(_) | BatchFault::Malformed(_) => ErrorCode::INVALID_RECORD,
        };
        Self::new(code, fault.to_string())
    }
}
