//! Fetches ahead of the caller. Each partition first finds its offset, then validates that against its leader's
//! epochs, and then is fetched. A turn looks at each leader, and at the partitions for which something has changed.

mod cursor;
mod fetching;
mod locating;

use std::collections::{BTreeMap, HashMap};
use std::mem;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use super::mailbox::{FetcherCommand, Mailbox, MemberCommand, Places, Reading};
use super::place::Start;
use super::prefetch::{Held, Prefetch};
use super::types::TopicPartition;
use crate::client::engine::{Commands, Destination, Dispatcher, MissingTopics, Pending, Request, Response};
use crate::publish::Awaited;
use crate::time::after;
use crate::wire::messages::Api;
use crate::wire::messages::fetch::FetchRequest;
use crate::wire::messages::leader_epoch::OffsetForLeaderEpochRequest;
use crate::wire::messages::list_offsets::ListOffsetsRequest;
use crate::{Cluster, Error, ErrorCode, ErrorKind, Node, NodeId, Topic, Version};
use cursor::{Cursor, Cursors};
use locating::{on_listed, on_validated};

/// A failed refresh publishes nothing, so partitions without a leader look again this often.
const RECHECK: Duration = Duration::from_millis(100);

/// The partitions that need one kind of request to one leader. One such request is in flight at a time.
struct Queue<R: Request> {
    waiting: Cursors,
    in_flight: Option<(Pending<R>, Cursors)>,
}

impl<R: Request> Default for Queue<R> {
    fn default() -> Self {
        Self { waiting: Vec::new(), in_flight: None }
    }
}

impl<R: Request> Queue<R> {
    fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.in_flight.is_none()
    }

    fn is_ready(&self) -> bool {
        !self.waiting.is_empty() && self.in_flight.is_none()
    }

    fn send(&mut self, leader: &Node, dispatcher: &mut Dispatcher, request: impl FnOnce(&mut Cursors) -> R) {
        let mut cursors = mem::take(&mut self.waiting);
        cursors.retain(|cursor| cursor.is_wanted());
        if !cursors.is_empty() {
            let pending = dispatcher.send(
                request(&mut cursors),
                Destination::Broker(leader.clone()),
                dispatcher.never(),
            );
            self.in_flight = Some((pending, cursors));
        }
    }

    /// Once its request has ended, gives those of its partitions that are still wanted. `read` acts on a response.
    fn finish(
        &mut self,
        dispatcher: &Dispatcher,
        read: impl FnOnce(&mut Cursors, Response<R::Response>),
    ) -> Cursors {
        let Some(outcome) = self.in_flight.as_ref().and_then(|(pending, _)| pending.take()) else {
            return Vec::new();
        };
        let mut cursors = self.in_flight.take().map(|(_, cursors)| cursors).unwrap_or_default();
        cursors.retain(|cursor| cursor.is_wanted());
        match outcome {
            Ok(response) => read(&mut cursors, response),
            // As in Java, a leader that can't be asked is trusted.
            Err(error)
                if R::API == Api::OffsetForLeaderEpoch && error.kind() == ErrorKind::UnsupportedVersion =>
            {
                cursors.iter_mut().for_each(|cursor| cursor.pass_validation())
            }
            Err(error) => cursors.iter_mut().for_each(|cursor| cursor.fail(&error, dispatcher)),
        }
        cursors
    }
}

#[derive(Default)]
struct Leader {
    listing: Queue<ListOffsetsRequest>,
    validating: Queue<OffsetForLeaderEpochRequest>,
    fetching: Queue<FetchRequest>,
    /// Room for the response to the Fetch in flight.
    reserved: Option<Held>,
    /// When it last gave records.
    served_at: Option<Instant>,
}

pub(super) struct Fetcher {
    commands: Receiver<FetcherCommand>,
    member: Commands<MemberCommand>,
    mailbox: Arc<Mailbox>,
    prefetch: Arc<Prefetch>,
    /// What keeps each partition's cursor wanted.
    wanted: HashMap<TopicPartition, Rc<()>>,
    /// The snapshot by which the cursors are planned.
    version: Option<Version>,
    /// To be planned in this turn.
    changed: Cursors,
    delayed: BTreeMap<Instant, Cursors>,
    /// Those whose committed offsets the member is reading.
    uncommitted: Vec<(Awaited<Places>, Cursors)>,
    leaders: BTreeMap<NodeId, Leader>,
    missing: MissingTopics,
}

