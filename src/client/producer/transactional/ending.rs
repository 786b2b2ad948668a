//! Waiting for a commit or an abort.

use std::fmt;
use std::time::Duration;

use super::TransactionError;
use super::hand_off::{HandOff, Verdict};
use crate::client::producer::blocking::may_block;
use crate::sync::Arc;

/// A commit or an abort that is under way. It goes on whether or not anybody waits, and a commit can't be taken back.
#[must_use = "the transaction has ended only once this has been waited for"]
pub struct Ending {
    pub(super) hand_off: Arc<HandOff>,
    pub(super) verdict: Verdict,
}

impl Ending {
    /// Blocks until the coordinator has taken the commit or the abort. Readers see its effect a moment later.
    ///
    /// # Errors
    /// - [`Retry`](TransactionError::Retry) after `timeout`: wait again, and don't rewind, since it may yet commit. With `Duration::MAX` it never comes.
    /// - [`Abort`](TransactionError::Abort) if a record or an offset has failed. The transaction has been aborted instead.
    /// - [`Fatal`](TransactionError::Fatal) if the producer has been fenced or closed.
    pub fn wait(&self, timeout: Duration) -> Result<(), TransactionError> {
        may_block().map_err(TransactionError::Fatal)?;
        self.hand_off.changed.wait(timeout, || self.check()).unwrap_or_else(|| Err(self.timed_out(timeout)))
    }

    /// See [`wait`](Self::wait). Dropping the future changes nothing.
    pub async fn wait_async(&self, timeout: Duration) -> Result<(), TransactionError> {
        let outcome = self.hand_off.changed.wait_async(timeout, || self.check()).await;
        outcome.unwrap_or_else(|| Err(self.timed_out(timeout)))
    }

    fn check(&self) -> Option<Result<(), TransactionError>> {
        let mut state = self.hand_off.state.lock();
        let outcome = self.verdict.get()?.clone();
        state.verdict.take_if(|unseen| Arc::ptr_eq(unseen, &self.verdict));
        Some(outcome)
    }

    fn timed_out(&self, timeout: Duration) -> TransactionError {
        self.hand_off.timed_out("the end of the transaction", timeout)
    }
}

/// Waits with no timeout, as a `Delivery` does.
#[cfg(not(loom))]
impl IntoFuture for Ending {
    type Output = Result<(), TransactionError>;
    type IntoFuture = std::pin::Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { self.wait_async(Duration::MAX).await })
    }
}

impl fmt::Debug for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ending").field("outcome", &self.verdict.get()).finish()
    }
}
