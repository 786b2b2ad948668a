//! Moving a partition's replicas. The nodes share one copy of each log, so there is nothing to copy and it is done at once.

use super::Active;
use crate::ErrorCode;
use crate::broker_side::controller::admin::topics::{check_replicas, ring};
use crate::broker_side::controller::admin::{Verdict, refuse};
use crate::broker_side::controller::layout::{self, PartitionState};
use crate::broker_side::controller::state::Selection;
use crate::broker_side::controller::store::Op;
use crate::broker_side::controller::{Motion, Outcome};

impl Active<'_> {
    /// Without `replicas` it cancels the reassignment, of which there never is one.
    pub(crate) fn reassign(
        &mut self,
        name: &str,
        number: i32,
        replicas: Option<&[i32]>,
        may_change_factor: bool,
    ) -> Outcome<Verdict> {
        if self.reign.state.topics.contains_key(name) {
            // Another node may just have added partitions.
            self.on_assignments(&[name.to_owned()])?;
        }
        let number = number as usize;
        let (replicas, state) = match self.plan_reassignment(name, number, replicas, may_change_factor) {
            Ok(plan) => plan,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let topic = &self.reign.state.topics[name];
        if topic.partitions[number].replicas == replicas {
            return Ok(Ok(()));
        }
        let mut assignment = topic.assignment();
        assignment.replicas[number].clone_from(&replicas);
        self.write(vec![
            Op::set(layout::child(layout::TOPICS, name), assignment.encode(), Some(topic.version)),
            Op::set(layout::state_path(name, number), state.encode(), topic.partitions[number].version),
        ])?;
        if let Some(topic) = self.reign.state.topics.get_mut(name) {
            topic.partitions[number].replicas = replicas;
        }
        let moved = Selection::from([(name.to_owned(), vec![number])]);
        self.reread(&moved)?;
        self.enact(Motion::FollowReplicas, &moved)?;
        self.send(Some(&moved), |_| true);
        Ok(Ok(()))
    }

    /// The leader stays if it can. It is alone in the ISR, which the others then join.
    fn plan_reassignment(
        &self,
        name: &str,
        number: usize,
        replicas: Option<&[i32]>,
        may_change_factor: bool,
    ) -> Verdict<(Vec<i32>, PartitionState)> {
        let topic = self.reign.state.topics.get(name).filter(|topic| topic.deletion.is_none());
        let Some(partition) = topic.and_then(|topic| topic.partitions.get(number)) else {
            return refuse(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, "there is no such partition");
        };
        let Some(replicas) = replicas.map(<[i32]>::to_vec) else {
            return refuse(ErrorCode::NO_REASSIGNMENT_IN_PROGRESS, "reassignments end at once here");
        };
        check_replicas(std::slice::from_ref(&replicas), replicas.len(), &ring(&self.reign.state.brokers))?;
        if !may_change_factor && replicas.len() != partition.replicas.len() {
            return refuse(
                ErrorCode::INVALID_REPLICATION_FACTOR,
                "the request forbids another number of replicas",
            );
        }
        let Some(old) = partition.state.as_ref().filter(|state| state.leader >= 0) else {
            return refuse(ErrorCode::LEADER_NOT_AVAILABLE, "there is no leader to copy from");
        };
        let leader = if replicas.contains(&old.leader) { old.leader } else { replicas[0] };
        let state = PartitionState {
            leader,
            leader_epoch: old.leader_epoch + 1,
            controller_epoch: self.reign.epoch,
            isr: vec![leader],
            leader_recovery_state: 0,
        };
        Ok((replicas, state))
    }
}
