//! Random histories of updates, against a model made of plain maps.

use std::collections::{BTreeMap, BTreeSet};

use kmeta::broker::MetadataCache;

use crate::peer::{METADATA_VERSIONS, NULL, all_topics, as_of, ask, by_entry, by_name, code_of, removed};
use crate::support::count;
use crate::support::dice::{Dice, seeded_bytes};
use crate::support::model::{Broker, Partition, Reply, Topic, failed_topic};
use crate::updates::{DELETED, Endpoint, FULL, LiveBroker, PLAINTEXT, PROTOCOLS, Update};

const NAMES: [&str; 5] =
    ["a", "b", "c", "__consumer_offsets", "a.name.that.is.too.long.to.be.held.inline.by.any.table"];
const LISTENERS: [&str; 3] = [PLAINTEXT, "SSL", "OUTSIDE"];
const BROKER_EPOCH: i64 = 10;

#[derive(Default)]
struct Model {
    is_migrating: bool,
    controller: i32,
    controller_epoch: i32,
    /// By id, then by listener.
    brokers: BTreeMap<i32, BTreeMap<&'static str, Broker>>,
    partitions: BTreeMap<(String, i32), Partition>,
    ids: BTreeMap<String, u128>,
}

impl Model {
    /// The error code, and the partitions to report.
    fn apply(&mut self, update: &Update, version: i16) -> (i16, Vec<(String, i32)>) {
        if version >= 5 && update.broker_epoch != -1 && update.broker_epoch < BROKER_EPOCH {
            return (77, vec![]);
        }
        if update.controller_epoch < self.controller_epoch {
            return (11, vec![]);
        }
        (self.controller, self.controller_epoch) = (update.controller.max(-1), update.controller_epoch);
        self.brokers = update.brokers.iter().map(|broker| (broker.id, listeners(broker, version))).collect();

        let (old_ids, mut named, mut removed) = (self.ids.clone(), BTreeSet::new(), BTreeSet::new());
        let held: Vec<_> = self.partitions.keys().cloned().collect();
        for topic in &update.topics {
            if version >= 5 {
                self.ids.insert(topic.name.clone(), if version >= 7 { topic.id } else { 0 });
            }
            for partition in &topic.partitions {
                let key = (topic.name.clone(), partition.id);
                named.insert(key.clone());
                if partition.leader == DELETED {
                    self.partitions.remove(&key);
                    removed.insert(key);
                } else {
                    let offline = if version >= 4 { partition.offline.clone() } else { vec![] };
                    self.partitions.insert(key, Partition { offline, ..partition.clone() });
                }
            }
        }
        if version == 8 && update.kind == FULL && update.from_kraft && self.is_migrating {
            self.partitions.retain(|key, _| named.contains(key));
            let is_recreated =
                |name| old_ids.get(name).is_some_and(|old| ![0, *old].contains(&self.ids[name]));
            removed.extend(held.iter().filter(|key| !named.contains(key) || is_recreated(&key.0)).cloned());
        }
        self.ids.retain(|name, id| *id != 0 && self.partitions.keys().any(|key| key.0 == *name));
        (0, removed.into_iter().collect())
    }

    fn on(&self, id: i32, listener: &str) -> Option<&Broker> {
        self.brokers.get(&id)?.get(listener)
    }

    fn topic(&self, name: &str, version: i16, listener: &str) -> Option<Topic> {
        let answered = |held: &Partition| {
            let mut partition = held.clone();
            if version == 0 {
                partition.replicas.retain(|id| self.on(*id, listener).is_some());
                partition.isr.retain(|id| self.on(*id, listener).is_some());
            }
            if self.on(held.leader, listener).is_none() {
                partition.error =
                    if version >= 6 && self.brokers.contains_key(&held.leader) { 72 } else { 5 };
                partition.leader = -1;
            } else if partition != *held {
                partition.error = 9;
            }
            partition
        };
        let partitions: Vec<_> =
            self.partitions.iter().filter(|(key, _)| key.0 == name).map(|(_, held)| answered(held)).collect();
        let (id, internal) = (self.ids.get(name).copied().unwrap_or(0), name.starts_with("__"));
        (!partitions.is_empty()).then(|| Topic { name: name.into(), id, error: 0, internal, partitions })
    }

