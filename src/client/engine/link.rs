//! One connection to a broker through its lives: dialling, backoff, throttling, and the requests in their order.

use std::cell::Cell;
use std::collections::VecDeque;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::errors::Remedy;
use super::outbox::Outbox;
use super::request::{Channel, Exchange, Sent};
use super::transport::{Command, ConnectionId, Dial, Event};
use crate::time::{Backoff, FAR_FUTURE, after};
use crate::wire::{ApiVersions, RequestHeader};
use crate::{ConnectionState, Error, ErrorKind, Node};

/// How good a broker is for the next request; less is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Load {
    Ready { requests: usize },
    Connecting,
    Disconnected { last_dialled: Option<Instant> },
    Throttled { until: Instant },
    BackingOff { until: Instant },
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Closed,
    Dialling,
    Ready,
    /// Its login must be renewed, once all is answered.
    Draining,
    LoggingIn,
}

struct InFlight {
    exchange: Exchange,
    sent: Sent,
    sent_at: Instant,
    timeout_at: Instant,
}

/// What lasts as long as one connection.
#[derive(Default)]
struct Connection {
    phase: Phase,
    versions: Option<ApiVersions>,
    /// Oldest first: Kafka answers in order.
    in_flight: VecDeque<InFlight>,
    correlation_id: i32,
    throttled_until: Option<Instant>,
    has_sent_unanswered: bool,
    /// The size of the oldest request's response, while that is left in the socket.
    unadmitted: Option<usize>,
}

pub(super) struct Link {
    pub(super) broker: Node,
    pub(super) id: ConnectionId,
    connection: Connection,
    /// They go out in this order. When a connection ends they fail with it, so none overtakes a retry.
    pub(super) queue: VecDeque<Exchange>,
    /// Whether to dial in this turn, even with nothing queued.
    pub(super) is_wanted: bool,
    /// Whether it is to go once its requests have ended.
    pub(super) is_retired: bool,
    /// Why the last dialling failed, if no request was there to be told.
    pub(super) dial_failure: Option<Error>,
    /// Since the last handshake that succeeded: a TCP connection alone proves little.
    failures: u32,
    redial_at: Option<Instant>,
    last_dialled: Option<Instant>,
    last_used: Instant,
    address: Rc<Cell<Option<SocketAddr>>>,
    /// As the figures have it.
    pub(super) reported: Option<ConnectionState>,
}

impl Link {
    pub(super) fn new(broker: Node, channel: Channel, now: Instant) -> Self {
        Self {
            id: ConnectionId { broker: broker.id(), channel, serial: 0 },
            broker,
            connection: Connection::default(),
            queue: VecDeque::new(),
            is_wanted: false,
            is_retired: false,
            dial_failure: None,
            failures: 0,
            redial_at: None,
            last_dialled: None,
            last_used: now,
            address: Rc::default(),
            reported: None,
        }
    }

    pub(super) fn is_at(&self, broker: &Node) -> bool {
        (self.broker.host(), self.broker.port()) == (broker.host(), broker.port())
    }

    fn requests(&self) -> usize {
        self.queue.len() + self.connection.in_flight.len()
    }

    pub(super) fn load(&self, now: Instant) -> Load {
        let to_come = |time: Option<Instant>| time.filter(|time| *time > now);
        match (self.connection.phase, to_come(self.redial_at), to_come(self.connection.throttled_until)) {
            (Phase::Closed, Some(until), _) => Load::BackingOff { until },
            (Phase::Closed, None, _) => Load::Disconnected { last_dialled: self.last_dialled },
            (Phase::Dialling, ..) => Load::Connecting,
            (_, _, Some(until)) => Load::Throttled { until },
            (_, _, None) => Load::Ready { requests: self.requests() },
        }
    }

    /// The broker's versions, if a request could be written now.
    pub(super) fn ready(&self, now: Instant) -> Option<&ApiVersions> {
        let Connection { phase, versions, throttled_until, .. } = &self.connection;
        versions.as_ref().filter(|_| *phase == Phase::Ready && *throttled_until <= Some(now))
    }

