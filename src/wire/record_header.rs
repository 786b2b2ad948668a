//! A record's header, as the producer takes it and the consumer gives it.

use std::borrow::Cow;
use std::fmt;

/// A key and a value that travel beside a record's own. One that was consumed can be sent on as it is.
///
/// ```
/// use kmeta::Header;
///
/// let trace = Header::new("trace", "4bf92f35");
/// assert_eq!(trace.key(), "trace");
/// assert_eq!(trace.value(), Some(&b"4bf92f35"[..]));
/// assert_eq!(Header::null("retried").value(), None);
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Header<'a> {
    pub(crate) key: &'a [u8],
    pub(crate) value: Option<&'a [u8]>,
}

impl<'a> Header<'a> {
    /// A header with a value.
    pub fn new(key: &'a str, value: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { key: key.as_bytes(), value: Some(value.as_ref()) }
    }

    /// A header whose value is null.
    pub fn null(key: &'a str) -> Self {
        Self { key: key.as_bytes(), value: None }
    }

    /// A header of any bytes, as [`raw_key`](Self::raw_key) and [`value`](Self::value) give them.
    pub fn raw(key: &'a [u8], value: Option<&'a [u8]>) -> Self {
        Self { key, value }
    }

    /// The key. No broker checks that it is UTF-8; as in Java, bytes that aren't read as U+FFFD.
    pub fn key(&self) -> Cow<'a, str> {
        String::from_utf8_lossy(self.key)
    }

    /// The key exactly as it was written.
    pub fn raw_key(&self) -> &'a [u8] {
        self.key
    }

    /// The value, unless it is null.
    pub fn value(&self) -> Option<&'a [u8]> {
        self.value
    }
}

impl fmt::Debug for Header<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Header").field("key", &self.key()).field("value", &self.value).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::Header;

    #[test]
    fn a_key_that_is_not_utf8_can_be_read_and_keeps_its_bytes() {
        let header = Header { key: b"a\xff", value: None };
        assert_eq!((&*header.key(), header.raw_key()), ("a\u{fffd}", &b"a\xff"[..]));
    }
}
