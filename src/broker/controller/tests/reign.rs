//! What a controller does by the clock, and when the store changes behind its back.

use std::sync::Arc;
use std::time::Duration;

use super::rig::{Rig, Site};
use crate::ErrorCode;
use crate::broker_side::controller::layout::{self, PartitionState};
use crate::broker_side::controller::store::{
    Notice, Op, Session, Store, StoreError, StoreResult, Watch, Znode,
};
use crate::broker_side::controller::{Event, Motion};

fn elect(rig: &mut Rig, motion: Motion, partition: i32) -> ErrorCode {
    rig.as_controller(1, |active| active.elect(motion, Some(&[("t".into(), partition)]))).unwrap()[0].2
}

fn wait(rig: &mut Rig, millis: u64) {
    rig.now += Duration::from_millis(millis);
    rig.run();
}

#[test]
fn the_balance_is_checked_after_5_s_and_then_every_300_s() {
    let mut rig = Rig::new(Site::in_memory(), 2);
    rig.create("t", &[&[1, 2]]);
    for interval in [5000, 300_000, 300_000] {
        elect(&mut rig, Motion::MoveTo(2), 0);
        wait(&mut rig, interval - 1);
        assert_eq!(rig.state("t", 0).leader, 2);
        assert_eq!(rig.nodes[&1].deadline(), Some(rig.now + Duration::from_millis(1)));
        wait(&mut rig, 1);
        assert_eq!(rig.state("t", 0).leader, 1);
    }
}

#[test]
fn a_broker_that_leads_90_percent_is_left_alone() {
    let mut rig = Rig::new(Site::in_memory(), 2);
    rig.create("t", &[&[1, 2][..]; 10]);
    for (partition, leaders) in [(0, [2, 1]), (1, [1, 1])] {
        elect(&mut rig, Motion::MoveTo(2), partition);
        wait(&mut rig, 300_000);
        assert_eq!([0, 1].map(|number| rig.state("t", number).leader), leaders);
    }
}

#[test]
fn the_balance_check_can_be_switched_off() {
    let mut rig = Rig::new(Site::in_memory(), 0);
    rig.settings.insert("auto.leader.rebalance.enable".into(), "false".into());
    rig.start(1);
    assert_eq!((rig.reigns(), rig.nodes[&1].deadline()), (vec![(1, 1)], None));
}

#[test]
fn a_controlled_shutdown_lists_what_it_could_not_move() {
    let mut rig = Rig::new(Site::in_memory(), 2);
    rig.put("/brokers/topics/t", r#"{"partitions":{"0":[2,1],"1":[2],"2":[2,9]}}"#);
    rig.run();
    assert_eq!(rig.as_controller(1, |active| active.shut_down(2)), Some([("t".into(), vec![2])].into()));
    rig.until_cached("t", 0, Some((1, 1, &[1])));
    rig.until_cached("t", 1, Some((2, 0, &[2])));
}

#[test]
fn an_election_that_a_conflict_prevents_is_reported_as_failed() {
    let mut rig = Rig::new(Site::in_memory(), 2);
    rig.create("t", &[&[1, 2]]);
    rig.logs.held_out.lock().push(2);
    rig.write_isr("t", 0, &[1]);
    assert_eq!(elect(&mut rig, Motion::MoveTo(2), 0), ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE);
    rig.until_cached("t", 0, Some((1, 0, &[1])));
}

#[test]
fn a_state_with_a_later_controller_epoch_is_left_alone() {
    let mut rig = Rig::new(Site::in_memory(), 2);
    rig.create("t", &[&[1, 2]]);
    let later = PartitionState { controller_epoch: 9, ..rig.state("t", 0) };
    rig.put(&layout::state_path("t", 0), later.encode());
    assert_eq!(elect(&mut rig, Motion::MoveTo(2), 0), ErrorCode::STALE_CONTROLLER_EPOCH);
    assert_eq!(rig.state("t", 0), later);
}

#[test]
fn a_bounce_during_a_reload_is_still_a_failure_and_a_start() {
    let mut rig = Rig::new(Site::in_memory(), 2);
    rig.create("t", &[&[2, 1]]);
    let now = rig.now;
    rig.node(1).on_failure(&StoreError::Failed("lost".into()).into(), now);
    rig.nodes.remove(&2);
    rig.start(2);
    rig.until_cached("t", 0, Some((1, 1, &[1, 2])));
}

#[test]
fn a_topic_that_is_replaced_by_hand_is_a_new_topic() {
    let mut rig = Rig::new(Site::in_memory(), 2);
    rig.create("t", &[&[1], &[1]]);
    let nodes =
        ["/partitions/0/state", "/partitions/0", "/partitions/1/state", "/partitions/1", "/partitions", ""];
    rig.tool.commit(&nodes.map(|rest| Op::delete(format!("/brokers/topics/t{rest}")))).unwrap();
    rig.create("t", &[&[2]]);
    rig.until_cached("t", 1, None);
}

#[test]
fn a_deposed_controller_does_not_pass_on_its_successors_states() {
    let mut rig = Rig::new(Site::in_memory(), 2);
    rig.paused = vec![1];
    rig.put("/brokers/topics/t", r#"{"topic_id":"MkU3OEVBNTcwNTJENDM2Qg","partitions":{"0":[1,2]}}"#);
    rig.tool.commit(&[Op::delete(layout::CONTROLLER)]).unwrap();
    rig.until_cached("t", 0, Some((1, 0, &[1, 2])));
    let now = rig.now;
    rig.node(1).handle(Event::Store(Notice::Children(layout::TOPICS.into())), now);
    assert!(rig.node(1).tick(now).is_empty());
    assert_eq!(rig.reigns(), [(2, 2)]);
}

/// Carries every write out, and loses the reply.
struct Forgetful(Box<dyn Session>);

impl Session for Forgetful {
    fn id(&self) -> i64 {
        self.0.id()
    }

    fn read(&self, paths: &[String], watch: Watch) -> StoreResult<Vec<Option<Znode>>> {
        self.0.read(paths, watch)
    }

    fn children(&self, path: &str, watch: Watch) -> StoreResult<Option<Vec<String>>> {
        self.0.children(path, watch)
    }

    fn commit(&self, ops: &[Op]) -> StoreResult<()> {
        self.0.commit(ops).and(Err(StoreError::Failed("lost".into())))
    }
}

#[test]
fn a_node_that_does_not_learn_its_broker_epoch_does_not_stay_registered() {
    let mut rig = Rig::new(Site::in_memory(), 2);
    let (now, session) = (rig.now, rig.site.connect(Arc::new(drop)).unwrap());
    rig.node(2).session = Some(Box::new(Forgetful(session)));
    assert_eq!(rig.node(2).register(now), Err(StoreError::Failed("lost".into())));
    assert_eq!(rig.children(layout::BROKERS), ["1"]);
}
