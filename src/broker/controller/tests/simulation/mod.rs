//! Real controllers and caches through seeded histories of faults, on one thread and a virtual clock.
//!
//! `KMETA_FULL=1` runs 10,000 histories, and `KMETA_SEED=n` only that one. Nodes take turns event by
//! event, and an update that its sender has given up on never arrives.

mod referee;
mod steps;
mod world;

use std::collections::BTreeMap;
use std::hash::Hasher;
use std::{env, panic};

use crate::broker_side::controller::layout::{self, Overrides, Stored};
use crate::broker_side::controller::store::Watch;
use crate::{Cluster, NodeId, NodeIds};
use referee::{Counts, allows_unclean};
use steps::{TOPICS, UNCLEAN};
use world::World;

const STEPS: usize = 200;

/// Gives a digest of every commit and update, and how often each case came up.
fn history(seed: u64) -> (u64, Counts) {
    let mut world = World::new(seed);
    (0..world.size).for_each(|id| world.start(id));
    TOPICS[..2].iter().for_each(|topic| world.create(0, topic));
    if world.random.bool() {
        world.settle();
    }
    let failing = [0, 10, 30, 80][world.random.usize(..4)];
    world.record().failing = failing;
    (0..STEPS).for_each(|_| world.step());

    world.record().failing = 0;
    world.orphans.clear();
    world.nodes.retain(|_, node| !node.is_shutting_down);
    world.nodes.values_mut().for_each(|node| node.is_paused = false);
    world.post_isr_changes();
    // First with the survivors, since a start brings a full update that would hide what was missed.
    if !world.nodes.is_empty() {
        world.settle();
        world.check_rest();
    }
    if world.nodes.len() < world.size as usize {
        (0..world.size).for_each(|id| world.start(id));
        world.settle();
        world.check_rest();
    }
    let record = world.record();
    (record.history.finish(), record.counts.clone())
}

impl World {
    fn check_rest(&self) {
        let reigning = self.nodes.iter().filter(|(_, node)| node.controller.reign.is_some());
        let controller = self.claimant().expect("there is a controller");
        assert_eq!(reigning.map(|(id, _)| *id).collect::<Vec<_>>(), [controller]);
        assert_eq!(self.outsider.children(layout::ISR_CHANGES, Watch::No), Ok(Some(Vec::new())));
        assert_eq!(self.outsider.read_one(layout::PREFERRED_ELECTION, Watch::No), Ok(None));
        self.check_partitions();
        for node in self.nodes.values().map(|node| &node.controller) {
            let view = node.cache.view();
            assert_eq!(view.cluster().controller_id(), Some(NodeId::new(controller)));
            if self.nodes.len() < self.size as usize {
                self.check_cache(view.cluster());
            } else {
                // Only an answer shows the remains of a topic that have gaps.
                let mut answer = Vec::new();
                view.answer(&[0; 4], 12, "PLAINTEXT", &mut answer).unwrap();
                self.check_cache(&Cluster::decode(&answer, 12).unwrap());
            }
            for topic in TOPICS {
                assert_eq!(
                    allows_unclean(&node.shared.configs.of_topic(topic, node.id)),
                    self.is_unclean(topic)
                );
            }
        }
    }

    fn is_unclean(&self, topic: &str) -> bool {
        let stored = |path: &str| {
            let node = self.outsider.read_one(path, Watch::No).unwrap()?;
            Overrides::decode(&node).unwrap().config.remove(UNCLEAN)
        };
        let value =
            stored(&format!("/config/topics/{topic}")).or_else(|| stored("/config/brokers/<default>"));
        value.is_some_and(|value| value == "true")
    }

