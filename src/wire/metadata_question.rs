//! Reads a Metadata request, v0-13, as a broker does.

use super::cursor::{Cursor, Fault};
use super::metadata_request::{FIRST_FLEXIBLE_VERSION, check_version};
use crate::{Error, TopicId};

/// The most topics that one request may name.
const MAX_TOPICS: usize = 1 << 20;

/// The lists are sorted, without repeats.
pub(crate) enum Wanted<'a> {
    All,
    Names(Vec<&'a str>),
    Ids(Vec<TopicId>),
}

impl Wanted<'_> {
    /// `None` for all.
    pub(crate) fn count(&self) -> Option<usize> {
        match self {
            Self::All => None,
            Self::Names(names) => Some(names.len()),
            Self::Ids(ids) => Some(ids.len()),
        }
    }
}

pub(crate) struct Question<'a> {
    pub(crate) version: i16,
    pub(crate) wanted: Wanted<'a>,
    #[cfg_attr(not(feature = "broker"), expect(dead_code, reason = "only a broker creates topics"))]
    pub(crate) may_create: bool,
    pub(super) cluster_operations: bool,
    pub(crate) topic_operations: bool,
}

impl<'a> Question<'a> {
    /// One that creates no topic, and asks for no authorized operations.
    pub(super) fn new(wanted: Wanted<'a>, version: i16) -> Self {
        Self { version, wanted, may_create: false, cluster_operations: false, topic_operations: false }
    }

    /// For these topics or all, creating none.
    #[cfg(feature = "zookeeper")]
    pub(crate) fn about(topics: Option<&'a [String]>, version: i16) -> Self {
        let wanted = topics
            .map_or(Wanted::All, |names| Wanted::Names(distinct(names.iter().map(String::as_str).collect())));
        Self::new(wanted, version)
    }

    /// Bytes after the last field are passed over, as Kafka does: librdkafka sends some.
    pub(crate) fn decode(body: &'a [u8], version: i16) -> Result<Self, Error> {
        check_version(version)?;
        let read = |mut cursor: Cursor<'a>| {
            let question = Self {
                version,
                wanted: read_wanted(&mut cursor, version)?,
                may_create: version < 4 || cursor.bool("allow_auto_topic_creation")?,
                cluster_operations: (8..=10).contains(&version)
                    && cursor.bool("include_cluster_operations")?,
                topic_operations: version >= 8 && cursor.bool("include_topic_operations")?,
            };
            cursor.skip_tags("request tags").map(|()| question)
        };
        read(Cursor::new(body, version >= FIRST_FLEXIBLE_VERSION))
            .map_err(|fault: Fault| fault.within(format_args!("Metadata v{version} request")))
    }
}

fn read_wanted<'a>(cursor: &mut Cursor<'a>, version: i16) -> Result<Wanted<'a>, Fault> {
    let count = match cursor.nullable_count("topics", 2)? {
        None => return Ok(Wanted::All),
        Some(0) if version == 0 => return Ok(Wanted::All),
        Some(count @ ..=MAX_TOPICS) => count,
        Some(count) => {
            return Err(Fault::new(
                "topics",
                0,
                format_args!("has {count} entries; the limit is {MAX_TOPICS}"),
            ));
        }
    };
    let (mut names, mut ids, mut blank) = (Vec::new(), Vec::new(), None);
    for _ in 0..count {
        let offset = cursor.offset();
        let id = if version >= 10 { TopicId::from_bytes(cursor.array("topic_id")?) } else { None };
        let name = cursor.nullable_string("name")?;
        cursor.skip_tags("topic tags")?;
        match (id, name) {
            (None, Some(name)) => names.push(name),
            (Some(id), _) if version >= 12 => ids.push(id),
            (Some(_), _) => return Err(Fault::new("topic_id", offset, format_args!("needs v12"))),
            (None, None) => blank = blank.or(Some(offset)),
        }
    }
    match blank {
        _ if !ids.is_empty() => Ok(Wanted::Ids(distinct(ids))),
        None => Ok(Wanted::Names(distinct(names))),
        Some(offset) => Err(Fault::new("name", offset, format_args!("is null, and so is the id"))),
    }
}

fn distinct<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort_unstable();
    items.dedup();
    items
}
