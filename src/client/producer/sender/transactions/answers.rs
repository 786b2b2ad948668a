//! What each answer of a coordinator means for the transaction.

use super::requests::InFlight;
use super::{Begun, TransactionManager};
use crate::client::engine::{ClientRequest, Dispatcher, Pending, Remedy, Response};
use crate::client::producer::sender::lane::{Enlistment, Identity, Lane};
use crate::client::producer::sender::slots::Slots;
use crate::client::producer::transactional::hand_off::Phase;
use crate::wire::messages::init_producer_id::{FIRST_WITH_EPOCH, InitProducerIdResponse};
use crate::wire::messages::transactions::EndTxnResponse;
use crate::wire::messages::{self, Outcome};
use crate::{Error, ErrorCode, ErrorKind};

struct Failure {
    error: Error,
    remedy: Remedy,
    /// Whether an attempt may have been carried out all the same.
    is_in_doubt: bool,
}

type Answer<T> = Result<Response<T>, Failure>;

impl TransactionManager {
    /// Pushes the lanes that may send now onto `changed`. An error ends the producer.
    pub(in crate::client::producer::sender) fn read_answer(
        &mut self,
        lanes: &mut Slots<Lane>,
        changed: &mut Vec<usize>,
        dispatcher: &mut Dispatcher,
    ) -> Result<(), Error> {
        let Some(in_flight) = self.in_flight.take() else { return Ok(()) };
        let outcome = match &in_flight {
            InFlight::Init(pending) => {
                self.take(pending, dispatcher).map(|answer| self.on_init(answer, dispatcher))
            }
            InFlight::AddPartitions(pending, indexes) => self.take(pending, dispatcher).map(|answer| {
                if answer.is_ok() {
                    indexes.iter().for_each(|index| lanes[*index].enlistment = Enlistment::Added);
                    changed.extend(indexes);
                } else {
                    self.unadded.extend(indexes);
                }
                self.on_added(answer)
            }),
            InFlight::AddOffsets(pending) => self.take(pending, dispatcher).map(|answer| {
                self.is_group_added = answer.is_ok();
                self.on_added(answer)
            }),
            InFlight::CommitOffsets(pending) => self.take(pending, dispatcher).map(|answer| {
                // Under the second protocol it adds the group, even if the offsets are then refused.
                self.begun = Begun::Yes;
                if answer.is_ok() {
                    self.offsets.pop_front();
                    self.is_group_added = false;
                }
                answer.map(drop).or_else(|failure| self.on_failure(failure))
            }),
            InFlight::End(pending) => {
                self.take(pending, dispatcher).map(|answer| self.on_ended(answer, lanes, dispatcher))
            }
        };
        outcome.unwrap_or_else(|| {
            self.in_flight = Some(in_flight);
            Ok(())
        })
    }

    fn take<R: ClientRequest>(
        &mut self,
        pending: &Pending<R>,
        dispatcher: &Dispatcher,
    ) -> Option<Answer<<R as messages::Request>::Response>> {
        let outcome = pending.take()?;
        self.wants_new_epoch |= pending.was_unanswered();
        let error = match outcome {
            Ok(response) => match response.body.first_error() {
                None => return Some(Ok(response)),
                Some(code) => self.refusal(<R as messages::Request>::API, code).at(&response.broker),
            },
            Err(error) => error,
        };
        let remedy = match error.code() {
            Some(code) => R::REMEDY(code),
            None if error.kind() == ErrorKind::TimedOut => Remedy::Abort,
            // What has worked may work again. Dialling has its own backoff.
            None if dispatcher.is_later_login_failure(&error) => Remedy::Retry,
            None if error.kind() == ErrorKind::Tls && self.identity.is_some() => Remedy::Retry,
            None => Remedy::End,
        };
        // A coordinator that is being replaced refuses what it may have written.
        let is_in_doubt = pending.was_unanswered() || pending.last_failure().is_some();
        Some(Err(Failure { error, remedy, is_in_doubt }))
    }

