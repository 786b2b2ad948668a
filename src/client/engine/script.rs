//! A call of several steps, written as an `async` function. The compiler makes the state machine.
//!
//! It is no task: the engine polls it in each turn, and it reaches the dispatcher and the time only through its `Script`.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{self, Poll, Waker};
use std::time::{Duration, Instant};

use super::{Context, Destination, Dispatcher, Request, Response};
use crate::time::after;
use crate::{Error, Snapshot};

/// A failed refresh publishes nothing, so a wait for one looks again this often.
const RECHECK: Duration = Duration::from_millis(50);

/// Says whether it is done.
type Step = Box<dyn FnMut(&mut Dispatcher) -> bool>;

#[derive(Clone)]
pub(crate) struct Script {
    pub(crate) context: Arc<Context>,
    timeout: Duration,
    deadline: Instant,
    steps: Rc<RefCell<Vec<Step>>>,
}

impl Script {
    /// Gives the call's turns, the last of which has its outcome.
    pub(super) fn start<T, F: AsyncFnOnce(&Self) -> T + 'static>(
        call: F,
        timeout: Duration,
        dispatcher: &Dispatcher,
    ) -> impl FnMut(&mut Dispatcher) -> Option<T> + use<T, F> {
        let steps = Rc::<RefCell<Vec<Step>>>::default();
        let deadline = after(dispatcher.now(), timeout);
        let script = Self { context: dispatcher.context.clone(), timeout, deadline, steps: steps.clone() };
        let mut call = Box::pin(async move { call(&script).await });
        move |dispatcher| loop {
            if let Poll::Ready(outcome) = call.as_mut().poll(&mut task::Context::from_waker(Waker::noop())) {
                return Some(outcome);
            }
            let mut steps = steps.borrow_mut();
            let count = steps.len();
            steps.retain_mut(|step| !step(dispatcher));
            if steps.len() == count {
                return None;
            }
        }
    }

    /// Gives `step` each turn, until it has a value.
    async fn until<T: 'static>(&self, mut step: impl FnMut(&mut Dispatcher) -> Option<T> + 'static) -> T {
        let slot = Rc::new(Cell::new(None));
        let filled = slot.clone();
        let step =
            move |dispatcher: &mut Dispatcher| step(dispatcher).map(|it| filled.set(Some(it))).is_some();
        self.steps.borrow_mut().push(Box::new(step));
        poll_fn(|_| slot.take().map_or(Poll::Pending, Poll::Ready)).await
    }

    pub(crate) async fn with<T: 'static>(&self, work: impl FnOnce(&mut Dispatcher) -> T + 'static) -> T {
        let mut work = Some(work);
        self.until(move |dispatcher| work.take().map(|work| work(dispatcher))).await
    }

    /// For a part of the call that may take only this long.
    pub(crate) async fn within(&self, patience: Duration) -> Self {
        let end = self.with(move |dispatcher| after(dispatcher.now(), patience)).await;
        Self { deadline: self.deadline.min(end), ..self.clone() }
    }

    /// For a step that others follow: one leader that never answers must leave time for the rest.
    #[cfg(feature = "admin")]
    pub(crate) async fn within_half(&self) -> Self {
        self.within(self.time_left().await / 2).await
    }

    pub(crate) async fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(self.with(|dispatcher| dispatcher.now()).await)
    }

    /// A response may have an error code that no retry cures.
    pub(crate) async fn ask<R: Request>(
        &self,
        request: R,
        to: Destination,
    ) -> Result<Response<R::Response>, Error> {
        let deadline = self.deadline;
        let pending = self.with(move |dispatcher| dispatcher.send(request, to, deadline)).await;
        self.until(move |_| pending.take()).await
    }

    /// Whether another attempt may help, after this error and so many `failures` before it.
    pub(crate) async fn may_pass(&self, error: &Error, failures: u32) -> bool {
        let error = error.clone();
        self.with(move |dispatcher| dispatcher.may_pass(&error, failures)).await
    }

    /// Waits out the backoff that follows so many earlier `failures`. False if the deadline comes first.
    pub(crate) async fn back_off(&self, failures: u32) -> bool {
        let over =
            self.with(move |dispatcher| after(dispatcher.now(), dispatcher.retry_delay(failures))).await;
        let end = over.min(self.deadline);
        self.until(move |dispatcher| dispatcher.is_due(end).then_some(())).await;
        over < self.deadline
    }

    /// The snapshot, after a refresh that began with this call or later.
    pub(crate) async fn refresh(&self) -> Result<Snapshot, Error> {
        let metadata = self.context.metadata.clone();
        let ticket = metadata.begin_refresh();
        let Self { deadline, timeout, .. } = *self;
        self.until(move |dispatcher| match metadata.refresh_outcome(ticket) {
            Some(outcome) => Some(outcome.map(|_| dispatcher.cluster())),
            None if dispatcher.is_due(deadline) => Some(Err(metadata.timeout_error(timeout, "metadata"))),
            None => {
                dispatcher.wake_by(dispatcher.now() + RECHECK);
                None
            }
        })
        .await
    }
}

/// Runs the parts of a script side by side. Their outcomes are in their order.
pub(crate) async fn join_all<F: Future>(parts: impl IntoIterator<Item = F>) -> Vec<F::Output> {
    let mut parts = Vec::from_iter(parts.into_iter().map(|part| (Box::pin(part), None)));
    poll_fn(|context| {
        for (part, outcome) in parts.iter_mut().filter(|(_, outcome)| outcome.is_none()) {
            if let Poll::Ready(value) = part.as_mut().poll(context) {
                *outcome = Some(value);
            }
        }
        if parts.iter().all(|(_, outcome)| outcome.is_some()) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
    parts.into_iter().filter_map(|(_, outcome)| outcome).collect()
}
