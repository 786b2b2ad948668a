//! The broker side. Each module uses only those above it, and none uses the client side.

pub mod cache;

#[cfg(feature = "controller")]
#[cfg_attr(
    not(feature = "embedded"),
    allow(dead_code, unused_imports, reason = "it serves the other features")
)]
pub(crate) mod controller;

#[cfg(feature = "embedded")]
pub(crate) mod log;

#[cfg(feature = "embedded")]
pub(crate) mod fetch_session;

#[cfg(feature = "embedded")]
pub(crate) mod coordinator;

#[cfg(feature = "controller")]
#[cfg_attr(
    not(feature = "embedded"),
    allow(dead_code, unused_imports, reason = "it serves the other features")
)]
mod server;

#[cfg(feature = "embedded")]
pub mod embedded;

#[cfg(feature = "zookeeper")]
pub mod zookeeper;
