//! Carries out a `Query` on the I/O thread.

use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::engine::{Channel, Decoded, Destination, Dispatcher, Pending, Request, Response, Sent};
use super::query::QueryResponse;
use crate::time::after;
use crate::wire::messages::Api;
use crate::wire::{ApiVersions, RequestHeader, metadata_request, metadata_response};
use crate::{Cluster, Error, ErrorKind, Node};

/// A Metadata request whose answer goes past the snapshot.
pub(super) struct QueryRequest {
    /// Sorted. `None` is all.
    pub(super) topics: Option<Vec<String>>,
}

pub(super) struct Answer {
    pub(super) cluster: Cluster,
    body: Bytes,
    peer: Option<SocketAddr>,
}

impl QueryRequest {
    /// The topics, if this version can name them without creating them.
    fn named_in(&self, version: i16) -> Option<&[String]> {
        self.topics.as_deref().filter(|names| metadata_request::can_look_at(names.len(), version))
    }
}

impl Request for QueryRequest {
    const API: Api = Api::Metadata;
    const CHANNEL: Channel = Channel::Leader;
    type Response = Answer;

    fn encode(
        &mut self,
        versions: &ApiVersions,
        header: &mut RequestHeader<'_>,
    ) -> Result<Vec<Bytes>, Error> {
        header.version = versions.any_metadata_version()?;
        let names = self.named_in(header.version).map(|names| names.iter().map(String::as_str));
        Ok(vec![metadata_request::encode(*header, names, false)?.into()])
    }

    fn decode(&mut self, frame: &Bytes, sent: Sent, _: Instant) -> Result<(Answer, Decoded), Error> {
        let body = metadata_response::response_body(frame, sent.correlation_id, sent.version)?;
        let wanted = self.topics.as_deref().filter(|_| self.named_in(sent.version).is_none());
        let (cluster, len) = Cluster::decode_answer(body, sent.version, wanted)?;
        Ok((Answer { cluster, body: frame.slice_ref(&body[..len]), peer: sent.peer }, Decoded::default()))
    }
}

fn query_response(response: Response<Answer>) -> QueryResponse {
    let Response { body: Answer { cluster, body, peer }, broker, version, .. } = response;
    let listed = cluster.nodes().iter().find(|node| broker.is_seed() && is_at(node, &broker, peer));
    let broker = listed.cloned().unwrap_or(broker);
    QueryResponse { broker, cluster, api_version: version, body }
}

fn is_at(node: &Node, seed: &Node, peer: Option<SocketAddr>) -> bool {
    let is_peer = |peer: SocketAddr| node.host().parse::<IpAddr>() == Ok(peer.ip());
    (node.host().eq_ignore_ascii_case(seed.host()) || peer.is_some_and(is_peer)) && node.port() == seed.port()
}

/// All attempts at a query. Unless that names a broker, it goes round the seeds and then the known brokers, while a retry could help.
pub(super) struct Round {
    topics: Option<Vec<String>>,
    is_for_one: bool,
    timeout: Duration,
    deadline: Instant,
    count: u32,
    starts_at: Instant,
    untried: Vec<Node>,
    patience: Duration,
    pending: Option<Pending<QueryRequest>>,
    last_failure: Option<Error>,
    may_retry: bool,
}

impl Round {
    pub(super) fn new(
        topics: Option<Vec<String>>,
        broker: Option<Node>,
        timeout: Duration,
        now: Instant,
    ) -> Self {
        Self {
            topics,
            is_for_one: broker.is_some(),
            timeout,
            deadline: after(now, timeout),
            count: 0,
            starts_at: now,
            untried: Vec::from_iter(broker),
            patience: timeout,
            pending: None,
            last_failure: None,
            may_retry: false,
        }
    }

    pub(super) fn turn(&mut self, dispatcher: &mut Dispatcher) -> Option<Result<QueryResponse, Error>> {
        let now = dispatcher.now();
        if let Some(pending) = &self.pending {
            match pending.take()? {
                Ok(response) => return Some(Ok(query_response(response))),
                Err(error) if error.is_verdict() || self.is_for_one => return Some(Err(error)),
                Err(_) if now >= self.deadline && self.last_failure.is_some() => {}
                Err(error) if self.untried.is_empty() && !self.may_retry && !error.is_retriable() => {
                    return Some(Err(error));
                }
                Err(error) => {
                    self.may_retry |= error.is_retriable();
                    self.last_failure = Some(error);
                }
            }
            self.pending = None;
            if self.untried.is_empty() {
                self.starts_at = after(now, dispatcher.context.config.retry_delays().delay(self.count - 1));
            }
        }
        if dispatcher.is_due(self.deadline) {
            let cause =
                self.last_failure.as_ref().map(|failure| format!("; the last attempt failed: {failure}"));
            let message = format!("no answer within {:?}{}", self.timeout, cause.unwrap_or_default());
            let error = Error::new(ErrorKind::TimedOut, message);
            return Some(Err(match &self.untried[..] {
                [broker] if self.is_for_one => error.at(broker),
                _ => error,
            }));
        }
        if dispatcher.is_due(self.starts_at) {
            self.ask_next(dispatcher);
        }
        None
    }

    fn ask_next(&mut self, dispatcher: &mut Dispatcher) {
        if self.untried.is_empty() {
            self.untried = dispatcher.context.metadata.seeds();
            self.untried.extend(dispatcher.cluster().nodes().iter().filter(|node| !node.is_seed()).cloned());
            self.count = self.count.saturating_add(1);
            self.may_retry = false;
            // At first each gets only its share of the time, so that a silent one can't use it all.
            self.patience = (self.timeout / self.untried.len() as u32).saturating_mul(self.count);
        }
        let seed = self.untried.first().filter(|node| node.is_seed());
        let Some(broker) =
            seed.or_else(|| dispatcher.least_loaded(self.untried.iter(), Channel::Metadata)).cloned()
        else {
            return;
        };
        self.untried.retain(|other| other.id() != broker.id());
        let request = QueryRequest { topics: self.topics.clone() };
        let deadline = after(dispatcher.now(), self.patience).min(self.deadline);
        self.pending =
            Some(dispatcher.send_on(Channel::Own(0), request, Destination::Broker(broker), deadline));
    }
}
