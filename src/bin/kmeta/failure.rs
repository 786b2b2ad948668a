//! How a command ends badly, and with which exit code.

use std::io;
use std::process::ExitCode;

use crate::text::note;

pub enum Failure {
    /// Exit code 1.
    Failed(String),
    /// The call itself is wrong: exit code 2.
    Usage(String),
    /// The user has seen enough: a closed pipe, or Ctrl-C.
    Quiet,
}

impl Failure {
    pub fn report(self) -> ExitCode {
        let (message, code) = match self {
            Self::Failed(message) => (message, 1),
            Self::Usage(message) => (message, 2),
            Self::Quiet => return ExitCode::SUCCESS,
        };
        note(&message);
        ExitCode::from(code)
    }
}

impl From<kmeta::Error> for Failure {
    fn from(error: kmeta::Error) -> Self {
        match error.kind() {
            kmeta::ErrorKind::InvalidInput => Self::Usage(error.to_string()),
            _ => Self::Failed(error.to_string()),
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::Quiet,
            _ => Self::Failed(error.to_string()),
        }
    }
}
