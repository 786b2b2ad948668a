//! Routes for many keys in one call.

use super::groups::RowGroups;
use super::hash::positive_murmur2;
use super::keys::sealed::Private;
use super::keys::{Aligned, BLOCK, Block, Keys};
#[cfg(target_arch = "x86_64")]
use super::vector::{Divisor, Vectors};
use crate::{Cluster, LookupError, Partitioner, Route, Topic};

/// Below this, setting up the vectors costs more than they save.
#[cfg(target_arch = "x86_64")]
const MIN_KEYS_FOR_VECTORS: usize = 12;

/// Writes the partitions of a block's keys, which are all below the topic's count.
trait Choose: FnMut(&Block<'_>, &mut [u32; BLOCK]) -> Result<(), LookupError> {}

impl<F: FnMut(&Block<'_>, &mut [u32; BLOCK]) -> Result<(), LookupError>> Choose for F {}

/// Many keys at a time. These calls are wait-free, and allocate only to grow what the caller passes in.
/// On x86-64 they hash 16 keys at once with AVX2 or AVX-512, if the processor has it.
impl Topic {
    /// Appends to `routes` what [`route`](Self::route) gives for each key. `keys` is any iterator of
    /// byte slices or strings, or a [`KeyColumn`](crate::KeyColumn), which is faster.
    ///
    /// ```
    /// # use kmeta::{Cluster, KeyColumn, Node, TopicSpec};
    /// # let broker = Node::new(1.into(), "kafka-1", 9092, None);
    /// # let cluster = Cluster::builder().broker(broker).topic(TopicSpec::new("orders").leaders([1; 6])).build()?;
    /// # let topic = cluster.topic("orders").ok_or("no such topic")?;
    /// let mut routes = Vec::new();
    /// topic.route_many(["ann", "bob"], &mut routes)?;
    /// topic.route_many(KeyColumn::new(b"annbob", &[0, 3, 6])?, &mut routes)?;
    /// assert_eq!(routes, [topic.route(b"ann")?, topic.route(b"bob")?].repeat(2));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If the topic has no partitions. `routes` is then as it was.
    #[inline]
    pub fn route_many(&self, keys: impl Keys, routes: &mut Vec<Route>) -> Result<(), LookupError> {
        self.append_routes(keys, self.as_java(), routes)
    }

    /// As [`route_many`](Self::route_many), with the partitions that `partitioner` chooses for records that
    /// have these keys and no values. `cluster` is passed on to it: give the one that this topic is from.
    ///
    /// # Errors
    /// If the topic has no partitions, or not a chosen one. `routes` is then as it was.
    #[inline]
    pub fn route_many_with(
        &self,
        keys: impl Keys,
        partitioner: &mut (impl Partitioner + ?Sized),
        cluster: &Cluster,
        routes: &mut Vec<Route>,
    ) -> Result<(), LookupError> {
        self.append_routes(keys, self.chosen_by(partitioner, cluster), routes)
    }

    /// Fills `groups` with the keys' row numbers, counted from 0, by the partitions that
    /// [`route`](Self::route) gives them. It replaces what `groups` had.
    ///
    /// ```
    /// # use kmeta::{Cluster, Node, RowGroups, TopicSpec};
    /// # let broker = Node::new(1.into(), "kafka-1", 9092, None);
    /// # let cluster = Cluster::builder().broker(broker).topic(TopicSpec::new("orders").leaders([1; 6])).build()?;
    /// # let topic = cluster.topic("orders").ok_or("no such topic")?;
    /// let mut groups = RowGroups::new();
    /// topic.group_rows(["ann", "bob", "ann"], &mut groups)?;
    /// let (route, rows) = groups.iter().find(|(_, rows)| rows[0] == 0).ok_or("each row is in a group")?;
    /// assert!(route == topic.route(b"ann")? && rows.contains(&2));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If the topic has no partitions. `groups` is then empty.
    #[inline]
    pub fn group_rows(&self, keys: impl Keys, groups: &mut RowGroups) -> Result<(), LookupError> {
        self.fill_groups(keys, self.as_java(), groups)
    }

    /// As [`group_rows`](Self::group_rows), with the partitions of [`route_many_with`](Self::route_many_with).
    ///
    /// # Errors
    /// If the topic has no partitions, or not a chosen one. `groups` is then empty.
    #[inline]
    pub fn group_rows_with(
        &self,
        keys: impl Keys,
        partitioner: &mut (impl Partitioner + ?Sized),
        cluster: &Cluster,
        groups: &mut RowGroups,
    ) -> Result<(), LookupError> {
        self.fill_groups(keys, self.chosen_by(partitioner, cluster), groups)
    }

    fn as_java(&self) -> impl Choose {
        #[cfg(target_arch = "x86_64")]
        let divisor = Divisor::new(self.partition_count() as u32);
        #[cfg(target_arch = "x86_64")]
        let widest = Vectors::available().next_back();
        move |block: &Block<'_>, partitions: &mut [u32; BLOCK]| {
            #[cfg(target_arch = "x86_64")]
            if block.len() >= MIN_KEYS_FOR_VECTORS
                && widest.is_some_and(|vectors| vectors.partitions(block, divisor, partitions))
            {
                return Ok(());
            }
            self.hash_singly(block, partitions);
            Ok(())
        }
    }

    fn hash_singly(&self, block: &Block<'_>, partitions: &mut [u32; BLOCK]) {
        for (key, partition) in block.keys().zip(partitions) {
            *partition = self.partition_of_hash(positive_murmur2(key)) as u32;
        }
    }

    fn chosen_by(&self, partitioner: &mut (impl Partitioner + ?Sized), cluster: &Cluster) -> impl Choose {
        let mut as_java = self.as_java();
        move |block: &Block<'_>, partitions: &mut [u32; BLOCK]| {
            if partitioner.hashes_keys_as_java(Private) {
                return as_java(block, partitions);
            }
            for (key, partition) in block.keys().zip(partitions) {
                *partition =
                    self.route_to(partitioner.partition(self, Some(key), None, cluster))?.partition() as u32;
            }
            Ok(())
        }
    }

    #[inline]
    fn each_block(
        &self,
        keys: impl Keys,
        mut choose: impl Choose,
        mut take: impl FnMut(&[u32]),
    ) -> Result<(), LookupError> {
        if self.partition_count() == 0 {
            return Err(self.why_no_route());
        }
        let partitions = &mut Aligned([0; BLOCK]).0;
        keys.try_for_each_block(|block| choose(block, partitions).map(|()| take(&partitions[..block.len()])))
    }

    #[inline]
    fn append_routes(
        &self,
        keys: impl Keys,
        choose: impl Choose,
        routes: &mut Vec<Route>,
    ) -> Result<(), LookupError> {
        let before = routes.len();
        self.each_block(keys, choose, |partitions| self.extend_routes(partitions, routes))
            .inspect_err(|_| routes.truncate(before))
    }

    fn extend_routes(&self, partitions: &[u32], routes: &mut Vec<Route>) {
        let narrow = self.arrays().leaders().narrow();
        if narrow.is_empty() {
            return routes
                .extend(partitions.iter().filter_map(|partition| self.route_to(*partition as i32).ok()));
        }
        // With `min` there is no bounds check, so the loop is unrolled.
        let last = narrow.len() - 1;
        let route =
            |partition: &u32| Route::new(*partition as i32, narrow[last.min(*partition as usize)].widen());
        routes.extend(partitions.iter().map(route));
    }

    #[inline]
    fn fill_groups(
        &self,
        keys: impl Keys,
        choose: impl Choose,
        groups: &mut RowGroups,
    ) -> Result<(), LookupError> {
        groups.clear();
        self.each_block(keys, choose, |partitions| groups.push(partitions))?;
        groups.sort(self);
        Ok(())
    }
}
