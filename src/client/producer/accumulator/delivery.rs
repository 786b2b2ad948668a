//! How a record's fate reaches its sender. All records of a batch share one outcome.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{fmt, mem};

use event_listener::{Event, EventListener, Listener};

use super::blocking::may_block;
use crate::sync::{Arc, Mutex};
use crate::{Error, ErrorKind};

type Fate = Result<Delivered, Error>;
type Callback = Box<dyn FnOnce(Fate) + Send>;

/// Where a record was written.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Delivered {
    topic: std::sync::Arc<str>,
    partition: i32,
    offset: Option<i64>,
    may_be_duplicate: bool,
}

impl Delivered {
    /// The topic.
    pub fn topic(&self) -> &str {
        &self.topic
    }

    /// The partition.
    pub fn partition(&self) -> i32 {
        self.partition
    }

    /// The offset. It is unknown with `acks=0`, and if a retry shows only that the broker has the record already.
    pub fn offset(&self) -> Option<i64> {
        self.offset
    }

    /// Whether an earlier attempt may have written it too. Without idempotence, that is so after most retries.
    /// With it, only if the broker could no longer tell, as for records whose timestamps are a day old.
    pub fn may_be_duplicate(&self) -> bool {
        self.may_be_duplicate
    }
}

/// Where some records of one batch were written.
#[derive(Clone, Copy)]
pub(crate) struct Receipt {
    pub(crate) partition: i32,
    pub(crate) base_offset: Option<i64>,
    pub(crate) may_be_duplicate: bool,
}

type Written = Result<Receipt, Error>;

struct Outcome {
    topic: std::sync::Arc<str>,
    state: Mutex<State>,
    settled: Event,
}

#[derive(Default)]
struct State {
    /// More than one only if the batch was split.
    parts: Vec<(Range<u32>, Written)>,
    callbacks: Vec<(u32, Callback)>,
    has_listeners: bool,
}

impl Outcome {
    fn fate(&self, (records, written): &(Range<u32>, Written), index: u32) -> Fate {
        let Receipt { partition, base_offset, may_be_duplicate } = written.clone()?;
        Ok(Delivered {
            topic: self.topic.clone(),
            partition,
            offset: base_offset.map(|first| first.saturating_add((index - records.start).into())),
            may_be_duplicate,
        })
    }

    fn known_fate(&self, state: &State, index: u32) -> Option<Fate> {
        state.parts.iter().find(|(records, _)| records.contains(&index)).map(|part| self.fate(part, index))
    }
}

/// The fate of one accepted record: [`wait`](Self::wait) for it, `.await` it on any executor, or
/// give it a [callback](Self::on_done). Dropping it doesn't cancel the record.
///
/// It ends within `delivery.timeout.ms`. After [`TimedOut`](ErrorKind::TimedOut) or
/// [`Closed`](ErrorKind::Closed), the record may or may not have been written.
pub struct Delivery {
    outcome: Arc<Outcome>,
    index: u32,
    listener: Option<EventListener>,
}

impl Delivery {
    /// The fate, or else a listener that fires when it may be known.
    fn check(&self) -> Result<Fate, EventListener> {
        let mut state = self.outcome.state.lock();
        self.outcome.known_fate(&state, self.index).ok_or_else(|| {
            state.has_listeners = true;
            self.outcome.settled.listen()
        })
    }

    /// Blocks until the record is written or has failed. Its async twin is `.await`.
    ///
    /// # Errors
    /// The record's own: [`Rejected`](ErrorKind::Rejected) by a broker, [`Topic`](ErrorKind::Topic) if that is
    /// denied, [`TimedOut`](ErrorKind::TimedOut) with the last cause, or [`Closed`](ErrorKind::Closed).
    /// In a callback, where it can't wait, [`InvalidInput`](ErrorKind::InvalidInput) while the record goes on.
    pub fn wait(self) -> Result<Delivered, Error> {
        loop {
            match self.check() {
                Ok(fate) => return fate,
                Err(listener) => may_block().map(|()| listener.wait())?,
            }
        }
    }

    /// Calls `callback` once with the fate: here if that is known already, and otherwise on the
    /// producer's I/O thread, which it must not hold up. There a send doesn't wait for memory,
    /// and a panic is caught.
    pub fn on_done(self, callback: impl FnOnce(Result<Delivered, Error>) + Send + 'static) {
        let mut state = self.outcome.state.lock();
        let Some(fate) = self.outcome.known_fate(&state, self.index) else {
            return state.callbacks.push((self.index, Box::new(callback)));
        };
        drop(state);
        callback(fate);
    }
}

impl Future for Delivery {
    type Output = Result<Delivered, Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        loop {
            if let Some(listener) = &mut self.listener {
                ready!(Pin::new(listener).poll(context));
                self.listener = None;
            }
            match self.check() {
                Ok(fate) => return Poll::Ready(fate),
                Err(listener) => self.listener = Some(listener),
            }
        }
    }
}

impl fmt::Debug for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery").field("topic", &self.outcome.topic).finish_non_exhaustive()
    }
}

/// The duty to end some records. Dropping it ends them with an error, so none is ever left open.
pub(crate) struct Promise {
    outcome: Arc<Outcome>,
    /// Empty once they have ended.
    records: Range<u32>,
}

impl Promise {
    pub(super) fn new(topic: std::sync::Arc<str>) -> Self {
        Self {
            outcome: Arc::new(Outcome { topic, state: Mutex::default(), settled: Event::new() }),
            records: 0..0,
        }
    }

    #[inline(always)]
    pub(super) fn add(&mut self) -> Delivery {
        self.records.end += 1;
        Delivery { outcome: self.outcome.clone(), index: self.records.end - 1, listener: None }
    }

    /// How many records are still open.
    #[inline(always)]
    pub(crate) fn len(&self) -> u32 {
        self.records.end - self.records.start
    }

    /// Keeps the first `count` records, and gives the rest.
    pub(crate) fn split_off(&mut self, count: u32) -> Self {
        let middle = self.records.start + count;
        Self { outcome: self.outcome.clone(), records: middle..mem::replace(&mut self.records.end, middle) }
    }

    /// Runs callbacks, so no lock may be held. A second call does nothing.
    pub(crate) fn end(&mut self, written: Written) {
        let part = (mem::take(&mut self.records), written);
        if part.0.is_empty() {
            return;
        }
        let mut state = self.outcome.state.lock();
        state.parts.push(part.clone());
        let mut callbacks = mem::take(&mut state.callbacks);
        state.callbacks = callbacks.extract_if(.., |(index, _)| !part.0.contains(index)).collect();
        let has_listeners = state.has_listeners;
        drop(state);
        if has_listeners {
            self.outcome.settled.notify(usize::MAX);
        }
        for (index, callback) in callbacks {
            // The panic has been printed. It must not cost the other records their answers.
            let _ = catch_unwind(AssertUnwindSafe(|| callback(self.outcome.fate(&part, index))));
        }
    }

    /// Ends its one record as `delivery` ends. `kept` lives until then.
    pub(crate) fn follow(mut self, delivery: Delivery, kept: impl Send + 'static) {
        delivery.on_done(move |fate| {
            drop(kept);
            self.end(fate.map(|Delivered { partition, offset, may_be_duplicate, .. }| Receipt {
                partition,
                base_offset: offset,
                may_be_duplicate,
            }));
        });
    }
}

impl Drop for Promise {
    fn drop(&mut self) {
        if !self.records.is_empty() {
            self.end(Err(Error::new(
                ErrorKind::Closed,
                "the producer ended before the record was acknowledged",
            )));
        }
    }
}
