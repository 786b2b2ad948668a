//! Record batches (format v2): their header, their records and their compression.

mod batch;
mod compression;
mod record;
#[cfg(feature = "snappy")]
mod snappy;
#[cfg(feature = "producer")]
mod writing;

pub(crate) use batch::{Batch, BatchFault, BatchHeader, HEADER_BYTES};
pub(crate) use record::RawRecord;
#[cfg(feature = "consumer")]
pub(crate) use record::Records;
#[cfg(feature = "producer")]
pub(crate) use writing::split_records;
