//! Any sequence of responses, hints, failures and clock steps leaves what the plain reference leaves.

use std::collections::BTreeMap;

use kmeta::driver::LeaderHint;
use kmeta::{Cluster, FetchReason, LookupError, NodeId, Reader, Snapshot, TopicHandle};

use super::super::dice::Dice;
use super::super::model::{Broker, Reply, Topic, broker, failed_topic, reply, topic};
use super::super::reference::Reference;
use super::super::sim::{Sent, Sim, config, leaders, ms, secs};
use super::decoding::read_by_kafka_protocol;
use super::events::assert_changes_lead_to;

const NAMES: [&str; 4] = ["a", "b", "c", "d"];
const MOST_STEPS: usize = 300;

struct History<'a> {
    dice: Dice<'a>,
    sim: Sim,
    reference: Reference,
    /// What the next broker will say. It drifts, so that most topics repeat their bytes.
    world: Reply,
    handles: BTreeMap<&'static str, TopicHandle>,
    in_flight: Option<Sent>,
    reader: Reader,
    /// The version that is due, rebootstraps aside.
    version: u64,
}

pub fn history_matches_the_reference(bytes: &[u8]) {
    let mut dice = Dice(bytes);
    let all_topics = dice.one_in(4);
    let sim = Sim::new(config().metadata_all_topics(all_topics));
    let (reader, mut older) = (sim.metadata.reader(), sim.metadata.snapshot());
    let reference = Reference { all_topics, head: Reply::of(&older), ..Reference::default() };
    let world = reply(NAMES.map(|name| topic(name, &[(1, 2), (2, 2)])));
    let mut history = History {
        dice,
        sim,
        reference,
        world,
        handles: BTreeMap::new(),
        in_flight: None,
        reader,
        version: 1,
    };
    for step in 0..MOST_STEPS {
        if history.dice.is_spent() {
            break;
        }
        let old = history.sim.metadata.snapshot();
        history.step();
        let new = history.check();
        assert_changes_lead_to(&new, &old);
        if step % 7 == 0 {
            assert_changes_lead_to(&new, &older);
            older = new;
        }
    }
}

