//! What a handle and the tasks of its I/O thread share.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::task::Wake;

use tokio::sync::Notify;

use super::load::Load;
use crate::client::net::Connector;
use crate::sync::Mutex;
use crate::{Config, Error, Metadata, Node};

/// Closes a client's metadata once the client, and every producer and consumer made from it, has gone.
pub(crate) struct KeepOpen(pub(crate) Metadata);

impl Drop for KeepOpen {
    fn drop(&mut self) {
        self.0.close();
    }
}

pub(crate) struct Context {
    pub(crate) metadata: Metadata,
    /// Not the metadata's, if that is shared.
    pub(crate) config: Arc<Config>,
    pub(super) connector: Connector,
    pub(super) alarm: Arc<Alarm>,
    /// As of the thread's last turn.
    pub(crate) connections: Mutex<Vec<(Node, Load)>>,
    /// Whether any login has succeeded. Relaxed: only the I/O thread touches it.
    pub(super) has_connected: AtomicBool,
    /// Set if a client's thread keeps the metadata fresh, and not this one.
    client: Option<Arc<KeepOpen>>,
}

impl Context {
    pub(super) fn new(config: Config, client: Option<Arc<KeepOpen>>) -> Result<Arc<Self>, Error> {
        let connector = Connector::new(&config)?;
        let metadata = match &client {
            Some(client) => client.0.clone(),
            None => Metadata::new(config.clone())?,
        };
        Ok(Arc::new(Self {
            metadata,
            config: Arc::new(config),
            connector,
            alarm: Arc::default(),
            connections: Mutex::default(),
            has_connected: AtomicBool::new(false),
            client,
        }))
    }

    pub(super) fn owns_metadata(&self) -> bool {
        self.client.is_none()
    }

    /// Metadata that is shared stays open for the others.
    pub(crate) fn close_own_metadata(&self) {
        if self.owns_metadata() {
            self.metadata.close();
        }
    }
}

/// Wakes one loop, from any thread. A ring that comes before the wait is remembered.
#[derive(Default)]
pub(crate) struct Alarm(Notify);

impl Alarm {
    pub(crate) fn ring(&self) {
        self.0.notify_one();
    }

    pub(crate) async fn rung(&self) {
        self.0.notified().await;
    }
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.ring();
    }
}
