//! Publishing values to readers that never wait, and freeing them where no reader pays for it.
//!
//! One writer at a time works in this order: [`Published::announce`], then any [`Cell::store`]s,
//! then [`Published::replace`], then [`Signal::notify`]. All of the crate's `unsafe` is in `cell` and `warm`.

#[expect(unsafe_code, reason = "a cell lends out a pointer under an epoch guard")]
mod cell;
#[cfg(feature = "client")]
mod reply;
mod signal;
mod snapshot;
#[cfg(any(feature = "producer", all(test, loom)))]
#[allow(unsafe_code, reason = "an intrinsic")]
pub(crate) mod warm;

#[cfg(all(test, loom))]
pub(crate) use cell::pin;
pub(crate) use cell::{Cell, RetiredCells};
#[cfg(feature = "client")]
pub(crate) use reply::{Awaited, Reply, reply};
pub(crate) use signal::Signal;
pub(crate) use snapshot::{Cached, Published, RetiredSnapshots, Versioned};
