//! Record batches (format v2): their header, their records and their compression.

mod batch;
#[cfg(any(feature = "embedded", feature = "producer"))]
#[cfg_attr(not(feature = "producer"), allow(dead_code, reason = "the cleaner has no levels and no workers"))]
mod compressing;
mod decompressing;
mod fault;
mod header;
#[cfg(feature = "consumer")]
mod legacy;
#[cfg(all(feature = "lz4", any(feature = "embedded", feature = "producer")))]
mod lz4;
#[cfg(any(feature = "consumer", feature = "embedded", feature = "kraft"))]
mod reading;
mod record;
#[cfg(feature = "snappy")]
mod snappy;
#[cfg(feature = "producer")]
mod splitting;
#[cfg(any(feature = "embedded", feature = "producer", test))]
mod writing;

#[cfg(any(feature = "embedded", feature = "producer"))]
pub(crate) use compressing::{Codec, Compressor};
pub(crate) use header::BatchHeader;
#[cfg(any(feature = "embedded", feature = "kraft", feature = "producer", test))]
pub(crate) use header::HEADER_BYTES;
#[cfg(feature = "consumer")]
pub(crate) use legacy::upgrade;
#[cfg(any(feature = "consumer", feature = "kraft"))]
pub(crate) use record::Records;
#[cfg(feature = "producer")]
pub(crate) use splitting::split_records;
#[cfg(any(feature = "consumer", feature = "embedded", feature = "kraft"))]
pub(crate) use {batch::Batch, fault::BatchFault, record::RawRecord};