    fn reply(&self, listener: &str, topics: impl Iterator<Item = Topic>) -> Reply {
        let brokers = self.brokers.keys().filter_map(|id| self.on(*id, listener).cloned()).collect();
        let (cluster_id, topics) = (Some("one".into()), topics.collect());
        Reply { cluster_id, controller: self.controller, brokers, topics, ..Reply::default() }.sorted()
    }
}

fn listeners(broker: &LiveBroker, version: i16) -> BTreeMap<&'static str, Broker> {
    let endpoints = if version == 0 { &broker.endpoints[..1] } else { &broker.endpoints };
    let entry = |endpoint: &Endpoint| {
        let listener = match version {
            0 => PLAINTEXT,
            1 | 2 => PROTOCOLS[endpoint.protocol as usize],
            _ => endpoint.listener,
        };
        let rack = broker.rack.clone().filter(|_| version >= 2);
        (listener, Broker { id: broker.id, host: endpoint.host.clone(), port: endpoint.port, rack })
    };
    endpoints.iter().map(entry).collect()
}

fn broker_id(dice: &mut Dice<'_>) -> i32 {
    if dice.one_in(24) { dice.pick(&[1024, 65_535, 65_536, i32::MAX]) } else { dice.below(4).into() }
}

fn brokers(dice: &mut Dice<'_>) -> Vec<LiveBroker> {
    let mut ids = if dice.one_in(2) { vec![0, 1, 2, 3] } else { vec![] };
    ids.extend(dice.list(4, broker_id));
    let endpoint = |dice: &mut Dice<'_>, listener, protocol| Endpoint {
        listener,
        protocol,
        host: dice.pick(&["a", "ü", ""]).into(),
        port: dice.pick(&[9092, 0, u16::MAX]),
    };
    let broker = |id| {
        let mut endpoints = if dice.one_in(8) { vec![] } else { vec![endpoint(dice, PLAINTEXT, 0)] };
        for (listener, protocol) in dice.list(2, |dice| (dice.pick(&LISTENERS), dice.below(4).into())) {
            endpoints.push(endpoint(dice, listener, protocol));
        }
        LiveBroker { id, rack: dice.pick(&[None, Some("east"), Some("")]).map(Into::into), endpoints }
    };
    ids.into_iter().map(broker).collect()
}

/// No two names share an id.
fn topic_id(name: usize, life: u8) -> u128 {
    (u128::from(life) << 120) + name as u128
}

fn topic(dice: &mut Dice<'_>) -> Topic {
    let (name, factor, is_healthy) = (usize::from(dice.below(5)), dice.below(5), dice.one_in(2));
    let is_deletion = dice.one_in(4);
    let numbers = match dice.below(3) {
        0 => dice.list(4, |dice| if dice.one_in(24) { i32::MAX } else { dice.below(5).into() }),
        _ if is_deletion => (0..5).chain([i32::MAX]).collect(),
        _ => (0..dice.below(6).into()).collect(),
    };
    let partition = |id| {
        let replicas: Vec<_> = (0..factor).map(|_| broker_id(dice)).collect();
        let (leader, epoch) =
            (if is_deletion { DELETED } else { broker_id(dice) }, dice.pick(&[0, 1, 300, -1, i32::MAX]));
        let mut partition =
            Partition { id, leader, epoch, isr: replicas.clone(), replicas, ..Partition::default() };
        match if is_healthy { u8::MAX } else { dice.below(12) } {
            0 | 1 => partition.leader = dice.pick(&[-1, DELETED, -3, i32::MIN]),
            2 | 3 => partition.isr = dice.list(4, broker_id),
            4 | 5 => partition.offline = dice.list(2, broker_id),
            6 => partition.replicas = dice.list(9, |dice| broker_id(dice) - 1),
            7 if dice.one_in(4) => partition.replicas = vec![1; dice.pick(&[122, 126, 127, 128])],
            _ => {}
        }
        partition
    };
    let partitions = numbers.into_iter().map(partition).collect();
    let id = if dice.one_in(6) { 0 } else { topic_id(name, dice.pick(&[1, 1, 255])) };
    Topic { name: NAMES[name].into(), id, partitions, ..Topic::default() }
}

