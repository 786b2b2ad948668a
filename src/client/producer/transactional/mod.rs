//! The producer whose records are written in transactions. `sender::transactions` is its state machine.

mod ending;
mod error;
pub(super) mod hand_off;
mod transaction;

use std::fmt;
use std::time::Duration;

use super::accumulator::Urgency;
use super::blocking::may_block;
use super::{BatchStats, Delivered, Producer, ProducerStats, Sender, Settings};
use crate::client::engine::Context;
use crate::sync::Arc;
use crate::{BrokerStats, Error, Metadata, Route};
pub use ending::Ending;
pub use error::TransactionError;
use hand_off::{HandOff, Phase};
pub use transaction::Transaction;

/// Sends records in transactions, one at a time. A consumer with `isolation.level=read_committed` sees all of a
/// transaction's records or none. It needs a `transactional.id`.
///
/// ```
/// # #[cfg(feature = "embedded")] {
/// use std::time::Duration;
/// use kmeta::{Config, Record, TransactionalProducer};
///
/// # let cluster = kmeta::embedded::EmbeddedCluster::builder().brokers(1).topic("ledger", 2, 1).start()?;
/// # let servers = cluster.bootstrap_servers();
/// let timeout = Duration::from_secs(30);
/// let mut producer = TransactionalProducer::connect(Config::new(servers).transactional_id("transfers-1"))?;
/// let transaction = producer.begin(timeout)?;
/// transaction.send(Record::new("ledger").key("ann").value("-5"))?;
/// transaction.send(Record::new("ledger").key("bob").value("+5"))?;
/// transaction.commit().wait(Duration::MAX)?;
/// # }
/// # Ok::<(), kmeta::Error>(())
/// ```
///
/// Dropping it never blocks: a commit or an abort goes on in the background, for as long as the process does.
pub struct TransactionalProducer {
    producer: Producer,
    hand_off: Arc<HandOff>,
}

impl TransactionalProducer {
    /// Also gives what makes its state machine, on the thread that is to run that.
    pub(crate) fn new(
        settings: Settings,
        context: std::sync::Arc<Context>,
    ) -> (Self, impl FnOnce() -> Sender + Send) {
        let (producer, sender) = Producer::new(settings, context);
        let hand_off = HandOff::new();
        (Self { producer, hand_off: hand_off.clone() }, move || sender().with_transactions(hand_off))
    }

    /// Takes over the `transactional.id`: its last holder is fenced, and what that left open is aborted.
    /// The first [`begin`](Self::begin) does this too. Call it earlier, and readers needn't wait for that transaction.
    ///
    /// # Errors
    /// [`Retry`](TransactionError::Retry) after `timeout`. [`Abort`](TransactionError::Abort) if access is denied;
    /// the next call asks again.
    pub fn init(&mut self, timeout: Duration) -> Result<(), TransactionError> {
        self.start_init();
        may_block().map_err(TransactionError::Fatal)?;
        self.hand_off
            .changed
            .wait(timeout, || self.check_ready())
            .unwrap_or_else(|| Err(self.not_ready(timeout)))
    }

    /// See [`init`](Self::init).
    pub async fn init_async(&mut self, timeout: Duration) -> Result<(), TransactionError> {
        self.start_init();
        let outcome = self.hand_off.changed.wait_async(timeout, || self.check_ready()).await;
        outcome.unwrap_or_else(|| Err(self.not_ready(timeout)))
    }

    /// Opens a transaction. It sends nothing, and waits only for the init, or for the last transaction to end.
    ///
    /// # Errors
    /// As [`init`](Self::init). Also [`Retry`](TransactionError::Retry) while another transaction is open, and
    /// [`Abort`](TransactionError::Abort) once if the last commit has failed without any [`Ending`] having said so.
    pub fn begin(&mut self, timeout: Duration) -> Result<Transaction, TransactionError> {
        self.init(timeout)?;
        self.open()
    }

    /// See [`begin`](Self::begin).
    pub async fn begin_async(&mut self, timeout: Duration) -> Result<Transaction, TransactionError> {
        self.init_async(timeout).await?;
        self.open()
    }

    fn start_init(&self) {
        let mut state = self.hand_off.state.lock();
        // A denial that nobody has heard of is told first.
        if state.phase == Phase::Uninitialized && state.failure.is_none() {
            state.phase = Phase::Initializing;
            drop(state);
            self.producer.front.shared.accumulator.inbox.ring(Urgency::Now);
        }
    }

