//! Which partitions the consumer reads, and where it is in each.

use std::time::Duration;

use super::mailbox::{FetcherCommand, MemberCommand, PartitionEvent, Reading, Token};
use super::place::{Place, Start};
use super::stored::Run;
use super::transacting::Progress;
use super::{Consumer, Position, Rebalance, TopicPartition};
use crate::client::group_offsets::Membership;
use crate::cluster::check_name;
use crate::sync::Mutex;
use crate::wire::messages::list_offsets::{EARLIEST, LATEST};
use crate::wire::metadata_request::check_topic_name;
use crate::{Error, ErrorCode, TopicId};

pub(super) struct Tracked {
    pub(super) token: Token,
    /// `At` once it is known. While the partition's records are being given out, the unpacker's is newer.
    pub(super) start: Start,
    /// As of the last fetch that the caller has reached.
    pub(super) end: Option<i64>,
    /// The topic to which the position belongs, which may be recreated during a pause.
    pub(super) topic_id: Option<TopicId>,
    is_paused: bool,
    /// `None` if offsets are stored automatically.
    pub(super) stored: Option<Run>,
    pub(super) progress: Progress,
}

impl Tracked {
    /// For a seek, a reset or a truncation, which outdate the records that were handed out.
    pub(super) fn move_to(&mut self, start: Start, keeps_stored_up_to: Option<i64>) {
        self.start = start;
        self.end = None;
        self.topic_id = None;
        if let Some(stored) = &mut self.stored {
            stored.restart(keeps_stored_up_to);
        }
    }
}

/// Brokers would only call such a topic unknown, and the consumer would wait for it for ever.
fn check_legal(name: &str) -> Result<(), Error> {
    check_topic_name(name)?;
    check_name(name).map_err(|problem| {
        let advice = if name.starts_with('^') { "; patterns are not supported" } else { "" };
        Error::invalid_input(format!("the topic name {name:?} {problem}{advice}"))
            .with_code(Some(ErrorCode::INVALID_TOPIC_EXCEPTION))
    })
}

/// Partitions. Calls for one that isn't assigned fail with [`InvalidInput`](crate::ErrorKind::InvalidInput).
impl Consumer {
    /// Joins the group, which shares out the partitions of these topics as polling goes on. It
    /// replaces any earlier subscription or assignment; with no topics, it leaves the group.
    ///
    /// # Errors
    /// Without a `group.id`, or for a name that Kafka allows no topic to have.
    pub fn subscribe(&mut self, topics: impl IntoIterator<Item = impl Into<String>>) -> Result<(), Error> {
        self.ensure_free().and(self.ensure_group())?;
        let mut topics: Vec<String> = topics.into_iter().map(Into::into).collect();
        topics.iter().try_for_each(|name| check_legal(name))?;
        topics.sort_unstable();
        topics.dedup();
        self.resubscribe(topics);
        Ok(())
    }

    pub(super) fn resubscribe(&mut self, topics: Vec<String>) {
        self.give_up_partitions();
        self.subscription = (self.subscription.0 + 1, !topics.is_empty());
        self.member.send(MemberCommand::Subscribe(topics));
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
        let mut keys: Vec<TopicPartition> = partitions.into_iter().map(Into::into).collect();
        keys.sort_unstable();
        for key in &keys {
            check_legal(key.topic())?;
            if key.partition < 0 {
                return Err(Error::invalid_input(format!("{key} is negative")));
            }
        }
        if self.subscription.1 {
            self.resubscribe(Vec::new());
        }
        self.auto_commit();
        self.drop_partitions(|key| keys.binary_search(key).is_err());
        keys.retain(|key| !self.partitions.contains_key(key));
        self.take_up(keys, false);
        Ok(())
    }

    /// Calls `callback` from within `poll`, `subscribe`, `assign` or `close` whenever the group's
    /// assignment changes. It may seek, pause and commit. It replaces any earlier callback.
    /// A commit in it blocks, also under `poll_async`; the automatic commit doesn't.
    /// Its panic passes through that call, and leaves the consumer fit only to be dropped.
    pub fn on_rebalance(&mut self, callback: impl FnMut(&mut Self, &Rebalance) + Send + 'static) {
        self.on_rebalance = Some(Mutex::new(Box::new(callback)));
    }

