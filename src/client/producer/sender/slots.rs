//! The I/O thread's state for each queue, by the queue's index.

use std::ops::{Index, IndexMut};

use crate::publish::warm::warm_all;

/// An entry is made before its index is kept anywhere.
pub(super) struct Slots<T>(Vec<Option<Box<T>>>);

impl<T> Slots<T> {
    pub(super) fn new() -> Self {
        Self(Vec::new())
    }

    pub(super) fn get(&self, index: usize) -> Option<&T> {
        self.0.get(index)?.as_deref()
    }

    /// For a loop that will soon come to it.
    pub(super) fn warm(&self, index: Option<usize>) {
        if let Some(entry) = index.and_then(|index| self.get(index)) {
            warm_all(entry);
        }
    }

    pub(super) fn get_or_insert_with(&mut self, index: usize, new: impl FnOnce() -> T) -> &mut T {
        self.0.resize_with(self.0.len().max(index + 1), || None);
        self.0[index].get_or_insert_with(|| Box::new(new()))
    }

    pub(super) fn remove(&mut self, index: usize) -> Option<Box<T>> {
        let removed = self.0.get_mut(index)?.take();
        while self.0.pop_if(|last| last.is_none()).is_some() {}
        if self.0.len() < self.0.capacity() / 4 {
            self.0.shrink_to_fit();
        }
        removed
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.iter_mut().filter_map(Option::as_deref_mut)
    }
}

impl<T> Index<usize> for Slots<T> {
    type Output = T;

    fn index(&self, index: usize) -> &T {
        self.0[index].as_ref().expect("it has been made")
    }
}

impl<T> IndexMut<usize> for Slots<T> {
    fn index_mut(&mut self, index: usize) -> &mut T {
        self.0[index].as_mut().expect("it has been made")
    }
}
