//! One partition as the I/O thread sees it: its batches under way, in order, and their sequence numbers.
//!
//! A batch keeps its numbers for as long as it may be in the log, so a retry can't double it.
//! `answers` says what each answer proves.

mod answers;
mod sealing;

use std::collections::VecDeque;
use std::fmt;
use std::time::Instant;

use super::sealed::Sealed;
use crate::client::producer::accumulator::{Head, PartitionQueue};
use crate::client::producer::results::{Promise, Receipt};
use crate::client::producer::settings::Settings;
use crate::client::producer::shared::Shared;
use crate::publish::warm::warm_all;
use crate::records::HEADER_BYTES;
use crate::sync::Arc;
use crate::{Error, ErrorKind, NodeId, Route, Topic, TopicId};
pub(super) use answers::{Answer, Refusal};
use answers::{Doubt, Probe};
use sealing::UnsentBatches;
pub(super) use sealing::{Prepared, Sealer};

/// A producer id with an epoch. Brokers keep epochs by partition, so each lane raises its own.
pub(super) type Identity = (i64, i16);

/// Where a lane's batches go, by one snapshot.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Target {
    pub(super) leader: NodeId,
    pub(super) route: Route,
    pub(super) topic_id: Option<TopicId>,
}

impl Target {
    pub(super) fn of(topic: &Topic, partition: i32) -> Option<Self> {
        let route = topic.route_to(partition).ok()?;
        Some(Self { leader: route.leader_id()?, route, topic_id: topic.id() })
    }
}

/// Whether a lane's partition is part of the open transaction.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Enlistment {
    None,
    Asked,
    Added,
}

struct Started {
    batch: Sealed,
    sequence: Option<i32>,
    attempts: usize,
    /// The attempts that don't count against `retries`.
    excused: usize,
    is_in_flight: bool,
    doubt: Doubt,
    /// Whether a broker would take it again, though it may have it.
    may_be_duplicate: bool,
    append_time: Option<i64>,
}

pub(super) struct Lane {
    pub(super) queue: Arc<PartitionQueue>,
    /// Of the batches that are still in the queue.
    pub(super) head: Option<Head>,
    pub(super) target: Option<Target>,
    /// Where `planning` has filed it.
    pub(super) is_with_broker: bool,
    pub(super) is_troubled: bool,
    pub(super) timer: Option<Instant>,
    pub(super) age: Option<Instant>,
    unsent: UnsentBatches,
    started: VecDeque<Started>,
    in_flight: usize,
    /// The route of the last attempt, and when it was made.
    last_attempt: Option<(Route, Instant)>,
    retry_at: Option<Instant>,
    pub(super) last_error: Option<Box<Error>>,
    /// Whether batches may follow each other unanswered. Not before the first answer, since a broker
    /// that doesn't know the producer would take a later batch without the earlier one.
    is_steady: bool,
    pub(super) identity: Option<Identity>,
    pub(super) enlistment: Enlistment,
    next_sequence: i32,
    /// Whether the broker may expect another sequence than the next.
    has_gap: bool,
    topic_id: Option<TopicId>,
    probe: Option<Box<Probe>>,
    /// The greatest timestamp in the last batch that was acknowledged.
    last_written_at: i64,
}

/// When a lane can send.
pub(super) enum Readiness {
    Ready(Urgency),
    Backoff(Instant),
    /// It has nothing, or waits for answers.
    No,
}

/// Less is more urgent.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Urgency {
    Now,
    /// It can go along with another partition's batch.
    LingeringSince(Instant),
}

