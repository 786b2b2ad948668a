//! From batches of metadata records to published snapshots.

use std::collections::BTreeMap;
use std::io::BufRead;
use std::sync::Arc;
use std::{fmt, mem};

use super::image::Image;
use super::snapshot::{SnapshotLoader, wanted_bytes};
use super::{MAX_BATCH_BYTES, corrupt, located};
use crate::records::Batch;
use crate::wire::metadata_record::MetadataRecord;
use crate::{Error, Metadata};

/// A migration from ZooKeeper writes a whole cluster in one, at about 60 bytes for a partition.
const MAX_TRANSACTION_BYTES: usize = 1 << 30;

/// The records of a metadata transaction (KIP-868), which are applied when it ends.
#[derive(Default)]
struct Transaction {
    values: Vec<u8>,
    lengths: Vec<u32>,
}

/// Takes the metadata log's batches, and publishes what a broker would answer. It has no socket and no thread.
///
/// ```
/// # let (snapshot_offset, snapshot, batches) = (0, None::<&[u8]>, []);
/// let mut replay = kmeta::kraft::Replay::new(Some("PLAINTEXT"));
/// if let Some(snapshot) = snapshot {
///     replay.load_snapshot(snapshot_offset, snapshot)?;
/// }
/// replay.apply(&batches)?;
/// println!("{} brokers before offset {}", replay.metadata().snapshot().nodes().len(), replay.next_offset());
/// # Ok::<(), kmeta::Error>(())
/// ```
pub struct Replay {
    metadata: Metadata,
    wanted_listener: Option<String>,
    /// That of the last snapshot.
    listener: Option<String>,
    cluster_id: Option<Arc<str>>,
    image: Image,
    transaction: Option<Transaction>,
    next_offset: i64,
    timestamp: Option<i64>,
    unknown: u64,
    /// A batch has been applied in part, so only a snapshot can follow.
    failure: Option<Error>,
}

impl Replay {
    /// At offset 0, with no brokers. Without a listener, it takes the first of the live broker with the lowest id, and keeps it while any live broker has it.
    pub fn new(listener: Option<&str>) -> Self {
        Self::publishing_to(Metadata::unseeded(), listener)
    }

    pub(crate) fn publishing_to(metadata: Metadata, listener: Option<&str>) -> Self {
        Self {
            metadata,
            wanted_listener: listener.map(str::to_owned),
            listener: None,
            cluster_id: None,
            image: Image::default(),
            transaction: None,
            next_offset: 0,
            timestamp: None,
            unknown: 0,
            failure: None,
        }
    }

    /// The log doesn't hold the cluster's id. Snapshots have this one from the next on.
    pub fn set_cluster_id(&mut self, id: &str) {
        self.cluster_id = Some(id.into());
    }

    /// Replaces everything with a snapshot, and publishes it. `next_offset` is the first number in its file's name.
    ///
    /// # Errors
    /// If it can't be read, is damaged or lacks its footer, or has a record that is too new. Nothing changes then.
    pub fn load_snapshot(&mut self, next_offset: i64, snapshot: impl BufRead) -> Result<(), Error> {
        self.install(next_offset, SnapshotLoader::read(snapshot, |_| true)?)?;
        self.publish()
    }

    /// Applies batches, which must be committed, and publishes what they change as one snapshot. It passes over those that it
    /// has had. Gives how many bytes it has taken: all, unless they end within a batch.
    ///
    /// # Errors
    /// If a batch is damaged or doesn't follow the last, those before it are published. If a record is malformed, too new or
    /// about something that doesn't exist, nothing more is, until a snapshot is loaded. The error names the offset.
    pub fn apply(&mut self, batches: &[u8]) -> Result<usize, Error> {
        let mut rest = batches;
        let mut apply_all = || {
            while let Some(bytes) =
                rest.split_off(..wanted_bytes(rest).map_err(|error| self.at_next_offset(&error))?)
            {
                let batch = Batch::parse(bytes).map_err(|fault| self.at_next_offset(&corrupt(fault)))?;
                self.apply_batch(batch)?;
            }
            Ok(())
        };
        let applied = apply_all();
        let published = self.publish();
        applied.and(published).map(|()| batches.len() - rest.len())
    }

    fn at_next_offset(&self, error: &Error) -> Error {
        located(format_args!("at offset {}", self.next_offset), error)
    }

    /// It has every topic of the cluster. Nothing fetches for it, so [`refresh`](Metadata::refresh) can only time out.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// The offset with which the next batch must start.
    pub fn next_offset(&self) -> i64 {
        self.next_offset
    }

    /// When the last batch was written, in milliseconds since 1970.
    pub fn timestamp(&self) -> Option<i64> {
        self.timestamp
    }

    /// The settings that the topic overrides. `None` if there is no such topic, or nothing has been published, or it has failed.
    /// A change to them makes a new version, which has no [`Change`](crate::Change).
    pub fn topic_config(&self, topic: &str) -> Option<BTreeMap<String, String>> {
        let image = self.published_image().filter(|image| image.has_topic(topic))?;
        Some(image.topic_configs.get(topic).cloned().unwrap_or_default())
    }

