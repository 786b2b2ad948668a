//! Committed offsets, and how they and groups are kept as records, in Kafka's format.

use std::time::Instant;

use bytes::Bytes;

use super::{Group, Identity, Moment, Shard};
use crate::ErrorCode;
use crate::wire::messages::payloads::{GroupKey, GroupValue, OffsetKey, OffsetValue, Payload, version_of};

impl Shard {
    /// Takes the next record of the log. One that can't be read is reported and passed over.
    /// It has a `producer_id` if it is part of a transaction.
    pub(crate) fn replay(
        &mut self,
        key: &[u8],
        value: Option<&[u8]>,
        producer_id: Option<i64>,
        timestamp: i64,
        now: Instant,
    ) {
        let (key, value) = (Bytes::copy_from_slice(key), value.map(Bytes::copy_from_slice));
        let mut apply = || {
            match version_of(&key) {
                Some(0 | 1) => {
                    let OffsetKey { group, topic, partition } = OffsetKey::decode(&key)?;
                    let value = value.as_ref().map(OffsetValue::decode).transpose()?;
                    self.group(&group).note_offset((topic, partition), value, producer_id);
                }
                Some(2) => {
                    let stored = value.as_ref().map(GroupValue::decode).transpose()?;
                    self.group(&GroupKey::decode(&key)?.group)
                        .classic
                        .restore(stored.unwrap_or_default(), now);
                }
                Some(3 | 5..=8) => self.group(&GroupKey::decode(&key)?.group).consumers.replay(
                    &key,
                    value.as_ref(),
                    timestamp,
                )?,
                // Of what kmeta doesn't serve.
                _ => {}
            }
            Ok(())
        };
        apply().unwrap_or_else(|error: crate::Error| {
            tracing::warn!("skipping a record of the offsets topic: {error}")
        });
    }
}

impl Group {
    /// Stores offsets, or with `None` drops them. They count only once they are written, and those of a
    /// `transaction` only once that has committed.
    pub(crate) fn set_offsets(
        &mut self,
        changes: Vec<((String, i32), Option<OffsetValue>)>,
        transaction: Option<Identity>,
        moment: &mut Moment<'_>,
    ) -> Result<(), ErrorCode> {
        let entry = |((topic, partition), value): &((String, i32), Option<OffsetValue>)| {
            (
                OffsetKey { group: self.id.clone(), topic: topic.clone(), partition: *partition }.encode(),
                value.as_ref().map(Payload::encode),
            )
        };
        if !changes.is_empty() {
            (moment.write)(&changes.iter().map(entry).collect::<Vec<_>>(), transaction)?;
        }
        for (key, value) in changes {
            self.note_offset(key, value, transaction.map(|(producer_id, _)| producer_id));
        }
        Ok(())
    }

    fn note_offset(&mut self, key: (String, i32), value: Option<OffsetValue>, producer_id: Option<i64>) {
        match (value, producer_id) {
            (Some(value), Some(producer_id)) => self.pending.add(key, producer_id, value),
            (value, _) => {
                self.pending.supersede(&key);
                match value {
                    Some(value) => self.offsets.insert(key, value),
                    None => self.offsets.remove(&key),
                };
            }
        }
    }
}
