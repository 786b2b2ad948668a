//! Turns the lanes that are ready into requests, broker by broker, so that a slow one holds up no other.

use std::collections::VecDeque;
use std::mem;
use std::rc::Rc;
use std::time::Instant;

use bytes::Bytes;

use super::lane::Readiness;
use super::{Event, Sender};
use crate::client::engine::{ClientRequest, Link};
use crate::client::net::Connection;
use crate::wire::ApiVersions;
use crate::wire::messages::Api;
use crate::wire::messages::produce::ProduceRequest;
use crate::wire::produce_request::ProduceWriter;
use crate::{Acks, Cluster, Compression, Error, NodeId, Route, TopicId};

/// The last version of Produce that names topics, and the first that allows zstd.
const LAST_WITH_NAMES: i16 = 12;
const FIRST_WITH_ZSTD: i16 = 7;

/// A lane that has a batch for this broker.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub(super) topic: usize,
    /// As of the request, by which its response is read.
    pub(super) topic_id: Option<TopicId>,
    pub(super) lane: usize,
    pub(super) route: Route,
}

pub(super) struct Flight {
    pub(super) serial: u64,
    pub(super) link: Rc<Link>,
    pub(super) connection: Connection,
    pub(super) version: i16,
    pub(super) correlation_id: i32,
    /// Sorted by topic and partition.
    pub(super) batches: Vec<Candidate>,
    pub(super) frame: Option<Result<Bytes, Error>>,
}

#[derive(Default)]
pub(super) struct Broker {
    /// Filled and emptied within each turn.
    pub(super) candidates: Vec<Candidate>,
    pub(super) flights: VecDeque<Flight>,
    is_dialling: bool,
    /// Why the last dialling failed, until the lanes have been told.
    dial_failure: Option<Error>,
    /// The lane that didn't fit in the last request, and so comes first in the next.
    next_lane: usize,
}

impl Sender {
    pub(super) fn send_to_brokers(&mut self, cluster: &Cluster, now: Instant) {
        let mut brokers = mem::take(&mut self.brokers);
        brokers.retain(|id, broker| {
            if let Some(node) = cluster.node(*id).filter(|_| !broker.candidates.is_empty()) {
                let link = self.pool.link(node);
                self.serve(broker, &link, cluster, now);
            }
            broker.candidates.clear();
            cluster.node(*id).is_some() || broker.is_dialling || !broker.flights.is_empty()
        });
        self.brokers = brokers;
    }

    pub(super) fn on_dialled(&mut self, id: NodeId, outcome: Result<(), Error>) {
        if outcome.is_err() {
            self.metadata.report_disconnect();
        }
        self.has_connected |= outcome.is_ok();
        let broker = self.brokers.entry(id).or_default();
        (broker.is_dialling, broker.dial_failure) = (false, outcome.err());
    }

    fn serve(&mut self, broker: &mut Broker, link: &Rc<Link>, cluster: &Cluster, now: Instant) {
        if let Some(error) = broker.dial_failure.take() {
            self.blame(&broker.candidates, &error, now);
        }
        let Some((connection, versions)) = link.connection() else {
            if !mem::replace(&mut broker.is_dialling, true) {
                let link = link.clone();
                self.events.spawn(async move {
                    let outcome = link.open().await.map(drop).map_err(|error| error.at(link.broker()));
                    Event::Dialled(link.broker().id(), outcome)
                });
            }
            return;
        };
        // A batch on a new connection must not overtake one whose failure on the old is still to be read.
        if broker.flights.back().is_some_and(|flight| !flight.connection.is_same(&connection)) {
            return;
        }
        while broker.flights.len() < self.shared.settings.config.max_in_flight_requests_per_connection {
            if let Err(error) = self.has_producer_id(&broker.candidates, link, cluster, now) {
                return error.into_iter().for_each(|error| self.blame(&broker.candidates, &error, now));
            }
            if !self.is_any_due(&mut broker.candidates, now) {
                return;
            }
            let version = match self.version(&broker.candidates, &versions) {
                Ok(version) => version,
                Err(error) => return self.blame(&broker.candidates, &error.at(link.broker()), now),
            };
            let batches = self.choose(broker);
            if !batches.is_empty() {
                broker.flights.push_back(self.launch(batches, link, &connection, version, now));
            }
        }
    }

