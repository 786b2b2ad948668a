//! Leader hints.

use kmeta::driver::LeaderHint;
use kmeta::driver::Step;
use kmeta::{FetchReason, Node, NodeId, TopicId};

use crate::support::model::{Reply, broker, reply, topic};
use crate::support::sim::{Sim, config, secs};

fn world() -> Reply {
    reply([topic("t", &[(1, 5), (1, 5)]), topic("u", &[(4, 0)])])
}

fn hint(partition: i32, leader: i32, epoch: i32) -> LeaderHint<'static> {
    LeaderHint::new("t", partition, NodeId::new(leader), epoch)
}

#[test]
fn a_hint_moves_only_the_leader_and_asks_for_a_full_update() {
    let (mut sim, _handles) = Sim::following(config(), &world());
    let before = sim.metadata.snapshot();
    assert_eq!(sim.metadata.apply_leader_hints(&[hint(1, 3, 6), hint(1, 2, 7)], &[]).unwrap(), 1);
    let (after, mut expected) = (sim.metadata.snapshot(), world());
    (expected.topics[0].partitions[1].leader, expected.topics[0].partitions[1].epoch) = (2, 7);
    assert_eq!((Reply::of(&after), after.version().get()), (expected.clone(), before.version().get() + 1));
    assert!(std::ptr::eq(before.topic("u").unwrap(), after.topic("u").unwrap()));
    assert_eq!(sim.round(&expected).reason, FetchReason::StaleRoute);
}

#[test]
fn incomplete_old_or_misplaced_hints_change_nothing() {
    let (mut sim, _handles) = Sim::following(config(), &world());
    let (version, other_id) = (sim.metadata.version(), TopicId::from_bytes([7; 16]));
    let useless = [
        hint(0, -1, 6),
        hint(0, 2, -1),
        hint(0, 2, 5),
        hint(0, 9, 6),
        hint(2, 2, 6),
        hint(-1, 2, 6),
        hint(0, 2, 6).topic_id(other_id),
        LeaderHint::new("untracked", 0, NodeId::new(2), 6),
    ];
    assert_eq!(sim.metadata.apply_leader_hints(&useless, &[broker(8).to_node()]).unwrap(), 0);
    assert_eq!((sim.metadata.version(), Reply::of(&sim.metadata.snapshot())), (version, world()));
    assert!(!sim.is_quiet_for(secs(1)));
}

#[test]
fn endpoints_add_and_overwrite_brokers_for_every_topic() {
    let (sim, handles) = Sim::following(config(), &world());
    let endpoints = [broker(4).to_node(), Node::new(NodeId::new(1), "moved.test", 1, None)];
    let id = handles[0].with_topic(|topic| topic.id()).unwrap();
    assert_eq!(sim.metadata.apply_leader_hints(&[hint(0, 4, 6).topic_id(id)], &endpoints).unwrap(), 1);
    assert_eq!(sim.leaders(&handles[1]), Ok(vec![(4, 0)]));
    assert_eq!(handles[0].with_topic(|topic| topic.leader(1).unwrap().address()).unwrap(), "moved.test:1");
    assert_eq!(sim.metadata.snapshot().nodes().len(), 4);
}

#[test]
fn the_same_bytes_as_before_do_not_undo_a_hint_but_count_as_lagging() {
    let (mut sim, handles) = Sim::following(config(), &world());
    let sent = sim.send();
    sim.metadata.apply_leader_hints(&[hint(0, 2, 6)], &[]).unwrap();
    sim.answer(sent, &world()).unwrap();
    assert_eq!(sim.leaders(&handles[0]), Ok(vec![(2, 6), (1, 5)]));
    sim.round(&world());
    assert_eq!(sim.round(&world()).reason, FetchReason::LaggingBroker);
}

#[test]
fn a_new_hint_is_not_lost_to_earlier_refusals() {
    let (mut sim, handles) = Sim::following(config(), &world());
    sim.metadata.apply_leader_hints(&[hint(0, 2, 6)], &[]).unwrap();
    (0..5).for_each(|_| _ = sim.round(&world()));
    sim.metadata.apply_leader_hints(&[hint(0, 3, 7)], &[]).unwrap();
    sim.round(&world());
    assert_eq!(sim.leaders(&handles[0]), Ok(vec![(3, 7), (1, 5)]));
}

#[test]
fn a_hint_that_names_no_leader_asks_for_nothing() {
    let (sim, _handles) = Sim::following(config(), &world());
    let is_due = || matches!(sim.metadata.poll(sim.now + secs(10)), Step::Fetch(_));
    assert_eq!(sim.metadata.apply_leader_hints(&[hint(0, -1, -1)], &[]).unwrap(), 0);
    assert!(!is_due());
    assert_eq!(sim.metadata.apply_leader_hints(&[hint(0, 2, 1)], &[]).unwrap(), 0);
    assert!(is_due());
}
