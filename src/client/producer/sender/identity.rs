//! Getting the producer id that idempotence needs.

use std::rc::Rc;
use std::time::Instant;

use super::brokers::Candidate;
use super::lane::{Identity, Lane};
use super::{Event, Sender};
use crate::client::engine::Link;
use crate::time::after;
use crate::wire::messages::init_producer_id::InitProducerIdRequest;
use crate::{Cluster, Error, ErrorCode, ErrorKind};

/// An id, and the cluster that gave it.
pub(super) type Granted = (Identity, Option<String>);

#[derive(Default)]
pub(super) struct ProducerId {
    granted: Option<Granted>,
    /// Several brokers may be asked at once, so that a silent one holds up only its own partitions.
    asking: Vec<Rc<Link>>,
    /// After a failure: its error, when to ask again, and how many there have been.
    failed: Option<(Error, Instant, u32)>,
}

impl ProducerId {
    pub(super) fn granted(&self) -> Option<Identity> {
        self.granted.as_ref().map(|(identity, _)| *identity)
    }
}

impl Sender {
    /// An id means nothing to another cluster.
    pub(super) fn check_cluster_id(&mut self, cluster: &Cluster) {
        let is_foreign = |(_, giver): &mut Granted| {
            giver.as_deref().zip(cluster.id()).is_some_and(|(then, now)| then != now)
        };
        if self.producer_id.granted.take_if(is_foreign).is_some() {
            self.pool.close_all();
            self.lanes.iter_mut().flatten().for_each(Lane::forget_identity);
        }
    }

    /// Asks this broker for an id if these lanes need one. The error is that of the last attempt, if any.
    pub(super) fn has_producer_id(
        &mut self,
        lanes: &[Candidate],
        link: &Rc<Link>,
        cluster: &Cluster,
        now: Instant,
    ) -> Result<(), Option<Error>> {
        if !self.shared.settings.is_idempotent {
            return Ok(());
        }
        if self
            .producer_id
            .granted()
            .is_some_and(|(id, _)| !lanes.iter().any(|candidate| self.lane(candidate.lane).has_exhausted(id)))
        {
            return Ok(());
        }
        self.producer_id.granted = None;
        match self
            .producer_id
            .failed
            .as_ref()
            .map(|(_, retry_at, _)| *retry_at)
            .filter(|retry_at| *retry_at > now)
        {
            Some(retry_at) => self.wake_by(retry_at),
            None if self.producer_id.asking.iter().any(|asked| Rc::ptr_eq(asked, link)) => {}
            None => {
                self.producer_id.asking.push(link.clone());
                let (link, cluster_id) = (link.clone(), cluster.id().map(str::to_owned));
                self.events.spawn(async move {
                    let outcome = ask(&link)
                        .await
                        .map(|identity| (identity, cluster_id))
                        .map_err(|error| error.at(link.broker()));
                    Event::Granted(link, outcome)
                });
            }
        }
        Err(self.producer_id.failed.as_ref().map(|(error, ..)| error.clone()))
    }

    pub(super) fn on_granted(&mut self, link: &Rc<Link>, outcome: Result<Granted, Error>, now: Instant) {
        let state = &mut self.producer_id;
        state.asking.retain(|asked| !Rc::ptr_eq(asked, link));
        let error = match outcome {
            Ok(granted) => {
                state.granted.get_or_insert(granted);
                state.failed = None;
                return;
            }
            Err(_) if state.granted.is_some() => return,
            Err(error) => error,
        };
        let failures = state.failed.as_ref().map_or(0, |(_, _, failures)| *failures);
        let retry_at = after(now, self.shared.settings.backoff.delay(failures));
        state.failed = Some((error.clone(), retry_at, failures.saturating_add(1)));
        if error.kind() == ErrorKind::Rejected || self.is_hopeless(&error) {
            // The next record asks again, since an ACL may have been added by then (KAFKA-13668).
            self.fail_queued(&error, now);
        } else {
            self.metadata.report_disconnect();
        }
    }
}

async fn ask(link: &Rc<Link>) -> Result<Identity, Error> {
    let (response, _) = link.call(&InitProducerIdRequest::default()).await?;
    match response.error {
        ErrorCode::NONE => Ok((response.producer_id, response.producer_epoch)),
        code => Err(Error::from_broker(
            code,
            format!("no producer id: {code}; enable.idempotence=false needs none"),
        )),
    }
}
