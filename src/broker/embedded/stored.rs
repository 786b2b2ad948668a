//! Reading, cutting and compacting what is stored, past the brokers.

use std::collections::BTreeMap;

use super::EmbeddedCluster;
use super::data_folder::storage_error;
use super::data_plane::settings_of;
use crate::broker_side::cache::OFFSETS_TOPIC;
use crate::broker_side::controller::Motion;
use crate::broker_side::log::LogError;
use crate::broker_side::server::data::cleaner_settings;
use crate::records::{BatchHeader, RawRecord};
use crate::time::unix_ms;
use crate::{Compression, Error, Header, IsolationLevel, TopicPartition};

/// A record as a partition's log holds it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StoredRecord {
    offset: i64,
    timestamp: i64,
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    headers: Vec<(Vec<u8>, Option<Vec<u8>>)>,
    compression: Compression,
}

impl StoredRecord {
    fn new(record: &RawRecord<'_>, compression: Compression) -> Self {
        let headers = record.headers().map(|(key, value)| (key.to_vec(), value.map(<[u8]>::to_vec)));
        let (key, value) = (record.key.map(<[u8]>::to_vec), record.value.map(<[u8]>::to_vec));
        Self {
            offset: record.offset,
            timestamp: record.timestamp,
            key,
            value,
            headers: headers.collect(),
            compression,
        }
    }

    /// Its place in the partition.
    pub fn offset(&self) -> i64 {
        self.offset
    }

    /// In milliseconds since 1970.
    pub fn timestamp(&self) -> i64 {
        self.timestamp
    }

    /// The key, unless it is null.
    pub fn key(&self) -> Option<&[u8]> {
        self.key.as_deref()
    }

    /// The value; `None` for a tombstone.
    pub fn value(&self) -> Option<&[u8]> {
        self.value.as_deref()
    }

    /// The headers in their order, repeated keys included.
    pub fn headers(&self) -> impl Iterator<Item = Header<'_>> {
        self.headers.iter().map(|(key, value)| Header { key, value: value.as_deref() })
    }

    /// How its batch is compressed.
    pub fn compression(&self) -> Compression {
        self.compression
    }
}

/// # Records
impl EmbeddedCluster {
    /// All records that a partition's log holds, in order, whether or not it has a leader. That includes those of
    /// transactions that are open or aborted.
    ///
    /// # Errors
    /// If there is no such partition, no broker runs, or the log can't be read.
    pub fn records(&self, topic: &str, partition: i32) -> Result<Vec<StoredRecord>, Error> {
        self.read_records(topic, partition, IsolationLevel::ReadUncommitted)
    }

    /// The records that a consumer with `isolation.level=read_committed` gets: none that was aborted, and none from
    /// the first open transaction on.
    ///
    /// # Errors
    /// As [`records`](Self::records).
    pub fn committed_records(&self, topic: &str, partition: i32) -> Result<Vec<StoredRecord>, Error> {
        self.read_records(topic, partition, IsolationLevel::ReadCommitted)
    }

    fn read_records(
        &self,
        topic: &str,
        partition: i32,
        level: IsolationLevel,
    ) -> Result<Vec<StoredRecord>, Error> {
        let mut records = Vec::new();
        let keep = |header: &BatchHeader, record: RawRecord<'_>| {
            records.push(StoredRecord::new(&record, header.compression().unwrap_or_default()))
        };
        self.with_partition(topic, partition, |found| {
            self.data
                .logs
                .with(found.topic(), partition, |log| match level {
                    IsolationLevel::ReadUncommitted => log.for_each_record(keep),
                    IsolationLevel::ReadCommitted => log.for_each_committed(keep),
                })
                .map_err(|error| self.log_failure(error))
        })?;
        Ok(records)
    }

    /// Loses a partition's newest records, as an unclean election would: the batch that holds
    /// `offset` and all after it. The partition starts a new leader epoch, by which consumers notice.
    ///
    /// # Errors
    /// If there is no such partition, no broker runs, or the log can't be cut.
    pub fn truncate_log(&self, topic: &str, partition: i32, offset: i64) -> Result<(), Error> {
        let _turn = self.brokers.lock();
        // No request may see the shorter log in the old epoch, nor the longer in the new.
        let _paused = self.io.pause();
        let settings = settings_of(&self.shared.configs, topic);
        self.with_partition(topic, partition, |found| {
            self.data
                .logs
                .truncate(found.topic(), partition, offset, &settings)
                .map_err(|error| self.log_failure(error))
        })?;
        self.enact(Motion::NewEpoch, topic, partition).map(drop)
    }

    /// Compacts all of a topic now, up to each partition's first open transaction and within `min.compaction.lag.ms`. As with
    /// Kafka, a tombstone outlasts its first compaction by `delete.retention.ms`.
    ///
    /// # Errors
    /// If there is no such topic, its `cleanup.policy` lacks `compact`, or a log can't be rewritten.
    pub fn compact(&self, topic: &str) -> Result<(), Error> {
        let _turn = self.brokers.lock();
        self.with_partition(topic, 0, |first| {
            let settings = cleaner_settings(&self.shared.configs.of_topic(topic, 1)).ok_or_else(|| {
                Error::invalid_input(format!("the cleanup.policy of topic {topic:?} lacks compact"))
            })?;
            for partition in first.topic().partitions() {
                let compacted = self
                    .data
                    .logs
                    .with(first.topic(), partition.id(), |log| log.compact_now(&settings, unix_ms()));
                compacted.map_err(|error| self.log_failure(error))?;
            }
            Ok(())
        })
    }

    /// The offsets that a group has committed. Those of an open transaction are not among them.
    ///
    /// # Errors
    /// If the group's coordinator isn't running.
    pub fn group_offsets(&self, group: &str) -> Result<BTreeMap<TopicPartition, i64>, Error> {
        let _turn = self.brokers.lock();
        let offsets =
            self.directory.servers().into_iter().find_map(|server| server.committed_offsets(group).ok());
        match offsets {
            Some(offsets) => Ok(offsets
                .into_iter()
                .map(|((topic, partition), offset)| (TopicPartition::new(&topic, partition), offset))
                .collect()),
            None if self.view()?.cluster().topic(OFFSETS_TOPIC).is_none() => Ok(BTreeMap::new()),
            None => Err(Error::invalid_input(format!("group {group:?} has no coordinator that is running"))),
        }
    }

    pub(super) fn log_failure(&self, LogError { code, message, .. }: LogError) -> Error {
        storage_error(self.folder.path(), message.unwrap_or_else(|| code.to_string()))
    }
}
