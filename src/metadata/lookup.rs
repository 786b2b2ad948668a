//! Reading from snapshots: through a thread's own `Reader`, or through the shared `Metadata`.

use std::fmt;
use std::ops::Deref;

use super::{Metadata, TopicHandle};
use crate::cluster::RecentNames;
use crate::partitioner::Private;
use crate::publish::Cached;
use crate::{Cluster, LookupError, Partitioner, Route, Topic, sync};

/// Names a topic in a lookup: a `str`, a `String`, or a [`TopicHandle`], which saves hashing the name.
pub trait TopicRef: sealed::Find {}

impl<T: sealed::Find + ?Sized> TopicRef for T {}

mod sealed {
    use super::{Cluster, LookupError, Metadata, RecentNames, Topic};

    pub trait Find {
        #[doc(hidden)]
        fn find<'a>(
            &self,
            cluster: &'a Cluster,
            metadata: &Metadata,
            recent: Option<&mut RecentNames>,
        ) -> Result<&'a Topic, LookupError>;
    }
}

impl sealed::Find for str {
    #[inline(always)]
    fn find<'a>(
        &self,
        cluster: &'a Cluster,
        metadata: &Metadata,
        recent: Option<&mut RecentNames>,
    ) -> Result<&'a Topic, LookupError> {
        let topic = match recent {
            Some(recent) => cluster.topics.by_recent_name(self, recent),
            None => cluster.topics.by_name(self),
        };
        let topic = topic.ok_or_else(|| metadata.shared.registry.why_missing(self))?;
        topic.mark_used_since(cluster.sweeps);
        Ok(topic)
    }
}

impl sealed::Find for String {
    #[inline(always)]
    fn find<'a>(
        &self,
        cluster: &'a Cluster,
        metadata: &Metadata,
        recent: Option<&mut RecentNames>,
    ) -> Result<&'a Topic, LookupError> {
        sealed::Find::find(self.as_str(), cluster, metadata, recent)
    }
}

impl sealed::Find for TopicHandle {
    #[inline(always)]
    fn find<'a>(
        &self,
        cluster: &'a Cluster,
        metadata: &Metadata,
        _: Option<&mut RecentNames>,
    ) -> Result<&'a Topic, LookupError> {
        self.find_in(cluster).ok_or_else(|| metadata.why_missing(self))
    }
}

impl<T: sealed::Find + ?Sized> sealed::Find for &T {
    #[inline(always)]
    fn find<'a>(
        &self,
        cluster: &'a Cluster,
        metadata: &Metadata,
        recent: Option<&mut RecentNames>,
    ) -> Result<&'a Topic, LookupError> {
        (**self).find(cluster, metadata, recent)
    }
}

#[inline(always)]
pub(super) fn routable(topic: &Topic) -> Result<&Topic, LookupError> {
    if topic.partition_count() == 0 { Err(topic.why_no_route()) } else { Ok(topic) }
}

/// One thread's way to read. It keeps a snapshot, and one atomic load tells it when a newer one exists.
///
/// A lookup that hits is wait-free, allocates nothing, and writes nothing shared while the metadata
/// doesn't change. An idle reader keeps its one snapshot alive until its next call.
///
#[doc = example!()]
/// let orders = metadata.await_topic("orders", timeout)?;
/// let mut reader = metadata.reader();
/// assert_eq!(reader.route(&orders, b"customer-42")?, reader.route("orders", b"customer-42")?);
///
/// // A route and its leader's address, from one snapshot.
/// let topic = reader.topic(&orders)?;
/// let route = topic.route(b"customer-42")?;
/// let leader = topic.leader(route.partition()).ok_or("hold the record until there is a leader")?;
/// assert_eq!(leader.address(), cluster.address(leader.id())?.to_string());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Reader {
    cached: Cached<Cluster>,
    /// Dropped after `cached`, so that the writer's state outlives the snapshot.
    metadata: Metadata,
    recent: RecentNames,
}

impl Reader {
    /// The current snapshot.
    #[inline(always)]
    pub fn cluster(&mut self) -> &Cluster {
        self.cached.get(&self.metadata.shared.published)
    }

    /// The topic, for answers that must belong together, such as a route, its leader's address and
    /// the topic id.
    ///
    /// # Errors
    /// If the topic has no partitions at the moment.
    #[inline(always)]
    pub fn topic(&mut self, topic: &(impl TopicRef + ?Sized)) -> Result<&Topic, LookupError> {
        let cluster = self.cached.get(&self.metadata.shared.published);
        routable(topic.find(cluster, &self.metadata, Some(&mut self.recent))?)
    }

