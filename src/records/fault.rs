//! What can be wrong with a batch.

use std::borrow::Cow;
use std::fmt;

/// Why bytes are not a usable batch.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum BatchFault {
    /// The bytes end within the batch.
    CutOff,
    OtherFormat(u8),
    Checksum,
    Inflates {
        limit: usize,
    },
    Malformed(Cow<'static, str>),
}

impl BatchFault {
    #[cold]
    pub(crate) fn malformed(problem: impl Into<Cow<'static, str>>) -> Self {
        Self::Malformed(problem.into())
    }
}

impl fmt::Display for BatchFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CutOff => f.write_str("the batch is cut off"),
            Self::OtherFormat(magic) => {
                write!(f, "the batch has format v{magic}, which is not supported")
            }
            Self::Checksum => f.write_str("the batch fails its CRC check"),
            Self::Inflates { limit } => {
                write!(f, "the batch inflates to more than the limit of {limit} bytes")
            }
            Self::Malformed(problem) => write!(f, "the batch is malformed: {problem}"),
        }
    }
}
