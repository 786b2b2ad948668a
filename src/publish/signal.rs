//! Waiting until a condition holds, for threads and tasks alike. Only here and in `yielding` does the
//! core read a clock.

use std::future::{Future, poll_fn};
use std::pin::Pin;
use std::task::Poll;
use std::time::{Duration, Instant};

use event_listener::{Event, Listener};
use futures_timer::Delay;

use super::yielding::poll_proceed;
use crate::time::FAR_FUTURE;

pub(crate) struct Signal(Event);

impl Signal {
    pub(crate) fn new() -> Self {
        Self(Event::new())
    }

    /// Makes every waiter check again. Call it after the change. It takes the waiters' lock.
    pub(crate) fn notify(&self) {
        self.0.notify(usize::MAX);
    }

    /// For a hand-written future, which must check after this.
    #[cfg(feature = "consumer")]
    pub(crate) fn listen(&self) -> event_listener::EventListener {
        self.0.listen()
    }

    /// Blocks until `check` gives a value; `None` after `timeout`.
    pub(crate) fn wait<T>(&self, timeout: Duration, mut check: impl FnMut() -> Option<T>) -> Option<T> {
        if let Some(value) = check() {
            return Some(value);
        }
        let deadline = deadline(timeout);
        loop {
            // Listening comes before checking, so a change after the check still wakes us.
            let listener = self.0.listen();
            let found = check();
            if found.is_some() || has_passed(deadline) {
                return found;
            }
            match deadline {
                Some(deadline) => drop(listener.wait_deadline(deadline)),
                None => listener.wait(),
            }
        }
    }

    /// As [`wait`](Self::wait), on any executor: the timer runs on a thread of its own.
    pub(crate) async fn wait_async<T>(
        &self,
        timeout: Duration,
        mut check: impl FnMut() -> Option<T>,
    ) -> Option<T> {
        poll_fn(poll_proceed).await;
        if let Some(value) = check() {
            return Some(value);
        }
        let deadline = deadline(timeout);
        let mut timer = deadline.map(|_| Delay::new(timeout));
        let mut timer_fired = false;
        loop {
            let mut listener = self.0.listen();
            let found = check();
            if found.is_some() || timer_fired || has_passed(deadline) {
                return found;
            }
            timer_fired = poll_fn(|context| {
                if timer.as_mut().is_some_and(|timer| Pin::new(timer).poll(context).is_ready()) {
                    return Poll::Ready(true);
                }
                Pin::new(&mut listener).poll(context).map(|()| false)
            })
            .await;
        }
    }
}

/// A timeout of decades is no timeout.
fn deadline(timeout: Duration) -> Option<Instant> {
    (timeout <= FAR_FUTURE).then(|| Instant::now().checked_add(timeout)).flatten()
}

fn has_passed(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| Instant::now() >= deadline)
}