    fn check_partitions(&self) {
        let is_live = |id: &i32| self.nodes.contains_key(id);
        let unclean: Vec<_> = TOPICS.into_iter().filter(|topic| self.is_unclean(topic)).collect();
        let record = self.record();
        for name in &record.marked {
            assert!(!record.topics[name].replicas.iter().flatten().all(is_live), "{name} lingers");
        }
        for (name, topic) in record.topics.iter().filter(|(name, _)| !record.marked.contains(*name)) {
            for (number, replicas) in topic.replicas.iter().enumerate() {
                let Some(state) = record.states.get(&(name.clone(), number)) else {
                    assert!(!replicas.iter().any(is_live), "{name}-{number} has no state");
                    continue;
                };
                if state.leader == -1 {
                    let eligible = if unclean.contains(&&**name) { replicas } else { &state.isr };
                    assert!(!eligible.iter().any(is_live), "{name}-{number} could have a leader: {state:?}");
                    continue;
                }
                for id in replicas {
                    let is_held =
                        *id != state.leader && record.held_out.contains(&(name.clone(), number as i32, *id));
                    assert_eq!(
                        state.isr.contains(id),
                        is_live(id) && !is_held,
                        "{id} in {name}-{number} {state:?}"
                    );
                }
            }
        }
    }

    fn check_cache(&self, cluster: &Cluster) {
        let live: Vec<_> = cluster.nodes().iter().map(|node| node.id().get()).collect();
        assert!(live.iter().eq(self.nodes.keys()), "a cache has the brokers {live:?}");

        let (record, mut stored) = (self.record(), BTreeMap::new());
        for (name, topic) in record.topics.iter().filter(|(name, _)| !record.marked.contains(*name)) {
            let states = record.states.iter().filter(|((of, _), _)| of == name);
            let rows = states.map(|((_, number), state)| {
                let replicas = topic.replicas[*number].clone();
                let offline: Vec<_> = replicas.iter().copied().filter(|id| !live.contains(id)).collect();
                (*number, state.leader, Some(state.leader_epoch), [replicas, state.isr.clone(), offline])
            });
            let rows: Vec<_> = rows.collect();
            // A `Cluster` leaves out a topic with gaps.
            if rows.last().is_some_and(|last| last.0 == rows.len() - 1) {
                stored.insert(&**name, (topic.id, rows));
            }
        }
        let ids = |ids: NodeIds<'_>| ids.map(NodeId::get).collect::<Vec<_>>();
        let cached = cluster.topics().map(|topic| {
            let rows = topic.partitions().map(|it| {
                let lists = [it.replicas(), it.isr(), it.offline_replicas()].map(ids);
                (it.id() as usize, it.leader_id().map_or(-1, NodeId::get), it.leader_epoch(), lists)
            });
            (topic.name(), (topic.id(), rows.collect::<Vec<_>>()))
        });
        assert_eq!(cached.collect::<BTreeMap<_, _>>(), stored, "a cache differs from the store");
    }
}

#[test]
fn fault_histories_keep_the_invariants() {
    if let Ok(seed) = env::var("KMETA_SEED") {
        return println!("{:#?}", history(seed.parse().unwrap()));
    }
    let histories = if env::var_os("KMETA_FULL").is_some() { 10_000 } else { 1000 };
    let (mut totals, mut failed) = (Counts::new(), Vec::new());
    for seed in 0..histories {
        match panic::catch_unwind(|| history(seed as u64)) {
            Ok((_, counts)) => counts.into_iter().for_each(|(what, n)| *totals.entry(what).or_default() += n),
            Err(_) if failed.len() < 10 => failed.push(seed),
            Err(_) => break,
        }
    }
    assert!(failed.is_empty(), "replay one of {failed:?} with KMETA_SEED");
    println!("{histories} histories: {totals:#?}");

    let least_in_100_histories = [
        ("takeovers", 100),
        ("fenced writes", 10),
        ("clean elections", 100),
        ("unclean elections", 10),
        ("forced unclean elections", 1),
        ("partitions left offline", 50),
        ("deletions", 50),
        ("recreations", 5),
        ("expansions", 10),
        ("expiries", 50),
        ("controlled shutdowns", 50),
        ("conflicts over a state", 5),
        ("writes whose reply was lost", 20),
        ("updates from the deposed", 20),
        ("updates for an earlier life", 20),
    ];
    for (what, least) in least_in_100_histories {
        assert!(totals.get(what).is_some_and(|count| count * 100 >= least * histories), "too few {what}");
    }
}

#[test]
fn a_seed_always_gives_the_same_history() {
    let run = || (0..20).map(history).collect::<Vec<_>>();
    let first = run();
    assert_eq!(first, run());
    assert!(first.windows(2).all(|pair| pair[0].0 != pair[1].0));
}
