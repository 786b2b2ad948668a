//! A record on its way in, and its bytes in a batch.

use crate::wire::Header;
use crate::wire::varint::{field_bytes, put_field, put_varint, varint_bytes};

/// What to send. It borrows everything, and is copied when it is sent.
///
/// ```
/// # #[cfg(feature = "embedded")] {
/// use kmeta::{Header, Record};
///
/// # let cluster = kmeta::embedded::EmbeddedCluster::builder().brokers(1).topic("orders", 6, 1).start()?;
/// # let producer = kmeta::Producer::connect(kmeta::Config::new(cluster.bootstrap_servers()))?;
/// let headers = [Header::new("trace", "4bf92f35")];
/// let order = Record::new("orders").key("customer-42").value(b"two apples").headers(&headers);
/// let tombstone = Record::new("orders").key("customer-42");
///
/// let (first, second) = (producer.send(order)?.wait()?, producer.send(tombstone)?.wait()?);
/// assert_eq!((second.partition(), second.offset()), (first.partition(), Some(1)));
/// # }
/// # Ok::<(), kmeta::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Record<'a> {
    pub(crate) topic: &'a str,
    pub(crate) partition: Option<i32>,
    pub(crate) key: Option<&'a [u8]>,
    pub(crate) value: Option<&'a [u8]>,
    pub(crate) headers: &'a [Header<'a>],
    pub(crate) timestamp: Option<i64>,
}

impl<'a> Record<'a> {
    /// A record whose key and value are null.
    #[inline]
    pub fn new(topic: &'a str) -> Self {
        Self { topic, partition: None, key: None, value: None, headers: &[], timestamp: None }
    }

    /// Records with equal keys go to one partition. An empty key is a key.
    #[inline]
    pub fn key(self, key: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { key: Some(key.as_ref()), ..self }
    }

    /// Without a value, the record is a tombstone. An empty value is a value.
    #[inline]
    pub fn value(self, value: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { value: Some(value.as_ref()), ..self }
    }

    /// The headers, in order. Keys may repeat.
    #[inline]
    pub fn headers(self, headers: &'a [Header<'a>]) -> Self {
        Self { headers, ..self }
    }

    /// In milliseconds since 1970. Otherwise it is the time of the send, which refuses a negative one.
    #[inline]
    pub fn timestamp(self, timestamp: i64) -> Self {
        Self { timestamp: Some(timestamp), ..self }
    }

    /// Sends it to this partition, whatever its key. One beyond the topic's count waits for the topic to grow.
    #[inline]
    pub fn partition(self, partition: i32) -> Self {
        Self { partition: Some(partition), ..self }
    }
}

/// A record with its time settled and its size known.
#[derive(Clone, Copy)]
pub(crate) struct Stamped<'a> {
    pub(crate) record: &'a Record<'a>,
    pub(super) timestamp: i64,
    /// Of its key, value and headers.
    body_bytes: usize,
}

impl<'a> Stamped<'a> {
    #[inline(always)]
    pub(crate) fn new(record: &'a Record<'a>, timestamp: i64) -> Self {
        let header_bytes = |header: &Header<'_>| field_bytes(Some(header.key)) + field_bytes(header.value);
        let headers = varint_bytes(record.headers.len() as i64)
            + record.headers.iter().map(header_bytes).sum::<usize>();
        Self { record, timestamp, body_bytes: field_bytes(record.key) + field_bytes(record.value) + headers }
    }

    /// What its length counts, at this place in a batch.
    #[inline(always)]
    fn counted_bytes(&self, time_delta: i64, index: u32) -> usize {
        1 + varint_bytes(time_delta) + varint_bytes(index.into()) + self.body_bytes
    }

    #[inline(always)]
    pub(crate) fn bytes(&self, time_delta: i64, index: u32) -> usize {
        let counted = self.counted_bytes(time_delta, index);
        varint_bytes(counted as i64) + counted
    }

    #[inline(always)]
    pub(super) fn write(&self, time_delta: i64, index: u32, out: &mut Vec<u8>) {
        put_varint(out, self.counted_bytes(time_delta, index) as i64);
        // No attributes are defined.
        out.push(0);
        put_varint(out, time_delta);
        put_varint(out, index.into());
        put_field(out, self.record.key);
        put_field(out, self.record.value);
        put_varint(out, self.record.headers.len() as i64);
        for header in self.record.headers {
            put_field(out, Some(header.key));
            put_field(out, header.value);
        }
    }
}
