//! crossbeam-epoch's collectors, one for each group of reading threads.
//!
//! Every 128th pin of a thread advances its collector's epoch, which reads a cache line of each other
//! thread there and writes one that all their pins read. With a collector of its own, a thread disturbs no other.

use std::cell::OnceCell;
use std::sync::Arc;

use crossbeam_epoch::{Collector, Guard, LocalHandle};

use crate::sync;
use crate::sync::atomic::{AtomicUsize, Ordering, fence};

/// More threads than this share collectors. The writer visits each that is in use, whenever it frees.
const GROUPS: usize = if cfg!(loom) { 2 } else { 16 };

struct Group {
    collector: Collector,
    readers: Arc<AtomicUsize>,
}

fn new_groups() -> [Group; GROUPS] {
    std::array::from_fn(|_| Group { collector: Collector::new(), readers: Arc::new(AtomicUsize::new(0)) })
}

#[cfg(not(all(test, loom)))]
static ALL: std::sync::LazyLock<[Group; GROUPS]> = std::sync::LazyLock::new(new_groups);
#[cfg(all(test, loom))]
loom::lazy_static! {
    static ref ALL: [Group; GROUPS] = new_groups();
}

/// A reading thread's place in a group.
struct Membership {
    handle: LocalHandle,
    readers: Arc<AtomicUsize>,
}

impl Membership {
    fn new() -> Self {
        // Relaxed: it only spreads the threads.
        let group = (0..GROUPS).min_by_key(|group| ALL[*group].readers.load(Ordering::Relaxed)).unwrap_or(0);
        ALL[group].readers.fetch_add(1, Ordering::Relaxed);
        // Pairs with the fence in `Groups::in_use`: either the writer counts us, or we see what it has stored.
        fence(Ordering::SeqCst);
        Self { handle: ALL[group].collector.register(), readers: ALL[group].readers.clone() }
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        // Release: pairs with the load in `Groups::in_use`, so this thread's reads come before any freeing.
        self.readers.fetch_sub(1, Ordering::Release);
    }
}

/// One value, since loom drops a thread's several in no fixed order.
#[derive(Default)]
struct Handles {
    membership: OnceCell<Membership>,
    /// For a thread that frees. They count as no readers.
    visitors: [OnceCell<LocalHandle>; GROUPS],
}

sync::thread_local! {
    static HANDLES: Handles = Handles::default();
}

/// Keeps all that this thread then reads from a cell.
#[inline(always)]
pub(crate) fn pin() -> Guard {
    let guard = HANDLES.try_with(|handles| handles.membership.get_or_init(Membership::new).handle.pin());
    // It fails only while the thread is ending.
    guard.unwrap_or_else(|_| pin_while_ending())
}

/// Nothing can say when this guard ends, so the first group counts as in use from then on.
#[cold]
fn pin_while_ending() -> Guard {
    ALL[0].readers.fetch_or(1 << (usize::BITS - 1), Ordering::Relaxed);
    // As in `Membership::new`.
    fence(Ordering::SeqCst);
    ALL[0].collector.register().pin()
}

/// A set of groups.
#[derive(Clone, Copy, Default)]
pub(crate) struct Groups(u32);

impl Groups {
    #[cfg(all(test, loom))]
    pub(crate) const ALL: Self = Self((1 << GROUPS) - 1);

    /// Those with a thread that may have read what was taken out of a cell before this call.
    pub(crate) fn in_use() -> Self {
        // Pairs with the fence in `Membership::new`.
        fence(Ordering::SeqCst);
        // Acquire: pairs with the drop of a `Membership`.
        let is_in_use = |group: &usize| ALL[*group].readers.load(Ordering::Acquire) > 0;
        Self((0..GROUPS).filter(is_in_use).fold(0, |set, group| set | 1 << group))
    }

    /// Has each collector keep a clone of `kept` until no thread that is pinned there now still is.
    pub(crate) fn defer<T: Clone + Send + 'static>(self, kept: &T) {
        self.visit(|guard| {
            let clone = kept.clone();
            guard.defer(move || drop(clone));
            // Without a flush it would wait in this thread's bag until 63 more had joined it.
            guard.flush();
        });
    }

    /// Has each collector drop what it can. What was deferred usually goes with the second call.
    pub(crate) fn collect(self) {
        self.visit(Guard::flush);
    }

    pub(crate) fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    fn visit(self, work: impl Fn(&Guard)) {
        for group in (0..GROUPS).filter(|group| self.0 & 1 << group != 0) {
            let register = || ALL[group].collector.register();
            let guard = HANDLES.try_with(|handles| handles.visitors[group].get_or_init(register).pin());
            work(&guard.unwrap_or_else(|_| register().pin()));
        }
    }
}
