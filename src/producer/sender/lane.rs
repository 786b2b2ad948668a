//! One partition as the I/O thread sees it: its batches under way, in order, and their sequence numbers.
//!
//! A batch keeps its numbers for as long as it may be in the log, so a retry can't double it. Only
//! when a broker says that the oldest batch is out of order is none of them there, and they start anew.
//! The exception is a part of a split batch: see `Doubt`.

use std::collections::VecDeque;
use std::time::Instant;

use super::sealed::Sealed;
use crate::producer::accumulator::{Head, PartitionQueue, Promise};
use crate::producer::shared::Shared;
use crate::records::BatchHeader;
use crate::sync::Arc;
use crate::time::after;
use crate::{Error, ErrorCode, ErrorKind, Route, TopicId};

/// A producer id with an epoch. Brokers keep epochs by partition, so each lane raises its own.
pub(super) type Identity = (i64, i16);

/// What became of one attempt.
pub(super) enum Answer {
    Written(Option<i64>),
    /// With whether the broker gave the start of its log.
    Failed(Error, bool),
}

/// Whether an attempt whose outcome isn't known may have put a batch's records in the log.
#[derive(Clone, Copy, PartialEq)]
enum Doubt {
    None,
    /// As this very batch, which a broker would recognise.
    Whole,
    /// Within a batch that has been split since. A broker that has that one finds this out of order.
    Part,
}

struct Started {
    batch: Sealed,
    sequence: Option<i32>,
    attempts: usize,
    /// The attempts that don't count against `retries`.
    excused: usize,
    is_in_flight: bool,
    doubt: Doubt,
}

pub(super) struct Lane {
    pub(super) queue: Arc<PartitionQueue>,
    /// Of the batches that are still in the queue.
    pub(super) head: Option<Head>,
    pub(super) is_listed: bool,
    started: VecDeque<Started>,
    in_flight: usize,
    /// The route of the last attempt, and when it was made.
    last_attempt: Option<(Route, Instant)>,
    retry_at: Option<Instant>,
    pub(super) last_error: Option<Error>,
    /// Whether batches may follow each other unanswered. Not before the first answer, since a broker
    /// that doesn't know the producer would take a later batch without the earlier one.
    is_steady: bool,
    identity: Option<Identity>,
    next_sequence: i32,
    /// Whether the broker may expect another sequence than the next.
    has_gap: bool,
    topic_id: Option<TopicId>,
}

/// When a lane can send.
pub(super) enum Readiness {
    Now,
    /// It can go along with another partition's batch, and must go at this time.
    Lingering(Instant),
    Backoff(Instant),
    /// It has nothing, or waits for answers.
    No,
}

