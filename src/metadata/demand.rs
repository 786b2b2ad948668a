//! How any thread tells the driver that something is wanted, without the writers' mutex.

use std::task::Waker;

use crate::sync::Mutex;
use crate::sync::atomic::{AtomicU32, AtomicU64, Ordering};

/// A set of reasons to poll.
#[derive(Clone, Copy)]
pub(super) struct Want(u32);

impl Want {
    /// Something changed that the driver will find by itself, such as a new topic.
    pub(super) const POLL: Self = Self(1);
    pub(super) const REQUESTED: Self = Self(1 << 1);
    pub(super) const STALE_ROUTE: Self = Self(1 << 2);
    pub(super) const WAITER: Self = Self(1 << 3);
    pub(super) const DISCONNECT: Self = Self(1 << 4);
    pub(super) const REBOOTSTRAP: Self = Self(1 << 5);

    pub(super) fn includes(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

pub(super) struct Demand {
    wants: AtomicU32,
    /// Counts calls of `refresh`. A full fetch serves those that came before it began.
    tickets: AtomicU64,
    /// The newest fetch that was dropped unanswered.
    abandoned: AtomicU64,
    waker: Mutex<Option<Waker>>,
}

impl Demand {
    pub(super) fn new() -> Self {
        Self {
            wants: AtomicU32::new(0),
            tickets: AtomicU64::new(0),
            abandoned: AtomicU64::new(0),
            waker: Mutex::new(None),
        }
    }

    pub(super) fn set_waker(&self, waker: Waker) {
        let _previous = self.waker.lock().replace(waker.clone());
        // Whatever was raised before now woke nobody, or the previous waker.
        waker.wake();
    }

    /// Only the first call after a `take` wakes the driver.
    pub(super) fn raise(&self, want: Want) {
        // Release: pairs with `take`, so the driver sees the ticket or fetch id that was stored before.
        if self.wants.fetch_or(want.0, Ordering::Release) == 0 {
            let waker = self.waker.lock().clone();
            if let Some(waker) = waker {
                waker.wake();
            }
        }
    }

    pub(super) fn take(&self) -> Want {
        // Acquire: pairs with `raise`.
        Want(self.wants.swap(0, Ordering::Acquire))
    }

    pub(super) fn request_refresh(&self) -> u64 {
        // Relaxed: `raise` publishes it, and the registry's lock orders the topics tracked before it.
        let ticket = self.tickets.fetch_add(1, Ordering::Relaxed) + 1;
        self.raise(Want::REQUESTED);
        ticket
    }

    pub(super) fn last_ticket(&self) -> u64 {
        // Relaxed: after `take`, a ticket that this misses has its want still raised.
        self.tickets.load(Ordering::Relaxed)
    }

    pub(super) fn abandon(&self, fetch_id: u64) {
        // Relaxed: `raise` publishes it.
        self.abandoned.fetch_max(fetch_id, Ordering::Relaxed);
        self.raise(Want::POLL);
    }

    pub(super) fn is_abandoned(&self, fetch_id: u64) -> bool {
        // Relaxed: after `take`, an id that this misses has its want still raised.
        self.abandoned.load(Ordering::Relaxed) == fetch_id
    }
}
