//! The broker's metadata cache. It has a binary of its own for the counting allocator.

#[path = "../support/mod.rs"]
mod support;
#[path = "../support/updates.rs"]
mod updates;

mod answering;
mod applying;
mod bad_bytes;
mod histories;
mod peer;
mod readers;

#[global_allocator]
static ALLOCATOR: support::counting::Counting = support::counting::Counting;
