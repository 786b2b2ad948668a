//! The current snapshot, a thread's cached copy of it, and the snapshots it replaced.

use crate::sync::atomic::{AtomicU64, Ordering};
use crate::sync::{Arc, ArcSwap};

pub(crate) trait Versioned {
    /// Rises with each value that is published.
    fn version(&self) -> u64;
}

/// Aligned so that nothing else that is written shares the cache lines that every lookup reads.
#[repr(align(128))]
pub(crate) struct Published<T> {
    /// The version that is current or about to be.
    pending: AtomicU64,
    current: ArcSwap<T>,
}

impl<T: Versioned> Published<T> {
    pub(crate) fn new(first: Arc<T>) -> Self {
        Self { pending: AtomicU64::new(first.version()), current: ArcSwap::new(first) }
    }

    /// Lends the current value without touching its reference count.
    #[inline(always)]
    pub(crate) fn read<R>(&self, read: impl FnOnce(&T) -> R) -> R {
        read(&self.current.load())
    }

    #[inline]
    pub(crate) fn load(&self) -> Arc<T> {
        self.current.load_full()
    }

    /// Must come before the value of `version` can be loaded. Otherwise a thread could load it, and
    /// then get the old one from its cache.
    pub(crate) fn announce(&self, version: u64) {
        // Relaxed: the Release swap that publishes the value comes after this, and carries it along.
        self.pending.store(version, Ordering::Relaxed);
    }

    pub(crate) fn replace(&self, next: Arc<T>, retired: &mut RetiredSnapshots<T>) {
        retired.0.push(self.current.swap(next));
    }
}

/// One thread's copy of a [`Published`] value.
pub(crate) struct Cached<T> {
    version: u64,
    value: Arc<T>,
}

impl<T: Versioned> Cached<T> {
    pub(crate) fn new(source: &Published<T>) -> Self {
        let value = source.load();
        Self { version: value.version(), value }
    }

    /// The current value. While nothing changes, this is one load and one comparison.
    #[inline]
    pub(crate) fn get(&mut self, source: &Published<T>) -> &T {
        // Relaxed: it only says whether to reload, and the reload synchronizes by itself.
        if source.pending.load(Ordering::Relaxed) > self.version {
            self.reload(source);
        }
        &self.value
    }

    /// If the writer is halfway, this gets the old value again and the next call retries: no waiting.
    #[cold]
    fn reload(&mut self, source: &Published<T>) {
        *self = Self::new(source);
    }
}

/// Replaced snapshots. The writer holds each until it is the last owner, so no reader ever is.
pub(crate) struct RetiredSnapshots<T>(Vec<Arc<T>>);

impl<T> RetiredSnapshots<T> {
    pub(crate) fn new() -> Self {
        Self(Vec::new())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn take_from(&mut self, other: &mut Self) {
        self.0.append(&mut other.0);
    }

    pub(crate) fn reclaim(&mut self) {
        // `swap` turned every borrower into an owner, and only an owner can make another.
        self.0.retain(|snapshot| Arc::strong_count(snapshot) > 1);
    }
}
