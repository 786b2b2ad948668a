//! Takes records out of feeds, on the caller's thread.

use std::sync::Arc;
use std::time::Duration;

use super::feed::{Chunk, Feed, Notice, Taken, Wanted};
use super::mailbox::Mailbox;
use super::{ConsumedRecord, TopicPartition};
use crate::Error;

/// A damaged batch is fetched again after this long, and fails again, until the caller seeks past it.
const DAMAGE_BACKOFF: Duration = Duration::from_secs(1);
/// A partition's turn is this part of `max.partition.fetch.bytes`, in whole batches and counted inflated.
const TURNS_FOR_A_FETCH: usize = 4;

pub(super) enum Item {
    Record(ConsumedRecord),
    End(TopicPartition, i64),
}

impl Item {
    pub(super) fn into_record(self) -> Option<ConsumedRecord> {
        if let Self::Record(record) = self { Some(record) } else { None }
    }
}

pub(super) struct Reader {
    /// A stream's one feed. Otherwise the reader serves those in the mailbox in turn.
    own_feed: Option<Arc<Feed>>,
    current: Option<(Arc<Feed>, Box<Chunk>)>,
    mailbox: Arc<Mailbox>,
}

impl Reader {
    pub(super) fn new(mailbox: Arc<Mailbox>, own_feed: Option<Arc<Feed>>) -> Self {
        Self { own_feed, current: None, mailbox }
    }

    /// The next record of the batch that is open, if that has one.
    #[inline(always)]
    pub(super) fn next_in_batch(&mut self) -> Option<ConsumedRecord> {
        let (_, chunk) = self.current.as_mut().filter(|(_, chunk)| !chunk.run.is_halted())?;
        let record = chunk.unpacker.next_in_batch()?;
        chunk.run.advance(record.offset() + 1);
        Some(record)
    }

    pub(super) fn next(&mut self, wanted: Wanted) -> Result<Option<Item>, Error> {
        loop {
            if let Some(record) = self.next_in_chunk() {
                return Ok(Some(Item::Record(record)));
            }
            let Some(feed) = self.own_feed.clone().or_else(|| self.mailbox.next_scheduled()) else {
                return Ok(None);
            };
            match feed.take(self.own_feed.is_some(), wanted) {
                Taken::Chunk(chunk) => self.current = Some((feed, chunk)),
                Taken::Nothing if self.own_feed.is_none() => {}
                Taken::Nothing => return Ok(None),
                Taken::NoticeAhead => {
                    self.pass_on(feed, Mailbox::schedule_first);
                    return Ok(None);
                }
                Taken::Notice(notice) => {
                    let key = feed.key.clone();
                    self.pass_on(feed, Mailbox::schedule);
                    return match notice {
                        Notice::End(offset) => Ok(Some(Item::End(key, offset))),
                        Notice::Failed(error) => Err(error),
                    };
                }
            }
        }
    }

    /// Adds records that are there already, as long as nothing else comes between them.
    pub(super) fn fill(
        &mut self,
        first: ConsumedRecord,
        is_interrupted: impl Fn() -> bool,
    ) -> Vec<ConsumedRecord> {
        let limit = self.mailbox.context.config.max_poll_records;
        let left = self.current.as_ref().map_or(0, |(_, chunk)| chunk.unpacker.records_at_most());
        let mut records = Vec::with_capacity(limit.min(left + 1));
        records.push(first);
        while records.len() < limit {
            if let Some(record) = self.next_in_batch() {
                records.push(record);
            } else if !is_interrupted()
                && let Ok(Some(Item::Record(record))) = self.next(Wanted::Records)
            {
                records.push(record);
            } else {
                break;
            }
        }
        records
    }

    /// Without a record, the chunk has gone back to its feed.
    fn next_in_chunk(&mut self) -> Option<ConsumedRecord> {
        let (feed, chunk) = self.current.as_mut()?;
        let turn_bytes = self.mailbox.context.config.max_partition_fetch_bytes / TURNS_FOR_A_FETCH;
        if chunk.run.is_halted() {
            self.put_down();
            return None;
        }
        let has_had_turn = chunk.unpacker.end_turn_after(turn_bytes);
        let next = if has_had_turn { Ok(None) } else { chunk.unpacker.next() };
        chunk.run.move_on(chunk.unpacker.place);
        match next {
            Ok(Some(record)) => return Some(record),
            Ok(None) => self.give_back(!has_had_turn),
            Err(error) => {
                feed.give_back_damaged(chunk, error, DAMAGE_BACKOFF);
                self.give_back(true);
            }
        }
        None
    }

    /// For a stream whose caller is back for more. That finishes nothing if offsets are stored by hand.
    pub(super) fn finish_given(&self) {
        if !self.mailbox.context.config.enable_auto_offset_store {
            return;
        }
        match (&self.current, &self.own_feed) {
            (Some((_, chunk)), _) => chunk.run.finish(),
            (None, Some(feed)) => feed.run().finish(),
            (None, None) => {}
        }
    }

    pub(super) fn put_down(&mut self) {
        self.give_back(false);
    }

    fn give_back(&mut self, is_finished: bool) {
        if let Some((feed, chunk)) = self.current.take() {
            feed.give_back(chunk, is_finished);
            self.pass_on(feed, Mailbox::schedule);
        }
    }

    fn pass_on(&self, feed: Arc<Feed>, schedule: fn(&Mailbox, Arc<Feed>)) {
        if self.own_feed.is_none() {
            schedule(&self.mailbox, feed);
        }
    }
}
