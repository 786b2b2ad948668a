//! UpdateMetadata requests (key 6), v0-8: what a ZooKeeper-mode controller tells its brokers.

use std::ops::Range;

use super::cursor::{Cursor, Fault};
use crate::cluster::{Leadership, Word};
use crate::{Error, ErrorCode, ErrorKind, NodeId, TopicId};

pub(crate) const NEWEST_VERSION: i16 = 8;
const FIRST_FLEXIBLE_VERSION: i16 = 6;
/// The leader of a partition that is being deleted.
pub(crate) const DELETED: i32 = -2;
/// The value of tag 0 in a request that names every partition.
const FULL: u8 = 2;
/// By their ids on the wire. Before v3, a listener has its protocol's name.
pub(crate) const SECURITY_PROTOCOLS: [&str; 4] = ["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"];

#[cfg(feature = "controller")]
pub(crate) mod writing;

pub(crate) struct UpdateMetadata<'a> {
    pub(crate) controller: Option<NodeId>,
    pub(crate) from_kraft: bool,
    pub(crate) is_full: bool,
    pub(crate) controller_epoch: i32,
    pub(crate) broker_epoch: i64,
    /// In the order of the wire. A name may come more than once.
    pub(crate) topics: Vec<TopicEntry<'a>>,
    pub(crate) partitions: Vec<PartitionEntry<'a>>,
    /// `None` if their bytes are the known ones.
    pub(crate) brokers: Option<Vec<BrokerEntry<'a>>>,
    pub(crate) broker_bytes: &'a [u8],
}

pub(crate) struct TopicEntry<'a> {
    pub(crate) name: &'a str,
    /// The outer `None`, before v5, says nothing. The inner one erases the id.
    pub(crate) id: Option<Option<TopicId>>,
    pub(crate) partitions: Range<usize>,
}

pub(crate) struct PartitionEntry<'a> {
    pub(crate) index: i32,
    pub(crate) leadership: Leadership,
    pub(crate) replicas: &'a [Word],
    pub(crate) isr: &'a [Word],
    pub(crate) offline: &'a [Word],
}

pub(crate) struct BrokerEntry<'a> {
    pub(crate) id: NodeId,
    pub(crate) rack: Option<&'a str>,
    /// Listener, host and port.
    pub(crate) endpoints: Vec<(&'a str, &'a str, u16)>,
}

impl<'a> UpdateMetadata<'a> {
    /// `known_brokers` is `broker_bytes` of an earlier request of this version, or empty.
    pub(crate) fn decode(body: &'a [u8], version: i16, known_brokers: &[u8]) -> Result<Self, Error> {
        if !(0..=NEWEST_VERSION).contains(&version) {
            let message =
                format!("UpdateMetadata v{version} is unknown; kmeta speaks v0 to v{NEWEST_VERSION}");
            return Err(Error::new(ErrorKind::UnsupportedVersion, message));
        }
        Self::read(Cursor::new(body, version >= FIRST_FLEXIBLE_VERSION), version, known_brokers)
            .map_err(|fault| fault.within(format_args!("UpdateMetadata v{version} request")))
    }

    fn read(mut cursor: Cursor<'a>, version: i16, known_brokers: &[u8]) -> Result<Self, Fault> {
        let mut request = Self {
            controller: NodeId::unless_negative(cursor.i32("controller_id")?),
            from_kraft: version >= 8 && cursor.bool("is_kraft_controller")?,
            is_full: false,
            controller_epoch: cursor.i32("controller_epoch")?,
            broker_epoch: if version >= 5 { i64::from_be_bytes(cursor.array("broker_epoch")?) } else { -1 },
            topics: Vec::new(),
            partitions: Vec::new(),
            brokers: None,
            broker_bytes: &[],
        };
        for _ in 0..cursor.count("topic_states", 3)? {
            request.read_topic(&mut cursor, version)?;
        }

        // Every delta repeats all brokers, and most find them as they were.
        let start = cursor.rest();
        if !known_brokers.is_empty() && start.starts_with(known_brokers) {
            cursor.take("live_brokers", known_brokers.len())?;
        } else {
            let brokers = (0..cursor.count("live_brokers", 7)?).map(|_| read_broker(&mut cursor, version));
            request.brokers = Some(brokers.collect::<Result<_, _>>()?);
        }
        request.broker_bytes = &start[..start.len() - cursor.rest().len()];

        cursor.tags("request tags", |tag, mut value| {
            if tag == 0 && version >= 8 {
                request.is_full = value.array("type")? == [FULL];
            }
            Ok(())
        })?;
        cursor.finish().map(|()| request)
    }