    /// As [`topic`](Self::topic), with its slot, and the snapshot that a partitioner is given beside it.
    #[cfg(feature = "producer")]
    #[inline(always)]
    pub(crate) fn topic_in_cluster(&mut self, name: &str) -> Option<(usize, &Topic, &Cluster)> {
        let cluster = self.cached.get(&self.metadata.shared.published);
        let (slot, topic) = cluster.topics.slot_by_recent_name(name, &mut self.recent)?;
        topic.mark_used_since(cluster.sweeps);
        (topic.partition_count() > 0).then_some((slot as usize, topic, cluster))
    }

    /// The route for a key, to the partition that Java's producer would choose.
    ///
    /// # Errors
    /// If the topic has no partitions at the moment.
    #[inline(always)]
    pub fn route(&mut self, topic: &(impl TopicRef + ?Sized), key: &[u8]) -> Result<Route, LookupError> {
        let cluster = self.cached.get(&self.metadata.shared.published);
        topic.find(cluster, &self.metadata, Some(&mut self.recent))?.route(key)
    }

    /// The route that `partitioner` chooses for a record.
    ///
    /// # Errors
    /// If the topic has no partitions at the moment, or not the chosen one.
    #[inline(always)]
    pub fn route_with(
        &mut self,
        topic: &(impl TopicRef + ?Sized),
        partitioner: &mut (impl Partitioner + ?Sized),
        key: Option<&[u8]>,
        value: Option<&[u8]>,
    ) -> Result<Route, LookupError> {
        let cluster = self.cached.get(&self.metadata.shared.published);
        let topic = topic.find(cluster, &self.metadata, Some(&mut self.recent))?;
        partitioner.choose_route(topic, key, value, cluster, Private)
    }
}

impl Clone for Reader {
    fn clone(&self) -> Self {
        self.metadata.reader()
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").finish_non_exhaustive()
    }
}

/// An owned [`Cluster`] that stays as it is while updates go on. Clones are cheap, and dropping one
/// frees nothing while its `Metadata` lives: the writer does that later.
#[derive(Clone)]
pub struct Snapshot(sync::Arc<Cluster>);

impl Deref for Snapshot {
    type Target = Cluster;

    #[inline]
    fn deref(&self) -> &Cluster {
        &self.0
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Cluster::fmt(self, f)
    }
}

/// Lookups from any thread. Those that hit allocate nothing after a thread's first.
impl Metadata {
    /// A reader for one thread: the fastest way to look up.
    pub fn reader(&self) -> Reader {
        Reader {
            cached: Cached::new(&self.shared.published),
            metadata: self.clone(),
            recent: RecentNames::new(),
        }
    }

    /// The current snapshot, to keep. This writes a reference count that all callers share, so a
    /// hot loop should use a [`Reader`].
    pub fn snapshot(&self) -> Snapshot {
        Snapshot(self.shared.published.load())
    }

    /// Lends the topic, for answers that must belong together, such as a route, its leader's
    /// address and the topic id.
    ///
    /// # Errors
    /// If the topic has no partitions at the moment.
    #[inline]
    pub fn with_topic<R>(
        &self,
        topic: &(impl TopicRef + ?Sized),
        read: impl FnOnce(&Topic) -> R,
    ) -> Result<R, LookupError> {
        self.shared.published.read(|cluster| routable(topic.find(cluster, self, None)?).map(read))
    }

    /// The route for a key, to the partition that Java's producer would choose.
    ///
    /// # Errors
    /// If the topic has no partitions at the moment.
    #[inline(always)]
    pub fn route(&self, topic: &(impl TopicRef + ?Sized), key: &[u8]) -> Result<Route, LookupError> {
        self.shared.published.read(|cluster| topic.find(cluster, self, None)?.route(key))
    }

    /// The route that `partitioner` chooses for a record.
    ///
    /// # Errors
    /// If the topic has no partitions at the moment, or not the chosen one.
    #[inline(always)]
    pub fn route_with(
        &self,
        topic: &(impl TopicRef + ?Sized),
        partitioner: &mut (impl Partitioner + ?Sized),
        key: Option<&[u8]>,
        value: Option<&[u8]>,
    ) -> Result<Route, LookupError> {
        self.shared.published.read(|cluster| {
            partitioner.choose_route(topic.find(cluster, self, None)?, key, value, cluster, Private)
        })
    }

    #[cold]
    fn why_missing(&self, handle: &TopicHandle) -> LookupError {
        if self.shared.registry.owns(handle.entry()) {
            handle.entry().why_missing()
        } else {
            LookupError::ForeignHandle
        }
    }
}
