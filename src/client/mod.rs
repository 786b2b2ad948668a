//! The client side. Each module uses only those above it, and none uses the broker side.

#![cfg_attr(
    any(loom, not(all(feature = "consumer", feature = "producer"))),
    allow(dead_code, unused_imports, reason = "each feature uses a part of the engine")
)]

mod stats;

// tokio doesn't build under loom, whose models run the engine without a thread or a socket.
#[cfg(not(loom))]
pub(crate) mod net;

pub(crate) mod engine;

mod query;

mod asking;

#[cfg(feature = "consumer")]
mod offset_lookup;

#[cfg(not(loom))]
mod handle;

#[cfg(any(feature = "consumer", feature = "producer"))]
mod group_offsets;

#[cfg(feature = "producer")]
pub(crate) mod producer;

#[cfg(feature = "consumer")]
pub(crate) mod consumer;

#[cfg(any(feature = "consumer", feature = "producer"))]
pub use group_offsets::GroupOffsets;
#[cfg(not(loom))]
pub use handle::Client;
pub use query::{Query, QueryResponse};
pub use stats::{BrokerStats, Distribution};
