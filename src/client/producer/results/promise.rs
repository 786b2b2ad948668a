//! The producer's side of its records' fates.

use std::mem;
use std::ops::Range;

use super::callbacks::Callbacks;
use super::outcome::{Outcome, Part, Seat, Written};
use super::watch::Watch;
use super::{Delivery, Watcher};
use crate::client::producer::memory::{Budget, Charge};
use crate::publish::warm::warm_for_writing;
use crate::sync::Arc;
use crate::{Error, ErrorKind};

/// The duty to end some records. Dropping it ends them with an error, so none is ever left open.
/// What each record touches comes first.
#[repr(C)]
pub(crate) struct Promise {
    pub(super) outcome: Arc<Outcome>,
    /// Empty once they have ended.
    pub(super) records: Range<u32>,
    watch: Option<Watch>,
    /// How many records it is likely to get.
    expected: u32,
    /// Negative for a record that has none yet.
    partition: i32,
}

impl Promise {
    pub(crate) fn new(
        topic: &std::sync::Arc<str>,
        partition: Option<i32>,
        expected: u32,
        budget: &Arc<Budget>,
    ) -> Self {
        let outcome = Outcome::new(topic.clone(), Callbacks::new(expected as usize, Charge::empty(budget)));
        Self { outcome, records: 0..0, watch: None, expected, partition: partition.unwrap_or(-1) }
    }

    /// What a watcher needs is added to `charge`.
    #[inline(always)]
    pub(crate) fn add(
        &mut self,
        watcher: Option<Watcher<'_>>,
        tag: u64,
        timestamp: i64,
        charge: &mut Charge,
    ) {
        if let Some(watcher) = watcher {
            let watch = self.watch.get_or_insert_default();
            watch.add(watcher, self.records.end, tag, timestamp, self.expected as usize, charge);
        }
        self.records.end += 1;
    }

    #[inline(always)]
    pub(crate) fn warm_outcome(&self) {
        let outcome = std::ptr::from_ref::<Outcome>(&self.outcome).cast::<u8>();
        // The count of references comes just before it.
        warm_for_writing(outcome.wrapping_sub(16));
        warm_for_writing(outcome.wrapping_add(48));
    }

    /// For the record that was added last.
    #[inline(always)]
    pub(crate) fn delivery(&self, timestamp: i64) -> Delivery {
        Delivery::new(self.outcome.clone(), Seat { index: self.records.end - 1, timestamp })
    }

    /// Of its first record.
    pub(crate) fn watcher(&self) -> Option<Watcher<'_>> {
        self.watch.as_ref()?.watcher()
    }

    /// False once it has ended.
    pub(crate) fn has_listeners(&self) -> bool {
        self.watch.as_ref().is_some_and(|watch| watch.has_listeners())
    }

    /// How many records are still open.
    #[inline(always)]
    pub(crate) fn len(&self) -> u32 {
        self.records.end - self.records.start
    }

    /// Keeps the first `count` records, and gives the rest.
    pub(crate) fn split_off(&mut self, count: u32) -> Self {
        let middle = self.records.start + count;
        Self {
            outcome: self.outcome.clone(),
            records: middle..mem::replace(&mut self.records.end, middle),
            watch: self.watch.as_mut().map(|watch| watch.split_off(middle)),
            ..*self
        }
    }

    /// The error, with its records' topic and partition.
    pub(crate) fn own(&self, error: Error) -> Error {
        error.of_record(&self.outcome.topic, Some(self.partition).filter(|partition| *partition >= 0))
    }

    /// Runs callbacks and listeners, so no lock may be held. A second call does nothing.
    /// Listeners hear of it only after the `earlier` records of its partition.
    pub(crate) fn end(&mut self, written: Written, earlier: Option<&mut Self>) {
        let part = Part { records: mem::take(&mut self.records), written };
        if part.records.is_empty() {
            return;
        }
        self.outcome.settle(&part);
        match (self.watch.take(), earlier) {
            (Some(watch), Some(earlier)) if watch.has_listeners() => {
                watch.tell_after(earlier.watch.get_or_insert_default(), part);
            }
            (Some(watch), _) => watch.tell(&self.outcome.topic, &part),
            (None, _) => {}
        }
    }

    /// Ends its one record as `delivery` ends, which has the same watcher. `kept` lives until then.
    pub(crate) fn follow(mut self, delivery: Delivery, kept: impl Send + 'static) {
        self.watch = None;
        delivery.on_done(move |fate| {
            drop(kept);
            self.end(fate.map(|delivered| delivered.receipt()), None);
        });
    }
}

impl Drop for Promise {
    fn drop(&mut self) {
        if !self.records.is_empty() {
            let error =
                Error::new(ErrorKind::Closed, "the producer ended before the record was acknowledged");
            self.end(Err(self.own(error)), None);
        }
    }
}
