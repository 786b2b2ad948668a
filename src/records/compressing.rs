//! Writes Kafka's four codecs, each behind its own feature.

use bytes::Bytes;

use crate::Compression;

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
