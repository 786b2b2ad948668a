//! `buffer.memory`: what is in use, the chunks that are kept for reuse, and the senders that wait for room.

mod budget;
mod line;
mod pool;

pub(crate) use budget::{Budget, Charge, Claim};
pub(crate) use line::Place;
pub(crate) use pool::chunk_bytes;
