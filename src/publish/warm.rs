//! Hints to the processor, which need `unsafe` only because of how they are declared.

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

/// As [`warm`], for each cache line of a value.
#[cfg(feature = "producer")]
#[inline(always)]
pub(crate) fn warm_all<T: ?Sized>(value: &T) {
    let start = std::ptr::from_ref(value).cast::<u8>();
    (0..size_of_val(value)).step_by(64).for_each(|offset| warm(start.wrapping_add(offset)));
}

/// As [`warm`], and takes the line from other cores.
#[cfg(feature = "producer")]
#[inline(always)]
pub(crate) fn warm_for_writing(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch accesses no memory, whatever the address. Processors that lack this one pass over it.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, preserves_flags, readonly));
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
