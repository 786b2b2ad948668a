//! Where the handles and the I/O thread meet over transactions.
//!
//! | From | To | By |
//! |---|---|---|
//! | `Uninitialized` | `Initializing` | `init` or `begin` |
//! | `Initializing` | `Ready`, or `Uninitialized` if it is denied | the I/O thread |
//! | `Ready` | `Open` | `begin` |
//! | `Open` | `Committing` or `Aborting` | whatever consumes the `Transaction`, or `close` |
//! | `Committing`, `Aborting` | `Ready`, or `Initializing` for a new epoch | the I/O thread |
//! | any | `Finished` | the I/O thread, as it ends |
//!
//! A `Transaction` is borrowed by its sends and consumed by its end, so all its records are accepted while it is `Open`.

use std::sync::OnceLock;
use std::time::Duration;

use super::TransactionError;
use crate::publish::Signal;
use crate::sync::atomic::{AtomicBool, Ordering};
use crate::sync::{Arc, Mutex};
use crate::{Error, ErrorKind, GroupOffsets};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Phase {
    #[default]
    Uninitialized,
    Initializing,
    Ready,
    Open,
    Committing,
    Aborting,
    Finished,
}

/// How a commit or an abort went.
pub(crate) type Verdict = Arc<OnceLock<Result<(), TransactionError>>>;

#[derive(Default)]
pub(crate) struct State {
    pub(crate) phase: Phase,
    /// Why the open transaction can only be aborted, or why the init was denied.
    pub(crate) failure: Option<Error>,
    /// They go out with the commit.
    pub(crate) offsets: Vec<GroupOffsets>,
    /// Of the last commit or abort, until the caller has seen it.
    pub(crate) verdict: Option<Verdict>,
    /// Why the request that is under way is being retried.
    pub(crate) obstacle: Option<Error>,
}

pub(crate) struct HandOff {
    pub(crate) state: Mutex<State>,
    pub(crate) changed: Signal,
    /// Written under the lock. Relaxed throughout: a record that slips past it fails with the others.
    has_failure: AtomicBool,
}

impl HandOff {
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self {
            state: Mutex::default(),
            changed: Signal::new(),
            has_failure: AtomicBool::new(false),
        })
    }

    #[inline(always)]
    pub(super) fn has_failure(&self) -> bool {
        self.has_failure.load(Ordering::Relaxed)
    }

    pub(super) fn timed_out(&self, what: &str, timeout: Duration) -> TransactionError {
        let obstacle = self.state.lock().obstacle.clone();
        let because = obstacle.as_ref().map(|error| format!("; last: {error}")).unwrap_or_default();
        let error =
            Error::new(ErrorKind::TimedOut, format!("{what} is still under way after {timeout:?}{because}"));
        TransactionError::Retry(error.with_code(obstacle.and_then(|error| error.code())))
    }

    /// Wakes those who wait for a phase or a verdict.
    pub(crate) fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let outcome = change(&mut state);
        self.has_failure.store(state.failure.is_some(), Ordering::Relaxed);
        drop(state);
        self.changed.notify();
        outcome
    }
}

impl State {
    /// The first verdict stands.
    pub(crate) fn give_verdict(&self, outcome: Result<(), TransactionError>) {
        if let Some(verdict) = &self.verdict {
            verdict.get_or_init(|| outcome);
        }
    }
}
