//! The senders that wait for room. The first is served first, and only one who is served is woken.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::task::{Poll, Waker};
use std::time::Instant;

use super::budget::{Budget, State};
use crate::sync::Arc;

struct Waiter {
    /// The least that will do, and the most that it can use.
    bytes: RangeInclusive<usize>,
    waker: Waker,
}

/// A waiter's deadline, and a number that rises. All may wait equally long, so this is the order in which their sends began.
type Ticket = (Instant, u64);

#[derive(Default)]
pub(super) struct Line {
    waiting: BTreeMap<Ticket, Waiter>,
    /// The bytes of each who has been woken and hasn't looked yet.
    served: BTreeMap<Ticket, usize>,
    last_number: u64,
    is_closed: bool,
}

impl Line {
    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }
}

impl State {
    /// Sets room aside for as many as it will do for, and gives up those whose deadline is `now` or before.
    fn serve(&mut self, limit: usize, now: Option<Instant>) -> Vec<Waker> {
        let mut woken = Vec::new();
        loop {
            let free = self.free(limit);
            let Some(first) = self.line.waiting.first_entry() else { return woken };
            let bytes = &first.get().bytes;
            if free >= *bytes.start() {
                let bytes = free.min(*bytes.end());
                self.granted += bytes;
                self.line.served.insert(*first.key(), bytes);
            } else if Some(first.key().0) > now && !self.line.is_closed {
                return woken;
            }
            woken.push(first.remove().waker);
        }
    }
}

impl Budget {
    /// Serves the line after `change`. Wakers run with no lock held.
    fn change_and_serve<T>(&self, now: Option<Instant>, change: impl FnOnce(&mut State) -> T) -> T {
        let (outcome, woken) = self.change(|state| (change(state), state.serve(self.limit, now)));
        woken.into_iter().for_each(Waker::wake);
        outcome
    }

    /// For the I/O thread, which also keeps the waiters' deadlines. It gives the next of those.
    pub(crate) fn serve(&self, now: Instant) -> Option<Instant> {
        let (woken, deadline) = self.change(|state| {
            let woken = state.serve(self.limit, Some(now));
            (woken, state.line.waiting.first_key_value().map(|((deadline, _), _)| *deadline))
        });
        woken.into_iter().for_each(Waker::wake);
        deadline
    }

    /// Nobody waits from now on.
    pub(crate) fn close(&self) {
        self.change_and_serve(None, |state| state.line.is_closed = true);
    }
}

/// A sender's place in the line. Dropping it passes on whatever was set aside for it.
pub(crate) struct Place<'a> {
    budget: &'a Arc<Budget>,
    ticket: Option<Ticket>,
}

impl<'a> Place<'a> {
    /// Also gives whether it is first. The I/O thread must then be told.
    pub(crate) fn join(
        budget: &'a Arc<Budget>,
        bytes: RangeInclusive<usize>,
        deadline: Instant,
        waker: &Waker,
    ) -> (Self, bool) {
        let bytes = budget.limit.min(*bytes.start())..=*bytes.end();
        let waiter = Waiter { bytes, waker: waker.clone() };
        budget.change_and_serve(None, |State { line, .. }| {
            line.last_number += 1;
            let ticket = (deadline, line.last_number);
            let is_first = line.waiting.range(..ticket).next().is_none();
            line.waiting.insert(ticket, waiter);
            (Self { budget, ticket: Some(ticket) }, is_first)
        })
    }

    /// `None` if its time is up, or the producer is closed.
    pub(crate) fn poll(&mut self, waker: &Waker) -> Poll<Option<Grant>> {
        let Some(ticket) = self.ticket else { return Poll::Ready(None) };
        let mut waker = waker.clone();
        let served = self.budget.change(|State { line, .. }| match line.waiting.get_mut(&ticket) {
            Some(waiter) => {
                std::mem::swap(&mut waiter.waker, &mut waker);
                Poll::Pending
            }
            None => Poll::Ready(line.served.remove(&ticket)),
        });
        self.ticket.take_if(|_| served.is_ready());
        served.map(|bytes| Some(Grant { budget: self.budget.clone(), bytes: bytes? }))
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            self.budget.change_and_serve(None, |state| {
                state.granted -= state.line.served.remove(&ticket).unwrap_or(0);
                state.line.waiting.remove(&ticket)
            });
        }
    }
}

/// Room that is set aside for one sender. What it doesn't use goes to the next.
pub(crate) struct Grant {
    budget: Arc<Budget>,
    pub(super) bytes: usize,
}

impl Drop for Grant {
    fn drop(&mut self) {
        self.budget.change_and_serve(None, |state| state.granted -= self.bytes);
    }
}
