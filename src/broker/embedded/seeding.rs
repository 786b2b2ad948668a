//! Putting records into a topic, with no producer.

use std::collections::BTreeMap;

use super::EmbeddedCluster;
use super::data_plane::settings_of;
use crate::broker_side::log::{LogError, LogSettings, Valid, validate};
use crate::records::{BatchHeader, HEADER_BYTES};
use crate::time::unix_ms;
use crate::wire::varint::{put_field, put_record, put_varint};
use crate::{Compression, Error, Topic, murmur2};

/// A producer's `batch.size`.
const BATCH_BYTES: u64 = 16 << 10;

/// A record for [`EmbeddedCluster::seed`]. A key and a value, as a pair, convert into it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct SeedRecord {
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    headers: Vec<(String, Vec<u8>)>,
    timestamp: Option<i64>,
    partition: Option<i32>,
}

impl SeedRecord {
    /// With a null key and a null value.
    pub fn new() -> Self {
        Self::default()
    }

    /// Its key.
    pub fn key(self, key: impl AsRef<[u8]>) -> Self {
        Self { key: Some(key.as_ref().to_vec()), ..self }
    }

    /// Its value. Without one it is a tombstone.
    pub fn value(self, value: impl AsRef<[u8]>) -> Self {
        Self { value: Some(value.as_ref().to_vec()), ..self }
    }

    /// Adds a header.
    pub fn header(mut self, key: impl Into<String>, value: impl AsRef<[u8]>) -> Self {
        self.headers.push((key.into(), value.as_ref().to_vec()));
        self
    }

    /// In milliseconds since 1970: now, unless set.
    pub fn timestamp(self, timestamp: i64) -> Self {
        Self { timestamp: Some(timestamp), ..self }
    }

    /// Unless this is set, a key goes where Java's producer would send it, and records without one take turns.
    pub fn partition(self, partition: i32) -> Self {
        Self { partition: Some(partition), ..self }
    }

    fn encode(&self, index: i32, now_ms: i64) -> Vec<u8> {
        let mut headers = Vec::new();
        put_varint(&mut headers, self.headers.len() as i64);
        for (key, value) in &self.headers {
            put_field(&mut headers, Some(key.as_bytes()));
            put_field(&mut headers, Some(value));
        }
        let mut bytes = Vec::new();
        let time_delta = self.timestamp.unwrap_or(now_ms).wrapping_sub(now_ms);
        put_record(
            &mut bytes,
            time_delta,
            index.into(),
            self.key.as_deref(),
            self.value.as_deref(),
            &headers,
        );
        bytes
    }
}

impl<K: AsRef<[u8]>, V: AsRef<[u8]>> From<(K, V)> for SeedRecord {
    fn from((key, value): (K, V)) -> Self {
        Self::new().key(key).value(value)
    }
}

/// As a producer's, and held to the same rules.
fn batches(records: &[SeedRecord], settings: &LogSettings) -> Result<Vec<Valid>, LogError> {
    let now_ms = unix_ms();
    let limit = BATCH_BYTES.min(settings.max_batch_bytes).min(settings.segment_bytes) as usize;
    let mut batches = Vec::<(i32, Vec<u8>)>::new();
    for record in records {
        let open = batches.last_mut().map(|(count, bytes)| (record.encode(*count, now_ms), count, bytes));
        match open.filter(|(encoded, _, bytes)| bytes.len() + encoded.len() <= limit) {
            Some((encoded, count, bytes)) => {
                bytes.extend(encoded);
                *count += 1;
            }
            None => batches.push((1, [vec![0; HEADER_BYTES], record.encode(0, now_ms)].concat())),
        }
    }
    let seal = |(count, mut bytes): (i32, Vec<u8>)| {
        BatchHeader::unsent(count, 0, Compression::None, now_ms, now_ms).seal(&mut bytes);
        validate(&bytes, settings, now_ms)
    };
    batches.into_iter().map(seal).collect()
}

fn place(topic: &Topic, records: Vec<SeedRecord>) -> Result<BTreeMap<i32, Vec<SeedRecord>>, Error> {
    let count = topic.partition_count() as u32;
    let mut turns = (0..count).cycle();
    let mut by_partition = BTreeMap::<_, Vec<_>>::new();
    for record in records {
        let by_key = record.key.as_deref().map(|key| (murmur2(key) & i32::MAX as u32) % count);
        let partition =
            record.partition.unwrap_or_else(|| by_key.or_else(|| turns.next()).unwrap_or(0) as i32);
        if topic.partition(partition).is_none() {
            return Err(super::topics::no_such_partition(topic.name(), partition));
        }
        by_partition.entry(partition).or_default().push(record);
    }
    Ok(by_partition)
}

/// # Seeding
impl EmbeddedCluster {
    /// Appends records to a topic, as if a producer had sent them. If one is refused, none is written.
    ///
    /// ```
    /// use kmeta::embedded::{EmbeddedCluster, SeedRecord};
    ///
    /// let cluster = EmbeddedCluster::builder().topic("prices", 1, 1).start()?;
    /// cluster.seed("prices", [("apple", "3"), ("pear", "4")])?;
    /// cluster.seed("prices", [SeedRecord::new().key("apple").header("reason", "sold out")])?;
    /// assert_eq!(cluster.records("prices", 0)?[2].value(), None);
    /// # Ok::<(), kmeta::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is no such topic or partition, the topic is Kafka's own, or its settings refuse a record.
    pub fn seed(
        &self,
        topic: &str,
        records: impl IntoIterator<Item = impl Into<SeedRecord>>,
    ) -> Result<(), Error> {
        let records = records.into_iter().map(Into::into).collect();
        let _turn = self.brokers.lock();
        let settings = settings_of(&self.shared.configs, topic);
        let refused = |LogError { code, message, .. }| {
            Error::invalid_input(format!("topic {topic:?}: {}", message.unwrap_or_default()))
                .with_code(Some(code))
        };
        self.with_partition(topic, 0, |first| {
            let topic = first.topic();
            if topic.is_internal() {
                return Err(Error::invalid_input(format!(
                    "topic {:?} is the coordinators' own",
                    topic.name()
                )));
            }
            let mut valid = Vec::new();
            for (partition, records) in place(topic, records)? {
                valid.extend(
                    batches(&records, &settings).map_err(refused)?.into_iter().map(|it| (partition, it)),
                );
            }
            for (partition, batch) in valid {
                let epoch = topic.partition(partition).and_then(|it| it.leader_epoch()).unwrap_or(-1);
                let appended = self
                    .data
                    .logs
                    .with(topic, partition, |log| log.append(batch, topic.id(), epoch, &settings));
                appended.map_err(|error| self.log_failure(error))?;
            }
            Ok(())
        })?;
        for server in self.directory.servers() {
            server.changed.notify_waiters();
        }
        Ok(())
    }
}