impl Lane {
    pub(super) fn new(queue: Arc<PartitionQueue>) -> Self {
        Self {
            queue,
            head: None,
            target: None,
            is_with_broker: false,
            is_troubled: false,
            timer: None,
            age: None,
            unsent: VecDeque::new(),
            started: VecDeque::new(),
            in_flight: 0,
            last_attempt: None,
            retry_at: None,
            last_error: None,
            is_steady: false,
            identity: None,
            enlistment: Enlistment::None,
            next_sequence: 0,
            has_gap: false,
            topic_id: None,
            probe: None,
            last_written_at: i64::MAX,
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.head.is_none() && self.unsent.is_empty() && self.started.is_empty()
    }

    /// For an answer that is about to be settled.
    pub(super) fn warm_oldest(&self) {
        if let Some(oldest) = self.started.front() {
            warm_all(oldest);
        }
    }

    /// An idle lane keeps only what its next batch must know.
    pub(super) fn shrink_if_idle(&mut self) {
        if self.is_idle() {
            self.unsent = VecDeque::new();
            self.started = VecDeque::new();
        }
    }

    /// Of the first batch that no request has had.
    fn first_waiting(&self) -> Option<Instant> {
        let unsent = self.unsent.front().map(|unsent| unsent.batch.created);
        unsent.into_iter().chain(self.head.map(|head| head.created)).min()
    }

    /// When the oldest record that hasn't ended was accepted.
    pub(super) fn oldest(&self) -> Option<Instant> {
        let started = self
            .started
            .iter()
            .filter(|started| started.batch.promise.len() > 0)
            .map(|started| started.batch.created);
        started.chain(self.first_waiting()).min()
    }

    /// Since when its first queued batch has been waiting without anything being sent.
    pub(super) fn unserved_since(&self) -> Option<Instant> {
        self.first_waiting().map(|created| self.last_attempt.map_or(created, |(_, at)| at.max(created)))
    }

    pub(super) fn readiness(&self, target: Target, settings: &Settings, now: Instant) -> Readiness {
        let Target { route, topic_id, .. } = target;
        let last_route = self.last_attempt.map(|(route, _)| route);
        let may_follow = (self.is_steady || !settings.is_idempotent)
            && last_route.and_then(Route::leader_id) == route.leader_id()
            && !self.is_recreated(topic_id);
        let has_retry = self.started.len() > self.in_flight;
        let is_barred = settings.is_transactional && self.enlistment != Enlistment::Added;
        if is_barred || (self.in_flight > 0 && (has_retry || !may_follow)) {
            return Readiness::No;
        }
        // A new leader is worth trying at once.
        let has_new_leader = route.leader_epoch() > last_route.and_then(Route::leader_epoch);
        match (self.retry_at.filter(|at| has_retry && *at > now && !has_new_leader), self.head) {
            (Some(at), _) => Readiness::Backoff(at),
            _ if has_retry => Readiness::Ready(Urgency::Now),
            _ if self.unsent.front().is_some_and(|first| first.job.is_some()) => Readiness::No,
            _ if !self.unsent.is_empty() => Readiness::Ready(Urgency::Now),
            (None, Some(head)) if head.is_full => Readiness::Ready(Urgency::Now),
            (None, Some(head)) => Readiness::Ready(Urgency::LingeringSince(head.created)),
            (None, None) => Readiness::No,
        }
    }

    fn is_recreated(&self, topic_id: Option<TopicId>) -> bool {
        self.topic_id.zip(topic_id).is_some_and(|(known, current)| known != current)
    }

    /// Whether it can't go on under this producer id, because its epochs are used up.
    pub(super) fn has_exhausted(&self, producer_id: i64) -> bool {
        self.identity == Some((producer_id, i16::MAX))
            && self.has_gap
            && self.started.iter().all(|started| started.sequence.is_none())
    }

    /// For another cluster, which has seen none of this.
    pub(super) fn forget_identity(&mut self) {
        self.started.iter_mut().for_each(Started::forget_sequence);
        self.identity = None;
        self.is_steady = false;
        self.probe = None;
    }

    /// For the start of a transaction. Sequences go on from the last one, unless the epoch is new.
    pub(super) fn adopt(&mut self, identity: Identity) {
        if self.identity != Some(identity) {
            self.restart_sequences(identity);
        }
    }

    /// For the end of a transaction. Gives whether the next needs a new epoch for this lane.
    pub(super) fn discharge(&mut self) -> bool {
        self.enlistment = Enlistment::None;
        self.has_gap
    }

    fn restart_sequences(&mut self, identity: Identity) {
        self.identity = Some(identity);
        self.next_sequence = 0;
        self.has_gap = false;
        self.is_steady = false;
    }

    /// Of the batch that is to go next. A probe sends one at a time.
    fn next_position(&self) -> usize {
        self.probe.as_ref().map_or(self.in_flight, |probe| probe.passed)
    }

    /// Marks the prepared batch as in flight, and gives it with the header for this attempt, and whether that is a retry.
    pub(super) fn launch(
        &mut self,
        target: Target,
        granted: Option<Identity>,
        now: Instant,
    ) -> ([u8; HEADER_BYTES], &Sealed, bool) {
        let Target { route, topic_id, .. } = target;
        if self.is_recreated(topic_id) {
            self.has_gap = true;
            self.is_steady = false;
        }
        self.topic_id = topic_id.or(self.topic_id);
        let position = self.next_position();
        let sequence = granted
            .map(|granted| self.started[position].sequence.unwrap_or_else(|| self.number(position, granted)));
        self.in_flight += 1;
        self.last_attempt = Some((route, now));

        let started = &mut self.started[position];
        started.sequence = sequence;
        started.attempts += 1;
        started.is_in_flight = true;
        if self.enlistment == Enlistment::Added {
            started.batch.header.set_transactional();
        }
        let (producer_id, producer_epoch) = self.identity.filter(|_| granted.is_some()).unwrap_or((-1, -1));
        let header = started.batch.header_with(producer_id, producer_epoch, sequence.unwrap_or(-1));
        (header, &started.batch, started.attempts > 1)
    }

    /// The sequence of a batch that has none. A gap is closed by a new epoch, once nothing is in flight.
    /// In a transaction, only the coordinator gives epochs.
    fn number(&mut self, position: usize, granted: Identity) -> i32 {
        if self.identity.is_none() || (self.has_gap && position == 0 && self.enlistment == Enlistment::None) {
            let raised = self.identity.and_then(|(id, epoch)| Some((id, epoch.checked_add(1)?)));
            self.restart_sequences(raised.unwrap_or(granted));
        }
        let sequence = self.next_sequence;
        self.next_sequence = advance(sequence, self.started[position].batch.header.count);
        sequence
    }

    fn end(&mut self, position: usize, written: Result<Option<i64>, Error>, shared: &Shared) {
        let Some(mut started) = self.started.remove(position) else { return };
        if started.sequence.is_some() {
            if written.is_ok() || started.doubt != Doubt::None {
                let earlier =
                    self.started.iter_mut().take(position).filter(|earlier| earlier.doubt != Doubt::None);
                earlier.for_each(|earlier| earlier.doubt = Doubt::Unprovable);
            }
            self.has_gap |= written.is_err();
            // A probe goes on if a batch that it has passed expires.
            self.probe.take_if(|probe| position >= probe.passed);
            if let Some(probe) = &mut self.probe {
                probe.passed -= 1;
            }
        }
        let Started { may_be_duplicate, append_time, .. } = started;
        let partition = self.queue.number;
        let receipt = |base_offset| Receipt { partition, base_offset, append_time, may_be_duplicate };
        let earlier = self
            .started
            .iter_mut()
            .take(position)
            .map(|earlier| &mut earlier.batch.promise)
            .rfind(|it| it.has_listeners());
        end(&mut started.batch.promise, written.map(receipt), earlier, shared);
    }

    /// Fails the records that were accepted up to `cutoff`. A batch in flight stays until it is answered.
    pub(super) fn fail_up_to(&mut self, cutoff: Instant, error: &Error, shared: &Shared) {
        let mut position = 0;
        while let Some(started) = self.started.get_mut(position) {
            if started.batch.created > cutoff {
                position += 1;
            } else if started.is_in_flight {
                end(&mut started.batch.promise, Err(error.clone()), None, shared);
                position += 1;
            } else {
                self.end(position, Err(error.clone()), shared);
            }
        }
        while self.unsent.front().is_some_and(|first| first.batch.created <= cutoff) {
            end(&mut self.take_unsent().promise, Err(error.clone()), None, shared);
        }
        while self.head.is_some_and(|head| head.created <= cutoff) {
            let (batch, head) = self.queue.take_up_to(usize::MAX);
            self.head = head;
            if let Some(mut batch) = batch {
                end(&mut batch.promise, Err(error.clone()), None, shared);
            }
        }
    }

    /// What keeps all of its leader's lanes from sending is newer than its own last error.
    pub(super) fn timeout_error(&self, of_leader: Option<&Error>, shared: &Shared) -> Error {
        timed_out(&self.to_string(), of_leader.or(self.last_error.as_deref()), shared)
    }
}

impl fmt::Display for Lane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "partition {} of topic {:?}", self.queue.number, self.queue.topic.name)
    }
}

