//! Recognises a topic's bytes in a later response, without keeping them.

use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroU32;
use std::sync::LazyLock;

use twox_hash::XxHash3_128;

static SEED: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(0));

/// The length and a randomly seeded 128-bit hash of a topic's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Fingerprint {
    len: NonZeroU32,
    hash: [u8; 16],
}

impl Fingerprint {
    /// The same bytes mean something else in another version, so that is part of the seed.
    pub(super) fn of(bytes: &[u8], version: i16) -> Self {
        let hash = XxHash3_128::oneshot_with_seed(*SEED ^ version as u64, bytes);
        Self { len: NonZeroU32::new(bytes.len() as u32).unwrap_or(NonZeroU32::MAX), hash: hash.to_le_bytes() }
    }

    pub(super) fn len(self) -> usize {
        self.len.get() as usize
    }
}
