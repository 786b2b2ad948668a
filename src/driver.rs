//! What it takes to keep a [`Metadata`] fresh over your own sockets. With a `Client`, none of it is needed.
//!
//! | When | Call |
//! |---|---|
//! | the [waker](Metadata::set_waker) fires, or the last [`Step::Wait`] has passed | [`Metadata::poll`] |
//! | a connection opens | [`Metadata::handshake`], and cut its bytes with a [`FrameDecoder`] |
//! | a [`Fetch`] has its response | [`Metadata::update`] |
//! | it gets none | [`Metadata::failed_update`] |
//! | another connection breaks, or can't be made | [`Metadata::report_disconnect`] |
//! | a Produce response has an error | [`Metadata::report_error`], and [`Metadata::apply_leader_hints`] |
//!
//! The package's examples `own_socket` (an event loop) and `own_producer` (blocking sockets) are whole drivers.

#[cfg(doc)]
use crate::Metadata;
pub use crate::metadata::{Accepted, Fetch, LeaderHint, Step};
pub use crate::wire::{ApiVersions, FrameDecoder, Handshake};
