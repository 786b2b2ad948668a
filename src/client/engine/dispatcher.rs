//! Takes a request, a destination and a deadline, and gives back an outcome. It owns every link.

mod routing;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::context::Context;
use super::link::{Link, Load};
use super::outbox::Outbox;
use super::request::{Channel, CoordinatorKey, Destination, Exchange, Pending, Request};
use super::transport::{Command, ConnectionId, Event};
use crate::metadata::LeaderHint;
use crate::time::{FAR_FUTURE, after};
use crate::wire::messages::Endpoint;
use crate::wire::{ApiVersions, FinalizedFeatures};
use crate::{ConnectionState, Error, ErrorKind, Node, NodeId, Snapshot};
use routing::Coordinator;

/// How often in a row a login may fail, after one has succeeded, before the caller is told.
const LOGIN_RETRIES: u32 = 3;

pub(crate) struct Dispatcher {
    pub(crate) context: Arc<Context>,
    /// The wall clock at the start of this turn.
    pub(crate) unix_ms: i64,
    cluster: Snapshot,
    links: BTreeMap<(NodeId, Channel), Link>,
    /// Those that wait out a backoff, or for their broker to be known; in the order of their submission.
    unrouted: Vec<Exchange>,
    coordinators: BTreeMap<CoordinatorKey, Coordinator>,
    /// The broker that answered the last FindCoordinator.
    last_informant: Option<NodeId>,
    features: FinalizedFeatures,
    has_logged_in: bool,
    /// Whether the figures lag behind the brokers and their links.
    are_states_stale: bool,
    /// Drawn at most once in a turn.
    jitter: Cell<Option<f64>>,
    out: Outbox,
}

/// For state machines.
impl Dispatcher {
    /// Requests to one broker on one channel go out in the order of these calls.
    pub(crate) fn send<R: Request>(&mut self, request: R, to: Destination, deadline: Instant) -> Pending<R> {
        self.send_on(R::CHANNEL, request, to, deadline)
    }

    /// As [`send`](Self::send), on another channel than the request's usual one.
    pub(crate) fn send_on<R: Request>(
        &mut self,
        channel: Channel,
        request: R,
        to: Destination,
        deadline: Instant,
    ) -> Pending<R> {
        let (mut exchange, pending) = Exchange::new(request, to, deadline, self.now());
        exchange.channel = channel;
        match &exchange.destination {
            Destination::Broker(broker) => self.link(&broker.clone(), channel).queue.push_back(exchange),
            _ => self.unrouted.push(exchange),
        }
        pending
    }

    /// A response over `allowance` stays in the socket until it is [admitted](Pending::admit), however long that
    /// takes. The channel must have no other request.
    pub(crate) fn send_with_allowance<R: Request>(
        &mut self,
        request: R,
        broker: &Node,
        channel: Channel,
        allowance: usize,
    ) -> Pending<R> {
        let to = Destination::Broker(broker.clone());
        let (mut exchange, pending) = Exchange::new(request, to, self.never(), self.now());
        exchange.channel = channel;
        exchange.allowance = Some(allowance);
        self.link(broker, channel).queue.push_back(exchange);
        pending
    }

    /// The broker's versions if a request can leave in this turn; otherwise it is dialled as need be.
    /// The error is that of the last dialling, once.
    pub(crate) fn connect(&mut self, broker: &Node, channel: Channel) -> Result<Option<&ApiVersions>, Error> {
        let now = self.now();
        let link = self.link(broker, channel);
        link.is_wanted = true;
        link.dial_failure.take().map_or(Ok(link.ready(now)), Err)
    }

    /// Closes the channel's connections, and fails their requests.
    pub(crate) fn disconnect(&mut self, channel: Channel) {
        for link in self.links.values_mut().filter(|link| link.id.channel == channel) {
            link.close(&closed(), &mut self.out);
        }
    }

    pub(crate) fn now(&self) -> Instant {
        self.out.now
    }

    /// A deadline for a request that only `request.timeout.ms` is to limit.
    pub(crate) fn never(&self) -> Instant {
        after(self.now(), FAR_FUTURE)
    }

    /// Asks for a turn at `time` or before. It holds until the next turn.
    pub(crate) fn wake_by(&mut self, time: Instant) {
        self.out.wake_by(time);
    }

    /// Whether `time` has come. If not, there will be a turn then.
    pub(crate) fn is_due(&mut self, time: Instant) -> bool {
        self.out.is_due(time)
    }

    /// The newest snapshot. Links that it outdates are closed.
    pub(crate) fn cluster(&mut self) -> Snapshot {
        if self.context.metadata.version() != self.cluster.version() {
            self.cluster = self.context.metadata.snapshot();
            self.are_states_stale = true;
            self.links.retain(|(id, channel), link| match self.cluster.node(*id) {
                _ if matches!(channel, Channel::Own(_)) => true,
                Some(broker) if !link.is_at(broker) => {
                    link.close(&closed(), &mut self.out);
                    false
                }
                listed => {
                    // A broker that left, or a seed that has done its job, finishes its requests and closes.
                    link.is_retired = listed.is_none();
                    true
                }
            });
        }
        self.cluster.clone()
    }

