//! Memory stays flat over a million updates. The test has a process to itself, because another
//! test's threads would share the epoch collector and take part of the freeing.

#[path = "support/mod.rs"]
mod support;

use kmeta::NodeId;
use kmeta::driver::LeaderHint;

use support::counting::{Counting, count};
use support::sim::{Sim, config};
use support::workload;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn memory_stays_flat_beside_an_idle_reader_and_a_held_snapshot() {
    let mut world = workload::small();
    let (mut sim, _handles) = Sim::following(config(), &world);
    let metadata = sim.metadata.clone();
    let _idle = (metadata.reader(), metadata.snapshot(), metadata.subscribe());

    let mut update = |epoch: i32| {
        let topic = &mut world.topics[epoch as usize % 10];
        let partition = &mut topic.partitions[epoch as usize % 12];
        (partition.leader, partition.epoch) = (epoch % 3 + 1, epoch);
        let hint = LeaderHint::new(&topic.name, partition.id, NodeId::new(partition.leader), epoch);
        if epoch % 100 > 0 {
            assert_eq!(metadata.apply_leader_hints(&[hint], &[]).unwrap(), 1);
        } else {
            // A name that comes and goes must leave nothing behind either.
            let passing = format!("passing-{epoch}");
            metadata.track(&passing).unwrap();
            sim.refresh(&world);
            metadata.forget(&passing);
        }
    };
    let updates = support::count(50_000, 1_000_000) as i32;
    (100..1100).for_each(&mut update);
    let ((), counts) = count(|| (1100..1100 + updates).for_each(&mut update));
    println!("after {updates} updates: {counts:?}");
    assert!(counts.live_bytes.abs() <= 1024 && counts.peak_bytes <= 128 * 1024, "{counts:?}");
}
