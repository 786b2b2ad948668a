//! Waiting for the records that were accepted: flushing and closing.

use std::sync::atomic::Ordering;
use std::time::Duration;

use super::Producer;
use super::accumulator::may_block;
use crate::{Error, ErrorKind};

impl Producer {
    /// Sends what was accepted before the call without lingering, and waits until all of it has ended.
    ///
    /// # Errors
    /// If any of the producer's records has failed since this handle last flushed; the error counts
    /// them, and has the kind and code of the last. Or [`TimedOut`](ErrorKind::TimedOut), while the records go on.
    /// In a callback, where it can't wait, [`InvalidInput`](ErrorKind::InvalidInput).
    pub fn flush(&self, timeout: Duration) -> Result<(), Error> {
        let check = self.begin_flush(None);
        may_block()?;
        self.front.shared.progress.changed.wait(timeout, check).unwrap_or_else(|| Err(unflushed(timeout)))
    }

    /// See [`flush`](Self::flush).
    pub async fn flush_async(&self, timeout: Duration) -> Result<(), Error> {
        let check = self.begin_flush(None);
        self.front
            .shared
            .progress
            .changed
            .wait_async(timeout, check)
            .await
            .unwrap_or_else(|| Err(unflushed(timeout)))
    }

    /// Refuses further records from every clone, and flushes. Records that are left after `timeout`
    /// fail with [`Closed`](ErrorKind::Closed). Closing twice is harmless.
    ///
    /// # Errors
    /// As [`flush`](Self::flush), if any record has failed. In a callback it closes, but can't wait and says so.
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

    /// Gives the check that says how the flush went, once it is over.
    fn begin_flush(&self, close_within: Option<Duration>) -> impl FnMut() -> Option<Result<(), Error>> {
        // Read now, so that flushes which overlap all report what fails meanwhile.
        let reported = self.reported.load(Ordering::Relaxed);
        let asked_at = self.front.shared.hurry(close_within);
        move || {
            let report = self.front.shared.progress.report.lock();
            (report.has_ended || (close_within.is_none() && report.ended_up_to >= Some(asked_at)))
                .then_some(())?;
            self.reported.fetch_max(report.stats.failed, Ordering::Relaxed);
            let failed = report.stats.failed - reported;
            Some(report.last_failure.as_ref().filter(|_| failed > 0).map_or(Ok(()), |last| {
                let message = if failed == 1 {
                    format!("1 record failed: {last}")
                } else {
                    format!("{failed} records failed; the last: {last}")
                };
                Err(Error::new(last.kind(), message).with_code(last.code()))
            }))
        }
    }
}

fn unflushed(timeout: Duration) -> Error {
    Error::new(ErrorKind::TimedOut, format!("records are still under way after {timeout:?}"))
}
