//! A topic name in a form that is hashed and compared without a loop or a call.

use std::hash::{BuildHasher, Hasher};

/// Up to this length, a name's two ends cover all of it.
const COVERED_BYTES: usize = 32;

/// A name's length, and its first and last bytes, which may overlap.
#[derive(Clone, Copy)]
pub(crate) struct NameKey {
    ends: [u64; 4],
    len: usize,
}

impl NameKey {
    #[inline(always)]
    pub(crate) fn of(name: &str) -> Self {
        let bytes = name.as_bytes();
        let ends = if let (Some(head), Some(tail)) = (bytes.first_chunk(), bytes.last_chunk()) {
            let (head, tail) = (u128::from_le_bytes(*head), u128::from_le_bytes(*tail));
            [head as u64, (head >> 64) as u64, tail as u64, (tail >> 64) as u64]
        } else if let (Some(head), Some(tail)) = (bytes.first_chunk(), bytes.last_chunk()) {
            [u64::from_le_bytes(*head), u64::from_le_bytes(*tail), 0, 0]
        } else if let (Some(head), Some(tail)) = (bytes.first_chunk(), bytes.last_chunk()) {
            [u32::from_le_bytes(*head).into(), u32::from_le_bytes(*tail).into(), 0, 0]
        } else {
            [bytes.iter().fold(0, |word, byte| (word << 8) | u64::from(*byte)), 0, 0, 0]
        };
        Self { ends, len: bytes.len() }
    }

    /// Whether equal keys mean equal names.
    #[inline(always)]
    pub(super) fn covers_name(&self) -> bool {
        self.len <= COVERED_BYTES
    }

    /// One branch for all five words.
    #[inline(always)]
    pub(super) fn equals(&self, other: &Self) -> bool {
        let difference = |word: usize| self.ends[word] ^ other.ends[word];
        difference(0) | difference(1) | difference(2) | difference(3) | (self.len ^ other.len) as u64 == 0
    }

    /// `name` must be the one that this key is of.
    #[inline(always)]
    pub(super) fn hash(&self, name: &str, seeds: &Seeds) -> u32 {
        if !self.covers_name() {
            return hash_long(name, seeds);
        }
        // Both multiplications run at once. A general hasher has three in a row, which a lookup must wait for.
        let fold = |word: usize| {
            let product = u128::from(self.ends[word] ^ seeds.0[word])
                * u128::from(self.ends[word + 1] ^ seeds.0[word + 1]);
            product as u64 ^ (product >> 64) as u64
        };
        let both = fold(0) ^ fold(2);
        (both ^ both >> 32) as u32 ^ self.len as u32
    }
}

/// Random, so that no set of names collides in every process.
#[derive(Clone)]
pub(super) struct Seeds([u64; 4]);

impl Seeds {
    pub(super) fn new() -> Self {
        let random = ahash::RandomState::new();
        Self([0, 1, 2, 3].map(|number| random.hash_one(number)))
    }
}

#[inline(never)]
fn hash_long(name: &str, &Seeds([a, b, c, d]): &Seeds) -> u32 {
    let mut hasher = ahash::RandomState::with_seeds(a, b, c, d).build_hasher();
    hasher.write(name.as_bytes());
    hasher.finish() as u32
}
