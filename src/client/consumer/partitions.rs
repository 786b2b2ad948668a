//! Which partitions the consumer reads, and where it is in each.

use super::member::Topics;
use super::place::{Place, Start};
use super::rebalancing::Unsettled;
use super::{Consumer, Position, TopicPartition};
use crate::Error;
use crate::client::partitions::{check_legal, checked_keys};
use crate::wire::messages::list_offsets::{EARLIEST, LATEST};

/// Partitions. Calls for one that isn't assigned fail with [`InvalidInput`](crate::ErrorKind::InvalidInput).
impl Consumer {
    /// Joins the group, which shares out the partitions of these topics as polling goes on. It
    /// replaces any earlier subscription or assignment; with no topics, it leaves the group.
    ///
    /// # Errors
    /// Without a `group.id`, or for a name that Kafka allows no topic to have.
    pub fn subscribe(&mut self, topics: impl IntoIterator<Item = impl Into<String>>) -> Result<(), Error> {
        self.ensure_free().and(self.handle.group())?;
        let mut names: Vec<String> = topics.into_iter().map(Into::into).collect();
        names.iter().try_for_each(|name| check_legal(name))?;
        names.sort_unstable();
        names.dedup();
        self.resubscribe((!names.is_empty()).then_some(Topics::Named(names)));
        Ok(())
    }

    /// As [`subscribe`](Self::subscribe) with no topics: it gives up its partitions, and leaves the group.
    ///
    /// # Errors
    /// Without a `group.id`.
    pub fn unsubscribe(&mut self) -> Result<(), Error> {
        self.subscribe([""; 0])
    }

    /// As [`subscribe`](Self::subscribe), to each topic whose whole name matches a regular expression such as
    /// `orders\..*`. Under the classic protocol, new topics are found within `metadata.max.age.ms`.
    ///
    /// # Errors
    /// Without a `group.id`, or if the pattern is empty, over 32,767 bytes, or no regular expression.
    pub fn subscribe_pattern(&mut self, pattern: &str) -> Result<(), Error> {
        self.ensure_free().and(self.handle.group())?;
        self.resubscribe(Some(Topics::matching(pattern)?));
        Ok(())
    }

    /// Reads exactly these partitions, outside any group's management. One that it had already goes
    /// on where it is; the others start at the group's offset, or else by `auto.offset.reset`.
    ///
    /// # Errors
    /// For a negative partition, or a name that Kafka allows no topic to have.
    pub fn assign(
        &mut self,
        partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
    ) -> Result<(), Error> {
        self.ensure_free()?;
        let keys = checked_keys(partitions)?;
        if self.is_subscribed {
            self.resubscribe(None);
        }
        let goes = |key: &TopicPartition| keys.binary_search(key).is_err();
        self.announce_revocation(goes);
        self.give_up(goes);
        self.take_up(&keys);
        self.unsettled = Some(Unsettled::Assigned);
        self.settle();
        Ok(())
    }

    /// Goes on from there with the next poll.
    ///
    /// # Errors
    /// If the partition isn't assigned, or the offset or time is negative.
    pub fn seek(&mut self, partition: impl Into<TopicPartition>, to: Position) -> Result<(), Error> {
        let start = match to {
            Position::Beginning => Start::Lookup(EARLIEST),
            Position::End => Start::Lookup(LATEST),
            Position::Timestamp(time @ 0..) => Start::Lookup(time),
            Position::Offset(offset @ 0..) => Start::At(Place { offset, epoch: -1 }),
            Position::Timestamp(_) | Position::Offset(_) => {
                return Err(Error::invalid_input(format!("{to:?} is negative")));
            }
        };
        self.handle.feed(&partition.into())?.seek(start);
        self.reader.put_down();
        Ok(())
    }

    /// Gives no more records of this partition until it is resumed, or taken away and assigned again.
    /// Keep polling, to stay in the group. What was fetched is kept, unless other partitions need the memory.
    ///
    /// # Errors
    /// If the partition isn't assigned.
    pub fn pause(&mut self, partition: impl Into<TopicPartition>) -> Result<(), Error> {
        self.handle.pause(partition)
    }

    /// Goes on where the partition was paused.
    ///
    /// # Errors
    /// If the partition isn't assigned.
    pub fn resume(&mut self, partition: impl Into<TopicPartition>) -> Result<(), Error> {
        self.handle.resume(partition)
    }

    /// The partitions that it reads, paused ones included, in order.
    pub fn assignment(&self) -> impl Iterator<Item = &TopicPartition> {
        self.feeds.keys()
    }

    /// The offset from which the next poll goes on. `None` if the partition isn't assigned, or its start isn't known yet.
    pub fn position(&self, partition: impl Into<TopicPartition>) -> Option<i64> {
        self.feeds.get(&partition.into())?.stats().position()
    }

    /// How many offsets lie between the position and the end of the log. While brokers answer, the end is about
    /// a second old at most, also if the partition is paused or nobody polls. `None` until both are known.
    pub fn lag(&self, partition: impl Into<TopicPartition>) -> Option<i64> {
        self.feeds.get(&partition.into())?.stats().lag()
    }
}