impl Lane {
    pub(super) fn new(queue: Arc<PartitionQueue>) -> Self {
        Self {
            queue,
            head: None,
            is_listed: false,
            started: VecDeque::new(),
            in_flight: 0,
            last_attempt: None,
            retry_at: None,
            last_error: None,
            is_steady: false,
            identity: None,
            next_sequence: 0,
            has_gap: false,
            topic_id: None,
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.head.is_none() && self.started.is_empty()
    }

    /// When the oldest record that hasn't ended was accepted.
    pub(super) fn oldest(&self) -> Option<Instant> {
        let started = self
            .started
            .iter()
            .filter(|started| started.batch.promise.len() > 0)
            .map(|started| started.batch.created);
        started.chain(self.head.map(|head| head.created)).min()
    }

    /// Since when its first queued batch has been waiting without anything being sent.
    pub(super) fn unserved_since(&self) -> Option<Instant> {
        self.head.map(|head| self.last_attempt.map_or(head.created, |(_, at)| at.max(head.created)))
    }

    pub(super) fn readiness(
        &self,
        route: Route,
        topic_id: Option<TopicId>,
        shared: &Shared,
        hurry_up_to: Option<Instant>,
        now: Instant,
    ) -> Readiness {
        let last_route = self.last_attempt.map(|(route, _)| route);
        let may_follow = (self.is_steady || !shared.settings.is_idempotent)
            && last_route.and_then(Route::leader_id) == route.leader_id()
            && !self.is_recreated(topic_id);
        let has_retry = self.started.len() > self.in_flight;
        if self.in_flight > 0 && (has_retry || !may_follow) {
            return Readiness::No;
        }
        // A new leader is worth trying at once.
        let has_new_leader = route.leader_epoch() > last_route.and_then(Route::leader_epoch);
        match (self.retry_at.filter(|at| has_retry && *at > now && !has_new_leader), self.head) {
            (Some(at), _) => Readiness::Backoff(at),
            _ if has_retry => Readiness::Now,
            (None, Some(head)) => match after(head.created, shared.settings.config.linger) {
                due if head.is_full || due <= now || Some(head.created) <= hurry_up_to => Readiness::Now,
                due => Readiness::Lingering(due),
            },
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
        (self.identity, self.is_steady) = (None, false);
    }

    /// Seals the next batch if none is waiting for a retry, and gives the size of the one that is to go.
    pub(super) fn prepare(&mut self, shared: &Shared, room: usize) -> Option<usize> {
        if self.started.len() == self.in_flight {
            let (batch, head) = self.queue.take_up_to(room);
            self.head = head;
            self.started
                .push_back(Started::new(Sealed::new(batch?, shared.settings.config.compression_type), None));
        }
        Some(self.started.get(self.in_flight)?.batch.header.size).filter(|size| *size <= room)
    }

    /// Marks the prepared batch as in flight, and gives it with the header for this attempt.
    pub(super) fn launch(
        &mut self,
        route: Route,
        topic_id: Option<TopicId>,
        granted: Option<Identity>,
        shared: &Shared,
        now: Instant,
    ) -> (BatchHeader, &Sealed) {
        if self.is_recreated(topic_id) {
            (self.has_gap, self.is_steady) = (true, false);
        }
        self.topic_id = topic_id.or(self.topic_id);
        let position = self.in_flight;
        let sequence = granted
            .map(|granted| self.started[position].sequence.unwrap_or_else(|| self.number(position, granted)));
        (self.in_flight, self.last_attempt) = (position + 1, Some((route, now)));

        let started = &mut self.started[position];
        if started.attempts > 0 {
            shared.progress.report.lock().stats.retries += 1;
        }
        (started.sequence, started.attempts, started.is_in_flight) = (sequence, started.attempts + 1, true);
        let (producer_id, producer_epoch) = self.identity.filter(|_| granted.is_some()).unwrap_or((-1, -1));
        (
            BatchHeader {
                producer_id,
                producer_epoch,
                base_sequence: sequence.unwrap_or(-1),
                ..started.batch.header
            },
            &started.batch,
        )
    }

    /// The sequence of a batch that has none. A gap is closed by a new epoch, once nothing is in flight.
    fn number(&mut self, position: usize, granted: Identity) -> i32 {
        if self.identity.is_none() || (self.has_gap && position == 0) {
            let raised = self.identity.and_then(|(id, epoch)| Some((id, epoch.checked_add(1)?)));
            (self.identity, self.next_sequence, self.has_gap, self.is_steady) =
                (raised.or(Some(granted)), 0, false, false);
        }
        let sequence = self.next_sequence;
        self.next_sequence = advance(sequence, self.started[position].batch.header.count);
        sequence
    }

    /// Takes the answer for the oldest batch in flight. Answers come in order, since all are on one connection.
    pub(super) fn settle(&mut self, answer: Answer, shared: &Shared, now: Instant) {
        let Some(position) = self.started.iter().position(|started| started.is_in_flight) else { return };
        self.in_flight -= 1;
        self.started[position].is_in_flight = false;
        let (error, has_log_start) = match answer {
            Answer::Written(offset) => {
                if self.started[position].doubt == Doubt::Part {
                    // It was in order, so the batch that it came from isn't in the log.
                    let parts = self.started.iter_mut().filter(|started| started.doubt == Doubt::Part);
                    parts.for_each(|started| started.doubt = Doubt::None);
                }
                self.end(position, Ok(offset), shared);
                self.is_steady = !self.has_gap
                    && self.started.iter().all(|started| started.is_in_flight && started.attempts == 1);
                self.last_error = None;
                return;
            }
            Answer::Failed(error, has_log_start) => (error, has_log_start),
        };
        self.is_steady = false;

        let Started { batch, attempts, .. } = &self.started[position];
        let (attempts, has_expired) = (*attempts, batch.promise.len() == 0);
        // Its own sequence is no guide: the answer for an earlier batch may have taken that away.
        let is_lost_track = shared.settings.is_idempotent
            && [Some(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER), Some(ErrorCode::UNKNOWN_PRODUCER_ID)]
                .contains(&error.code());
        let is_too_large = [Some(ErrorCode::MESSAGE_TOO_LARGE), Some(ErrorCode::RECORD_LIST_TOO_LARGE)]
            .contains(&error.code());
        if is_too_large && batch.promise.len() > 1 {
            return self.split(position, shared);
        }
        let is_out_of_order = error.code() == Some(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER);
        let must_renumber = is_lost_track && position == 0 && (has_log_start || is_out_of_order);
        match self.started[position].doubt {
            Doubt::Part if must_renumber && is_out_of_order && !self.has_gap => {
                return self.fail_parts(&error, shared);
            }
            Doubt::None if !is_lost_track => self.started[position].doubt = Doubt::Whole,
            _ => {}
        }
        // Being turned away for another batch's failure costs neither a retry nor a wait.
        let is_blameless = (is_lost_track && position > 0) || (must_renumber && self.has_gap);
        self.started[position].excused += usize::from(is_blameless);
        let attempts = attempts - self.started[position].excused;
        if has_expired
            || !(error.is_retriable() || is_lost_track)
            || attempts > shared.settings.config.retries
        {
            return self.end(position, Err(error), shared);
        }
        if must_renumber {
            if !is_blameless {
                tracing::warn!(
                    topic = &*self.queue.topic.name,
                    partition = self.queue.number,
                    "the broker has lost track of acknowledged records: {error}"
                );
            }
            self.has_gap = true;
            self.started.iter_mut().for_each(Started::forget_sequence);
        }
        tracing::debug!(
            topic = &*self.queue.topic.name,
            partition = self.queue.number,
            attempts,
            "will retry: {error}"
        );
        if !is_blameless {
            self.retry_at = Some(after(
                now,
                shared.settings.backoff.delay(u32::try_from(attempts - 1).unwrap_or(u32::MAX)),
            ));
            self.last_error = Some(error);
        }
    }

    /// The halves keep their records' sequence numbers, and the attempt doesn't count.
    fn split(&mut self, position: usize, shared: &Shared) {
        let Some(Started { batch, mut sequence, attempts, excused, doubt, .. }) =
            self.started.remove(position)
        else {
            return;
        };
        let doubt = if doubt == Doubt::None { Doubt::None } else { Doubt::Part };
        for (offset, half) in batch.split(shared.settings.config.compression_type).into_iter().enumerate() {
            let count = half.header.count;
            self.started.insert(
                position + offset,
                Started { attempts: attempts - 1, excused, doubt, ..Started::new(half, sequence) },
            );
            sequence = sequence.map(|first| advance(first, count));
        }
    }

    /// New numbers would double their records. They aren't called delivered, since a broker that has
    /// lost earlier records gives the same answer.
    fn fail_parts(&mut self, cause: &Error, shared: &Shared) {
        let message = format!(
            "the record is likely in the log already, from an attempt before its batch was split: {cause}"
        );
        let error = Error::new(cause.kind(), message).with_code(cause.code());
        while self
            .started
            .front()
            .is_some_and(|started| started.doubt == Doubt::Part && !started.is_in_flight)
        {
            self.end(0, Err(error.clone()), shared);
        }
    }

    fn end(&mut self, position: usize, written: Result<Option<i64>, Error>, shared: &Shared) {
        let Some(mut started) = self.started.remove(position) else { return };
        self.has_gap |= written.is_err() && started.sequence.is_some();
        end(&mut started.batch.promise, written.map(|offset| (self.queue.number, offset)), shared);
    }

    /// Fails the records that were accepted up to `cutoff`. A batch in flight stays until it is answered.
    pub(super) fn fail_up_to(&mut self, cutoff: Instant, error: &Error, shared: &Shared) {
        let mut position = 0;
        while let Some(started) = self.started.get_mut(position) {
            if started.batch.created > cutoff {
                position += 1;
            } else if started.is_in_flight {
                end(&mut started.batch.promise, Err(error.clone()), shared);
                position += 1;
            } else {
                self.end(position, Err(error.clone()), shared);
            }
        }
        while self.head.is_some_and(|head| head.created <= cutoff) {
            let (batch, head) = self.queue.take_up_to(usize::MAX);
            self.head = head;
            batch.into_iter().for_each(|mut batch| end(&mut batch.promise, Err(error.clone()), shared));
        }
    }

    pub(super) fn timeout_error(&self, shared: &Shared) -> Error {
        let place = format!("partition {} of topic {:?}", self.queue.number, self.queue.topic.name);
        timed_out(&place, self.last_error.as_ref(), shared)
    }
}

pub(super) fn timed_out(place: &str, cause: Option<&Error>, shared: &Shared) -> Error {
    let (timeout, because) = (
        shared.settings.config.delivery_timeout,
        cause.map(|cause| format!("; last: {cause}")).unwrap_or_default(),
    );
    Error::new(
        ErrorKind::TimedOut,
        format!("{place} took no record within delivery.timeout.ms ({timeout:?}){because}"),
    )
    .with_code(cause.and_then(Error::code))
}

pub(super) fn end(promise: &mut Promise, written: Result<(i32, Option<i64>), Error>, shared: &Shared) {
    shared.progress.count(promise.len(), written.as_ref().err());
    promise.end(written);
}

impl Started {
    fn new(batch: Sealed, sequence: Option<i32>) -> Self {
        Self { batch, sequence, attempts: 0, excused: 0, is_in_flight: false, doubt: Doubt::None }
    }

    /// For a batch that is known not to be in the log.
    fn forget_sequence(&mut self) {
        (self.sequence, self.doubt) = (None, Doubt::None);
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
