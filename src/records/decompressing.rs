//! Reads Kafka's four codecs, each behind its own feature.

use std::borrow::Cow;
use std::io::{self, Read};

use super::fault::BatchFault;
use crate::Compression;

impl Compression {
    pub(super) fn from_id(id: i16) -> Option<Self> {
        Self::ALL.get(id as usize).map(|(_, codec)| *codec)
    }

    pub(super) fn feature_is_off(self) -> String {
        let name = Self::ALL[self as usize].0;
        format!("{name} needs kmeta's cargo feature `{name}`")
    }

    pub(super) fn decompress(self, bytes: &[u8], limit: usize) -> Result<Cow<'_, [u8]>, BatchFault> {
        let inflated = match self {
            Self::None => return Ok(bytes.into()),
            #[cfg(feature = "gzip")]
            Self::Gzip => read_up_to(flate2::bufread::MultiGzDecoder::new(bytes), bytes, limit),
            #[cfg(feature = "snappy")]
            Self::Snappy => super::snappy::decompress(bytes, limit),
            #[cfg(feature = "lz4")]
            Self::Lz4 => read_up_to(lz4_flex::frame::FrameDecoder::new(bytes.chain(NoMore)), bytes, limit),
            #[cfg(feature = "zstd")]
            Self::Zstd => decompress_zstd(bytes, limit),
            #[allow(unreachable_patterns, reason = "only with all four features")]
            _ => Err(io::Error::other(self.feature_is_off())),
        };
        let inflated: Option<Vec<u8>> =
            inflated.map_err(|error| BatchFault::malformed(format!("it can't be decompressed: {error}")))?;
        inflated.map(Cow::Owned).ok_or(BatchFault::Inflates { limit })
    }
}

/// `None` if there is more than `limit`.
#[allow(dead_code, reason = "only with no streaming codec")]
fn read_up_to(decoder: impl Read, compressed: &[u8], limit: usize) -> io::Result<Option<Vec<u8>>> {
    // Most batches shrink by less than this.
    let mut inflated = Vec::with_capacity(compressed.len().saturating_mul(6).min(limit).min(1 << 20));
    decoder.take((limit as u64).saturating_add(1)).read_to_end(&mut inflated)?;
    Ok((inflated.len() <= limit).then_some(inflated))
}

/// Making a context costs a tenth as much as a small batch, so each thread keeps one, unless a large window has made it grow.
#[cfg(feature = "zstd")]
fn decompress_zstd(bytes: &[u8], limit: usize) -> io::Result<Option<Vec<u8>>> {
    use zstd::zstd_safe::DCtx;

    const MOST_KEPT_BYTES: usize = 4 << 20;
    thread_local!(static KEPT: std::cell::Cell<Option<DCtx<'static>>> = const { std::cell::Cell::new(None) });
    let mut context = KEPT.try_with(|kept| kept.take()).ok().flatten().unwrap_or_else(DCtx::create);
    let inflated = read_up_to(zstd::Decoder::with_context(bytes, &mut context), bytes, limit);
    // After anything else, it is in the middle of a frame.
    if matches!(inflated, Ok(Some(_))) && context.sizeof() <= MOST_KEPT_BYTES {
        let _ = KEPT.try_with(|kept| kept.set(Some(context)));
    }
    inflated
}

/// Fails every read. `lz4_flex` takes the end of its input for a frame's end mark, which Java insists on.
#[cfg(feature = "lz4")]
struct NoMore;

#[cfg(feature = "lz4")]
impl Read for NoMore {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::Error::other("the frame is cut off"))
    }
}
