//! Lets a loop of async sends yield before it takes a record, without changing the order of sends that are joined.
//!
//! A send yields only if the one before it had the same waker. Combinators that give each future a waker of its own
//! may poll the rest much later, or on another thread, so their sends never yield. Those that share one waker poll
//! all their futures at once: the send that yields opens a line, and the rest of that poll get in behind it.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::future::poll_fn;
use std::mem;
use std::sync::Arc;
use std::task::{Poll, Waker};

use crate::publish::yielding::is_due;
use crate::sync::Mutex;

#[derive(Default)]
struct Line {
    tickets: BTreeSet<u64>,
    /// Set when the poll that opened it is over.
    is_closed: bool,
}

/// The task whose next send is to yield. Holding its waker keeps a later task from getting the same address.
type Due = (Waker, Arc<Mutex<Line>>);

thread_local! {
    static DUE: RefCell<Option<Due>> = const { RefCell::new(None) };
}

/// A place in a line. Dropping it leaves the line.
pub(super) struct Turn {
    line: Arc<Mutex<Line>>,
    ticket: u64,
}

impl Turn {
    /// `None` if the send may go on at once.
    #[inline]
    pub(super) fn take(waker: &Waker) -> Option<Self> {
        let take = |due: &RefCell<Option<Due>>| {
            // Taken out, since dropping a waker can run any code.
            let last = due.take().filter(|(of, line)| of.data() == waker.data() && !line.lock().is_closed);
            let turn = last.as_ref().map(|(_, line)| Self::join(line.clone()));
            due.replace(last.or_else(|| is_due().then(|| (waker.clone(), Arc::default()))));
            turn
        };
        // A thread that is ending has no executor to give way to.
        DUE.try_with(take).ok().flatten()
    }

    #[cold]
    fn join(line: Arc<Mutex<Line>>) -> Self {
        let mut locked = line.lock();
        let ticket = locked.tickets.last().map_or(0, |last| last + 1);
        locked.tickets.insert(ticket);
        drop(locked);
        Self { line, ticket }
    }

    /// Yields until it is first, or the first has stayed the same for a whole round: that one's owner may have put it aside.
    pub(super) async fn wait(self) {
        let mut has_yielded = false;
        let mut first_before = None;
        poll_fn(|context| {
            if mem::replace(&mut has_yielded, true) {
                let mut line = self.line.lock();
                line.is_closed = true;
                let first = line.tickets.first().copied();
                if first == Some(self.ticket) || mem::replace(&mut first_before, first) == first {
                    return Poll::Ready(());
                }
            }
            context.waker().wake_by_ref();
            Poll::Pending
        })
        .await
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut line = self.line.lock();
        line.tickets.remove(&self.ticket);
        line.is_closed |= line.tickets.is_empty();
    }
}
