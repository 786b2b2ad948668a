//! The broker's side of metadata: a cache that takes UpdateMetadata and answers Metadata.
//!
//! It has no socket and no thread. Requests and responses are bodies: no size prefix and no header.

mod apply;
#[cfg(feature = "controller")]
mod names;
mod view;

use std::fmt;

use crate::publish::{Cached, Published};
use crate::sync::{Arc, Mutex};
use crate::wire::update_metadata;
use crate::{Cluster, Error, ErrorCode};
use apply::Writer;
#[cfg(feature = "controller")]
pub(crate) use names::{OFFSETS_TOPIC, TRANSACTIONS_TOPIC};
#[cfg(feature = "controller")]
pub(crate) use view::Access;
pub use view::View;

/// What a broker knows of its cluster, as immutable [`View`]s. Only writers exclude each other.
///
/// ```
/// use kmeta::Cluster;
/// use kmeta::broker::MetadataCache;
///
/// let cache = MetadataCache::new("my-cluster");
///
/// // UpdateMetadata v0 from controller 1 in epoch 1: no partitions, and broker 1 at a:9092.
/// let update = b"\0\0\0\x01\0\0\0\x01\0\0\0\0\0\0\0\x01\0\0\0\x01\0\x01a\0\0\x23\x84";
/// assert_eq!(cache.apply(update, 0)?.refusal(), None);
///
/// // Metadata v1 for all topics.
/// let mut response = Vec::new();
/// cache.view().answer(&[0xff; 4], 1, "PLAINTEXT", &mut response)?;
/// assert_eq!(Cluster::decode(&response, 1)?.controller().unwrap().address(), "a:9092");
/// # Ok::<(), kmeta::Error>(())
/// ```
pub struct MetadataCache {
    published: Arc<Published<View>>,
    writer: Mutex<Writer>,
}

/// Whose full update deletes the partitions that it leaves out.
#[derive(Clone, Copy, PartialEq)]
enum TrustFull {
    Nobody,
    KraftController,
    #[cfg(feature = "controller")]
    Anybody,
}

impl MetadataCache {
    /// An empty cache, whose answers name this cluster.
    pub fn new(cluster_id: &str) -> Self {
        let view = Arc::new(View::empty(cluster_id));
        Self { published: Arc::new(Published::new(view.clone())), writer: Mutex::new(Writer::new(view)) }
    }

    /// Whether a missing topic is to be created when a request allows it; see [`View::answer`]. Off by default.
    #[must_use]
    pub fn auto_create_topics(self, enable: bool) -> Self {
        self.writer.lock().set_auto_create(&self.published, enable);
        self
    }

    /// Whether the broker is migrating to KRaft. Only then does a full update from a KRaft
    /// controller delete the partitions that it leaves out. Off by default.
    #[must_use]
    pub fn migrating(self, enable: bool) -> Self {
        self.writer.lock().trust_full = if enable { TrustFull::KraftController } else { TrustFull::Nobody };
        self
    }

    /// kmeta's controller marks its full updates, so that a node that missed a deletion catches up.
    #[cfg(feature = "controller")]
    pub(crate) fn trusting_full_updates(self) -> Self {
        self.writer.lock().trust_full = TrustFull::Anybody;
        self
    }

    /// Sets the epoch of this broker's registration. Requests for a lower one are refused from then on.
    pub fn set_broker_epoch(&self, epoch: i64) {
        self.writer.lock().broker_epoch = epoch;
    }

    /// Takes the body of an UpdateMetadata request, v0 to v8, and publishes a new view unless an
    /// epoch fence refuses it. Named partitions are overwritten, and the live brokers are replaced.
    ///
    /// # Errors
    /// If the version is unknown or the bytes are malformed. Nothing changes then, and the same
    /// bytes will fail again. A fence's refusal is no error: see [`Receipt::refusal`].
    pub fn apply(&self, request: &[u8], version: i16) -> Result<Receipt, Error> {
        self.writer.lock().apply(&self.published, request, version)
    }

    /// Replaces all that it holds with `cluster`, whose brokers' addresses are those of `listener`. Topics with an error are
    /// left out. It shares the others, so following a [`Subscriber`](crate::Subscriber) costs only what has changed.
    pub fn mirror(&self, cluster: &Cluster, listener: &str) {
        self.writer.lock().mirror(&self.published, cluster, listener);
    }

    /// The current view, to keep. This writes a reference count that all callers share, so a hot
    /// loop should use a [`reader`](Self::reader).
    pub fn view(&self) -> Arc<View> {
        self.published.load()
    }

    /// A reader for one thread.
    pub fn reader(&self) -> ViewReader {
        ViewReader { cached: Cached::new(&self.published), published: self.published.clone() }
    }
}

impl fmt::Debug for MetadataCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("MetadataCache").field(&self.view()).finish()
    }
}

/// One thread's way to read a [`MetadataCache`]. An idle one keeps its last view alive.
///
/// ```
/// let cache = kmeta::broker::MetadataCache::new("my-cluster");
/// let mut reader = cache.reader();
/// std::thread::spawn(move || assert_eq!(reader.view().cluster().id(), Some("my-cluster"))).join().unwrap();
/// ```
pub struct ViewReader {
    cached: Cached<View>,
    published: Arc<Published<View>>,
}

impl ViewReader {
    /// The current view. This is wait-free, and one atomic load while nothing changes.
    #[inline]
    pub fn view(&mut self) -> &View {
        self.cached.get(&self.published)
    }
}

impl fmt::Debug for ViewReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ViewReader").finish_non_exhaustive()
    }
}

/// What became of a well-formed UpdateMetadata request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Receipt {
    code: ErrorCode,
    version: i16,
    removed: Vec<(std::sync::Arc<str>, i32)>,
}

impl Receipt {
    /// `STALE_BROKER_EPOCH` or `STALE_CONTROLLER_EPOCH` if a fence refused it, and nothing changed.
    pub fn refusal(&self) -> Option<ErrorCode> {
        self.code.unless_none()
    }

    /// The partitions that it deleted, so that their committed offsets can be dropped. They are
    /// sorted, come once each, and include those that the cache never held.
    pub fn removed_partitions(&self) -> impl Iterator<Item = (&str, i32)> {
        self.removed.iter().map(|(topic, number)| (&**topic, *number))
    }

    /// The body of the response to the controller.
    pub fn response(&self) -> Vec<u8> {
        update_metadata::response(self.code, self.version)
    }
}
