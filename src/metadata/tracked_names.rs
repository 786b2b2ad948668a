//! Tells a lookup that misses whether its name is tracked, wait-free.

use std::sync::OnceLock;

use crate::sync::atomic::{AtomicU64, Ordering};

const EMPTY: u64 = 0;
/// Each level has four times the buckets of the one before, so these hold billions of names.
const LEVELS: usize = 16;

type Bucket = [AtomicU64; 8];

/// A multiset of names' randomly keyed 64-bit hashes. A hash has one bucket on each level, goes into the first that
/// has room, and never moves. So a reader needs no lock, and nothing is freed under it.
///
/// One thread at a time may change it. Relaxed throughout: a hash guards no data.
pub(super) struct TrackedNames {
    levels: [OnceLock<Box<[Bucket]>>; LEVELS],
    hasher: ahash::RandomState,
}

fn new_level(level: usize) -> Box<[Bucket]> {
    (0..1_usize << (2 * level)).map(|_| std::array::from_fn(|_| AtomicU64::new(EMPTY))).collect()
}

fn find(level: &[Bucket], hash: u64, value: u64) -> Option<&AtomicU64> {
    level[(hash >> 32) as usize & (level.len() - 1)]
        .iter()
        .find(|place| place.load(Ordering::Relaxed) == value)
}

impl TrackedNames {
    pub(super) fn new() -> Self {
        let mut levels: [_; LEVELS] = Default::default();
        levels[0] = new_level(0).into();
        Self { levels, hasher: ahash::RandomState::new() }
    }

    fn hash(&self, name: &str) -> u64 {
        self.hasher.hash_one(name) | 1
    }

    fn place_of(&self, name: &str) -> Option<&AtomicU64> {
        let hash = self.hash(name);
        self.levels.iter().map_while(OnceLock::get).find_map(|level| find(level, hash, hash))
    }

    pub(super) fn contains(&self, name: &str) -> bool {
        self.place_of(name).is_some()
    }

    pub(super) fn insert(&self, name: &str) {
        let hash = self.hash(name);
        let mut levels = (0..LEVELS).map(|level| self.levels[level].get_or_init(|| new_level(level)));
        if let Some(place) = levels.find_map(|level| find(level, hash, EMPTY)) {
            place.store(hash, Ordering::Relaxed);
        }
    }

    pub(super) fn remove(&self, name: &str) {
        if let Some(place) = self.place_of(name) {
            place.store(EMPTY, Ordering::Relaxed);
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_list_and_does_not_grow_as_names_come_and_go() {
        let names = TrackedNames::new();
        let mut counts = [0; 3000];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..100_000 {
            let number = random.usize(..counts.len());
            let name = number.to_string();
            assert_eq!(names.contains(&name), counts[number] > 0);
            // A name is tracked again before the writer has finished removing it.
            if counts[number] < 2 && random.bool() {
                names.insert(&name);
                counts[number] += 1;
            } else if counts[number] > 0 {
                names.remove(&name);
                counts[number] -= 1;
            }
        }
        assert!(names.levels[8].get().is_none());
    }
}
