//! What a transaction's failure calls for.

use std::fmt;

use crate::Error;

/// A failure of a [`TransactionalProducer`](crate::TransactionalProducer), by what to do about it.
/// `?` turns it into the [`Error`] that it holds.
#[derive(Clone, Debug)]
pub enum TransactionError {
    /// Nothing is lost: make the same call again. An init, a commit or an abort goes on meanwhile.
    Retry(Error),
    /// The transaction will not commit. Abort or drop it if you still have it, rewind its input, and begin another.
    Abort(Error),
    /// This producer is finished, as when it has been fenced or closed. A commit that ends so may or may not have
    /// happened. The next producer with the same `transactional.id` settles that, and the committed offsets then tell.
    ///
    /// A call that waits gives this too if it is made in a callback or a listener, where no retry could help.
    Fatal(Error),
}

impl TransactionError {
    /// What went wrong.
    pub fn error(&self) -> &Error {
        let (Self::Retry(error) | Self::Abort(error) | Self::Fatal(error)) = self;
        error
    }
}

impl From<TransactionError> for Error {
    fn from(error: TransactionError) -> Self {
        error.error().clone()
    }
}

impl fmt::Display for TransactionError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Retry(error) => write!(f, "{error}; try the same call again"),
            Self::Abort(error) => write!(f, "{error}; the transaction can't commit"),
            Self::Fatal(error) => write!(f, "{error}; this producer is finished"),
        }
    }
}

impl std::error::Error for TransactionError {}
