//! Reads a group's committed offsets, from outside the group.

use super::engine::{Destination, Response, Script};
use super::leaders::ByPartition;
use crate::Error;
use crate::TopicPartition;
use crate::wire::messages::Outcome;
use crate::wire::messages::offsets::{GroupToFetch, OffsetFetchRequest, TopicPartitions};

/// Of these partitions, or of all. With `require_stable`, it waits for the transactions that would replace them.
pub(super) async fn committed(
    script: &Script,
    group: &str,
    keys: Option<&[TopicPartition]>,
    require_stable: bool,
) -> Result<ByPartition<i64>, Error> {
    let topics = keys.map(|keys| TopicPartitions::group(keys.iter().map(|key| (key.topic(), key.partition))));
    let wanted = GroupToFetch { group: group.to_owned(), topics, ..Default::default() };
    let request = OffsetFetchRequest { require_stable, ..OffsetFetchRequest::of(wanted) };
    let Response { body, broker, .. } =
        script.ask(request, Destination::GroupCoordinator(group.to_owned())).await?;
    if let Some(code) = body.first_error() {
        return Err(
            Error::from_broker(code, format!("reading offsets for group {group:?}: {code}")).at(&broker)
        );
    }
    let found = body.offsets().filter(|(_, it)| it.offset >= 0);
    Ok(found.map(|(topic, it)| (TopicPartition::new(topic, it.partition), it.offset)).collect())
}
