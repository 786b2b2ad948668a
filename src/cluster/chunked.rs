//! An array whose copies share every chunk that neither has written to.

use std::array;
use std::sync::Arc;

/// Cloning costs one reference count. The first write after it copies the spine and one chunk.
#[derive(Clone)]
pub(super) struct Chunked<T, const CHUNK: usize> {
    spine: Arc<[Arc<[T; CHUNK]>]>,
}

impl<T: Clone + Default, const CHUNK: usize> Chunked<T, CHUNK> {
    pub(super) fn with_capacity(capacity: usize) -> Self {
        let mut array = Self { spine: Arc::new([]) };
        array.reserve(capacity);
        array
    }

    #[inline]
    pub(super) fn capacity(&self) -> usize {
        self.spine.len() * CHUNK
    }

    fn reserve(&mut self, capacity: usize) {
        if capacity > self.capacity() {
            // Growing by a fraction keeps a long run of appends linear.
            let chunks = capacity.div_ceil(CHUNK).max(self.spine.len() + self.spine.len() / 8);
            let empty = Arc::new(array::from_fn(|_| T::default()));
            let mut spine = self.spine.to_vec();
            spine.resize(chunks, empty);
            self.spine = spine.into();
        }
    }

    #[inline]
    pub(super) fn get(&self, index: usize) -> Option<&T> {
        Some(&self.spine.get(index / CHUNK)?[index % CHUNK])
    }

    /// Grows the array if need be.
    pub(super) fn get_mut(&mut self, index: usize) -> &mut T {
        self.reserve(index + 1);
        let chunk = &mut Arc::make_mut(&mut self.spine)[index / CHUNK];
        &mut Arc::make_mut(chunk)[index % CHUNK]
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &T> {
        self.spine.iter().flat_map(|chunk| chunk.iter())
    }

    /// The items of the chunks that `other` doesn't share.
    pub(super) fn unshared<'a>(&'a self, other: &Self) -> impl Iterator<Item = &'a T> {
        let is_shared = |position: usize, chunk| {
            other.spine.get(position).is_some_and(|theirs| Arc::ptr_eq(chunk, theirs))
        };
        self.spine
            .iter()
            .enumerate()
            .filter(move |(position, chunk)| !is_shared(*position, chunk))
            .flat_map(|(_, chunk)| chunk.iter())
    }
}