    /// Notes what keeps these lanes from sending, and fails their records if waiting can't cure it.
    fn blame(&mut self, candidates: &[Candidate], error: &Error, now: Instant) {
        let shared = self.shared.clone();
        let is_hopeless = self.is_hopeless(error);
        for candidate in candidates {
            let lane = self.lane(candidate.lane);
            lane.last_error = Some(error.clone());
            if is_hopeless {
                lane.fail_up_to(now, error, &shared);
                // The next turn finds them ended.
                self.wake_by(now);
            }
        }
    }

    /// Keeps the lanes that can send. If one must, the others go along, as that saves requests.
    fn is_any_due(&mut self, candidates: &mut Vec<Candidate>, now: Instant) -> bool {
        let (shared, hurry_up_to) = (self.shared.clone(), self.hurry_up_to);
        let (mut is_due, mut wake_at) = (false, self.wake_at);
        candidates.retain(|candidate| {
            match self.lane(candidate.lane).readiness(
                candidate.route,
                candidate.topic_id,
                &shared,
                hurry_up_to,
                now,
            ) {
                Readiness::Now => is_due = true,
                Readiness::Lingering(until) => wake_at = wake_at.min(until),
                Readiness::Backoff(_) | Readiness::No => return false,
            }
            true
        });
        if !is_due {
            self.wake_by(wake_at);
        }
        is_due
    }

    fn version(&self, candidates: &[Candidate], versions: &ApiVersions) -> Result<i16, Error> {
        let (oldest, newest) = ProduceRequest::VERSIONS.into_inner();
        let oldest = if self.shared.settings.config.compression_type == Compression::Zstd {
            FIRST_WITH_ZSTD
        } else {
            oldest
        };
        let newest = if candidates.iter().all(|candidate| candidate.topic_id.is_some()) {
            newest
        } else {
            LAST_WITH_NAMES
        };
        versions.highest_shared("Produce", Api::Produce.key(), oldest..=newest)
    }

    /// One batch of each lane, for as many as fit. The first always does.
    fn choose(&mut self, broker: &mut Broker) -> Vec<Candidate> {
        let shared = self.shared.clone();
        let first =
            broker.candidates.iter().position(|candidate| candidate.lane == broker.next_lane).unwrap_or(0);
        broker.candidates.rotate_left(first);
        let (mut chosen, mut room) =
            (Vec::with_capacity(broker.candidates.len()), shared.settings.config.max_request_size);
        for candidate in &broker.candidates {
            let Some(bytes) = self.lane(candidate.lane).prepare(
                candidate.route,
                candidate.topic_id,
                &shared,
                if chosen.is_empty() { usize::MAX } else { room },
            ) else {
                broker.next_lane = candidate.lane;
                break;
            };
            room = room.saturating_sub(bytes);
            chosen.push(*candidate);
        }
        chosen.sort_unstable_by_key(|batch| (batch.topic, batch.route.partition()));
        chosen
    }

    fn launch(
        &mut self,
        batches: Vec<Candidate>,
        link: &Rc<Link>,
        connection: &Connection,
        version: i16,
        now: Instant,
    ) -> Flight {
        let (shared, granted) = (self.shared.clone(), self.producer_id.granted());
        let config = &shared.settings.config;
        let header = connection.header(version, &config.client_id);
        let topics = batches.chunk_by(|a, b| a.topic == b.topic);
        let mut writer =
            ProduceWriter::new(header, config.acks as i16, config.request_timeout, topics.clone().count());
        for of_topic in topics {
            writer.begin_topic(
                &self.lane(of_topic[0].lane).queue.topic.name,
                of_topic[0].topic_id,
                of_topic.len(),
            );
            for Candidate { topic_id, lane, route, .. } in of_topic {
                let (mut header, batch) = self.lane(*lane).launch(*route, *topic_id, granted, &shared, now);
                writer.partition(route.partition(), &header.sealed_over(&batch.payload), &batch.payload);
            }
            writer.end_topic();
        }

        self.last_serial += 1;
        self.may_have_freed |= config.compression_type != Compression::None;
        let id = link.broker().id();
        let serial = self.last_serial;
        let response = connection.submit(writer.finish(), config.acks != Acks::None);
        self.events.spawn(async move { Event::Answered(id, serial, response.await) });
        Flight {
            serial,
            link: link.clone(),
            connection: connection.clone(),
            version,
            correlation_id: header.correlation_id,
            batches,
            frame: None,
        }
    }
}
