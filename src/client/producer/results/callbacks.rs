//! The callbacks of one batch. Neighbours of one type lie side by side, so that none needs a box of its own.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::outcome::{Fate, Part, Seat};
use crate::client::producer::memory::Charge;
use crate::publish::warm::warm_for_writing;

/// A run never grows, since an allocator keeps much of what moving would leave behind.
const MAX_RUN_BYTES: usize = 4096;
const RUN_OVERHEAD: usize = 96;

trait Run: Any + Send {
    /// Calls those of the part's records, and gives whether others are left.
    fn call(&mut self, topic: &Arc<str>, part: &Part) -> bool;
}

impl<F: FnOnce(Fate) + Send + 'static> Run for Vec<(Seat, F)> {
    fn call(&mut self, topic: &Arc<str>, part: &Part) -> bool {
        for (seat, callback) in self.extract_if(.., |(seat, _)| part.records.contains(&seat.index)) {
            // The panic has been printed. It must not cost the other records their answers.
            let _ = catch_unwind(AssertUnwindSafe(|| callback(part.fate(topic, seat))));
        }
        !self.is_empty()
    }
}

#[repr(C)]
pub(super) struct Callbacks {
    newest: Option<Box<dyn Run>>,
    earlier: Vec<Box<dyn Run>>,
    /// How many records the batch is likely to get.
    expected: usize,
    charge: Charge,
}

impl Callbacks {
    pub(super) fn new(expected: usize, charge: Charge) -> Self {
        Self { newest: None, earlier: Vec::new(), expected, charge }
    }

    #[inline]
    pub(super) fn push<F: FnOnce(Fate) + Send + 'static>(&mut self, seat: Seat, callback: F) {
        let newest = self.newest.as_deref_mut();
        let capacity = match newest.map(|run| (run as &mut dyn Any).downcast_mut::<Vec<(Seat, F)>>()) {
            Some(Some(run)) if run.len() < run.capacity() => {
                run.push((seat, callback));
                return warm_for_writing(run.as_ptr_range().end.wrapping_add(1).cast());
            }
            Some(Some(full)) => 2 * full.len(),
            Some(None) => 1,
            None => self.expected,
        };
        self.begin_run(capacity, seat, callback);
    }

    #[cold]
    fn begin_run<F: FnOnce(Fate) + Send + 'static>(&mut self, capacity: usize, seat: Seat, callback: F) {
        let each = size_of::<(Seat, F)>();
        let mut run = Vec::with_capacity(capacity.next_power_of_two().min(MAX_RUN_BYTES / each).max(1));
        run.push((seat, callback));
        self.charge.overdraw(run.capacity() * each + RUN_OVERHEAD);
        self.earlier.extend(self.newest.replace(Box::new(run)));
    }

    /// `None` if there are none.
    pub(super) fn take(&mut self) -> Option<Self> {
        let newest = Some(self.newest.take()?);
        let earlier = std::mem::take(&mut self.earlier);
        Some(Self { newest, earlier, expected: 0, charge: self.charge.split_off(usize::MAX) })
    }

    /// Calls those of the part's records, in the order in which they were given, and gives back any others.
    pub(super) fn call(mut self, topic: &Arc<str>, part: &Part) -> Option<Self> {
        self.earlier.retain_mut(|run| run.call(topic, part));
        self.newest.take_if(|run| !run.call(topic, part));
        self.newest = Some(self.newest.or_else(|| self.earlier.pop())?);
        Some(self)
    }

    /// Ahead of any that have come meanwhile.
    pub(super) fn put_back(&mut self, mut older: Self) {
        if let Some(newest) = self.newest.take() {
            older.earlier.extend(older.newest.replace(newest));
            older.earlier.append(&mut self.earlier);
            older.charge.overdraw(self.charge.bytes());
        }
        *self = older;
    }
}
