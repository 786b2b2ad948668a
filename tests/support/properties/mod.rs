//! Properties that must hold for any bytes. Seeded tests and the fuzz targets both call them.

mod decoding;
mod events;
mod histories;
mod raw_bytes;

pub use decoding::decodes_as_kafka_protocol_does;
pub use histories::history_matches_the_reference;
pub use raw_bytes::{connection_survives, response_survives};
