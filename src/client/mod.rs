//! The I/O thread that keeps a `Metadata` fresh.

mod driver;
mod link;
mod pool;
mod query;

use std::thread;

use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc;
use tokio::task::LocalSet;

use crate::{Config, Error, Metadata};
pub use query::{Query, Response};

/// Keeps a [`Metadata`] fresh from one I/O thread of its own, so callers need no runtime.
///
/// Dropping it [closes](Metadata::close) the metadata and ends the thread, without waiting for it.
/// Making or dropping one never blocks, so both are safe in async code.
#[derive(Debug)]
pub struct Client {
    metadata: Metadata,
    queries: mpsc::UnboundedSender<query::Job>,
}

impl Client {
    /// Starts the thread and returns without waiting for the network. To learn whether the cluster
    /// can be reached, wait for something, such as [`Metadata::refresh`] or [`Metadata::await_topic`].
    ///
    /// # Errors
    /// If a setting is unusable, or the thread can't be started.
    pub fn connect(config: Config) -> Result<Self, Error> {
        let metadata = Metadata::new(config)?;
        let (queries, jobs) = mpsc::unbounded_channel();
        let runtime = Builder::new_current_thread().enable_all().thread_name("kmeta-dns").build()?;
        let io_thread = IoThread { runtime: Some(runtime), metadata: metadata.clone() };
        thread::Builder::new().name("kmeta-io".into()).spawn(move || io_thread.run(jobs))?;
        Ok(Self { metadata, queries })
    }

    /// The metadata that this client keeps fresh. Clone it to hand it to other threads.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.metadata.close();
    }
}

struct IoThread {
    runtime: Option<Runtime>,
    metadata: Metadata,
}

impl IoThread {
    fn run(self, jobs: mpsc::UnboundedReceiver<query::Job>) {
        if let Some(runtime) = &self.runtime {
            LocalSet::new().block_on(runtime, driver::run(self.metadata.clone(), jobs));
        }
    }
}

impl Drop for IoThread {
    fn drop(&mut self) {
        // However the thread ends, nobody must go on waiting for it.
        self.metadata.close();
        // A plain drop would wait for a stuck name lookup, and panics inside another runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
