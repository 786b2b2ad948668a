//! The producer. It reads metadata only through the public API of the core.

mod accumulator;
mod placer;
mod progress;
mod sender;
mod sending;
mod settings;
mod sticky;

use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use thread_local::ThreadLocal;

use crate::client::{self, Alarm};
use crate::time::after;
use crate::{Config, Error, ErrorKind, Metadata, Partitioner, Route, TopicHandle};
use accumulator::{Accumulator, Urgency, may_block};
pub use accumulator::{Delivered, Delivery, Header, Record};
use placer::Placer;
pub use progress::ProducerStats;
use progress::Progress;
use settings::Settings;

type NewPartitioner = Box<dyn Fn() -> Box<dyn Partitioner + Send> + Send + Sync>;

/// Sends records to Kafka, from any number of threads and tasks. Clones are cheap, and share one
/// buffer and one I/O thread, so callers need no runtime.
///
/// ```no_run
/// use std::time::Duration;
/// use kmeta::{Config, Producer, Record};
///
/// let producer = Producer::connect(Config::new("localhost:9092"))?;
/// producer.send(Record::new("orders").value("fire and forget"))?;
/// let delivered = producer.send(Record::new("orders").key("customer-42").value("two apples"))?.wait()?;
/// println!("partition {}, offset {:?}", delivered.partition(), delivered.offset());
/// producer.close(Duration::from_secs(30))?;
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
    placers: ThreadLocal<RefCell<Placer>>,
}

/// What the handles and the I/O thread have in common.
struct Shared {
    accumulator: Accumulator,
    settings: Settings,
    new_partitioner: Option<NewPartitioner>,
    progress: Progress,
    /// Relaxed throughout: a record that slips past it is ended when the queues are closed.
    is_closing: AtomicBool,
    /// Whether a send has found the buffer full. Relaxed throughout: the inbox orders it.
    is_starved: AtomicBool,
}

impl Shared {
    /// Sends what has been accepted so far without lingering, and gives that time.
    fn hurry(&self, close_within: Option<Duration>) -> Instant {
        let mut report = self.progress.report.lock();
        let now = Instant::now();
        report.hurry_up_to = Some(now);
        if let Some(deadline) = close_within.map(|timeout| after(now, timeout)) {
            self.is_closing.store(true, Ordering::Relaxed);
            report.close_by = Some(report.close_by.map_or(deadline, |earlier| earlier.min(deadline)));
        }
        drop(report);
        self.accumulator.inbox.ring(Urgency::Now);
        now
    }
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
        Self::start(config, None)
    }

    /// As [`connect`](Self::connect), with a partitioner of your own for the records that name no
    /// partition. `new` makes one for each topic and sending thread.
    pub fn with_partitioner<P: Partitioner + Send + 'static>(
        config: Config,
        new: impl Fn() -> P + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        Self::start(config, Some(Box::new(move || Box::new(new()))))
    }

    fn start(config: Config, new_partitioner: Option<NewPartitioner>) -> Result<Self, Error> {
        let (settings, alarm) = (Settings::new(config)?, Arc::<Alarm>::default());
        let (accumulator, notices) =
            Accumulator::new(settings.config.buffer_memory, settings.batch_bytes, alarm.clone().into());
        let (config, progress, (is_closing, is_starved)) =
            (settings.config.clone(), Progress::new(), Default::default());
        let shared =
            Arc::new(Shared { accumulator, settings, new_partitioner, progress, is_closing, is_starved });
        let ending = sender::Ending::new(shared.clone());
        let metadata =
            client::start_with(config, move |context| sender::run(context, ending, notices, alarm))?;
        Ok(Self {
            front: Arc::new(Front { shared, metadata, placers: ThreadLocal::new() }),
            reported: AtomicU64::new(0),
        })
    }

    /// The metadata by which it routes. Closing that ends the producer at once.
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

    /// Sends what was accepted before the call without lingering, and waits until all of it has ended.
    ///
    /// # Errors
    /// If any of the producer's records has failed since this handle last flushed; the error counts
    /// them, and has the kind and code of the last. Or [`TimedOut`](ErrorKind::TimedOut), while the records go on.
    pub fn flush(&self, timeout: Duration) -> Result<(), Error> {
        let check = self.begin_flush(None);
        may_block()?;
        self.front.shared.progress.changed.wait(timeout, check).unwrap_or_else(|| Err(unflushed(timeout)))
    }

    /// See [`flush`](Self::flush).
    pub async fn flush_async(&self, timeout: Duration) -> Result<(), Error> {
        self.front
            .shared
            .progress
            .changed
            .wait_async(timeout, self.begin_flush(None))
            .await
            .unwrap_or_else(|| Err(unflushed(timeout)))
    }

    /// Refuses further records from every clone, and flushes. Records that are left after `timeout`
    /// fail with [`Closed`](ErrorKind::Closed). Closing twice is harmless.
    ///
    /// # Errors
    /// As [`flush`](Self::flush), if any record has failed.
    pub fn close(&self, timeout: Duration) -> Result<(), Error> {
        let check = self.begin_flush(Some(timeout));
        may_block()?;
        self.front.shared.progress.changed.wait(Duration::MAX, check).unwrap_or(Ok(()))
    }

    /// See [`close`](Self::close).
    pub async fn close_async(&self, timeout: Duration) -> Result<(), Error> {
        self.front
            .shared
            .progress
            .changed
            .wait_async(Duration::MAX, self.begin_flush(Some(timeout)))
            .await
            .unwrap_or(Ok(()))
    }

    /// Gives the check that says how the flush went, once it is over.
    fn begin_flush(&self, close_within: Option<Duration>) -> impl FnMut() -> Option<Result<(), Error>> {
        // Read now, so that flushes which overlap all report what fails meanwhile.
        let (reported, asked_at) =
            (self.reported.load(Ordering::Relaxed), self.front.shared.hurry(close_within));
        move || {
            let report = self.front.shared.progress.report.lock();
            (report.has_ended || (close_within.is_none() && report.ended_up_to >= Some(asked_at)))
                .then_some(())?;
            self.reported.fetch_max(report.stats.failed, Ordering::Relaxed);
            let failed = report.stats.failed - reported;
            Some(report.last_failure.as_ref().filter(|_| failed > 0).map_or(Ok(()), |last| {
                let message = if failed == 1 {
                    format!("1 record failed: {last}")
                } else {
                    format!("{failed} records failed; the last: {last}")
                };
                Err(Error::new(last.kind(), message).with_code(last.code()))
            }))
        }
    }
}

fn unflushed(timeout: Duration) -> Error {
    Error::new(ErrorKind::TimedOut, format!("records are still under way after {timeout:?}"))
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
