//! One queue of updates for each broker, so that a dead or slow one delays no other.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::layout::Registration;
use crate::wire::update_metadata::writing::addressed;

const RETRY_BACKOFF: Duration = Duration::from_millis(100);

/// One attempt to hand an UpdateMetadata request to a broker. Its outcome must come back as
/// [`Event::Delivered`](super::Event::Delivered).
pub(crate) struct Delivery {
    pub(crate) ticket: Ticket,
    pub(crate) to: Arc<Registration>,
    body: Arc<Vec<u8>>,
}

impl Delivery {
    pub(crate) fn body(&self) -> Vec<u8> {
        addressed(&self.body, self.to.epoch)
    }
}

/// No two requests have the same, so a late outcome can't be taken for another's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Ticket {
    pub(crate) broker: i32,
    controller_epoch: i32,
    serial: u64,
}

struct Queue {
    to: Arc<Registration>,
    waiting: VecDeque<(Ticket, Arc<Vec<u8>>)>,
    is_in_flight: bool,
    retry_at: Option<Instant>,
}

pub(super) struct SendQueues {
    queues: BTreeMap<i32, Queue>,
    controller_epoch: i32,
    last_serial: u64,
}

impl SendQueues {
    pub(super) fn new(controller_epoch: i32) -> Self {
        Self { queues: BTreeMap::new(), controller_epoch, last_serial: 0 }
    }

    /// Discards whatever was queued for an earlier life of the broker. Within one life only the
    /// address changes, or the request in flight could land after later ones.
    pub(super) fn open(&mut self, broker: i32, to: Registration) {
        if let Some(queue) = self.queues.get_mut(&broker).filter(|queue| queue.to.epoch == to.epoch) {
            queue.to = Arc::new(to);
            return;
        }
        self.queues.insert(
            broker,
            Queue { to: Arc::new(to), waiting: VecDeque::new(), is_in_flight: false, retry_at: None },
        );
    }

    pub(super) fn close(&mut self, broker: i32) {
        self.queues.remove(&broker);
    }

    pub(super) fn push(&mut self, body: Vec<u8>, is_for: impl Fn(i32) -> bool) {
        self.last_serial += 1;
        let body = Arc::new(body);
        for (&broker, queue) in self.queues.iter_mut().filter(|(broker, _)| is_for(**broker)) {
            queue.waiting.push_back((
                Ticket { broker, controller_epoch: self.controller_epoch, serial: self.last_serial },
                body.clone(),
            ));
        }
    }

    /// Stands for all that has been pushed so far.
    pub(super) fn mark(&self) -> u64 {
        self.last_serial
    }

    /// Whether the broker is live, and has answered all up to the mark.
    pub(super) fn has_confirmed(&self, broker: i32, mark: u64) -> bool {
        self.queues
            .get(&broker)
            .is_some_and(|queue| queue.waiting.front().is_none_or(|(next, _)| next.serial > mark))
    }

    pub(super) fn are_empty(&self) -> bool {
        self.queues.values().all(|queue| queue.waiting.is_empty())
    }

    /// The next request for each broker that has none in flight and isn't being left alone.
    pub(super) fn take_due(&mut self, now: Instant) -> Vec<Delivery> {
        let due = self
            .queues
            .values_mut()
            .filter(|queue| !queue.is_in_flight && queue.retry_at.is_none_or(|at| at <= now));
        due.filter_map(|queue| {
            let (ticket, body) = queue.waiting.front()?.clone();
            (queue.is_in_flight, queue.retry_at) = (true, None);
            Some(Delivery { ticket, to: queue.to.clone(), body })
        })
        .collect()
    }

    /// A request that was answered is done, even with an error. Any other is sent again, without limit.
    pub(super) fn settle(&mut self, ticket: Ticket, was_answered: bool, now: Instant) {
        let is_current =
            |queue: &&mut Queue| queue.waiting.front().is_some_and(|(first, _)| *first == ticket);
        let Some(queue) = self.queues.get_mut(&ticket.broker).filter(is_current) else { return };
        queue.is_in_flight = false;
        if was_answered {
            queue.waiting.pop_front();
        } else {
            queue.retry_at = Some(now + RETRY_BACKOFF);
        }
    }

    pub(super) fn next_retry(&self) -> Option<Instant> {
        self.queues.values().filter_map(|queue| queue.retry_at).min()
    }
}
