//! The records that have gone through one handle, for a flush of just those.

use std::collections::BTreeMap;

use super::Delivered;
use crate::Error;
use crate::publish::Signal;
use crate::sync::{Arc, Mutex};

pub(super) type Listener = Mutex<Box<dyn FnMut(u64, Result<&Delivered, &Error>) + Send>>;

/// How many records have failed, and why the last did.
#[derive(Clone, Default)]
pub(crate) struct Failures {
    pub(crate) count: u64,
    last: Option<Error>,
}

impl Failures {
    pub(crate) fn add(&mut self, records: u64, error: &Error) {
        if records > 0 {
            self.count += records;
            self.last = Some(error.clone());
        }
    }

    /// An error that counts those after the first `known`.
    pub(crate) fn after(&self, known: u64) -> Result<(), Error> {
        match (self.count - known, &self.last) {
            (0, _) | (_, None) => Ok(()),
            (1, Some(last)) => Err(last.reworded(format!("1 record failed: {last}"))),
            (count, Some(last)) => Err(last.reworded(format!("{count} records failed; the last: {last}"))),
        }
    }
}

/// Who hears of a handle's records, and where they are counted.
pub(crate) struct Scope {
    pub(super) listener: Option<Arc<Listener>>,
    pub(crate) tally: Arc<Tally>,
}

pub(crate) struct Tally {
    state: Mutex<State>,
    pub(crate) changed: Signal,
}

#[derive(Default)]
struct State {
    /// How many flushes have begun.
    generation: u64,
    /// How many tickets of each generation are out.
    open: BTreeMap<u64, usize>,
    failures: Failures,
    reported: u64,
}

impl Scope {
    /// With the listener of `parent`, and a tally of its own.
    pub(crate) fn new(parent: Option<&Self>) -> Arc<Self> {
        Arc::new(Self { listener: parent.and_then(|parent| parent.listener.clone()), tally: Tally::new() })
    }

    /// With the tally of `parent`, and a listener of its own.
    pub(crate) fn listening(
        parent: Option<&Self>,
        listener: impl FnMut(u64, Result<&Delivered, &Error>) + Send + 'static,
    ) -> Arc<Self> {
        let tally = parent.map_or_else(Tally::new, |parent| parent.tally.clone());
        Arc::new(Self { listener: Some(Arc::new(Mutex::new(Box::new(listener)))), tally })
    }
}

impl Tally {
    fn new() -> Arc<Self> {
        Arc::new(Self { state: Mutex::default(), changed: Signal::new() })
    }

    pub(super) fn count_failures(&self, records: u64, error: &Error) {
        self.state.lock().failures.add(records, error);
    }

    /// Gives the check that says how the flush went, once the records that were accepted by now have ended.
    pub(crate) fn begin_flush(&self) -> impl Fn() -> Option<Result<(), Error>> {
        let mut state = self.state.lock();
        state.generation += 1;
        // Read now, so that flushes which overlap all report what fails meanwhile.
        let State { generation, reported, .. } = *state;
        move || {
            let mut state = self.state.lock();
            state.open.range(..generation).next().is_none().then(|| {
                state.reported = state.failures.count;
                state.failures.after(reported)
            })
        }
    }
}

/// Stands for a scope's records in one batch. Flushes that began after it was made wait until it is dropped.
pub(super) struct Ticket {
    pub(super) scope: Arc<Scope>,
    pub(super) generation: u64,
}

impl Ticket {
    /// A `generation` must be that of a ticket which is still out.
    pub(super) fn new(scope: &Arc<Scope>, generation: Option<u64>) -> Self {
        let mut state = scope.tally.state.lock();
        let generation = generation.unwrap_or(state.generation);
        *state.open.entry(generation).or_default() += 1;
        Self { scope: scope.clone(), generation }
    }
}

impl Clone for Ticket {
    fn clone(&self) -> Self {
        Self::new(&self.scope, Some(self.generation))
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut state = self.scope.tally.state.lock();
        let open = state.open.get_mut(&self.generation).expect("it was counted");
        *open -= 1;
        if *open == 0 {
            state.open.remove(&self.generation);
            let is_awaited = self.generation < state.generation;
            drop(state);
            if is_awaited {
                self.scope.tally.changed.notify();
            }
        }
    }
}
