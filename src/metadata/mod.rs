//! The metadata of one client: which topics it follows, how responses merge, and when to fetch.
//!
//! Who touches what:
//! - Lookups read `published` and the entries' cells, and take no lock.
//! - Any thread may add to `registry`, raise `demand`, or wait on `progress`. Each has a small lock
//!   of its own, never held while decoding.
//! - Whoever holds `writer` decodes, merges and drafts the next snapshot.
//! - Snapshots are published under `publisher`, which the writer takes for moments, and a hint alone.

mod apply;
mod creation;
mod demand;
mod driving;
mod edits;
mod fetch;
mod handle;
mod hints;
mod lookup;
mod merge;
mod progress;
mod publisher;
#[cfg(feature = "kraft")]
mod pushing;
mod registry;
mod rotation;
mod schedule;
mod stats;
mod subscribe;
mod tracked;
mod tracked_names;
mod wait;
mod writer;

use std::fmt;
use std::sync::Arc;

use crate::publish::{Published, Versioned};
use crate::sync::{self, Mutex, MutexGuard};
use crate::{Cluster, Config, Error, ErrorCode, Version};
pub use apply::Accepted;
#[cfg(feature = "producer")]
pub(crate) use creation::Wish;
use demand::{Demand, Want};
pub use driving::Step;
pub use fetch::{Fetch, FetchReason};
pub use handle::TopicHandle;
pub use hints::LeaderHint;
pub use lookup::{Reader, Snapshot, TopicRef};
use progress::Progress;
use publisher::Publisher;
#[cfg(feature = "kraft")]
pub(crate) use pushing::Push;
use registry::Registry;
pub use stats::{ConnectionState, Stats};
pub use subscribe::{Listener, Subscriber, Update};
use writer::Writer;

/// A cluster's metadata, shared by any number of threads. Clones are cheap and share everything.
///
/// There are three ways to read it, which all end at the same [`Topic`](crate::Topic) methods:
///
/// | Way | For | A lookup that hits is |
/// |---|---|---|
/// | [`Reader`] | one thread's hot loop | wait-free |
/// | `Metadata` itself | any thread, by name | wait-free, but for arc-swap's rare cases |
/// | [`TopicHandle`] | any thread, one topic | lock-free |
///
/// It owns no socket. A `Client` keeps it fresh, or [your own code](crate::driver) does. Most programs need
/// only [`await_topic`](Self::await_topic) or [`track`](Self::track), [`reader`](Self::reader), and
/// [`subscribe`](Self::subscribe).
///
#[doc = example!()]
/// // A lookup never waits, and never starts a fetch.
/// assert_eq!(metadata.route("orders", b"customer-42"), Err(kmeta::LookupError::Untracked));
///
/// metadata.await_topic("orders", timeout)?;
/// assert!(metadata.route("orders", b"customer-42")?.leader_id().is_some());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Metadata {
    shared: Arc<Shared>,
}

struct Shared {
    published: Published<Cluster>,
    config: Config,
    registry: Registry,
    demand: Demand,
    progress: Progress,
    writer: Mutex<Writer>,
    publisher: Publisher,
}

impl Shared {
    /// The writer, unless closed.
    fn writer(&self) -> Result<MutexGuard<'_, Writer>, Error> {
        let writer = self.writer.lock();
        self.progress.ensure_open()?;
        Ok(writer)
    }
}

impl Versioned for Cluster {
    #[inline]
    fn version(&self) -> u64 {
        self.version.get()
    }
}

impl Metadata {
    /// Metadata that knows only its seeds, with a first fetch due. Connecting is the [driver](crate::driver)'s
    /// job, so the settings for timeouts, TLS and SASL have no effect here.
    ///
    /// # Errors
    /// If a setting is unusable, such as an empty bootstrap list.
    pub fn new(config: Config) -> Result<Self, Error> {
        config.check()?;
        Config::log_warnings(config.warnings());
        Ok(Self::starting_at(Cluster::bootstrap(&config.bootstrap_servers)?, config))
    }

    fn starting_at(first: Cluster, config: Config) -> Self {
        let first = sync::Arc::new(first);
        let shared = Shared {
            published: Published::new(first.clone()),
            registry: Registry::new(),
            demand: Demand::new(),
            progress: Progress::new(),
            writer: Mutex::new(Writer::new(&first, &config)),
            publisher: Publisher::new(first),
            config,
        };
        Self { shared: Arc::new(shared) }
    }

