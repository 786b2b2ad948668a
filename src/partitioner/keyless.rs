//! Choosing a partition without a key. The state is the caller's, so threads share no counter.

use super::{Partitioner, Private};
use crate::{Cluster, LookupError, Route, Topic};

/// Java's default `batch.size`.
const DEFAULT_BATCH_BYTES: usize = 16 * 1024;

/// Stays on one partition until a batch's worth of bytes has gone to it, then draws another among
/// those with a leader (KIP-794). Keep one for each topic.
///
#[doc = example!()]
/// let orders = metadata.await_topic("orders", timeout)?;
/// let (mut reader, mut sticky) = (metadata.reader(), kmeta::Sticky::new(16 * 1024));
/// let first = reader.route_with(&orders, &mut sticky, None, Some(b"one"))?;
/// let second = reader.route_with(&orders, &mut sticky, None, Some(b"two"))?;
/// assert_eq!(first, second);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Sticky {
    partition: i32,
    bytes_left: usize,
    batch_bytes: usize,
    random: fastrand::Rng,
}

impl Sticky {
    /// Moves on after `batch_bytes` bytes.
    pub fn new(batch_bytes: usize) -> Self {
        Self { partition: 0, bytes_left: 0, batch_bytes, random: fastrand::Rng::new() }
    }

    /// The route for a record of `record_bytes` bytes. A partition that loses its leader is left
    /// at once, unless no partition has one.
    ///
    /// Unlike `route_with`, it works on a [`Topic`] that you hold already, and counts the size that you give.
    ///
    /// # Errors
    /// If the topic has no partitions.
    #[inline(always)]
    pub fn route(&mut self, topic: &Topic, record_bytes: usize) -> Result<Route, LookupError> {
        let route = match topic.route_to(self.partition) {
            Ok(route) if self.bytes_left > 0 && route.leader_id().is_some() => route,
            _ => self.move_on(topic).ok_or_else(|| topic.why_no_route())?,
        };
        // Even empty records must use up the batch.
        self.bytes_left = self.bytes_left.saturating_sub(record_bytes.max(1));
        Ok(route)
    }

    #[cold]
    fn move_on(&mut self, topic: &Topic) -> Option<Route> {
        let can_stay = self.bytes_left > 0 && topic.partition(self.partition).is_some();
        if !(can_stay && topic.available_partitions().is_empty()) {
            self.partition = nth_usable(topic, self.random.usize(..));
            self.bytes_left = self.batch_bytes;
        }
        topic.route_to(self.partition).ok()
    }
}

impl Default for Sticky {
    fn default() -> Self {
        Self::new(DEFAULT_BATCH_BYTES)
    }
}

#[inline(always)]
fn record_bytes(key: Option<&[u8]>, value: Option<&[u8]>) -> usize {
    key.map_or(0, <[u8]>::len) + value.map_or(0, <[u8]>::len)
}

impl Partitioner for Sticky {
    #[inline]
    fn partition(&mut self, topic: &Topic, key: Option<&[u8]>, value: Option<&[u8]>, _: &Cluster) -> i32 {
        self.route(topic, record_bytes(key, value)).map_or(0, Route::partition)
    }

    #[inline(always)]
    fn choose_route(
        &mut self,
        topic: &Topic,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        _: &Cluster,
        _: Private,
    ) -> Result<Route, LookupError> {
        self.route(topic, record_bytes(key, value))
    }
}

/// Takes the partitions that have a leader in turn, whatever the key.
#[derive(Clone, Debug, Default)]
pub(super) struct RoundRobin {
    turn: usize,
}

impl RoundRobin {
    #[inline]
    pub(super) fn next(&mut self, topic: &Topic) -> i32 {
        let partition = nth_usable(topic, self.turn);
        self.turn = self.turn.wrapping_add(1);
        partition
    }
}

/// Counts around the partitions that have a leader, or around all if none has.
#[inline]
fn nth_usable(topic: &Topic, n: usize) -> i32 {
    match topic.available_partitions() {
        [] => n.checked_rem(topic.partition_count()).unwrap_or(0) as i32,
        available => available[n % available.len()],
    }
}
