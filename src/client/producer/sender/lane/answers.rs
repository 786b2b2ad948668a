//! What a lane makes of a broker's answer for one batch.
//!
//! When the oldest batch is out of order, its batches must be numbered anew, which would double any that
//! the log has already. A broker recognises a retry of a producer's last five batches, but after a restart only
//! of its very last. So a lane probes first: it sends each batch in doubt under its old numbers. If one is
//! taken or recognised, all before it are in the log. If none is, none of them is.

use std::collections::BTreeMap;
use std::time::Instant;

use super::{Lane, Started, advance};
use crate::client::engine::Remedy;
use crate::client::producer::shared::Shared;
use crate::time::after;
use crate::{Error, ErrorCode, ErrorKind, Route, TopicId};

/// Passing errors after which the batch is surely not in the log.
const PRECEDE_THE_APPEND: [ErrorCode; 4] = [
    ErrorCode::CORRUPT_MESSAGE,
    ErrorCode::NOT_ENOUGH_REPLICAS,
    ErrorCode::UNKNOWN_TOPIC_ID,
    ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
];

/// A broker forgets a producer, and then takes any sequence from it, once the timestamp of its last
/// record is `producer.id.expiration.ms` old. That is a day by default; this leaves an hour for the clocks.
fn may_be_forgotten(timestamp: i64, unix_ms: i64) -> bool {
    const REMEMBERED_FOR_MS: i64 = 23 * 60 * 60 * 1000;
    timestamp < unix_ms - REMEMBERED_FOR_MS
}

fn likely_written() -> Error {
    let code = ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER;
    let message = format!("the record is likely in the log already, from an earlier attempt: {code}");
    Error::new(ErrorKind::Rejected, message).with_code(Some(code))
}

/// What became of one attempt.
pub(crate) enum Answer {
    Written {
        offset: Option<i64>,
        append_time: Option<i64>,
    },
    Refused(Refusal),
    /// The connection failed, for whatever reason.
    Unanswered(Error),
}

pub(crate) struct Refusal {
    pub(crate) error: Error,
    pub(crate) remedy: Remedy,
    pub(crate) has_log_start: bool,
    /// The records that are to blame, by their indexes in the batch (KIP-467).
    pub(crate) record_errors: BTreeMap<u32, Error>,
}

/// Whether an attempt whose outcome isn't known may have put a batch's records in the log.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Doubt {
    None,
    /// As this very batch, which a probe can settle.
    Whole,
    /// Within a batch that has been split since. A broker that has that one finds this out of order.
    Part,
    /// A broker may remember only a later batch, which has ended and so can't serve as a probe.
    Unprovable,
}

#[derive(Clone, Copy)]
pub(super) struct Probe {
    /// How many of the oldest batches have been found out of order.
    pub(super) passed: usize,
    pub(super) route: Route,
    pub(super) topic_id: Option<TopicId>,
}

impl Lane {
    /// Takes the answer for the oldest batch in flight. Answers come in order, since all are on one connection.
    pub(crate) fn settle(&mut self, answer: Answer, shared: &Shared, now: Instant, unix_ms: i64) {
        let Some(position) = self.started.iter().position(|started| started.is_in_flight) else { return };
        self.in_flight -= 1;
        self.started[position].is_in_flight = false;
        self.is_steady = false;
        match answer {
            Answer::Written { offset, append_time } => {
                let started = &mut self.started[position];
                // Kafka gives the batch's own greatest timestamp for a retry that it recognises.
                let is_own = |time: &i64| started.attempts > 1 && *time == started.batch.header.max_timestamp;
                started.append_time = append_time.filter(|time| !is_own(time));
                self.on_written(position, offset, shared, unix_ms);
            }
            Answer::Unanswered(error) => self.retry_in_doubt(position, error, shared, now),
            Answer::Refused(refusal) => self.on_refused(position, refusal, shared, now),
        }
    }

