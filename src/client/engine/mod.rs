//! The I/O thread that keeps a `Metadata` fresh, and the connections that all requests go through.

mod asking;
#[cfg(any(feature = "consumer", feature = "producer"))]
mod companion;
mod context;
mod driver;
pub(super) mod io_thread;
mod link;
mod load;
#[cfg(any(feature = "consumer", feature = "producer"))]
mod missing;
mod pool;
#[cfg(any(feature = "consumer", feature = "producer"))]
mod requests;

pub(super) use asking::Job;
pub(super) use context::{Context, KeepOpen};
#[cfg(any(feature = "consumer", feature = "producer"))]
pub(super) use {
    companion::follow_hints, companion::start_with, context::Alarm, link::Link, missing::MissingTopics,
    pool::Pool, requests::ClientRequest,
};
