//! The consumer's part in a transaction: giving its offsets, and going back after an abort.

use std::sync::{Arc, OnceLock};

use super::Consumer;
use super::place::Place;
use crate::{Error, GroupOffsets};

/// What a transaction may have made of a partition's records.
#[derive(Default)]
pub(super) struct Progress {
    /// Where the first fetch that the caller reached began.
    pub(super) first: Option<Place>,
    pub(super) has_read: bool,
    /// The last offset that a transaction is known to have, and a later one that it has once the receipt is set.
    covered: Option<i64>,
    offered: Option<(i64, Arc<OnceLock<()>>)>,
}

impl Progress {
    pub(super) fn note_fetch(&mut self, from: Place) {
        self.first.get_or_insert(from);
        self.has_read = true;
    }

    /// Whether there was any.
    pub(super) fn rewind(&mut self) -> bool {
        std::mem::replace(self, Self { first: self.first, ..Self::default() }).has_read
    }

    /// Whether records have been polled that no transaction has the offset for.
    pub(super) fn is_uncovered(&self, position: Option<i64>) -> bool {
        self.has_read && position != self.covered()
    }

    fn covered(&self) -> Option<i64> {
        let taken = self.offered.as_ref().filter(|(_, receipt)| receipt.get().is_some());
        taken.map(|(offset, _)| *offset).or(self.covered)
    }

    fn offer(&mut self, offset: i64, receipt: &Arc<OnceLock<()>>) {
        self.covered = self.covered();
        self.offered = Some((offset, receipt.clone()));
    }
}

/// Exactly once, with a `TransactionalProducer`.
impl Consumer {
    /// What [`commit`](Self::commit) would commit, for `Transaction::send_offsets`. Call it once the transaction
    /// has all that the polled records lead to.
    ///
    /// If a rebalance has taken partitions away, and no transaction has the offsets of all their polled records, those will be read again.
    /// A transaction then refuses these offsets, until the consumer has been [rewound](Self::rewind).
    ///
    /// # Errors
    /// Without a `group.id`, if the consumer is closed, or unless `enable.auto.commit` is false. With
    /// `enable.auto.offset.store=false`, also if records have been polled and no offset has ever been stored.
    pub fn offsets_for_transaction(&mut self) -> Result<GroupOffsets, Error> {
        self.handle.group().and(self.handle.ensure_open())?;
        if self.config().enable_auto_commit {
            let key = self.config().key("enable.auto.commit");
            return Err(Error::invalid_input(format!(
                "{key}: must be false, or offsets are committed for transactions that are aborted"
            )));
        }
        let places = self.handle.places(&self.feeds);
        self.has_offered_offsets |= !places.is_empty();
        if !self.has_offered_offsets
            && !self.config().enable_auto_offset_store
            && self.feeds.values().any(|feed| feed.with_progress(|progress| progress.has_read))
        {
            return Err(Error::invalid_input(
                "enable.auto.offset.store is false and no offset is stored, so the transaction would have the \
                 records' output without their offsets; call store_offset on each",
            ));
        }
        let receipt = Arc::default();
        for (feed, place) in &places {
            feed.with_progress(|progress| progress.offer(place.offset, &receipt));
        }
        let offsets = places.iter().map(|(feed, place)| (feed.key.clone(), (place.offset, place.epoch)));
        Ok(GroupOffsets {
            group: self.config().group_id.clone().unwrap_or_default(),
            membership: self.membership.clone(),
            offsets: offsets.collect(),
            is_outdated: self.has_dropped_progress,
            receipt,
        })
    }

    /// Goes back to the committed offsets, so that the records of a transaction that was aborted come again.
    /// A partition that has none goes back to where this consumer began to read it. It doesn't wait.
    ///
    /// It undoes a seek that no transaction has committed. Don't call it while a commit is under way.
    pub fn rewind(&mut self) {
        self.has_dropped_progress = false;
        self.feeds.values().for_each(|feed| feed.rewind());
        self.reader.put_down();
    }
}
