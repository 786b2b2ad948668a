//! From an UpdateMetadata request to the next view.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::view::{Held, Incomplete, View};
use super::{Receipt, TrustFull};
use crate::cluster::{Label, Nodes, Partitions, PartitionsBuilder, Row, TopicHead, is_internal};
use crate::publish::{Published, RetiredSnapshots, Versioned};
use crate::wire::update_metadata::{BrokerEntry, DELETED, PartitionEntry, TopicEntry, UpdateMetadata};
use crate::{Cluster, Error, ErrorCode, Node, Topic};

pub(super) struct Writer {
    pub(super) trust_full: TrustFull,
    pub(super) broker_epoch: i64,
    controller_epoch: i32,
    current: Arc<View>,
    retired: RetiredSnapshots<View>,
    /// The version and the bytes that gave the current brokers.
    known_brokers: (i16, Vec<u8>),
    free_slots: Vec<u32>,
    slots: u32,
    builder: PartitionsBuilder,
}

/// Where the next partitions of a new topic come from.
enum Source<'a> {
    /// These positions in the old topic; never none.
    Kept(Held<'a>, Range<usize>),
    Named(&'a PartitionEntry<'a>),
}

impl Source<'_> {
    fn numbers(&self) -> impl DoubleEndedIterator<Item = i32> + ExactSizeIterator {
        let positions = if let Self::Kept(_, positions) = self { positions.clone() } else { 0..1 };
        positions.map(move |position| match self {
            Self::Kept(held, _) => held.number(position),
            Self::Named(entry) => entry.index,
        })
    }
}

/// A view in the making.
struct Draft<'a> {
    view: View,
    removed: Vec<(Arc<str>, i32)>,
    /// One topic's partitions by number. The buffers are reused from topic to topic.
    named: Vec<&'a PartitionEntry<'a>>,
    merged: Vec<Source<'a>>,
}

impl Writer {
    pub(super) fn new(current: Arc<View>) -> Self {
        Self {
            trust_full: TrustFull::Nobody,
            broker_epoch: -1,
            controller_epoch: 0,
            current,
            retired: RetiredSnapshots::new(),
            known_brokers: (-1, Vec::new()),
            free_slots: Vec::new(),
            slots: 0,
            builder: PartitionsBuilder::default(),
        }
    }

    pub(super) fn set_auto_create(&mut self, published: &Published<View>, auto_create: bool) {
        self.publish(published, View { auto_create, ..self.current.successor() });
    }

    pub(super) fn mirror(&mut self, published: &Published<View>, source: &Cluster, listener: &str) {
        let mut view = self.current.successor();
        view.cluster.topics = source.topics.clone();
        // What was left out last time is never shared.
        for failed in
            source.topics.unshared(&self.current.cluster.topics).filter(|topic| topic.error().is_some())
        {
            view.cluster.topics.remove(failed.label());
        }
        view.cluster.nodes = if source.is_bootstrap() { Arc::default() } else { source.nodes.clone() };
        view.cluster.controller = source.controller;
        view.cluster.id = source.id.clone().or(view.cluster.id.take());
        view.listeners = Arc::new([(listener.into(), Nodes::new(view.cluster.nodes().to_vec()))].into());
        view.incomplete = Arc::default();
        self.known_brokers = (-1, Vec::new());
        self.free_slots.clear();
        self.slots = source.topics.slot_count();
        self.publish(published, view);
    }

    fn publish(&mut self, published: &Published<View>, view: View) {
        self.current = Arc::new(view);
        published.announce(self.current.version());
        published.replace(self.current.clone(), &mut self.retired);
        self.retired.reclaim();
    }

    pub(super) fn apply(
        &mut self,
        published: &Published<View>,
        body: &[u8],
        version: i16,
    ) -> Result<Receipt, Error> {
        let known_brokers = if self.known_brokers.0 == version { &self.known_brokers.1[..] } else { &[] };
        let mut request = UpdateMetadata::decode(body, version, known_brokers)?;
        let refused = |code| Ok(Receipt { code, version, removed: Vec::new() });
        if request.broker_epoch != -1 && request.broker_epoch < self.broker_epoch {
            return refused(ErrorCode::STALE_BROKER_EPOCH);
        }
        if request.controller_epoch < self.controller_epoch {
            return refused(ErrorCode::STALE_CONTROLLER_EPOCH);
        }
        self.controller_epoch = request.controller_epoch;

        // Stable, so that the last entry for a partition still wins.
        request.topics.sort_by_key(|topic| topic.name);
        let old = self.current.clone();
        let Draft { view, mut removed, .. } = self.draft(&old, &request);
        // Or `publish` would find it still in use, and leave it for the next update to free.
        drop(old);
        removed.sort_unstable();
        removed.dedup();
        if request.brokers.is_some() {
            self.known_brokers = (version, request.broker_bytes.to_vec());
        }
        self.publish(published, view);
        Ok(Receipt { code: ErrorCode::NONE, version, removed })
    }

