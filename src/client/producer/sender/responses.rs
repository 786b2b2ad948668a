//! Reads Produce responses: each batch's fate, and leader hints.

use super::Sender;
use super::lane::{Answer, Refusal};
use super::produce::SentBatch;
use super::transactions::likely_cause;
use crate::client::engine::{Dispatcher, Remedy, errors};
use crate::metadata::LeaderHint;
use crate::wire::messages::produce::{ProducedPartition, RecordError};
use crate::{Error, ErrorCode, Node};

impl Sender {
    pub(super) fn read_responses(&mut self, dispatcher: &Dispatcher) {
        let mut ended = Vec::new();
        for broker in self.brokers.values_mut() {
            while let Some(outcome) = broker.in_flight.front().and_then(|oldest| oldest.take()) {
                ended.extend(broker.in_flight.pop_front().map(|pending| (pending, outcome)));
            }
        }
        self.may_have_freed |= !ended.is_empty();
        for (pending, outcome) in ended {
            let batches = &pending.request().batches;
            if let Ok(response) = &outcome {
                let (produced, endpoints) = &response.body;
                let hints =
                    batches.iter().zip(produced).filter_map(|(batch, it)| self.hint(batch, it, dispatcher));
                dispatcher.follow_hints(&hints.collect::<Vec<_>>(), endpoints);
            }
            for (position, batch) in batches.iter().enumerate() {
                self.lanes.warm(batches.get(position + 3).map(|next| next.lane));
                if let Some(next) = batches.get(position + 1) {
                    self.lanes[next.lane].warm_oldest();
                }
                let answer = match &outcome {
                    Ok(response) => self.answer(batch, &response.body.0[position], &response.broker),
                    Err(error) => Answer::Unanswered(error.clone()),
                };
                self.lanes[batch.lane].settle(answer, &self.shared, dispatcher.now(), dispatcher.unix_ms);
                self.changed.push(batch.lane);
            }
        }
    }

    /// Reports a stale route, and gives the new leader if the broker names it.
    fn hint(
        &self,
        batch: &SentBatch,
        produced: &ProducedPartition,
        dispatcher: &Dispatcher,
    ) -> Option<LeaderHint<'_>> {
        let leader = &produced.current_leader;
        (dispatcher.context.metadata.report_error(produced.error) && leader.id >= 0).then(|| {
            let topic = &self.lanes[batch.lane].queue.topic.name;
            LeaderHint::new(topic, produced.partition, leader.id.into(), leader.epoch)
                .topic_id(batch.target.topic_id)
        })
    }

    fn answer(&mut self, batch: &SentBatch, produced: &ProducedPartition, broker: &Node) -> Answer {
        let code = match produced.error {
            ErrorCode::NONE => {
                let known = |number: i64| Some(number).filter(|number| *number >= 0);
                return Answer::Written {
                    offset: known(produced.base_offset),
                    append_time: known(produced.append_time),
                };
            }
            ErrorCode::DUPLICATE_SEQUENCE_NUMBER => {
                return Answer::Written { offset: None, append_time: None };
            }
            code => code,
        };
        let place = self.lanes[batch.lane].to_string();
        let cause = if self.transactions.is_some() { likely_cause(code) } else { "" };
        let refusal = |what: &str, details: Option<&String>| {
            let details = details.map(|text| format!(": {}", text.escape_debug())).unwrap_or_default();
            Error::from_broker(code, format!("{place}{what}: {code}{details}{cause}")).at(broker)
        };
        let of_record = |record: &RecordError| {
            let details = record.message.as_ref().or(produced.message.as_ref());
            Some((u32::try_from(record.index).ok()?, refusal("", details)))
        };
        // Before Produce v8 no record is named, and any of the batch may be to blame.
        let is_about_a_record = [ErrorCode::INVALID_RECORD, ErrorCode::INVALID_TIMESTAMP].contains(&code);
        let what = if is_about_a_record { " refused a batch, for this record or another" } else { "" };
        let error = refusal(what, produced.message.as_ref());
        // As in Java. Only an idempotent producer can write nowhere without the cluster's permission.
        let is_exempt =
            code == ErrorCode::CLUSTER_AUTHORIZATION_FAILED && !self.shared.settings.is_idempotent;
        let remedy = errors::produce(code);
        if remedy == Remedy::End && !is_exempt {
            self.fatal_error.get_or_insert_with(|| error.clone());
        }
        let record_errors = produced.record_errors.iter().filter_map(of_record).collect();
        Answer::Refused(Refusal {
            error,
            remedy,
            has_log_start: produced.log_start_offset >= 0,
            record_errors,
        })
    }
}
