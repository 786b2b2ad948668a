//! Writes Kafka's four codecs, each behind its own feature.

use std::io;
use std::time::Duration;

use bytes::Bytes;

use crate::{Compression, Config};

/// A buffer that one large batch has grown beyond this isn't kept.
const MAX_KEPT_BYTES: usize = 2 << 20;

/// A compression, at a level.
#[derive(Clone, Copy)]
pub(crate) struct Codec {
    pub(crate) compression: Compression,
    /// `None` is the codec's default, and LZ4's fast compressor.
    level: Option<i32>,
}

impl Codec {
    #[cfg(feature = "embedded")]
    pub(crate) fn at_default_level(compression: Compression) -> Self {
        Self { compression, level: None }
    }

    /// Java's key for the codec's level comes before librdkafka's for all codecs.
    pub(crate) fn from_config(config: &Config) -> Result<Self, String> {
        let compression = config.compression_type;
        if !compression.is_built() {
            return Err(compression.feature_is_off());
        }
        let common = config.compression_level.map(|level| level.0);
        let level = match compression {
            Compression::Gzip => config.compression_gzip_level.map(|level| level.0).or(common),
            Compression::Zstd => config.compression_zstd_level.map(|level| level.0).or(common),
            Compression::Lz4 => {
                config.slow_lz4_level().map(|(level, _)| level).filter(|_| cfg!(feature = "lz4-levels"))
            }
            _ => None,
        };
        Ok(Self { compression, level })
    }

    /// About how long it takes over so many bytes, within a factor of two or three.
    pub(crate) fn cost(self, bytes: usize) -> Duration {
        let (start_nanos, nanos_per_byte) = match (self.compression, self.level) {
            (Compression::None, _) => (0, 0),
            (Compression::Snappy | Compression::Lz4, None) => (500, 2),
            (Compression::Zstd, None | Some(..=4)) => (4_000, 4),
            (Compression::Zstd | Compression::Lz4, Some(10..)) => (50_000, 200),
            _ => (15_000, 20),
        };
        Duration::from_nanos(start_nanos + nanos_per_byte * bytes as u64)
    }
}

/// Keeps its context and buffers, since setting those up can take longer than compressing a batch.
pub(crate) struct Compressor {
    codec: Codec,
    joined: Vec<u8>,
    /// All of it is initialized, for codecs to write into.
    output: Vec<u8>,
    contexts: Contexts,
}

#[derive(Default)]
struct Contexts {
    #[cfg(feature = "gzip")]
    gzip: Option<flate2::Compress>,
    #[cfg(feature = "lz4")]
    lz4: Option<lz4_flex::block::CompressTable>,
    #[cfg(feature = "snappy")]
    snappy: Option<Box<snap::raw::Encoder>>,
    #[cfg(feature = "zstd")]
    zstd: Option<zstd::bulk::Compressor<'static>>,
}

impl Compressor {
    pub(crate) fn new(codec: Codec) -> Self {
        Self { codec, joined: Vec::new(), output: Vec::new(), contexts: Contexts::default() }
    }

    /// `None` if that makes the bytes no fewer.
    pub(crate) fn compress(&mut self, pieces: &[Bytes]) -> Option<Box<[u8]>> {
        if self.codec.compression == Compression::None {
            return None;
        }
        let input = if let [piece] = pieces {
            &piece[..]
        } else {
            self.joined.clear();
            pieces.iter().for_each(|piece| self.joined.extend_from_slice(piece));
            &self.joined
        };
        // Snappy wants the most: a sixth more, and 32 bytes for each block.
        self.output.resize(self.output.len().max(input.len() + input.len() / 5 + 128), 0);
        let written = self.contexts.compress(self.codec, input, &mut self.output);
        let written =
            written.inspect_err(|error| tracing::warn!(%error, "sending a batch uncompressed")).ok();
        let compressed = written.filter(|len| *len < input.len()).map(|len| self.output[..len].into());
        if self.output.len() > MAX_KEPT_BYTES {
            *self = Self::new(self.codec);
        }
        compressed
    }
}

impl Contexts {
    /// Gives how many bytes it has written.
    #[allow(unused_variables, reason = "only with no codec")]
    fn compress(&mut self, codec: Codec, input: &[u8], output: &mut [u8]) -> io::Result<usize> {
        match codec.compression {
            #[cfg(feature = "gzip")]
            Compression::Gzip => {
                const WINDOW_BITS: u8 = 15;
                let level = codec.level.map(|level| flate2::Compression::new(level.clamp(0, 9) as u32));
                let new = || flate2::Compress::new_gzip(level.unwrap_or_default(), WINDOW_BITS);
                let context = self.gzip.get_or_insert_with(new);
                context.reset();
                match context.compress(input, output, flate2::FlushCompress::Finish)? {
                    flate2::Status::StreamEnd => Ok(context.total_out() as usize),
                    _ => Err(io::ErrorKind::WriteZero.into()),
                }
            }
            #[cfg(feature = "snappy")]
            Compression::Snappy => super::snappy::compress(
                self.snappy.get_or_insert_with(|| snap::raw::Encoder::new().into()),
                input,
                output,
            ),
            #[cfg(feature = "lz4")]
            Compression::Lz4 => {
                super::lz4::compress(self.lz4.get_or_insert_default(), codec.level, input, output)
            }
            #[cfg(feature = "zstd")]
            Compression::Zstd => {
                let context = match &mut self.zstd {
                    Some(context) => context,
                    none => none.insert(zstd::bulk::Compressor::new(
                        codec.level.unwrap_or(zstd::DEFAULT_COMPRESSION_LEVEL),
                    )?),
                };
                context.compress_to_buffer(input, output)
            }
            _ => Err(io::Error::other(codec.compression.feature_is_off())),
        }
    }
}
