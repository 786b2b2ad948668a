//! Partition logs on disk, in Kafka's format.
//!
//! No file stays open between calls, so the number of partitions isn't bound by that of descriptors.

mod checkpoint;
mod epochs;
mod folder;
#[cfg(any(test, fuzzing))]
mod fuzz;
mod index;
mod partition;
mod producers;
mod recovery;
mod segment;
#[cfg(test)]
mod tests;
mod validate;

pub(crate) use folder::Logs;
#[cfg(fuzzing)]
pub use fuzz::fuzz_recovery;
pub(crate) use partition::{Appended, Log, LogError, LogSettings};
pub(crate) use validate::{MAX_INFLATED_BYTES, validate};
