//! Files each lane under what it waits for: its leader, a time, or the expiry of its oldest record.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::mem;
use std::time::Instant;

use super::Sender;
use super::lane::{Readiness, Target};
use super::topics::RECHECK;
use crate::Cluster;
use crate::client::engine::Dispatcher;
use crate::time::after;

/// Lanes by time, the earliest first. A lane notes the time of its one valid entry.
pub(super) type Timers = BinaryHeap<Reverse<(Instant, usize)>>;

/// An entry that is too early does no harm, so a later time waits until that one has come.
fn file(timers: &mut Timers, lane: usize, filed: &mut Option<Instant>, time: Instant) {
    if filed.is_none_or(|filed| time < filed) {
        *filed = Some(time);
        timers.push(Reverse((time, lane)));
    }
}

impl Sender {
    /// Any route may have changed.
    pub(super) fn follow(&mut self, cluster: &Cluster, dispatcher: &Dispatcher) {
        self.missing.follow(cluster);
        self.recheck_at = Some(dispatcher.now());
        self.brokers.retain(|id, broker| broker.forget_lanes() || cluster.node(*id).is_some());
        for lane in self.lanes.iter_mut() {
            lane.is_with_broker = false;
            self.changed.extend((!lane.is_idle()).then_some(lane.queue.index));
        }
    }

    pub(super) fn plan_changed(&mut self, cluster: &Cluster, dispatcher: &mut Dispatcher) {
        let now = dispatcher.now();
        while let Some(&Reverse((time, index))) = self.timers.peek().filter(|first| first.0.0 <= now) {
            self.timers.pop();
            self.changed.extend(self.lanes[index].timer.take_if(|timer| *timer == time).map(|_| index));
        }
        let mut changed = mem::take(&mut self.changed);
        changed.drain(..).for_each(|index| self.plan(index, cluster, dispatcher));
        self.changed = changed;

        let timeout = self.shared.settings.config.delivery_timeout;
        let Some(cutoff) = now.checked_sub(timeout) else { return };
        while let Some((_, index)) = self.oldest_lane(Some(cutoff)).filter(|(oldest, _)| *oldest <= cutoff) {
            let lane = &mut self.lanes[index];
            let of_broker =
                lane.target.and_then(|target| self.brokers.get(&target.leader)?.last_error.as_ref());
            lane.fail_up_to(cutoff, &lane.timeout_error(of_broker, &self.shared), &self.shared);
            self.plan(index, cluster, dispatcher);
        }
    }

    /// Call it last in a turn.
    pub(super) fn set_timers(&self, dispatcher: &mut Dispatcher) {
        let timeout = self.shared.settings.config.delivery_timeout;
        let timer = self.timers.peek().map(|Reverse((time, _))| *time);
        let expiry = self.ages.peek().map(|Reverse((oldest, _))| after(*oldest, timeout));
        for time in [timer, expiry, self.recheck_at].into_iter().flatten() {
            dispatcher.wake_by(time);
        }
    }

    /// When the oldest record that hasn't ended was accepted. A time after `exact_up_to` may be too early.
    pub(super) fn oldest(&mut self, exact_up_to: Option<Instant>) -> Option<Instant> {
        self.oldest_lane(exact_up_to).map(|(oldest, _)| oldest).into_iter().chain(self.oldest_held).min()
    }

    /// Entries are brought up to date only here, so a steady stream of batches costs them nothing.
    fn oldest_lane(&mut self, exact_up_to: Option<Instant>) -> Option<(Instant, usize)> {
        loop {
            let Reverse((time, index)) = *self.ages.peek()?;
            let lane = &mut self.lanes[index];
            if Some(time) > exact_up_to || lane.oldest() == Some(time) {
                return Some((time, index));
            }
            self.ages.pop();
            if lane.age.take_if(|age| *age == time).is_some()
                && let Some(oldest) = lane.oldest()
            {
                file(&mut self.ages, index, &mut lane.age, oldest);
            }
        }
    }

    pub(super) fn plan(&mut self, index: usize, cluster: &Cluster, dispatcher: &mut Dispatcher) {
        let now = dispatcher.now();
        let lane = &mut self.lanes[index];
        let topic = cluster.topic(&lane.queue.topic.name);
        lane.target = topic.and_then(|topic| Target::of(topic, lane.queue.number));
        // A topic keeps its routes for a while after brokers have stopped knowing it.
        let is_troubled =
            !lane.is_idle() && (lane.target.is_none() || topic.is_some_and(|it| it.error().is_some()));
        if is_troubled {
            file(&mut self.timers, index, &mut lane.timer, now + RECHECK);
        }
        if mem::replace(&mut lane.is_troubled, is_troubled) != is_troubled {
            self.topics[lane.queue.topic.index].count_troubled(is_troubled);
        }
        if is_troubled {
            self.seek_route(index, topic, dispatcher);
        }

        let settings = &self.shared.settings;
        let lane = &mut self.lanes[index];
        lane.shrink_if_idle();
        if let Some(oldest) = lane.oldest() {
            file(&mut self.ages, index, &mut lane.age, oldest);
        }
        let patience = settings.config.partitioner_availability_timeout;
        match lane.unserved_since().filter(|_| !patience.is_zero()).map(|since| after(since, patience)) {
            Some(stalls_at) if stalls_at <= now => lane.queue.set_stalled(),
            Some(stalls_at) => file(&mut self.timers, index, &mut lane.timer, stalls_at),
            None => {}
        }
        self.producer_id.forget_if_exhausted(lane);
        let Some(target) = lane.target else { return };
        if let Some(transactions) = self.transactions.as_mut().filter(|_| !lane.is_idle()) {
            transactions.enlist(lane);
        }
        match lane.readiness(target, settings, now) {
            Readiness::No => {}
            Readiness::Backoff(until) => file(&mut self.timers, index, &mut lane.timer, until),
            Readiness::Ready(urgency) => self.brokers.entry(target.leader).or_default().offer(lane, urgency),
        }
    }
}