    fn refusal(&self, api: messages::Api, code: ErrorCode) -> Error {
        let advice = likely_cause(code);
        Error::from_broker(code, format!("{api} for transactional id {:?}: {code}{advice}", self.id))
    }

    fn on_failure(&mut self, Failure { error, remedy, .. }: Failure) -> Result<(), Error> {
        match remedy {
            Remedy::End => return Err(error),
            // The abort has cut it short.
            _ if self.is_aborting() => {}
            Remedy::Abort => self.fail(error),
            _ => self.hand_off.state.lock().obstacle = Some(error),
        }
        Ok(())
    }

    fn on_init(
        &mut self,
        answer: Answer<InitProducerIdResponse>,
        dispatcher: &Dispatcher,
    ) -> Result<(), Error> {
        let mut denial = None;
        self.phase = match answer {
            Ok(Response { body, version, .. }) => {
                self.identity = Some(checked((body.producer_id, body.producer_epoch))?);
                self.can_raise_epoch = version >= FIRST_WITH_EPOCH;
                self.wants_new_epoch = false;
                self.is_v2 = Self::is_v2_allowed(dispatcher);
                Phase::Ready
            }
            Err(Failure { error, remedy: Remedy::Abort, .. }) => {
                denial = Some(error);
                Phase::Uninitialized
            }
            Err(failure) => return self.on_failure(failure),
        };
        self.hand_off.change(|state| {
            state.phase = self.phase;
            state.failure = denial;
            state.obstacle = None;
        });
        Ok(())
    }

    fn on_added<T>(&mut self, answer: Answer<T>) -> Result<(), Error> {
        match answer {
            Ok(_) => self.begun = Begun::Yes,
            Err(failure) => {
                if failure.is_in_doubt && self.begun == Begun::No {
                    self.begun = Begun::Perhaps;
                }
                self.on_failure(failure)?;
            }
        }
        Ok(())
    }

    fn on_ended(
        &mut self,
        answer: Answer<EndTxnResponse>,
        lanes: &mut Slots<Lane>,
        dispatcher: &mut Dispatcher,
    ) -> Result<(), Error> {
        match answer {
            Ok(Response { body, .. }) if self.is_v2 => {
                self.identity = Some(checked((body.producer_id, body.producer_epoch))?)
            }
            Ok(_) => {}
            // The request that was in doubt hadn't arrived, so there is nothing to abort.
            Err(failure)
                if self.begun == Begun::Perhaps
                    && failure.error.code() == Some(ErrorCode::INVALID_TXN_STATE) => {}
            // Nothing can follow an abort that is refused, or a commit that may have happened.
            Err(Failure { error, remedy: Remedy::Abort, is_in_doubt })
                if self.is_aborting() || is_in_doubt || self.is_end_in_doubt =>
            {
                return Err(error);
            }
            Err(failure) => {
                self.is_end_in_doubt |= failure.is_in_doubt;
                return self.on_failure(failure);
            }
        }
        self.conclude(lanes, dispatcher);
        Ok(())
    }
}

/// To follow the code in a message.
pub(in crate::client::producer::sender) fn likely_cause(code: ErrorCode) -> &'static str {
    match code {
        ErrorCode::PRODUCER_FENCED | ErrorCode::INVALID_PRODUCER_EPOCH | ErrorCode::INVALID_TXN_STATE => {
            "; another producer has taken the transactional id, or the transaction outlasted transaction.timeout.ms"
        }
        ErrorCode::INVALID_TRANSACTION_TIMEOUT => {
            "; transaction.timeout.ms must be from 1 to the brokers' transaction.max.timeout.ms"
        }
        ErrorCode::ILLEGAL_GENERATION | ErrorCode::UNKNOWN_MEMBER_ID => {
            "; the consumer's group has rebalanced"
        }
        _ => "",
    }
}

fn checked(identity: Identity) -> Result<Identity, Error> {
    match identity {
        (0.., 0..) => Ok(identity),
        _ => Err(Error::new(ErrorKind::Malformed, "the coordinator gave a negative producer id or epoch")),
    }
}
