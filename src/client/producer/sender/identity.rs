//! Getting the producer id that idempotence needs.

use std::collections::BTreeMap;
use std::time::Instant;

use super::Sender;
use super::lane::{Identity, Lane};
use crate::client::engine::{Channel, Destination, Dispatcher, Pending, Response};
use crate::time::after;
use crate::wire::messages::init_producer_id::{InitProducerIdRequest, InitProducerIdResponse};
use crate::{Cluster, Error, ErrorKind, Node, NodeId};

type ClusterId = Option<String>;

#[derive(Default)]
pub(super) struct ProducerId {
    /// With the cluster that gave it.
    granted: Option<(Identity, ClusterId)>,
    /// Several brokers may be asked at once, so that a silent one holds up only its own partitions.
    asking: BTreeMap<NodeId, (Pending<InitProducerIdRequest>, ClusterId)>,
    /// After a failure: its error, when to ask again, and how many there have been.
    failed: Option<(Error, Instant, u32)>,
}

impl ProducerId {
    pub(super) fn granted(&self) -> Option<Identity> {
        self.granted.as_ref().map(|(identity, _)| *identity)
    }

    /// For a lane that is dropped. A later one for its partition starts at sequence 0 again, which a broker
    /// takes for a retry or a gap unless the epoch is higher.
    pub(super) fn outgrow(&mut self, lane: &Lane) {
        if let (Some(((id, epoch), _)), Some((used_id, used_epoch))) = (&mut self.granted, lane.identity)
            && *id == used_id
        {
            match used_epoch.checked_add(1) {
                Some(next) => *epoch = next.max(*epoch),
                None => self.granted = None,
            }
        }
    }

    pub(super) fn forget_if_exhausted(&mut self, lane: &Lane) {
        self.granted.take_if(|((id, _), _)| lane.has_exhausted(*id));
    }
}

impl Sender {
    /// An id means nothing to another cluster.
    pub(super) fn check_cluster_id(&mut self, cluster: &Cluster, dispatcher: &mut Dispatcher) {
        let is_foreign =
            |giver: &ClusterId| giver.as_deref().zip(cluster.id()).is_some_and(|(then, now)| then != now);
        if self.producer_id.granted.take_if(|(_, giver)| is_foreign(giver)).is_some() {
            dispatcher.disconnect(Channel::Leader);
            self.lanes.iter_mut().for_each(Lane::forget_identity);
        }
    }

    /// Asks this broker for an id if one is needed. The error is that of the last attempt, until one succeeds.
    pub(super) fn has_producer_id(
        &mut self,
        broker: &Node,
        cluster: &Cluster,
        dispatcher: &mut Dispatcher,
    ) -> Result<bool, Error> {
        let ProducerId { granted, asking, failed } = &mut self.producer_id;
        if granted.is_some() || !self.shared.settings.is_idempotent || self.transactions.is_some() {
            return Ok(true);
        }
        if failed.as_ref().is_none_or(|(_, retry_at, _)| dispatcher.is_due(*retry_at)) {
            asking.entry(broker.id()).or_insert_with(|| {
                let to = Destination::Broker(broker.clone());
                (
                    dispatcher.send(InitProducerIdRequest::default(), to, dispatcher.never()),
                    cluster.id().map(Into::into),
                )
            });
        }
        failed.as_ref().map_or(Ok(false), |(error, ..)| Err(error.clone()))
    }

    pub(super) fn read_producer_id(&mut self, dispatcher: &Dispatcher) {
        let now = dispatcher.now();
        let mut outcomes = Vec::new();
        self.producer_id.asking.retain(|_, (pending, cluster_id)| {
            let Some(outcome) = pending.take() else { return true };
            outcomes.push(outcome.and_then(identity).map(|identity| (identity, cluster_id.take())));
            false
        });
        for outcome in outcomes {
            let state = &mut self.producer_id;
            match outcome {
                Ok(granted) => {
                    state.granted.get_or_insert(granted);
                    state.failed = None;
                }
                Err(_) if state.granted.is_some() => {}
                Err(error) => {
                    let failures = state.failed.as_ref().map_or(0, |(_, _, failures)| *failures);
                    let retry_at = after(now, self.shared.settings.backoff.delay(failures));
                    state.failed = Some((error.clone(), retry_at, failures.saturating_add(1)));
                    if error.kind() == ErrorKind::Rejected || self.is_hopeless(&error, dispatcher) {
                        // The next record asks again, since an ACL may have been added by then (KAFKA-13668).
                        self.fail_queued(&error, now);
                    } else {
                        dispatcher.context.metadata.report_disconnect();
                    }
                }
            }
        }
    }
}

fn identity(Response { body, broker, .. }: Response<InitProducerIdResponse>) -> Result<Identity, Error> {
    let Some(code) = body.error.unless_none() else { return Ok((body.producer_id, body.producer_epoch)) };
    let message = format!("no producer id: {code}; enable.idempotence=false needs none");
    Err(Error::from_broker(code, message).at(&broker))
}
