//! An allocator that counts for each thread, and tells on which thread a watched object is freed.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub allocations: usize,
    pub frees: usize,
    /// Allocated less freed.
    pub live_bytes: isize,
    pub peak_bytes: isize,
    pub watched_frees: usize,
}

thread_local! {
    static COUNTS: Cell<Counts> =
        const { Cell::new(Counts { allocations: 0, frees: 0, live_bytes: 0, peak_bytes: 0, watched_frees: 0 }) };
}

static WATCHED: [AtomicUsize; 64] = [const { AtomicUsize::new(0) }; 64];
static WATCHED_COUNT: AtomicUsize = AtomicUsize::new(0);

/// What this thread allocates and frees during `work`.
pub fn count<T>(work: impl FnOnce() -> T) -> (T, Counts) {
    COUNTS.set(Counts::default());
    (work(), COUNTS.get())
}

/// This thread's counts since `count` began.
pub fn so_far() -> Counts {
    COUNTS.get()
}

/// Counts the freeing of the block that holds `object`. False if too many are watched already.
pub fn watch<T>(object: &T) -> bool {
    let address = std::ptr::from_ref(object).addr();
    let is_watched = WATCHED.iter().any(|slot| slot.compare_exchange(0, address, SeqCst, SeqCst).is_ok());
    WATCHED_COUNT.fetch_add(is_watched.into(), SeqCst);
    is_watched
}

pub struct Counting;

// SAFETY: every call goes to `System` unchanged, and the bookkeeping allocates nothing.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        COUNTS.with(|counts| {
            let mut now = counts.get();
            now.allocations += 1;
            now.live_bytes += layout.size() as isize;
            now.peak_bytes = now.peak_bytes.max(now.live_bytes);
            counts.set(now);
        });
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        let block = pointer.addr()..pointer.addr() + layout.size();
        let slots = if WATCHED_COUNT.load(SeqCst) > 0 { &WATCHED[..] } else { &[] };
        let watched = slots
            .iter()
            .filter(|slot| block.contains(&slot.load(SeqCst)))
            .map(|slot| slot.store(0, SeqCst))
            .count();
        WATCHED_COUNT.fetch_sub(watched, SeqCst);
        COUNTS.with(|counts| {
            let mut now = counts.get();
            now.frees += 1;
            now.live_bytes -= layout.size() as isize;
            now.watched_frees += watched;
            counts.set(now);
        });
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}
