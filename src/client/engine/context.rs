//! What a handle and its I/O thread share.

use std::sync::{Arc, mpsc};
use std::task::Waker;
use std::time::Instant;

use crate::client::stats::{BrokerFigures, BrokerStats};
use crate::sync::Mutex;
use crate::{Config, Error, Metadata};

/// Closes a client's metadata once the client, and every producer and consumer made from it, has gone.
pub(crate) struct KeepOpen(pub(crate) Metadata);

impl Drop for KeepOpen {
    fn drop(&mut self) {
        self.0.close();
    }
}

pub(crate) struct Context {
    pub(crate) metadata: Metadata,
    pub(super) owns_metadata: bool,
    /// Not the metadata's, if that is shared.
    pub(crate) config: Config,
    /// Gets the engine another turn.
    pub(crate) waker: Waker,
    /// For the handle's side. Machines are told the time.
    pub(crate) clock: fn() -> Instant,
    pub(super) figures: Mutex<BrokerFigures>,
}

impl Context {
    /// On a client's metadata, or else on its own.
    pub(crate) fn new(
        config: Config,
        shared: Option<&Metadata>,
        waker: Waker,
        clock: fn() -> Instant,
    ) -> Result<Arc<Self>, Error> {
        let metadata = match shared {
            Some(metadata) => {
                config.check_shares_metadata_of(metadata.config())?;
                config.check()?;
                let known = metadata.config().warnings();
                Config::log_warnings(config.warnings().into_iter().filter(|it| !known.contains(it)));
                metadata.clone()
            }
            None => Metadata::new(config.clone())?,
        };
        let owns_metadata = shared.is_none();
        Ok(Arc::new(Self { metadata, owns_metadata, config, waker, clock, figures: Mutex::default() }))
    }

    /// Metadata that is shared stays open for the others.
    pub(crate) fn close_own_metadata(&self) {
        if self.owns_metadata {
            self.metadata.close();
        }
    }

    pub(crate) fn broker_stats(&self) -> Vec<BrokerStats> {
        self.figures.lock().report((self.clock)())
    }

    /// A way from any thread to a machine.
    pub(crate) fn commands<T>(&self) -> (Commands<T>, mpsc::Receiver<T>) {
        let (sender, receiver) = mpsc::channel();
        (Commands(Arc::new((sender, self.waker.clone()))), receiver)
    }
}

pub(crate) struct Commands<T>(Arc<(mpsc::Sender<T>, Waker)>);

impl<T> Commands<T> {
    /// If the engine has ended, the command is dropped, and with it any reply that it holds.
    pub(crate) fn send(&self, command: T) {
        let (sender, waker) = &*self.0;
        let _ = sender.send(command);
        waker.wake_by_ref();
    }
}

impl<T> Clone for Commands<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
