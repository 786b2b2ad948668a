//! The producer's state machine. A turn looks at each broker, and at the lanes for which something has changed.

mod brokers;
mod identity;
mod lane;
mod planning;
mod produce;
mod responses;
mod sealed;
mod topics;

use std::collections::BTreeMap;
use std::mem;
use std::ops::{ControlFlow, Index, IndexMut};
use std::time::{Duration, Instant};

use super::accumulator::{Notice, Notices, forbid_blocking};
use super::shared::Shared;
use crate::client::engine::{Dispatcher, Machine, MissingTopics};
use crate::sync::Arc;
use crate::sync::atomic::Ordering;
use crate::time::{FAR_FUTURE, after};
use crate::{Error, ErrorKind, NodeId, Version};
use brokers::Broker;
use identity::ProducerId;
use lane::Lane;
use planning::Timers;
use topics::TopicState;

/// By the indexes of their queues. An entry is made before its index is kept anywhere.
struct Slots<T>(Vec<Option<T>>);

impl<T> Slots<T> {
    fn get_or_insert_with(&mut self, index: usize, new: impl FnOnce() -> T) -> &mut T {
        self.0.resize_with(self.0.len().max(index + 1), || None);
        self.0[index].get_or_insert_with(new)
    }

    fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.iter_mut().flatten()
    }
}

impl<T> Index<usize> for Slots<T> {
    type Output = T;

    fn index(&self, index: usize) -> &T {
        self.0[index].as_ref().expect("it has been made")
    }
}

impl<T> IndexMut<usize> for Slots<T> {
    fn index_mut(&mut self, index: usize) -> &mut T {
        self.0[index].as_mut().expect("it has been made")
    }
}

/// However the I/O thread ends, dropping this ends every record that is left, and every wait.
pub(crate) struct Sender {
    shared: Arc<Shared>,
    notices: Notices,
    topics: Slots<TopicState>,
    lanes: Slots<Lane>,
    brokers: BTreeMap<NodeId, Broker>,
    /// The snapshot by which the lanes are planned.
    version: Option<Version>,
    /// The lanes to plan again in this turn.
    changed: Vec<usize>,
    /// When to plan a lane again.
    timers: Timers,
    /// Each busy lane, under the time of its oldest record or an earlier one.
    ages: Timers,
    /// The topics whose records wait for partitions, when to try them again, and when the oldest was accepted.
    holding: Vec<usize>,
    newly_holding: Vec<usize>,
    recheck_at: Option<Instant>,
    oldest_held: Option<Instant>,
    producer_id: ProducerId,
    missing: MissingTopics,
    /// Whether any leader has been reached.
    has_connected: bool,
    /// Batches that were begun up to this time don't linger. In a hurried turn, none does.
    hurry_up_to: Option<Instant>,
    is_hurried: bool,
    /// Whether the last turn brought new batches, so that more are likely.
    is_busy: bool,
    /// Whether this turn has done anything, besides failing records, that can give memory back.
    may_have_freed: bool,
    fatal_error: Option<Error>,
}

impl Sender {
    /// Call it on the thread that is to run it.
    pub(super) fn new(shared: Arc<Shared>, notices: Notices) -> Self {
        forbid_blocking();
        Self {
            shared,
            notices,
            topics: Slots(Vec::new()),
            lanes: Slots(Vec::new()),
            brokers: BTreeMap::new(),
            version: None,
            changed: Vec::new(),
            timers: Timers::new(),
            ages: Timers::new(),
            holding: Vec::new(),
            newly_holding: Vec::new(),
            recheck_at: None,
            oldest_held: None,
            producer_id: ProducerId::default(),
            missing: MissingTopics::default(),
            has_connected: false,
            hurry_up_to: None,
            is_hurried: false,
            is_busy: false,
            may_have_freed: false,
            fatal_error: None,
        }
    }

    /// Reads the answers and the notices, and sends what is due.
    fn advance(&mut self, dispatcher: &mut Dispatcher) {
        self.read_responses(dispatcher);
        self.read_producer_id(dispatcher);
        // After the responses, whose hints it has.
        let cluster = dispatcher.cluster();
        self.check_cluster_id(&cluster, dispatcher);
        if self.version.replace(cluster.version()) != Some(cluster.version()) {
            self.follow(&cluster, dispatcher);
        }
        self.take_notices();
        self.recheck_held(&cluster, dispatcher);
        // Those records have made batches of their own.
        self.take_notices();
        self.plan_changed(&cluster, dispatcher);
        self.send_to_brokers(&cluster, dispatcher);
    }

