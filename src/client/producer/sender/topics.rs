//! Topics without a route: placing the records that wait for them, and getting their metadata.

use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use super::{Sender, lane};
use crate::client::engine::Dispatcher;
use crate::client::producer::accumulator::{Allowance, Refused, TopicQueues, Waiting};
use crate::client::producer::memory::Claim;
use crate::metadata::Wish;
use crate::sync::Arc;
use crate::time::after;
use crate::{Cluster, Error, ErrorCode, ErrorKind, Topic};

/// A failed fetch publishes nothing, so records without a route look for one this often.
pub(super) const RECHECK: Duration = Duration::from_millis(50);
/// For so long after the brokers first call a topic missing, they may be creating it.
const CREATION_GRACE: Duration = Duration::from_secs(2);

pub(super) struct TopicState {
    queues: Arc<TopicQueues>,
    /// Whether it is in `Sender::holding`.
    is_holding: bool,
    /// How many of its lanes have records and no sound route.
    troubled: usize,
    asking: Option<Asking>,
    missing_since: Option<Instant>,
}

/// For as long as records need the topic's metadata.
struct Asking {
    next_at: Instant,
    times: u32,
    /// Dropping it withdraws a request for the topic's creation that hasn't been sent.
    token: std::sync::Arc<()>,
}

impl TopicState {
    pub(super) fn new(queues: &Arc<TopicQueues>) -> Self {
        Self { queues: queues.clone(), is_holding: false, troubled: 0, asking: None, missing_since: None }
    }

    pub(super) fn count_troubled(&mut self, is_one_more: bool) {
        self.troubled = if is_one_more { self.troubled + 1 } else { self.troubled - 1 };
        self.asking.take_if(|_| self.troubled == 0 && !self.is_holding);
    }
}

impl Sender {
    /// Fails every record that has been accepted so far.
    pub(super) fn fail_queued(&mut self, error: &Error, now: Instant) {
        for &index in &self.holding {
            let queues = &self.topics[index].queues;
            for (mut waiting, ()) in
                queues.release_while(|waiting, _| (waiting.accepted <= now).then_some(())).0
            {
                lane::end(&mut waiting.promise, Err(error.clone()), None, &self.shared);
            }
        }
        self.recheck_at = Some(now);
        for lane in self.lanes.iter_mut().filter(|lane| !lane.is_idle()) {
            lane.fail_up_to(now, error, &self.shared);
            self.changed.push(lane.queue.index);
        }
    }

    /// Why the topic has no route, and whether waiting is hopeless.
    fn why_no_route(&self, topic: Option<&Topic>, dispatcher: &Dispatcher) -> (Option<Error>, bool) {
        if let Some(error) = topic.and_then(|topic| Some(Error::of_topic(topic.name(), topic.error()?))) {
            let fails_fast = error.code() == Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
                && self.shared.settings.config.metadata_fail_on_unknown_topic;
            let is_final = fails_fast || !error.is_retriable();
            return (Some(error), is_final);
        }
        let failure = dispatcher.context.metadata.last_failure();
        let is_final = failure.as_ref().is_some_and(|failure| self.is_hopeless(failure, dispatcher));
        (failure, is_final)
    }

    pub(super) fn recheck_held(&mut self, cluster: &Cluster, dispatcher: &Dispatcher) {
        if self.recheck_at.take_if(|time| *time <= dispatcher.now()).is_some() {
            self.oldest_held = None;
            self.holding.iter().for_each(|index| self.topics[*index].is_holding = false);
            self.newly_holding.append(&mut self.holding);
        }
        let holding = self.holding.len() + self.newly_holding.len();
        self.has_other_topics =
            holding > 0 && (self.has_other_topics || self.shared.accumulator.topic_count() > holding);
        for index in mem::take(&mut self.newly_holding) {
            self.release_held(index, holding, cluster, dispatcher);
        }
    }

