//! From a destination to a broker, again after each attempt that may be repeated.

use std::mem;
use std::time::Duration;

use super::Dispatcher;
use crate::client::engine::errors::Remedy;
use crate::client::engine::link::Load;
use crate::client::engine::request::{
    Channel, CoordinatorKey, Decoded, Destination, Exchange, Pending, Response,
};
use crate::time::after;
use crate::wire::messages::Endpoint;
use crate::wire::messages::find_coordinator::{FindCoordinatorRequest, FindCoordinatorResponse, GROUP_KEY};
use crate::{Error, ErrorCode, ErrorKind, Node};

/// Enough to connect and log in, however short the session.
const SHORTEST_LOOKUP: Duration = Duration::from_secs(1);
/// The first pause before a retry that can come soon. It doubles up to the usual one.
const SHORT_BACKOFF: Duration = Duration::from_millis(20);

pub(super) enum Coordinator {
    Sought(Pending<FindCoordinatorRequest>),
    Known(Node),
}

impl Dispatcher {
    /// The one rule for "any broker". Ties fall at random, to spread clients over the brokers.
    pub(crate) fn least_loaded<'a>(
        &self,
        brokers: impl Iterator<Item = &'a Node>,
        channel: Channel,
    ) -> Option<&'a Node> {
        brokers.min_by_key(|broker| (self.load(broker, channel), fastrand::u32(..)))
    }

    /// Whether every known broker is waiting out its backoff, so that only a seed could help now.
    pub(in crate::client::engine) fn is_cut_off(&self) -> bool {
        let is_backing_off = |broker| matches!(self.load(broker, Channel::Metadata), Load::BackingOff { .. });
        self.cluster.nodes().iter().all(is_backing_off)
    }

    fn load(&self, broker: &Node, channel: Channel) -> Load {
        let link = self.links.get(&(broker.id(), channel)).filter(|link| link.is_at(broker));
        link.map_or(Load::Disconnected { last_dialled: None }, |link| link.load(self.now()))
    }

    /// Queues each request whose broker is known by now.
    pub(super) fn route(&mut self) {
        let now = self.now();
        for exchange in mem::take(&mut self.unrouted) {
            self.wake_by(exchange.deadline);
            if exchange.is_given_up(now) || !exchange.slot.borrow().may_retry {
                self.give_up(exchange);
            } else if exchange.retry_at.is_some_and(|time| !self.is_due(time)) {
                self.unrouted.push(exchange);
            } else {
                self.route_one(exchange);
            }
        }
    }

    fn route_one(&mut self, exchange: Exchange) {
        let broker = match &exchange.destination {
            Destination::Broker(broker) => Ok(Some(broker.clone())),
            Destination::AnyBroker => {
                let nodes = self.cluster.nodes();
                let others = nodes.iter().filter(|node| Some(node.id()) != exchange.last_asked);
                Ok(self.least_loaded(others, exchange.channel).or(nodes.first()).cloned())
            }
            Destination::Controller => self.controller(),
            coordinator => Ok(coordinator.coordinator_key().and_then(|key| self.coordinator(key))),
        };
        match broker {
            Ok(Some(broker)) => self.link(&broker, exchange.channel).queue.push_back(exchange),
            Ok(None) => self.unrouted.push(exchange),
            Err(error) => {
                self.retry_or_fail(exchange, error, Remedy::Retry);
                self.wake_by(self.now());
            }
        }
    }

    fn controller(&self) -> Result<Option<Node>, Error> {
        self.cluster.controller().cloned().map(Some).ok_or_else(|| {
            self.context.metadata.request_update();
            Error::from_broker(ErrorCode::NOT_CONTROLLER, "no controller is known".into())
        })
    }

    /// `None` while it is being looked for.
    fn coordinator(&mut self, key: CoordinatorKey) -> Option<Node> {
        match self.coordinators.get(&key) {
            Some(Coordinator::Known(broker)) => return Some(broker.clone()),
            Some(Coordinator::Sought(_)) => return None,
            None => {}
        }
        // Giving up in time leaves a member room to ask another broker.
        let deadline = after(self.now(), (self.context.config.session_timeout / 3).max(SHORTEST_LOOKUP));
        let request = FindCoordinatorRequest { key: key.1.clone(), key_type: key.0 };
        let (mut exchange, lookup) = Exchange::new(request, Destination::AnyBroker, deadline, self.now());
        self.coordinators.insert(key, Coordinator::Sought(lookup));
        // The broker that named the last one may be behind the times.
        exchange.last_asked = self.last_informant;
        self.route_one(exchange);
        None
    }

    /// For a caller that asks of ever new groups or transactional ids, whose coordinators would add up.
    pub(crate) fn forget_coordinator(&mut self, destination: &Destination) {
        if let Some(key) = destination.coordinator_key()
            && let Some(Coordinator::Known(_)) = self.coordinators.get(&key)
        {
            self.coordinators.remove(&key);
        }
    }

    /// A lookup that has failed is a failed attempt for each request that waits for it.
    pub(super) fn conclude_lookups(&mut self) {
        let ended = self.coordinators.iter().filter_map(|(key, coordinator)| match coordinator {
            Coordinator::Sought(lookup) => Some((key.clone(), lookup.take()?)),
            Coordinator::Known(_) => None,
        });
        for (key, outcome) in ended.collect::<Vec<_>>() {
            self.last_informant = outcome.as_ref().ok().map(|response| response.broker.id());
            match outcome.and_then(|response| read_coordinator(&key, response)) {
                Ok(broker) => drop(self.coordinators.insert(key, Coordinator::Known(broker))),
                Err(error) => {
                    self.coordinators.remove(&key);
                    let waits = |it: &mut Exchange| it.destination.coordinator_key().as_ref() == Some(&key);
                    for exchange in self.unrouted.extract_if(.., waits).collect::<Vec<_>>() {
                        self.retry_or_fail(exchange, error.clone(), Remedy::Retry);
                    }
                }
            }
        }
    }

    fn give_up(&mut self, exchange: Exchange) {
        if let Some(key) = exchange.destination.coordinator_key()
            && let Some(Coordinator::Sought(lookup)) = self.coordinators.get(&key)
            && let Some(failure) = lookup.last_failure()
        {
            exchange.slot.borrow_mut().last_failure = Some(failure);
        }
        let timed_out = exchange.timed_out();
        exchange.finish(Err(timed_out));
        self.wake_by(self.now());
    }

    /// Gives each attempt's outcome to its caller, or has it repeated.
    pub(super) fn conclude_attempts(&mut self) {
        for (mut exchange, broker, attempt) in mem::take(&mut self.out.attempts) {
            let (error, remedy) = match attempt {
                _ if matches!(exchange.destination, Destination::Broker(_)) => {
                    let is_late = self.now() >= exchange.deadline;
                    let outcome = attempt
                        .map_err(|error| if is_late { exchange.timed_out() } else { error }.at(&broker));
                    exchange.finish(outcome.map(drop));
                    continue;
                }
                Ok(Decoded {
                    error: None | Some((_, Remedy::Rejoin | Remedy::Fail | Remedy::Abort | Remedy::End)),
                    ..
                }) => {
                    exchange.finish(Ok(()));
                    continue;
                }
                Ok(Decoded { error: Some((code, remedy)), .. }) => {
                    if remedy == Remedy::Refresh && !self.context.metadata.report_error(code) {
                        self.context.metadata.request_update();
                    }
                    let message = format!("{} refused {}: {code}", exchange.destination, exchange.api);
                    (Error::new(ErrorKind::Broker, message).with_code(Some(code)), remedy)
                }
                Err(error) => {
                    exchange.slot.borrow_mut().was_unanswered = true;
                    (error, Remedy::FindCoordinator)
                }
            };
            if remedy == Remedy::FindCoordinator
                && let Some(key) = exchange.destination.coordinator_key()
                && matches!(self.coordinators.get(&key), Some(Coordinator::Known(known)) if *known == broker)
            {
                self.coordinators.remove(&key);
                // What waits for a coordinator that has gone silent must move on too.
                for channel in [Channel::Group, Channel::Join] {
                    if error.kind() == ErrorKind::TimedOut
                        && let Some(link) = self.links.get_mut(&(broker.id(), channel))
                    {
                        link.close(&error, &mut self.out);
                    }
                }
            }
            exchange.last_asked = Some(broker.id());
            self.retry_or_fail(exchange, error.at(&broker), remedy);
        }
    }

    fn retry_or_fail(&mut self, mut exchange: Exchange, error: Error, remedy: Remedy) {
        if !self.may_pass(&error, exchange.failures) {
            return exchange.finish(Err(error));
        }
        tracing::debug!("will retry: {error}");
        // After the deadline, an earlier failure says more than the lack of an answer.
        if self.now() < exchange.deadline || exchange.failures == 0 {
            exchange.slot.borrow_mut().last_failure = Some(error);
        }
        let mut delay = self.context.config.retry_delays().delay(exchange.failures);
        if remedy == Remedy::RetrySoon {
            delay = delay.min(SHORT_BACKOFF.saturating_mul(2_u32.saturating_pow(exchange.failures)));
        }
        exchange.retry_at = Some(after(self.now(), delay));
        exchange.failures = exchange.failures.saturating_add(1);
        self.unrouted.push(exchange);
    }
}

fn read_coordinator(
    (key_type, key): &CoordinatorKey,
    response: Response<FindCoordinatorResponse>,
) -> Result<Node, Error> {
    let FindCoordinatorResponse { error, id, host, port, .. } = response.body;
    let found = Endpoint { id, host, port, rack: None }.to_node().filter(|_| error == ErrorCode::NONE);
    found.ok_or_else(|| {
        let code = error.unless_none().unwrap_or(ErrorCode::COORDINATOR_NOT_AVAILABLE);
        let what = if *key_type == GROUP_KEY { "group" } else { "transactional id" };
        Error::from_broker(code, format!("FindCoordinator for {what} {key:?}: {code}")).at(&response.broker)
    })
}