    fn draft<'a>(&mut self, old: &'a View, request: &'a UpdateMetadata<'a>) -> Draft<'a> {
        let mut draft =
            Draft { view: old.successor(), removed: Vec::new(), named: Vec::new(), merged: Vec::new() };
        draft.view.cluster.controller = request.controller;
        if let Some(brokers) = &request.brokers {
            set_brokers(&mut draft.view, brokers);
        }
        let is_full = request.is_full
            && self.trust_full != TrustFull::Nobody
            && (request.from_kraft || self.trust_full != TrustFull::KraftController);

        for entries in request.topics.chunk_by(|a, b| a.name == b.name) {
            let mut held = old.held(entries[0].name);
            let id = entries[entries.len() - 1].id.unwrap_or_else(|| held?.topic.id());
            // A topic that only gains or loses its id is the same topic, and keeps its offsets.
            let has_other_id = |held: &Held<'_>| held.topic.id().zip(id).is_some_and(|(old, new)| old != new);
            if let Some(recreated) = held.take_if(|held| is_full && has_other_id(held)) {
                self.drop_topic(&mut draft, recreated);
            }
            draft.merge(held, entries, &request.partitions, is_full);
            let head = TopicHead { id, error: ErrorCode::NONE, internal: is_internal(entries[0].name) };
            self.rebuild(&mut draft, entries[0].name, head, held);
        }

        let nodes = draft.view.cluster.nodes.clone();
        if is_full || !Arc::ptr_eq(&nodes, &old.cluster.nodes) {
            let is_named = |held: &Held<'_>| {
                request.topics.binary_search_by_key(&held.topic.name(), |entry| entry.name).is_ok()
            };
            for held in old.all_held().filter(|held| !is_named(held)) {
                if is_full {
                    self.drop_topic(&mut draft, held);
                } else {
                    put(&mut draft.view, held.topic.edited(&[], &nodes), held.numbers.map(<[i32]>::to_vec));
                }
            }
        }
        draft
    }

    fn drop_topic(&mut self, draft: &mut Draft<'_>, held: Held<'_>) {
        draft.report(
            held.topic.name(),
            (0..held.topic.partition_count()).map(|position| held.number(position)),
        );
        self.take_out(&mut draft.view, held);
    }

    fn take_out(&mut self, view: &mut View, held: Held<'_>) {
        view.cluster.topics.remove(held.topic.label());
        if held.numbers.is_some() {
            Arc::make_mut(&mut view.incomplete).remove(held.topic.name());
        }
        self.free_slots.push(held.topic.label().slot());
    }

    /// Replaces the topic with what [`Draft::merge`] left.
    fn rebuild(&mut self, draft: &mut Draft<'_>, name: &str, head: TopicHead, mut held: Option<Held<'_>>) {
        let count = draft.merged.iter().map(|source| source.numbers().len()).sum();
        let numbers = || draft.merged.iter().flat_map(Source::numbers);
        let is_complete = numbers().next_back().is_some_and(|last| last as usize == count - 1);
        let numbers = (!is_complete).then(|| numbers().collect());
        if let Some(moving) = held.take_if(|held| count == 0 || held.numbers.is_none() != is_complete) {
            self.take_out(&mut draft.view, moving);
        }
        if count == 0 {
            return;
        }
        let label =
            held.map_or_else(|| Label::new(name, self.free_slot()), |held| held.topic.label().clone());
        let nodes = draft.view.cluster.nodes.clone();
        let partitions = self.build(&draft.merged, count, &nodes);
        put(&mut draft.view, Topic::new(label, nodes, head, partitions), numbers);
    }

    fn build(&mut self, merged: &[Source<'_>], count: usize, nodes: &Nodes) -> Partitions {
        self.builder.begin(count);
        let mut to = 0;
        for source in merged {
            match source {
                Source::Kept(held, positions) => {
                    let old = held.topic.arrays();
                    for from in positions.clone() {
                        self.builder.copy(old, from, to, old.reported(from));
                        to += 1;
                    }
                }
                &Source::Named(&PartitionEntry { leadership, replicas, isr, offline, .. }) => {
                    let row = Row { error: ErrorCode::NONE, leadership, replicas, isr, offline };
                    self.builder.put(to as u32, row).expect("each position is filled once");
                    to += 1;
                }
            }
        }
        self.builder.finish(nodes).expect("positions have no gaps")
    }

    fn free_slot(&mut self) -> u32 {
        self.free_slots.pop().unwrap_or_else(|| {
            self.slots += 1;
            self.slots - 1
        })
    }
}

