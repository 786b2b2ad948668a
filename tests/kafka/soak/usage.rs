//! The memory, threads and file descriptors of this whole process, on Linux.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;
use std::{fs, thread};

static HEAP_BYTES: AtomicUsize = AtomicUsize::new(0);

#[global_allocator]
static ALLOCATOR: Metered = Metered;

struct Metered;

// SAFETY: every call goes to `System` unchanged.
unsafe impl GlobalAlloc for Metered {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HEAP_BYTES.fetch_add(layout.size(), SeqCst);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HEAP_BYTES.fetch_sub(layout.size(), SeqCst);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// What the process holds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// Allocated and not freed.
    pub heap_kib: usize,
    pub resident_kib: usize,
    pub threads: usize,
    pub descriptors: usize,
}

impl Usage {
    /// Takes five seconds, to find the heap at a moment with few records under way.
    pub fn measure() -> Self {
        let heap_bytes = (0..500).map(|_| {
            thread::sleep(Duration::from_millis(10));
            HEAP_BYTES.load(SeqCst)
        });
        let heap_kib = heap_bytes.min().unwrap() / 1024;
        let status = fs::read_to_string("/proc/self/status").unwrap();
        let kib = |field| -> usize {
            let value = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
            value.trim_end_matches("kB").trim().parse().unwrap()
        };
        let entries = |folder| fs::read_dir(folder).unwrap().count();
        Self {
            heap_kib,
            // Not the pages of files: the kernel drops those as they cool, which would hide a leak.
            resident_kib: kib("RssAnon:") + kib("VmSwap:"),
            threads: entries("/proc/self/task"),
            descriptors: entries("/proc/self/fd"),
        }
    }

    pub fn peak(samples: &[Self]) -> Self {
        samples.iter().fold(Self::default(), |peak, sample| Self {
            heap_kib: peak.heap_kib.max(sample.heap_kib),
            resident_kib: peak.resident_kib.max(sample.resident_kib),
            threads: peak.threads.max(sample.threads),
            descriptors: peak.descriptors.max(sample.descriptors),
        })
    }
}
