//! Metadata requests (key 3), v0-13.

use std::ops::RangeInclusive;

use bytes::BufMut;

use super::request::RequestHeader;
use super::writer::Writer;
use crate::{Error, ErrorKind};

pub(super) const API_KEY: i16 = 3;
pub(crate) const FIRST_FLEXIBLE_VERSION: i16 = 9;
pub(super) const VERSIONS: RangeInclusive<i16> = 0..=13;
/// Before v4, a request can't forbid creating the topics that it names.
pub(super) const NON_CREATING_VERSIONS: RangeInclusive<i16> = 4..=13;

pub(crate) fn check_version(version: i16) -> Result<(), Error> {
    if VERSIONS.contains(&version) {
        return Ok(());
    }
    let message = format!("Metadata v{version} is unknown; kmeta speaks v0 to v{}", VERSIONS.end());
    Err(Error::new(ErrorKind::UnsupportedVersion, message))
}

/// Refuses the names that would spoil a whole request. The broker judges the others one by one.
pub(crate) fn check_topic_name(name: &str) -> Result<(), Error> {
    if name.len() > i16::MAX as usize {
        return Err(Error::invalid_input(format!(
            "a topic name of {} bytes is over the limit of 32767",
            name.len()
        )));
    }
    Ok(())
}

/// Whether this version can ask for just `count` topics, and create none. If not, ask for all, which never creates one.
pub(crate) fn can_look_at(count: usize, version: i16) -> bool {
    NON_CREATING_VERSIONS.contains(&version) || (count == 0 && version > 0)
}

/// A framed request for `topics`, or with `None` for all. The names must have been checked.
pub(crate) fn encode<'a>(
    header: RequestHeader<'_>,
    topics: Option<impl ExactSizeIterator<Item = &'a str>>,
    create: bool,
) -> Result<Vec<u8>, Error> {
    let version = header.version;
    check_version(version)?;
    let count = topics.as_ref().map(ExactSizeIterator::len);
    let inexpressible = match count {
        Some(0) if version == 0 => Some("ask for no topics"),
        Some(1..) if version < 4 && !create => Some("name topics without creating them"),
        _ => None,
    };
    if let Some(what) = inexpressible {
        return Err(Error::new(ErrorKind::UnsupportedVersion, format!("Metadata v{version} can't {what}")));
    }

    let mut writer = Writer::request(API_KEY, header, version >= FIRST_FLEXIBLE_VERSION);
    // In v0 the empty list means all topics.
    writer.count(count.or((version == 0).then_some(0)));
    for name in topics.into_iter().flatten() {
        if version >= 10 {
            writer.bytes.put_slice(&[0; 16]);
        }
        writer.string(Some(name));
        writer.no_tags();
    }
    if version >= 4 {
        writer.bytes.put_u8((create && count.is_some()).into());
    }
    let authorized_operations_flags = match version {
        ..8 => 0,
        8..=10 => 2,
        11.. => 1,
    };
    writer.bytes.put_bytes(0, authorized_operations_flags);
    Ok(writer.finish())
}
