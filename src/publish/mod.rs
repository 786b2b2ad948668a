//! Publishing values to readers that never wait, and freeing them where no reader pays for it.
//!
//! One writer at a time works in this order: any [`Cell::store`]s, then [`Published::announce`],
//! then [`Published::replace`], then [`Signal::notify`]. Its `unsafe` is in `cell`, `shares`, `ticks` and `warm`.

#[expect(unsafe_code, reason = "a cell lends out a pointer under an epoch guard")]
mod cell;
mod epoch;
#[cfg(feature = "client")]
mod reply;
#[cfg(any(feature = "consumer", all(test, loom)))]
#[expect(unsafe_code, reason = "it counts references itself")]
mod shares;
mod signal;
mod snapshot;
#[cfg(feature = "producer")]
#[cfg_attr(target_arch = "x86_64", expect(unsafe_code, reason = "intrinsics"))]
pub(crate) mod ticks;
#[cfg_attr(target_arch = "x86_64", expect(unsafe_code, reason = "an intrinsic"))]
pub(crate) mod warm;
pub(crate) mod yielding;

pub(crate) use cell::{Cell, RetiredCells};
#[cfg(all(test, loom))]
pub(crate) use epoch::{Groups, pin};
#[cfg(feature = "client")]
pub(crate) use reply::{Awaited, Reply, reply};
#[cfg(any(feature = "consumer", all(test, loom)))]
pub(crate) use shares::Issuer;
#[cfg(feature = "consumer")]
pub(crate) use shares::Share;
pub(crate) use signal::Signal;
pub(crate) use snapshot::{Cached, Published, RetiredSnapshots, Versioned};
