//! What all the records of one batch share: where they were written, or why they weren't.

use std::ops::Range;

use event_listener::{Event, EventListener};

use super::callbacks::Callbacks;
use super::{Delivered, Failures};
use crate::Error;
use crate::sync::{Arc, Mutex};

pub(super) type Fate = Result<Delivered, Error>;
pub(super) type Written = Result<Receipt, Error>;

/// Where some records of one batch were written.
#[derive(Clone, Copy)]
pub(crate) struct Receipt {
    pub(crate) partition: i32,
    pub(crate) base_offset: Option<i64>,
    /// The broker's, which stands in for the records' own timestamps.
    pub(crate) append_time: Option<i64>,
    pub(crate) may_be_duplicate: bool,
}

/// A record within its batch.
#[derive(Clone, Copy)]
pub(super) struct Seat {
    pub(super) index: u32,
    pub(super) timestamp: i64,
}

/// The end of some neighbouring records: of the whole batch, unless that was split.
#[derive(Clone)]
pub(super) struct Part {
    pub(super) records: Range<u32>,
    pub(super) written: Written,
}

impl Part {
    #[inline]
    pub(super) fn fate(&self, topic: &std::sync::Arc<str>, seat: Seat) -> Fate {
        let receipt = self.written.as_ref().map_err(Error::clone)?;
        let mut delivered = Delivered::new(topic.clone(), receipt);
        delivered.move_to(receipt, seat.index - self.records.start, seat.timestamp);
        Ok(delivered)
    }
}

/// What leaving a callback touches comes first, here and in `State`.
#[repr(C)]
pub(super) struct Outcome {
    state: Mutex<State>,
    pub(super) topic: std::sync::Arc<str>,
    settled: Event,
}

#[repr(C)]
struct State {
    has_parts: bool,
    has_listeners: bool,
    callbacks: Callbacks,
    first_part: Option<Part>,
    other_parts: Vec<Part>,
}

impl State {
    fn parts(&self) -> impl Iterator<Item = &Part> {
        self.first_part.iter().chain(&self.other_parts)
    }

    #[inline]
    fn part_of(&self, seat: Seat) -> Option<&Part> {
        self.has_parts.then_some(())?;
        self.parts().find(|part| part.records.contains(&seat.index))
    }
}

impl Outcome {
    pub(super) fn new(topic: std::sync::Arc<str>, callbacks: Callbacks) -> Arc<Self> {
        let state = State {
            has_parts: false,
            first_part: None,
            other_parts: Vec::new(),
            callbacks,
            has_listeners: false,
        };
        Arc::new(Self { topic, state: Mutex::new(state), settled: Event::new() })
    }

    pub(super) fn fate(&self, seat: Seat) -> Option<Fate> {
        self.state.lock().part_of(seat).map(|part| part.fate(&self.topic, seat))
    }

    /// The fate, or else a listener that fires when it may be known.
    pub(super) fn check(&self, seat: Seat) -> Result<Fate, EventListener> {
        self.find_or_listen(|state| Some(state.part_of(seat)?.fate(&self.topic, seat)))
    }

    /// As `check`, for several records. Once all have ended, it counts those that have failed.
    pub(super) fn check_all(
        &self,
        records: &Range<u32>,
        failures: &mut Failures,
    ) -> Result<(), EventListener> {
        let overlap = |part: &Part| {
            part.records.end.min(records.end).saturating_sub(part.records.start.max(records.start))
        };
        self.find_or_listen(|state| {
            (state.parts().map(overlap).sum::<u32>() as usize == records.len()).then_some(())?;
            for part in state.parts() {
                if let Err(error) = &part.written {
                    failures.add(overlap(part).into(), error);
                }
            }
            Some(())
        })
    }

    fn find_or_listen<T>(&self, find: impl FnOnce(&State) -> Option<T>) -> Result<T, EventListener> {
        let mut state = self.state.lock();
        find(&state).ok_or_else(|| {
            state.has_listeners = true;
            self.settled.listen()
        })
    }

    #[inline]
    pub(super) fn on_done(&self, seat: Seat, callback: impl FnOnce(Fate) + Send + 'static) {
        let mut state = self.state.lock();
        let Some(part) = state.part_of(seat) else { return state.callbacks.push(seat, callback) };
        let fate = part.fate(&self.topic, seat);
        drop(state);
        callback(fate);
    }

    /// Runs callbacks, so no lock may be held.
    pub(super) fn settle(&self, part: &Part) {
        let mut state = self.state.lock();
        match state.first_part {
            None => state.first_part = Some(part.clone()),
            Some(_) => state.other_parts.push(part.clone()),
        }
        state.has_parts = true;
        let callbacks = state.callbacks.take();
        let has_listeners = state.has_listeners;
        drop(state);
        if has_listeners {
            self.settled.notify(usize::MAX);
        }
        if let Some(left) = callbacks.and_then(|callbacks| callbacks.call(&self.topic, part)) {
            self.state.lock().callbacks.put_back(left);
        }
    }
}
