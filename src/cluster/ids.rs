//! The identifiers of a snapshot.

use std::fmt;

use base64::{display::Base64Display, engine::general_purpose::URL_SAFE_NO_PAD};

/// A broker's id. Seeds, whose real ids aren't known, get negative ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(i32);

impl NodeId {
    /// Wraps an id from the wire.
    #[inline]
    pub const fn new(id: i32) -> Self {
        Self(id)
    }

    /// The id as it is on the wire.
    #[inline]
    pub const fn get(self) -> i32 {
        self.0
    }

    /// Reads a field in which a negative id means "nobody".
    #[inline]
    pub(crate) fn unless_negative(id: i32) -> Option<Self> {
        (id >= 0).then_some(Self(id))
    }
}

impl From<i32> for NodeId {
    fn from(id: i32) -> Self {
        Self(id)
    }
}

impl From<NodeId> for i32 {
    fn from(id: NodeId) -> Self {
        id.0
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A topic's id, which changes when the topic is deleted and created again.
/// It prints as Kafka's tools print it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TopicId([u8; 16]);

impl TopicId {
    /// Wraps an id from the wire. All zeros is Kafka's "unknown", and gives `None`.
    #[inline]
    pub fn from_bytes(bytes: [u8; 16]) -> Option<Self> {
        (bytes != [0; 16]).then_some(Self(bytes))
    }

    /// The id as it is on the wire.
    #[inline]
    pub const fn to_bytes(self) -> [u8; 16] {
        self.0
    }

    /// Reads what `Display` writes.
    #[cfg(feature = "controller")]
    pub(crate) fn parse(text: &str) -> Option<Self> {
        Self::from_bytes(base64::Engine::decode(&URL_SAFE_NO_PAD, text).ok()?.try_into().ok()?)
    }
}

impl fmt::Display for TopicId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Base64Display::new(&self.0, &URL_SAFE_NO_PAD).fmt(f)
    }
}

impl fmt::Debug for TopicId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TopicId({self})")
    }
}

/// Orders the snapshots of one [`Metadata`](crate::Metadata): each is one above the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version(u64);

impl Version {
    pub(crate) const FIRST: Self = Self(1);

    /// The version as a number. The first snapshot has 1.
    #[inline]
    pub const fn get(self) -> u64 {
        self.0
    }

    pub(crate) const fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
