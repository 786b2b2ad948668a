//! Giving records to the caller: blocking, async, or as a stream.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::Stream;

use super::mailbox::{GroupEvent, MemberCommand, PartitionEvent};
use super::place::Start;
use super::stored::Run;
use super::unpack::Unpacker;
use super::{ConsumedRecord, Consumer};
use crate::publish::yielding::poll_proceed;
use crate::{Error, ErrorKind};

/// A damaged batch is fetched again after this long, and fails again, until the caller seeks past it.
const DAMAGE_BACKOFF: Duration = Duration::from_secs(1);

type Polled = Option<Result<ConsumedRecord, Error>>;

impl Consumer {
    /// The next record, or `None` if none comes within `timeout`. Polling also runs rebalances and
    /// automatic commits, so a member must do it at least every `max.poll.interval.ms`.
    ///
    /// # Errors
    /// Only what a retry can't cure, such as a denied topic, a [damaged](ErrorKind::Corrupt) batch or
    /// [no offset](ErrorKind::NoOffset). Nothing is skipped, and the consumer stays usable unless it is closed.
    #[inline]
    pub fn poll(&mut self, timeout: Duration) -> Result<Option<ConsumedRecord>, Error> {
        if let Some(record) = self.next_in_batch() {
            return Ok(Some(record));
        }
        self.mailbox.clone().signal.wait(timeout, || self.try_next()).transpose()
    }

    /// See [`poll`](Self::poll). Dropping the future loses nothing.
    pub async fn poll_async(&mut self, timeout: Duration) -> Result<Option<ConsumedRecord>, Error> {
        poll_fn(poll_proceed).await;
        if let Some(record) = self.next_in_batch() {
            return Ok(Some(record));
        }
        self.mailbox.clone().signal.wait_async(timeout, || self.try_next()).await.transpose()
    }

    #[inline(always)]
    fn next_in_batch(&mut self) -> Option<ConsumedRecord> {
        if self.mailbox.check_in() || self.is_in_callback {
            None
        } else {
            self.current.as_mut()?.0.next_in_batch()
        }
    }

    #[inline(never)]
    fn try_next(&mut self) -> Polled {
        self.advance().transpose()
    }

    fn advance(&mut self) -> Result<Option<ConsumedRecord>, Error> {
        self.ensure_free()?;
        loop {
            while self.mailbox.check_in()
                && let Some(event) = self.mailbox.take_group_event()
            {
                self.on_group_event(event)?;
            }
            if let Some((unpacker, _)) = &mut self.current {
                match unpacker.next() {
                    Ok(Some(record)) => return Ok(Some(record)),
                    Ok(None) => self.put_down_current(),
                    Err(error) => {
                        let key = unpacker.key.clone();
                        self.restart(&key, DAMAGE_BACKOFF);
                        return Err(error);
                    }
                }
            }
            let Some((key, token, event)) = self.mailbox.take_partition_event()? else { return Ok(None) };
            let limit = self.config().fetch_max_inflated_bytes;
            let Some(tracked) = self.partitions.get_mut(&key).filter(|tracked| tracked.token == token) else {
                continue;
            };
            match (event, tracked.start) {
                (PartitionEvent::Failed(error), _) => return Err(error),
                (PartitionEvent::Moved(place), _) => tracked.move_to(Start::At(place), None),
                (PartitionEvent::Fetched { bytes, aborted, end, topic_id, held }, Start::At(place)) => {
                    tracked.progress.note_fetch(place);
                    tracked.end = Some(end);
                    tracked.topic_id = topic_id;
                    let stored = tracked.stored.as_ref().map(Run::for_records);
                    self.current =
                        Some((Unpacker::new(key, place, bytes, aborted, limit).storing_in(stored), held));
                }
                // The fetcher says where it starts before it fetches.
                (PartitionEvent::Fetched { .. }, _) => {}
            }
        }
    }

    /// The caller is back for more, so it is done with all that it has been given.
    fn on_group_event(&mut self, event: GroupEvent) -> Result<(), Error> {
        match event {
            GroupEvent::Assigned(keys, membership, subscription) if subscription == self.subscription.0 => {
                self.membership = membership;
                self.take_up(keys, true)
            }
            GroupEvent::Revoke(subscription) if subscription == self.subscription.0 => {
                self.give_up_partitions();
                self.member.send(MemberCommand::Revoked);
            }
            GroupEvent::Assigned(..) | GroupEvent::Revoke(_) => {}
            GroupEvent::CommitDue => self.auto_commit(),
            GroupEvent::Failed(error) => return Err(error),
        }
        Ok(())
    }
}

/// Records and errors as [`poll`](Consumer::poll) gives them, on any executor. It ends when the consumer is closed.
impl Stream for Consumer {
    type Item = Result<ConsumedRecord, Error>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Polled> {
        ready!(poll_proceed(context));
        if let Some(record) = self.next_in_batch() {
            return Poll::Ready(Some(Ok(record)));
        }
        loop {
            if let Some(polled) = self.try_next() {
                return Poll::Ready(Some(polled).filter(|polled| {
                    !polled.as_ref().is_err_and(|error| error.kind() == ErrorKind::Closed)
                }));
            }
            match &mut self.listener {
                Some(listener) => {
                    ready!(Pin::new(listener).poll(context));
                    self.listener = None;
                }
                // It checks once more after listening, so nothing falls in between.
                None => self.listener = Some(self.mailbox.signal.listen()),
            }
        }
    }
}
