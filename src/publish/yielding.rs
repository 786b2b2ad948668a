//! Makes a task yield now and then although it could go on. Otherwise a loop of calls that are always ready
//! would keep its executor from other tasks and from timers, such as a timeout around that loop.

use std::cell::Cell;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

/// Reading the clock costs as much as the fastest call.
const CALLS_BETWEEN_LOOKS: u32 = 32;
/// Yielding can cost a system call.
const LONGEST_RUN: Duration = Duration::from_micros(500);

thread_local! {
    static CALLS_LEFT: Cell<u32> = const { Cell::new(CALLS_BETWEEN_LOOKS) };
    static LAST_YIELD: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Call it before doing anything, so that dropping the future at this point loses nothing.
#[inline]
pub(crate) fn poll_proceed(context: &mut Context<'_>) -> Poll<()> {
    let calls_left = CALLS_LEFT.get().checked_sub(1);
    CALLS_LEFT.set(calls_left.unwrap_or(CALLS_BETWEEN_LOOKS));
    // A loom model must not depend on the time.
    if calls_left.is_some() || cfg!(loom) { Poll::Ready(()) } else { yield_if_due(context) }
}

#[cold]
fn yield_if_due(context: &mut Context<'_>) -> Poll<()> {
    let now = Instant::now();
    if LAST_YIELD.get().is_some_and(|last| now < last + LONGEST_RUN) {
        return Poll::Ready(());
    }
    LAST_YIELD.set(Some(now));
    context.waker().wake_by_ref();
    Poll::Pending
}
