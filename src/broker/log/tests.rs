//! What the tests share. Their batches are written and read by the `kafka-protocol` crate.

mod folder;
mod lookup;
mod producers;
mod recovery;
mod segments;
mod transactions;
mod validation;

use std::fs;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use kafka_protocol::records::{
    Compression as Codec, Record, RecordBatchDecoder, RecordBatchEncoder, RecordEncodeOptions, TimestampType,
};
use tempfile::TempDir;

use super::fuzz::{SETTINGS, batches, files};
use super::producers::Appended;
use super::{Log, LogError, LogSettings, validate};
use crate::ErrorCode;
use crate::records::{BatchHeader, HEADER_BYTES};

const NOW: i64 = 5_000_000;
const CLEAN: i64 = i64::MAX;
const UNCLEAN: i64 = 0;

fn records(timestamps: &[i64], value: &[u8]) -> Vec<Record> {
    let record = |(timestamp, offset): (&i64, i32)| Record {
        transactional: false,
        control: false,
        delete_horizon: false,
        partition_leader_epoch: -1,
        producer_id: -1,
        producer_epoch: -1,
        timestamp_type: TimestampType::Creation,
        offset: offset.into(),
        sequence: offset - 1,
        timestamp: *timestamp,
        key: Some(Bytes::from_static(b"k")),
        value: Some(Bytes::copy_from_slice(value)),
        headers: Default::default(),
    };
    timestamps.iter().zip(0..).map(record).collect()
}

fn encode(records: &[Record], compression: Codec) -> Vec<u8> {
    let mut bytes = Vec::new();
    RecordBatchEncoder::encode(&mut bytes, records, &RecordEncodeOptions { version: 2, compression })
        .unwrap();
    bytes
}

fn decode(bytes: Vec<u8>) -> Vec<Record> {
    RecordBatchDecoder::decode_all(&mut Bytes::from(bytes))
        .unwrap()
        .into_iter()
        .flat_map(|set| set.records)
        .collect()
}

/// A batch of two records and exactly `size` bytes.
fn sized(size: usize, timestamp: i64) -> Vec<u8> {
    let mut both = records(&[timestamp; 2], b"");
    let mut candidates = (0..=size - HEADER_BYTES).rev().map(|len| {
        both[1].value = Some(vec![b'v'; len].into());
        encode(&both, Codec::None)
    });
    candidates.find(|batch| batch.len() == size).unwrap()
}

/// The batch with another header, and a checksum to match.
fn edited(mut batch: Vec<u8>, edit: impl FnOnce(&mut BatchHeader)) -> Vec<u8> {
    let mut header = BatchHeader::parse(&batch).unwrap();
    edit(&mut header);
    header.seal(&mut batch);
    batch
}

/// Snappy without xerial's framing, as librdkafka writes it.
fn raw_snappy(records: &[Record]) -> Vec<u8> {
    let plain = encode(records, Codec::None);
    let block = snap::raw::Encoder::new().compress_vec(&plain[HEADER_BYTES..]).unwrap();
    edited([&plain[..HEADER_BYTES], &block].concat(), |header| header.attributes = Codec::Snappy as i16)
}

/// The records under each codec, uncompressed first.
fn in_every_codec(records: &[Record]) -> Vec<Vec<u8>> {
    let codecs = [Codec::None, Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd];
    codecs.into_iter().map(|codec| encode(records, codec)).chain([raw_snappy(records)]).collect()
}

fn edit_file(path: &Path, edit: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    edit(&mut bytes);
    fs::write(path, bytes).unwrap();
}

fn names(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

struct Fixture {
    log: Log,
    settings: LogSettings,
    leader_epoch: i32,
    folder: TempDir,
}

impl Fixture {
    fn new(settings: LogSettings) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { log: Log::new(folder.path().to_owned()), settings, leader_epoch: 0, folder }
    }

    /// Segments at 0, 6 and 12, each of three batches of 100 bytes. Their timestamps are 10 to 90.
    fn three_segments() -> Self {
        let mut fixture = Self::new(LogSettings { segment_bytes: 300, index_interval: 50, ..SETTINGS });
        fixture.fill(100, (1..=9).map(|n| n * 10));
        fixture
    }

    fn try_append(&mut self, batch: &[u8]) -> Result<Appended, LogError> {
        self.log.append(validate(batch, &self.settings, NOW)?, None, self.leader_epoch, &self.settings)
    }

    fn append(&mut self, batch: &[u8]) -> Result<i64, ErrorCode> {
        self.try_append(batch).map(|appended| appended.base_offset).map_err(|error| error.code)
    }

    fn fill(&mut self, size: usize, timestamps: impl IntoIterator<Item = i64>) {
        for timestamp in timestamps {
            self.append(&sized(size, timestamp)).unwrap();
        }
    }

    fn reopen(&mut self, synced_to: i64) {
        self.log = Log::open(self.folder.path().to_owned(), synced_to, self.settings.index_interval).unwrap();
    }

    fn path(&self, base: i64, extension: &str) -> PathBuf {
        self.folder.path().join(format!("{base:020}.{extension}"))
    }

    fn offsets(&self) -> (i64, i64) {
        (self.log.start_offset(), self.log.end_offset())
    }

    /// Of the `.log` files on the disk.
    fn bases(&self) -> Vec<i64> {
        names(self.folder.path()).iter().filter_map(|name| name.strip_suffix(".log")?.parse().ok()).collect()
    }

    fn index(&self, base: i64) -> Vec<(i32, i32)> {
        self.entries(base, "index", |bytes| (bytes::Buf::get_i32(bytes), bytes::Buf::get_i32(bytes)))
    }

    fn time_index(&self, base: i64) -> Vec<(i64, i32)> {
        self.entries(base, "timeindex", |bytes| (bytes::Buf::get_i64(bytes), bytes::Buf::get_i32(bytes)))
    }

    fn entries<E>(&self, base: i64, extension: &str, read: impl Fn(&mut Bytes) -> E) -> Vec<E> {
        let mut bytes = Bytes::from(fs::read(self.path(base, extension)).unwrap());
        std::iter::from_fn(|| (!bytes.is_empty()).then(|| read(&mut bytes))).collect()
    }

    fn epoch_checkpoint(&self) -> String {
        fs::read_to_string(self.folder.path().join("leader-epoch-checkpoint")).unwrap()
    }
}
