//! The offsets of transactions that are open. Of several commits for one partition, the last to be written counts.

use std::collections::BTreeMap;

use super::Shard;
use crate::wire::messages::payloads::OffsetValue;

type Key = (String, i32);

/// For each partition: the producers in the order of their writes, with their offsets unless a later one has counted.
#[derive(Default)]
pub(crate) struct PendingOffsets(BTreeMap<Key, Vec<(i64, Option<OffsetValue>)>>);

impl PendingOffsets {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn has(&self, key: &Key) -> bool {
        self.0.contains_key(key)
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &Key> {
        self.0.keys()
    }

    pub(super) fn add(&mut self, key: Key, producer_id: i64, value: OffsetValue) {
        let writes = self.0.entry(key).or_default();
        writes.retain(|(id, _)| *id != producer_id);
        writes.push((producer_id, Some(value)));
    }

    /// For a commit outside any transaction, or a deletion.
    pub(super) fn supersede(&mut self, key: &Key) {
        for (_, value) in self.0.get_mut(key).into_iter().flatten() {
            *value = None;
        }
    }
}

impl Shard {
    /// For a marker in its log.
    pub(crate) fn end_transaction(&mut self, producer_id: i64, is_commit: bool) {
        for group in self.groups.values_mut() {
            group.pending.0.retain(|key, writes| {
                let Some(position) = writes.iter().position(|(id, _)| *id == producer_id) else {
                    return true;
                };
                if let Some(value) = writes.remove(position).1.filter(|_| is_commit) {
                    group.offsets.insert(key.clone(), value);
                    writes[..position].iter_mut().for_each(|(_, earlier)| *earlier = None);
                }
                !writes.is_empty()
            });
        }
    }
}
