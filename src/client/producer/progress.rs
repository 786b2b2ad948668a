//! What the handles ask of the I/O thread, and what it has achieved.

use std::time::Instant;

use super::results::Failures;
use crate::publish::Signal;
use crate::sync::Mutex;
use crate::{Error, ErrorKind};

#[derive(Default)]
pub(super) struct Report {
    pub(super) delivered: u64,
    pub(super) retries: u64,
    pub(super) failures: Failures,
    /// How many of those the flushes of any handle have reported.
    pub(super) reported: u64,
    /// Records that were accepted up to this time are not to linger.
    pub(super) hurry_up_to: Option<Instant>,
    /// Records that were accepted up to this time have ended.
    pub(super) ended_up_to: Option<Instant>,
    /// Set once no more records are accepted: when to give up on those that are left.
    pub(super) close_by: Option<Instant>,
    /// Why the I/O thread is ending, if nobody asked it to.
    pub(super) fatal_error: Option<Error>,
    /// Whether it has ended, and every record with it.
    pub(super) has_ended: bool,
}

pub(super) struct Progress {
    pub(super) report: Mutex<Report>,
    pub(super) changed: Signal,
}

impl Progress {
    pub(super) fn new() -> Self {
        Self { report: Mutex::default(), changed: Signal::new() }
    }

    /// Counts come first, so that whoever learns of a record's end finds it counted.
    pub(super) fn count(&self, records: u32, failure: Option<&Error>) {
        let mut report = self.report.lock();
        match failure {
            None => report.delivered += u64::from(records),
            Some(error) => report.failures.add(records.into(), error),
        }
    }

    pub(super) fn why_closed(&self) -> Error {
        self.report.lock().fatal_error.clone().unwrap_or_else(closed)
    }
}

fn closed() -> Error {
    Error::new(ErrorKind::Closed, "the producer is closed")
}
