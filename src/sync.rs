//! The primitives that threads share, so that one switch puts the shipped code under loom.

use std::sync::PoisonError;

#[cfg(not(all(test, loom)))]
mod chosen {
    #[cfg(feature = "producer")]
    pub(crate) use std::sync::mpsc;
    pub(crate) use std::sync::{Arc, Mutex, MutexGuard, atomic};
    pub(crate) use std::thread_local;

    #[cfg(feature = "producer")]
    pub(crate) use ::thread_local::ThreadLocal;
    pub(crate) use arc_swap::ArcSwap;
    pub(crate) use dashmap::DashMap;
}

#[cfg(all(test, loom))]
mod chosen {
    pub(crate) use loom::sync::{Arc, Mutex, MutexGuard, atomic, mpsc};
    pub(crate) use loom::thread_local;

    pub(crate) use crate::loom_tests::stand_ins::{ArcSwap, DashMap, ThreadLocal};
}

pub(crate) use chosen::{Arc, ArcSwap, DashMap, MutexGuard, atomic, thread_local};
#[cfg(feature = "producer")]
pub(crate) use chosen::{ThreadLocal, mpsc};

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
