//! From an UpdateMetadata request to the next view.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::names::is_internal;
use super::view::{Held, Incomplete, View};
use super::{Receipt, TrustFull};
use crate::cluster::{Label, Nodes, Partitions, PartitionsBuilder, Row, TopicHead};
use crate::publish::{Published, RetiredSnapshots, Versioned};
use crate::wire::update_metadata::{BrokerEntry, DELETED, PartitionEntry, TopicEntry, UpdateMetadata};
use crate::{Error, ErrorCode, Node, Topic};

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

/// Where a partition of the next topic comes from.
#[derive(Clone, Copy)]
enum Source<'a> {
    Kept { position: usize },
    Named(&'a PartitionEntry<'a>),
}

/// A view in the making.
struct Draft<'a> {
    view: View,
    removed: Vec<(Arc<str>, i32)>,
    /// One topic's partitions by number. The buffers are reused from topic to topic.
    named: Vec<&'a PartitionEntry<'a>>,
    merged: Vec<(i32, Source<'a>)>,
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

    fn publish(&mut self, published: &Published<View>, view: View) {
        self.current = Arc::new(view);
        published.announce(self.current.version());
        published.replace(self.current.clone(), &mut self.retired);
        self.retired.reclaim();
    }

    pub(super) fn apply(&mut self, published: &Published<View>, body: &[u8], version: i16) -> Result<Receipt, Error> {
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
        let Draft { view, mut removed, .. } = self.draft(&request);
        removed.sort_unstable();
        removed.dedup();
        if request.brokers.is_some() {
            self.known_brokers = (version, request.broker_bytes.to_vec());
        }
        self.publish(published, view);
        Ok(Receipt { code: ErrorCode::NONE, version, removed })
    }

    fn draft<'a>(&mut self, request: &'a UpdateMetadata<'a>) -> Draft<'a> {
        let old = self.current.clone();
        let mut draft = Draft { view: old.successor(), removed: Vec::new(), named: Vec::new(), merged: Vec::new() };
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
            let is_named = |held: &Held<'_>| request.topics.binary_search_by_key(&held.topic.name(), |entry| entry.name).is_ok();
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
        draft.report(held.topic.name(), held.partitions().map(|(_, number)| number));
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
        let is_complete = draft.merged.last().is_some_and(|(last, _)| *last as usize == draft.merged.len() - 1);
        let nodes = draft.view.cluster.nodes.clone();
        let partitions = self.build(&draft.merged, held.map(|held| held.topic.arrays()), &nodes);
        if let Some(moving) = held.take_if(|held| draft.merged.is_empty() || held.numbers.is_none() != is_complete) {
            self.take_out(&mut draft.view, moving);
        }
        if draft.merged.is_empty() {
            return;
        }
        let label = held.map_or_else(|| Label::new(name, self.free_slot()), |held| held.topic.label().clone());
        let numbers = (!is_complete).then(|| draft.merged.iter().map(|(number, _)| *number).collect());
        put(&mut draft.view, Topic::new(label, nodes, head, partitions), numbers);
    }

    fn build(&mut self, merged: &[(i32, Source<'_>)], old: Option<&Partitions>, nodes: &Nodes) -> Partitions {
        self.builder.begin(merged.len());
        for (to, (_, source)) in merged.iter().enumerate() {
            match (*source, old) {
                (Source::Kept { position }, Some(old)) => self.builder.copy(old, position, to, old.reported(position)),
                (Source::Kept { .. }, None) => unreachable!("only an old topic has partitions to keep"),
                (Source::Named(&PartitionEntry { leadership, replicas, isr, offline, .. }), _) => {
                    let row = Row { error: ErrorCode::NONE, leadership, replicas, isr, offline };
                    self.builder.put(to as u32, row).expect("each position is filled once");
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
    fn merge(&mut self, held: Option<Held<'_>>, entries: &[TopicEntry<'_>], partitions: &'a [PartitionEntry<'a>], is_full: bool) {
        self.named.clear();
        self.named.extend(entries.iter().flat_map(|entry| &partitions[entry.partitions.clone()]));
        self.named.sort_by_key(|entry| entry.index);
        self.merged.clear();

        let mut kept = held.into_iter().flat_map(Held::partitions).peekable();
        let keep = |(position, number)| (number, Source::Kept { position });
        let mut removed = Vec::new();
        for repeats in self.named.chunk_by(|a, b| a.index == b.index) {
            let entry = repeats[repeats.len() - 1];
            while let Some(lower) = kept.next_if(|(_, number)| *number < entry.index) {
                self.merged.push(keep(lower));
            }
            kept.next_if(|(_, number)| *number == entry.index);
            if entry.leadership.leader != DELETED {
                self.merged.push((entry.index, Source::Named(entry)));
            }
            // Held or not: a broker that started during the deletion may still have offsets for it.
            if repeats.iter().any(|entry| entry.leadership.leader == DELETED) {
                removed.push(entry.index);
            }
        }
        self.merged.extend(kept.map(keep));
        if is_full {
            let absent = self.merged.extract_if(.., |(_, source)| matches!(source, Source::Kept { .. }));
            removed.extend(absent.map(|(number, _)| number));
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
            Arc::make_mut(&mut view.incomplete).insert(topic.name().into(), Arc::new(Incomplete { numbers, topic }));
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
        tracing::warn!(?listener, have = nodes.len(), live = live.len(), "only some live brokers have this listener");
    }
    if view.cluster.nodes() != live {
        view.cluster.nodes = Arc::new(Nodes::new(live));
    }
    view.listeners = Arc::new(listeners.into_iter().map(|(name, nodes)| (name.into(), Nodes::new(nodes))).collect());
}
