//! The pass over all that is queued: places waiting records, expires old ones, and finds each lane's leader.

use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use super::brokers::Candidate;
use super::lane::{self, Readiness};
use super::{Sender, slot};
use crate::client::producer::accumulator::{TopicQueues, Waiting};
use crate::client::producer::placer::Unplaced;
use crate::sync::Arc;
use crate::sync::atomic::Ordering;
use crate::time::after;
use crate::{Cluster, Error, ErrorCode, ErrorKind, Topic};

/// A failed fetch publishes nothing, so records without a route look for one this often.
const RECHECK: Duration = Duration::from_millis(50);

pub(super) struct TopicState {
    pub(super) queues: Arc<TopicQueues>,
    pub(super) is_holding: bool,
    pub(super) busy_lanes: Vec<usize>,
    is_listed: bool,
    /// When to ask for the topic again, and how often that has been done in vain.
    next_ask: Option<(Instant, u32)>,
}

impl Sender {
    pub(super) fn busy_topic(&mut self, queues: &Arc<TopicQueues>) -> &mut TopicState {
        let new = || TopicState {
            queues: queues.clone(),
            is_holding: false,
            busy_lanes: Vec::new(),
            is_listed: false,
            next_ask: None,
        };
        let topic = slot(&mut self.topics, queues.index).get_or_insert_with(new);
        if !mem::replace(&mut topic.is_listed, true) {
            self.busy_topics.push(queues.index);
        }
        topic
    }

    fn topic(&mut self, index: usize) -> &mut TopicState {
        self.topics[index].as_mut().expect("a topic is made before its index is kept")
    }

    /// Gives the time at which the oldest record that hasn't ended was accepted.
    pub(super) fn scan(&mut self, cluster: &Cluster, now: Instant) -> Option<Instant> {
        self.pool.follow(cluster);
        self.missing.follow(cluster);
        self.check_cluster_id(cluster);
        let mut oldest = None;
        for index in self.busy_topics.clone() {
            oldest = earlier(oldest, self.release_waiting(index, cluster, now));
        }
        // Those records have made batches of their own.
        self.is_busy |= self.take_notices();

        for index in mem::take(&mut self.busy_topics) {
            oldest = earlier(oldest, self.scan_topic(index, cluster, now));
            let topic = self.topic(index);
            topic.is_listed = topic.is_holding || !topic.busy_lanes.is_empty();
            if topic.is_listed {
                self.busy_topics.push(index);
            }
        }
        self.send_to_brokers(cluster, now);
        oldest.inspect(|oldest| self.wake_by(after(*oldest, self.shared.settings.config.delivery_timeout)))
    }

    /// Fails every record that has been accepted so far.
    pub(super) fn fail_queued(&mut self, error: &Error, now: Instant) {
        for topic in self.topics.iter_mut().flatten().filter(|topic| topic.is_holding) {
            let (released, oldest) =
                topic.queues.release_while(|waiting| (waiting.accepted <= now).then_some(()));
            topic.is_holding = oldest.is_some();
            for (mut waiting, ()) in released {
                lane::end(&mut waiting.promise, Err(error.clone()), &self.shared);
            }
        }
        self.lanes.iter_mut().flatten().for_each(|lane| lane.fail_up_to(now, error, &self.shared));
    }

    fn expiry_cutoff(&self, now: Instant) -> Option<Instant> {
        now.checked_sub(self.shared.settings.config.delivery_timeout)
    }

    /// Why the topic has no route, and whether waiting is hopeless.
    fn why_no_route(&self, topic: Option<&Topic>) -> (Option<Error>, bool) {
        if let Some(error) = topic.and_then(|topic| Some(Error::of_topic(topic.name(), topic.error()?))) {
            let fails_fast = error.code() == Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
                && self.shared.settings.config.metadata_fail_on_unknown_topic;
            let is_final = fails_fast || !error.is_retriable();
            return (Some(error), is_final);
        }
        let failure = self.metadata.last_failure();
        let is_final = failure.as_ref().is_some_and(|failure| self.is_hopeless(failure));
        (failure, is_final)
    }

    /// Gives the time at which the oldest record that still waits was accepted.
    fn release_waiting(&mut self, index: usize, cluster: &Cluster, now: Instant) -> Option<Instant> {
        let queues = Some(self.topic(index)).filter(|topic| topic.is_holding)?.queues.clone();
        let topic = cluster.topic(&queues.name);
        let ((cause, is_final), cutoff, shared) =
            (self.why_no_route(topic), self.expiry_cutoff(now), self.shared.clone());
        let place = |waiting: &Waiting| {
            let release = || {
                waiting.with_record(|record| {
                    shared.placer(&self.metadata)?.release(
                        &shared.accumulator,
                        &shared.settings,
                        &queues.name,
                        record,
                        waiting.accepted,
                    )
                })
            };
            // A custom partitioner runs here, and must not take the other records down with it.
            match catch_unwind(AssertUnwindSafe(release)) {
                Ok(Ok(delivery)) => Some(Ok(delivery)),
                Ok(Err(Unplaced::Invalid(error))) => Some(Err(*error)),
                Ok(Err(_)) if is_final => cause.clone().map(Err),
                Ok(Err(_)) => (Some(waiting.accepted) <= cutoff).then(|| {
                    Err(lane::timed_out(&format!("topic {:?}", queues.name), cause.as_ref(), &shared))
                }),
                Err(_) => Some(Err(Error::invalid_input("the partitioner panicked"))),
            }
        };
        let (released, oldest) = queues.release_while(place);
        self.topic(index).is_holding = oldest.is_some();
        self.may_have_freed |= !released.is_empty();
        for (Waiting { mut promise, charge, .. }, outcome) in released {
            match outcome {
                Ok(delivery) => promise.follow(delivery, charge),
                Err(error) => lane::end(&mut promise, Err(error), &shared),
            }
        }
        // Even after giving up, so that the next record finds a verdict that has been lifted.
        if oldest.is_some() || is_final {
            self.missing.note("producer", topic, 0, now);
            self.ask_for(index, topic, now);
        }
        oldest
    }

