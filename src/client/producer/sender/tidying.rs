//! Gives back what is no longer needed: idle topics, old snapshots and spare chunks.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use super::Sender;
use super::lane::Lane;
use super::topics::RECHECK;
use crate::Cluster;
use crate::client::engine::Dispatcher;
use crate::client::producer::placer::Placer;

const TRIM_EVERY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Tidying {
    /// Counts the snapshots.
    sweep: u64,
    /// When to try the placers that were in use.
    sweep_at: Option<Instant>,
    /// Whether any placer may still have a retired topic.
    has_retired: bool,
    trim_at: Option<Instant>,
}

impl Sender {
    /// Call it after the lanes are planned.
    pub(super) fn tidy(&mut self, cluster: &Cluster, is_new_snapshot: bool, dispatcher: &mut Dispatcher) {
        let now = dispatcher.now();
        if is_new_snapshot {
            self.tidying.has_retired |= self.retire_idle_topics(cluster);
            self.tidying.sweep += 1;
            self.tidying.sweep_at = Some(now);
        }
        let Tidying { sweep, sweep_at, has_retired, trim_at } = &mut self.tidying;
        if sweep_at.is_some_and(|time| dispatcher.is_due(time)) {
            let clean = |placer: &mut Option<Placer>| {
                let placer = placer.as_mut()?;
                placer.reader.cluster();
                has_retired.then(|| placer.topics.take_retired())
            };
            let is_complete = self.shared.placers.sweep(*sweep, clean);
            *has_retired &= !is_complete;
            *sweep_at = (!is_complete).then_some(now + RECHECK);
        }
        if trim_at.take_if(|time| *time <= now).is_some() {
            *trim_at = self.shared.accumulator.budget.trim().then_some(now + TRIM_EVERY);
            self.changed.shrink_to_fit();
            self.ages.shrink_to_fit();
            self.brokers.values_mut().for_each(|broker| broker.ready.shrink_to_fit());
        }
        if self.may_have_freed {
            trim_at.get_or_insert(now + TRIM_EVERY);
        }
        for time in [*sweep_at, *trim_at].into_iter().flatten() {
            dispatcher.wake_by(time);
        }
    }

    /// Those that have idled out of the metadata. Gives whether there were any.
    fn retire_idle_topics(&mut self, cluster: &Cluster) -> bool {
        let accumulator = &self.shared.accumulator;
        let mut has_retired = false;
        // `Cluster::topic` would keep them from idling out.
        for topic in accumulator.topics_where(|name| cluster.topics.by_name(name).is_none()) {
            let mut may_go = |lane: &Lane| {
                lane.is_idle() && self.transactions.as_mut().is_none_or(|it| it.may_retire(lane))
            };
            let is_idle = |index| self.lanes.get(index).is_none_or(&mut may_go);
            let Some(indexes) = accumulator.retire(&topic, is_idle) else { continue };
            has_retired = true;
            self.topics.remove(topic.index);
            for lane in indexes.into_iter().filter_map(|index| self.lanes.remove(index)) {
                self.producer_id.outgrow(&lane);
            }
        }
        if has_retired {
            // One may be the topic of a sender who waits for room, and so has no record here yet.
            self.has_other_topics = true;
            for timers in [&mut self.timers, &mut self.ages] {
                timers.retain(|Reverse((_, index))| self.lanes.get(*index).is_some());
                timers.shrink_to_fit();
            }
            self.brokers
                .values_mut()
                .for_each(|broker| broker.ready.retain(|index| self.lanes.get(*index).is_some()));
            self.changed.retain(|index| self.lanes.get(*index).is_some());
            for topics in [&mut self.holding, &mut self.newly_holding] {
                topics.retain(|index| self.topics.get(*index).is_some());
                topics.shrink_to_fit();
            }
        }
        has_retired
    }
}
