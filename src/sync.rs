//! The primitives that threads share, so that one switch puts the shipped code under loom.

use std::sync::PoisonError;

#[cfg(not(all(test, loom)))]
mod chosen {
    pub(crate) use std::sync::{Arc, Mutex, MutexGuard, atomic};
    #[cfg(feature = "producer")]
    pub(crate) use std::sync::{Condvar, mpsc};
    #[cfg(feature = "producer")]
    pub(crate) use std::thread;
    pub(crate) use std::thread_local;

    #[cfg(feature = "producer")]
    pub(crate) use ::thread_local::ThreadLocal;
    pub(crate) use arc_swap::ArcSwap;
    pub(crate) use dashmap::DashMap;
    #[cfg(feature = "producer")]
    pub(crate) use try_lock::{Locked, TryLock};
}

#[cfg(all(test, loom))]
mod chosen {
    pub(crate) use loom::sync::{Arc, Condvar, Mutex, MutexGuard, atomic, mpsc};
    pub(crate) use loom::{thread, thread_local};

    pub(crate) use crate::loom_tests::stand_ins::{ArcSwap, DashMap, Locked, ThreadLocal, TryLock};
}

pub(crate) use chosen::{Arc, ArcSwap, DashMap, MutexGuard, atomic, thread_local};
#[cfg(feature = "producer")]
pub(crate) use chosen::{Condvar, Locked, ThreadLocal, TryLock, mpsc, thread};

/// Keeps a value away from its neighbours' writes. Processors fetch lines of 64 bytes in pairs.
#[cfg(feature = "producer")]
#[repr(align(128))]
pub(crate) struct CacheLine<T>(pub(crate) T);

#[cfg(feature = "producer")]
impl<T> std::ops::Deref for CacheLine<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// A mutex without poisoning: one panic must not take every other caller down with it.
#[derive(Debug, Default)]
pub(crate) struct Mutex<T>(chosen::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(chosen::Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