impl Fetcher {
    pub(super) fn new(
        commands: Receiver<FetcherCommand>,
        member: Commands<MemberCommand>,
        mailbox: Arc<Mailbox>,
        prefetch: Arc<Prefetch>,
    ) -> Self {
        Self {
            commands,
            member,
            mailbox,
            prefetch,
            wanted: HashMap::new(),
            version: None,
            changed: Vec::new(),
            delayed: BTreeMap::new(),
            uncommitted: Vec::new(),
            leaders: BTreeMap::new(),
            missing: MissingTopics::default(),
        }
    }

    pub(super) fn turn(&mut self, dispatcher: &mut Dispatcher) {
        // All at once, so that a new assignment goes out in one request.
        while let Ok(command) = self.commands.try_recv() {
            self.obey(command, dispatcher);
        }
        self.read_committed(dispatcher);
        for leader in self.leaders.values_mut() {
            self.changed
                .extend(leader.listing.finish(dispatcher, |cursors, it| on_listed(cursors, it, dispatcher)));
            self.changed.extend(
                leader.validating.finish(dispatcher, |cursors, it| on_validated(cursors, it, dispatcher)),
            );
            self.changed.extend(leader.finish_fetch(&self.prefetch, dispatcher));
        }
        // After the responses, whose hints it has.
        let cluster = dispatcher.cluster();
        if self.version.replace(cluster.version()) != Some(cluster.version()) {
            self.follow(&cluster);
        }
        while let Some(due) = self.delayed.first_entry().filter(|first| *first.key() <= dispatcher.now()) {
            self.changed.extend(due.remove());
        }
        // Only these can have left the caller anything.
        let has_changes = !self.changed.is_empty();
        let mut uncommitted = Vec::new();
        for cursor in mem::take(&mut self.changed) {
            self.plan(cursor, &cluster, &mut uncommitted, dispatcher);
        }
        self.find_committed(uncommitted);
        self.send(&cluster, dispatcher);
        if let Some(time) = self.delayed.keys().next() {
            dispatcher.wake_by(*time);
        }
        if has_changes {
            self.mailbox.signal.notify();
        }
    }

    fn obey(&mut self, command: FetcherCommand, dispatcher: &Dispatcher) {
        let Reading { key, token, start, first, topic_id, delay, is_paused } = match command {
            FetcherCommand::Start(reading) => reading,
            FetcherCommand::Stop(key) => return drop(self.wanted.remove(&key)),
        };
        let Ok(tracked) = dispatcher.context.metadata.track(key.topic()) else { return };
        let wanted = Rc::downgrade(self.wanted.entry(key.clone()).insert_entry(Rc::new(())).get());
        self.changed.push(Box::new(Cursor {
            key,
            mailbox: self.mailbox.clone(),
            token,
            wanted,
            start,
            first,
            is_paused,
            _tracked: tracked,
            topic_id,
            listed_id: None,
            leader_epoch: -1,
            validated_in: None,
            reported_epoch: -1,
            retry: Some((after(dispatcher.now(), delay), i32::MAX)),
            failures: 0,
            end: None,
        }));
    }

    /// Any route may have changed. Those in flight are planned again when they come back.
    fn follow(&mut self, cluster: &Cluster) {
        self.missing.follow(cluster);
        for Leader { listing, validating, fetching, .. } in self.leaders.values_mut() {
            for waiting in [&mut listing.waiting, &mut validating.waiting, &mut fetching.waiting] {
                self.changed.append(waiting);
            }
        }
        self.changed.extend(mem::take(&mut self.delayed).into_values().flatten());
    }

