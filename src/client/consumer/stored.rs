//! The offsets that the caller stores itself, with `enable.auto.offset.store=false`.

use std::sync::Arc;

use super::place::Place;
use crate::sync::Mutex;

/// Shared by the records of one unbroken run through a partition, which a seek, a reset or a rebalance ends.
pub(super) struct StoredOffset(Mutex<State>);

struct State {
    place: Option<Place>,
    has_ended: bool,
}

impl StoredOffset {
    /// False if the run has ended. Tasks finish in any order, so the offset never falls.
    pub(super) fn raise(&self, place: Place) -> bool {
        let mut state = self.0.lock();
        if state.place.is_none_or(|stored| stored.offset < place.offset) {
            state.place = Some(place);
        }
        !state.has_ended
    }
}

/// The consumer's hold on a run. Dropping it ends the run.
pub(super) struct Run(Arc<StoredOffset>);

impl Run {
    pub(super) fn new(place: Option<Place>) -> Self {
        Self(Arc::new(StoredOffset(Mutex::new(State { place, has_ended: false }))))
    }

    pub(super) fn for_records(&self) -> Arc<StoredOffset> {
        self.0.clone()
    }

    pub(super) fn place(&self) -> Option<Place> {
        self.0.0.lock().place
    }

    /// Starts the next run, which keeps the stored offset if that is at most `limit`.
    pub(super) fn restart(&mut self, limit: Option<i64>) {
        *self = Self::new(self.place().filter(|stored| Some(stored.offset) <= limit));
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.0.0.lock().has_ended = true;
    }
}
