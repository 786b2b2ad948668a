//! Sockets to brokers: dialling, TLS, the handshake and SASL.

mod connection;
mod connector;
mod dial;
mod greeting;
#[cfg(feature = "sasl")]
mod sasl;
mod socket;
#[cfg(feature = "tls")]
mod tls;

pub(crate) use connection::{Connection, Progress};
pub(crate) use connector::{Connector, Opened};
pub(crate) use dial::{SystemResolver, dial};
#[cfg(all(fuzzing, feature = "sasl"))]
pub use sasl::fuzz::fuzz_sasl;
