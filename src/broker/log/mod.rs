//! Partition logs on disk, in Kafka's format.
//!
//! No file stays open between calls, so the number of partitions isn't bound by that of descriptors.

pub(crate) mod changes;
mod checkpoint;
mod compaction;
mod epochs;
mod error;
mod folder;
#[cfg(any(test, fuzzing))]
mod fuzz;
mod index;
mod marker;
mod partition;
mod producers;
mod recovery;
mod retention;
mod segment;
mod settings;
mod stable;
#[cfg(test)]
mod tests;
mod validate;

pub(crate) use error::LogError;
pub(crate) use folder::Logs;
#[cfg(fuzzing)]
pub use fuzz::fuzz_recovery;
pub(crate) use marker::Marker;
pub(crate) use partition::{Log, visit_records};
use settings::MAX_INFLATED_BYTES;
pub(crate) use settings::{CleanerSettings, LogSettings};
pub(crate) use validate::{Origin, Valid, validate};
