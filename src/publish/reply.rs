//! One result from another thread, for a thread or a task to wait for.

use std::sync::Arc;
use std::time::Duration;

use super::Signal;
use crate::Error;
use crate::sync::Mutex;

struct Slot<T> {
    result: Mutex<Option<Result<T, Error>>>,
    ready: Signal,
}

/// Dropping it without [`give`](Self::give) says that the other side has ended.
pub(crate) struct Reply<T> {
    slot: Arc<Slot<T>>,
    result: Option<Result<T, Error>>,
}

/// tokio's one-shot channel won't do: its blocking side panics inside a runtime.
pub(crate) struct Awaited<T>(Arc<Slot<T>>);

pub(crate) fn reply<T>() -> (Reply<T>, Awaited<T>) {
    let slot = Arc::new(Slot { result: Mutex::new(None), ready: Signal::new() });
    (Reply { slot: slot.clone(), result: None }, Awaited(slot))
}

impl<T> Reply<T> {
    pub(crate) fn give(mut self, result: Result<T, Error>) {
        self.result = Some(result);
    }
}

impl<T> Drop for Reply<T> {
    fn drop(&mut self) {
        *self.slot.result.lock() = Some(self.result.take().unwrap_or_else(|| Err(Error::closed())));
        self.slot.ready.notify();
    }
}

impl<T> Awaited<T> {
    /// The result, if it has come.
    pub(crate) fn take(&self) -> Option<Result<T, Error>> {
        self.0.result.lock().take()
    }

    /// `None` after `timeout`.
    pub(crate) fn wait(self, timeout: Duration) -> Option<Result<T, Error>> {
        self.0.ready.wait(timeout, || self.take())
    }

    pub(crate) async fn wait_async(self, timeout: Duration) -> Option<Result<T, Error>> {
        self.0.ready.wait_async(timeout, || self.take()).await
    }
}
