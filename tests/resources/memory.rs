//! How much memory snapshots keep, and how often updates allocate.

use kmeta::NodeId;
use kmeta::driver::LeaderHint;

use crate::support::counting::count;
use crate::support::model::Reply;
use crate::support::sim::{Sim, config, secs};
use crate::support::workload::{self, API_VERSION};

fn following(world: &Reply, frame: &[u8]) -> Sim {
    let mut sim = Sim { api_version: API_VERSION, ..Sim::new(config().metadata_max_idle(secs(1 << 30))) };
    world.topics.iter().for_each(|topic| drop(sim.metadata.track(&topic.name)));
    sim.apply(frame);
    sim
}

#[test]
fn a_partition_takes_at_most_14_bytes_when_healthy_and_28_when_degraded() {
    for (world, allowed) in [(workload::medium(), 14), (workload::degraded(), 28)] {
        let frame = world.frame(API_VERSION);
        let (sim, counts) = count(|| following(&world, &frame));
        let estimate = sim.metadata.stats(sim.now).snapshot_bytes() as isize;
        // Without the writer's tables, whose size varies with their random seeds.
        let (_snapshot, own) = count(|| following(&world, &frame).metadata.snapshot());
        assert!((own.live_bytes * 7 / 8..=own.live_bytes).contains(&estimate), "{estimate} for {own:?}");
        assert!((8 * 100_000..=allowed * 100_000).contains(&counts.live_bytes), "{counts:?}");
    }
}

#[test]
fn an_unchanged_response_allocates_nothing_for_each_topic() {
    for world in [workload::medium(), workload::degraded()] {
        let frame = world.frame(API_VERSION);
        let mut sim = following(&world, &frame);
        sim.metadata.request_update();
        let fetch = sim.request();
        let (_, counts) = count(|| sim.metadata.update(fetch, &frame, sim.now).unwrap());
        assert!(counts.allocations <= 5, "{counts:?}");
    }
}

#[test]
fn a_hint_copies_one_topic_and_not_the_cluster() {
    let world = workload::healthy(30, 2000, 100);
    let sim = following(&world, &world.frame(API_VERSION));
    let hint = LeaderHint::new(&world.topics[7].name, 3, NodeId::new(1), 100);
    let (applied, counts) = count(|| sim.metadata.apply_leader_hints(&[hint], &[]).unwrap());
    assert!(applied == 1 && counts.allocations <= 20 && counts.peak_bytes <= 10_000, "{counts:?}");
}
