//! What kmeta allocates, frees and leaves running. It has a binary of its own for the counting allocator.

#[path = "../support/mod.rs"]
mod support;

mod bad_bytes;
mod lookups;
mod memory;
#[cfg(all(feature = "client", target_os = "linux"))]
mod threads;

#[global_allocator]
static ALLOCATOR: support::counting::Counting = support::counting::Counting;
