//! What waiters watch besides the snapshot, and the signal that wakes them.

use crate::Error;
use crate::publish::Signal;
use crate::sync::Mutex;
use crate::sync::atomic::{AtomicBool, AtomicU64, Ordering};

pub(super) struct Progress {
    pub(super) signal: Signal,
    closed: AtomicBool,
    /// The last `refresh` ticket whose fetch has been published.
    served: AtomicU64,
    failures: Mutex<Failures>,
}

/// Since the last success.
#[derive(Default)]
struct Failures {
    last: Option<Error>,
    /// One that waiting won't cure. It is kept, not handed over, so that every waiter learns of it.
    fatal: Option<Error>,
}

impl Progress {
    pub(super) fn new() -> Self {
        Self {
            signal: Signal::new(),
            closed: AtomicBool::new(false),
            served: AtomicU64::new(0),
            failures: Mutex::default(),
        }
    }

    pub(super) fn close(&self) {
        // Release: pairs with `ensure_open`, so a subscriber that finds it closed also finds the last update.
        self.closed.store(true, Ordering::Release);
        self.signal.notify();
    }

    pub(super) fn ensure_open(&self) -> Result<(), Error> {
        // Acquire: pairs with `close`.
        if self.closed.load(Ordering::Acquire) { Err(Error::closed()) } else { Ok(()) }
    }

    /// Call it after publishing the fetch's snapshot, and before notifying.
    pub(super) fn serve(&self, ticket: u64) {
        // Release: pairs with `is_served`, so a reader's cache is known to be stale once `refresh` returns.
        self.served.store(ticket, Ordering::Release);
    }

    pub(super) fn is_served(&self, ticket: u64) -> bool {
        // Acquire: pairs with `serve`.
        self.served.load(Ordering::Acquire) >= ticket
    }

    pub(super) fn clear_failures(&self) {
        *self.failures.lock() = Failures::default();
    }

    pub(super) fn record_failure(&self, error: &Error, is_fatal: bool) {
        let mut failures = self.failures.lock();
        failures.last = Some(error.clone());
        if is_fatal {
            failures.fatal = Some(error.clone());
            drop(failures);
            self.signal.notify();
        } else if error.is_retriable()
            && failures.fatal.as_ref().is_some_and(|fatal| fatal.broker() == error.broker())
        {
            // The broker that gave the verdict now fails in another way, so the verdict is out of date.
            failures.fatal = None;
        }
    }

    pub(super) fn last_failure(&self) -> Option<Error> {
        self.failures.lock().last.clone()
    }

    pub(super) fn fatal_failure(&self) -> Option<Error> {
        self.failures.lock().fatal.clone()
    }
}
