//! A pointer to one value that threads read under an epoch guard, without a reference count.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::sync::Arc;
use std::{mem, ptr};

use crossbeam_epoch::{Guard, LocalHandle};

use crate::sync;
use crate::sync::atomic::{AtomicPtr, Ordering};

sync::thread_local! {
    static PARTICIPANT: LocalHandle = crossbeam_epoch::default_collector().register();
}

/// As `crossbeam_epoch::pin`, which the compiler leaves out of line.
#[inline(always)]
pub(crate) fn pin() -> Guard {
    // It fails only while the thread is ending.
    PARTICIPANT.try_with(LocalHandle::pin).unwrap_or_else(|_| pin_while_ending())
}

#[cold]
fn pin_while_ending() -> Guard {
    crossbeam_epoch::pin()
}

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
        // SAFETY: the guard pins the default collector.
        read(unsafe { self.get(&guard) })
    }

    /// # Safety
    /// `guard` must pin the default collector, or nothing that this cell held may be reclaimed meanwhile.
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
/// The collector runs deferred calls on whichever thread pins, readers included. So only a token
/// is deferred, and the writer frees the values once it is the token's last owner.
pub(crate) struct RetiredCells<T: Send + Sync + 'static> {
    unsealed: Vec<Arc<T>>,
    /// Oldest first.
    sealed: VecDeque<(sync::Arc<()>, Vec<Arc<T>>)>,
}

impl<T: Send + Sync + 'static> RetiredCells<T> {
    pub(crate) fn new() -> Self {
        Self { unsealed: Vec::new(), sealed: VecDeque::new() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.unsealed.is_empty() && self.sealed.is_empty()
    }

    /// Frees what no thread can be reading. A value usually goes on the third call.
    pub(crate) fn reclaim(&mut self) {
        if self.is_empty() {
            return;
        }
        let guard = pin();
        if !self.unsealed.is_empty() {
            let token = sync::Arc::new(());
            let deferred = token.clone();
            guard.defer(move || drop(deferred));
            self.sealed.push_back((token, mem::take(&mut self.unsealed)));
        }
        // Without a flush the token would wait in this thread's bag until 63 more had joined it.
        guard.flush();
        drop(guard);
        // `get_mut` acquires what the token's other owner released, so the readers' accesses come first.
        while self.sealed.front_mut().is_some_and(|(token, _)| sync::Arc::get_mut(token).is_some()) {
            self.sealed.pop_front();
        }
    }
}

impl<T: Send + Sync + 'static> Drop for RetiredCells<T> {
    fn drop(&mut self) {
        // With the writer gone, only the collector can tell when these are safe to free.
        if !self.is_empty() {
            let values = (mem::take(&mut self.unsealed), mem::take(&mut self.sealed));
            let guard = pin();
            guard.defer(move || drop(values));
            guard.flush();
        }
    }
}
