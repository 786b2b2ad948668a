//! The producer's half of the I/O thread. Each turn takes the news, and sends what is due.

mod brokers;
mod identity;
mod lane;
mod responses;
mod scan;
mod sealed;

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::task::{spawn_local, yield_now};
use tokio::time::timeout_at;

use super::accumulator::{Notice, Notices, forbid_blocking};
use super::shared::Shared;
use crate::client::engine::{Alarm, Context, Link, MissingTopics, Pool};
use crate::time::{FAR_FUTURE, after};
use crate::{Error, ErrorKind, Metadata, NodeId, Reader};
use brokers::Broker;
use identity::{Granted, ProducerId};
use lane::Lane;
use scan::TopicState;

/// What the tasks that wait on the network report.
enum Event {
    Dialled(NodeId, Result<(), Error>),
    /// For the request with this serial number.
    Answered(NodeId, u64, Result<Bytes, Error>),
    Granted(Rc<Link>, Result<Granted, Error>),
}

#[derive(Clone)]
struct Events {
    queue: Rc<RefCell<VecDeque<Event>>>,
    alarm: Arc<Alarm>,
}

impl Events {
    fn spawn(&self, work: impl Future<Output = Event> + 'static) {
        let events = self.clone();
        spawn_local(async move {
            let event = work.await;
            events.queue.borrow_mut().push_back(event);
            events.alarm.ring();
        });
    }
}

/// However the I/O thread ends, dropping this ends every record that is left, and every wait.
pub(super) struct Ending {
    shared: Arc<Shared>,
    cause: Option<Error>,
}

impl Ending {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        Self { shared, cause: None }
    }

    /// Refuses further records, so that callbacks which send again come to an end. Gives the error
    /// for those that are left.
    fn begin(&self) -> Error {
        self.shared.progress.report.lock().fatal_error.clone_from(&self.cause);
        self.shared.is_closing.store(true, Ordering::Relaxed);
        self.cause.clone().unwrap_or_else(|| {
            Error::new(ErrorKind::Closed, "the producer was closed before the record was acknowledged")
        })
    }
}

impl Drop for Ending {
    fn drop(&mut self) {
        let (shared, error) = (&self.shared, self.begin());
        for mut promise in shared.accumulator.close() {
            lane::end(&mut promise, Err(error.clone()), shared);
        }
        shared.progress.report.lock().has_ended = true;
        shared.progress.changed.notify();
    }
}

struct Sender {
    shared: Arc<Shared>,
    context: Arc<Context>,
    metadata: Metadata,
    reader: Option<Reader>,
    pool: Pool,
    events: Events,
    notices: Notices,
    /// By the indexes of their queues.
    topics: Vec<Option<TopicState>>,
    lanes: Vec<Option<Lane>>,
    /// The topics that have records.
    busy_topics: Vec<usize>,
    brokers: BTreeMap<NodeId, Broker>,
    producer_id: ProducerId,
    missing: MissingTopics,
    /// Whether any leader has been reached.
    has_connected: bool,
    last_serial: u64,
    hurry_up_to: Option<Instant>,
    /// Whether the last turn brought new batches, so that more are likely.
    is_busy: bool,
    /// Whether this turn has done anything, besides failing records, that can give memory back.
    may_have_freed: bool,
    /// The earliest time at which this turn has found something to be due.
    wake_at: Instant,
    ending: Ending,
}

pub(super) async fn run(context: Arc<Context>, ending: Ending, notices: Notices, alarm: Arc<Alarm>) {
    forbid_blocking();
    let metadata = context.metadata.clone();
    let (mut subscriber, on_update) = (metadata.subscribe(), alarm.clone());
    spawn_local(async move {
        while subscriber.next_update_async(Duration::MAX).await.is_ok() {
            on_update.ring();
        }
    });
    let mut sender = Sender {
        shared: ending.shared.clone(),
        reader: None,
        metadata,
        pool: Pool::new(context.clone()),
        context,
        events: Events { queue: Rc::default(), alarm: alarm.clone() },
        notices,
        topics: Vec::new(),
        lanes: Vec::new(),
        busy_topics: Vec::new(),
        brokers: BTreeMap::new(),
        producer_id: ProducerId::default(),
        missing: MissingTopics::default(),
        has_connected: false,
        last_serial: 0,
        hurry_up_to: None,
        is_busy: false,
        may_have_freed: false,
        wake_at: Instant::now(),
        ending,
    };
    while sender.turn() {
        // The alarm may be set already, and the sockets must have their turn.
        yield_now().await;
        // Either way, it is time to look.
        let _ = timeout_at(sender.wake_at.into(), alarm.rung()).await;
    }
}

