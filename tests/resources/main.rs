//! What kmeta allocates, frees and leaves running. It has a binary of its own for the counting allocator.

#[cfg(not(all(feature = "cli", feature = "metrics")))]
#[path = "../support/features_off.rs"]
mod features_off;
#[path = "../support/mod.rs"]
mod support;

mod bad_bytes;
mod lookups;
mod memory;
#[cfg(all(feature = "embedded", feature = "producer"))]
mod producing;
#[cfg(all(feature = "client", target_os = "linux"))]
mod threads;

/// For tests that start threads, since some count those of the whole process.
#[allow(dead_code, reason = "without features, no test starts any")]
fn alone() -> std::sync::MutexGuard<'static, ()> {
    static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
    TURN.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

#[global_allocator]
static ALLOCATOR: support::counting::Counting = support::counting::Counting;
