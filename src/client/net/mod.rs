//! Connections to brokers. Everything here runs on one thread, in a tokio `LocalSet`.

mod connection;
mod connector;
mod dial;
mod greeting;
#[cfg(feature = "sasl")]
mod sasl;
mod socket;
#[cfg(feature = "tls")]
mod tls;

pub(crate) use connection::Connection;
pub(crate) use connector::Connector;
pub(crate) use dial::{Dialer, SystemResolver};
#[cfg(all(fuzzing, feature = "sasl"))]
pub use sasl::fuzz::fuzz_sasl;
