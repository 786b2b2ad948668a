//! Starts the I/O thread, and sees to it that its end is noticed.

use std::sync::Arc;
use std::thread;

use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc;
use tokio::task::LocalSet;

use super::asking::Job;
use super::context::Context;
use super::driver;
use crate::{Config, Error};

/// The thread also runs `companion`, and ends when the metadata is closed.
pub(crate) fn start<F: Future<Output = ()> + 'static>(
    config: Config,
    companion: impl FnOnce(Arc<Context>) -> F + Send + 'static,
) -> Result<(Arc<Context>, mpsc::UnboundedSender<Job>), Error> {
    let context = Context::new(config)?;
    let (queries, jobs) = mpsc::unbounded_channel();
    let runtime = Builder::new_current_thread().enable_all().thread_name("kmeta-blocking").build()?;
    let io_thread = IoThread { runtime: Some(runtime), context: context.clone() };
    let run = move || {
        io_thread.context.metadata.set_io_thread();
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
    fn run(self, tasks: LocalSet, jobs: mpsc::UnboundedReceiver<Job>) {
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
