//! Keeps the metadata fresh. The core decides what to fetch and when; this sends it.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::Instant;

use bytes::Bytes;

use super::{Channel, Context, Decoded, Destination, Dispatcher, Machine, Pending, Request, Sent};
use crate::metadata::{Fetch, Step};
use crate::sync::atomic::{AtomicBool, Ordering};
use crate::wire::messages::Api;
use crate::wire::{ApiVersions, RequestHeader};
use crate::{Error, FetchReason, Metadata};

pub(super) struct Refresh {
    demand: Arc<Demand>,
    poll_at: Instant,
    pending: Option<Pending<MetadataFetch>>,
}

/// Notes that the core wants to be polled, so that other turns needn't take its lock.
struct Demand {
    /// Relaxed throughout: the engine's waker orders it.
    is_raised: AtomicBool,
    engine: Waker,
}

impl Wake for Demand {
    fn wake(self: Arc<Self>) {
        self.is_raised.store(true, Ordering::Relaxed);
        self.engine.wake_by_ref();
    }
}

impl Refresh {
    pub(super) fn new(context: &Context, now: Instant) -> Self {
        let demand = Arc::new(Demand { is_raised: AtomicBool::new(false), engine: context.waker.clone() });
        context.metadata.set_waker(demand.clone().into());
        Self { demand, poll_at: now, pending: None }
    }

    fn send(&mut self, mut fetch: Fetch, dispatcher: &mut Dispatcher) {
        let metadata = dispatcher.context.metadata.clone();
        // Retries go back to the seeds by themselves, once they have been round the brokers.
        let is_first_try = !fetch.broker().is_seed() && fetch.reason() != FetchReason::Retry;
        if is_first_try && metadata.config().may_rebootstrap() && dispatcher.is_cut_off() {
            return metadata.rebootstrap();
        }
        let broker =
            dispatcher.least_loaded(fetch.candidates(), Channel::Metadata).unwrap_or(fetch.broker()).clone();
        fetch.set_broker(broker.clone());
        let request = MetadataFetch { metadata, fetch: Some(fetch) };
        self.pending = Some(dispatcher.send(request, Destination::Broker(broker), dispatcher.never()));
    }
}

impl Machine for Refresh {
    fn turn(&mut self, dispatcher: &mut Dispatcher) -> ControlFlow<()> {
        if let Some(pending) = &self.pending
            && let Some(Err(error)) = pending.take()
            && let Some(fetch) = pending.request().fetch.take()
        {
            dispatcher.context.metadata.failed_update(fetch, error, dispatcher.now());
        }
        if !self.demand.is_raised.swap(false, Ordering::Relaxed) && !dispatcher.is_due(self.poll_at) {
            return ControlFlow::Continue(());
        }
        loop {
            match dispatcher.context.metadata.poll(dispatcher.now()) {
                Step::Closed => return ControlFlow::Break(()),
                Step::Rebootstrap => {
                    self.pending = None;
                    dispatcher.disconnect(Channel::Metadata);
                }
                Step::Fetch(fetch) => self.send(fetch, dispatcher),
                Step::Wait(until) => {
                    self.poll_at = until;
                    dispatcher.wake_by(until);
                    return ControlFlow::Continue(());
                }
            }
        }
    }
}

struct MetadataFetch {
    metadata: Metadata,
    /// Until it is given back.
    fetch: Option<Fetch>,
}

impl Request for MetadataFetch {
    const API: Api = Api::Metadata;
    const CHANNEL: Channel = Channel::Metadata;
    type Response = ();

    fn encode(
        &mut self,
        versions: &ApiVersions,
        header: &mut RequestHeader<'_>,
    ) -> Result<Vec<Bytes>, Error> {
        let fetch = self.fetch.as_mut().expect("it is sent once");
        Ok(vec![fetch.request_for(versions, header.correlation_id)?.into()])
    }

    fn decode(&mut self, frame: &Bytes, _: Sent, now: Instant) -> Result<((), Decoded), Error> {
        let accepted = self.metadata.update(self.fetch.take().expect("it is answered once"), frame, now)?;
        Ok(((), Decoded { throttle: accepted.throttle(), error: None }))
    }
}
