//! Checks what a call is given, before anything is sent.

use std::collections::BTreeMap;
use std::fmt::Debug;

use crate::client::leaders::ByPartition;
use crate::client::partitions::checked_keys;
use crate::{Error, Position, TopicPartition};

/// The protocol has no room for a longer string.
const MAX_TEXT_BYTES: usize = i16::MAX as usize;

pub(super) fn check_text(text: &str) -> Result<(), Error> {
    if text.len() <= MAX_TEXT_BYTES {
        return Ok(());
    }
    let start: String = text.chars().take(20).collect();
    Err(Error::invalid_input(format!(
        "{start:?}… has {} bytes, over the limit of {MAX_TEXT_BYTES}",
        text.len()
    )))
}

/// A key may come again only with the same value.
pub(super) fn distinct<K: Ord + Debug, V: PartialEq>(
    items: impl IntoIterator<Item = (K, V)>,
) -> Result<BTreeMap<K, V>, Error> {
    let mut all = BTreeMap::new();
    for (key, value) in items {
        if all.get(&key).is_some_and(|earlier| *earlier != value) {
            return Err(Error::invalid_input(format!("{key:?} is named twice, in different ways")));
        }
        all.insert(key, value);
    }
    Ok(all)
}

pub(super) fn by_name<V: PartialEq>(
    items: impl IntoIterator<Item = (impl Into<String>, V)>,
) -> Result<BTreeMap<String, V>, Error> {
    let all = distinct(items.into_iter().map(|(name, value)| (name.into(), value)))?;
    all.keys().try_for_each(|name| check_text(name)).map(|()| all)
}

pub(super) fn names(
    names: impl IntoIterator<Item = impl Into<String>>,
) -> Result<BTreeMap<String, ()>, Error> {
    by_name(names.into_iter().map(|name| (name, ())))
}

pub(super) fn by_partition<V: PartialEq>(
    items: impl IntoIterator<Item = (impl Into<TopicPartition>, V)>,
) -> Result<ByPartition<V>, Error> {
    let all = distinct(items.into_iter().map(|(key, value)| (key.into(), value)))?;
    checked_keys(all.keys()).map(|_| all)
}

pub(super) fn partitions(
    keys: impl IntoIterator<Item = impl Into<TopicPartition>>,
) -> Result<ByPartition<()>, Error> {
    by_partition(keys.into_iter().map(|key| (key, ())))
}

/// On the wire, a negative number would stand for the end or the beginning.
pub(super) fn positions(
    items: impl IntoIterator<Item = (impl Into<TopicPartition>, Position)>,
) -> Result<ByPartition<Position>, Error> {
    let all = by_partition(items)?;
    match all
        .iter()
        .find(|(_, position)| matches!(position, Position::Offset(..0) | Position::Timestamp(..0)))
    {
        Some((key, position)) => Err(Error::invalid_input(format!("{position:?} for {key} is negative"))),
        None => Ok(all),
    }
}

pub(super) fn group_id(group: &str) -> Result<String, Error> {
    check_text(group).map(|()| group.to_owned())
}