    fn tell(&mut self, rebalance: &Rebalance) {
        if let Some(callback) = self.on_rebalance.take() {
            self.is_in_callback = true;
            callback.lock()(self, rebalance);
            self.is_in_callback = false;
            self.on_rebalance.get_or_insert(callback);
        }
    }

    pub(super) fn take_up(&mut self, keys: Vec<TopicPartition>, is_from_group: bool) {
        let stores_by_hand = !self.config().enable_auto_offset_store;
        let new = || Tracked {
            token: 0,
            start: Start::Committed,
            end: None,
            topic_id: None,
            is_paused: false,
            stored: stores_by_hand.then(|| Run::new(None)),
            progress: Progress::default(),
        };
        self.partitions.extend(keys.iter().map(|key| (key.clone(), new())));
        if is_from_group {
            self.tell(&Rebalance::Assigned { partitions: keys.clone() });
        }
        keys.iter().for_each(|key| self.restart(key, Duration::ZERO));
    }

    /// Whether the partitions are lost.
    pub(super) fn tell_of_revocation(&mut self) -> bool {
        let is_lost = self.subscription.1 && self.mailbox.is_lost();
        if self.subscription.1 && !self.partitions.is_empty() {
            let keys = self.assignment().cloned().collect();
            self.tell(&if is_lost {
                Rebalance::Lost { partitions: keys }
            } else {
                Rebalance::Revoked { partitions: keys }
            });
        }
        is_lost
    }

    /// Commits on the way, unless the partitions are lost.
    pub(super) fn give_up_partitions(&mut self) {
        if !self.tell_of_revocation() {
            self.auto_commit();
        }
        self.drop_partitions(|_| true);
        self.membership = Membership::OUTSIDER;
    }

    pub(super) fn drop_partitions(&mut self, is_dropped: impl Fn(&TopicPartition) -> bool) {
        for key in self.partitions.keys().filter(|key| is_dropped(key)) {
            self.has_dropped_progress |= self.has_uncovered_progress(key);
            self.fetcher.send(FetcherCommand::Stop(key.clone()));
        }
        self.current.take_if(|(unpacker, _)| is_dropped(&unpacker.key));
        self.partitions.retain(|key, _| !is_dropped(key));
        self.mailbox.discard(is_dropped);
    }

    /// Ends the giving out of the current records, and notes how far that had come.
    pub(super) fn put_down_current(&mut self) {
        if let Some((unpacker, _)) = self.current.take()
            && let Some(tracked) = self.partitions.get_mut(&unpacker.key)
        {
            tracked.start = Start::At(unpacker.place);
        }
    }

    /// Drops what was fetched for the partition, and unless it is paused, fetches again from its position.
    pub(super) fn restart(&mut self, key: &TopicPartition, delay: Duration) {
        if self.current.as_ref().is_some_and(|(unpacker, _)| unpacker.key == *key) {
            self.put_down_current();
        }
        let Some(tracked) = self.partitions.get_mut(key) else { return };
        let was_started = tracked.token > 0;
        self.last_token += 1;
        tracked.token = self.last_token;
        tracked.end = None;
        let command = match *tracked {
            Tracked { is_paused: true, start: Start::At(_) | Start::Committed, .. } => {
                FetcherCommand::Stop(key.clone())
            }
            Tracked { token, start, topic_id, is_paused, .. } => {
                let first = tracked.progress.first;
                FetcherCommand::Start(Reading {
                    key: key.clone(),
                    token,
                    start,
                    first,
                    topic_id,
                    delay,
                    is_paused,
                })
            }
        };
        if was_started {
            self.mailbox.discard(|fetched| fetched == key);
        }
        self.fetcher.send(command);
    }

    pub(super) fn tracked(&mut self, key: &TopicPartition) -> Result<&mut Tracked, Error> {
        self.partitions
            .get_mut(key)
            .ok_or_else(|| Error::invalid_input(format!("{key} is not assigned to this consumer")))
    }

