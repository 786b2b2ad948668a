//! What a producer does to a batch: compressing, sealing and splitting it.

use bytes::Bytes;

use super::batch::{CHECKED_FROM, MAGIC_AT};
use super::record::Records;
use super::{BatchHeader, HEADER_BYTES, RawRecord};
use crate::Compression;
use crate::wire::varint::{put_field, put_varint};

impl BatchHeader {
    /// Its bytes, with the checksum of a batch that has this payload.
    pub(crate) fn sealed_over(&self, payload: &[Bytes]) -> [u8; HEADER_BYTES] {
        let mut bytes = [0; HEADER_BYTES];
        self.write(&mut bytes);
        let crc = payload
            .iter()
            .fold(crc32c::crc32c(&bytes[CHECKED_FROM..]), |crc, piece| crc32c::crc32c_append(crc, piece));
        bytes[MAGIC_AT + 1..CHECKED_FROM].copy_from_slice(&crc.to_be_bytes());
        bytes
    }
}

impl Compression {
    pub(crate) fn check_available(self) -> Result<(), String> {
        let is_built = [
            true,
            cfg!(feature = "gzip"),
            cfg!(feature = "snappy"),
            cfg!(feature = "lz4"),
            cfg!(feature = "zstd"),
        ];
        if is_built[self as usize] { Ok(()) } else { Err(self.feature_is_off()) }
    }

    /// `None` if it doesn't compress.
    #[allow(unused_variables, unreachable_code, reason = "only with no codec")]
    pub(crate) fn compress(self, pieces: &[Bytes]) -> Option<Vec<u8>> {
        let joined = || if let [piece] = pieces { piece.clone() } else { Bytes::from(pieces.concat()) };
        let compressed: std::io::Result<Vec<u8>> = match self {
            #[cfg(feature = "gzip")]
            Self::Gzip => {
                write_all(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default()), pieces)
                    .and_then(|encoder| encoder.finish())
            }
            #[cfg(feature = "snappy")]
            Self::Snappy => super::snappy::compress(&joined()),
            #[cfg(feature = "lz4")]
            Self::Lz4 => {
                let frame = lz4_flex::frame::FrameInfo::new().block_size(lz4_flex::frame::BlockSize::Max64KB);
                write_all(lz4_flex::frame::FrameEncoder::with_frame_info(frame, Vec::new()), pieces)
                    .and_then(|encoder| Ok(encoder.finish()?))
            }
            #[cfg(feature = "zstd")]
            Self::Zstd => {
                // Setting a context up takes longer than compressing a batch.
                thread_local!(static CONTEXT: std::cell::RefCell<zstd::bulk::Compressor<'static>> = Default::default());
                CONTEXT.with_borrow_mut(|context| context.compress(&joined()))
            }
            _ => return None,
        };
        compressed.inspect_err(|error| tracing::warn!(%error, "sending a batch uncompressed")).ok()
    }
}

#[cfg(any(feature = "gzip", feature = "lz4"))]
fn write_all<W: std::io::Write>(mut encoder: W, pieces: &[Bytes]) -> std::io::Result<W> {
    pieces.iter().try_for_each(|piece| encoder.write_all(piece)).map(|()| encoder)
}

/// The plain payload and the greatest timestamp of each half; the first has `count / 2` records.
/// Both keep the base timestamp. `None` if there is only one record.
pub(crate) fn split_records(header: &BatchHeader, payload: &[u8]) -> Option<[(Vec<u8>, i64); 2]> {
    let plain = header.compression().ok()?.decompress(payload, usize::MAX).ok()?;
    let records: Vec<_> = Records::new(header, &plain).collect::<Result<_, _>>().ok()?;
    let (first, second) = Some(records.split_at(records.len() / 2)).filter(|(first, _)| !first.is_empty())?;
    Some([first, second].map(|half| {
        let mut bytes = Vec::new();
        half.iter().zip(0..).for_each(|(record, index)| {
            rewrite(record, record.timestamp - header.base_timestamp, index, &mut bytes)
        });
        (bytes, half.iter().map(|record| record.timestamp).max().unwrap_or(header.base_timestamp))
    }))
}

fn rewrite(record: &RawRecord<'_>, time_delta: i64, index: i64, out: &mut Vec<u8>) {
    let mut fields = vec![0];
    put_varint(&mut fields, time_delta);
    put_varint(&mut fields, index);
    put_field(&mut fields, record.key);
    put_field(&mut fields, record.value);
    fields.extend_from_slice(record.headers);
    put_field(out, Some(&fields));
}
