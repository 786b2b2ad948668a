//! The merge rules once more, as plainly as possible: maps and clones, with nothing shared or skipped.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::model::{Broker, Reply, Request, Topic, failed_topic};

pub const GRACE: Duration = Duration::from_secs(30);
pub const MAX_IDLE: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Tracked {
    /// `None` until a broker has answered.
    pub topic: Option<Topic>,
    pub has_handle: bool,
    pub used: bool,
    was_ever_used: bool,
    last_used: Option<Instant>,
    failing_since: Option<Instant>,
    refusals: BTreeMap<i32, u8>,
}

#[derive(Default)]
pub struct Reference {
    pub all_topics: bool,
    pub tracked: BTreeMap<String, Tracked>,
    pub head: Reply,
}

impl Reference {
    pub fn view(&self) -> Reply {
        Reply {
            topics: self.tracked.values().filter_map(|tracked| tracked.topic.clone()).collect(),
            ..self.head.clone()
        }
        .sorted()
    }

    pub fn accept(&mut self, reply: &Reply, request: &Request, is_full: bool, now: Instant) {
        let cluster_id = reply.cluster_id.clone().or(self.head.cluster_id.take());
        self.head = Reply {
            cluster_id,
            controller: reply.controller,
            brokers: reply.brokers.clone(),
            ..Reply::default()
        };
        for topic in &reply.topics {
            if request.topics.is_none() {
                self.tracked.entry(topic.name.clone()).or_default();
            }
            if let Some(tracked) = self.tracked.get_mut(&topic.name) {
                tracked.merge(topic.clone(), request.version, now);
            }
        }
        let is_omitted = |name: &String| reply.topics.iter().all(|topic| topic.name != *name);
        for name in request.topics.iter().flatten().filter(|name| is_omitted(name)) {
            if let Some(tracked) =
                self.tracked.get_mut(name).filter(|tracked| is_full || tracked.topic.is_none())
            {
                tracked.topic = None;
                tracked.merge(failed_topic(name, 3), request.version, now);
            }
        }
        if !is_full {
            return;
        }
        self.tracked.retain(|name, tracked| {
            let Some(last_used) = &mut tracked.last_used else { return true };
            let is_in_use = tracked.has_handle || std::mem::take(&mut tracked.used);
            if is_in_use {
                (*last_used, tracked.was_ever_used) = (now, true);
            }
            let is_idle = now - *last_used >= MAX_IDLE;
            if !self.all_topics || !is_omitted(name) {
                return self.all_topics || !is_idle;
            }
            if tracked.topic.as_ref().is_some_and(|topic| ![17, 29].contains(&topic.error)) {
                tracked.merge(failed_topic(name, 3), request.version, now);
            }
            tracked.was_ever_used && !is_idle
        });
    }

    /// A leader of -1 stands for an epoch that was observed. Returns whether anything changed.
    pub fn hint(
        &mut self,
        name: &str,
        partition: i32,
        leader: i32,
        epoch: i32,
        endpoint: Option<&Broker>,
    ) -> bool {
        let is_reachable = self.head.brokers.iter().chain(endpoint).any(|broker| broker.id == leader);
        let Some(tracked) = self.tracked.get_mut(name) else { return false };
        let Some(known) =
            tracked.topic.as_mut().and_then(|topic| topic.partitions.get_mut(partition as usize))
        else {
            return false;
        };
        if epoch <= known.epoch || (if leader < 0 { known.epoch < 0 } else { !is_reachable }) {
            return false;
        }
        (known.leader, known.epoch, known.error) = (leader, epoch, 0);
        tracked.refusals.remove(&partition);
        if let Some(endpoint) = endpoint {
            self.head.brokers.retain(|broker| broker.id != endpoint.id);
            self.head.brokers.push(endpoint.clone());
        }
        true
    }
}

impl Tracked {
    fn merge(&mut self, mut new: Topic, version: i16, now: Instant) {
        self.last_used.get_or_insert(now);
        let refusals = std::mem::take(&mut self.refusals);
        let old = self.topic.take().filter(|old| !old.partitions.is_empty());
        new.partitions.sort_by_key(|partition| partition.id);
        let has_gap = (0..).zip(&new.partitions).any(|(id, partition)| partition.id != id);
        if new.error == 0 && (has_gap || new.partitions.is_empty()) {
            new.error = 5;
        }
        if new.error != 0 {
            let keeps_routes =
                ![17, 29].contains(&new.error) && now - *self.failing_since.get_or_insert(now) < GRACE;
            self.topic = Some(match old.filter(|_| keeps_routes) {
                Some(old) => Topic { error: new.error, ..old },
                None => Topic { partitions: Vec::new(), ..new },
            });
            return;
        }

        self.failing_since = None;
        new.partitions.iter_mut().filter(|_| version < 9).for_each(|partition| partition.epoch = -1);
        if let Some(old) = old.filter(|old| new.id == 0 || new.id == old.id) {
            for (known, given) in old.partitions.iter().zip(&mut new.partitions) {
                let refused = refusals.get(&known.id).copied().unwrap_or(0);
                if given.epoch < 0 && given.leader < 0 {
                    given.epoch = known.epoch;
                } else if given.epoch >= 0 && given.epoch < known.epoch && refused < 5 {
                    *given = known.clone();
                    self.refusals.insert(known.id, refused + 1);
                }
            }
            if new.id != 0 {
                new.partitions.extend(old.partitions.into_iter().skip(new.partitions.len()));
            }
            new.id = old.id;
        }
        self.topic = Some(new);
    }
}