    /// Goes on from there with the next poll.
    ///
    /// # Errors
    /// If the partition isn't assigned, or the offset or time is negative.
    pub fn seek(&mut self, partition: impl Into<TopicPartition>, to: Position) -> Result<(), Error> {
        let key = partition.into();
        let start = match to {
            Position::Beginning => Start::Lookup(EARLIEST),
            Position::End => Start::Lookup(LATEST),
            Position::Timestamp(time @ 0..) => Start::Lookup(time),
            Position::Offset(offset @ 0..) => Start::At(Place { offset, epoch: -1 }),
            Position::Timestamp(_) | Position::Offset(_) => {
                return Err(Error::invalid_input(format!("{to:?} is negative")));
            }
        };
        let offset = if let Position::Offset(offset) = to { Some(offset) } else { None };
        self.tracked(&key)?.move_to(start, offset);
        self.current.take_if(|(unpacker, _)| unpacker.key == key);
        self.restart(&key, Duration::ZERO);
        Ok(())
    }

    /// Learns where seeks to the beginning, the end or a time have led, without taking a record.
    /// `None` while some are still being looked up.
    pub(super) fn finish_seeks(&mut self) -> Option<Result<(), Error>> {
        let is_sought = |tracked: &Tracked| matches!(tracked.start, Start::Lookup(_));
        let mut failure = None;
        let is_running = self.mailbox.take_partition_events_if(|key, token, event| {
            let tracked = self.partitions.get_mut(key);
            match (tracked.filter(|tracked| tracked.token == token && is_sought(tracked)), event) {
                (Some(tracked), PartitionEvent::Moved(place)) => tracked.move_to(Start::At(*place), None),
                (Some(_), PartitionEvent::Failed(error)) => failure = Some(error.clone()),
                _ => return false,
            }
            true
        });
        if self.partitions.values().any(is_sought) {
            failure.or(is_running.err()).map(Err)
        } else {
            Some(Ok(()))
        }
    }

    /// Gives no more records of this partition until it is resumed, or taken away and assigned again.
    /// Keep polling, to stay in the group.
    ///
    /// # Errors
    /// If the partition isn't assigned.
    pub fn pause(&mut self, partition: impl Into<TopicPartition>) -> Result<(), Error> {
        self.set_paused(&partition.into(), true)
    }

    /// Goes on where the partition was paused.
    ///
    /// # Errors
    /// If the partition isn't assigned.
    pub fn resume(&mut self, partition: impl Into<TopicPartition>) -> Result<(), Error> {
        self.set_paused(&partition.into(), false)
    }

    fn set_paused(&mut self, key: &TopicPartition, is_paused: bool) -> Result<(), Error> {
        if std::mem::replace(&mut self.tracked(key)?.is_paused, is_paused) != is_paused {
            self.restart(key, Duration::ZERO);
        }
        Ok(())
    }

    /// The partitions that it reads, paused ones included, in order.
    pub fn assignment(&self) -> impl Iterator<Item = &TopicPartition> {
        self.partitions.keys()
    }

    pub(super) fn place(&self, key: &TopicPartition) -> Option<Place> {
        match (&self.current, self.partitions.get(key)?.start) {
            (Some((unpacker, _)), _) if unpacker.key == *key => Some(unpacker.place),
            (_, Start::At(place)) => Some(place),
            _ => None,
        }
    }

    /// The offset from which the next poll goes on. `None` if the partition isn't assigned, or no poll has learned where it starts.
    pub fn position(&self, partition: impl Into<TopicPartition>) -> Option<i64> {
        self.place(&partition.into()).map(|place| place.offset)
    }

    /// How many offsets lay between the position and the end of the log, at the last fetch that a poll has reached.
    pub fn lag(&self, partition: impl Into<TopicPartition>) -> Option<i64> {
        let key = partition.into();
        Some(self.partitions.get(&key)?.end?.saturating_sub(self.place(&key)?.offset).max(0))
    }
}
