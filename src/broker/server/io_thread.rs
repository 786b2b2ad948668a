//! The one thread on which the nodes of a process serve their sockets.

use std::io;
use std::thread::{self, JoinHandle};

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

pub(crate) struct IoThread {
    pub(crate) runtime: Handle,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl IoThread {
    pub(crate) fn start() -> io::Result<Self> {
        let (stop, stopped) = oneshot::channel();
        let (report, started) = std::sync::mpsc::channel();
        // The runtime is made and dropped on its own thread: dropping one inside another panics.
        let thread = thread::Builder::new().name("kmeta-cluster".into()).spawn(move || {
            match Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => {
                    drop(report.send(Ok(runtime.handle().clone())).map(|()| runtime.block_on(stopped)))
                }
                Err(error) => drop(report.send(Err(error))),
            }
        })?;
        Ok(Self { runtime: started.recv().map_err(io::Error::other)??, running: Some((stop, thread)) })
    }

    /// Holds the thread still until the result is dropped.
    #[cfg(feature = "embedded")]
    pub(crate) fn pause(&self) -> impl Sized + use<> {
        let ((report, is_paused), (resume, until)) =
            (std::sync::mpsc::channel(), std::sync::mpsc::channel::<()>());
        self.runtime.spawn(async move { report.send(()).map(|()| until.recv()) });
        // If the thread has ended, it is still enough.
        let _ = is_paused.recv();
        resume
    }

    pub(crate) fn stop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            // A panic there has been printed already.
            let _ = thread.join();
        }
    }
}

impl Drop for IoThread {
    fn drop(&mut self) {
        self.stop();
    }
}
