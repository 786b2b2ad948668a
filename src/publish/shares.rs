//! As `Arc`, but whoever makes the value hands out shares of it with no atomic operation. It starts with a large
//! count, and gives back what it hasn't handed out. For a consumed record, that saves a tenth of the cost.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::NonNull;

use crate::sync::atomic::{AtomicUsize, Ordering};

const STOCK: usize = usize::MAX / 4;
/// Only shares that are leaked can bring the count here. It must never wrap.
const MOST_SHARES: usize = usize::MAX / 2;

struct Inner<T> {
    /// The shares that exist, and those that the issuer has left.
    count: AtomicUsize,
    value: T,
}

pub(crate) struct Share<T>(NonNull<Inner<T>>, PhantomData<Inner<T>>);

// SAFETY: as for `Arc`, any thread with a share may read the value, and any may drop it.
unsafe impl<T: Send + Sync> Send for Share<T> {}
// SAFETY: a reference to a share gives a share, and no more.
unsafe impl<T: Send + Sync> Sync for Share<T> {}

impl<T> Share<T> {
    #[inline(always)]
    fn inner(&self) -> &Inner<T> {
        // SAFETY: this share is in the count, so the allocation lives, and nobody has a `&mut` to it.
        unsafe { self.0.as_ref() }
    }

    /// # Safety
    /// The caller must own that much of the count, and not use this share again.
    #[inline(always)]
    unsafe fn release(&self, count: usize) {
        // AcqRel: each holder's reads come before the last holder's drop of the value.
        if self.inner().count.fetch_sub(count, Ordering::AcqRel) == count {
            // SAFETY: the pointer came from a box, and the count says that nobody else has it.
            drop(unsafe { Box::from_raw(self.0.as_ptr()) });
        }
    }
}

impl<T> Deref for Share<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.inner().value
    }
}

impl<T> Clone for Share<T> {
    fn clone(&self) -> Self {
        // Relaxed: this share keeps the value alive meanwhile.
        if self.inner().count.fetch_add(1, Ordering::Relaxed) > MOST_SHARES {
            std::process::abort();
        }
        Self(self.0, PhantomData)
    }
}

impl<T> Drop for Share<T> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: a share is one of the count, and this one ends here.
        unsafe { self.release(1) }
    }
}

pub(crate) struct Issuer<T> {
    own: ManuallyDrop<Share<T>>,
    /// Its part of the count, which is at least 1.
    left: usize,
}

impl<T> Issuer<T> {
    pub(crate) fn new(value: T) -> Self {
        let inner = Box::leak(Box::new(Inner { count: AtomicUsize::new(STOCK), value }));
        Self { own: ManuallyDrop::new(Share(inner.into(), PhantomData)), left: STOCK }
    }

    #[inline(always)]
    pub(crate) fn issue(&mut self) -> Share<T> {
        if self.left == 1 {
            return Share::clone(&self.own);
        }
        self.left -= 1;
        Share(self.own.0, PhantomData)
    }
}

impl<T> Deref for Issuer<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.own
    }
}

impl<T> Drop for Issuer<T> {
    fn drop(&mut self) {
        // SAFETY: `left` is its part of the count, and `own` has no drop of its own.
        unsafe { self.own.release(self.left) }
    }
}
