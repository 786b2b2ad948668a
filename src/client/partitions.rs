//! A place in a partition, and the checks of a name that a caller gives.

use crate::cluster::check_name;
use crate::wire::metadata_request::check_topic_name;
use crate::{Error, ErrorCode, TopicPartition};

/// A place in a partition: where a consumer is to seek, or what an admin call is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Position {
    /// The oldest record that the log still has.
    Beginning,
    /// After the newest record.
    End,
    /// This offset. If the log lacks it, a consumer goes by `auto.offset.reset`.
    Offset(i64),
    /// The first record at or after this time, in milliseconds since 1970; or else the end.
    Timestamp(i64),
}

/// Brokers would only call such a topic unknown, and the consumer would wait for it for ever.
pub(super) fn check_legal(name: &str) -> Result<(), Error> {
    check_topic_name(name)?;
    check_name(name).map_err(|problem| {
        let advice = if name.starts_with('^') { "; patterns are for subscribe_pattern" } else { "" };
        Error::invalid_input(format!("the topic name {name:?} {problem}{advice}"))
            .with_code(Some(ErrorCode::INVALID_TOPIC_EXCEPTION))
    })
}

/// In order, and each once.
pub(super) fn checked_keys(
    partitions: impl IntoIterator<Item = impl Into<TopicPartition>>,
) -> Result<Vec<TopicPartition>, Error> {
    let mut keys: Vec<TopicPartition> = partitions.into_iter().map(Into::into).collect();
    keys.sort_unstable();
    keys.dedup();
    for key in &keys {
        check_legal(key.topic())?;
        if key.partition < 0 {
            return Err(Error::invalid_input(format!("{key} is negative")));
        }
    }
    Ok(keys)
}
