//! The client side. Each module uses only those above it, and none uses the broker side.

#![cfg_attr(
    any(loom, not(all(feature = "admin", feature = "consumer", feature = "producer"))),
    allow(dead_code, unused_imports, reason = "each feature uses a part of the engine")
)]

mod stats;

// tokio doesn't build under loom, whose models run the engine without a thread or a socket.
#[cfg(not(loom))]
pub(crate) mod net;

pub(crate) mod engine;

mod query;

mod asking;

#[cfg(any(feature = "admin", feature = "consumer"))]
mod partitions;

#[cfg(any(feature = "admin", feature = "consumer"))]
mod leaders;

#[cfg(any(feature = "admin", feature = "consumer"))]
mod committed;

#[cfg(not(loom))]
mod handle;

#[cfg(any(feature = "consumer", feature = "producer"))]
mod group_offsets;

#[cfg(feature = "producer")]
pub(crate) mod producer;

#[cfg(feature = "consumer")]
pub(crate) mod consumer;

#[cfg(all(feature = "admin", not(loom)))]
pub mod admin;

#[cfg(all(feature = "kraft", not(loom)))]
pub(crate) mod quorum;

#[cfg(any(feature = "consumer", feature = "producer"))]
pub use group_offsets::GroupOffsets;
#[cfg(not(loom))]
pub use handle::Client;
#[cfg(any(feature = "admin", feature = "consumer"))]
pub use partitions::Position;
pub use query::{Query, QueryResponse};
pub use stats::{BrokerStats, Distribution};
