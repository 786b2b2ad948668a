//! A record, as a sender gives it.

use crate::wire::Header;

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
    pub(crate) headers: Headers<'a>,
    pub(crate) timestamp: Option<i64>,
    pub(crate) tag: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Headers<'a> {
    Listed(&'a [Header<'a>]),
    /// As in a batch, with their count first.
    Encoded(&'a [u8]),
}

impl std::fmt::Debug for Headers<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Listed(headers) => headers.fmt(f),
            Self::Encoded(bytes) => bytes.fmt(f),
        }
    }
}

impl<'a> Record<'a> {
    /// A record whose key and value are null.
    #[inline]
    pub fn new(topic: &'a str) -> Self {
        Self {
            topic,
            partition: None,
            key: None,
            value: None,
            headers: Headers::Listed(&[]),
            timestamp: None,
            tag: 0,
        }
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

    /// As [`key`](Self::key); with `None` the key is null.
    #[inline]
    pub fn optional_key(self, key: Option<&'a (impl AsRef<[u8]> + ?Sized)>) -> Self {
        Self { key: key.map(AsRef::as_ref), ..self }
    }

    /// As [`value`](Self::value); with `None` the record is a tombstone.
    #[inline]
    pub fn optional_value(self, value: Option<&'a (impl AsRef<[u8]> + ?Sized)>) -> Self {
        Self { value: value.map(AsRef::as_ref), ..self }
    }

    /// The headers, in order. Keys may repeat. They replace any that a forwarded record had.
    #[inline]
    pub fn headers(self, headers: &'a [Header<'a>]) -> Self {
        Self { headers: Headers::Listed(headers), ..self }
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

    /// A number of your own, which a [listener](crate::Producer::with_listener) gets with the record's fate.
    /// It isn't sent to Kafka. Otherwise it is 0.
    #[inline]
    pub fn tag(self, tag: u64) -> Self {
        Self { tag, ..self }
    }
}