    /// How much of the buffer a topic's waiting records may take. Alone, a topic may have all of it.
    fn allowance(
        &mut self,
        index: usize,
        holding: usize,
        topic: Option<&Topic>,
        now: Instant,
    ) -> Option<Allowance> {
        let memory = self.shared.settings.config.buffer_memory;
        let since = &mut self.topics[index].missing_since;
        let code = topic.and_then(Topic::error).filter(|code| *code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
        *since = code.map(|_| since.unwrap_or(now));
        let allowance = match topic.zip(code).zip(*since) {
            Some(((topic, code), since)) => Allowance {
                bytes: memory / 4 / holding,
                missing: Some((Error::of_topic(topic.name(), code), since + CREATION_GRACE)),
            },
            None => Allowance { bytes: memory / 2, missing: None },
        };
        self.has_other_topics.then_some(allowance)
    }

    /// Moves the topic's waiting records into batches, or fails them, as far as it can.
    fn release_held(&mut self, index: usize, holding: usize, cluster: &Cluster, dispatcher: &Dispatcher) {
        let now = dispatcher.now();
        let topic = cluster.topic(&self.topics[index].queues.name);
        let allowance = self.allowance(index, holding, topic, now);
        // Records that came before the brokers' word give way too, once others need the room.
        let eviction = allowance.as_ref().filter(|_| self.is_short_of_room()).and_then(|allowance| {
            let (error, _) = allowance.missing.as_ref().filter(|(_, grace)| *grace <= now)?;
            Some((allowance.bytes, error.reworded(format!("{error}; other topics needed its records' room"))))
        });
        let shared = &*self.shared;
        let timeout = shared.settings.config.delivery_timeout;
        let queues = &self.topics[index].queues;
        let (cause, is_final) = self.why_no_route(topic, dispatcher);
        let place = |waiting: &Waiting, held_bytes: usize| {
            let release = || {
                let mut own = shared.placers.own()?;
                let placer = own.get(&shared.context.metadata);
                waiting.with_record(&queues.name, |record| {
                    placer.release(shared, record, &mut Claim::Held(waiting.accepted))
                })
            };
            // A custom partitioner runs here, and must not take the other records down with it.
            match catch_unwind(AssertUnwindSafe(release)) {
                Ok(Ok(Some(delivery))) => Some(Ok(delivery)),
                Ok(Err(Refused::Invalid(error))) => Some(Err(*error)),
                Ok(_) if is_final => cause.clone().map(Err),
                Ok(_) if after(waiting.accepted, timeout) <= now => {
                    Some(Err(lane::timed_out(&format!("topic {:?}", queues.name), cause.as_ref(), shared)))
                }
                Ok(_) => eviction
                    .as_ref()
                    .filter(|(bytes, _)| held_bytes > *bytes)
                    .map(|(_, error)| Err(error.clone())),
                Err(_) => Some(Err(Error::invalid_input("the partitioner panicked"))),
            }
        };
        let (released, oldest) = queues.release_while(place);
        queues.set_allowance(allowance);
        self.may_have_freed |= !released.is_empty();
        for (Waiting { mut promise, charge, .. }, outcome) in released {
            match outcome {
                Ok(delivery) => promise.follow(delivery, charge),
                Err(error) => lane::end(&mut promise, Err(error), None, shared),
            }
        }

        let state = &mut self.topics[index];
        if let Some(oldest) = oldest {
            self.holding.extend((!mem::replace(&mut state.is_holding, true)).then_some(index));
            self.oldest_held = self.oldest_held.into_iter().chain([oldest]).min();
            self.recheck_at =
                self.recheck_at.into_iter().chain([now + RECHECK, after(oldest, timeout)]).min();
        }
        // Even after giving up, so that the next record finds a verdict that has been lifted.
        if oldest.is_some() || is_final {
            self.missing.note("producer", topic, 0, now);
            self.ask_for(index, topic, dispatcher);
        } else {
            state.asking.take_if(|_| state.troubled == 0);
        }
    }

    /// Gets a topic's metadata fetched, and the topic created if it is missing, since records wait for it.
    fn ask_for(&mut self, index: usize, topic: Option<&Topic>, dispatcher: &Dispatcher) {
        let now = dispatcher.now();
        let metadata = &dispatcher.context.metadata;
        let state = &mut self.topics[index];
        let asking = state.asking.get_or_insert_with(|| Asking { next_at: now, times: 0, token: ().into() });
        if asking.next_at > now {
            return;
        }
        asking.next_at = after(now, self.shared.settings.backoff.delay(asking.times));
        asking.times = asking.times.saturating_add(1);
        let Ok(handle) = metadata.track(&state.queues.name) else { return };
        if topic.is_none_or(|topic| topic.error() == Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)) {
            metadata.wish_for_creation(&handle, Wish::ForRecords(std::sync::Arc::downgrade(&asking.token)));
        }
        if topic.is_some() {
            metadata.report_error(ErrorCode::LEADER_NOT_AVAILABLE);
        }
    }

    /// For a lane that has records and no sound route. It notes why, and fails them if waiting can't cure that.
    pub(super) fn seek_route(&mut self, index: usize, topic: Option<&Topic>, dispatcher: &Dispatcher) {
        self.ask_for(self.lanes[index].queue.topic.index, topic, dispatcher);
        let count = topic.map_or(0, Topic::partition_count);
        let (cause, is_final) = if count == 0 { self.why_no_route(topic, dispatcher) } else { (None, false) };
        let lane = &mut self.lanes[index];
        if lane.target.is_some() {
            return;
        }
        self.missing.note("producer", topic, lane.queue.number, dispatcher.now());
        let exists = (lane.queue.number as usize) < count;
        let code =
            if exists { ErrorCode::LEADER_NOT_AVAILABLE } else { ErrorCode::UNKNOWN_TOPIC_OR_PARTITION };
        match cause {
            Some(error) if is_final => lane.fail_up_to(dispatcher.now(), &error, &self.shared),
            Some(error) => lane.last_error = Some(error.into()),
            None if lane.last_error.as_ref().is_some_and(|last| last.code() == Some(code)) => {}
            None => {
                let message = format!("{code}; the topic has {count} partitions");
                lane.last_error = Some(Error::new(ErrorKind::Topic, message).with_code(Some(code)).into());
            }
        }
    }
}
