//! The bound on the memory that unsent records take.

use crate::publish::Signal;
use crate::sync::Arc;
use crate::sync::atomic::{AtomicUsize, Ordering};

pub(crate) struct Budget {
    limit: usize,
    /// Relaxed throughout: it guards no data, and the signal orders it for those who wait.
    used: AtomicUsize,
    pub(crate) freed: Signal,
}

/// Memory that counts until this is dropped.
pub(crate) struct Charge {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Budget {
    pub(super) fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, used: AtomicUsize::new(0), freed: Signal::new() })
    }

    pub(crate) fn used(&self) -> usize {
        self.used.load(Ordering::Relaxed)
    }

    /// Wakes the senders that wait for memory. Charges don't do so themselves, so that a whole
    /// response's batches cost one wake-up.
    pub(crate) fn announce(&self) {
        self.freed.notify();
    }
}

impl Charge {
    pub(crate) fn empty(budget: &Arc<Budget>) -> Self {
        Self { budget: budget.clone(), bytes: 0 }
    }

    /// Adds `wanted` bytes if they are free, or else `needed`. With `force`, `needed` is always granted.
    pub(super) fn grow(&mut self, wanted: usize, needed: usize, force: bool) -> Option<usize> {
        let Budget { limit, used, .. } = &*self.budget;
        let mut granted = 0;
        let grant = |used: usize| {
            granted = if used + wanted <= *limit { wanted } else { needed };
            (force || used + granted <= *limit).then_some(used + granted)
        };
        used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, grant).ok()?;
        self.bytes += granted;
        Some(granted)
    }

    /// Moves up to `bytes` into a charge of their own.
    pub(crate) fn split_off(&mut self, bytes: usize) -> Self {
        let bytes = bytes.min(self.bytes);
        self.bytes -= bytes;
        Self { budget: self.budget.clone(), bytes }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}
