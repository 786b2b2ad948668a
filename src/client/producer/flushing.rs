//! Waiting for the records that were accepted: flushing and closing.

use std::sync::atomic::Ordering;
use std::time::Duration;

use super::Producer;
use super::blocking::may_block;
use crate::publish::Signal;
use crate::{Error, ErrorKind};

impl Producer {
    /// Sends what was accepted before the call without lingering, and waits until all of it has ended.
    ///
    /// On a [`scoped`](Self::scoped) handle, that means its own records. On any other it means everybody's, and of two
    /// users of one handle, only the first to flush learns of a failure, whoever sent that record.
    /// A new clone knows nothing of earlier failures, so flush the handle that was there for the sends.
    ///
    /// # Errors
    /// If any of those records has failed since this handle was made or last flushed; the error counts
    /// them, and has the kind and code of the last. Or [`TimedOut`](ErrorKind::TimedOut), while the records go on.
    /// In a callback, where it can't wait, [`InvalidInput`](ErrorKind::InvalidInput).
    pub fn flush(&self, timeout: Duration) -> Result<(), Error> {
        let (changed, check) = self.begin_own_flush();
        may_block()?;
        changed.wait(timeout, check).unwrap_or_else(|| Err(unflushed(timeout)))
    }

    /// See [`flush`](Self::flush).
    pub async fn flush_async(&self, timeout: Duration) -> Result<(), Error> {
        let (changed, check) = self.begin_own_flush();
        changed.wait_async(timeout, check).await.unwrap_or_else(|| Err(unflushed(timeout)))
    }

    /// Refuses further records from every clone, and flushes. Records that are left after `timeout`
    /// fail with [`Closed`](ErrorKind::Closed). Closing twice is harmless.
    ///
    /// # Errors
    /// As [`flush`](Self::flush), for all the producer's records. On a clone, that includes failures from before
    /// it was made which no flush of everybody's records has reported. In a callback it closes, but can't wait and says so.
    pub fn close(&self, timeout: Duration) -> Result<(), Error> {
        let check = self.begin_flush(Some(timeout));
        may_block()?;
        self.front.shared.progress.changed.wait(Duration::MAX, check).unwrap_or(Ok(()))
    }

    /// See [`close`](Self::close).
    pub async fn close_async(&self, timeout: Duration) -> Result<(), Error> {
        let check = self.begin_flush(Some(timeout));
        self.front.shared.progress.changed.wait_async(Duration::MAX, check).await.unwrap_or(Ok(()))
    }

    fn begin_own_flush(&self) -> (&Signal, impl FnMut() -> Option<Result<(), Error>>) {
        let tally = self.scope.as_ref().filter(|_| self.is_scoped).map(|scope| &scope.tally);
        let of_scope = tally.map(|tally| tally.begin_flush());
        let mut of_all = self.begin_flush(None);
        let changed = tally.map_or(&self.front.shared.progress.changed, |tally| &tally.changed);
        (changed, move || of_scope.as_ref().map_or_else(&mut of_all, |check| check()))
    }

    /// Gives the check that says how the flush went, once it is over.
    fn begin_flush(&self, close_within: Option<Duration>) -> impl FnMut() -> Option<Result<(), Error>> {
        let shared = &self.front.shared;
        // Read now, so that flushes which overlap all report what fails meanwhile.
        let mut reported = self.reported.load(Ordering::Relaxed);
        if close_within.is_some() {
            // It is the last chance to tell.
            reported = reported.min(shared.progress.report.lock().reported);
        }
        let asked_at = shared.hurry(close_within);
        move || {
            let mut report = shared.progress.report.lock();
            (report.has_ended || (close_within.is_none() && report.ended_up_to >= Some(asked_at)))
                .then_some(())?;
            self.reported.fetch_max(report.failures.count, Ordering::Relaxed);
            if reported <= report.reported || close_within.is_some() {
                report.reported = report.failures.count;
            }
            Some(report.failures.after(reported))
        }
    }
}

fn unflushed(timeout: Duration) -> Error {
    Error::new(ErrorKind::TimedOut, format!("records are still under way after {timeout:?}"))
}
