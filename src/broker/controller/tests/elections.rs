//! Single decisions, for a partition with the replicas 1, 2 and 3.

use crate::ErrorCode;
use crate::broker_side::controller::election::{Circumstances, Decision, Motion};
use crate::broker_side::controller::layout::PartitionState;

#[derive(Clone, Copy, Default)]
struct Case {
    live: &'static [i32],
    shutting_down: &'static [i32],
    held_out: &'static [i32],
    allows_unclean: bool,
}

const NOT_NEEDED: Decision = Err(ErrorCode::ELECTION_NOT_NEEDED);
const NOBODY: Decision = Err(ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE);

fn live(live: &'static [i32]) -> Case {
    Case { live, ..Case::default() }
}

fn state(leader: i32, leader_epoch: i32, isr: &[i32]) -> PartitionState {
    PartitionState { leader, leader_epoch, controller_epoch: 2, isr: isr.to_vec(), leader_recovery_state: 0 }
}

impl Case {
    fn decide(self, motion: Motion, state: Option<PartitionState>) -> Decision {
        let circumstances = Circumstances {
            replicas: &[1, 2, 3],
            live: &self.live.iter().copied().collect(),
            shutting_down: &self.shutting_down.iter().copied().collect(),
            controller_epoch: 2,
            allows_unclean: &|| self.allows_unclean,
            is_held_out: &|id| self.held_out.contains(&id),
        };
        circumstances.decide(motion, state.as_ref())
    }

    /// From leader epoch 5, as an earlier controller left it.
    fn on(self, motion: Motion, leader: i32, isr: &[i32]) -> Decision {
        self.decide(motion, Some(PartitionState { controller_epoch: 1, ..state(leader, 5, isr) }))
    }
}

#[test]
fn a_new_partition_starts_with_its_live_replicas() {
    assert_eq!(live(&[2, 3, 4]).decide(Motion::Repair, None), Ok(state(2, 0, &[2, 3])));
    assert_eq!(live(&[4]).decide(Motion::Repair, None), NOBODY);
}

#[test]
fn a_successor_is_chosen_in_the_order_of_the_assignment() {
    assert_eq!(live(&[2, 3]).on(Motion::Repair, 1, &[3, 2, 1]), Ok(state(2, 6, &[3, 2])));
    assert_eq!(live(&[2, 3]).on(Motion::Repair, 1, &[3, 1]), Ok(state(3, 6, &[3])));
}

#[test]
fn a_dead_follower_leaves_the_isr_in_a_new_epoch() {
    assert_eq!(live(&[1, 2]).on(Motion::Repair, 2, &[1, 2, 3]), Ok(state(2, 6, &[1, 2])));
    assert_eq!(live(&[1, 2]).on(Motion::Repair, 2, &[1, 2]), NOT_NEEDED);
}

#[test]
fn the_last_member_stays_in_the_isr_and_leads_when_it_returns() {
    assert_eq!(live(&[3]).on(Motion::Repair, 2, &[1, 2]), Ok(state(-1, 6, &[2])));
    assert_eq!(live(&[1, 3]).on(Motion::Repair, -1, &[2]), NOT_NEEDED);
    assert_eq!(live(&[1, 2]).on(Motion::Repair, -1, &[2]), Ok(state(2, 6, &[2])));
}

#[test]
fn an_unclean_election_is_the_last_resort() {
    let allowed = Case { allows_unclean: true, ..live(&[2, 3]) };
    let recovering = Ok(PartitionState { leader_recovery_state: 1, ..state(2, 6, &[2]) });
    assert_eq!(allowed.on(Motion::Repair, 1, &[1]), recovering);
    assert_eq!(allowed.on(Motion::Repair, 1, &[1, 3]), Ok(state(3, 6, &[3])));
    assert_eq!(live(&[2, 3]).on(Motion::Unclean, -1, &[1]), recovering);
    assert_eq!(live(&[2, 3]).on(Motion::Unclean, 3, &[3]), NOT_NEEDED);
    assert_eq!(live(&[]).on(Motion::Unclean, -1, &[1]), NOBODY);
    assert_eq!(live(&[2]).decide(Motion::FollowReplicas, recovering.ok()), Ok(state(2, 6, &[2])));
}

#[test]
fn the_preferred_replica_must_be_live_and_in_sync() {
    let unavailable = Err(ErrorCode::PREFERRED_LEADER_NOT_AVAILABLE);
    assert_eq!(live(&[1, 2]).on(Motion::Preferred, 2, &[2, 1]), Ok(state(1, 6, &[2, 1])));
    assert_eq!(live(&[1, 2]).on(Motion::Preferred, 1, &[2, 1]), NOT_NEEDED);
    assert_eq!(live(&[1, 2]).on(Motion::Preferred, 2, &[2]), unavailable);
    assert_eq!(live(&[2]).on(Motion::Preferred, 2, &[2, 1]), unavailable);
    assert_eq!(live(&[1, 2, 3]).on(Motion::MoveTo(3), 2, &[2, 1]), NOBODY);
}

#[test]
fn brokers_that_shut_down_give_up_what_they_can() {
    let case = Case { shutting_down: &[1, 2], ..live(&[1, 2, 3]) };
    assert_eq!(case.on(Motion::Evacuate, 1, &[1, 2, 3]), Ok(state(3, 6, &[3])));
    assert_eq!(case.on(Motion::Evacuate, 3, &[1, 3]), Ok(state(3, 6, &[3])));
    assert_eq!(case.on(Motion::Evacuate, 1, &[1, 2]), Ok(state(1, 6, &[1])));
    assert_eq!(case.on(Motion::Evacuate, 1, &[1]), NOT_NEEDED);
    assert_eq!(case.on(Motion::FollowReplicas, 3, &[3]), NOT_NEEDED);
}

#[test]
fn replicas_rejoin_and_fall_behind_within_one_leader_epoch() {
    let case = Case { held_out: &[1, 2], ..live(&[1, 2, 3]) };
    assert_eq!(case.on(Motion::FollowReplicas, 2, &[1, 2]), Ok(state(2, 5, &[2, 3])));
    assert_eq!(live(&[1, 3]).on(Motion::FollowReplicas, -1, &[2]), NOT_NEEDED);
}
