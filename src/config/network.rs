//! The types of the settings for sockets and for the handshake.

use super::value::{Value, Within, one_of};

/// In bytes. The system takes an `int`.
pub(crate) type BufferSize = Within<1, { i32::MAX }>;

/// Which of a host name's addresses may be dialled.
#[derive(Clone, Copy, Debug)]
pub(crate) enum AddressFamily {
    Any,
    V4,
    V6,
}

#[cfg(feature = "client")]
impl AddressFamily {
    pub(crate) fn includes(self, address: &std::net::SocketAddr) -> bool {
        match self {
            Self::Any => true,
            Self::V4 => address.is_ipv4(),
            Self::V6 => address.is_ipv6(),
        }
    }
}

impl Value for AddressFamily {
    fn parse(text: &str) -> Result<Self, String> {
        one_of(text, &[("any", Self::Any), ("v4", Self::V4), ("v6", Self::V6)])
    }
}

/// A name or version of the client's software (KIP-511).
#[derive(Clone, Debug)]
pub(crate) struct SoftwareLabel(pub(crate) String);

impl Value for SoftwareLabel {
    /// A broker refuses the connection unless the label has only letters and digits, with `-` and `.` between them.
    fn parse(text: &str) -> Result<Self, String> {
        let inner = text.trim_matches(|c: char| !c.is_ascii_alphanumeric());
        let label = inner.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
        if (1..=255).contains(&label.len()) {
            Ok(Self(label))
        } else {
            Err("expected up to 255 letters, digits, dots and dashes".into())
        }
    }
}