    fn on_written(&mut self, position: usize, offset: Option<i64>, shared: &Shared, unix_ms: i64) {
        let proved = self.probe.take().map_or(0, |probe| probe.passed);
        if self.started[position].doubt == Doubt::Part {
            // It was in order, so the batch that it came from isn't in the log.
            let parts = self.started.iter_mut().filter(|started| started.doubt == Doubt::Part);
            parts.for_each(|started| started.doubt = Doubt::None);
        }
        // A broker that had forgotten the producer would have taken this batch without the earlier ones.
        let is_proof = proved == 0 || !may_be_forgotten(self.last_written_at, unix_ms);
        for _ in 0..proved {
            self.end(0, if is_proof { Ok(None) } else { Err(likely_written()) }, shared);
        }
        let started = &mut self.started[position - proved];
        self.last_written_at = started.batch.header.max_timestamp;
        if started.doubt != Doubt::None && may_be_forgotten(self.last_written_at, unix_ms) {
            started.may_be_duplicate = true;
        }
        self.end(position - proved, Ok(offset), shared);
        self.is_steady =
            !self.has_gap && self.started.iter().all(|started| started.is_in_flight && started.attempts == 1);
        self.last_error = None;
    }

    fn on_refused(&mut self, position: usize, refusal: Refusal, shared: &Shared, now: Instant) {
        let Refusal { error, remedy, has_log_start, record_errors } = refusal;
        let records = self.started[position].batch.promise.len();
        let is_idempotent = shared.settings.is_idempotent;
        let may_renumber = is_idempotent && !shared.settings.is_transactional;
        // Its own sequence is no guide: the answer for an earlier batch may have taken that away.
        let is_oldest = position == self.probe.as_ref().map_or(0, |probe| probe.passed);
        match error.code().unwrap_or_default() {
            ErrorCode::MESSAGE_TOO_LARGE | ErrorCode::RECORD_LIST_TOO_LARGE if records > 1 => {
                self.split(position, |index| index == records / 2, shared);
            }
            ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER | ErrorCode::UNKNOWN_PRODUCER_ID
                if is_idempotent && !is_oldest =>
            {
                self.excuse(position, error, shared);
            }
            ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER if may_renumber => {
                self.on_out_of_order(position, error, shared, now)
            }
            ErrorCode::UNKNOWN_PRODUCER_ID if may_renumber && has_log_start => {
                self.renumber(position, self.started.len(), error, shared, now);
            }
            ErrorCode::UNKNOWN_PRODUCER_ID if may_renumber => self.retry(position, error, shared, now),
            code if PRECEDE_THE_APPEND.contains(&code) => self.retry(position, error, shared, now),
            _ if matches!(remedy, Remedy::Retry | Remedy::Refresh) => {
                self.retry_in_doubt(position, error, shared, now)
            }
            _ if record_errors.range(..records).next().is_some() => {
                self.fail_records(position, record_errors, shared)
            }
            code => {
                if code == ErrorCode::UNKNOWN_SERVER_ERROR {
                    self.started[position].doubt_attempt(shared);
                }
                self.end(position, Err(error), shared);
            }
        }
    }

    fn on_out_of_order(&mut self, position: usize, error: Error, shared: &Shared, now: Instant) {
        let is_in_doubt =
            |position| self.started.get(position).is_some_and(|it: &Started| it.doubt != Doubt::None);
        if let Some((route, _)) =
            self.last_attempt.filter(|_| is_in_doubt(position) && is_in_doubt(position + 1))
        {
            self.probe = Some(Box::new(Probe { passed: position + 1, route, topic_id: self.topic_id }));
            self.started[position].excused += 1;
            return;
        }
        let is_unproved = |started: &Started| matches!(started.doubt, Doubt::Part | Doubt::Unprovable);
        let unproved =
            self.started.iter().take(position + 1).rposition(is_unproved).map_or(0, |last| last + 1);
        if unproved == 0 || self.has_gap {
            return self.renumber(position, unproved, error, shared, now);
        }
        // Nothing else explains the answer. They aren't called delivered, since a broker that has
        // lost earlier records gives the same one.
        for _ in 0..unproved {
            self.end(0, Err(likely_written()), shared);
        }
    }