    fn take_notices(&mut self) {
        while let Ok(notice) = self.notices.try_recv() {
            self.is_busy = true;
            match notice {
                Notice::Waiting(queues) => {
                    self.topics.get_or_insert_with(queues.index, || TopicState::new(&queues));
                    self.newly_holding.push(queues.index);
                }
                Notice::Batch(queue) => {
                    self.topics.get_or_insert_with(queue.topic.index, || TopicState::new(&queue.topic));
                    self.changed.push(queue.index);
                    let lane = self.lanes.get_or_insert_with(queue.index, || Lane::new(queue));
                    lane.head = lane.queue.head();
                }
            }
        }
    }

    /// Whether records fail at once when a broker can't be reached for this reason. Credentials and
    /// certificates that have worked may work again, so then records wait for `delivery.timeout.ms`.
    fn is_hopeless(&self, error: &Error, dispatcher: &Dispatcher) -> bool {
        let has_worked = dispatcher.is_later_login_failure(error)
            || (error.kind() == ErrorKind::Tls && self.has_connected);
        error.is_verdict() && !has_worked
    }
}

/// The I/O thread's side of the hand-off that [`Shared`] describes.
impl Machine for Sender {
    fn turn(&mut self, dispatcher: &mut Dispatcher) -> ControlFlow<()> {
        let now = dispatcher.now();
        let linger = self.shared.settings.config.linger;
        let will_return = mem::take(&mut self.is_busy) && !linger.is_zero();
        self.shared.accumulator.inbox.look(will_return);
        if will_return {
            dispatcher.wake_by(after(now, linger));
        }
        // Read before the notices, so that those include every record which a flush waits for.
        let report = self.shared.progress.report.lock();
        let (flushed_at, close_by, failed_before) =
            (report.hurry_up_to, report.close_by, report.stats.failed);
        drop(report);
        self.is_hurried = self.shared.is_starved.load(Ordering::Relaxed) || close_by.is_some();
        self.hurry_up_to = self.hurry_up_to.max(flushed_at).max(self.is_hurried.then_some(now));

        self.advance(dispatcher);

        // A flush waits only for its own records, however many later flushes there are.
        let oldest = self.oldest(if close_by.is_some() { Some(dispatcher.never()) } else { flushed_at });
        let just_before = |oldest: Instant| oldest.checked_sub(Duration::from_nanos(1));
        let ended_up_to = oldest.map_or(flushed_at, |oldest| flushed_at.min(just_before(oldest)));
        let mut report = self.shared.progress.report.lock();
        let has_advanced = ended_up_to > report.ended_up_to;
        let has_failures = report.stats.failed > failed_before;
        report.ended_up_to = report.ended_up_to.max(ended_up_to);
        drop(report);
        // Senders that are woken for nothing would wake this thread in turn, without end.
        if mem::take(&mut self.may_have_freed) || has_failures || close_by.is_some() {
            // Cleared first, so that a sender who is still short of memory says so again.
            self.shared.is_starved.store(false, Ordering::Relaxed);
            self.shared.accumulator.budget.announce();
        }
        if has_advanced {
            self.shared.progress.changed.notify();
        }
        let is_closed = close_by.is_some_and(|deadline| oldest.is_none() || dispatcher.is_due(deadline));
        if is_closed || self.fatal_error.is_some() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        let shared = &*self.shared;
        // Further records are refused first, so that callbacks which send again come to an end.
        shared.progress.report.lock().fatal_error.clone_from(&self.fatal_error);
        shared.is_closing.store(true, Ordering::Relaxed);
        let error = self.fatal_error.take().unwrap_or_else(|| {
            Error::new(ErrorKind::Closed, "the producer was closed before the record was acknowledged")
        });
        let never = after((shared.context.clock)(), FAR_FUTURE);
        self.lanes.iter_mut().for_each(|lane| lane.fail_up_to(never, &error, shared));
        self.lanes.0.clear();
        shared.context.close_own_metadata();
        for mut promise in shared.accumulator.close() {
            lane::end(&mut promise, Err(error.clone()), shared);
        }
        shared.progress.report.lock().has_ended = true;
        shared.progress.changed.notify();
    }
}
