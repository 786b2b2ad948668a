//! Turns the lanes that are ready into requests, broker by broker, so that a slow one holds up no other.

use std::collections::VecDeque;
use std::mem;
use std::time::Instant;

use super::Sender;
use super::lane::{Lane, Prepared, Readiness, Urgency};
use super::produce::{Produce, SentBatch};
use crate::client::engine::{Channel, Destination, Dispatcher, Pending};
use crate::time::after;
use crate::{Cluster, Error, Node, NodeId};

#[derive(Default)]
pub(super) struct Broker {
    /// The lanes that can send. If one must, the others go along, as that saves requests.
    pub(super) ready: VecDeque<usize>,
    /// Of the most urgent of them.
    urgency: Option<Urgency>,
    pub(super) in_flight: VecDeque<Pending<Produce>>,
    /// What has kept them from sending.
    pub(super) last_error: Option<Error>,
}

impl Broker {
    pub(super) fn offer(&mut self, lane: &mut Lane, urgency: Urgency) {
        if !mem::replace(&mut lane.is_with_broker, true) {
            self.ready.push_back(lane.queue.index);
        }
        self.urgency = self.urgency.into_iter().chain([urgency]).min();
    }

    /// Whether it still has requests in flight.
    pub(super) fn forget_lanes(&mut self) -> bool {
        self.ready.clear();
        self.urgency = None;
        !self.in_flight.is_empty()
    }
}

impl Sender {
    pub(super) fn send_to_brokers(&mut self, cluster: &Cluster, dispatcher: &mut Dispatcher) {
        let leaders = self.brokers.iter().filter(|(_, broker)| !broker.ready.is_empty());
        for node in leaders.filter_map(|(id, _)| cluster.node(*id)).collect::<Vec<_>>() {
            if let Err(error) = self.serve(node, cluster, dispatcher) {
                self.blame(node.id(), error, cluster, dispatcher);
            }
        }
        self.set_timers(dispatcher);
    }

    fn broker(&mut self, id: NodeId) -> &mut Broker {
        self.brokers.entry(id).or_default()
    }

    fn serve(&mut self, node: &Node, cluster: &Cluster, dispatcher: &mut Dispatcher) -> Result<(), Error> {
        let Some(versions) = dispatcher.connect(node, Channel::Leader)? else { return Ok(()) };
        self.has_connected = true;
        let is_v2 = self.transactions.as_ref().map(|transactions| transactions.is_v2);
        let version =
            Produce::version(versions, &self.shared.settings.config, is_v2).map_err(|error| error.at(node));
        let max_in_flight = self.shared.settings.config.max_in_flight_requests_per_connection;
        while self.has_producer_id(node, cluster, dispatcher)? {
            self.broker(node.id()).last_error = None;
            if self.broker(node.id()).in_flight.len() >= max_in_flight || !self.is_due(node.id(), dispatcher)
            {
                break;
            }
            let version = version.clone()?;
            let batches = self.choose(node.id(), dispatcher);
            if batches.is_empty() {
                continue;
            }
            let identity = self.transactions.as_ref().map_or(self.producer_id.granted(), |it| it.identity);
            let request =
                Produce::new(batches, version, &mut self.lanes, identity, &self.shared, dispatcher.now());
            self.may_have_freed |= self.sealer.compresses();
            request.batches.iter().for_each(|batch| self.plan(batch.lane, cluster, dispatcher));
            let pending = dispatcher.send(request, Destination::Broker(node.clone()), dispatcher.never());
            self.broker(node.id()).in_flight.push_back(pending);
        }
        Ok(())
    }

    /// Notes what keeps the broker's lanes from sending, and fails their records if waiting can't cure it.
    fn blame(&mut self, id: NodeId, error: Error, cluster: &Cluster, dispatcher: &mut Dispatcher) {
        if self.is_hopeless(&error, dispatcher) {
            self.broker(id).urgency = None;
            for index in mem::take(&mut self.broker(id).ready) {
                self.lanes[index].is_with_broker = false;
                self.lanes[index].fail_up_to(dispatcher.now(), &error, &self.shared);
                self.plan(index, cluster, dispatcher);
            }
            // For records that came during this turn.
            if !self.broker(id).ready.is_empty() {
                dispatcher.wake_by(dispatcher.now());
            }
        }
        self.broker(id).last_error = Some(error);
    }

    fn is_due(&self, id: NodeId, dispatcher: &mut Dispatcher) -> bool {
        let urgency = self.brokers[&id].urgency;
        urgency.is_some_and(|urgency| self.lingers_until(urgency).is_none_or(|time| dispatcher.is_due(time)))
    }

    fn lingers_until(&self, urgency: Urgency) -> Option<Instant> {
        match urgency {
            Urgency::LingeringSince(since) if !self.is_hurried && Some(since) > self.hurry_up_to => {
                Some(after(since, self.shared.settings.config.linger))
            }
            _ => None,
        }
    }

    /// One batch of each lane, for as many as fit. The first always does, and the rest come first next time.
    fn choose(&mut self, id: NodeId, dispatcher: &Dispatcher) -> Vec<SentBatch> {
        let now = dispatcher.now();
        let mut ready = mem::take(&mut self.broker(id).ready);
        let mut urgency_left = None;
        let mut chosen = Vec::new();
        let mut room = self.shared.settings.config.max_request_size;
        for _ in 0..ready.len() {
            let index = ready[0];
            self.lanes.warm(ready.get(2).copied());
            let lane = &self.lanes[index];
            if let Some(target) = lane.target
                && let Readiness::Ready(urgency) = lane.readiness(target, &self.shared.settings, now)
            {
                let is_due = self.lingers_until(urgency).is_none_or(|time| time <= now);
                let lane = &mut self.lanes[index];
                let limit = if chosen.is_empty() { usize::MAX } else { room };
                match lane.prepare(target, limit, is_due, &mut self.sealer) {
                    Prepared::Ready(bytes) => {
                        room = room.saturating_sub(bytes);
                        chosen.push(SentBatch { topic: lane.queue.topic.index, lane: index, target });
                    }
                    Prepared::TooLarge => {
                        urgency_left = self.broker(id).urgency;
                        break;
                    }
                    Prepared::Lingering => {
                        urgency_left = urgency_left.into_iter().chain([urgency]).min();
                        ready.rotate_left(1);
                        continue;
                    }
                    Prepared::Compressing => {}
                }
            }
            self.lanes[index].is_with_broker = false;
            ready.pop_front();
        }
        let broker = self.broker(id);
        broker.ready = ready;
        broker.urgency = urgency_left;
        chosen
    }
}
