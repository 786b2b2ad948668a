//! The transaction manager: which lanes may send, and what a transaction needs next.
//!
//! It keeps one request in flight, and never gives one up that has left. A request that went unanswered may still
//! arrive, and under the older protocol a broker would take it for part of the next transaction (KAFKA-17754).
//! So that one then gets a new epoch, which under the second protocol each has anyway.

mod answers;
mod requests;

use std::collections::VecDeque;
use std::mem;
use std::time::Instant;

use super::lane::{Enlistment, Identity, Lane};
use super::slots::Slots;
use crate::client::engine::Dispatcher;
use crate::client::producer::shared::Shared;
use crate::client::producer::transactional::hand_off::{HandOff, Phase};
use crate::sync::Arc;
use crate::time::after;
use crate::wire::messages::transactions::TRANSACTION_VERSION;
use crate::{Error, ErrorKind, GroupOffsets, TransactionError};
pub(super) use answers::likely_cause;
use requests::InFlight;

/// Whether the coordinator knows of the transaction.
#[derive(Clone, Copy, PartialEq)]
enum Begun {
    No,
    Perhaps,
    Yes,
}

pub(super) struct TransactionManager {
    shared: Arc<Shared>,
    hand_off: Arc<HandOff>,
    id: String,
    /// As of the start of the turn.
    phase: Phase,
    failure: Option<Error>,
    /// When to give up on the last transaction, once the producer is closed or dropped.
    close_by: Option<Instant>,
    pub(super) identity: Option<Identity>,
    /// Whether it speaks KIP-890's second protocol. That changes only between transactions.
    pub(super) is_v2: bool,
    can_raise_epoch: bool,
    wants_new_epoch: bool,
    in_flight: Option<InFlight>,
    begun: Begun,
    /// Whether an EndTxn that has failed may have been carried out.
    is_end_in_doubt: bool,
    /// The lanes that have had records in this transaction, and those of them that no request has named yet.
    lanes: Vec<usize>,
    unadded: Vec<usize>,
    offsets: VecDeque<GroupOffsets>,
    /// Whether the group of the first of those has been added.
    is_group_added: bool,
    /// How many records of earlier transactions have failed.
    failed_before: u64,
}

impl TransactionManager {
    pub(super) fn new(shared: Arc<Shared>, hand_off: Arc<HandOff>) -> Self {
        Self {
            id: shared.settings.config.transactional_id.clone().unwrap_or_default(),
            shared,
            hand_off,
            phase: Phase::Uninitialized,
            failure: None,
            close_by: None,
            identity: None,
            is_v2: false,
            can_raise_epoch: false,
            wants_new_epoch: false,
            in_flight: None,
            begun: Begun::No,
            is_end_in_doubt: false,
            lanes: Vec::new(),
            unadded: Vec::new(),
            offsets: VecDeque::new(),
            is_group_added: false,
            failed_before: 0,
        }
    }

    /// Call it before the notices are read, so that those include every record of a transaction that is ending.
    pub(super) fn look(&mut self, is_closing: bool, now: Instant) {
        let mut state = self.hand_off.state.lock();
        self.phase = state.phase;
        if self.failure.is_none() && state.phase != Phase::Uninitialized {
            self.failure.clone_from(&state.failure);
        }
        if state.phase == Phase::Committing {
            self.offsets.extend(state.offsets.drain(..));
        }
        // By then its records have ended, and the coordinator has aborted it.
        let config = &self.shared.settings.config;
        if is_closing {
            self.close_by.get_or_insert(after(now, config.delivery_timeout.max(config.transaction_timeout)));
        }
    }

    fn is_ending(&self) -> bool {
        matches!(self.phase, Phase::Committing | Phase::Aborting)
    }

    /// Whether a producer that is closing has to go on for it.
    pub(super) fn holds_up_close(&self, dispatcher: &mut Dispatcher) -> bool {
        self.is_ending() && self.close_by.is_some_and(|deadline| !dispatcher.is_due(deadline))
    }

    /// The error for all records that haven't ended, if they are not to be sent.
    pub(super) fn why_doomed(&mut self) -> Option<Error> {
        if self.failure.is_none() {
            let failed = self.shared.progress.report.lock().failures.after(self.failed_before);
            if let Err(error) = failed
                && self.phase != Phase::Aborting
            {
                self.fail(error);
            }
        }
        let aborted = |text: String| Error::new(ErrorKind::Aborted, text);
        match (&self.failure, self.phase) {
            (Some(failure), _) => Some(aborted(format!("the transaction has failed: {failure}"))),
            (None, Phase::Aborting) => Some(aborted("the transaction was aborted".into())),
            // A send that raced with the close must not begin another.
            (None, Phase::Committing) => None,
            (None, _) => self.close_by.map(|_| self.shared.progress.why_closed()),
        }
    }

