//! Finding the offset at which to read: committed, looked up, or set back after a truncation.

use std::collections::BTreeMap;
use std::rc::Rc;

use tokio::sync::oneshot;

use super::errors::{ends_lookup, is_denial};
use super::{Asked, Batch, Fetcher};
use crate::client::consumer::mailbox::{Errand, News};
use crate::client::consumer::place::{Place, Start};
use crate::client::consumer::types::{TopicPartition, by_topic};
use crate::client::engine::Link;
use crate::wire::messages::leader_epoch::{EpochToCheck, OffsetForLeaderEpochRequest, TopicToCheck};
use crate::wire::messages::list_offsets::{
    EARLIEST, LATEST, ListOffsetsRequest, PartitionToList, TopicToList,
};
use crate::{Error, ErrorCode, ErrorKind, OffsetReset};

impl Asked {
    pub(super) fn place(&self) -> Place {
        if let Start::At(place) = self.start { place } else { Place { offset: -1, epoch: -1 } }
    }
}

impl Fetcher {
    /// `is_checked` if the place comes from the present leader.
    fn move_to(&mut self, key: &TopicPartition, asked: &Asked, place: Place, is_checked: bool) {
        if let Some(feed) = self.feed(key, asked) {
            (feed.start, feed.checked_in, feed.end, feed.failures) =
                (Start::At(place), is_checked.then_some(asked.leader_epoch), None, 0);
            self.mailbox.post(key, asked.token, News::Moved(place));
        }
    }

    /// Goes by `auto.offset.reset`.
    pub(super) fn reset(&mut self, key: &TopicPartition, asked: &Asked, why: &str) {
        let setting = self.config().key("auto.offset.reset");
        let end = match self.config().auto_offset_reset {
            OffsetReset::Earliest => EARLIEST,
            OffsetReset::Latest => LATEST,
            OffsetReset::None => {
                return self.report(
                    key,
                    asked,
                    Error::new(ErrorKind::NoOffset, format!("{key}: {why}, and {setting} is none")),
                );
            }
        };
        if let Some(feed) = self.feed(key, asked) {
            if asked.start != Start::Committed {
                tracing::warn!("{key}: {why}, so {setting} applies");
            }
            feed.start = Start::Lookup(end);
            self.prefetch.alarm.ring();
        }
    }

    pub(super) fn find_committed(&mut self, batch: Batch) {
        let (reply, committed) = oneshot::channel();
        if self.config().group_id.is_some() {
            // If the member has ended, so does this thread.
            let _ = self
                .member
                .send(Errand::FetchOffsets(batch.iter().map(|(key, _)| key.clone()).collect(), reply));
        } else {
            drop(reply.send(Ok(Vec::new())));
        }
        self.spawn(batch, committed, |fetcher, batch, outcome| {
            let outcome = outcome
                .unwrap_or_else(|_| Err(Error::new(ErrorKind::Broker, "the group is rebalancing")))
                .map(BTreeMap::from_iter);
            for (key, asked) in batch {
                match outcome.as_ref().map(|places| places.get(key)) {
                    Ok(Some(place)) => fetcher.move_to(key, asked, *place, false),
                    Ok(None) => fetcher.reset(key, asked, "no offset is committed"),
                    Err(error) => fetcher.fail(key, asked, error.clone()),
                }
            }
        });
    }

    pub(super) fn look_up(&mut self, link: Rc<Link>, batch: Batch) {
        let wanted = |partition, asked: &Asked| {
            let timestamp = if let Start::Lookup(timestamp) = asked.start { timestamp } else { LATEST };
            PartitionToList { partition, current_leader_epoch: asked.leader_epoch, timestamp }
        };
        let topics = by_topic(&batch, wanted, |name, _, partitions| TopicToList { name, partitions });
        let request = ListOffsetsRequest {
            replica_id: -1,
            isolation_level: self.config().isolation_level as i8,
            topics,
        };
        self.ask(link, request, batch, |fetcher, batch, response, broker, _| {
            let listed = response.topics.iter().flat_map(|topic| {
                topic.partitions.iter().map(move |listed| ((&*topic.name, listed.partition), listed))
            });
            let listed: BTreeMap<_, _> = listed.collect();
            for (key, asked) in batch {
                match listed.get(&(key.topic(), key.partition)) {
                    // The epoch is that of the record at the offset, and a place needs that of the one before.
                    Some(found) if found.error == ErrorCode::NONE && found.offset >= 0 => {
                        fetcher.move_to(key, asked, Place { offset: found.offset, epoch: -1 }, true)
                    }
                    // No record is that new.
                    Some(found)
                        if found.error == ErrorCode::NONE && matches!(asked.start, Start::Lookup(0..)) =>
                    {
                        fetcher
                            .feed(key, asked)
                            .into_iter()
                            .for_each(|feed| feed.start = Start::Lookup(LATEST));
                    }
                    other => fetcher.refuse(
                        key,
                        asked,
                        broker,
                        other.and_then(|found| found.error.unless_none()),
                        ends_lookup,
                    ),
                }
            }
        });
    }

    /// Asks a new leader where the epoch of the last record ends in its log (KIP-320).
    pub(super) fn check(&mut self, link: Rc<Link>, batch: Batch) {
        let wanted = |partition, asked: &Asked| EpochToCheck {
            partition,
            current_leader_epoch: asked.leader_epoch,
            leader_epoch: asked.place().epoch,
        };
        let request = OffsetForLeaderEpochRequest {
            replica_id: -1,
            topics: by_topic(&batch, wanted, |name, _, partitions| TopicToCheck { name, partitions }),
        };
        self.ask(link, request, batch, |fetcher, batch, response, broker, _| {
            let checked = response.topics.iter().flat_map(|topic| {
                topic.partitions.iter().map(move |checked| ((&*topic.name, checked.partition), checked))
            });
            let checked: BTreeMap<_, _> = checked.collect();
            for (key, asked) in batch {
                match checked.get(&(key.topic(), key.partition)) {
                    Some(found) if found.error == ErrorCode::NONE => fetcher.on_epoch_end(
                        key,
                        asked,
                        Place { offset: found.end_offset, epoch: found.leader_epoch },
                    ),
                    Some(found) if found.error == ErrorCode::UNSUPPORTED_VERSION => {
                        fetcher.pass_check(key, asked)
                    }
                    other => fetcher.refuse(key, asked, broker, other.map(|found| found.error), is_denial),
                }
            }
        });
    }

    /// Also for a leader that can't be asked, as in Java.
    pub(super) fn pass_check(&mut self, key: &TopicPartition, asked: &Asked) {
        if let Some(feed) = self.feed(key, asked) {
            feed.checked_in = Some(asked.leader_epoch);
            feed.failures = 0;
        }
    }

    fn on_epoch_end(&mut self, key: &TopicPartition, asked: &Asked, end: Place) {
        let offset = asked.place().offset;
        if end.offset >= offset {
            return self.pass_check(key, asked);
        }
        if end.offset < 0 {
            return self.reset(
                key,
                asked,
                &format!("the log doesn't know the leader epoch of offset {offset}"),
            );
        }
        let why = format!("the log was truncated to offset {}, below the position {offset}", end.offset);
        if self.config().auto_offset_reset == OffsetReset::None {
            return self.reset(key, asked, &why);
        }
        tracing::warn!("{key}: {why}; going on from there");
        self.move_to(key, asked, end, true);
    }
}
