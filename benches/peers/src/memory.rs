//! The heap that a loaded cache keeps, as asked of the allocator.

use std::alloc::{GlobalAlloc, Layout};
use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering::Relaxed};

use mimalloc::MiMalloc;

use crate::contenders::{Contender, for_each_contender};
use crate::results::{Measure, Results};
use crate::workloads::{Workload, Workloads};

/// Relaxed: only the measuring thread's own allocations must be exact.
static IS_METERING: AtomicBool = AtomicBool::new(false);
static LIVE_BYTES: AtomicIsize = AtomicIsize::new(0);

/// mimalloc. It counts only on demand, so as not to slow the contenders that allocate much.
pub struct Metered;

#[inline]
fn meter(bytes: isize) {
    if IS_METERING.load(Relaxed) {
        LIVE_BYTES.fetch_add(bytes, Relaxed);
    }
}

// SAFETY: every call goes to mimalloc unchanged, with the caller's promises.
unsafe impl GlobalAlloc for Metered {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        meter(layout.size() as isize);
        // SAFETY: as above.
        unsafe { MiMalloc.alloc(layout) }
    }

    #[inline]
    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        meter(-(layout.size() as isize));
        // SAFETY: as above.
        unsafe { MiMalloc.dealloc(pointer, layout) }
    }

    #[inline]
    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        meter(size as isize - layout.size() as isize);
        // SAFETY: as above.
        unsafe { MiMalloc.realloc(pointer, layout, size) }
    }
}

fn measure<C: Contender>(
    measure: Measure,
    workloads: &Workloads,
    workload: &Workload,
    results: &mut Results,
) {
    LIVE_BYTES.store(0, Relaxed);
    IS_METERING.store(true, Relaxed);
    let contender = C::loaded(workloads, workload);
    IS_METERING.store(false, Relaxed);
    results.add(measure, C::WHO, LIVE_BYTES.load(Relaxed) as f64 / workload.partitions as f64);
    drop(contender);
}

pub fn run(workloads: &Workloads, results: &mut Results) {
    let Workloads { medium, degraded, large, .. } = workloads;
    for (what, workload) in
        [(Measure::MemoryHealthy, medium), (Measure::MemoryDegraded, degraded), (Measure::MemoryLarge, large)]
    {
        for_each_contender!(measure(what, workloads, workload, results));
    }
}
