//! The fates of the records of one call.

use std::fmt;
use std::ops::Range;

use event_listener::{EventListener, Listener};

use super::outcome::{Outcome, Seat};
use super::{Delivered, Delivery, Failures, Promise};
use crate::Error;
use crate::client::producer::blocking::may_block;
use crate::sync::Arc;

/// The fates of the records of one [`Producer::send_many`](crate::Producer::send_many), by their positions
/// in that call. Dropping it cancels nothing.
#[must_use = "records may have been refused, which only this tells: call `accepted` or `wait`"]
pub struct Deliveries {
    rows: Vec<Row>,
    runs: Vec<Run>,
    refusals: Failures,
}

/// Neighbours in one batch, or records that were refused for one reason.
type Run = Result<(Arc<Outcome>, Range<u32>), Error>;

#[derive(Clone, Copy, Default)]
struct Row {
    run: u32,
    index: u32,
    timestamp: i64,
}

impl Deliveries {
    /// How many records the call had.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Whether it had none.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Whether the producer has accepted every record. It doesn't wait.
    ///
    /// # Errors
    /// It counts those that were refused, as [`send`](crate::Producer::send) would refuse them, and has the kind
    /// and code of the last. No flush or listener hears of these.
    pub fn accepted(&self) -> Result<(), Error> {
        self.refusals.after(0)
    }

    /// Blocks until every record has ended.
    ///
    /// # Errors
    /// It counts those that were refused or have failed, and has the kind and code of one. [`fate`](Self::fate)
    /// tells which. In a callback, where it can't wait, [`InvalidInput`](crate::ErrorKind::InvalidInput).
    pub fn wait(&self) -> Result<(), Error> {
        let mut check = self.checker();
        loop {
            match check() {
                Ok(outcome) => return outcome,
                Err(listener) => may_block().map(|()| listener.wait())?,
            }
        }
    }

    /// See [`wait`](Self::wait).
    pub async fn wait_async(&self) -> Result<(), Error> {
        let mut check = self.checker();
        loop {
            match check() {
                Ok(outcome) => return outcome,
                Err(listener) => listener.await,
            }
        }
    }

    /// The fate of the record at this position. `None` while it is under way, and beyond the last record.
    pub fn fate(&self, position: usize) -> Option<Result<Delivered, Error>> {
        let Row { run, index, timestamp } = *self.rows.get(position)?;
        match &self.runs[run as usize] {
            Ok((outcome, _)) => outcome.fate(Seat { index, timestamp }),
            Err(error) => Some(Err(error.clone())),
        }
    }

    /// Each call goes on from the batch at which the last had to wait.
    fn checker(&self) -> impl FnMut() -> Result<Result<(), Error>, EventListener> {
        let mut failures = self.refusals.clone();
        let mut open = self.runs.iter().flatten().peekable();
        move || {
            while let Some((outcome, records)) = open.peek() {
                outcome.check_all(records, &mut failures)?;
                open.next();
            }
            Ok(failures.after(0))
        }
    }
}

/// Filling it. Each row is noted once.
impl Deliveries {
    pub(crate) fn new(expected_rows: usize) -> Self {
        Self { rows: Vec::with_capacity(expected_rows), runs: Vec::new(), refusals: Failures::default() }
    }

    pub(crate) fn add_rows(&mut self, count: usize) {
        self.rows.resize(self.rows.len() + count, Row::default());
    }

    /// For the record that `promise` has got last.
    #[inline(always)]
    pub(crate) fn note_appended(&mut self, position: usize, promise: &Promise, timestamp: i64) {
        self.note(position, &promise.outcome, Seat { index: promise.records.end - 1, timestamp });
    }

    pub(crate) fn note_delivery(&mut self, position: usize, delivery: &Delivery) {
        self.note(position, &delivery.outcome, delivery.seat);
    }

    #[inline(always)]
    fn note(&mut self, position: usize, outcome: &Arc<Outcome>, Seat { index, timestamp }: Seat) {
        match self.runs.last_mut() {
            Some(Ok((last, records))) if Arc::ptr_eq(last, outcome) && records.end == index => {
                records.end += 1
            }
            _ => self.runs.push(Ok((outcome.clone(), index..index + 1))),
        }
        self.rows[position] = Row { run: self.runs.len() as u32 - 1, index, timestamp };
    }

    pub(crate) fn note_refusal(&mut self, position: usize, error: Error) {
        self.refusals.add(1, &error);
        if !matches!(self.runs.last(), Some(Err(last)) if last.says_the_same_as(&error)) {
            self.runs.push(Err(error));
        }
        self.rows[position].run = self.runs.len() as u32 - 1;
    }
}

impl fmt::Debug for Deliveries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Deliveries").field("len", &self.len()).finish_non_exhaustive()
    }
}
