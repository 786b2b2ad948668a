//! The client side. Each module uses only those above it, and none uses the broker side.

pub(crate) mod net;

mod query;

mod engine;

mod handle;

#[cfg(feature = "producer")]
pub(crate) mod producer;

#[cfg(feature = "consumer")]
pub(crate) mod consumer;

pub use handle::Client;
pub use query::{Query, QueryResponse};
