//! The state that outlives the handles, for as long as the I/O thread has records to end.

use std::cell::{RefCell, RefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;
use std::time::{Duration, Instant};

use thread_local::ThreadLocal;

use super::accumulator::{Accumulator, Notices, Urgency};
use super::placer::{Placer, Unplaced};
use super::progress::Progress;
use super::settings::Settings;
use crate::time::after;
use crate::{Error, Metadata};

/// What the handles and the I/O thread have in common.
pub(super) struct Shared {
    pub(super) accumulator: Accumulator,
    pub(super) settings: Settings,
    placers: ThreadLocal<RefCell<Placer>>,
    pub(super) progress: Progress,
    /// Relaxed throughout: a record that slips past it is ended when the queues are closed.
    pub(super) is_closing: AtomicBool,
    /// Whether a send has found the buffer full. Relaxed throughout: the inbox orders it.
    pub(super) is_starved: AtomicBool,
}

impl Shared {
    /// `waker` wakes the I/O thread, which is to read the notices.
    pub(super) fn new(settings: Settings, waker: Waker) -> (Arc<Self>, Notices) {
        let (accumulator, notices) =
            Accumulator::new(settings.config.buffer_memory, settings.batch_bytes, waker);
        let (placers, is_closing, is_starved) = Default::default();
        (
            Arc::new(Self {
                accumulator,
                settings,
                placers,
                progress: Progress::new(),
                is_closing,
                is_starved,
            }),
            notices,
        )
    }

    /// This thread's placer, unless its partitioner is the caller. The I/O thread takes its own from
    /// here too: it runs partitioners under a topic's lock, for which their sends would wait forever.
    #[inline(always)]
    pub(super) fn placer(&self, metadata: &Metadata) -> Result<RefMut<'_, Placer>, Unplaced> {
        let placer = self.placers.get_or(|| RefCell::new(Placer::new(metadata.reader())));
        placer.try_borrow_mut().map_err(|_| reentered())
    }

    /// Sends what has been accepted so far without lingering, and gives that time.
    pub(super) fn hurry(&self, close_within: Option<Duration>) -> Instant {
        let mut report = self.progress.report.lock();
        let now = Instant::now();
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
