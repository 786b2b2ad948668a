//! Reads Produce responses: each batch's fate, leader hints, and throttling.

use std::time::Instant;

use ahash::AHashMap;
use bytes::Bytes;

use super::Sender;
use super::brokers::{Candidate, Flight};
use super::lane::{Answer, Refusal};
use crate::client::engine::ClientRequest;
use crate::client::engine::follow_hints;
use crate::metadata::LeaderHint;
use crate::wire::messages::produce::{ProduceRequest, ProduceResponse, ProducedPartition, RecordError};
use crate::wire::messages::read_response;
use crate::{Acks, Error, ErrorCode, ErrorKind, NodeId};

const FIRST_WITH_IDS: i16 = 13;

impl Sender {
    pub(super) fn on_answer(&mut self, id: NodeId, serial: u64, frame: Result<Bytes, Error>, now: Instant) {
        let flights = &mut self.brokers.entry(id).or_default().flights;
        if let Some(flight) = flights.iter_mut().find(|flight| flight.serial == serial) {
            flight.frame = Some(frame);
        }
        let answered = flights.iter().take_while(|flight| flight.frame.is_some()).count();
        for mut flight in flights.drain(..answered).collect::<Vec<_>>() {
            self.may_have_freed = true;
            let frame = flight.frame.take().expect("it was answered");
            let answers = self.read(&flight, frame).unwrap_or_else(|error| {
                flight.link.fail_if_using(&flight.connection);
                self.metadata.report_disconnect();
                let error = error.at(flight.link.broker());
                flight.batches.iter().map(|_| Answer::Unanswered(error.clone())).collect()
            });
            let shared = self.shared.clone();
            flight
                .batches
                .iter()
                .zip(answers)
                .for_each(|(batch, answer)| self.lane(batch.lane).settle(answer, &shared, now));
        }
    }

    /// One answer for each of the flight's batches. An error means that the connection is of no more use.
    fn read(&mut self, flight: &Flight, frame: Result<Bytes, Error>) -> Result<Vec<Answer>, Error> {
        let frame = frame?;
        if self.shared.settings.config.acks == Acks::None {
            return Ok(flight.batches.iter().map(|_| Answer::Written(None)).collect());
        }
        let response = read_response::<ProduceRequest>(&frame, flight.correlation_id, flight.version)?;
        flight.connection.mute(ProduceRequest::throttle(&response, flight.version));
        let matched = self.match_up(flight, &response)?;
        self.report_routes(flight, &response, &matched);
        Ok(flight
            .batches
            .iter()
            .zip(matched)
            .map(|(batch, produced)| self.answer(flight, batch, produced))
            .collect())
    }

    fn name(&self, batch: &Candidate) -> &str {
        self.topics[batch.topic].as_ref().map_or("", |topic| &topic.queues.name)
    }

    /// Through the request's own names and ids: the snapshot may have moved on.
    fn match_up<'r>(
        &self,
        flight: &Flight,
        response: &'r ProduceResponse,
    ) -> Result<Vec<&'r ProducedPartition>, Error> {
        let key = |batch: &Candidate| {
            if flight.version >= FIRST_WITH_IDS { ("", batch.topic_id) } else { (self.name(batch), None) }
        };
        let topics: AHashMap<_, _> = flight
            .batches
            .chunk_by(|a, b| a.topic == b.topic)
            .map(|batches| (key(&batches[0]), batches[0].topic))
            .collect();
        let mut matched = vec![None; flight.batches.len()];
        for produced_topic in &response.topics {
            let Some(topic) = topics.get(&(&*produced_topic.name, produced_topic.id)) else { continue };
            for produced in &produced_topic.partitions {
                let place = (*topic, produced.partition);
                if let Ok(position) = flight
                    .batches
                    .binary_search_by_key(&place, |batch| (batch.topic, batch.route.partition()))
                {
                    matched[position] = Some(produced);
                }
            }
        }
        matched.into_iter().collect::<Option<_>>().ok_or_else(|| {
            Error::new(ErrorKind::Malformed, "a Produce response leaves out a partition of its request")
        })
    }

    fn report_routes(&self, flight: &Flight, response: &ProduceResponse, matched: &[&ProducedPartition]) {
        let mut hints = Vec::new();
        for (batch, produced) in flight.batches.iter().zip(matched) {
            let leader = &produced.current_leader;
            if self.metadata.report_error(produced.error) && leader.id >= 0 {
                hints.push(
                    LeaderHint::new(self.name(batch), produced.partition, leader.id.into(), leader.epoch)
                        .topic_id(batch.topic_id),
                );
            }
        }
        follow_hints(&self.metadata, &hints, &response.endpoints);
    }

    fn answer(&mut self, flight: &Flight, batch: &Candidate, produced: &ProducedPartition) -> Answer {
        let code = match produced.error {
            ErrorCode::NONE => {
                return Answer::Written(Some(produced.base_offset).filter(|offset| *offset >= 0));
            }
            ErrorCode::DUPLICATE_SEQUENCE_NUMBER => return Answer::Written(None),
            code => code,
        };
        let place = format!("partition {} of topic {:?}", produced.partition, self.name(batch));
        let refusal = |what: &str, details: Option<&String>| {
            let details = details.map(|text| format!(": {}", text.escape_debug())).unwrap_or_default();
            Error::from_broker(code, format!("{place}{what}: {code}{details}")).at(flight.link.broker())
        };
        let of_record = |record: &RecordError| {
            let details = record.message.as_ref().or(produced.message.as_ref());
            Some((u32::try_from(record.index).ok()?, refusal("", details)))
        };
        // Before Produce v8 no record is named, and any of the batch may be to blame.
        let is_about_a_record = [ErrorCode::INVALID_RECORD, ErrorCode::INVALID_TIMESTAMP].contains(&code);
        let what = if is_about_a_record { " refused a batch, for this record or another" } else { "" };
        let error = refusal(what, produced.message.as_ref());
        // As in Java. An idempotent producer can write nowhere without that permission.
        let is_denied = code == ErrorCode::CLUSTER_AUTHORIZATION_FAILED && self.shared.settings.is_idempotent;
        if is_denied || code == ErrorCode::UNSUPPORTED_VERSION {
            self.ending.cause.get_or_insert_with(|| error.clone());
        }
        let record_errors = produced.record_errors.iter().filter_map(of_record).collect();
        Answer::Refused(Refusal { error, has_log_start: produced.log_start_offset >= 0, record_errors })
    }
}
