//! The primitives that threads share, so that one switch puts the shipped code under loom.

pub(crate) use arc_swap::ArcSwap;
pub(crate) use dashmap::DashMap;
pub(crate) use std::sync::{Arc, MutexGuard, atomic};

use std::sync::{Mutex as PoisoningMutex, PoisonError};

/// A mutex without poisoning: one panic must not take every other caller down with it.
#[derive(Debug, Default)]
pub(crate) struct Mutex<T>(PoisoningMutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(PoisoningMutex::new(value))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
