//! A record that was read.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::place::Place;
use super::run::Run;
use super::types::TopicPartition;
use crate::publish::{Issuer, Share};
use crate::records::RawRecord;
use crate::{Error, Header};

/// What the records of one batch share.
pub(super) struct BatchData {
    pub(super) key: TopicPartition,
    pub(super) leader_epoch: i32,
    pub(super) has_append_time: bool,
    /// A part of the fetched response, unless the batch was compressed.
    pub(super) payload: Bytes,
    /// `None` if offsets are stored automatically.
    pub(super) stored: Option<Arc<Run>>,
}

/// A record that shares the buffer in which it was fetched. Clones are cheap, and each keeps that
/// whole buffer alive, so keep a [`detached`](Self::detached) one for long.
#[derive(Clone)]
pub struct ConsumedRecord {
    batch: Share<BatchData>,
    fields: Fields,
}

/// A record, with its bytes as places in its batch's payload.
#[derive(Clone)]
pub(super) struct Fields {
    offset: i64,
    timestamp: i64,
    key: Span,
    value: Span,
    headers: Span,
}

/// Small, since each record is moved to the caller. Null is a span that no payload has.
#[derive(Clone, Copy)]
struct Span {
    start: u32,
    end: u32,
}

impl Span {
    const NULL: Self = Self { start: 1, end: 0 };

    #[inline(always)]
    fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// What spans can reach.
pub(super) const MAX_PAYLOAD_BYTES: usize = u32::MAX as usize;

impl Fields {
    /// `record` must borrow from `payload`.
    #[inline(always)]
    pub(super) fn new(payload: &[u8], record: &RawRecord<'_>) -> Self {
        let span = |field: &[u8]| {
            let start = field.as_ptr().addr() - payload.as_ptr().addr();
            Span { start: start as u32, end: (start + field.len()) as u32 }
        };
        let RawRecord { offset, timestamp, key, value, headers } = *record;
        Self {
            offset,
            timestamp,
            key: key.map_or(Span::NULL, span),
            value: value.map_or(Span::NULL, span),
            headers: span(headers),
        }
    }
}

impl ConsumedRecord {
    #[inline(always)]
    pub(super) fn new(batch: Share<BatchData>, fields: Fields) -> Self {
        Self { batch, fields }
    }

    fn encoded_headers(&self) -> &[u8] {
        &self.batch.payload[self.fields.headers.range()]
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
        self.fields.offset
    }

    /// In milliseconds since 1970: the producer's, or the broker's if the topic says so.
    #[inline]
    pub fn timestamp(&self) -> i64 {
        self.fields.timestamp
    }

    /// Whether the broker set the timestamp (`message.timestamp.type=LogAppendTime`), and not the producer.
    pub fn has_append_time(&self) -> bool {
        self.batch.has_append_time
    }

    /// The epoch of the leader that wrote it.
    pub fn leader_epoch(&self) -> Option<i32> {
        Some(self.batch.leader_epoch).filter(|epoch| *epoch >= 0)
    }

    /// The key, unless it is null.
    #[inline]
    pub fn key(&self) -> Option<&[u8]> {
        self.batch.payload.get(self.fields.key.range())
    }

    /// The value; `None` for a tombstone.
    #[inline]
    pub fn value(&self) -> Option<&[u8]> {
        self.batch.payload.get(self.fields.value.range())
    }

    /// The value, owned and yet not copied.
    pub fn value_bytes(&self) -> Option<Bytes> {
        self.value().map(|_| self.batch.payload.slice(self.fields.value.range()))
    }

    /// The headers in their order, repeated keys included.
    pub fn headers(&self) -> impl Iterator<Item = Header<'_>> {
        let headers = self.encoded_headers();
        let record = RawRecord {
            offset: self.fields.offset,
            timestamp: self.fields.timestamp,
            key: self.key(),
            value: self.value(),
            headers,
        };
        record.headers().map(|(key, value)| Header { key, value })
    }

    /// A copy that keeps nothing alive but its own key, value and headers. It can still store its offset.
    pub fn detached(&self) -> Self {
        let BatchData { key, payload, stored, .. } = &*self.batch;
        let Fields { key: key_span, value, headers, .. } = self.fields;
        let is_null = |span: Span| span.start > span.end;
        let start = [key_span, value].into_iter().find(|span| !is_null(*span)).unwrap_or(headers).start;
        let moved = |span: Span| {
            if is_null(span) { span } else { Span { start: span.start - start, end: span.end - start } }
        };
        let payload = Bytes::copy_from_slice(&payload[Span { start, ..headers }.range()]);
        let batch = BatchData { key: key.clone(), payload, stored: stored.clone(), ..*self.batch };
        let fields =
            Fields { key: moved(key_span), value: moved(value), headers: moved(headers), ..self.fields };
        Self { batch: Issuer::new(batch).issue(), fields }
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
            headers: crate::client::producer::Headers::Encoded(self.encoded_headers()),
            // Records of Kafka's first format have none.
            timestamp: Some(self.fields.timestamp).filter(|timestamp| *timestamp >= 0),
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
        Ok(stored.store(Place { offset: self.fields.offset + 1, epoch: self.batch.leader_epoch }))
    }
}

impl fmt::Debug for ConsumedRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConsumedRecord")
            .field("topic", &self.topic())
            .field("partition", &self.partition())
            .field("offset", &self.fields.offset)
            .finish_non_exhaustive()
    }
}
