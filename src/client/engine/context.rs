//! What a handle and the tasks of its I/O thread share.

use std::sync::Arc;
use std::task::Wake;

use tokio::sync::Notify;

use super::load::Load;
use crate::client::net::Connector;
use crate::sync::Mutex;
use crate::{Config, Error, Metadata, Node};

pub(crate) struct Context {
    pub(crate) metadata: Metadata,
    pub(super) connector: Connector,
    pub(super) alarm: Arc<Alarm>,
    /// As of the thread's last turn.
    pub(crate) connections: Mutex<Vec<(Node, Load)>>,
}

impl Context {
    pub(super) fn new(config: Config) -> Result<Arc<Self>, Error> {
        let connector = Connector::new(&config)?;
        let metadata = Metadata::new(config)?;
        Ok(Arc::new(Self { metadata, connector, alarm: Arc::default(), connections: Mutex::default() }))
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
