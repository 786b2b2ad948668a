//! A topic name that was resolved once.

use std::fmt;
use std::sync::Arc;

use super::lookup::routable;
use super::registry::Entry;
use crate::cluster::Label;
use crate::{LookupError, Route, Topic};

/// A tracked topic, found without hashing its name. It follows the topic through every update,
/// deletion and recreation, and keeps it from idling out.
///
/// Alone, it is lock-free and can be shared between threads: each lookup pins an epoch, and every
/// 128th pin does some housekeeping. Passed to a [`Reader`](crate::Reader), it is wait-free.
///
#[doc = example!()]
/// let orders = metadata.await_topic("orders", timeout)?;
/// let route = std::thread::scope(|scope| scope.spawn(|| orders.route(b"customer-42")).join().unwrap())?;
/// assert!(route.leader_id().is_some());
///
/// metadata.forget("orders");
/// assert_eq!(orders.route(b"customer-42"), Err(kmeta::LookupError::Forgotten));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct TopicHandle {
    /// Copies of what the entry holds, so that a `Reader` needn't follow that pointer.
    slot: u32,
    label: Arc<Label>,
    entry: Arc<Entry>,
}

impl TopicHandle {
    pub(super) fn new(entry: Arc<Entry>) -> Self {
        entry.add_handle();
        Self { slot: entry.label.slot(), label: entry.label.clone(), entry }
    }

    /// The topic's name.
    pub fn name(&self) -> &str {
        self.label.name()
    }

    /// The route for a key, to the partition that Java's producer would choose.
    ///
    /// # Errors
    /// If the topic has no partitions at the moment, or was forgotten.
    #[inline(always)]
    pub fn route(&self, key: &[u8]) -> Result<Route, LookupError> {
        self.read(|topic| topic.route(key))
    }

    /// Lends the topic, for answers that must belong together, such as a route, its leader's
    /// address and the topic id. Keep `read` short: nothing retired meanwhile is freed until it ends.
    ///
    /// # Errors
    /// If the topic has no partitions at the moment, or was forgotten.
    #[inline]
    pub fn with_topic<R>(&self, read: impl FnOnce(&Topic) -> R) -> Result<R, LookupError> {
        self.read(|topic| routable(topic).map(read))
    }

    #[inline(always)]
    fn read<R>(&self, read: impl FnOnce(&Topic) -> Result<R, LookupError>) -> Result<R, LookupError> {
        self.entry.cell.read(|topic| read(topic.ok_or_else(|| self.entry.why_missing())?))
    }

    #[inline(always)]
    pub(super) fn find_in<'a>(&self, cluster: &'a crate::Cluster) -> Option<&'a Topic> {
        let topic = cluster.topics.by_slot(self.slot)?;
        // Slots are reused, and another `Metadata` has the same ones; labels are unique.
        Arc::ptr_eq(topic.label(), &self.label).then_some(topic)
    }

    pub(super) fn entry(&self) -> &Arc<Entry> {
        &self.entry
    }
}

impl Clone for TopicHandle {
    fn clone(&self) -> Self {
        Self::new(self.entry.clone())
    }
}

impl Drop for TopicHandle {
    fn drop(&mut self) {
        self.entry.drop_handle();
    }
}

impl fmt::Debug for TopicHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TopicHandle").field(&self.name()).finish()
    }
}
