//! The count of the memory that fetched responses take. The fetcher keeps that and its reservations within the limit.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Waker;

/// A response's bytes, which count against the prefetch limit until this is dropped.
pub(super) struct Held {
    bytes: usize,
    prefetch: Arc<Prefetch>,
}

pub(super) struct Prefetch {
    /// Relaxed throughout: it guards no data, and the waker orders it.
    used: AtomicUsize,
    fetcher: Waker,
}

impl Prefetch {
    pub(super) fn new(fetcher: Waker) -> Arc<Self> {
        Arc::new(Self { used: AtomicUsize::new(0), fetcher })
    }

    pub(super) fn used(&self) -> usize {
        self.used.load(Ordering::Relaxed)
    }

    pub(super) fn hold(self: &Arc<Self>, bytes: usize) -> Held {
        self.used.fetch_add(bytes, Ordering::Relaxed);
        Held { bytes, prefetch: self.clone() }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.prefetch.used.fetch_sub(self.bytes, Ordering::Relaxed);
        self.prefetch.fetcher.wake_by_ref();
    }
}
