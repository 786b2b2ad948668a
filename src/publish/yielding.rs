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
    if !is_due() {
        return Poll::Ready(());
    }
    context.waker().wake_by_ref();
    Poll::Pending
}

/// Counts a call, and says whether it should yield.
#[inline]
pub(crate) fn is_due() -> bool {
    let calls_left = CALLS_LEFT.get().checked_sub(1);
    CALLS_LEFT.set(calls_left.unwrap_or(CALLS_BETWEEN_LOOKS));
    // A loom model must not depend on the time.
    calls_left.is_none() && !cfg!(loom) && has_run_long()
}

#[cold]
fn has_run_long() -> bool {
    let now = Instant::now();
    let is_long = LAST_YIELD.get().is_none_or(|last| now >= last + LONGEST_RUN);
    if is_long {
        LAST_YIELD.set(Some(now));
    }
    is_long
}
