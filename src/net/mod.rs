//! Connections to brokers. Everything here runs on one thread, in a tokio `LocalSet`.

mod connection;
mod dial;

pub(crate) use connection::Connection;
pub(crate) use dial::{Dialer, SystemResolver};
