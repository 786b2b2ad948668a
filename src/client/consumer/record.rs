//! A record that was read.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::place::Place;
use super::run::Run;
use super::types::TopicPartition;
use crate::records::RawRecord;
use crate::{Error, Header};

/// What the records of one batch share.
pub(super) struct BatchData {
    pub(super) key: TopicPartition,
    pub(super) leader_epoch: i32,
    /// A part of the fetched response, unless the batch was compressed.
    pub(super) payload: Bytes,
    /// `None` if offsets are stored automatically.
    pub(super) stored: Option<Arc<Run>>,
}

/// A record that shares the buffer in which it was fetched. Clones are cheap, and each keeps that
/// whole buffer alive, so keep a [`detached`](Self::detached) one for long.
#[derive(Clone)]
pub struct ConsumedRecord {
    batch: Arc<BatchData>,
    offset: i64,
    timestamp: i64,
    key: Option<Range<usize>>,
    value: Option<Range<usize>>,
    headers: Range<usize>,
}

impl ConsumedRecord {
    /// `record` must borrow from the batch's payload.
    #[inline(always)]
    pub(super) fn new(batch: &Arc<BatchData>, record: &RawRecord<'_>) -> Self {
        let span = |field: &[u8]| {
            let start = field.as_ptr().addr() - batch.payload.as_ptr().addr();
            start..start + field.len()
        };
        let RawRecord { offset, timestamp, key, value, headers } = *record;
        Self {
            batch: batch.clone(),
            offset,
            timestamp,
            key: key.map(span),
            value: value.map(span),
            headers: span(headers),
        }
    }

    /// The topic.
    #[inline]
    pub fn topic(&self) -> &str {
        self.batch.key.topic()
    }

    /// The partition.
    #[inline]
    pub fn partition(&self) -> i32 {
        self.batch.key.partition
    }

    /// Its place in the partition.
    #[inline]
    pub fn offset(&self) -> i64 {
        self.offset
    }

    /// In milliseconds since 1970: the producer's, or the broker's if the topic says so.
    #[inline]
    pub fn timestamp(&self) -> i64 {
        self.timestamp
    }

    /// The epoch of the leader that wrote it.
    pub fn leader_epoch(&self) -> Option<i32> {
        Some(self.batch.leader_epoch).filter(|epoch| *epoch >= 0)
    }

    /// The key, unless it is null.
    #[inline]
    pub fn key(&self) -> Option<&[u8]> {
        self.key.clone().map(|span| &self.batch.payload[span])
    }

    /// The value; `None` for a tombstone.
    #[inline]
    pub fn value(&self) -> Option<&[u8]> {
        self.value.clone().map(|span| &self.batch.payload[span])
    }

    /// The value, owned and yet not copied.
    pub fn value_bytes(&self) -> Option<Bytes> {
        self.value.clone().map(|span| self.batch.payload.slice(span))
    }

    /// The headers in their order, repeated keys included.
    pub fn headers(&self) -> impl Iterator<Item = Header<'_>> {
        let headers = &self.batch.payload[self.headers.clone()];
        let record = RawRecord {
            offset: self.offset,
            timestamp: self.timestamp,
            key: self.key(),
            value: self.value(),
            headers,
        };
        record.headers().map(|(key, value)| Header { key, value })
    }

    /// A copy that keeps nothing alive but its own key, value and headers. It can still store its offset.
    pub fn detached(&self) -> Self {
        let BatchData { key, leader_epoch, payload, stored } = &*self.batch;
        let start = self.key.iter().chain(&self.value).next().unwrap_or(&self.headers).start;
        let payload = Bytes::copy_from_slice(&payload[start..self.headers.end]);
        let moved = |span: &Range<usize>| span.start - start..span.end - start;
        Self {
            batch: Arc::new(BatchData {
                key: key.clone(),
                leader_epoch: *leader_epoch,
                payload,
                stored: stored.clone(),
            }),
            offset: self.offset,
            timestamp: self.timestamp,
            key: self.key.as_ref().map(moved),
            value: self.value.as_ref().map(moved),
            headers: moved(&self.headers),
        }
    }

    /// A record for `topic` with this one's key, value, headers and timestamp. Its partition is chosen anew.
    ///
    /// ```
    /// # fn mirror(consumed: &kmeta::ConsumedRecord, producer: &kmeta::Producer) -> Result<(), kmeta::Error> {
    /// producer.send(consumed.forward_to("orders-copy"))?;
    /// # Ok(())
    /// # }
    /// ```
    #[cfg(feature = "producer")]
    pub fn forward_to<'a>(&'a self, topic: &'a str) -> crate::Record<'a> {
        crate::Record {
            key: self.key(),
            value: self.value(),
            headers: crate::client::producer::Headers::Encoded(&self.batch.payload[self.headers.clone()]),
            // Records of Kafka's first format have none.
            timestamp: Some(self.timestamp).filter(|timestamp| *timestamp >= 0),
            ..crate::Record::new(topic)
        }
    }

    /// Says that this record, and all before it in its partition, are finished, so that the consumer's next
    /// commit covers them. Any thread or task may call it, and it waits for no broker. The stored offset never falls.
    ///
    /// It gives false, and has no effect, if the partition has been revoked, sought or reset since the record was polled.
    ///
    /// # Errors
    /// Unless the consumer has `enable.auto.offset.store=false`.
    pub fn store_offset(&self) -> Result<bool, Error> {
        let Some(stored) = &self.batch.stored else {
            return Err(Error::invalid_input("store_offset needs enable.auto.offset.store=false"));
        };
        Ok(stored.store(Place { offset: self.offset + 1, epoch: self.batch.leader_epoch }))
    }
}

impl fmt::Debug for ConsumedRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConsumedRecord")
            .field("topic", &self.topic())
            .field("partition", &self.partition())
            .field("offset", &self.offset)
            .finish_non_exhaustive()
    }
}
