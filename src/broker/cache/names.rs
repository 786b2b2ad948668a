//! The topics that Kafka keeps for itself.

pub(crate) const OFFSETS_TOPIC: &str = "__consumer_offsets";

pub(super) fn is_internal(name: &str) -> bool {
    [OFFSETS_TOPIC, "__transaction_state", "__share_group_state"].contains(&name)
}