pub(super) fn timed_out(place: &str, cause: Option<&Error>, shared: &Shared) -> Error {
    let key = shared.settings.config.key("delivery.timeout.ms");
    let timeout = shared.settings.config.delivery_timeout;
    let because = cause.map(|cause| format!("; last: {cause}")).unwrap_or_default();
    Error::new(ErrorKind::TimedOut, format!("{place} took no record within {key} ({timeout:?}){because}"))
        .with_code(cause.and_then(Error::code))
}

/// `earlier` has the partition's last records before these that a listener has yet to hear of.
pub(super) fn end(
    promise: &mut Promise,
    written: Result<Receipt, Error>,
    earlier: Option<&mut Promise>,
    shared: &Shared,
) {
    let written = written.map_err(|error| promise.own(error));
    shared.progress.count(promise.len(), written.as_ref().err());
    promise.end(written, earlier);
}

impl Started {
    fn new(batch: Sealed, sequence: Option<i32>) -> Self {
        Self {
            batch,
            sequence,
            attempts: 0,
            excused: 0,
            is_in_flight: false,
            doubt: Doubt::None,
            may_be_duplicate: false,
            append_time: None,
        }
    }

    /// From then on, a broker can't recognise it.
    fn forget_sequence(&mut self) {
        self.sequence = None;
        self.doubt = Doubt::None;
    }
}

/// Sequences wrap from the greatest `i32` to 0.
fn advance(sequence: i32, records: i32) -> i32 {
    sequence.wrapping_add(records) & i32::MAX
}

#[cfg(test)]
mod tests {
    use super::advance;

    #[test]
    fn sequences_wrap_to_zero() {
        assert_eq!(advance(i32::MAX - 5, 5), i32::MAX);
        assert_eq!(advance(i32::MAX, 1), 0);
        assert_eq!(advance(i32::MAX - 1, 5), 3);
    }
}