fn compare(cache: &MetadataCache, model: &Model, versions: impl Iterator<Item = i16>, context: &str) {
    let view = cache.view();
    for (version, listener) in versions.flat_map(|version| LISTENERS.map(|listener| (version, listener))) {
        let context = format!("{context}, v{version} on {listener}");
        let topics = NAMES.map(|name| model.topic(name, version, listener));
        let all = model.reply(listener, topics.iter().flatten().cloned());
        assert_eq!(ask(&view, &all_topics(version), version, listener), as_of(&all, version), "{context}");

        let named = NAMES.iter().zip(topics).map(|(name, topic)| topic.unwrap_or(failed_topic(name, 3)));
        let expected = as_of(&model.reply(listener, named), version);
        assert_eq!(ask(&view, &by_name(&NAMES), version, listener), expected, "{context}");

        if version >= 12 {
            let ids = [0, 1, 2, 3, 4].map(|name| topic_id(name, 1));
            let find = |id| all.topics.iter().find(|topic| topic.id == id).cloned();
            let topics = ids.into_iter().map(|id| find(id).unwrap_or(failed_topic(NULL, 100).with_id(id)));
            let answer = ask(&view, &by_entry(&ids.map(|id| (None, id))), version, listener);
            assert_eq!(answer, model.reply(listener, topics), "{context}");
        }
    }
    for name in NAMES {
        let held: Vec<_> =
            model.partitions.iter().filter(|(key, _)| key.0 == name).map(|(_, held)| held).collect();
        let is_routable = held.last().is_some_and(|last| last.id as usize == held.len() - 1);
        let live = |partition: &&Partition| {
            model.brokers.contains_key(&partition.leader).then_some(partition.leader)
        };
        let leaders = view.cluster().topic(name).map(|topic| {
            topic
                .partitions()
                .map(|partition| partition.leader().map(|node| node.id().get()))
                .collect::<Vec<_>>()
        });
        assert_eq!(leaders, is_routable.then(|| held.iter().map(live).collect()), "{context}, {name}");
    }
}

#[test]
fn the_cache_agrees_with_the_model_after_every_update() {
    for seed in 0..count(30, 2000) {
        let bytes = seeded_bytes(seed, 1 << 14);
        let dice = &mut Dice(&bytes);
        let mut model = Model { is_migrating: dice.one_in(2), controller: -1, ..Model::default() };
        let cache = MetadataCache::new("one").migrating(model.is_migrating);
        cache.set_broker_epoch(BROKER_EPOCH);
        let (mut live, mut version) = (brokers(dice), 8);
        for step in 0..30 {
            if dice.one_in(3) {
                live = brokers(dice);
            }
            if dice.one_in(3) {
                version = dice.below(12).min(8).into();
            }
            let update = Update {
                controller: broker_id(dice) - 2,
                controller_epoch: model.controller_epoch + dice.pick(&[0, 0, 0, 0, 0, 1, 2, -1]),
                broker_epoch: BROKER_EPOCH + dice.pick(&[0, 0, 0, 0, 0, 1, -11, -1]),
                from_kraft: !dice.one_in(4),
                kind: dice.below(3) as i8,
                topics: dice.list(4, topic),
                brokers: live
                    .iter()
                    .filter(|broker| version > 0 || !broker.endpoints.is_empty())
                    .cloned()
                    .collect(),
            };
            let (receipt, context) =
                (cache.apply(&update.body(version), version).unwrap(), format!("seed {seed}, step {step}"));
            assert_eq!(
                (code_of(&receipt, version), removed(&receipt)),
                model.apply(&update, version),
                "{context}"
            );
            // Every version at every tenth step, and one in between.
            let chosen = i16::from(dice.below(14));
            compare(
                &cache,
                &model,
                METADATA_VERSIONS.filter(|version| step % 10 == 9 || *version == chosen),
                &context,
            );
        }
        assert!(!dice.is_spent());
    }
}
