//! Reading a partition's records straight from its log.

use super::EmbeddedCluster;
use super::data_folder::storage_error;
use crate::log::{Log, LogError, MAX_INFLATED_BYTES};
use crate::records::{Batch, BatchFault, RawRecord};
use crate::{Compression, Error};

const READ_BYTES: usize = 1 << 20;

/// A record as a partition's log holds it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredRecord {
    offset: i64,
    timestamp: i64,
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    headers: Vec<(String, Option<Vec<u8>>)>,
    compression: Compression,
}

impl StoredRecord {
    fn new(record: &RawRecord<'_>, compression: Compression) -> Self {
        let headers = record
            .headers()
            .map(|(key, value)| (String::from_utf8_lossy(key).into_owned(), value.map(<[u8]>::to_vec)));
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
    pub fn headers(&self) -> impl Iterator<Item = (&str, Option<&[u8]>)> {
        self.headers.iter().map(|(key, value)| (&**key, value.as_deref()))
    }

    /// How its batch is compressed.
    pub fn compression(&self) -> Compression {
        self.compression
    }
}

impl EmbeddedCluster {
    /// All records that a partition's log holds, in order, whether or not it has a leader.
    ///
    /// # Errors
    /// If there is no such partition, no broker runs, or the log can't be read.
    pub fn records(&self, topic: &str, partition: i32) -> Result<Vec<StoredRecord>, Error> {
        self.with_partition(topic, partition, |found| {
            let failed = |LogError { code, message }| {
                storage_error(self.folder.path(), message.unwrap_or_else(|| code.to_string()))
            };
            self.data.logs.with(found.topic(), partition, |log| read_all(log)).map_err(failed)
        })
    }
}

fn read_all(log: &Log) -> Result<Vec<StoredRecord>, LogError> {
    let (mut records, mut offset) = (Vec::new(), log.start_offset());
    loop {
        let bytes = log.read(offset, READ_BYTES, true)?;
        if bytes.is_empty() {
            return Ok(records);
        }
        let mut rest = &bytes[..];
        while let Some(batch) = Batch::parse(rest)
            .map(Some)
            .or_else(|fault| if fault == BatchFault::CutOff { Ok(None) } else { Err(fault) })?
        {
            let (payload, compression) = (batch.payload(MAX_INFLATED_BYTES)?, batch.header.compression()?);
            for record in batch.records(&payload).filter(|_| !batch.header.is_control()) {
                records.push(StoredRecord::new(&record?, compression));
            }
            (rest, offset) = (&rest[batch.bytes.len()..], batch.header.last_offset() + 1);
        }
    }
}