    /// Before v5, each entry is one partition.
    fn read_topic(&mut self, cursor: &mut Cursor<'a>, version: i16) -> Result<(), Fault> {
        let name = cursor.string("topic_name")?;
        let id = match version {
            ..5 => None,
            5 | 6 => Some(None),
            7.. => Some(TopicId::from_bytes(cursor.array("topic_id")?)),
        };
        let count = if version >= 5 { cursor.count("partition_states", 24)? } else { 1 };
        let first = self.partitions.len();
        self.partitions.reserve(count);
        for _ in 0..count {
            self.partitions.push(read_partition(cursor, version)?);
        }
        self.topics.push(TopicEntry { name, id, partitions: first..first + count });
        cursor.skip_tags("topic tags")
    }
}

#[inline]
fn read_partition<'a>(cursor: &mut Cursor<'a>, version: i16) -> Result<PartitionEntry<'a>, Fault> {
    let index = cursor.i32_as::<u32>("partition_index")? as i32;
    cursor.i32("controller_epoch")?;
    let leadership = Leadership { leader: cursor.i32("leader")?, epoch: cursor.i32("leader_epoch")? };
    let isr = cursor.i32_array("isr")?;
    cursor.i32("zk_version")?;
    let replicas = cursor.i32_array("replicas")?;
    let offline = if version >= 4 { cursor.i32_array("offline_replicas")? } else { &[] };
    cursor.skip_tags("partition tags")?;
    Ok(PartitionEntry { index, leadership, replicas, isr, offline })
}

fn read_broker<'a>(cursor: &mut Cursor<'a>, version: i16) -> Result<BrokerEntry<'a>, Fault> {
    let id = NodeId::new(cursor.i32_as::<u32>("broker id")? as i32);
    if version == 0 {
        let endpoint = (SECURITY_PROTOCOLS[0], cursor.string("host")?, cursor.i32_as("port")?);
        return Ok(BrokerEntry { id, rack: None, endpoints: vec![endpoint] });
    }
    let mut endpoints = Vec::new();
    for _ in 0..cursor.count("endpoints", 8)? {
        let (port, host) = (cursor.i32_as("port")?, cursor.string("host")?);
        let listener = if version >= 3 { Some(cursor.string("listener")?) } else { None };
        let (offset, protocol) = (cursor.offset(), cursor.i16("security_protocol")?);
        let unknown = || Fault::new("security_protocol", offset, format_args!("is unknown: {protocol}"));
        let listener = listener.or(SECURITY_PROTOCOLS.get(protocol as usize).copied()).ok_or_else(unknown)?;
        cursor.skip_tags("endpoint tags")?;
        endpoints.push((listener, host, port));
    }
    let rack = if version >= 2 { cursor.nullable_string("rack")? } else { None };
    cursor.skip_tags("broker tags")?;
    Ok(BrokerEntry { id, rack, endpoints })
}

/// The body of the response.
pub(crate) fn response(code: ErrorCode, version: i16) -> Vec<u8> {
    let tags = (version >= FIRST_FLEXIBLE_VERSION).then_some(0);
    code.get().to_be_bytes().into_iter().chain(tags).collect()
}
