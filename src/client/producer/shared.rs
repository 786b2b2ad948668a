//! The hand-off between the callers' threads and the I/O thread, and who may touch what.
//!
//! | State | Callers | The I/O thread |
//! |---|---|---|
//! | a partition's queue, under its lock | append, and post a notice when its first batch is new or full | takes batches from the front |
//! | a topic's waiting list, under its lock | append while it has no route or others wait, and post a notice for the first | moves them into queues, in order |
//! | a topic's `is_holding` | set it under that lock, and read it without | clears it under that lock, once all are placed |
//! | the inbox | ring it after a notice, a flush, a close, or finding no room | looks first in a turn, and then reads everything below |
//! | `Report`: `hurry_up_to`, `close_by` | set them | reads them before the notices |
//! | `Report`: the rest | read it | writes it, and then notifies `changed` |
//! | `is_starved` | set it on finding no room | hurries all batches, and clears it before it announces room |
//! | `is_closing` | set it on closing, and refuse records after that | sets it when it ends, and then closes every queue |
//! | the budget | charge it for a chunk, and wait on `freed` | gives chunks back, and announces that once in a turn |
//! | a batch's outcome, under its lock | wait for it, or leave a callback | ends it once, and runs the callbacks with no lock held |
//! | backlogs | raise them, and steer keyless records by them | lowers them |
//!
//! Locks nest in this order: a topic's waiting list, the registry, a partition; and `figures`, `Report`.

use std::cell::{RefCell, RefMut};
use std::time::{Duration, Instant};

use super::accumulator::{Accumulator, Notices, Urgency};
use super::placer::{Placer, Unplaced};
use super::progress::Progress;
use super::settings::Settings;
use super::stats::BatchFigures;
use crate::Error;
use crate::client::engine::Context;
use crate::sync::atomic::{AtomicBool, Ordering};
use crate::sync::{Arc, Mutex, ThreadLocal};
use crate::time::after;

/// It outlives the handles, for as long as the I/O thread has records to end.
pub(super) struct Shared {
    pub(super) context: std::sync::Arc<Context>,
    pub(super) accumulator: Accumulator,
    pub(super) settings: Settings,
    placers: ThreadLocal<RefCell<Placer>>,
    pub(super) progress: Progress,
    pub(super) figures: Mutex<BatchFigures>,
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
            placers: ThreadLocal::new(),
            progress: Progress::new(),
            figures: Mutex::default(),
            is_closing: AtomicBool::new(false),
            is_starved: AtomicBool::new(false),
        };
        (Arc::new(shared), notices)
    }

    /// This thread's placer, unless its partitioner is the caller. The I/O thread takes its own from
    /// here too: it runs partitioners under a topic's lock, for which their sends would wait forever.
    #[inline(always)]
    pub(super) fn placer(&self) -> Result<RefMut<'_, Placer>, Unplaced> {
        let placer = self.placers.get_or(|| RefCell::new(Placer::new(self.context.metadata.reader())));
        placer.try_borrow_mut().map_err(|_| reentered())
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

#[cold]
fn reentered() -> Unplaced {
    Unplaced::Invalid(Error::invalid_input("a partitioner can't send to its own producer").into())
}
