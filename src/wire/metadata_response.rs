//! Metadata responses, v0-13, read one topic at a time into the snapshot's own arrays.

use std::sync::Arc;
use std::time::Duration;

use super::cursor::{Cursor, Fault};
use super::fingerprint::Fingerprint;
use super::metadata_partitions::PartitionDecoder;
use super::metadata_request::{FIRST_FLEXIBLE_VERSION, check_version};
use super::{request, throttle};
use crate::cluster::{Label, Nodes, Partitions, TopicHead};
use crate::{Cluster, Error, ErrorCode, ErrorKind, Node, NodeId, Topic, TopicId};

/// What follows the header of a response frame.
pub(crate) fn response_body(frame: &[u8], correlation_id: i32, version: i16) -> Result<&[u8], Error> {
    request::response_body(frame, correlation_id, version >= FIRST_FLEXIBLE_VERSION)
        .map_err(|fault| fault.in_response("Metadata", version))
}

/// All that comes before the topics.
pub(crate) struct ResponseHead<'a> {
    pub(crate) throttle: Duration,
    pub(crate) nodes: Arc<Nodes>,
    pub(crate) cluster_id: Option<&'a str>,
    pub(crate) controller: Option<NodeId>,
}

/// A topic whose partitions haven't been read yet.
pub(crate) struct OpenTopic<'a> {
    /// Null only in answer to a request by id.
    pub(crate) name: Option<&'a str>,
    pub(crate) head: TopicHead,
    /// A cursor at the topic's first byte.
    start: Cursor<'a>,
    /// Kept from a failed comparison, in case the topic turns out to have that length again.
    hashed: Option<Fingerprint>,
}

/// After each [`next_topic`](Self::next_topic), the topic must be skipped or read.
pub(crate) struct ResponseDecoder<'a> {
    cursor: Cursor<'a>,
    version: i16,
    topics_left: usize,
    nodes: Arc<Nodes>,
    partitions: PartitionDecoder,
}

impl<'a> ResponseDecoder<'a> {
    /// If the brokers equal `known`, the head shares it.
    pub(crate) fn open(
        body: &'a [u8],
        version: i16,
        known: &Arc<Nodes>,
    ) -> Result<(ResponseHead<'a>, Self), Error> {
        check_version(version)?;
        if body.len() > i32::MAX as usize {
            return Err(Error::new(ErrorKind::Malformed, "a response can't be longer than 2 GiB"));
        }
        let mut cursor = Cursor::new(body, version >= FIRST_FLEXIBLE_VERSION);
        let malformed = |fault: Fault| fault.in_response("Metadata", version);
        let head = read_head(&mut cursor, version, known).map_err(malformed)?;
        let topics_left = cursor.count("topics", 8).map_err(malformed)?;
        let decoder = Self {
            cursor,
            version,
            topics_left,
            nodes: head.nodes.clone(),
            partitions: PartitionDecoder::default(),
        };
        Ok((head, decoder))
    }

    fn malformed(&self, fault: Fault) -> Error {
        fault.in_response("Metadata", self.version)
    }

