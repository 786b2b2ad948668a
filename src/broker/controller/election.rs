//! Who leads a partition and who is in sync. These decisions read nothing but their arguments.

use std::collections::BTreeSet;

use super::layout::PartitionState;
use crate::ErrorCode;
use crate::cluster::NONE;

/// Why the controller looks at a partition.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Motion {
    /// Gives a new or leaderless partition a leader, and takes dead brokers out of the ISR.
    Repair,
    /// What a leader would ask for: live replicas rejoin, unless they are held out.
    FollowReplicas,
    /// Moves what it can off the brokers that are shutting down.
    Evacuate,
    Preferred,
    /// As `Repair`, but uncleanly if need be, whatever the settings say.
    Unclean,
    /// To this member of the ISR.
    MoveTo(i32),
    /// Raises the leader epoch and changes nothing else.
    NewEpoch,
}

pub(super) struct Circumstances<'a> {
    pub(super) replicas: &'a [i32],
    pub(super) live: &'a BTreeSet<i32>,
    pub(super) shutting_down: &'a BTreeSet<i32>,
    pub(super) controller_epoch: i32,
    pub(super) allows_unclean: &'a dyn Fn() -> bool,
    pub(super) is_held_out: &'a dyn Fn(i32) -> bool,
}

/// The partition's next state, or why it keeps its present one.
pub(super) type Decision = Result<PartitionState, ErrorCode>;

impl Circumstances<'_> {
    pub(super) fn decide(&self, motion: Motion, state: Option<&PartitionState>) -> Decision {
        let Some(state) = state else { return self.first_state() };
        let next = match motion {
            Motion::Repair => self.repair(state, self.allows_unclean),
            Motion::FollowReplicas => return self.follow_replicas(state),
            Motion::NewEpoch => state.clone(),
            Motion::Evacuate => self.evacuate(state),
            Motion::Preferred => {
                self.move_to(state, self.replicas[0]).ok_or(ErrorCode::PREFERRED_LEADER_NOT_AVAILABLE)?
            }
            Motion::MoveTo(leader) => {
                self.move_to(state, leader).ok_or(ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE)?
            }
            Motion::Unclean if self.live.contains(&state.leader) => state.clone(),
            Motion::Unclean => Some(self.repair(state, &|| true))
                .filter(|next| next.leader != NONE)
                .ok_or(ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE)?,
        };
        if next == *state && motion != Motion::NewEpoch {
            return Err(ErrorCode::ELECTION_NOT_NEEDED);
        }
        Ok(PartitionState {
            leader_epoch: state.leader_epoch + 1,
            controller_epoch: self.controller_epoch,
            ..next
        })
    }

    fn can_serve(&self, id: i32) -> bool {
        self.live.contains(&id) && !self.shutting_down.contains(&id)
    }

    /// In the order of the assignment, not of the ISR.
    fn first_replica(&self, fits: impl Fn(i32) -> bool) -> Option<i32> {
        self.replicas.iter().copied().find(|id| fits(*id))
    }

    fn first_state(&self) -> Decision {
        let isr: Vec<_> = self.replicas.iter().copied().filter(|id| self.can_serve(*id)).collect();
        let leader = *isr.first().ok_or(ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE)?;
        Ok(PartitionState {
            leader,
            leader_epoch: 0,
            controller_epoch: self.controller_epoch,
            isr,
            leader_recovery_state: 0,
        })
    }

    fn repair(&self, state: &PartitionState, allows_unclean: &dyn Fn() -> bool) -> PartitionState {
        let isr: Vec<_> = state.isr.iter().copied().filter(|id| self.live.contains(id)).collect();
        if isr.contains(&state.leader) {
            return PartitionState { isr, ..*state };
        }
        let successor = self.first_replica(|id| isr.contains(&id) && self.can_serve(id));
        if let Some(leader) = successor.or_else(|| self.first_replica(|id| isr.contains(&id))) {
            return PartitionState { leader, isr, ..*state };
        }
        if let Some(leader) = self.first_replica(|id| self.can_serve(id)).filter(|_| allows_unclean()) {
            return PartitionState { leader, isr: vec![leader], leader_recovery_state: 1, ..*state };
        }
        // The ISR is never empty: it remembers who has every record.
        let isr = if state.isr.contains(&state.leader) { vec![state.leader] } else { state.isr.clone() };
        PartitionState { leader: NONE, isr, ..*state }
    }

    /// The leader epoch stays, as it does when a leader changes its ISR.
    fn follow_replicas(&self, state: &PartitionState) -> Decision {
        let follows = |id: &i32| *id == state.leader || !(self.is_held_out)(*id);
        let rejoining = self.replicas.iter().filter(|id| !state.isr.contains(id) && self.can_serve(**id));
        let isr: Vec<_> = state.isr.iter().chain(rejoining).copied().filter(follows).collect();
        if !self.live.contains(&state.leader) || (isr == state.isr && state.leader_recovery_state == 0) {
            return Err(ErrorCode::ELECTION_NOT_NEEDED);
        }
        Ok(PartitionState {
            isr,
            controller_epoch: self.controller_epoch,
            leader_recovery_state: 0,
            ..*state
        })
    }

    fn evacuate(&self, state: &PartitionState) -> PartitionState {
        let successor = self.first_replica(|id| state.isr.contains(&id) && self.can_serve(id));
        let leader = successor.filter(|_| self.shutting_down.contains(&state.leader)).unwrap_or(state.leader);
        let stays = |id: &i32| leader == NONE || *id == leader || !self.shutting_down.contains(id);
        PartitionState { leader, isr: state.isr.iter().copied().filter(stays).collect(), ..*state }
    }

    fn move_to(&self, state: &PartitionState, leader: i32) -> Option<PartitionState> {
        let is_eligible = leader == state.leader || (self.can_serve(leader) && state.isr.contains(&leader));
        is_eligible.then(|| PartitionState { leader, ..state.clone() })
    }
}
