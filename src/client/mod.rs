//! The I/O thread that keeps a `Metadata` fresh.

mod driver;
mod link;
mod pool;
mod query;

use std::sync::Arc;
use std::time::Instant;
use std::{fmt, thread};

use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc;
use tokio::task::LocalSet;

use crate::net::Connector;
use crate::sync::Mutex;
use crate::{Config, Error, Metadata, Node, Stats};
pub(crate) use driver::Alarm;
#[cfg(feature = "producer")]
pub(crate) use link::Link;
use link::Load;
#[cfg(feature = "producer")]
pub(crate) use pool::Pool;
pub use query::{Query, Response};

/// Keeps a [`Metadata`] fresh from one I/O thread of its own, so callers need no runtime.
///
/// Dropping it [closes](Metadata::close) the metadata and ends the thread, without waiting for it.
/// Making one reads only local certificate files, and dropping one never blocks, so both are safe in async code.
pub struct Client {
    context: Arc<Context>,
    queries: mpsc::UnboundedSender<query::Job>,
}

/// What the client and its thread share.
pub(crate) struct Context {
    pub(crate) metadata: Metadata,
    connector: Connector,
    alarm: Arc<Alarm>,
    /// As of the thread's last turn.
    connections: Mutex<Vec<(Node, Load)>>,
}

impl Client {
    /// Starts the thread and returns without waiting for the network. To learn whether the cluster
    /// can be reached, wait for something, such as [`Metadata::refresh`] or [`Metadata::await_topic`].
    ///
    /// # Errors
    /// If a setting is unusable, a certificate or key can't be read, or the thread can't be started.
    pub fn connect(config: Config) -> Result<Self, Error> {
        let (context, queries) = start(config, |_| async {})?;
        Ok(Self { context, queries })
    }

    /// The metadata that this client keeps fresh. Clone it to hand it to other threads.
    pub fn metadata(&self) -> &Metadata {
        &self.context.metadata
    }

    /// [`Metadata::stats`] as of now, with the state of each connection.
    pub fn stats(&self) -> Stats {
        let connections = self
            .context
            .connections
            .lock()
            .iter()
            .map(|(broker, load)| (broker.clone(), load.state()))
            .collect();
        self.metadata().stats(Instant::now()).with_connections(connections)
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Client").field(self.metadata()).finish()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.context.metadata.close();
    }
}

/// Starts an I/O thread that also runs `companion`, and ends when the metadata is closed.
#[cfg(feature = "producer")]
pub(crate) fn start_with<F: Future<Output = ()> + 'static>(
    config: Config,
    companion: impl FnOnce(Arc<Context>) -> F + Send + 'static,
) -> Result<Metadata, Error> {
    start(config, companion).map(|(context, _)| context.metadata.clone())
}

fn start<F: Future<Output = ()> + 'static>(
    config: Config,
    companion: impl FnOnce(Arc<Context>) -> F + Send + 'static,
) -> Result<(Arc<Context>, mpsc::UnboundedSender<query::Job>), Error> {
    let connector = Connector::new(&config)?;
    let metadata = Metadata::new(config)?;
    let context =
        Arc::new(Context { metadata, connector, alarm: Arc::default(), connections: Mutex::default() });
    let (queries, jobs) = mpsc::unbounded_channel();
    let runtime = Builder::new_current_thread().enable_all().thread_name("kmeta-blocking").build()?;
    let io_thread = IoThread { runtime: Some(runtime), context: context.clone() };
    let run = move || {
        let tasks = LocalSet::new();
        tasks.spawn_local(companion(io_thread.context.clone()));
        io_thread.run(tasks, jobs);
    };
    thread::Builder::new().name("kmeta-io".into()).spawn(run)?;
    Ok((context, queries))
}

struct IoThread {
    runtime: Option<Runtime>,
    context: Arc<Context>,
}

impl IoThread {
    fn run(self, tasks: LocalSet, jobs: mpsc::UnboundedReceiver<query::Job>) {
        if let Some(runtime) = &self.runtime {
            tasks.block_on(runtime, driver::run(self.context.clone(), jobs));
            drop(tasks);
        }
    }
}

impl Drop for IoThread {
    fn drop(&mut self) {
        // However the thread ends, nobody must go on waiting for it.
        self.context.metadata.close();
        // A plain drop would wait for a stuck name lookup, and panics inside another runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
