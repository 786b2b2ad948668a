//! What a send does once it has been refused: wait for its turn, or say why not.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use super::Record;
use super::accumulator::{Allowance, OpenBatch, Refused, Stamped, Urgency};
use super::blocking::may_block;
use super::memory::{Claim, Place, chunk_bytes};
use super::shared::Shared;
use crate::publish::Signal;
use crate::sync::atomic::Ordering;
use crate::time::{FAR_FUTURE, after};
use crate::{Error, ErrorKind};

/// How often a send looks whether a topic that has used up its allowance has got partitions.
const LOOK_AGAIN: Duration = Duration::from_millis(10);

/// How a send waits. The three share their steps as an async function, which only `Async` ever suspends.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Patience {
    None,
    Blocking,
    Async,
}

/// For a future that doesn't have [`Patience::Async`].
pub(super) fn at_once<T>(future: impl Future<Output = T>) -> T {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => output,
        Poll::Pending => unreachable!("it waits by blocking"),
    }
}

/// A waker must be in the standard `Arc`, whose ordering loom can't see, so each user also holds the inner one.
struct Bell(crate::sync::Arc<Signal>);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.0.clone().notify();
    }
}

/// One record's wait, over all its attempts.
pub(super) struct Wait<'a> {
    shared: &'a Shared,
    patience: Patience,
    max_block: Duration,
    since: Instant,
    has_waited: bool,
    has_gone_ahead: bool,
}

impl<'a> Wait<'a> {
    pub(super) fn new(shared: &'a Shared, patience: Patience) -> Self {
        let may_wait = patience == Patience::Async || (patience == Patience::Blocking && may_block().is_ok());
        let max_block = if may_wait { shared.settings.config.max_block } else { Duration::ZERO };
        Self {
            shared,
            patience,
            max_block,
            since: (shared.context.clock)(),
            has_waited: false,
            has_gone_ahead: false,
        }
    }

    /// Gives the claim for the next attempt, or the send's error.
    pub(super) async fn overcome(&mut self, refused: Refused, record: &Record<'_>) -> Result<Claim, Error> {
        let outcome = match refused {
            Refused::Full => self.await_turn(record).await,
            Refused::OverAllowance(allowance) => self.await_topic(*allowance).await.map(|()| Claim::InTurn),
            Refused::Retired => self.forget_retired_topics(),
            Refused::Closed => Err(self.shared.progress.why_closed()),
            Refused::Invalid(error) => Err(*error),
        };
        outcome.map_err(|error| error.of_record(record.topic, record.partition))
    }

    fn time_left(&self, until: Option<Instant>) -> Duration {
        let deadline = after(self.since, self.max_block);
        until
            .map_or(deadline, |until| until.min(deadline))
            .saturating_duration_since((self.shared.context.clock)())
    }

    async fn await_turn(&mut self, record: &Record<'_>) -> Result<Claim, Error> {
        let accumulator = &self.shared.accumulator;
        if may_block().is_err() && !std::mem::replace(&mut self.has_gone_ahead, true) {
            return Ok(Claim::Ahead);
        }
        self.has_waited = self.patience != Patience::None;
        let time_left = self.time_left(None);
        if time_left.is_zero() {
            // Batches that linger would hold their memory for nothing.
            if !self.shared.is_starved.swap(true, Ordering::Relaxed) {
                accumulator.inbox.ring(Urgency::Now);
            }
            return Err(self.full());
        }
        let needed = Stamped::new(record, 0, None).bytes(0, 0);
        let wanted = chunk_bytes(accumulator.batch_bytes, needed);
        let join = |waker: &Waker| {
            let bytes = OpenBatch::OVERHEAD + needed..=OpenBatch::OVERHEAD + wanted;
            let (place, is_first) =
                Place::join(&accumulator.budget, bytes, after(self.since, self.max_block), waker);
            if is_first {
                accumulator.inbox.ring(Urgency::Now);
            }
            place
        };
        let grant = if self.patience == Patience::Async {
            // The I/O thread keeps the deadline, since a timer would cost more than the send.
            let mut place = None;
            poll_fn(|context| place.get_or_insert_with(|| join(context.waker())).poll(context.waker())).await
        } else {
            let signal = crate::sync::Arc::new(Signal::new());
            let waker = Waker::from(Arc::new(Bell(signal.clone())));
            let mut place = join(&waker);
            let check = || if let Poll::Ready(grant) = place.poll(&waker) { Some(grant) } else { None };
            // Its own timer too, since a callback may be holding up the I/O thread.
            signal.wait(if self.max_block > FAR_FUTURE { Duration::MAX } else { time_left }, check).flatten()
        };
        match grant {
            Some(grant) => Ok(Claim::Granted(grant)),
            None if self.shared.is_closing.load(Ordering::Relaxed) => Err(self.shared.progress.why_closed()),
            None => Err(self.full()),
        }
    }

    /// Outside the line, where it would hold up the other topics.
    async fn await_topic(&mut self, Allowance { bytes, missing }: Allowance) -> Result<(), Error> {
        let pause = self.time_left(missing.as_ref().map(|(_, until)| *until)).min(LOOK_AGAIN);
        if pause.is_zero() {
            let key = self.shared.settings.config.key("buffer.memory");
            let limit = format!("its waiting records have the {bytes} bytes of {key} that they may take");
            return Err(match missing {
                Some((error, _)) => error.reworded(format!("{error}; {limit}")),
                None => Error::new(
                    ErrorKind::BufferFull,
                    format!("the topic's partitions aren't known yet; {limit}"),
                ),
            });
        }
        self.has_waited = true;
        match self.patience {
            Patience::Async => futures_timer::Delay::new(pause).await,
            _ => std::thread::sleep(pause),
        }
        Ok(())
    }

    fn forget_retired_topics(&self) -> Result<Claim, Error> {
        if self.shared.is_closing.load(Ordering::Relaxed) {
            return Err(self.shared.progress.why_closed());
        }
        let own = self.shared.placers.own();
        drop(own.map(|mut own| own.get(&self.shared.context.metadata).topics.take_retired()));
        Ok(Claim::InTurn)
    }

    fn full(&self) -> Error {
        let config = &self.shared.settings.config;
        let key = config.key("buffer.memory");
        let message =
            format!("{key} ({} bytes) had no room within {:?}", config.buffer_memory, self.max_block);
        Error::new(ErrorKind::BufferFull, message)
    }
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        if self.has_waited {
            self.shared.figures.lock().count_wait(self.since, (self.shared.context.clock)());
        }
    }
}
