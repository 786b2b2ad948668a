//! The producer.

mod accumulator;
mod blocking;
mod clock;
#[cfg(not(loom))]
mod connecting;
mod flushing;
mod many;
pub(crate) mod memory;
mod placer;
mod placers;
mod progress;
mod record;
mod results;
mod scoping;
mod sender;
mod sending;
mod settings;
mod shared;
mod stats;
mod sticky;
mod transactional;
mod waiting;
mod yielding;

use std::fmt;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use crate::client::engine::Context;
use crate::sync::Arc;
use crate::{BrokerStats, Error, ErrorKind, Metadata, Route, TopicHandle};
use blocking::may_block;
#[cfg(feature = "consumer")]
pub(super) use record::Headers;
pub use record::Record;
use results::Scope;
pub use results::{Delivered, Deliveries, Delivery};
use sender::Sender;
pub(crate) use settings::Settings;
use shared::Shared;
pub use stats::{BatchStats, ProducerStats};
pub use transactional::{Ending, Transaction, TransactionError, TransactionalProducer};

/// Sends records to Kafka, from any number of threads and tasks. Clones are cheap, and share one
/// buffer and one I/O thread, so callers need no runtime.
///
/// ```
/// # #[cfg(feature = "embedded")] {
/// use std::time::Duration;
/// use kmeta::{Config, Producer, Record};
///
/// # let cluster = kmeta::embedded::EmbeddedCluster::builder().brokers(1).topic("orders", 1, 1).start()?;
/// # let servers = cluster.bootstrap_servers();
/// let producer = Producer::connect(Config::new(servers))?;
/// producer.send(Record::new("orders").value("fire and forget"))?;
/// let delivered = producer.send(Record::new("orders").key("customer-42").value("two apples"))?.wait()?;
/// assert_eq!((delivered.partition(), delivered.offset()), (0, Some(1)));
/// producer.close(Duration::from_secs(30))?;
/// # }
/// # Ok::<(), kmeta::Error>(())
/// ```
///
/// Where several users share a producer, give each a [`scoped`](Self::scoped) handle, whose flush is about its own records.
///
/// Dropping the last clone never blocks: the I/O thread goes on until every record has ended.
/// The process may end first, so [`close`](Self::close) or [`flush`](Self::flush) before it does.
pub struct Producer {
    front: Arc<Front>,
    /// How many of the producer's failures came before this handle or its last flush. Relaxed: it guards no data.
    reported: AtomicU64,
    /// If it is scoped or has a listener.
    scope: Option<Arc<Scope>>,
    is_scoped: bool,
}

/// What lives as long as any handle.
struct Front {
    shared: Arc<Shared>,
}

impl Drop for Front {
    fn drop(&mut self) {
        self.shared.hurry(Some(Duration::MAX));
    }
}

impl Producer {
    /// Also gives what makes its state machine, on the thread that is to run that.
    pub(crate) fn new(
        settings: Settings,
        context: std::sync::Arc<Context>,
    ) -> (Self, impl FnOnce() -> Sender + Send) {
        let (shared, notices) = Shared::new(settings, context);
        let front = Arc::new(Front { shared: shared.clone() });
        (Self { front, reported: AtomicU64::new(0), scope: None, is_scoped: false }, move || {
            Sender::new(shared, notices)
        })
    }

    /// The metadata by which it routes. Closing that ends the producer at once, and all who share it.
    pub fn metadata(&self) -> &Metadata {
        &self.front.shared.context.metadata
    }

    /// How many records have ended so far, and how much is buffered.
    pub fn stats(&self) -> ProducerStats {
        let shared = &self.front.shared;
        let buffered_bytes = shared.accumulator.budget.used();
        let report = shared.progress.report.lock();
        ProducerStats {
            delivered: report.delivered,
            failed: report.failures.count,
            retries: report.retries,
            buffered_bytes,
        }
    }

    /// The sizes of its batches, and how long records and senders have waited. It works out quantiles, so call it every
    /// few seconds, not for every record.
    pub fn batch_stats(&self) -> BatchStats {
        let shared = &self.front.shared;
        shared.figures.lock().report((shared.context.clock)())
    }

    /// As [`Client::broker_stats`](crate::Client::broker_stats), for this producer's own connections.
    pub fn broker_stats(&self) -> Vec<BrokerStats> {
        self.front.shared.context.broker_stats()
    }

    /// Each partition of a topic, with its leader. It waits up to `max.block.ms` for the topic, and never creates it.
    ///
    /// # Errors
    /// As [`Metadata::await_topic`].
    pub fn partitions_for(&self, topic: &str) -> Result<Vec<Route>, Error> {
        may_block()?;
        routes(&self.metadata().await_topic(topic, self.front.shared.settings.config.max_block)?)
    }

    /// See [`partitions_for`](Self::partitions_for).
    pub async fn partitions_for_async(&self, topic: &str) -> Result<Vec<Route>, Error> {
        routes(&self.metadata().await_topic_async(topic, self.front.shared.settings.config.max_block).await?)
    }
}

fn routes(topic: &TopicHandle) -> Result<Vec<Route>, Error> {
    let routes = topic.with_topic(|topic| {
        topic.partitions().filter_map(|partition| topic.route_to(partition.id()).ok()).collect()
    });
    routes.map_err(|error| Error::new(ErrorKind::Topic, format!("topic {:?}: {error}", topic.name())))
}

impl Clone for Producer {
    fn clone(&self) -> Self {
        let failed = self.front.shared.progress.report.lock().failures.count;
        Self { front: self.front.clone(), reported: failed.into(), scope: self.scope.clone(), ..*self }
    }
}

impl fmt::Debug for Producer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Producer").field("stats", &self.stats()).finish_non_exhaustive()
    }
}