    /// The level of each finalized feature, such as `metadata.version`. The rest is as for [`topic_config`](Self::topic_config).
    pub fn features(&self) -> Option<BTreeMap<String, i16>> {
        Some(self.published_image()?.features.clone())
    }

    fn published_image(&self) -> Option<&Image> {
        Some(&self.image).filter(|image| image.is_published() && self.failure.is_none())
    }

    /// The listener whose addresses the last snapshot has.
    pub fn listener(&self) -> Option<&str> {
        self.listener.as_deref()
    }

    /// The names of the registered brokers' listeners, sorted.
    pub fn listeners(&self) -> Vec<String> {
        let names = std::collections::BTreeSet::from_iter(self.image.brokers.listeners());
        names.into_iter().map(str::to_owned).collect()
    }

    /// How many records and tagged fields it has passed over because Kafka 4.4 doesn't have them.
    pub fn unknown_count(&self) -> u64 {
        self.unknown
    }
}

/// For those who choose when to publish.
impl Replay {
    pub(crate) fn start_over(&mut self) {
        *self = Self {
            cluster_id: self.cluster_id.take(),
            ..Self::publishing_to(self.metadata.clone(), self.wanted_listener.as_deref())
        };
    }

    pub(crate) fn install(&mut self, next_offset: i64, snapshot: SnapshotLoader) -> Result<(), Error> {
        snapshot.ensure_whole()?;
        self.start_over();
        self.image = snapshot.image;
        self.next_offset = next_offset;
        self.timestamp = snapshot.timestamp;
        self.unknown = snapshot.unknown;
        Ok(())
    }

    pub(crate) fn apply_batch(&mut self, batch: Batch<'_>) -> Result<(), Error> {
        self.failure.clone().map_or(Ok(()), Err)?;
        let header = batch.header;
        if header.last_offset() < self.next_offset {
            return Ok(());
        }
        if header.base_offset != self.next_offset {
            return Err(self.at_next_offset(&corrupt(format_args!(
                "the batch starts at {} instead",
                header.base_offset
            ))));
        }
        if !header.is_control() {
            self.apply_records(batch).inspect_err(|error| self.failure = Some(error.clone()))?;
        }
        self.next_offset = header.last_offset() + 1;
        self.timestamp = Some(header.max_timestamp);
        Ok(())
    }

    fn apply_records(&mut self, batch: Batch<'_>) -> Result<(), Error> {
        let payload = batch.payload(MAX_BATCH_BYTES).map_err(|fault| self.at_next_offset(&corrupt(fault)))?;
        for record in batch.records(&payload) {
            let record = record.map_err(|fault| self.at_next_offset(&corrupt(fault)))?;
            let applied = self.apply_record(record.value.unwrap_or_default());
            applied.map_err(|error| located(format_args!("at offset {}", record.offset), &error))?;
        }
        Ok(())
    }

    fn apply_record(&mut self, value: &[u8]) -> Result<(), Error> {
        match (MetadataRecord::decode(value, &mut self.unknown)?, &mut self.transaction) {
            (MetadataRecord::Other, _) => {}
            (MetadataRecord::BeginTransaction, None) => self.transaction = Some(Transaction::default()),
            (MetadataRecord::BeginTransaction, Some(_)) => {
                return Err(corrupt("a transaction begins within another"));
            }
            (MetadataRecord::EndTransaction | MetadataRecord::AbortTransaction, None) => {
                return Err(corrupt("a transaction ends that hasn't begun"));
            }
            (MetadataRecord::AbortTransaction, Some(_)) => self.transaction = None,
            (MetadataRecord::EndTransaction, Some(open)) => {
                let Transaction { values, lengths } = mem::take(open);
                self.transaction = None;
                let mut rest = &values[..];
                for value in lengths.into_iter().map_while(|len| rest.split_off(..len as usize)) {
                    self.image.apply(MetadataRecord::decode(value, &mut 0)?)?;
                }
            }
            (_, Some(open)) if open.values.len() > MAX_TRANSACTION_BYTES => {
                return Err(corrupt("a transaction is larger than the limit of 1 GiB"));
            }
            (_, Some(open)) => {
                open.values.extend_from_slice(value);
                open.lengths.push(value.len() as u32);
            }
            (record, None) => self.image.apply(record)?,
        }
        Ok(())
    }

    /// It makes no version if nothing has changed.
    pub(crate) fn publish(&mut self) -> Result<(), Error> {
        self.failure.clone().map_or(Ok(()), Err)?;
        let listener = self
            .wanted_listener
            .as_deref()
            .or_else(|| self.image.brokers.default_listener(self.listener.as_deref()));
        if listener != self.listener.as_deref() {
            self.listener = listener.map(str::to_owned);
            self.image.publish_all_next();
        }
        self.metadata.push(self.cluster_id.as_ref(), |push| {
            self.image.publish(push, self.listener.as_deref().unwrap_or_default())
        })
    }
}

impl fmt::Debug for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replay")
            .field("next_offset", &self.next_offset)
            .field("metadata", &self.metadata)
            .finish_non_exhaustive()
    }
}