    pub(crate) fn next_topic(&mut self) -> Result<Option<OpenTopic<'a>>, Error> {
        let Some(left) = self.topics_left.checked_sub(1) else {
            return Ok(None);
        };
        self.topics_left = left;
        self.read_topic_head().map(Some).map_err(|fault| self.malformed(fault))
    }

    fn read_topic_head(&mut self) -> Result<OpenTopic<'a>, Fault> {
        let (cursor, version) = (&mut self.cursor, self.version);
        let start = cursor.clone();
        let error = ErrorCode::new(cursor.i16("topic error_code")?);
        let name = if version >= 12 {
            cursor.nullable_string("topic name")?
        } else {
            Some(cursor.string("topic name")?)
        };
        let id = if version >= 10 { TopicId::from_bytes(cursor.array("topic_id")?) } else { None };
        let internal = version >= 1 && cursor.bool("is_internal")?;
        Ok(OpenTopic { name, head: TopicHead { id, error, internal }, start, hashed: None })
    }

    /// Passes over the topic if its bytes are the ones that gave `known`.
    pub(crate) fn skip_if_same(&mut self, topic: &mut OpenTopic<'a>, known: Fingerprint) -> bool {
        let mut end = topic.start.clone();
        let Ok(bytes) = end.take("topic", known.len()) else {
            return false;
        };
        topic.hashed = Some(Fingerprint::of(bytes, self.version));
        let same = topic.hashed == Some(known);
        if same {
            self.cursor = end;
        }
        same
    }

    /// Reads the rest of the topic. A topic with an error gets no partitions, and one whose
    /// partition numbers have a gap gets the error `LEADER_NOT_AVAILABLE`.
    pub(crate) fn read_partitions(&mut self, topic: &mut OpenTopic<'a>) -> Result<Partitions, Error> {
        let partitions = self.read_topic_tail().map_err(|fault| self.malformed(fault))?;
        if partitions.is_none() && topic.head.error == ErrorCode::NONE {
            topic.head.error = ErrorCode::LEADER_NOT_AVAILABLE;
        }
        Ok(partitions.filter(|_| topic.head.error == ErrorCode::NONE).unwrap_or_else(Partitions::empty))
    }

    fn read_topic_tail(&mut self) -> Result<Option<Partitions>, Fault> {
        let partitions = self.partitions.read(&mut self.cursor, self.version, &self.nodes)?;
        if self.version >= 8 {
            self.cursor.i32("topic_authorized_operations")?;
        }
        self.cursor.skip_tags("topic tags")?;
        Ok(partitions)
    }

    /// The fingerprint of the topic that was just read.
    pub(crate) fn fingerprint(&self, topic: &OpenTopic<'a>) -> Fingerprint {
        let bytes = &topic.start.rest()[..self.cursor.offset() - topic.start.offset()];
        topic
            .hashed
            .filter(|hashed| hashed.len() == bytes.len())
            .unwrap_or_else(|| Fingerprint::of(bytes, self.version))
    }

    pub(crate) fn duplicate(&self, topic: &OpenTopic<'a>) -> Error {
        let name = topic.name.unwrap_or_default();
        self.malformed(Fault::new("topic name", topic.start.offset() + 2, format_args!("repeats {name:?}")))
    }

    /// Reads what follows the topics. A response with a top-level error is an error here.
    pub(crate) fn finish(&mut self) -> Result<(), Error> {
        match read_tail(&mut self.cursor, self.version).map_err(|fault| self.malformed(fault))? {
            ErrorCode::NONE => Ok(()),
            code => {
                Err(Error::new(ErrorKind::Broker, format!("answered Metadata with {code}"))
                    .with_code(Some(code)))
            }
        }
    }
}

fn read_head<'a>(
    cursor: &mut Cursor<'a>,
    version: i16,
    known: &Arc<Nodes>,
) -> Result<ResponseHead<'a>, Fault> {
    let throttle_ms = if version >= 3 { cursor.i32("throttle_time_ms")? } else { 0 };
    Ok(ResponseHead {
        throttle: throttle(throttle_ms, version >= 6),
        nodes: read_brokers(cursor, version, known)?,
        cluster_id: if version >= 2 { cursor.nullable_string("cluster_id")? } else { None },
        controller: if version >= 1 { NodeId::unless_negative(cursor.i32("controller_id")?) } else { None },
    })
}

