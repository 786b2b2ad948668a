//! One unbroken run through a partition, which a seek, a reset or a rebalance ends: how far its records have been
//! given out, and how far they are finished.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};

use super::place::Place;
use crate::sync::Mutex;

/// Its records share it. Only whoever holds its partition's chunk moves it on.
pub(super) struct Run {
    /// Negative while the start isn't known. Relaxed throughout: it changes under the lock when the epoch does.
    position: AtomicI64,
    /// Relaxed throughout: it only sends the reader to the feed, whose lock orders the rest.
    is_halted: AtomicBool,
    state: Mutex<State>,
}

struct State {
    epoch: i32,
    /// By the caller, with `enable.auto.offset.store=false`.
    stored: Option<Place>,
    /// Where a partition's stream stood when it was split off, or last asked for more.
    finished: Option<Place>,
    has_ended: bool,
}

impl Run {
    pub(super) fn new(start: Option<Place>, stored: Option<Place>) -> Self {
        let Place { offset, epoch } = start.unwrap_or(Place { offset: -1, epoch: -1 });
        Self {
            position: AtomicI64::new(offset),
            is_halted: AtomicBool::new(false),
            state: Mutex::new(State { epoch, stored, finished: start, has_ended: false }),
        }
    }

    /// Within one batch.
    #[inline(always)]
    pub(super) fn advance(&self, position: i64) {
        self.position.store(position, Ordering::Relaxed);
    }

    pub(super) fn move_on(&self, place: Place) {
        let mut state = self.state.lock();
        state.epoch = place.epoch;
        self.advance(place.offset);
    }

    pub(super) fn position(&self) -> Option<i64> {
        Some(self.position.load(Ordering::Relaxed)).filter(|position| *position >= 0)
    }

    pub(super) fn place(&self) -> Option<Place> {
        let state = self.state.lock();
        self.position().map(|offset| Place { offset, epoch: state.epoch })
    }

    /// Whether the reader must ask the feed before it gives another record.
    #[inline(always)]
    pub(super) fn is_halted(&self) -> bool {
        self.is_halted.load(Ordering::Relaxed)
    }

    pub(super) fn set_halted(&self, is_halted: bool) {
        self.is_halted.store(is_halted, Ordering::Relaxed);
    }

    /// False if the run has ended. Tasks finish in any order, so the offset never falls.
    pub(super) fn store(&self, place: Place) -> bool {
        let mut state = self.state.lock();
        if state.stored.is_none_or(|stored| stored.offset < place.offset) {
            state.stored = Some(place);
        }
        !state.has_ended
    }

    pub(super) fn stored(&self) -> Option<Place> {
        self.state.lock().stored
    }

    /// All that has been given out is finished.
    pub(super) fn finish(&self) {
        let mut state = self.state.lock();
        state.finished = self.position().map(|offset| Place { offset, epoch: state.epoch });
    }

    pub(super) fn finished(&self) -> Option<Place> {
        self.state.lock().finished
    }

    pub(super) fn end(&self) {
        self.state.lock().has_ended = true;
        self.set_halted(true);
    }
}
