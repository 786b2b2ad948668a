//! Record batches (format v2): their header, their records and their compression.

mod batch;
mod compression;
mod record;
#[cfg(feature = "snappy")]
mod snappy;

pub(crate) use batch::{Batch, BatchFault, BatchHeader, HEADER_BYTES};
pub use compression::Compression;
pub(crate) use record::RawRecord;
