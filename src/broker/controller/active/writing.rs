//! The controller's writes: fenced by its epoch, conditional, and batched.

use std::collections::BTreeSet;
use std::iter;

use super::Active;
use crate::broker_side::controller::election::{Circumstances, Decision, Motion};
use crate::broker_side::controller::layout::{self, PartitionState};
use crate::broker_side::controller::state::{PartitionInfo, Selection};
use crate::broker_side::controller::store::{Conflict, Mode, Op, StoreError, StoreResult, Watch};
use crate::broker_side::controller::{Failure, Outcome};

/// A quarter of ZooKeeper's limit on a request, which leaves room for a long chroot.
const TRANSACTION_BYTES: usize = 256 * 1024;
/// How often a decision is made again because someone else has written first.
const MAX_CONFLICTS: usize = 10;

/// A partition's next state, on its way to the store.
struct Change<'a> {
    topic: &'a str,
    number: usize,
    state: PartitionState,
}

pub(super) struct Enacted {
    pub(super) written: Selection,
    /// Someone else may have changed these, whatever became of the motion.
    pub(super) reread: Selection,
}

impl Active<'_> {
    fn fence(&self) -> Op {
        Op::check(layout::CONTROLLER_EPOCH, self.reign.epoch_version)
    }

    /// One transaction.
    pub(super) fn write(&self, ops: Vec<Op>) -> Outcome {
        Ok(unless_deposed(self.session.commit(&iter::once(self.fence()).chain(ops).collect::<Vec<_>>()))??)
    }

    /// Packs the groups into as few transactions as fit, and gives each one's count of groups and its outcome.
    fn write_groups(
        &self,
        groups: impl IntoIterator<Item = Vec<Op>>,
    ) -> Outcome<Vec<(usize, StoreResult<()>)>> {
        let (mut transactions, mut counts, mut weight) = (Vec::new(), Vec::new(), usize::MAX);
        for group in groups {
            let added: usize = group.iter().map(Op::weight).sum();
            if weight.saturating_add(added) > TRANSACTION_BYTES {
                transactions.push(vec![self.fence()]);
                counts.push(0);
                weight = 0;
            }
            let last = transactions.len() - 1;
            transactions[last].extend(group);
            counts[last] += 1;
            weight += added;
        }
        let outcomes = self.session.commit_each(&transactions).into_iter().map(unless_deposed);
        counts.into_iter().zip(outcomes).map(|(count, outcome)| Ok((count, outcome?))).collect()
    }

    /// Creations and deletions, in order. One that someone has made already is no failure.
    pub(super) fn write_each(&self, ops: Vec<Op>) -> Outcome {
        let mut rest = &ops[..];
        for (count, outcome) in self.write_groups(ops.iter().map(|op| vec![op.clone()]))? {
            let batch = rest.split_off(..count).unwrap_or_default();
            if !matches!(outcome, Err(StoreError::Conflict(..))) {
                outcome?;
                continue;
            }
            let singly: Vec<_> = batch.iter().map(|op| vec![self.fence(), op.clone()]).collect();
            for outcome in self.session.commit_each(&singly) {
                match unless_deposed(outcome)? {
                    Err(StoreError::Conflict(_, Conflict::Exists | Conflict::Missing)) => {}
                    outcome => outcome?,
                }
            }
        }
        Ok(())
    }

    pub(super) fn live(&self) -> BTreeSet<i32> {
        self.reign.state.brokers.keys().copied().collect()
    }

    pub(super) fn reread(&mut self, selection: &Selection) -> Outcome {
        self.reign.state.read_states(self.session, selection, Watch::No)?;
        self.check_reign(selection)
    }

    /// For states that were just read. If a deposed controller passed on its successor's, they could
    /// reach a cache before the successor's earlier updates, which would then take epochs back.
    pub(super) fn check_reign(&self, selection: &Selection) -> Outcome {
        let mut partitions = selection.iter().flat_map(|(name, numbers)| {
            let topic = &self.reign.state.topics[name];
            numbers.iter().map(|number| &topic.partitions[*number])
        });
        if partitions.any(|it| self.is_from_later_controller(it)) { self.write(Vec::new()) } else { Ok(()) }
    }

    fn is_from_later_controller(&self, partition: &PartitionInfo) -> bool {
        partition.state.as_ref().is_some_and(|state| state.controller_epoch > self.reign.epoch)
    }

    pub(super) fn decide(
        &self,
        motion: Motion,
        topic: &str,
        partition: &PartitionInfo,
        number: usize,
        live: &BTreeSet<i32>,
    ) -> Decision {
        if partition.state.is_none() && partition.version.is_some() {
            // Starting a malformed state afresh would take its epoch back to 0.
            return Err(crate::ErrorCode::UNKNOWN_SERVER_ERROR);
        }
        if self.is_from_later_controller(partition) {
            return Err(crate::ErrorCode::STALE_CONTROLLER_EPOCH);
        }
        let circumstances = Circumstances {
            replicas: &partition.replicas,
            live,
            shutting_down: &self.reign.shutting_down,
            controller_epoch: self.reign.epoch,
            allows_unclean: &|| {
                self.shared.configs.of_topic(topic, self.id).flag("unclean.leader.election.enable")
            },
            is_held_out: &|broker| self.shared.replicas.is_held_out(topic, number as i32, broker),
        };
        circumstances.decide(motion, partition.state.as_ref())
    }

    /// Decides on each partition and stores the new states.
    pub(super) fn enact(&mut self, motion: Motion, selection: &Selection) -> Outcome<Enacted> {
        let (mut written, mut reread) = (Selection::new(), Selection::new());
        let mut conflicted = self.enact_once(motion, selection, &mut written)?;
        for _ in 0..MAX_CONFLICTS {
            if conflicted.is_empty() {
                return Ok(Enacted { written, reread });
            }
            self.reread(&conflicted)?;
            merge(&mut reread, &conflicted);
            let mut now_written = Selection::new();
            conflicted = self.enact_once(motion, &conflicted, &mut now_written)?;
            merge(&mut written, &now_written);
        }
        Err(StoreError::Failed("partition states keep changing under the controller".into()).into())
    }

    /// Returns the partitions whose transaction met a conflict.
    fn enact_once(
        &mut self,
        motion: Motion,
        selection: &Selection,
        changed: &mut Selection,
    ) -> Outcome<Selection> {
        let live = self.live();
        let (mut changes, mut writes, mut folders) = (Vec::new(), Vec::new(), Vec::new());
        for (topic, numbers) in selection {
            let (partitions, mut has_folder) = (&self.reign.state.topics[topic].partitions, false);
            for &number in numbers {
                let partition = &partitions[number];
                if self.is_from_later_controller(partition) {
                    tracing::warn!(topic, number, "leaving a state alone that a later controller wrote");
                }
                let Ok(state) = self.decide(motion, topic, partition, number, &live) else { continue };
                let path = layout::state_path(topic, number);
                writes.push(vec![match partition.version {
                    Some(version) => Op::set(path, state.encode(), Some(version)),
                    None => Op::create(path, state.encode(), Mode::Persistent),
                }]);
                if partition.version.is_none() {
                    let folder = layout::partitions_path(topic);
                    if !std::mem::replace(&mut has_folder, true)
                        && partitions.iter().all(|other| other.version.is_none())
                    {
                        folders.push(Op::create(&folder, "", Mode::Persistent));
                    }
                    folders.push(Op::create(layout::child(&folder, number), "", Mode::Persistent));
                }
                changes.push(Change { topic, number, state });
            }
        }
        self.write_each(folders)?;

        let (mut changes, mut conflicted) = (changes.into_iter(), Selection::new());
        for (count, outcome) in self.write_groups(writes)? {
            let has_conflict = matches!(outcome, Err(StoreError::Conflict(..)));
            outcome.or_else(|error| if has_conflict { Ok(()) } else { Err(error) })?;
            for Change { topic, number, state } in changes.by_ref().take(count) {
                note(if has_conflict { &mut conflicted } else { changed }, topic, number);
                if let Some(topic) = self.reign.state.topics.get_mut(topic).filter(|_| !has_conflict) {
                    let partition = &mut topic.partitions[number];
                    (partition.state, partition.version) =
                        (Some(state), Some(partition.version.map_or(0, |version| version.wrapping_add(1))));
                }
            }
        }
        Ok(conflicted)
    }
}

pub(super) fn merge(selection: &mut Selection, more: &Selection) {
    for (name, added) in more {
        let numbers = selection.entry(name.clone()).or_default();
        numbers.extend(added);
        numbers.sort_unstable();
        numbers.dedup();
    }
}

fn note(selection: &mut Selection, topic: &str, number: usize) {
    match selection.get_mut(topic) {
        Some(numbers) => numbers.push(number),
        None => drop(selection.insert(topic.to_owned(), vec![number])),
    }
}

/// The first operation of each transaction is the fence.
fn unless_deposed(outcome: StoreResult<()>) -> Outcome<StoreResult<()>> {
    if matches!(outcome, Err(StoreError::Conflict(0, _))) { Err(Failure::Deposed) } else { Ok(outcome) }
}