    pub(super) fn on_event(&mut self, event: Event, out: &mut Outbox) {
        match event {
            // It was on its way when the connection was closed.
            _ if self.connection.phase == Phase::Closed => {}
            Event::Ready(versions) => {
                if self.connection.versions.is_none() {
                    self.throttle(versions.throttle(), out);
                }
                self.connection.phase = Phase::Ready;
                self.connection.versions = Some(versions);
                self.failures = 0;
                self.dial_failure = None;
            }
            Event::LoginDue => self.connection.phase = Phase::Draining,
            Event::Written(last) => {
                let in_flight = &self.connection.in_flight;
                let count =
                    in_flight.iter().position(|it| it.sent.correlation_id == last).map_or(0, |at| at + 1);
                for _ in 0..count {
                    self.on_response(|exchange| exchange.hold.is_none(), &Bytes::new(), out);
                }
            }
            Event::Announced(size) => {
                let Some(oldest) = self.connection.in_flight.front_mut() else {
                    return self.fail(unasked(), out);
                };
                oldest.exchange.slot.borrow_mut().announced_size = Some(size);
                oldest.timeout_at = after(out.now, FAR_FUTURE);
                self.connection.unadmitted = Some(size);
            }
            Event::Received(frame) => self.on_frame(&frame, out),
            // Only while the backoff is short, or a broker that is stopping would hold up a failover.
            Event::HungUp(_) if self.failures == 0 => {
                self.hang_up(out);
                self.back_off(out);
            }
            Event::HungUp(error) | Event::Failed(error) => self.fail(error, out),
        }
    }

    fn on_frame(&mut self, frame: &Bytes, out: &mut Outbox) {
        let awaited = self.connection.in_flight.iter().find(|it| it.exchange.hold.is_some());
        match awaited.map(|it| frame.starts_with(&it.sent.correlation_id.to_be_bytes())) {
            // Event Hubs answers a Produce request even with acks=0.
            None | Some(false) if self.connection.has_sent_unanswered => {}
            None => self.fail(unasked(), out),
            Some(_) => self.on_response(|exchange| exchange.hold.is_some(), frame, out),
        }
    }

    /// Ends the oldest request in flight that `is_meant`.
    fn on_response(&mut self, is_meant: fn(&Exchange) -> bool, frame: &Bytes, out: &mut Outbox) {
        let in_flight = &mut self.connection.in_flight;
        let position = in_flight.iter().position(|it| is_meant(&it.exchange));
        let Some(InFlight { exchange, sent, sent_at, .. }) = position.and_then(|at| in_flight.remove(at))
        else {
            return;
        };
        let decoded = exchange.slot.borrow_mut().message.decode(frame, sent, &self.broker, out.now);
        let is_error =
            decoded.as_ref().map_or(true, |it| it.error.is_some_and(|(_, it)| it != Remedy::Rejoin));
        let round_trip = (exchange.hold == Some(Duration::ZERO)).then(|| out.now - sent_at);
        let bytes = exchange.hold.map_or(0, |_| frame.len() + 4);
        out.context.figures.lock().of(&self.broker).count_response(bytes, round_trip, is_error, out.now);
        out.attempts.push((exchange, self.broker.clone(), decoded.clone()));
        match decoded {
            Ok(decoded) => self.throttle(decoded.throttle, out),
            // The stream may be out of step, or the address may lead elsewhere next time.
            Err(error) if matches!(error.kind(), ErrorKind::Malformed | ErrorKind::WrongCluster) => {
                self.report_disconnect(self.id.channel == Channel::Metadata, out);
                self.close(&error, out);
                self.back_off(out);
            }
            Err(_) => {}
        }
    }