fn read_brokers(cursor: &mut Cursor<'_>, version: i16, known: &Arc<Nodes>) -> Result<Arc<Nodes>, Fault> {
    let count = cursor.count("brokers", 10)?;
    let mut brokers = Vec::with_capacity(count);
    for _ in 0..count {
        let offset = cursor.offset();
        let id = NodeId::new(cursor.i32_as::<u32>("node_id")? as i32);
        let host = cursor.string("host")?;
        let port: u16 = cursor.i32_as("port")?;
        let rack = if version >= 1 { cursor.nullable_string("rack")? } else { None };
        cursor.skip_tags("broker tags")?;
        brokers.push((id, offset, (host, port, rack)));
    }
    brokers.sort_unstable_by_key(|(id, offset, _)| (*id, *offset));
    if let Some([_, (id, offset, _)]) = brokers.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        return Err(Fault::new("node_id", *offset, format_args!("repeats broker {id}")));
    }

    let known_brokers = known.all().iter().map(|node| (node.id(), (node.host(), node.port(), node.rack())));
    if known_brokers.eq(brokers.iter().map(|(id, _, place)| (*id, *place))) {
        return Ok(known.clone());
    }
    let nodes = brokers.iter().map(|(id, _, (host, port, rack))| Node::new(*id, host, *port, *rack));
    Ok(Arc::new(Nodes::new(nodes.collect())))
}

fn read_tail(cursor: &mut Cursor<'_>, version: i16) -> Result<ErrorCode, Fault> {
    if (8..=10).contains(&version) {
        cursor.i32("cluster_authorized_operations")?;
    }
    let code = if version >= 13 { cursor.i16("error_code")? } else { 0 };
    cursor.skip_tags("response tags")?;
    Ok(ErrorCode::new(code))
}

impl Cluster {
    /// Decodes the body of a Metadata response (no size prefix, no header) as it is, with none of
    /// the rules by which a [`Metadata`](crate::Metadata) merges responses.
    ///
    /// A topic with an error has no partitions. One whose partition numbers have a gap gets the
    /// error `LEADER_NOT_AVAILABLE`, and one without a name is left out.
    ///
    /// # Errors
    /// If `api_version` isn't 0 to 13, the response has a top-level error, or the bytes are
    /// truncated or inconsistent; the message then names the field and its offset.
    pub fn decode(body: &[u8], api_version: i16) -> Result<Self, Error> {
        let (cluster, end) = decode_topics(body, api_version, |_| true)?;
        // Nothing else shows that a saved response is of another version.
        end.finish().map_err(|fault| fault.in_response("Metadata", api_version))?;
        Ok(cluster)
    }

    /// As `decode`, for a broker's answer, with the length of its fields. If the request had to ask for
    /// all topics, `wanted` has the sorted names that it would have given.
    #[cfg(feature = "client")]
    pub(crate) fn decode_answer(
        body: &[u8],
        api_version: i16,
        wanted: Option<&[String]>,
    ) -> Result<(Self, usize), Error> {
        let is_wanted =
            |name: &str| wanted.is_none_or(|names| names.binary_search_by_key(&name, String::as_str).is_ok());
        let (mut cluster, end) = decode_topics(body, api_version, is_wanted)?;
        for name in wanted.unwrap_or_default() {
            if cluster.topic(name).is_none() {
                let head = TopicHead { error: ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, ..TopicHead::default() };
                cluster.push_topic(name, head, Partitions::empty());
            }
        }
        Ok((cluster, end.offset()))
    }

    fn push_topic(&mut self, name: &str, head: TopicHead, partitions: Partitions) {
        let label = Label::new(name, self.topics.len() as u32);
        self.topics.put(Arc::new(Topic::new(label, self.nodes.clone(), head, partitions)));
    }
}

/// The cursor is past the last field.
fn decode_topics(
    body: &[u8],
    api_version: i16,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<(Cluster, Cursor<'_>), Error> {
    let (head, mut decoder) = ResponseDecoder::open(body, api_version, &Arc::default())?;
    let mut cluster = Cluster::with_nodes(head.nodes);
    cluster.id = head.cluster_id.map(Arc::from);
    cluster.controller = head.controller;
    while let Some(mut topic) = decoder.next_topic()? {
        let partitions = decoder.read_partitions(&mut topic)?;
        let Some(name) = topic.name.filter(|name| is_wanted(name)) else { continue };
        if cluster.topics.by_name(name).is_some() {
            return Err(decoder.duplicate(&topic));
        }
        cluster.push_topic(name, topic.head, partitions);
    }
    decoder.finish()?;
    Ok((cluster, decoder.cursor))
}