    /// Starts a new epoch. Of the oldest `unproved` batches, those in doubt may be in the log already.
    fn renumber(&mut self, position: usize, unproved: usize, error: Error, shared: &Shared, now: Instant) {
        let topic = &*self.queue.topic.name;
        let partition = self.queue.number;
        let mut doubtful_records = 0;
        for started in self.started.iter_mut().take(unproved).filter(|started| started.doubt != Doubt::None) {
            started.may_be_duplicate = true;
            doubtful_records += started.batch.promise.len();
        }
        if doubtful_records > 0 {
            tracing::warn!(
                topic,
                partition,
                "{doubtful_records} records are sent again that may be in the log: {error}"
            );
        }
        let is_own_gap = std::mem::replace(&mut self.has_gap, true);
        if !is_own_gap {
            tracing::warn!(topic, partition, "the broker has lost track of acknowledged records: {error}");
        }
        self.started.iter_mut().for_each(Started::forget_sequence);
        let was_probed = self.probe.take().is_some();
        if is_own_gap || was_probed {
            self.excuse(position, error, shared)
        } else {
            self.retry(position, error, shared, now)
        }
    }

    /// Being turned away for another batch's failure costs neither a retry nor a wait.
    fn excuse(&mut self, position: usize, error: Error, shared: &Shared) {
        self.started[position].excused += 1;
        if self.started[position].batch.promise.len() == 0 {
            self.end(position, Err(error), shared);
        }
    }

    fn retry_in_doubt(&mut self, position: usize, error: Error, shared: &Shared, now: Instant) {
        self.started[position].doubt_attempt(shared);
        self.retry(position, error, shared, now);
    }

    fn retry(&mut self, position: usize, error: Error, shared: &Shared, now: Instant) {
        let started = &self.started[position];
        let attempts = started.attempts - started.excused;
        let has_expired = started.batch.promise.len() == 0;
        if has_expired || attempts > shared.settings.config.retries {
            return self.end(position, Err(error), shared);
        }
        tracing::debug!(
            topic = &*self.queue.topic.name,
            partition = self.queue.number,
            attempts,
            "will retry: {error}"
        );
        let delay = shared.settings.backoff.delay(u32::try_from(attempts - 1).unwrap_or(u32::MAX));
        self.retry_at = Some(after(now, delay));
        self.last_error = Some(error.into());
    }

    /// Fails the records that a broker has named. The others of their batch go on.
    fn fail_records(&mut self, position: usize, mut errors: BTreeMap<u32, Error>, shared: &Shared) {
        let starts_part = |index: u32| errors.contains_key(&index) || errors.contains_key(&(index - 1));
        let parts = self.split(position, starts_part, shared);
        let mut position = position;
        let mut index = 0;
        for _ in 0..parts {
            let error = errors.remove(&index);
            index += self.started[position].batch.promise.len();
            match error {
                Some(error) => self.end(position, Err(error), shared),
                None => position += 1,
            }
        }
    }

    /// The parts keep their records' sequence numbers, and the attempt doesn't count. Gives how many there are.
    fn split(&mut self, position: usize, starts_part: impl Fn(u32) -> bool, shared: &Shared) -> usize {
        let Some(whole) = self.started.remove(position) else { return 0 };
        let Started { batch, mut sequence, attempts, excused, doubt, may_be_duplicate, .. } = whole;
        let doubt = if doubt == Doubt::Whole { Doubt::Part } else { doubt };
        let parts = batch.split(shared.settings.codec, starts_part);
        let count = parts.len();
        for (offset, part) in parts.into_iter().enumerate() {
            let records = part.header.count;
            let part = Started {
                attempts: attempts - 1,
                excused,
                doubt,
                may_be_duplicate,
                ..Started::new(part, sequence)
            };
            self.started.insert(position + offset, part);
            sequence = sequence.map(|first| advance(first, records));
        }
        count
    }
}

impl Started {
    /// Notes that its last attempt may have been written.
    fn doubt_attempt(&mut self, shared: &Shared) {
        self.may_be_duplicate |= !shared.settings.is_idempotent;
        // Without a sequence, it was behind a batch that was out of order.
        if self.sequence.is_some() && self.doubt == Doubt::None {
            self.doubt = Doubt::Whole;
        }
    }
}