    /// Holds back new requests for as long as the broker's quota asks. That never shortens an earlier pause.
    fn throttle(&mut self, pause: Duration, out: &Outbox) {
        if pause.is_zero() {
            return;
        }
        out.context.figures.lock().of(&self.broker).count_throttle(pause);
        let connection = &mut self.connection;
        connection.throttled_until = connection.throttled_until.max(Some(after(out.now, pause)));
        // The broker reads nothing meanwhile, which is no fault of the requests behind.
        for request in &mut connection.in_flight {
            request.timeout_at = after(request.timeout_at, pause);
        }
    }

    /// Acts on the time, and writes what can be written. False once it is of no more use.
    pub(super) fn flush(&mut self, out: &mut Outbox) -> bool {
        self.expire(out);
        self.pass_on_admission(out);
        let config = &out.context.config;
        let max_idle = Some(config.connections_max_idle).filter(|idle| !idle.is_zero());
        // No heartbeat would show that a firewall has dropped this one, and a JoinGroup waits for minutes.
        let session =
            matches!(self.id.channel, Channel::Group | Channel::Join).then_some(config.session_timeout);
        let max_idle = max_idle.into_iter().chain(session).min();
        let is_wanted = std::mem::take(&mut self.is_wanted) || !self.queue.is_empty();
        let may_dial = self.redial_at.is_none_or(|time| out.is_due(time));
        // It may have ended after a machine found the link throttled, earlier in this turn.
        if self.connection.throttled_until.take_if(|time| out.is_due(*time)).is_some() {
            out.wake_by(out.now);
        }
        let may_write = self.connection.throttled_until.is_none();
        match self.connection.phase {
            Phase::Closed if is_wanted && may_dial => self.dial(out),
            Phase::Ready if may_write => {
                while let Some(exchange) = self.queue.pop_front() {
                    self.write(exchange, out);
                }
            }
            Phase::Draining if self.connection.in_flight.is_empty() => {
                self.connection.phase = Phase::LoggingIn;
                out.commands.push((self.id, Command::LogIn));
            }
            _ => {}
        }
        for exchange in self.queue.iter().chain(self.connection.in_flight.iter().map(|it| &it.exchange)) {
            out.wake_by(exchange.deadline);
        }
        if let Some(oldest) = self.connection.in_flight.front() {
            out.wake_by(oldest.timeout_at);
        }
        let is_used = is_wanted || self.requests() > 0;
        let is_open = self.connection.phase == Phase::Ready;
        if !is_used
            && (self.is_retired
                || max_idle.is_some_and(|idle| is_open && out.is_due(after(self.last_used, idle))))
        {
            self.hang_up(out);
        }
        is_used || !self.is_retired
    }

    fn pass_on_admission(&mut self, out: &mut Outbox) {
        if let Some(size) = self.connection.unadmitted
            && let Some(oldest) = self.connection.in_flight.front_mut()
            && oldest.exchange.slot.borrow().announced_size.is_none()
        {
            self.connection.unadmitted = None;
            oldest.timeout_at = after(out.now, out.context.config.request_timeout);
            out.commands.push((self.id, Command::Allow(size)));
        }
    }

    fn expire(&mut self, out: &mut Outbox) {
        let now = out.now;
        let late = || Error::new(ErrorKind::TimedOut, "no response in time");
        let queued = self.queue.len();
        while let Some(position) = self.queue.iter().position(|exchange| exchange.is_given_up(now)) {
            let exchange = self.queue.remove(position).expect("it was just found");
            out.attempts.push((exchange, self.broker.clone(), Err(late())));
        }
        let Connection { phase, in_flight, .. } = &self.connection;
        let was_dialled_in_vain = *phase == Phase::Dialling && queued > 0 && self.queue.is_empty();
        if in_flight.front().is_some_and(|oldest| oldest.timeout_at <= now) {
            self.fail(out.context.config.request_timed_out(), out);
        } else if was_dialled_in_vain || in_flight.iter().any(|it| it.exchange.is_given_up(now)) {
            // The next request would wait behind that one, and a broker that hangs may have been replaced.
            self.close(&late(), out);
            self.back_off(out);
        }
    }