    /// Gets a topic's metadata fetched, and the topic created if it is missing, since records wait for it.
    fn ask_for(&mut self, index: usize, topic: Option<&Topic>, now: Instant) {
        self.wake_by(now + RECHECK);
        let backoff = self.shared.settings.backoff;
        let state = self.topic(index);
        if state.next_ask.is_some_and(|(at, _)| at > now) {
            return;
        }
        let asked = state.next_ask.map_or(0, |(_, asked)| asked);
        state.next_ask = Some((after(now, backoff.delay(asked)), asked.saturating_add(1)));
        let name = state.queues.name.clone();
        let Ok(handle) = self.metadata.track(&name) else { return };
        if topic.is_none_or(|topic| topic.error() == Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)) {
            self.metadata.request_creation(&handle);
        }
        if topic.is_some() {
            self.metadata.report_error(ErrorCode::LEADER_NOT_AVAILABLE);
        }
    }

    /// Gives the time at which its oldest record in a batch was accepted.
    fn scan_topic(&mut self, index: usize, cluster: &Cluster, now: Instant) -> Option<Instant> {
        let (shared, cutoff) = (self.shared.clone(), self.expiry_cutoff(now));
        let stalled_since = Some(shared.settings.config.partitioner_availability_timeout)
            .filter(|timeout| !timeout.is_zero())
            .and_then(|timeout| now.checked_sub(timeout));
        let state = self.topic(index);
        let (queues, mut lanes, mut needs_metadata) =
            (state.queues.clone(), mem::take(&mut state.busy_lanes), false);
        let topic = cluster.topic(&queues.name);
        let (mut oldest, mut longest_backlog) = (None, 0);

        lanes.retain(|&index| {
            let number = self.lane(index).queue.number;
            let route = topic
                .and_then(|topic| topic.route_to(number).ok())
                .filter(|route| route.leader_id().is_some());
            if route.is_none() && !self.lane(index).is_idle() {
                self.note_no_route(index, topic, now);
                needs_metadata = true;
            }
            let (hurry_up_to, lane) = (self.hurry_up_to, self.lane(index));
            let mut its_oldest = lane.oldest();
            if let Some(cutoff) = cutoff.filter(|cutoff| its_oldest.is_some_and(|oldest| oldest <= *cutoff)) {
                lane.fail_up_to(cutoff, &lane.timeout_error(&shared), &shared);
                its_oldest = lane.oldest();
            }
            if stalled_since.is_some()
                && lane.unserved_since().is_some_and(|since| Some(since) <= stalled_since)
            {
                lane.queue.set_stalled();
            }
            (oldest, longest_backlog) =
                (earlier(oldest, its_oldest), longest_backlog.max(lane.queue.backlog().unwrap_or(0)));
            lane.is_listed = !lane.is_idle();
            let is_listed = lane.is_listed;

            if let Some((route, leader)) = route.zip(route.and_then(|route| route.leader_id())) {
                match lane.readiness(route, topic.and_then(Topic::id), &shared, hurry_up_to, now) {
                    Readiness::No => {}
                    Readiness::Backoff(until) => self.wake_by(until),
                    Readiness::Now | Readiness::Lingering(_) => {
                        let candidate = Candidate {
                            topic: queues.index,
                            topic_id: topic.and_then(Topic::id),
                            lane: index,
                            route,
                        };
                        self.brokers.entry(leader).or_default().candidates.push(candidate);
                    }
                }
            }
            is_listed
        });

        // Relaxed: it only steers the choice of partitions. Senders read its line, so it is written only if it changes.
        if queues.longest_backlog.load(Ordering::Relaxed) != longest_backlog {
            queues.longest_backlog.store(longest_backlog, Ordering::Relaxed);
        }
        // A topic keeps its routes for a while after brokers have stopped knowing it.
        needs_metadata |= !lanes.is_empty() && topic.is_some_and(|topic| topic.error().is_some());
        self.topic(index).busy_lanes = lanes;
        if needs_metadata {
            self.ask_for(index, topic, now);
        } else if topic.is_some_and(|topic| topic.error().is_none()) {
            self.topic(index).next_ask = None;
        }
        oldest
    }

    fn note_no_route(&mut self, index: usize, topic: Option<&Topic>, now: Instant) {
        let (shared, queue) = (self.shared.clone(), self.lane(index).queue.clone());
        let (kind, count) = (ErrorKind::Topic, topic.map_or(0, Topic::partition_count));
        let code = if queue.number as usize >= count {
            ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
        } else {
            ErrorCode::LEADER_NOT_AVAILABLE
        };
        let (cause, is_final) = if count == 0 { self.why_no_route(topic) } else { (None, false) };
        self.missing.note("producer", topic, queue.number, now);
        let lane = self.lane(index);
        match cause {
            Some(error) if is_final => lane.fail_up_to(now, &error, &shared),
            Some(error) => lane.last_error = Some(error),
            None if lane.last_error.as_ref().is_some_and(|last| last.code() == Some(code)) => {}
            None => {
                lane.last_error = Some(
                    Error::new(kind, format!("{code}; the topic has {count} partitions"))
                        .with_code(Some(code)),
                )
            }
        }
    }
}

fn earlier(a: Option<Instant>, b: Option<Instant>) -> Option<Instant> {
    a.into_iter().chain(b).min()
}
