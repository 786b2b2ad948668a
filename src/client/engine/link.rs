//! One broker's connection through its lives, with the backoff between them.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::{Instant, sleep_until, timeout};

use super::context::Context;
use super::load::Load;
use crate::client::net::{Connection, Dialer, SystemResolver};
use crate::time::{Backoff, after};
use crate::wire::ApiVersions;
use crate::{Config, Error, ErrorKind, Node};

pub(crate) struct Link {
    context: Arc<Context>,
    broker: Node,
    dialer: Dialer,
    backoff: Backoff,
    open: RefCell<Option<(Connection, Rc<ApiVersions>)>>,
    /// Since the last handshake that succeeded: a TCP connection alone proves little.
    failures: Cell<u32>,
    is_dialling: Cell<bool>,
    last_dialled: Cell<Option<Instant>>,
    redial_at: Cell<Option<Instant>>,
}

impl Link {
    pub(crate) fn new(broker: Node, context: &Arc<Context>) -> Rc<Self> {
        let config = &context.config;
        Rc::new(Self {
            context: context.clone(),
            broker,
            dialer: Dialer::default(),
            backoff: Backoff::new(config.reconnect_backoff, config.reconnect_backoff_max),
            open: RefCell::new(None),
            failures: Cell::new(0),
            is_dialling: Cell::new(false),
            last_dialled: Cell::new(None),
            redial_at: Cell::new(None),
        })
    }

    pub(crate) fn broker(&self) -> &Node {
        &self.broker
    }

    pub(super) fn config(&self) -> &Config {
        &self.context.config
    }

    pub(crate) fn connection(&self) -> Option<(Connection, Rc<ApiVersions>)> {
        self.open.borrow().clone().filter(|(connection, _)| connection.is_open())
    }

    pub(super) fn load(&self) -> Load {
        if let Some((connection, _)) = self.connection() {
            let ready = Load::Ready { in_flight: connection.in_flight() };
            return connection.muted_until().map_or(ready, |until| Load::Throttled { until });
        }
        match self.redial_at.get() {
            Some(until) if until > Instant::now() => Load::BackingOff { until },
            _ if self.is_dialling.get() => Load::Connecting,
            _ => Load::Disconnected { last_dialled: self.last_dialled.get() },
        }
    }

    pub(super) fn is_backing_off(&self) -> bool {
        matches!(self.load(), Load::BackingOff { .. })
    }

    /// The open connection, or a new one.
    pub(crate) async fn open(self: &Rc<Self>) -> Result<(Connection, Rc<ApiVersions>), Error> {
        if let Some(open) = self.connection() {
            return Ok(open);
        }
        let dial = async || self.dial().await.inspect_err(|_| self.fail());
        match dial().await {
            // Only while the backoff is short, or a broker that is stopping would hold up a failover.
            Err(error)
                if error.kind() == ErrorKind::Connection
                    && self.failures.get() == 1
                    && self.context.connector.has_hung_up(&self.broker) =>
            {
                dial().await
            }
            outcome => outcome,
        }
    }

    /// Sends the request that `frame_request` makes for the open connection, or for a new one.
    pub(super) async fn exchange(
        self: &Rc<Self>,
        frame_request: impl FnOnce(&Connection, &ApiVersions) -> Result<Vec<u8>, Error>,
    ) -> Result<(Connection, Bytes), Error> {
        let (is_new, (connection, versions)) = (self.connection().is_none(), self.open().await?);
        let request = frame_request(&connection, &versions)?;
        match connection.call(request).await.inspect_err(|_| self.fail_if_using(&connection)) {
            Ok(frame) => Ok((connection, frame)),
            Err(error) if is_new && error.kind() == ErrorKind::Connection => {
                let probe =
                    self.context.connector.missing_sasl(connection.peer(), self.broker.host(), &versions);
                Err(timeout(self.setup_timeout(), probe).await.ok().flatten().unwrap_or(error))
            }
            Err(error) => Err(error),
        }
    }

    fn setup_timeout(&self) -> Duration {
        let config = self.config();
        Backoff::new(config.socket_connection_setup_timeout, config.socket_connection_setup_timeout_max)
            .delay(self.failures.get())
    }

    /// Waits out any backoff first.
    async fn dial(self: &Rc<Self>) -> Result<(Connection, Rc<ApiVersions>), Error> {
        if let Some(redial_at) = self.redial_at.get() {
            sleep_until(redial_at).await;
        }
        self.last_dialled.set(Some(Instant::now()));
        self.set_dialling(true);
        let Context { metadata, connector, .. } = &*self.context;
        let handshake = || metadata.handshake_as(self.config(), &self.broker);
        let (connection, versions) = self
            .dialer
            .dial(&self.broker, &SystemResolver, connector, self.setup_timeout(), handshake)
            .await?;
        tracing::debug!(broker = %self.broker, address = %connection.peer(), "connected");

        let link = Rc::downgrade(self);
        connection.on_end(move |is_lost| link.upgrade().into_iter().for_each(|link| link.ended(is_lost)));
        self.context.has_connected.store(true, Ordering::Relaxed);
        self.failures.set(0);
        self.set_dialling(false);
        let open = (connection, Rc::new(versions));
        self.open.replace(Some(open.clone()));
        Ok(open)
    }

    /// Wakes the loop, which notes the states for `Client::stats`.
    fn set_dialling(&self, is_dialling: bool) {
        self.is_dialling.set(is_dialling);
        self.context.alarm.ring();
    }

    fn ended(&self, is_lost: bool) {
        if is_lost {
            self.fail();
            self.context.metadata.report_disconnect();
        }
        self.context.alarm.ring();
    }

    /// Several requests fail with one connection, which counts once.
    pub(crate) fn fail_if_using(&self, connection: &Connection) {
        if self.open.borrow().as_ref().is_some_and(|(open, _)| open.is_same(connection)) {
            self.fail();
        }
    }

    /// Closes the connection, and holds back the next one.
    pub(super) fn fail(&self) {
        self.close();
        let delay = self.backoff.delay(self.failures.get());
        self.redial_at.set(Some(after(Instant::now().into_std(), delay).into()));
        self.failures.update(|failures| failures.saturating_add(1));
    }

    pub(crate) fn close(&self) {
        self.set_dialling(false);
        if let Some((connection, _)) = self.open.take() {
            connection.close();
        }
    }
}
