//! Starts the I/O thread, and sees to it that its end is noticed.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc;
use tokio::task::LocalSet;

use super::asking::Job;
use super::context::{Context, KeepOpen};
use super::driver;
use crate::{Config, Error, Metadata};

/// Runs `companion`. With metadata of its own, the thread also keeps that fresh, and ends when it is closed.
/// With a client's, it ends then too, or when `companion` does.
pub(crate) fn start<F: Future<Output = ()> + 'static>(
    config: Config,
    client: Option<Arc<KeepOpen>>,
    companion: impl FnOnce(Arc<Context>) -> F + Send + 'static,
) -> Result<(Arc<Context>, mpsc::UnboundedSender<Job>), Error> {
    let context = Context::new(config, client)?;
    let (queries, jobs) = mpsc::unbounded_channel();
    let runtime = Builder::new_current_thread().enable_all().thread_name("kmeta-blocking").build()?;
    let io_thread = IoThread { runtime: Some(runtime), context: context.clone() };
    thread::Builder::new().name("kmeta-io".into()).spawn(move || io_thread.run(companion, jobs))?;
    Ok((context, queries))
}

struct IoThread {
    runtime: Option<Runtime>,
    context: Arc<Context>,
}

impl IoThread {
    fn run<F: Future<Output = ()> + 'static>(
        self,
        companion: impl FnOnce(Arc<Context>) -> F,
        jobs: mpsc::UnboundedReceiver<Job>,
    ) {
        let Some(runtime) = &self.runtime else { return };
        let context = &self.context;
        let tasks = LocalSet::new();
        let companion = tasks.spawn_local(companion(context.clone()));
        context.metadata.set_io_thread();
        if context.owns_metadata() {
            tasks.block_on(runtime, driver::run(context.clone(), jobs));
        } else {
            tasks.block_on(runtime, async {
                tokio::select! {
                    _ = companion => {}
                    () = closed(&context.metadata) => {}
                }
            });
        }
    }
}

async fn closed(metadata: &Metadata) {
    let mut updates = metadata.subscribe();
    while updates.next_update_async(Duration::MAX).await.is_ok() {}
}

impl Drop for IoThread {
    fn drop(&mut self) {
        // However the thread ends, nobody must go on waiting for it.
        self.context.close_own_metadata();
        // A plain drop would wait for a stuck name lookup, and panics inside another runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