    /// Publishes the leaders that a Produce or Fetch response names (KIP-951).
    pub(crate) fn follow_hints(&self, hints: &[LeaderHint], endpoints: &[Endpoint]) {
        if !hints.is_empty() {
            let endpoints: Vec<_> = endpoints.iter().filter_map(Endpoint::to_node).collect();
            // If the metadata is closed, this thread is about to end.
            let _ = self.context.metadata.apply_leader_hints(hints, &endpoints);
        }
    }

    /// The cluster's level of a feature such as `transaction.version`, by the newest handshake (KIP-584).
    pub(crate) fn finalized_feature(&self, name: &str) -> Option<i16> {
        self.features.level(name)
    }

    /// Whether a login has failed with credentials that have worked. The token's issuer, or the broker's store of
    /// users, may only be down for a moment.
    pub(crate) fn is_later_login_failure(&self, error: &Error) -> bool {
        // Shared metadata came with the client's credentials, which may be others.
        let has_worked =
            if self.context.owns_metadata { !self.cluster.is_bootstrap() } else { self.has_logged_in };
        error.kind() == ErrorKind::Authentication && has_worked
    }

    /// The same for all who ask in one turn, so that partitions that have failed together come back in one request.
    pub(crate) fn retry_delay(&self, failures: u32) -> Duration {
        let chance = self.jitter.get().unwrap_or_else(fastrand::f64);
        self.jitter.set(Some(chance));
        self.context.config.retry_delays().delay_by(failures, chance)
    }

    /// Whether another attempt may help, after this error and so many `failures` before it.
    pub(crate) fn may_pass(&self, error: &Error, failures: u32) -> bool {
        error.is_retriable() || (failures < LOGIN_RETRIES && self.is_later_login_failure(error))
    }

    fn link(&mut self, broker: &Node, channel: Channel) -> &mut Link {
        let now = self.now();
        let is_own = matches!(channel, Channel::Own(_));
        let channel = if is_own { Channel::Own(self.out.next_serial()) } else { channel };
        let new = || Link::new(broker.clone(), channel, now);
        let link = self.links.entry((broker.id(), channel)).or_insert_with(new);
        if !link.is_at(broker) {
            link.close(&closed(), &mut self.out);
            *link = new();
        }
        link.is_retired = is_own;
        link
    }
}

/// For the engine and its driver.
impl Dispatcher {
    pub(super) fn new(context: Arc<Context>, now: Instant) -> Self {
        let (commands, attempts) = Default::default();
        Self {
            out: Outbox { context: context.clone(), now, wake_at: now, commands, attempts, last_serial: 0 },
            cluster: context.metadata.snapshot(),
            context,
            unix_ms: 0,
            links: BTreeMap::new(),
            unrouted: Vec::new(),
            coordinators: BTreeMap::new(),
            last_informant: None,
            features: FinalizedFeatures::default(),
            has_logged_in: false,
            are_states_stale: true,
            jitter: Cell::new(None),
        }
    }

    pub(crate) fn on_event(&mut self, id: ConnectionId, event: Event, now: Instant) {
        self.out.now = now;
        let Some(link) = self.links.get_mut(&(id.broker, id.channel)).filter(|link| link.id == id) else {
            return;
        };
        if let Event::Ready(versions) = &event {
            self.has_logged_in = true;
            self.features.learn(versions.finalized_features());
        }
        link.on_event(event, &mut self.out);
    }

    pub(super) fn begin_turn(&mut self, now: Instant, unix_ms: i64) {
        self.out.now = now;
        self.out.wake_at = self.never();
        self.unix_ms = unix_ms;
        self.jitter.set(None);
        self.cluster();
        self.conclude_attempts();
        self.conclude_lookups();
    }

    /// Ends a turn. It gives what the transport is to do, and when the next turn is due at the latest.
    pub(crate) fn flush(&mut self, now: Instant) -> (Vec<(ConnectionId, Command)>, Instant) {
        self.out.now = now;
        self.route();
        self.links.retain(|_, link| {
            let is_kept = link.flush(&mut self.out);
            let state = Some(state(link.load(now))).filter(|_| is_kept);
            self.are_states_stale |= mem::replace(&mut link.reported, state) != state;
            is_kept
        });
        if mem::take(&mut self.are_states_stale) {
            let links = self.links.values().filter(|link| !matches!(link.id.channel, Channel::Own(_)));
            let states = links.map(|link| (&link.broker, state(link.load(now))));
            self.context.figures.lock().set_states(self.cluster.nodes(), states);
        }
        if !self.out.attempts.is_empty() || self.context.metadata.version() != self.cluster.version() {
            self.wake_by(now);
        }
        (mem::take(&mut self.out.commands), self.out.wake_at)
    }
}

impl Drop for Dispatcher {
    fn drop(&mut self) {
        self.context.figures.lock().set_states(self.cluster.nodes(), std::iter::empty());
    }
}

fn state(load: Load) -> ConnectionState {
    match load {
        Load::Ready { .. } => ConnectionState::Ready,
        Load::Connecting => ConnectionState::Connecting,
        Load::Disconnected { .. } => ConnectionState::Disconnected,
        Load::Throttled { .. } => ConnectionState::Throttled,
        Load::BackingOff { .. } => ConnectionState::BackingOff,
    }
}

fn closed() -> Error {
    Error::new(ErrorKind::Connection, "the connection was closed")
}