    /// Metadata that starts with the brokers and topics of `cluster`, all tracked: for a test, which needs
    /// no driver, or to route before the first answer. A first fetch is due all the same.
    ///
    /// ```
    /// use kmeta::{Cluster, Config, Metadata, Node, TopicSpec};
    ///
    /// let broker = Node::new(1.into(), "kafka-1", 9092, None);
    /// let cluster = Cluster::builder().broker(broker).topic(TopicSpec::new("orders").leaders([1, 1])).build()?;
    /// let metadata = Metadata::from_cluster(&cluster, Config::new("kafka-1:9092"))?;
    /// assert_eq!(metadata.route("orders", b"customer-42")?.leader_id(), Some(1.into()));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If the cluster has no broker, or as for [`new`](Self::new).
    pub fn from_cluster(cluster: &Cluster, config: Config) -> Result<Self, Error> {
        if cluster.nodes().is_empty() || cluster.is_bootstrap() {
            return Err(Error::invalid_input("the cluster to start from has no broker"));
        }
        let metadata = Self::new(config)?;
        metadata.shared.writer()?.start_with(&metadata.shared, cluster);
        Ok(metadata)
    }

    /// The settings that it was made with.
    pub fn config(&self) -> &Config {
        &self.shared.config
    }

    /// The current version. Every way of reading is at least this new from now on.
    pub fn version(&self) -> Version {
        self.shared.published.read(Cluster::version)
    }

    /// Starts following a topic, or finds it if that has begun. It doesn't wait for a broker, nor
    /// for an update in progress. The topic stays tracked while any handle to it lives.
    ///
    /// # Errors
    /// If the name is longer than 32,767 bytes. Brokers judge all other names.
    pub fn track(&self, name: &str) -> Result<TopicHandle, Error> {
        if let Some(handle) = self.shared.registry.find(name) {
            return Ok(handle);
        }
        let handle = self.shared.registry.batch().track(name);
        self.shared.demand.raise(Want::POLL);
        handle
    }

    /// Stops following a topic and drops its routes. Its handles answer
    /// [`Forgotten`](crate::LookupError::Forgotten) from then on. Returns whether it was tracked.
    ///
    /// It waits for an update in progress. After [`close`](Self::close) it does nothing.
    pub fn forget(&self, name: &str) -> bool {
        let forgotten = self.shared.writer().is_ok_and(|mut writer| writer.forget(&self.shared, name));
        self.shared.demand.raise(Want::POLL);
        forgotten
    }

    /// The next response that lacks the topic takes its routes away at once.
    #[cfg(feature = "admin")]
    pub(crate) fn note_deletion(&self, name: &str) {
        if let Ok(mut writer) = self.shared.writer() {
            writer.note_deletion(&self.shared, name);
        }
    }

    /// The next fetch goes to another broker than these, if there is one.
    #[cfg(feature = "admin")]
    pub(crate) fn note_lagging(&self, brokers: &[crate::NodeId]) {
        if let Ok(mut writer) = self.shared.writer() {
            writer.rotation.pass_over(brokers, &self.snapshot());
        }
    }

    /// Asks for a full update, and returns the version to pass to [`await_update`](Self::await_update).
    /// A request made during a fetch brings another fetch. It never waits for an update in progress.
    pub fn request_update(&self) -> Version {
        // Read first: afterwards the version could already be the requested update's own.
        let version = self.version();
        self.shared.demand.raise(Want::REQUESTED);
        version
    }

    /// Takes an error code from a Produce or Fetch response. If it means a stale route, this asks
    /// for a full update and returns true. It never waits for an update in progress.
    ///
    /// Unlike [`request_update`](Self::request_update), it keeps backing off while brokers repeat themselves.
    pub fn report_error(&self, code: ErrorCode) -> bool {
        if code.is_stale_route() {
            self.shared.demand.raise(Want::STALE_ROUTE);
        }
        code.is_stale_route()
    }

    /// Why the last fetch failed, if none has succeeded since.
    pub fn last_failure(&self) -> Option<Error> {
        self.shared.progress.last_failure()
    }

    /// Ends every wait with [`Closed`](crate::ErrorKind::Closed), and makes later waits and updates
    /// fail. The last snapshot stays readable. Closing twice is harmless.
    pub fn close(&self) {
        self.shared.progress.close();
        self.shared.demand.raise(Want::POLL);
    }
}

impl fmt::Debug for Metadata {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Metadata").field(&self.snapshot()).finish()
    }
}
