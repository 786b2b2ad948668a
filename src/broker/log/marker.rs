//! The control batch that ends a producer's transaction in one log.

use bytes::Buf;

use super::validate::Valid;
use crate::records::Batch;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Marker {
    pub(crate) producer_id: i64,
    pub(crate) producer_epoch: i16,
    pub(crate) is_commit: bool,
    pub(crate) coordinator_epoch: i32,
}

impl Marker {
    /// Its key is a version and a type, and its value a version and the coordinator's epoch.
    pub(crate) fn batch(self, timestamp: i64) -> Valid {
        let key = [0, 0, 0, self.is_commit.into()];
        let value = [&[0, 0][..], &self.coordinator_epoch.to_be_bytes()].concat();
        Valid::own([(&key[..], Some(&value[..]))], timestamp, |header| {
            header.set_transactional();
            header.set_control();
            header.producer_id = self.producer_id;
            header.producer_epoch = self.producer_epoch;
        })
    }

    /// `None` for any other batch, and for a marker whose record compaction has taken.
    pub(crate) fn read(batch: &[u8]) -> Option<Self> {
        let batch = Batch::parse(batch).ok().filter(|batch| batch.header.is_control())?;
        let payload = batch.payload(batch.bytes.len()).ok()?;
        let record = batch.records(&payload).next()?.ok()?;
        let is_commit = match record.key?.get(2..4)? {
            [0, 0] => false,
            [0, 1] => true,
            _ => return None,
        };
        Some(Self {
            producer_id: batch.header.producer_id,
            producer_epoch: batch.header.producer_epoch,
            is_commit,
            coordinator_epoch: record.value?.get(2..6)?.get_i32(),
        })
    }
}
