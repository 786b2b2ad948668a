//! One broker's connection through its lives, with the backoff between them.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use tokio::time::{Instant, sleep_until};

use crate::net::{Connection, Dialer, SystemResolver};
use crate::time::{Backoff, after};
use crate::{ApiVersions, Config, Error, Metadata, Node};

/// How good a broker is for the next request; less is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Load {
    Ready { in_flight: usize },
    Disconnected { last_dialled: Option<Instant> },
    Throttled { until: Instant },
    BackingOff { until: Instant },
}

pub(super) struct Link {
    broker: Node,
    dialer: Dialer,
    backoff: Backoff,
    open: RefCell<Option<(Connection, Rc<ApiVersions>)>>,
    /// Since the last handshake that succeeded: a TCP connection alone proves little.
    failures: Cell<u32>,
    last_dialled: Cell<Option<Instant>>,
    redial_at: Cell<Option<Instant>>,
}

impl Link {
    pub(super) fn new(broker: Node, config: &Config) -> Rc<Self> {
        Rc::new(Self {
            broker,
            dialer: Dialer::default(),
            backoff: Backoff::new(config.reconnect_backoff, config.reconnect_backoff_max),
            open: RefCell::new(None),
            failures: Cell::new(0),
            last_dialled: Cell::new(None),
            redial_at: Cell::new(None),
        })
    }

    pub(super) fn broker(&self) -> &Node {
        &self.broker
    }

    fn connection(&self) -> Option<(Connection, Rc<ApiVersions>)> {
        self.open.borrow().clone().filter(|(connection, _)| connection.is_open())
    }

    pub(super) fn load(&self) -> Load {
        if let Some((connection, _)) = self.connection() {
            let ready = Load::Ready { in_flight: connection.in_flight() };
            return connection.muted_until().map_or(ready, |until| Load::Throttled { until });
        }
        match self.redial_at.get() {
            Some(until) if until > Instant::now() => Load::BackingOff { until },
            _ => Load::Disconnected { last_dialled: self.last_dialled.get() },
        }
    }

    pub(super) fn is_backing_off(&self) -> bool {
        matches!(self.load(), Load::BackingOff { .. })
    }

    /// The open connection, or after any backoff a new one.
    pub(super) async fn ready(
        self: &Rc<Self>,
        metadata: &Metadata,
    ) -> Result<(Connection, Rc<ApiVersions>), Error> {
        if let Some(open) = self.connection() {
            return Ok(open);
        }
        if let Some(redial_at) = self.redial_at.get() {
            sleep_until(redial_at).await;
        }
        self.last_dialled.set(Some(Instant::now()));
        let config = metadata.config();
        let setup = Backoff::new(config.connection_setup_timeout, config.connection_setup_timeout_max);
        let handshake = || metadata.handshake(&self.broker);
        let dialled = self.dialer.dial(
            &self.broker,
            &SystemResolver,
            config,
            setup.delay(self.failures.get()),
            handshake,
        );
        let (connection, versions) = dialled.await.inspect_err(|_| self.fail())?;
        tracing::debug!(broker = %self.broker, address = %connection.peer(), "connected");

        let (link, metadata) = (Rc::downgrade(self), metadata.clone());
        connection.on_idle_loss(move || {
            if let Some(link) = link.upgrade() {
                link.fail();
                metadata.report_disconnect();
            }
        });
        self.failures.set(0);
        let open = (connection, Rc::new(versions));
        self.open.replace(Some(open.clone()));
        Ok(open)
    }

    /// Closes the connection, and holds back the next one.
    pub(super) fn fail(&self) {
        self.close();
        let delay = self.backoff.delay(self.failures.get());
        self.redial_at.set(Some(after(Instant::now().into_std(), delay).into()));
        self.failures.update(|failures| failures.saturating_add(1));
    }

    pub(super) fn close(&self) {
        if let Some((connection, _)) = self.open.take() {
            connection.close();
        }
    }
}