    fn check_ready(&self) -> Option<Result<(), TransactionError>> {
        let phase = self.hand_off.state.lock().phase;
        match phase {
            Phase::Initializing | Phase::Committing | Phase::Aborting => None,
            Phase::Ready | Phase::Open => Some(Ok(())),
            Phase::Uninitialized => {
                self.hand_off.change(|state| state.failure.take()).map(|it| Err(TransactionError::Abort(it)))
            }
            Phase::Finished => Some(Err(self.finished())),
        }
    }

    fn open(&self) -> Result<Transaction, TransactionError> {
        let mut state = self.hand_off.state.lock();
        match state.phase {
            Phase::Ready => {}
            Phase::Finished => return Err(self.finished()),
            _ => {
                return Err(TransactionError::Retry(Error::invalid_input(
                    "another transaction is still open",
                )));
            }
        }
        if let Some(Err(unseen)) = state.verdict.take().and_then(|verdict| verdict.get().cloned()) {
            return Err(unseen);
        }
        state.phase = Phase::Open;
        drop(state);
        Ok(Transaction::new(self.producer.clone(), self.hand_off.clone()))
    }

    fn finished(&self) -> TransactionError {
        TransactionError::Fatal(self.producer.front.shared.progress.why_closed())
    }

    fn not_ready(&self, timeout: Duration) -> TransactionError {
        self.hand_off.timed_out("the init or the last transaction", timeout)
    }

    /// Aborts a transaction that is open, lets a commit or an abort finish, and ends the I/O thread. Closing twice is harmless.
    ///
    /// # Errors
    /// If the last commit or abort has failed or took longer than `timeout`, and no [`Ending`] has said so.
    pub fn close(&mut self, timeout: Duration) -> Result<(), Error> {
        self.start_close(timeout);
        may_block()?;
        self.hand_off.changed.wait(Duration::MAX, || self.check_closed()).unwrap_or(Ok(()))
    }

    /// See [`close`](Self::close).
    pub async fn close_async(&mut self, timeout: Duration) -> Result<(), Error> {
        self.start_close(timeout);
        self.hand_off.changed.wait_async(Duration::MAX, || self.check_closed()).await.unwrap_or(Ok(()))
    }

    fn start_close(&self, timeout: Duration) {
        let mut state = self.hand_off.state.lock();
        if state.phase == Phase::Open {
            state.phase = Phase::Aborting;
            state.verdict = Some(Arc::default());
        }
        drop(state);
        self.producer.front.shared.hurry(Some(timeout));
    }

    fn check_closed(&self) -> Option<Result<(), Error>> {
        let mut state = self.hand_off.state.lock();
        (state.phase == Phase::Finished).then(|| {
            let unseen = state.verdict.take().and_then(|verdict| verdict.get().cloned());
            Ok(unseen.unwrap_or(Ok(()))?)
        })
    }

    /// As [`Producer::with_listener`], for the transactions that are begun from now on. A record that is delivered
    /// counts only once its transaction has committed.
    #[must_use]
    pub fn with_listener(
        mut self,
        listener: impl FnMut(u64, Result<&Delivered, &Error>) + Send + 'static,
    ) -> Self {
        self.producer = self.producer.with_listener(listener);
        self
    }

    /// As [`Producer::metadata`].
    pub fn metadata(&self) -> &Metadata {
        self.producer.metadata()
    }

    /// As [`Producer::stats`]. Records that were written count as delivered, also if their transaction was aborted.
    pub fn stats(&self) -> ProducerStats {
        self.producer.stats()
    }

    /// As [`Producer::batch_stats`].
    pub fn batch_stats(&self) -> BatchStats {
        self.producer.batch_stats()
    }

    /// As [`Producer::broker_stats`].
    pub fn broker_stats(&self) -> Vec<BrokerStats> {
        self.producer.broker_stats()
    }

    /// As [`Producer::partitions_for`].
    ///
    /// # Errors
    /// As [`Metadata::await_topic`].
    pub fn partitions_for(&self, topic: &str) -> Result<Vec<Route>, Error> {
        self.producer.partitions_for(topic)
    }

    /// See [`partitions_for`](Self::partitions_for).
    pub async fn partitions_for_async(&self, topic: &str) -> Result<Vec<Route>, Error> {
        self.producer.partitions_for_async(topic).await
    }
}

impl fmt::Debug for TransactionalProducer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let phase = self.hand_off.state.lock().phase;
        f.debug_struct("TransactionalProducer")
            .field("phase", &phase)
            .field("stats", &self.stats())
            .finish_non_exhaustive()
    }
}
