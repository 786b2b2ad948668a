//! Writes Kafka's four codecs, each behind its own feature.

use bytes::Bytes;

use crate::{Compression, Config};

/// A compression, at a level.
#[derive(Clone, Copy)]
pub(crate) struct Codec {
    pub(crate) compression: Compression,
    /// `None` is the codec's default.
    #[cfg_attr(not(any(feature = "gzip", feature = "zstd")), expect(dead_code))]
    level: Option<i32>,
}

impl Codec {
    /// Java's key for the codec's level comes before librdkafka's for all codecs.
    pub(crate) fn from_config(config: &Config) -> Result<Self, String> {
        let compression = config.compression_type;
        if !compression.is_built() {
            return Err(compression.feature_is_off());
        }
        let own_level = match compression {
            Compression::Gzip => config.compression_gzip_level.map(|level| level.0),
            Compression::Zstd => config.compression_zstd_level.map(|level| level.0),
            _ => None,
        };
        Ok(Self { compression, level: own_level.or(config.compression_level.map(|level| level.0)) })
    }

    /// `None` if it doesn't compress.
    #[allow(unused_variables, unreachable_code, reason = "only with no codec")]
    pub(crate) fn compress(self, pieces: &[Bytes]) -> Option<Vec<u8>> {
        let joined = || if let [piece] = pieces { piece.clone() } else { Bytes::from(pieces.concat()) };
        let compressed: std::io::Result<Vec<u8>> = match self.compression {
            #[cfg(feature = "gzip")]
            Compression::Gzip => {
                let level = self.level.map(|level| flate2::Compression::new(level.clamp(0, 9) as u32));
                write_all(flate2::write::GzEncoder::new(Vec::new(), level.unwrap_or_default()), pieces)
                    .and_then(|encoder| encoder.finish())
            }
            #[cfg(feature = "snappy")]
            Compression::Snappy => super::snappy::compress(&joined()),
            #[cfg(feature = "lz4")]
            Compression::Lz4 => {
                let frame = lz4_flex::frame::FrameInfo::new().block_size(lz4_flex::frame::BlockSize::Max64KB);
                write_all(lz4_flex::frame::FrameEncoder::with_frame_info(frame, Vec::new()), pieces)
                    .and_then(|encoder| Ok(encoder.finish()?))
            }
            #[cfg(feature = "zstd")]
            Compression::Zstd => {
                // Setting a context up takes longer than compressing a batch.
                thread_local!(static CONTEXT: std::cell::RefCell<zstd::bulk::Compressor<'static>> = Default::default());
                CONTEXT.with_borrow_mut(|context| {
                    context.set_compression_level(self.level.unwrap_or(zstd::DEFAULT_COMPRESSION_LEVEL))?;
                    context.compress(&joined())
                })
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
