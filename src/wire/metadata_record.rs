//! The records of the KRaft metadata log that bear on routing (KIP-631).

use super::cursor::{Cursor, Fault};
use crate::cluster::{Leadership, Word};
use crate::{Error, ErrorKind, TopicId};

const FRAME_VERSION: u32 = 1;
const TOPIC_RESOURCE: u8 = 2;
const NO_LEADER_CHANGE: i32 = -2;

pub(crate) type DirectoryId = [u8; 16];

pub(crate) enum MetadataRecord<'a> {
    RegisterBroker(i32, Box<Registration>),
    UnregisterBroker(i32),
    BrokerChange(BrokerChange<'a>),
    Topic(TopicId, &'a str),
    RemoveTopic(TopicId),
    Partition(PartitionKey, PartitionState<'a>),
    PartitionChange(PartitionKey, PartitionChange<'a>),
    TopicConfig {
        topic: &'a str,
        key: &'a str,
        value: Option<&'a str>,
    },
    FeatureLevel(&'a str, i16),
    BeginTransaction,
    EndTransaction,
    AbortTransaction,
    /// Every secret is in one of these, whose bodies aren't read.
    Other,
}

pub(crate) struct Registration {
    pub(crate) epoch: i64,
    pub(crate) endpoints: Vec<BrokerEndpoint>,
    pub(crate) rack: Option<String>,
    pub(crate) is_fenced: bool,
    /// Those that work. None before Kafka 3.7.
    pub(crate) directories: Vec<DirectoryId>,
}

pub(crate) struct BrokerEndpoint {
    pub(crate) listener: String,
    pub(crate) host: String,
    pub(crate) port: u16,
}

pub(crate) struct BrokerChange<'a> {
    pub(crate) id: i32,
    pub(crate) epoch: i64,
    pub(crate) is_fenced: Option<bool>,
    /// Empty if they are unchanged.
    pub(crate) directories: &'a [DirectoryId],
}

#[derive(Clone, Copy)]
pub(crate) struct PartitionKey {
    pub(crate) topic: TopicId,
    pub(crate) number: u32,
}

pub(crate) struct PartitionState<'a> {
    pub(crate) leadership: Leadership,
    pub(crate) replicas: &'a [Word],
    pub(crate) isr: &'a [Word],
    /// One for each replica, or none before Kafka 3.7.
    pub(crate) directories: &'a [DirectoryId],
}

/// `None` is unchanged.
#[derive(Default)]
pub(crate) struct PartitionChange<'a> {
    pub(crate) leader: Option<i32>,
    pub(crate) replicas: Option<&'a [Word]>,
    pub(crate) isr: Option<&'a [Word]>,
    pub(crate) directories: Option<&'a [DirectoryId]>,
}

/// For the types that are read.
#[inline(always)]
fn newest_version(record_type: u32) -> Option<u32> {
    match record_type {
        0 => Some(4),
        3 | 5 => Some(2),
        17 => Some(3),
        1 | 2 | 4 | 7..=9 | 12 | 23..=25 => Some(0),
        _ => None,
    }
}

impl<'a> MetadataRecord<'a> {
    /// Adds each type and tag that Kafka 4.4 doesn't have to `unknown`.
    #[inline(always)]
    pub(crate) fn decode(value: &'a [u8], unknown: &mut u64) -> Result<Self, Error> {
        let malformed = |fault: Fault| fault.within(format_args!("metadata record"));
        let mut cursor = Cursor::new(value, true);
        let frame = cursor.varint("frame version").map_err(malformed)?;
        if frame != FRAME_VERSION {
            return Err(too_new(format_args!("the frame version {frame}")));
        }
        let record_type = cursor.varint("type").map_err(malformed)?;
        let version = cursor.varint("version").map_err(malformed)?;
        match newest_version(record_type) {
            None => {
                *unknown += u64::from(!matches!(record_type, 6..=29));
                Ok(Self::Other)
            }
            Some(newest) if version > newest => {
                Err(too_new(format_args!("version {version} of type {record_type}")))
            }
            Some(_) => Body { cursor, version, unknown }.read(record_type).map_err(malformed),
        }
    }
}

/// The replication factor of a partition's record; of any other, some number.
#[inline(always)]
pub(crate) fn factor_if_partition(value: &[u8]) -> u8 {
    value.get(23).map_or(0, |count| count.wrapping_sub(1))
}

/// Nearly all of a snapshot is such records: `N` replicas, as many in sync, their directories, no move and no tag. `None` for
/// any other, which [`MetadataRecord::decode`] reads. Here every length is a constant.
#[inline(always)]
pub(crate) fn usual_partition<const N: usize>(value: &[u8]) -> Option<(PartitionKey, PartitionState<'_>)> {
    if value.len() != 41 + 24 * N {
        return None;
    }
    let (head, rest) = value.split_first_chunk::<24>()?;
    let (replicas, rest) = rest.split_at(4 * N);
    let (isr_count, rest) = rest.split_first()?;
    let (isr, rest) = rest.split_at(4 * N);
    let (middle, rest) = rest.split_first_chunk::<15>()?;
    let (directories, tags) = rest.split_at(16 * N);
    let has_layout = matches!(head[..3], [1, 3, 1 | 2])
        && [head[23], *isr_count, middle[14]] == [N as u8 + 1; 3]
        && middle[..2] == [1, 1]
        && tags == [0];
    let number_at = |bytes: &[u8]| bytes.first_chunk().map(|it| i32::from_be_bytes(*it));
    let key = PartitionKey {
        number: number_at(&head[3..])?.try_into().ok()?,
        topic: TopicId::from_bytes(*head[7..].first_chunk()?)?,
    };
    let leadership = Leadership { leader: number_at(&middle[2..])?, epoch: number_at(&middle[6..])? };
    let state = PartitionState {
        leadership,
        replicas: replicas.as_chunks().0,
        isr: isr.as_chunks().0,
        directories: directories.as_chunks().0,
    };
    has_layout.then_some((key, state))
}

#[cold]
fn too_new(what: std::fmt::Arguments<'_>) -> Error {
    let message = format!("a metadata record has {what}; kmeta reads those of Kafka 3.3 to 4.4");
    Error::new(ErrorKind::UnsupportedVersion, message)
}

struct Body<'a, 'b> {
    cursor: Cursor<'a>,
    version: u32,
    unknown: &'b mut u64,
}

impl<'a> Body<'a, '_> {
    #[inline(always)]
    fn read(mut self, record_type: u32) -> Result<MetadataRecord<'a>, Fault> {
        let record = match record_type {
            3 => MetadataRecord::Partition(self.partition_key()?, self.partition()?),
            5 => MetadataRecord::PartitionChange(self.partition_key()?, self.partition_change()?),
            _ => return self.read_rare(record_type),
        };
        self.cursor.finish().map(|()| record)
    }

    #[inline(never)]
    fn read_rare(mut self, record_type: u32) -> Result<MetadataRecord<'a>, Fault> {
        let record = match record_type {
            0 => MetadataRecord::RegisterBroker(self.broker_id()?, self.registration()?.into()),
            17 => MetadataRecord::BrokerChange(self.broker_change()?),
            _ => {
                let record = self.untagged(record_type)?;
                // A transaction's name, or the reason for its abort.
                self.skip_tags(u32::from(matches!(record_type, 23 | 25)))?;
                record
            }
        };
        self.cursor.finish().map(|()| record)
    }

    fn untagged(&mut self, record_type: u32) -> Result<MetadataRecord<'a>, Fault> {
        Ok(match record_type {
            1 => {
                let id = self.broker_id()?;
                self.broker_epoch()?;
                MetadataRecord::UnregisterBroker(id)
            }
            2 => {
                let name = self.cursor.string("name")?;
                MetadataRecord::Topic(self.topic_id()?, name)
            }
            4 if self.cursor.array("resource_type")? == [TOPIC_RESOURCE] => MetadataRecord::TopicConfig {
                topic: self.cursor.string("resource_name")?,
                key: self.cursor.string("name")?,
                value: self.cursor.nullable_string("value")?,
            },
            4 => {
                for field in ["resource_name", "name", "value"] {
                    let len = self.cursor.nullable_count(field, 1)?;
                    self.cursor.take(field, len.unwrap_or(0))?;
                }
                MetadataRecord::Other
            }
            7 | 8 => MetadataRecord::BrokerChange(BrokerChange {
                id: self.broker_id()?,
                epoch: self.broker_epoch()?,
                is_fenced: Some(record_type == 7),
                directories: &[],
            }),
            9 => MetadataRecord::RemoveTopic(self.topic_id()?),
            12 => {
                MetadataRecord::FeatureLevel(self.cursor.string("name")?, self.cursor.i16("feature_level")?)
            }
            23 => MetadataRecord::BeginTransaction,
            24 => MetadataRecord::EndTransaction,
            _ => MetadataRecord::AbortTransaction,
        })
    }

    /// Kafka has the first `known` of them.
    #[inline(always)]
    fn skip_tags(&mut self, known: u32) -> Result<(), Fault> {
        self.cursor.tags("tagged fields", |tag, _| {
            *self.unknown += u64::from(tag >= known);
            Ok(())
        })
    }

    fn broker_id(&mut self) -> Result<i32, Fault> {
        Ok(self.cursor.i32_as::<u32>("broker_id")? as i32)
    }

    fn broker_epoch(&mut self) -> Result<i64, Fault> {
        self.cursor.array("broker_epoch").map(i64::from_be_bytes)
    }

    #[inline(always)]
    fn topic_id(&mut self) -> Result<TopicId, Fault> {
        let offset = self.cursor.offset();
        let id = TopicId::from_bytes(self.cursor.array("topic_id")?);
        id.ok_or_else(|| Fault::new("topic_id", offset, format_args!("is zero")))
    }

    #[inline(always)]
    fn partition_key(&mut self) -> Result<PartitionKey, Fault> {
        Ok(PartitionKey { number: self.cursor.i32_as("partition_id")?, topic: self.topic_id()? })
    }

    #[inline(always)]
    fn partition(&mut self) -> Result<PartitionState<'a>, Fault> {
        let replicas = self.cursor.i32_array("replicas")?;
        let isr = self.cursor.i32_array("isr")?;
        self.cursor.i32_array("removing_replicas")?;
        self.cursor.i32_array("adding_replicas")?;
        let leadership =
            Leadership { leader: self.cursor.i32("leader")?, epoch: self.cursor.i32("leader_epoch")? };
        self.cursor.i32("partition_epoch")?;
        let directories =
            if self.version >= 1 { nullable_array(&mut self.cursor, "directories")? } else { None };
        self.skip_tags(3)?;
        Ok(PartitionState { leadership, replicas, isr, directories: directories.unwrap_or_default() })
    }

    fn partition_change(&mut self) -> Result<PartitionChange<'a>, Fault> {
        let mut change = PartitionChange::default();
        self.cursor.tags("tagged fields", |tag, mut value| {
            match tag {
                0 => change.isr = nullable_array(&mut value, "isr")?,
                1 => change.leader = Some(value.i32("leader")?).filter(|leader| *leader != NO_LEADER_CHANGE),
                2 => change.replicas = nullable_array(&mut value, "replicas")?,
                3..=7 => {}
                8 => change.directories = nullable_array(&mut value, "directories")?,
                _ => *self.unknown += 1,
            }
            Ok(())
        })?;
        Ok(change)
    }

    fn registration(&mut self) -> Result<Registration, Fault> {
        if self.version >= 2 {
            self.cursor.bool("is_migrating_zk_broker")?;
        }
        self.cursor.take("incarnation_id", 16)?;
        let epoch = self.broker_epoch()?;
        let mut endpoints = Vec::new();
        for _ in 0..self.cursor.count("end_points", 7)? {
            endpoints.push(BrokerEndpoint {
                listener: self.cursor.string("name")?.to_owned(),
                host: self.cursor.string("host")?.to_owned(),
                port: u16::from_be_bytes(self.cursor.array("port")?),
            });
            self.cursor.i16("security_protocol")?;
            self.skip_tags(0)?;
        }
        for _ in 0..self.cursor.count("features", 6)? {
            self.cursor.string("name")?;
            self.cursor.take("supported versions", 4)?;
            self.skip_tags(0)?;
        }
        let rack = self.cursor.nullable_string("rack")?.map(str::to_owned);
        let is_fenced = self.cursor.bool("fenced")?;
        if self.version >= 1 {
            self.cursor.bool("in_controlled_shutdown")?;
        }
        let mut directories = Vec::new();
        self.cursor.tags("tagged fields", |tag, mut value| {
            match tag {
                0 => directories = nullable_array(&mut value, "log_dirs")?.unwrap_or_default().to_vec(),
                1 => {}
                _ => *self.unknown += 1,
            }
            Ok(())
        })?;
        Ok(Registration { epoch, endpoints, rack, is_fenced, directories })
    }

    fn broker_change(&mut self) -> Result<BrokerChange<'a>, Fault> {
        let mut change = BrokerChange {
            id: self.broker_id()?,
            epoch: self.broker_epoch()?,
            is_fenced: None,
            directories: &[],
        };
        self.cursor.tags("tagged fields", |tag, mut value| {
            match tag {
                0 => {
                    let fencing = i8::from_be_bytes(value.array("fenced")?);
                    change.is_fenced = (fencing != 0).then_some(fencing > 0);
                }
                1 | 3 => {}
                2 => change.directories = nullable_array(&mut value, "log_dirs")?.unwrap_or_default(),
                _ => *self.unknown += 1,
            }
            Ok(())
        })?;
        Ok(change)
    }
}

#[inline(always)]
fn nullable_array<'a, const N: usize>(
    cursor: &mut Cursor<'a>,
    field: &'static str,
) -> Result<Option<&'a [[u8; N]]>, Fault> {
    if cursor.rest().first() == Some(&0) {
        return cursor.take(field, 1).map(|_| None);
    }
    let count = cursor.count(field, N)?;
    Ok(Some(cursor.take(field, count * N)?.as_chunks().0))
}
