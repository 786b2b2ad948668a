//! Kafka's metadata log (KRaft) as a source of snapshots, which are pushed and not polled.
//!
//! | To read | Use |
//! |---|---|
//! | a running quorum, as it decides | `Observer`, with the feature `client` |
//! | the files of a stopped or damaged node, as of any time | [`LogReader`] |
//! | batches that your own code has got | [`Replay`] |
//!
//! Each publishes into a [`Metadata`](crate::Metadata) what a broker would answer on one listener.

mod brokers;
mod disks;
mod files;
#[cfg(fuzzing)]
pub(crate) mod fuzz;
mod image;
mod log_reader;
mod partitions;
mod renderer;
mod replay;
mod segment;
mod snapshot;

#[cfg(all(feature = "client", not(loom)))]
pub use crate::client::quorum::{Observer, ObserverStats};
pub use log_reader::{LogPoint, LogReader};
pub use replay::Replay;
pub(crate) use snapshot::SnapshotLoader;

use crate::{Error, ErrorKind};

/// Kafka writes none over 8 MiB.
pub(crate) const MAX_BATCH_BYTES: usize = 64 << 20;

#[cold]
pub(crate) fn corrupt(problem: impl ToString) -> Error {
    Error::new(ErrorKind::Corrupt, problem.to_string())
}

/// Says where `error` was found. Reading the same bytes again won't help.
#[cold]
pub(crate) fn located(place: impl std::fmt::Display, error: &Error) -> Error {
    let kind = if error.kind() == ErrorKind::Malformed { ErrorKind::Corrupt } else { error.kind() };
    Error::new(kind, format!("{place}: {error}"))
}
