//! The requests that the brokers have received.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Instant;

use crate::NodeId;
use crate::broker_side::server::intercept::Arrival;
use crate::wire::messages::Api;

/// The log keeps the newest requests, up to this many, and their names up to this size.
const LOGGED_REQUESTS: usize = 100_000;
const LOGGED_BYTES: usize = 32 << 20;

/// A well-formed request that a broker has received, from [`take_requests`](super::EmbeddedCluster::take_requests).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoggedRequest {
    broker: NodeId,
    api: Api,
    version: i16,
    client_id: String,
    peer: SocketAddr,
    topics: Vec<String>,
    time: Instant,
}

impl LoggedRequest {
    /// Who received it.
    pub fn broker(&self) -> NodeId {
        self.broker
    }

    /// Its kind.
    pub fn api(&self) -> Api {
        self.api
    }

    /// The version of that kind.
    pub fn version(&self) -> i16 {
        self.version
    }

    /// The `client.id` of its sender.
    pub fn client_id(&self) -> &str {
        &self.client_id
    }

    /// The client's end of the connection, which tells connections apart.
    pub fn peer(&self) -> SocketAddr {
        self.peer
    }

    /// The topics that it names. A Metadata request for all names none.
    pub fn topics(&self) -> &[String] {
        &self.topics
    }

    /// When it arrived.
    pub fn time(&self) -> Instant {
        self.time
    }

    fn text_bytes(&self) -> usize {
        self.client_id.len() + self.topics.iter().map(|name| size_of::<String>() + name.len()).sum::<usize>()
    }
}

#[derive(Default)]
pub(super) struct RequestLog {
    requests: VecDeque<LoggedRequest>,
    bytes: usize,
}

impl RequestLog {
    pub(super) fn push(&mut self, Arrival { broker, api, version, client_id, peer, topics }: Arrival<'_>) {
        let request = LoggedRequest {
            broker: broker.into(),
            api,
            version,
            client_id: client_id.into(),
            peer,
            topics,
            time: Instant::now(),
        };
        self.bytes += request.text_bytes();
        self.requests.push_back(request);
        while self.requests.len() > LOGGED_REQUESTS || self.bytes > LOGGED_BYTES {
            self.bytes -= self.requests.pop_front().map_or(0, |oldest| oldest.text_bytes());
        }
    }

    pub(super) fn take(&mut self) -> Vec<LoggedRequest> {
        std::mem::take(self).requests.into()
    }
}
