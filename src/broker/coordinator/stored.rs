//! Committed offsets, and how they and groups are kept as records, in Kafka's format.

use std::time::Instant;

use bytes::Bytes;

use super::{Entry, Group, Moment, Shard};
use crate::ErrorCode;
use crate::records::{BatchHeader, HEADER_BYTES};
use crate::wire::messages::payloads::{GroupKey, GroupValue, OffsetKey, OffsetValue, Payload, version_of};
use crate::wire::varint::put_record;

/// One uncompressed batch.
pub(crate) fn batch_of(entries: &[Entry], timestamp: i64) -> Vec<u8> {
    let mut batch = vec![0; HEADER_BYTES];
    for ((key, value), index) in entries.iter().zip(0..) {
        put_record(&mut batch, 0, index, Some(key), value.as_deref(), &[0]);
    }
    BatchHeader::unsent(entries.len() as i32, 0, crate::Compression::None, timestamp, timestamp)
        .seal(&mut batch);
    batch
}

impl Shard {
    /// Takes the next record of the log. One that can't be read is reported and passed over.
    pub(crate) fn replay(&mut self, key: &[u8], value: Option<&[u8]>, now: Instant) {
        let (key, value) = (Bytes::copy_from_slice(key), value.map(Bytes::copy_from_slice));
        let mut apply = || {
            match version_of(&key) {
                Some(0 | 1) => {
                    let OffsetKey { group, topic, partition } = OffsetKey::decode(&key)?;
                    let offsets = &mut self.group(&group).offsets;
                    match &value {
                        Some(value) => offsets.insert((topic, partition), OffsetValue::decode(value)?),
                        None => offsets.remove(&(topic, partition)),
                    };
                }
                Some(2) => {
                    let stored = value.as_ref().map(GroupValue::decode).transpose()?;
                    self.group(&GroupKey::decode(&key)?.group).restore(stored.unwrap_or_default(), now);
                }
                // Of newer protocols.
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
    /// Stores offsets, or with `None` drops them. They count only once they are written.
    pub(crate) fn set_offsets(
        &mut self,
        changes: Vec<((String, i32), Option<OffsetValue>)>,
        moment: &mut Moment<'_>,
    ) -> Result<(), ErrorCode> {
        let entry = |((topic, partition), value): &((String, i32), Option<OffsetValue>)| {
            (
                OffsetKey { group: self.id.clone(), topic: topic.clone(), partition: *partition }.encode(),
                value.as_ref().map(Payload::encode),
            )
        };
        if !changes.is_empty() {
            (moment.write)(&changes.iter().map(entry).collect::<Vec<_>>())?;
        }
        for (key, value) in changes {
            match value {
                Some(value) => self.offsets.insert(key, value),
                None => self.offsets.remove(&key),
            };
        }
        Ok(())
    }
}
