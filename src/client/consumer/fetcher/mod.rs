//! Fetches ahead of the caller. Each partition first finds its offset, then validates that against its leader's
//! epochs, and then is fetched. A turn looks at each broker, and at the partitions for which something has changed.

mod closing;
mod cursor;
mod ends;
mod lane;
mod locating;
mod responses;
mod session;
mod source;

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use super::feed::Feed;
use super::mailbox::{FetcherCommand, Mailbox, Places};
use super::place::Start;
use super::prefetch::Prefetch;
use super::types::TopicPartition;
use crate::client::engine::{Dispatcher, MissingTopics};
use crate::publish::Awaited;
use crate::{Cluster, Error, ErrorCode, NodeId, Topic, Version};
use closing::ClosingSessions;
use cursor::{Cursor, Cursors};
use ends::EndWatch;
use lane::Room;
use source::Source;

/// A failed refresh publishes nothing, so partitions without a leader look again this often.
const RECHECK: Duration = Duration::from_millis(100);
/// When memory is short, partitions that have been paused or unread for this long lose what they have queued.
const LONG_PAUSE: Duration = Duration::from_millis(200);

pub(super) struct Fetcher {
    commands: Receiver<FetcherCommand>,
    mailbox: Arc<Mailbox>,
    prefetch: Arc<Prefetch>,
    feeds: BTreeMap<TopicPartition, Arc<Feed>>,
    /// The snapshot by which the cursors are planned.
    version: Option<Version>,
    /// To be planned in this turn.
    changed: Cursors,
    delayed: BTreeMap<Instant, Cursors>,
    /// Those whose feeds are paused, or have enough.
    withheld: BTreeMap<TopicPartition, Box<Cursor>>,
    /// Those whose committed offsets the member is reading.
    uncommitted: Vec<(Awaited<Places>, Cursors)>,
    sources: BTreeMap<NodeId, Source>,
    /// When the first partition that is read from a follower must ask its leader again.
    first_replica_expiry: Option<Instant>,
    next_eviction: Option<Instant>,
    ends: EndWatch,
    missing: MissingTopics,
    closing: Option<ClosingSessions>,
}

impl Fetcher {
    pub(super) fn new(
        commands: Receiver<FetcherCommand>,
        mailbox: Arc<Mailbox>,
        prefetch: Arc<Prefetch>,
    ) -> Self {
        Self {
            commands,
            mailbox,
            prefetch,
            feeds: BTreeMap::new(),
            version: None,
            changed: Vec::new(),
            delayed: BTreeMap::new(),
            withheld: BTreeMap::new(),
            uncommitted: Vec::new(),
            sources: BTreeMap::new(),
            first_replica_expiry: None,
            next_eviction: None,
            ends: EndWatch::default(),
            missing: MissingTopics::default(),
            closing: None,
        }
    }

    pub(super) fn turn(&mut self, dispatcher: &mut Dispatcher) {
        // All at once, so that a new assignment goes out in one request.
        while let Ok(command) = self.commands.try_recv() {
            self.obey(command, dispatcher);
        }
        if self.closing.is_some() {
            return;
        }
        self.read_committed(dispatcher);
        let mut has_news = false;
        for source in self.sources.values_mut() {
            has_news |= source.finish(&mut self.changed, &self.prefetch, &self.mailbox, dispatcher);
        }
        self.ends.read(dispatcher);
        // After the responses, whose hints it has.
        let cluster = dispatcher.cluster();
        if self.version.replace(cluster.version()) != Some(cluster.version()) {
            self.follow(&cluster);
        }
        if self.first_replica_expiry.take_if(|time| *time <= dispatcher.now()).is_some() {
            self.release_if(|cursor| cursor.replica.is_some());
        }
        while let Some(due) = self.delayed.first_entry().filter(|first| *first.key() <= dispatcher.now()) {
            self.changed.extend(due.remove());
        }
        // Only these can have left the caller anything.
        has_news |= !self.changed.is_empty();
        let mut uncommitted = Vec::new();
        for cursor in mem::take(&mut self.changed) {
            self.plan(cursor, &cluster, &mut uncommitted, dispatcher);
        }
        self.find_committed(uncommitted);
        let is_memory_short = self.send(&cluster, dispatcher);
        self.tend_unfetched(is_memory_short, &cluster, dispatcher);
        for time in self.delayed.keys().next().into_iter().chain(&self.first_replica_expiry) {
            dispatcher.wake_by(*time);
        }
        if has_news {
            self.mailbox.signal.notify();
        }
    }

    pub(super) fn is_closed(&mut self, dispatcher: &mut Dispatcher) -> bool {
        self.closing.as_mut().is_some_and(|closing| closing.has_ended(dispatcher))
    }

    fn obey(&mut self, command: FetcherCommand, dispatcher: &mut Dispatcher) {
        match command {
            FetcherCommand::Start(reading) => {
                self.forget(&reading.feed.key);
                self.feeds.insert(reading.feed.key.clone(), reading.feed.clone());
                self.changed.extend(Cursor::new(reading, dispatcher));
            }
            FetcherCommand::Resume(key) => self.changed.extend(self.withheld.remove(&key)),
            FetcherCommand::Stop(key) => self.forget(&key),
            FetcherCommand::Close => {
                let sessions =
                    self.sources.iter().filter_map(|(id, source)| Some((*id, source.session_id()?)));
                self.closing.get_or_insert_with(|| ClosingSessions::begin(sessions, dispatcher));
            }
        }
    }