impl Sender {
    /// False once the producer is to end.
    fn turn(&mut self) -> bool {
        let shared = self.shared.clone();
        let linger = shared.settings.config.linger;
        let will_return = self.is_busy && !linger.is_zero();
        shared.accumulator.inbox.look(will_return);
        // Read before the notices, so that those include every record which a flush waits for.
        let (asked, close_by, failed_before) = {
            let report = shared.progress.report.lock();
            (report.hurry_up_to, report.close_by, report.stats.failed)
        };
        let now = Instant::now();
        self.wake_at = after(now, if will_return { linger } else { FAR_FUTURE });
        let is_starved = shared.is_starved.load(Ordering::Relaxed);
        self.hurry_up_to =
            if is_starved || close_by.is_some() { Some(now) } else { self.hurry_up_to.max(asked) };

        self.is_busy = self.take_notices();
        while let Some(event) = self.next_event() {
            match event {
                Event::Dialled(broker, outcome) => self.on_dialled(broker, outcome),
                Event::Answered(broker, serial, frame) => self.on_answer(broker, serial, frame, now),
                Event::Granted(link, outcome) => self.on_granted(&link, outcome, now),
            }
        }
        let mut reader = self.reader.take().unwrap_or_else(|| self.metadata.reader());
        let oldest = self.scan(reader.cluster(), now);
        self.reader = Some(reader);

        // A flush waits only for its own records, however many later flushes there are.
        let just_before = |oldest: Instant| oldest.checked_sub(Duration::from_nanos(1));
        let ended_up_to = oldest.map_or(asked, |oldest| asked.min(just_before(oldest)));
        let (has_advanced, has_failures) = {
            let mut report = shared.progress.report.lock();
            let has_advanced = ended_up_to > report.ended_up_to;
            report.ended_up_to = report.ended_up_to.max(ended_up_to);
            (has_advanced, report.stats.failed > failed_before)
        };
        // Senders that are woken for nothing would wake this thread in turn, without end.
        if std::mem::take(&mut self.may_have_freed) || has_failures || close_by.is_some() {
            // Cleared first, so that a sender who is still short of memory says so again.
            shared.is_starved.store(false, Ordering::Relaxed);
            shared.accumulator.budget.announce();
        }
        if has_advanced {
            shared.progress.changed.notify();
        }
        close_by.into_iter().for_each(|deadline| self.wake_by(deadline));
        self.ending.cause.is_none() && close_by.is_none_or(|deadline| oldest.is_some() && now < deadline)
    }

    /// Whether records fail at once when a broker can't be reached for this reason. Credentials and
    /// certificates that have worked may work again, so then records wait for `delivery.timeout.ms`.
    fn is_hopeless(&self, error: &Error) -> bool {
        let has_worked = self.context.is_later_login_failure(error)
            || (error.kind() == ErrorKind::Tls && self.has_connected);
        error.is_verdict() && !has_worked
    }

    fn next_event(&self) -> Option<Event> {
        self.events.queue.borrow_mut().pop_front()
    }

    fn wake_by(&mut self, time: Instant) {
        self.wake_at = self.wake_at.min(time);
    }

    /// Whether there were any.
    fn take_notices(&mut self) -> bool {
        let mut has_any = false;
        while let Ok(notice) = self.notices.try_recv() {
            has_any = true;
            match notice {
                Notice::Waiting(topic) => self.busy_topic(&topic).is_holding = true,
                Notice::Batch(queue) => {
                    let (index, topic) = (queue.index, queue.topic.clone());
                    let lane = slot(&mut self.lanes, index).get_or_insert_with(|| Lane::new(queue));
                    lane.head = lane.queue.head();
                    if !std::mem::replace(&mut lane.is_listed, true) {
                        self.busy_topic(&topic).busy_lanes.push(index);
                    }
                }
            }
        }
        has_any
    }

    fn lane(&mut self, index: usize) -> &mut Lane {
        self.lanes[index].as_mut().expect("a lane is made before its index is kept")
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        let (error, never) = (self.ending.begin(), after(Instant::now(), FAR_FUTURE));
        self.lanes.iter_mut().flatten().for_each(|lane| lane.fail_up_to(never, &error, &self.shared));
        self.context.close_own_metadata();
    }
}

fn slot<T>(slots: &mut Vec<Option<T>>, index: usize) -> &mut Option<T> {
    if slots.len() <= index {
        slots.resize_with(index + 1, || None);
    }
    &mut slots[index]
}
