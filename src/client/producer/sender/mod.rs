//! The producer's state machine. A turn looks at each broker, and at the lanes for which something has changed.

mod brokers;
mod identity;
mod lane;
mod planning;
mod produce;
mod responses;
mod sealed;
mod slots;
mod tidying;
mod topics;
mod transactions;
mod workers;

use std::collections::BTreeMap;
use std::mem;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use super::accumulator::{Notice, Notices};
use super::blocking::forbid_blocking;
use super::shared::Shared;
use super::transactional::hand_off::HandOff;
use crate::client::engine::{Dispatcher, Machine, MissingTopics};
use crate::sync::Arc;
use crate::sync::atomic::Ordering;
use crate::time::{FAR_FUTURE, after};
use crate::{Error, ErrorKind, NodeId, Version};
use brokers::Broker;
use identity::ProducerId;
use lane::{Lane, Sealer};
use planning::Timers;
use slots::Slots;
use tidying::Tidying;
use topics::TopicState;
use transactions::TransactionManager;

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
    /// Whether a topic that doesn't wait has been seen since the first began to.
    has_other_topics: bool,
    sealer: Sealer,
    tidying: Tidying,
    /// A transactional producer gets its id through its manager instead.
    producer_id: ProducerId,
    transactions: Option<Box<TransactionManager>>,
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
            sealer: Sealer::new(&shared),
            tidying: Tidying::default(),
            has_other_topics: false,
            shared,
            notices,
            topics: Slots::new(),
            lanes: Slots::new(),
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
            transactions: None,
            missing: MissingTopics::default(),
            has_connected: false,
            hurry_up_to: None,
            is_hurried: false,
            is_busy: false,
            may_have_freed: false,
            fatal_error: None,
        }
    }

    pub(super) fn with_transactions(mut self, hand_off: Arc<HandOff>) -> Self {
        self.transactions = Some(Box::new(TransactionManager::new(self.shared.clone(), hand_off)));
        self
    }

    /// Reads the answers and the notices, and sends what is due.
    fn advance(&mut self, dispatcher: &mut Dispatcher) {
        self.read_responses(dispatcher);
        self.read_producer_id(dispatcher);
        if let Some(transactions) = &mut self.transactions
            && let Err(error) = transactions.read_answer(&mut self.lanes, &mut self.changed, dispatcher)
        {
            self.fatal_error.get_or_insert(error);
        }
        // After the responses, whose hints it has.
        let cluster = dispatcher.cluster();
        self.check_cluster_id(&cluster, dispatcher);
        let is_new_snapshot = self.version.replace(cluster.version()) != Some(cluster.version());
        if is_new_snapshot {
            self.follow(&cluster, dispatcher);
        }
        self.take_notices();
        self.recheck_held(&cluster, dispatcher);
        // Those records have made batches of their own.
        self.take_notices();
        self.fail_if_doomed(dispatcher);
        self.plan_changed(&cluster, dispatcher);
        self.send_to_brokers(&cluster, dispatcher);
        self.advance_transaction(dispatcher);
        self.sealer.end_turn();
        self.tidy(&cluster, is_new_snapshot, dispatcher);
    }

    /// Fails the records of a transaction that will not commit. Gives whether there were any.
    fn fail_if_doomed(&mut self, dispatcher: &Dispatcher) -> bool {
        let Some(error) = self.transactions.as_mut().and_then(|it| it.why_doomed()) else { return false };
        let has_records = !self.changed.is_empty() || self.oldest(Some(dispatcher.never())).is_some();
        if has_records {
            self.fail_queued(&error, dispatcher.never());
            self.recheck_at = Some(dispatcher.now());
        }
        has_records
    }

    fn advance_transaction(&mut self, dispatcher: &mut Dispatcher) {
        if self.transactions.is_none() || self.fatal_error.is_some() {
            return;
        }
        // A record may have failed in this very turn.
        if self.fail_if_doomed(dispatcher) {
            dispatcher.wake_by(dispatcher.now());
        }
        let is_drained = self.brokers.values().all(|broker| broker.in_flight.is_empty())
            && self.oldest(Some(dispatcher.never())).is_none();
        if let Some(transactions) = &mut self.transactions {
            transactions.send_next(is_drained, &mut self.lanes, dispatcher);
        }
    }

    fn take_notices(&mut self) {
        while let Ok(notice) = self.notices.try_recv() {
            match notice {
                Notice::Waiting(queues) if queues.is_retired() => {}
                Notice::Waiting(queues) => {
                    self.topics.get_or_insert_with(queues.index, || TopicState::new(&queues));
                    self.newly_holding.push(queues.index);
                }
                Notice::Batch(queue) => {
                    let Ok(head) = queue.head() else { continue };
                    self.is_busy = true;
                    self.topics.get_or_insert_with(queue.topic.index, || TopicState::new(&queue.topic));
                    self.changed.push(queue.index);
                    let lane = self.lanes.get_or_insert_with(queue.index, || Lane::new(queue));
                    lane.head = head;
                    if self.sealer.compresses() && head.is_some_and(|head| head.is_full) {
                        lane.seal_full(&mut self.sealer);
                        self.may_have_freed = true;
                    }
                }
                Notice::Compressed { lane, .. } if self.lanes.get(lane).is_none() => {}
                Notice::Compressed { lane, serial, compressed } => {
                    self.lanes[lane].on_compressed(serial, self.shared.settings.codec, compressed);
                    self.changed.push(lane);
                    self.may_have_freed = true;
                }
            }
        }
    }

    fn is_short_of_room(&self) -> bool {
        self.shared.is_starved.load(Ordering::Relaxed) || self.shared.accumulator.budget.is_short()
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
        let will_return = mem::take(&mut self.is_busy) && !linger.is_zero() && !self.is_hurried;
        self.shared.accumulator.inbox.look(will_return);
        // Read before the notices, so that those include every record which a flush waits for.
        let report = self.shared.progress.report.lock();
        let (flushed_at, close_by, failed_before) =
            (report.hurry_up_to, report.close_by, report.failures.count);
        drop(report);
        if let Some(transactions) = &mut self.transactions {
            transactions.look(close_by.is_some(), now);
        }
        self.is_hurried = self.is_short_of_room() || close_by.is_some();
        if will_return {
            dispatcher.wake_by(if self.is_hurried { now } else { after(now, linger) });
        }
        self.hurry_up_to = self.hurry_up_to.max(flushed_at).max(self.is_hurried.then_some(now));

        self.advance(dispatcher);

        // A flush waits only for its own records, however many later flushes there are.
        let oldest = self.oldest(if close_by.is_some() { Some(dispatcher.never()) } else { flushed_at });
        let just_before = |oldest: Instant| oldest.checked_sub(Duration::from_nanos(1));
        let ended_up_to = oldest.map_or(flushed_at, |oldest| flushed_at.min(just_before(oldest)));
        let mut report = self.shared.progress.report.lock();
        let has_advanced = ended_up_to > report.ended_up_to;
        let has_failures = report.failures.count > failed_before;
        report.ended_up_to = report.ended_up_to.max(ended_up_to);
        drop(report);
        // Otherwise a loop of `try_send` would wake this thread without end.
        if (mem::take(&mut self.may_have_freed) || has_failures)
            && self.shared.is_starved.load(Ordering::Relaxed)
        {
            self.shared.is_starved.store(false, Ordering::Relaxed);
        }
        let budget = &self.shared.accumulator.budget;
        if close_by.is_some() {
            budget.close();
        } else if let Some(deadline) = budget.serve(now) {
            dispatcher.wake_by(deadline);
        }
        if has_advanced {
            self.shared.progress.changed.notify();
        }
        let is_busy =
            oldest.is_some() || self.transactions.as_ref().is_some_and(|it| it.holds_up_close(dispatcher));
        let is_closed = close_by.is_some_and(|deadline| !is_busy || dispatcher.is_due(deadline));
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
        let error = self.fatal_error.clone().unwrap_or_else(|| {
            Error::new(ErrorKind::Closed, "the producer was closed before the record was acknowledged")
        });
        let never = after((shared.context.clock)(), FAR_FUTURE);
        self.lanes.iter_mut().for_each(|lane| lane.fail_up_to(never, &error, shared));
        self.lanes = Slots::new();
        shared.context.close_own_metadata();
        for mut promise in shared.accumulator.close() {
            lane::end(&mut promise, Err(error.clone()), None, shared);
        }
        shared.accumulator.budget.empty_pool();
        shared.placers.sweep(u64::MAX, Option::take);
        shared.progress.report.lock().has_ended = true;
        shared.progress.changed.notify();
        if let Some(transactions) = &self.transactions {
            transactions.finish(self.fatal_error.take());
        }
    }
}
