//! A node that listens: it reads requests, and answers each from its own cache.

mod connection;
#[cfg(feature = "embedded")]
mod coordinating;
mod dispatch;
mod handlers;
mod io_thread;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use crate::Error;
use crate::broker::{MetadataCache, Receipt, View};
use crate::controller::Shared;
use crate::controller::runner::Handle;
#[cfg(feature = "embedded")]
use crate::log::Logs;
use crate::time::after;
#[cfg(feature = "zookeeper")]
pub(crate) use connection::read_frame;
pub(crate) use dispatch::{Arrival, Effect, Interceptor};
#[cfg(all(any(fuzzing, test), feature = "embedded"))]
pub(crate) use dispatch::{Reaction, dispatch};
#[cfg(feature = "embedded")]
pub(crate) use handlers::partition::log_settings;
pub(crate) use io_thread::IoThread;

/// The name of the one listener that a node has.
pub(crate) const LISTENER: &str = "PLAINTEXT";

pub(crate) struct Server {
    pub(crate) id: i32,
    pub(crate) cache: Arc<MetadataCache>,
    pub(crate) controller: Handle,
    shared: Arc<Shared>,
    /// Fired when the cache changes or a log grows.
    changed: Notify,
    interceptor: Option<Arc<dyn Interceptor>>,
    /// Without them it serves only metadata and admin requests.
    #[cfg(feature = "embedded")]
    records: Option<RecordState>,
}

#[cfg(feature = "embedded")]
struct RecordState {
    logs: Arc<Logs>,
    peers: Box<dyn Peers>,
    groups: coordinating::Groups,
    producer_ids: tokio::sync::Mutex<std::ops::Range<i64>>,
}

/// The other nodes that write to the same logs.
#[cfg(feature = "embedded")]
pub(crate) trait Peers: Send + Sync {
    /// Whether another replica knows of a later leader than this one.
    fn know_successor(&self, partition: crate::Partition<'_>) -> bool;
}

/// A cache as a node needs it.
pub(crate) fn new_cache(cluster_id: &str, shared: &Shared) -> Arc<MetadataCache> {
    let creates = shared.configs.of_all_brokers().flag("auto.create.topics.enable");
    Arc::new(MetadataCache::new(cluster_id).auto_create_topics(creates).trusting_full_updates())
}

impl Server {
    pub(crate) fn new(id: i32, cache: Arc<MetadataCache>, controller: Handle, shared: Arc<Shared>) -> Self {
        Self {
            id,
            cache,
            controller,
            shared,
            changed: Notify::new(),
            interceptor: None,
            #[cfg(feature = "embedded")]
            records: None,
        }
    }

    #[cfg(feature = "embedded")]
    pub(crate) fn with_records(
        self,
        logs: Arc<Logs>,
        peers: Box<dyn Peers>,
        interceptor: Arc<dyn Interceptor>,
    ) -> Self {
        Self {
            records: Some(RecordState {
                logs,
                peers,
                groups: Default::default(),
                producer_ids: Default::default(),
            }),
            interceptor: Some(interceptor),
            ..self
        }
    }

    /// Takes the body of an UpdateMetadata request.
    pub(crate) fn apply_update(&self, body: &[u8], version: i16) -> Result<Receipt, Error> {
        let receipt = self.cache.apply(body, version)?;
        #[cfg(feature = "embedded")]
        self.forget_offsets(&receipt);
        self.changed.notify_waiters();
        Ok(receipt)
    }

    /// Calls `check` after each change, until it says that it is done or the time is up. Gives its last value.
    async fn watch<T>(&self, patience: Duration, mut check: impl FnMut(&View) -> (bool, T)) -> T {
        let deadline: Instant = after(Instant::now().into_std(), patience).into();
        loop {
            // Made before the check, so that it hears of any change after it.
            let changed = self.changed.notified();
            let (is_done, value) = check(&self.cache.view());
            if is_done || Instant::now() >= deadline || timeout_at(deadline, changed).await.is_err() {
                return value;
            }
        }
    }
}

fn millis(count: i32) -> Duration {
    Duration::from_millis(count.try_into().unwrap_or(0))
}