impl History<'_> {
    fn step(&mut self) {
        let (name, metadata) = (self.dice.pick(&NAMES), self.sim.metadata.clone());
        match self.dice.below(24) {
            0..=8 => self.respond(),
            9..=12 => self.drift(name),
            13..=15 => {
                self.handles.insert(name, metadata.track(name).unwrap());
                let tracked = self.reference.tracked.entry(name.into()).or_default();
                // Replacing a handle drops the old one, which counts as a use.
                tracked.used |= std::mem::replace(&mut tracked.has_handle, true);
            }
            16 => {
                if let (Some(_), Some(tracked)) =
                    (self.handles.remove(name), self.reference.tracked.get_mut(name))
                {
                    (tracked.has_handle, tracked.used) = (false, true);
                }
            }
            17 => {
                let forgotten = self.reference.tracked.remove(name);
                assert_eq!(metadata.forget(name), forgotten.is_some());
                self.version += u64::from(forgotten.is_some_and(|tracked| tracked.topic.is_some()));
                if let Some(handle) = self.handles.remove(name) {
                    assert_eq!(self.reader.route(&handle, b""), Err(LookupError::Forgotten));
                }
            }
            18 | 19 => self.hint(name),
            20 => self.sim.now += self.dice.pick(&[ms(50), secs(20), secs(200)]),
            21 => self.in_flight = Some(self.take_fetch()),
            22 => self.fail(),
            _ => {
                let tracked = self.reference.tracked.get_mut(name);
                let miss = metadata
                    .route(name, b"")
                    .err()
                    .filter(|error| !matches!(error, LookupError::Unavailable(_)));
                match tracked {
                    Some(tracked) if tracked.topic.is_some() => {
                        assert_eq!(miss, None);
                        tracked.used = true;
                    }
                    Some(_) => assert_eq!(miss, Some(LookupError::Pending)),
                    None => assert_eq!(miss, Some(LookupError::Untracked)),
                }
                self.handles.get(name).inspect(|handle| metadata.request_creation(handle));
            }
        }
    }

    fn drift(&mut self, name: &str) {
        let (dice, world) = (&mut self.dice, &mut self.world);
        world.topics.retain(|topic| topic.name != name || topic.error == 0);
        let position = world.topics.iter().position(|topic| topic.name == name).unwrap_or_else(|| {
            world.topics.push(topic(name, &[(1, 2)]));
            world.topics.len() - 1
        });
        let changed = &mut world.topics[position];
        let count = changed.partitions.len().max(1) as u8;
        match (dice.below(14), changed.partitions.get_mut(usize::from(dice.below(count)))) {
            (0..=3, Some(partition)) => {
                (partition.leader, partition.epoch) =
                    (dice.pick(&[1, 2, 3, 4, -1]), i32::from(dice.below(8)) - 1)
            }
            (4, Some(partition)) => {
                (partition.isr, partition.offline) =
                    (dice.list(3, |dice| dice.pick(&[1, 2, 70_000])), dice.list(1, |_| 3))
            }
            (5, Some(partition)) => partition.error = dice.pick(&[0, 5, 9]),
            // This usually leaves a gap.
            (6, Some(_)) => _ = changed.partitions.remove(0),
            (7, _) => changed.id = dice.below(3).into(),
            (8, _) => *changed = failed_topic(name, dice.pick(&[3, 5, 29, -1])).with_id(dice.below(2).into()),
            (9, _) => _ = world.topics.remove(position),
            (10, _) => changed.partitions.reverse(),
            (11, _) => {
                world.brokers = (1..=4).filter(|_| !dice.one_in(3)).map(broker).collect();
                world.brokers.iter_mut().for_each(|broker| broker.port += u16::from(dice.one_in(4)));
                world.controller = dice.pick(&[1, 2, -1]);
            }
            (12, _) => self.sim.api_version = dice.pick(&[13, 12, 9, 8, 4]),
            _ => {
                *changed = topic(name, &dice.list(4, |dice| (dice.pick(&[1, 2, 3]), dice.below(4).into())))
                    .with_id(changed.id)
            }
        }
    }

    fn take_fetch(&mut self) -> Sent {
        self.in_flight.take().unwrap_or_else(|| {
            if self.dice.one_in(2) {
                self.sim.metadata.request_update();
            }
            let sent = self.sim.send();
            assert!(sent.waited <= secs(301), "waited {:?}", sent.waited);
            if is_full(&sent) && !self.reference.all_topics {
                assert!(sent.request.names().iter().eq(self.reference.tracked.keys()));
            }
            sent
        })
    }

    fn respond(&mut self) {
        let sent = self.take_fetch();
        let (request, is_full) = (sent.request.clone(), is_full(&sent));
        let answer = if self.dice.one_in(4) { self.world.clone() } else { self.world.answering(&request) };
        let accepted = self.sim.metadata.update(sent.fetch, &answer.frame(request.version), self.sim.now);
        assert_eq!(accepted.is_ok(), !answer.brokers.is_empty(), "{accepted:?}");
        if accepted.is_ok() {
            self.reference.accept(
                &read_by_kafka_protocol(&answer.body(request.version), request.version),
                &request,
                is_full,
                self.sim.now,
            );
            self.version += 1;
        }
    }

    fn fail(&mut self) {
        let sent = self.take_fetch();
        let (version, is_bootstrap) = (sent.request.version, self.sim.metadata.snapshot().is_bootstrap());
        let mut frame = self.world.frame(version);
        match self.dice.below(3) {
            0 => return drop(sent),
            1 if !is_bootstrap => frame = self.world.clone().with_cluster_id("two").frame(version),
            _ => frame.truncate(frame.len().saturating_sub(usize::from(self.dice.below(255)) + 1)),
        }
        self.sim.metadata.update(sent.fetch, &frame, self.sim.now).unwrap_err();
    }

    fn hint(&mut self, name: &str) {
        let dice = &mut self.dice;
        let (partition, leader, epoch) =
            (dice.below(3).into(), dice.pick(&[1, 2, 4, -1]), dice.below(9).into());
        let endpoint =
            (leader >= 0 && dice.one_in(3)).then(|| Broker { port: 7, ..broker(dice.pick(&[4, 1])) });
        let applied = if leader < 0 {
            self.sim.metadata.observe_leader_epoch(name, partition, epoch).unwrap()
        } else {
            let hint = LeaderHint::new(name, partition, NodeId::new(leader), epoch);
            self.sim
                .metadata
                .apply_leader_hints(&[hint], endpoint.as_ref().map(Broker::to_node).as_slice())
                .unwrap()
                == 1
        };
        assert_eq!(applied, self.reference.hint(name, partition, leader, epoch, endpoint.as_ref()));
        self.version += u64::from(applied);
    }

    /// It looks nothing up by name in the live snapshot, because that would count as a use.
    fn check(&mut self) -> Snapshot {
        let (snapshot, expected) = (self.sim.metadata.snapshot(), self.reference.view());
        assert_eq!(Reply::of(&snapshot), expected);
        assert_eq!(snapshot.version().get(), self.version + self.sim.rebootstraps as u64);
        for (name, handle) in &self.handles {
            let topic =
                expected.topics.iter().find(|topic| topic.name == *name && !topic.partitions.is_empty());
            let view = |topic: &kmeta::Topic| (Topic::of(topic), leaders(topic), topic.leader(0).cloned());
            let ways = [
                handle.with_topic(view),
                self.reader.topic(handle).map(view),
                self.sim.metadata.with_topic(handle, view),
            ];
            let leader = |topic: &Topic| snapshot.node(NodeId::new(topic.partitions[0].leader)).cloned();
            let wanted = topic.map(|topic| (topic.clone(), expected.routes_of(topic), leader(topic)));
            assert!(ways.iter().all(|way| way.as_ref().ok() == wanted.as_ref()), "{ways:?}");
        }
        if !snapshot.is_bootstrap() {
            assert_equals_one_built_from_scratch(&snapshot, expected);
        }
        snapshot
    }
}

fn is_full(sent: &Sent) -> bool {
    !matches!(sent.fetch.reason(), FetchReason::NewTopic | FetchReason::CreateTopic)
}

fn assert_equals_one_built_from_scratch(incremental: &Cluster, mut content: Reply) {
    // No response can carry both an error and routes.
    content.topics.iter_mut().filter(|topic| !topic.partitions.is_empty()).for_each(|topic| topic.error = 0);
    let scratch = Cluster::decode(&content.body(12), 12).unwrap();
    let derived = |cluster: &Cluster| {
        let routes: BTreeMap<_, _> = cluster
            .topics()
            .map(|topic| (topic.name().to_owned(), (leaders(topic), topic.route(b"key").ok())))
            .collect();
        let led_by = |id| {
            let mut led: Vec<_> = cluster
                .partitions_on(NodeId::new(id))
                .map(|p| (p.topic().name().to_owned(), p.id()))
                .collect();
            led.sort();
            led
        };
        (routes, [1, 2, 3, 4].map(led_by))
    };
    assert_eq!(derived(incremental), derived(&scratch));
    let changes = incremental.changes_since(&scratch);
    assert!(
        changes.iter().all(|change| matches!(change, kmeta::Change::TopicErrorChanged { .. })),
        "{changes:?}"
    );
}
