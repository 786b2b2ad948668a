//! Sockets to brokers: dialling, TLS, the handshake and SASL.

mod connection;
mod connector;
mod dial;
#[cfg(feature = "tls")]
mod files;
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
#[cfg(all(fuzzing, feature = "oidc"))]
pub use {sasl::fuzz::fuzz_token_response, tls::fuzz::fuzz_key_store};
