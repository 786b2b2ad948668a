//! A hint to the processor, which needs `unsafe` only because of how it is declared.

/// Starts loading the cache line at `address`, without waiting for it.
#[inline(always)]
pub(crate) fn warm(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch accesses no memory, whatever the address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
