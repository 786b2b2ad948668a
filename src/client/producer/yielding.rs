//! Lets an async send yield before it takes its record, without being overtaken by sends that are joined with it.
//!
//! The send that yields opens a line. Until one in that line is polled again, each send on the thread joins it.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use crate::publish::yielding::is_due;
use crate::sync::Mutex;

#[derive(Default)]
struct Line {
    tickets: BTreeSet<u64>,
    is_closed: bool,
}

thread_local! {
    static OPEN_LINE: RefCell<Option<Arc<Mutex<Line>>>> = const { RefCell::new(None) };
}

/// A place in a line. Dropping it leaves the line.
pub(super) struct Turn {
    line: Arc<Mutex<Line>>,
    ticket: u64,
}

impl Turn {
    /// `None` if the send may go on at once.
    #[inline]
    pub(super) fn take() -> Option<Self> {
        let take = |open: &RefCell<Option<Arc<Mutex<Line>>>>| {
            let mut open = open.borrow_mut();
            open.take_if(|line| line.lock().is_closed);
            (open.is_some() || is_due()).then(|| Self::join(open.get_or_insert_default().clone()))
        };
        // A thread that is ending has no executor to give way to.
        OPEN_LINE.try_with(take).ok().flatten()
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
            if std::mem::replace(&mut has_yielded, true) {
                let mut line = self.line.lock();
                line.is_closed = true;
                let first = line.tickets.first().copied();
                if first == Some(self.ticket) || std::mem::replace(&mut first_before, first) == first {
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