    fn fail(&mut self, error: Error) {
        let failure = self.hand_off.change(|state| state.failure.get_or_insert(error).clone());
        self.failure = Some(failure);
    }

    fn is_aborting(&self) -> bool {
        self.failure.is_some() || self.phase == Phase::Aborting
    }

    /// For a lane that has records. Under the second protocol, its first batch adds it.
    pub(super) fn enlist(&mut self, lane: &mut Lane) {
        let is_over = self.is_aborting() || (self.close_by.is_some() && self.phase != Phase::Committing);
        let Some(identity) = self.identity.filter(|_| lane.enlistment == Enlistment::None && !is_over) else {
            return;
        };
        lane.adopt(identity);
        self.lanes.push(lane.queue.index);
        if self.is_v2 {
            lane.enlistment = Enlistment::Added;
            self.begun = Begun::Yes;
        } else {
            lane.enlistment = Enlistment::Asked;
            self.unadded.push(lane.queue.index);
        }
    }

    /// A later lane for the same partition starts at sequence 0, which a broker would take for a retry in the same epoch.
    pub(super) fn may_retire(&mut self, lane: &Lane) -> bool {
        let is_of_this_epoch = lane.identity == self.identity;
        self.wants_new_epoch |= is_of_this_epoch;
        !is_of_this_epoch || lane.identity.is_none()
    }

    /// `is_drained` if every record has ended and every Produce request has had its answer.
    pub(super) fn send_next(
        &mut self,
        is_drained: bool,
        lanes: &mut Slots<Lane>,
        dispatcher: &mut Dispatcher,
    ) {
        if let Some(in_flight) = &self.in_flight {
            if self.is_aborting() {
                in_flight.stop_adding();
            }
            self.hand_off.state.lock().obstacle = in_flight.last_failure();
            return;
        }
        self.in_flight = match self.phase {
            Phase::Initializing if self.close_by.is_none() => Some(self.init(dispatcher)),
            _ if !self.is_aborting() && !self.unadded.is_empty() => {
                Some(self.add_partitions(lanes, dispatcher))
            }
            _ if !self.is_aborting() && !self.offsets.is_empty() => Some(self.send_offsets(dispatcher)),
            _ if !self.is_ending() || !is_drained => None,
            _ if self.begun == Begun::No => return self.conclude(lanes, dispatcher),
            _ => Some(self.end(dispatcher)),
        };
    }

    fn is_v2_allowed(dispatcher: &Dispatcher) -> bool {
        dispatcher.finalized_feature(TRANSACTION_VERSION) >= Some(2)
    }

    /// Once the coordinator has ended the transaction, or never knew of it.
    fn conclude(&mut self, lanes: &mut Slots<Lane>, dispatcher: &mut Dispatcher) {
        let mut has_gap = false;
        for index in mem::take(&mut self.lanes) {
            has_gap |= lanes[index].discharge();
        }
        let is_v2_allowed = Self::is_v2_allowed(dispatcher);
        let wants_new_epoch = (mem::take(&mut self.wants_new_epoch) && self.can_raise_epoch) || is_v2_allowed;
        let needs_init = !self.is_v2 && (has_gap || wants_new_epoch);
        self.is_v2 &= is_v2_allowed;
        self.begun = Begun::No;
        self.is_end_in_doubt = false;
        self.unadded.clear();
        self.offsets.clear();
        self.is_group_added = false;
        self.failed_before = self.shared.progress.report.lock().failures.count;
        let failure = self.failure.take().filter(|_| self.phase == Phase::Committing);
        self.phase = if needs_init { Phase::Initializing } else { Phase::Ready };
        self.hand_off.change(|state| {
            state.give_verdict(failure.map(TransactionError::Abort).map_or(Ok(()), Err));
            state.phase = self.phase;
            state.failure = None;
            state.obstacle = None;
            state.offsets.clear();
        });
        dispatcher.wake_by(dispatcher.now());
    }

    /// For the end of the I/O thread.
    pub(super) fn finish(&self, fatal_error: Option<Error>) {
        let error = fatal_error.unwrap_or_else(|| {
            Error::new(
                ErrorKind::Closed,
                "the producer was closed before the coordinator had confirmed the transaction's end",
            )
        });
        self.hand_off.change(|state| {
            state.give_verdict(Err(TransactionError::Fatal(error.clone())));
            state.phase = Phase::Finished;
            state.failure = Some(error);
        });
    }
}
