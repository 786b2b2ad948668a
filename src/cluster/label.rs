//! What stays the same across all the rebuilds of one topic.

use std::sync::Arc;

use crate::sync::atomic::{AtomicBool, Ordering};

/// A topic's name, slot and used flag. Its address identifies it within the process.
#[derive(Debug)]
pub(crate) struct Label {
    name: Box<str>,
    slot: u32,
    /// Relaxed throughout: it guards no data, and a mark that a sweep misses only costs a refetch.
    used: AtomicBool,
}

impl Label {
    pub(crate) fn new(name: &str, slot: u32) -> Arc<Self> {
        Arc::new(Self { name: name.into(), slot, used: AtomicBool::new(false) })
    }

    #[inline]
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    #[inline]
    pub(crate) fn slot(&self) -> u32 {
        self.slot
    }

    /// Reads first, so that busy readers keep sharing the cache line.
    #[inline]
    pub(crate) fn mark_used(&self) {
        if !self.is_used() {
            self.used.store(true, Ordering::Relaxed);
        }
    }

    #[inline]
    pub(crate) fn is_used(&self) -> bool {
        self.used.load(Ordering::Relaxed)
    }

    /// Whether the topic was used since the last call.
    pub(crate) fn take_used(&self) -> bool {
        let used = self.is_used();
        if used {
            self.used.store(false, Ordering::Relaxed);
        }
        used
    }
}
