//! The hand-off between the callers' threads and the I/O thread, and who may touch what.
//!
//! | State | Callers | The I/O thread |
//! |---|---|---|
//! | a thread's placer, under its try-lock | use their own for one send | sweeps all after a new snapshot, under `sweeping` |
//! | a partition's queue, under its lock | append, and post a notice when its first batch is new or full | takes batches from the front, and retires it with its topic |
//! | a topic's waiting list, under its lock | append while it has no route or others wait, and post a notice for the first | moves them into queues, in order, and sets their allowance |
//! | a topic's `is_holding` | set it under that lock, and read it without | clears it under that lock, once all are placed |
//! | the inbox | ring it after a notice, a flush, a close, finding no room, or being first in line | looks first in a turn, and then reads everything below |
//! | `Report`: `hurry_up_to`, `close_by` | set them | reads them before the notices |
//! | `Report`: the rest | read it | writes it, and then notifies `changed` |
//! | `is_starved` | set it on finding no room, if they don't wait | hurries all batches, and clears it when there may be room |
//! | `is_closing` | set it on closing, and refuse records after that | sets it when it ends, and then closes every queue |
//! | the budget, its pool and its line, under one lock | take chunks, get in line, and pass on what they were granted and didn't use | gives chunks back, and serves the line once in a turn |
//! | the budget's `is_short` | write it under that lock, and read it without | the same |
//! | a batch's outcome, under its lock | wait for it, or leave a callback | ends it once, and runs the callbacks with no lock held |
//! | a scope, under its lock | take a ticket for each batch, and flush | counts failures, runs the listener, and then drops the tickets |
//! | backlogs | raise them, and steer keyless records by them | lowers them |
//!
//! Workers touch only their board, their job's records and the inbox.
//!
//! Locks nest in this order: `sweeping`, a topic's waiting list, the registry, a partition, an outcome or a scope,
//! the budget; and `figures`, `Report`.

use std::time::{Duration, Instant};

use super::accumulator::{Accumulator, Notices, Urgency};
use super::placers::Placers;
use super::progress::Progress;
use super::settings::Settings;
use super::stats::BatchFigures;
use crate::client::engine::Context;
use crate::sync::atomic::{AtomicBool, Ordering};
use crate::sync::{Arc, CacheLine, Mutex};
use crate::time::after;

/// It outlives the handles, for as long as the I/O thread has records to end.
pub(super) struct Shared {
    pub(super) context: std::sync::Arc<Context>,
    pub(super) accumulator: Accumulator,
    pub(super) settings: Settings,
    pub(super) placers: Placers,
    pub(super) progress: CacheLine<Progress>,
    pub(super) figures: CacheLine<Mutex<BatchFigures>>,
    /// Relaxed throughout: a record that slips past it is ended when the queues are closed.
    pub(super) is_closing: AtomicBool,
    /// Relaxed throughout: the inbox orders it.
    pub(super) is_starved: AtomicBool,
}

impl Shared {
    pub(super) fn new(settings: Settings, context: std::sync::Arc<Context>) -> (Arc<Self>, Notices) {
        let (accumulator, notices) =
            Accumulator::new(settings.config.buffer_memory, settings.batch_bytes, &context);
        let shared = Self {
            context,
            accumulator,
            settings,
            placers: Placers::new(),
            progress: CacheLine(Progress::new()),
            figures: CacheLine(Mutex::default()),
            is_closing: AtomicBool::new(false),
            is_starved: AtomicBool::new(false),
        };
        (Arc::new(shared), notices)
    }

    /// Sends what has been accepted so far without lingering, and gives that time.
    pub(super) fn hurry(&self, close_within: Option<Duration>) -> Instant {
        let mut report = self.progress.report.lock();
        let now = (self.context.clock)();
        report.hurry_up_to = Some(now);
        if let Some(deadline) = close_within.map(|timeout| after(now, timeout)) {
            self.is_closing.store(true, Ordering::Relaxed);
            report.close_by = Some(report.close_by.map_or(deadline, |earlier| earlier.min(deadline)));
        }
        drop(report);
        self.accumulator.inbox.ring(Urgency::Now);
        now
    }
}
