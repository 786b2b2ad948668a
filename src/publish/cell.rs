//! A pointer to one value that threads read under an epoch guard, without a reference count.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::sync::Arc;
use std::{mem, ptr};

use crossbeam_epoch::Guard;

use super::epoch::{Groups, pin};
use crate::sync;
use crate::sync::atomic::{AtomicPtr, Ordering};

/// Holds null, or one count of an `Arc<T>` as given by `Arc::into_raw`.
pub(crate) struct Cell<T> {
    pointer: AtomicPtr<T>,
    /// Makes the cell `Send` and `Sync` only if the `Arc` is.
    owns: PhantomData<Arc<T>>,
}

impl<T: Send + Sync + 'static> Cell<T> {
    pub(crate) fn empty() -> Self {
        Self { pointer: AtomicPtr::new(ptr::null_mut()), owns: PhantomData }
    }

    /// Lock-free, not wait-free: every 128th `pin` of a thread does the collector's housekeeping.
    #[inline(always)]
    pub(crate) fn read<R>(&self, read: impl FnOnce(Option<&T>) -> R) -> R {
        let guard = pin();
        // SAFETY: the guard comes from `pin`.
        read(unsafe { self.get(&guard) })
    }

    /// # Safety
    /// `guard` must come from `pin`, or nothing that this cell held may be reclaimed meanwhile.
    #[inline]
    pub(crate) unsafe fn get<'a>(&'a self, _guard: &'a Guard) -> Option<&'a T> {
        // Acquire: pairs with the swap in `store`, so the value is seen whole.
        let pointer = self.pointer.load(Ordering::Acquire);
        // SAFETY: a count keeps the value alive. The cell holds it, and is borrowed; or `store` has
        // moved it to a `RetiredCells`, which keeps it until every guard from before then is gone.
        unsafe { pointer.as_ref() }
    }

    pub(crate) fn store(&self, value: Option<Arc<T>>, retired: &mut RetiredCells<T>) {
        let new = value.map_or(ptr::null(), Arc::into_raw).cast_mut();
        // Release: pairs with the load in `get`. Acquire: the old value may be another writer's.
        let old = self.pointer.swap(new, Ordering::AcqRel);
        if !old.is_null() {
            // SAFETY: it came from `into_raw` above, and the swap handed its count to this call alone.
            retired.unsealed.push(unsafe { Arc::from_raw(old) });
        }
    }
}

impl<T> Drop for Cell<T> {
    fn drop(&mut self) {
        // Relaxed: `&mut self` shows that all other access is over.
        let pointer = self.pointer.load(Ordering::Relaxed);
        if !pointer.is_null() {
            // SAFETY: the cell owns this count, and each reference that `get` gave borrowed the cell.
            drop(unsafe { Arc::from_raw(pointer) });
        }
    }
}

/// Values that were taken out of cells, and that a pinned thread may still be reading.
///
/// A collector runs deferred calls on whichever thread pins, readers included. So only a token
/// is deferred, and the writer frees the values once it is the token's last owner.
pub(crate) struct RetiredCells<T: Send + Sync + 'static> {
    unsealed: Vec<Arc<T>>,
    /// Oldest first.
    sealed: VecDeque<Sealed<T>>,
}

struct Sealed<T> {
    token: sync::Arc<()>,
    /// Those that were given a clone of the token.
    groups: Groups,
    _values: Vec<Arc<T>>,
}

impl<T: Send + Sync + 'static> RetiredCells<T> {
    pub(crate) fn new() -> Self {
        Self { unsealed: Vec::new(), sealed: VecDeque::new() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.unsealed.is_empty() && self.sealed.is_empty()
    }

    pub(crate) fn take_from(&mut self, other: &mut Self) {
        self.unsealed.append(&mut other.unsealed);
        self.sealed.append(&mut other.sealed);
    }

    /// Frees what no thread can be reading. A value usually goes on the third call, and on the first
    /// if no thread reads cells.
    pub(crate) fn reclaim(&mut self) {
        let mut visited = Groups::default();
        if !self.unsealed.is_empty() {
            let token = sync::Arc::new(());
            visited = Groups::in_use();
            visited.defer(&token);
            self.sealed.push_back(Sealed { token, groups: visited, _values: mem::take(&mut self.unsealed) });
        }
        // The later ones wait for the oldest, so its collectors are the ones to urge on.
        if let Some(oldest) = self.sealed.front() {
            oldest.groups.without(visited).collect();
        }
        // `get_mut` acquires what the token's other owners released, so the readers' accesses come first.
        while self.sealed.front_mut().is_some_and(|oldest| sync::Arc::get_mut(&mut oldest.token).is_some()) {
            self.sealed.pop_front();
        }
    }
}

impl<T: Send + Sync + 'static> Drop for RetiredCells<T> {
    fn drop(&mut self) {
        // With the writer gone, only the collectors can tell when these are safe to free.
        if !self.is_empty() {
            let values = sync::Arc::new((mem::take(&mut self.unsealed), mem::take(&mut self.sealed)));
            let groups = Groups::in_use();
            groups.defer(&values);
            // A collector whose threads end is visited by nobody. Unless one is pinned now, this frees them.
            groups.collect();
            groups.collect();
        }
    }
}