    /// Files the cursor under what it waits for.
    fn plan(
        &mut self,
        mut cursor: Box<Cursor>,
        cluster: &Cluster,
        uncommitted: &mut Cursors,
        dispatcher: &Dispatcher,
    ) {
        let now = dispatcher.now();
        let topic = cluster.topic(cursor.key.topic());
        let route = topic.and_then(|topic| topic.route_to(cursor.key.partition).ok());
        let leader_epoch = route.and_then(|route| route.leader_epoch()).unwrap_or(-1);
        cursor.leader_epoch = leader_epoch;
        cursor.listed_id = topic.and_then(Topic::id);
        let retry = cursor.retry.filter(|(time, epoch)| *time > now && leader_epoch <= *epoch);
        let is_recreated =
            cursor.topic_id.zip(cursor.listed_id).is_some_and(|(known, listed)| known != listed);
        let due = match (retry, cursor.start, route.and_then(|route| route.leader_id())) {
            _ if !cursor.is_wanted() => return,
            // The caller starts it again when it resumes.
            (_, Start::At(_), _) if cursor.is_paused => return,
            (Some((time, _)), ..) => time,
            (None, Start::Committed, _) => return uncommitted.push(cursor),
            (None, _, None) => {
                self.on_no_leader(&mut cursor, topic, dispatcher);
                now + RECHECK
            }
            (None, Start::At(_), _) if is_recreated => {
                cursor.reset("the topic was recreated", dispatcher);
                now
            }
            // That leader has been deposed, and its log may lack the offset (KIP-320).
            (None, Start::At(place), _) if place.epoch > leader_epoch.max(cursor.reported_epoch) => {
                cursor.reported_epoch = place.epoch;
                // If the metadata is closed, this thread is about to end.
                let _ = dispatcher.context.metadata.observe_leader_epoch(
                    cursor.key.topic(),
                    cursor.key.partition,
                    place.epoch,
                );
                now
            }
            (None, start, Some(leader)) => {
                cursor.topic_id = cursor.listed_id.or(cursor.topic_id);
                let needs_validation = leader_epoch >= 0 && cursor.validated_in != Some(leader_epoch);
                let leader = self.leaders.entry(leader).or_default();
                return match start {
                    Start::At(place) if place.epoch >= 0 && needs_validation => {
                        leader.validating.waiting.push(cursor)
                    }
                    Start::At(_) => leader.fetching.waiting.push(cursor),
                    _ => leader.listing.waiting.push(cursor),
                };
            }
        };
        self.delayed.entry(due).or_default().push(cursor);
    }

    fn on_no_leader(&mut self, cursor: &mut Cursor, topic: Option<&Topic>, dispatcher: &Dispatcher) {
        let metadata = &dispatcher.context.metadata;
        self.missing.note("consumer", topic, cursor.key.partition, dispatcher.now());
        if topic.is_some() {
            metadata.report_error(ErrorCode::LEADER_NOT_AVAILABLE);
        }
        let of_topic =
            topic.and_then(|topic| Some(Error::of_topic(topic.name(), topic.error()?))).filter(|error| {
                !error.is_retriable() || dispatcher.context.config.metadata_fail_on_unknown_topic
            });
        if let Some(error) = of_topic {
            cursor.report(error, dispatcher);
        } else if let Some(error) = metadata.last_failure().filter(Error::is_verdict) {
            cursor.fail(&error, dispatcher);
        }
    }

    fn send(&mut self, cluster: &Cluster, dispatcher: &mut Dispatcher) {
        self.leaders
            .retain(|_, it| !(it.listing.is_empty() && it.validating.is_empty() && it.fetching.is_empty()));
        let count = self.leaders.len();
        let mut to_fetch_from = Vec::new();
        for (id, leader) in &mut self.leaders {
            let Some(node) = cluster.node(*id) else { continue };
            leader.locate(node, dispatcher);
            to_fetch_from.extend(leader.fetching.is_ready().then_some((node, leader)));
        }
        // When memory is short, the broker that has waited longest gets it.
        to_fetch_from.sort_by_key(|(_, leader)| leader.served_at);
        for (node, leader) in to_fetch_from {
            leader.fetch(node, count, &self.prefetch, dispatcher);
        }
    }
}

/// The entries of a request.
fn by_topic<P, T>(
    cursors: &Cursors,
    partition: impl Fn(&Cursor) -> P,
    topic: impl Fn(String, &Cursor, Vec<P>) -> T,
) -> Vec<T> {
    let entry = |run: &[Box<Cursor>]| {
        topic(run[0].key.topic().into(), &run[0], run.iter().map(|it| partition(it)).collect())
    };
    cursors.chunk_by(|a, b| a.key.topic == b.key.topic).map(entry).collect()
}