impl<'a> Draft<'a> {
    /// Lays the partitions that `entries` name over those that are held, in order of their numbers.
    /// A full update keeps no others.
    fn merge(
        &mut self,
        held: Option<Held<'a>>,
        entries: &[TopicEntry<'_>],
        partitions: &'a [PartitionEntry<'a>],
        is_full: bool,
    ) {
        self.named.clear();
        self.named.extend(entries.iter().flat_map(|entry| &partitions[entry.partitions.clone()]));
        self.named.sort_by_key(|entry| entry.index);
        self.merged.clear();

        let mut removed = Vec::new();
        // The lowest number that is still to be dealt with. It can pass `i32::MAX`.
        let mut next = 0;
        let keep = |numbers: Range<usize>| {
            let held = held?;
            let positions = held.count_below(numbers.start)..held.count_below(numbers.end);
            (!positions.is_empty()).then_some(Source::Kept(held, positions))
        };
        for repeats in self.named.chunk_by(|a, b| a.index == b.index) {
            let entry = repeats[repeats.len() - 1];
            self.merged.extend(keep(next..entry.index as usize));
            next = entry.index as usize + 1;
            if entry.leadership.leader != DELETED {
                self.merged.push(Source::Named(entry));
            }
            // Held or not: a broker that started during the deletion may still have offsets for it.
            if repeats.iter().any(|entry| entry.leadership.leader == DELETED) {
                removed.push(entry.index);
            }
        }
        self.merged.extend(keep(next..usize::MAX));
        if is_full {
            for absent in self.merged.extract_if(.., |source| matches!(source, Source::Kept(..))) {
                removed.extend(absent.numbers());
            }
        }
        if !removed.is_empty() {
            self.report(entries[0].name, removed);
        }
    }

    fn report(&mut self, topic: &str, removed: impl IntoIterator<Item = i32>) {
        let topic = Arc::<str>::from(topic);
        self.removed.extend(removed.into_iter().map(|number| (topic.clone(), number)));
    }
}

fn put(view: &mut View, topic: Topic, numbers: Option<Vec<i32>>) {
    match numbers {
        None => view.cluster.topics.put(Arc::new(topic)),
        Some(numbers) => {
            Arc::make_mut(&mut view.incomplete)
                .insert(topic.name().into(), Arc::new(Incomplete { numbers, topic }));
        }
    }
}

fn set_brokers(view: &mut View, brokers: &[BrokerEntry<'_>]) {
    // Of several entries for one id, or for one broker's listener, the last wins.
    let brokers: BTreeMap<_, _> = brokers.iter().map(|broker| (broker.id, broker)).collect();
    let (mut live, mut listeners) = (Vec::new(), BTreeMap::<&str, Vec<Node>>::new());
    for (id, broker) in brokers {
        let node = |&(_, host, port): &(&str, &str, u16)| Node::new(id, host, port, broker.rack);
        live.push(node(broker.endpoints.first().unwrap_or(&("", "", 0))));
        for endpoint in &broker.endpoints {
            let nodes = listeners.entry(endpoint.0).or_default();
            nodes.pop_if(|repeated| repeated.id() == id);
            nodes.push(node(endpoint));
        }
    }
    for (listener, nodes) in listeners.iter().filter(|(_, nodes)| nodes.len() < live.len()) {
        tracing::warn!(
            ?listener,
            have = nodes.len(),
            live = live.len(),
            "only some live brokers have this listener"
        );
    }
    if view.cluster.nodes() != live {
        view.cluster.nodes = Arc::new(Nodes::new(live));
    }
    view.listeners =
        Arc::new(listeners.into_iter().map(|(name, nodes)| (name.into(), Nodes::new(nodes))).collect());
}
