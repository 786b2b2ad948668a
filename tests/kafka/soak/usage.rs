//! The memory, threads and file descriptors of this whole process, on Linux with glibc.

use std::time::Duration;
use std::{env, fs, thread};

/// By default glibc counts each thread's cache as in use, and new threads go round many arenas, which each fragment.
/// Both grow slowly without any leak.
const TUNABLES: &str = "glibc.malloc.tcache_count=0:glibc.malloc.arena_max=1";

/// From glibc, so that what zstd and the TLS library allocate in C counts too.
fn heap_bytes() -> usize {
    // SAFETY: it takes nothing, and locks what it reads.
    let info = unsafe { libc::mallinfo2() };
    info.uordblks + info.hblkhd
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
        assert_eq!(env::var("GLIBC_TUNABLES").unwrap_or_default(), TUNABLES, "set GLIBC_TUNABLES");
        let heaps = (0..500).map(|_| {
            thread::sleep(Duration::from_millis(10));
            heap_bytes()
        });
        let heap_kib = heaps.min().unwrap() / 1024;
        // SAFETY: it only gives free pages back.
        unsafe { libc::malloc_trim(0) };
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
