//! Kafka's rules for the names of topics.

const MAX_LEN: usize = 249;

/// A legal name is also safe as part of a file name or of a path in a store.
pub(crate) fn check_name(name: &str) -> Result<(), &'static str> {
    match name {
        "" => Err("is empty"),
        "." | ".." => Err("is only dots"),
        _ if name.len() > MAX_LEN => Err("is longer than 249 characters"),
        _ if name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte)) => Ok(()),
        _ => Err("has characters other than ASCII letters, digits, '.', '_' and '-'"),
    }
}

/// Whether Kafka keeps the topic for itself.
#[cfg(any(feature = "broker", feature = "kraft"))]
pub(crate) fn is_internal(name: &str) -> bool {
    ["__consumer_offsets", "__transaction_state", "__share_group_state"].contains(&name)
}
