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
