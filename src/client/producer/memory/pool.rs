//! Chunks that are kept for the next batches, so that a steady producer neither allocates them nor faults them in.

use std::collections::BTreeMap;

const MIN_CHUNK_BYTES: usize = 512;

/// A power of two, since few sizes make for many hits. A record that is larger than `wanted` gets a closer fit.
pub(crate) fn chunk_bytes(wanted: usize, needed: usize) -> usize {
    wanted.max(MIN_CHUNK_BYTES).next_power_of_two().max(size_class(needed))
}

/// There are eight from one power of two to the next.
fn size_class(bytes: usize) -> usize {
    bytes.next_multiple_of(bytes.max(MIN_CHUNK_BYTES).next_power_of_two() / 16).max(MIN_CHUNK_BYTES)
}

#[derive(Default)]
pub(super) struct Pool {
    /// By capacity. The last of each is the likeliest to be in a cache.
    chunks: BTreeMap<usize, Vec<Vec<u8>>>,
    bytes: usize,
    /// The least that it has held since the last trim.
    unneeded_bytes: usize,
}

impl Pool {
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn take(&mut self, capacity: usize) -> Option<Vec<u8>> {
        let chunk = self.chunks.get_mut(&capacity)?.pop()?;
        self.bytes -= capacity;
        self.unneeded_bytes = self.unneeded_bytes.min(self.bytes);
        Some(chunk)
    }

    pub(super) fn put(&mut self, mut chunk: Vec<u8>) {
        let capacity = chunk.capacity();
        if capacity == size_class(capacity) {
            chunk.clear();
            self.bytes += capacity;
            self.chunks.entry(capacity).or_default().push(chunk);
        }
    }

    /// Frees from the size of which it holds the most.
    pub(super) fn shrink_to(&mut self, bytes: usize) {
        while self.bytes > bytes
            && let Some((&capacity, _)) = self.chunks.iter().max_by_key(|(size, all)| *size * all.len())
        {
            while self.bytes > bytes && self.take(capacity).is_some() {}
        }
    }

    /// Frees as much as nobody has needed since the last call.
    pub(super) fn trim(&mut self) {
        self.shrink_to(self.bytes - self.unneeded_bytes);
        self.chunks.retain(|_, chunks| !chunks.is_empty());
        self.unneeded_bytes = self.bytes;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_chunk_holds_its_record_wastes_little_and_is_kept() {
        for needed in (1..5000).chain([100_000, (1 << 20) + 1]) {
            let capacity = chunk_bytes(0, needed);
            assert!(capacity >= needed && capacity <= MIN_CHUNK_BYTES.max(needed + needed / 8), "{needed}");
            let mut pool = Pool::default();
            pool.put(Vec::with_capacity(capacity));
            assert!(pool.take(capacity).is_some(), "{needed}");
        }
    }

    #[test]
    fn trimming_keeps_what_was_needed_since_the_last_time() {
        let mut pool = Pool::default();
        (0..10).for_each(|_| pool.put(Vec::with_capacity(1024)));
        pool.trim();
        let in_use = [(); 3].map(|()| pool.take(1024).unwrap());
        in_use.into_iter().for_each(|chunk| pool.put(chunk));
        pool.trim();
        assert_eq!(pool.bytes(), 3 * 1024);
        pool.trim();
        assert_eq!(pool.bytes(), 0);
    }
}
