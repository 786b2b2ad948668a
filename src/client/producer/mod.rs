//! The producer. It reads metadata only through the public API of the core.

mod accumulator;
mod flushing;
mod placer;
mod progress;
mod sender;
mod sending;
mod settings;
mod shared;
mod sticky;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crate::client::engine::{self, Alarm};
use crate::{Client, Config, Error, ErrorKind, Metadata, Partitioner, Route, TopicHandle};
use accumulator::may_block;
pub use accumulator::{Delivered, Delivery, Record};
pub use progress::ProducerStats;
use settings::{NewPartitioner, Settings};
use shared::Shared;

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
/// Dropping the last clone never blocks: the I/O thread goes on until every record has ended.
/// The process may end first, so [`close`](Self::close) or [`flush`](Self::flush) before it does.
pub struct Producer {
    front: Arc<Front>,
    /// How many failures this handle's flushes have reported. Relaxed: it guards no data.
    reported: AtomicU64,
}

/// What lives as long as any handle.
struct Front {
    shared: Arc<Shared>,
    metadata: Metadata,
}

impl Drop for Front {
    fn drop(&mut self) {
        self.shared.hurry(Some(Duration::MAX));
    }
}

impl Producer {
    /// Starts the I/O thread, and returns without waiting for the network.
    ///
    /// # Errors
    /// If the settings are unusable or contradict each other, or the thread can't be started.
    pub fn connect(config: Config) -> Result<Self, Error> {
        Self::start(config, None, None)
    }

    /// As [`connect`](Self::connect), on the metadata of `client`. It has its own buffer, I/O thread and connections, so
    /// closing it leaves the client and its other users running. Make `config` from a clone of the client's.
    ///
    /// ```
    /// # #[cfg(feature = "embedded")] {
    /// use kmeta::{Acks, Client, Config, Producer};
    ///
    /// # let cluster = kmeta::embedded::EmbeddedCluster::builder().brokers(1).start()?;
    /// let config = Config::new(cluster.bootstrap_servers());
    /// let client = Client::connect(config.clone())?;
    /// let orders = Producer::from_client(&client, config.clone())?;
    /// let clicks = Producer::from_client(&client, config.acks(Acks::None))?;
    /// # }
    /// # Ok::<(), kmeta::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`connect`](Self::connect), or if `bootstrap.servers` or a setting on metadata differs from the client's.
    pub fn from_client(client: &Client, config: Config) -> Result<Self, Error> {
        Self::start(config, Some(client), None)
    }

    /// As [`connect`](Self::connect), with a partitioner of your own for the records that name no
    /// partition, in place of any `partitioner.class`. `new` makes one for each topic and sending thread.
    ///
    /// It runs within the send, which passes its panic on. For a record that had to wait for its topic, it
    /// runs on the I/O thread, and a panic fails that record. If it sends to this producer, that send is refused.
    ///
    /// # Errors
    /// As [`connect`](Self::connect).
    pub fn connect_with_partitioner<P: Partitioner + Send + 'static>(
        config: Config,
        new: impl Fn() -> P + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        Self::start(config, None, Some(Box::new(move || Box::new(new()))))
    }

    /// As [`from_client`](Self::from_client), with a [partitioner of your own](Self::connect_with_partitioner).
    ///
    /// # Errors
    /// As [`from_client`](Self::from_client).
    pub fn from_client_with_partitioner<P: Partitioner + Send + 'static>(
        client: &Client,
        config: Config,
        new: impl Fn() -> P + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        Self::start(config, Some(client), Some(Box::new(move || Box::new(new()))))
    }

    fn start(
        config: Config,
        client: Option<&Client>,
        new_partitioner: Option<NewPartitioner>,
    ) -> Result<Self, Error> {
        let settings = Settings::new(config, new_partitioner)?;
        let config = settings.config.clone();
        let alarm = Arc::<Alarm>::default();
        let (shared, notices) = Shared::new(settings, alarm.clone().into());
        let ending = sender::Ending::new(shared.clone());
        let client = client.map(|client| client.keep_open.clone());
        let context =
            engine::start_with(config, client, move |context| sender::run(context, ending, notices, alarm))?;
        let metadata = context.metadata.clone();
        Ok(Self { front: Arc::new(Front { shared, metadata }), reported: AtomicU64::new(0) })
    }

    /// The metadata by which it routes. Closing that ends the producer at once, and all who share it.
    pub fn metadata(&self) -> &Metadata {
        &self.front.metadata
    }

    /// How many records have ended so far, and how much is buffered.
    pub fn stats(&self) -> ProducerStats {
        let shared = &self.front.shared;
        ProducerStats {
            buffered_bytes: shared.accumulator.budget.used(),
            ..shared.progress.report.lock().stats
        }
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
        Self { front: self.front.clone(), reported: self.reported.load(Ordering::Relaxed).into() }
    }
}

impl fmt::Debug for Producer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Producer").field("stats", &self.stats()).finish_non_exhaustive()
    }
}