    fn dial(&mut self, out: &mut Outbox) {
        let config = &out.context.config;
        let setup =
            Backoff::new(config.socket_connection_setup_timeout, config.socket_connection_setup_timeout_max);
        let setup_timeout = setup.delay(self.failures);
        self.id.serial = out.next_serial();
        self.connection.phase = Phase::Dialling;
        self.last_dialled = Some(out.now);
        self.last_used = out.now;
        let dial = Dial { broker: self.broker.clone(), setup_timeout, address: self.address.clone() };
        out.commands.push((self.id, Command::Dial(dial)));
    }

    fn write(&mut self, exchange: Exchange, out: &mut Outbox) {
        let config = &out.context.config;
        let connection = &mut self.connection;
        let versions = connection.versions.as_ref().expect("a connection that is ready has versions");
        let correlation_id = connection.correlation_id.checked_add(1).unwrap_or(0);
        let mut header = RequestHeader { version: 0, correlation_id, client_id: &config.client_id };
        let encoded = exchange.slot.borrow_mut().message.encode(versions, &mut header);
        let pieces = match encoded {
            Ok(pieces) => pieces,
            Err(error) => return out.attempts.push((exchange, self.broker.clone(), Err(error))),
        };
        out.context.figures.lock().of(&self.broker).count_request(pieces.iter().map(Bytes::len).sum());
        out.commands.extend(exchange.allowance.map(|bytes| (self.id, Command::Allow(bytes))));
        out.commands
            .push((self.id, Command::Write(pieces, exchange.hold.is_none().then_some(correlation_id))));
        self.last_used = out.now;
        connection.correlation_id = correlation_id;
        connection.has_sent_unanswered |= exchange.hold.is_none();
        connection.in_flight.push_back(InFlight {
            sent: Sent { correlation_id, version: header.version, peer: self.address.get() },
            sent_at: out.now,
            timeout_at: after(
                out.now,
                config.request_timeout.saturating_add(exchange.hold.unwrap_or_default()),
            ),
            exchange,
        });
    }

    /// For a connection that has broken, or couldn't be opened.
    fn fail(&mut self, error: Error, out: &mut Outbox) {
        tracing::debug!(broker = %self.broker, %error, "connection lost");
        self.report_disconnect(self.id.channel == Channel::Metadata && self.requests() > 0, out);
        if self.connection.phase == Phase::Dialling {
            out.context.figures.lock().of(&self.broker).count_errors(1);
            self.dial_failure = self.queue.is_empty().then(|| error.clone().at(&self.broker));
        }
        self.close(&error, out);
        self.back_off(out);
    }

    /// A refresh reports its own failure, and a query's says nothing of the cluster.
    fn report_disconnect(&self, is_refresh: bool, out: &Outbox) {
        if !is_refresh && !matches!(self.id.channel, Channel::Own(_)) {
            out.context.metadata.report_disconnect();
        }
    }

    fn back_off(&mut self, out: &Outbox) {
        let config = &out.context.config;
        let backoff = Backoff::new(config.reconnect_backoff, config.reconnect_backoff_max);
        self.redial_at = Some(after(out.now, backoff.delay(self.failures)));
        self.failures = self.failures.saturating_add(1);
    }

    /// Closes the connection, and fails every request with `error`.
    pub(super) fn close(&mut self, error: &Error, out: &mut Outbox) {
        let in_flight = std::mem::take(&mut self.connection.in_flight);
        out.context.figures.lock().of(&self.broker).count_errors(in_flight.len());
        for exchange in in_flight.into_iter().map(|it| it.exchange).chain(self.queue.drain(..)) {
            out.attempts.push((exchange, self.broker.clone(), Err(error.clone())));
        }
        self.hang_up(out);
    }

    fn hang_up(&mut self, out: &mut Outbox) {
        if std::mem::take(&mut self.connection).phase != Phase::Closed {
            out.commands.push((self.id, Command::Close));
        }
    }
}

fn unasked() -> Error {
    Error::new(ErrorKind::Malformed, "a response came that nothing had asked for")
}