    /// A cursor that waits anywhere else is dropped when it next moves.
    fn forget(&mut self, key: &TopicPartition) {
        if self.feeds.remove(key).is_some() && self.withheld.remove(key).is_none() {
            self.sources.values_mut().for_each(|source| source.forget(key));
        }
    }

    /// Any route may have changed. Lookups in flight are planned again when they come back, and fetches at once.
    fn follow(&mut self, cluster: &Cluster) {
        self.missing.follow(cluster);
        self.release_if(|cursor| cursor.is_outdated_by(cluster));
        self.changed.extend(mem::take(&mut self.delayed).into_values().flatten());
        self.sources.retain(|id, source| cluster.node(*id).is_some() || !source.is_idle());
    }

    fn release_if(&mut self, is_released: impl Fn(&Cursor) -> bool) {
        for source in self.sources.values_mut() {
            source.release_if(&is_released, &mut self.changed);
        }
    }

    /// Files the cursor under what it waits for.
    fn plan(
        &mut self,
        mut cursor: Box<Cursor>,
        cluster: &Cluster,
        uncommitted: &mut Cursors,
        dispatcher: &Dispatcher,
    ) {
        // After damage, the reader starts the partition again.
        if !cursor.is_wanted() || cursor.is_damaged {
            return;
        }
        if matches!(cursor.start, Start::At(_)) && !cursor.feed.wants_records() {
            return drop(self.withheld.insert(cursor.key().clone(), cursor));
        }
        let now = dispatcher.now();
        let topic = cluster.topic(cursor.key().topic());
        cursor.take_route(cluster, now);
        let retry = cursor.retry.filter(|(time, epoch)| *time > now && cursor.leader_epoch <= *epoch);
        let is_recreated =
            cursor.topic_id.zip(cursor.listed_id).is_some_and(|(known, listed)| known != listed);
        let due = match (retry, cursor.start, cursor.leader) {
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
            (None, Start::At(place), _) if place.epoch > cursor.leader_epoch.max(cursor.reported_epoch) => {
                cursor.reported_epoch = place.epoch;
                let key = cursor.key();
                // If the metadata is closed, this thread is about to end.
                let _ =
                    dispatcher.context.metadata.observe_leader_epoch(key.topic(), key.partition, place.epoch);
                now
            }
            (None, _, Some(leader)) => return self.queue(cursor, leader),
        };
        self.delayed.entry(due).or_default().push(cursor);
    }

    fn queue(&mut self, mut cursor: Box<Cursor>, leader: NodeId) {
        cursor.topic_id = cursor.listed_id.or(cursor.topic_id);
        let needs_validation = cursor.leader_epoch >= 0 && cursor.validated_in != Some(cursor.leader_epoch);
        match cursor.start {
            Start::At(place) if place.epoch >= 0 && needs_validation => {
                self.sources.entry(leader).or_default().validating.waiting.push(cursor)
            }
            Start::At(_) => {
                let expiry = cursor.replica.map(|replica| replica.until);
                self.first_replica_expiry = self.first_replica_expiry.into_iter().chain(expiry).min();
                let broker = cursor.replica.map_or(leader, |replica| replica.id);
                self.sources.entry(broker).or_default().waiting.push(cursor);
            }
            _ => self.sources.entry(leader).or_default().listing.waiting.push(cursor),
        }
    }

    fn on_no_leader(&mut self, cursor: &mut Cursor, topic: Option<&Topic>, dispatcher: &Dispatcher) {
        let metadata = &dispatcher.context.metadata;
        self.missing.note("consumer", topic, cursor.key().partition, dispatcher.now());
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

    /// Whether anything has to wait for memory.
    fn send(&mut self, cluster: &Cluster, dispatcher: &mut Dispatcher) -> bool {
        let busy = self.sources.values().filter(|source| !source.is_idle());
        let mut room = Room::new(&self.prefetch, busy.map(Source::reserved), &dispatcher.context.config);
        let mut ready = Vec::new();
        for (id, source) in &mut self.sources {
            let Some(node) = cluster.node(*id) else {
                source.give_up_announced(&mut self.changed, dispatcher);
                continue;
            };
            source.locate(node, dispatcher);
            ready.extend(source.needs_memory(dispatcher).then_some((node, source)));
        }
        // When memory is short, the broker that has waited longest gets it.
        ready.sort_by_key(|(_, source)| source.served_at);
        for (_, source) in &mut ready {
            source.admit(&mut room);
        }
        for (node, source) in ready {
            source.fetch(node, &mut room, dispatcher);
        }
        room.is_short
    }

    /// Keeps the lag true where no fetch does, and takes memory back from long pauses.
    fn tend_unfetched(&mut self, is_memory_short: bool, cluster: &Cluster, dispatcher: &mut Dispatcher) {
        if is_memory_short || !self.withheld.is_empty() {
            let stalled = self.sources.values().filter(|_| is_memory_short).flat_map(Source::fetching);
            self.ends.ask_if_due(self.withheld.values().map(Box::as_ref).chain(stalled), cluster, dispatcher);
        }
        if is_memory_short && self.next_eviction.is_none_or(|time| dispatcher.is_due(time)) {
            let now = dispatcher.now();
            self.feeds.values().for_each(|feed| feed.evict_if_idle(LONG_PAUSE, now));
            dispatcher.wake_by(*self.next_eviction.insert(now + LONG_PAUSE));
        }
    }
}
