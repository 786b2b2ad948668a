//! Closing, and dropping.

use std::time::{Duration, Instant};

use super::Consumer;
use super::committing::finish;
use super::mailbox::{FetcherCommand, MemberCommand};
use crate::Error;
use crate::publish::{Awaited, reply};

struct Closing {
    committed: Option<Awaited<()>>,
    left: Awaited<()>,
}

/// Closing.
impl Consumer {
    /// Gives up its partitions, commits if `enable.auto.commit` is on, leaves the group and ends the I/O thread.
    /// A static member doesn't leave, unless it has [subscribed](Self::subscribe) to no topics. Closing twice is harmless.
    ///
    /// # Errors
    /// If that commit fails, or takes longer than `timeout`. The consumer is closed all the same.
    pub fn close(&mut self, timeout: Duration) -> Result<(), Error> {
        let started = Instant::now();
        let time_left = || timeout.saturating_sub(started.elapsed());
        self.start_new_feeds();
        let sought = if self.commits_itself() { self.handle.await_seeks(timeout / 2) } else { Ok(()) };
        let Some(Closing { committed, left }) = self.begin_close(time_left())? else { return Ok(()) };
        let outcome = committed.map_or(Ok(()), |committed| finish(committed.wait(time_left()), timeout));
        // If leaving fails, the session expires.
        left.wait(time_left());
        outcome.and(sought)
    }

    /// See [`close`](Self::close).
    pub async fn close_async(&mut self, timeout: Duration) -> Result<(), Error> {
        let started = Instant::now();
        let time_left = || timeout.saturating_sub(started.elapsed());
        self.start_new_feeds();
        let sought =
            if self.commits_itself() { self.handle.await_seeks_async(timeout / 2).await } else { Ok(()) };
        let Some(Closing { committed, left }) = self.begin_close(time_left())? else { return Ok(()) };
        let outcome = match committed {
            Some(committed) => finish(committed.wait_async(time_left()).await, timeout),
            None => Ok(()),
        };
        left.wait_async(time_left()).await;
        outcome.and(sought)
    }

    /// `None` if it is closed already.
    fn begin_close(&mut self, timeout: Duration) -> Result<Option<Closing>, Error> {
        if self.is_closed {
            return Ok(None);
        }
        self.ensure_free()?;
        // If the partitions are lost, the commit fails and says so.
        self.announce_revocation(|_| true);
        let committed = self.commits_itself().then(|| self.handle.begin_commit(timeout)).transpose()?;
        Ok(Some(Closing { committed, left: self.shut(timeout) }))
    }

    fn shut(&mut self, timeout: Duration) -> Awaited<()> {
        self.drop_partitions(|_| true);
        *self.handle.0.feeds.lock() = None;
        self.is_closed = true;
        // First, since the member ends the thread.
        self.mailbox.fetcher.send(FetcherCommand::Close);
        let (on_leaving, left) = reply();
        self.mailbox.member.send(MemberCommand::Close(self.handle.deadline(timeout), on_leaving));
        left
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        self.shut(self.config().request_timeout);
    }
}
