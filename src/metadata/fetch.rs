//! One attempt to get metadata from one broker.

use std::fmt;
use std::sync::Arc;

use super::rotation::Candidates;
use super::{Metadata, Shared};
use crate::cluster::Label;
use crate::wire::{ApiVersions, RequestHeader, metadata_request};
use crate::{Error, Node};

/// Why a fetch is made. When several reasons meet, this is the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum FetchReason {
    /// Only the seeds are known, or trusted.
    Bootstrap,
    /// The last full update is older than [`Config::metadata_max_age`](crate::Config::metadata_max_age).
    MaxAge,
    /// Topics were tracked that no broker has answered for.
    NewTopic,
    /// [`Metadata::request_creation`] was called.
    CreateTopic,
    /// [`Metadata::request_update`] or [`Metadata::refresh`] was called.
    Requested,
    /// Someone waits for a topic or partition that the last answer lacked.
    Waiter,
    /// An error code or a leader hint showed a route to be out of date.
    StaleRoute,
    /// Part of the last response was older than what is known.
    LaggingBroker,
    /// A connection broke.
    Disconnect,
    /// The last fetch failed.
    Retry,
}

impl fmt::Display for FetchReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Bootstrap => "bootstrap",
            Self::MaxAge => "max_age",
            Self::NewTopic => "new_topic",
            Self::CreateTopic => "create_topic",
            Self::Requested => "requested",
            Self::Waiter => "waiter",
            Self::StaleRoute => "stale_route",
            Self::LaggingBroker => "lagging_broker",
            Self::Disconnect => "disconnect",
            Self::Retry => "retry",
        })
    }
}

/// What a fetch asks for. The writer keeps a copy while it is in flight.
#[derive(Clone, Debug)]
pub(super) struct Plan {
    pub(super) id: u64,
    pub(super) reason: FetchReason,
    /// `None` asks for all topics.
    pub(super) topics: Option<Arc<[Arc<Label>]>>,
    /// For a full fetch, the last `refresh` ticket that it serves; `None` for a partial one.
    pub(super) serves: Option<u64>,
    pub(super) broker: Node,
}

impl Plan {
    pub(super) fn is_full(&self) -> bool {
        self.serves.is_some()
    }

    pub(super) fn creates(&self) -> bool {
        self.reason == FetchReason::CreateTopic
    }
}

/// A Metadata request that is due. Send it, then give it back with the answer to
/// [`Metadata::update`], or with the error to [`Metadata::failed_update`].
///
/// Only one is out at a time. Dropping it counts as a failure.
#[must_use = "no other fetch begins until this one is given back or dropped"]
pub struct Fetch {
    shared: Arc<Shared>,
    pub(super) plan: Plan,
    candidates: Candidates,
    /// The version and correlation id of the request, once it is framed.
    pub(super) sent_as: Option<(i16, i32)>,
}

impl Fetch {
    pub(super) fn new(metadata: &Metadata, plan: Plan, candidates: Candidates) -> Self {
        Self { shared: metadata.shared.clone(), plan, candidates, sent_as: None }
    }

    pub(super) fn belongs_to(&self, metadata: &Metadata) -> bool {
        Arc::ptr_eq(&self.shared, &metadata.shared)
    }

    /// Why it is due.
    pub fn reason(&self) -> FetchReason {
        self.plan.reason
    }

    /// The broker to ask: the one that answered last if that went well, and otherwise one of the
    /// [candidates](Self::candidates) at random.
    pub fn broker(&self) -> &Node {
        &self.plan.broker
    }

    /// The brokers or seeds that are worth asking: not those that have just failed or lagged,
    /// unless there are no others.
    pub fn candidates(&self) -> impl Iterator<Item = &Node> {
        self.candidates.iter()
    }

    /// Says that you will ask this broker instead, such as the least loaded of the candidates.
    pub fn set_broker(&mut self, broker: Node) {
        self.plan.broker = broker;
    }

    /// The request, with its size prefix, in the newest version that the broker speaks. Before v4,
    /// naming a topic may create it, so such a broker is asked for all topics.
    ///
    /// # Errors
    /// If the broker speaks none of Metadata v0 to v13.
    pub fn request_for(&mut self, versions: &ApiVersions, correlation_id: i32) -> Result<Vec<u8>, Error> {
        let api_version = versions.any_metadata_version()?;
        let can_name = |labels: &Arc<[_]>| {
            self.plan.creates() || metadata_request::can_look_at(labels.len(), api_version)
        };
        self.encode(self.plan.topics.clone().filter(can_name), api_version, correlation_id)
    }

    /// As [`request_for`](Self::request_for), in a version of your choice.
    ///
    /// # Errors
    /// If that version is unknown, or can't express this request: before v4, naming a topic may create it.
    pub fn request(&mut self, api_version: i16, correlation_id: i32) -> Result<Vec<u8>, Error> {
        self.encode(self.plan.topics.clone(), api_version, correlation_id)
    }

    fn encode(
        &mut self,
        topics: Option<Arc<[Arc<Label>]>>,
        api_version: i16,
        correlation_id: i32,
    ) -> Result<Vec<u8>, Error> {
        let header =
            RequestHeader { version: api_version, correlation_id, client_id: &self.shared.config.client_id };
        let names = topics.as_ref().map(|labels| labels.iter().map(|label| label.name()));
        let request = metadata_request::encode(header, names, self.plan.creates())?;
        self.sent_as = Some((api_version, correlation_id));
        Ok(request)
    }
}

impl Drop for Fetch {
    /// A fetch that was given back is no longer in flight, so then this only wakes the driver,
    /// whose next deadline has changed.
    fn drop(&mut self) {
        self.shared.demand.abandon(self.plan.id);
    }
}

impl fmt::Debug for Fetch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fetch")
            .field("reason", &self.reason())
            .field("broker", self.broker())
            .finish_non_exhaustive()
    }
}
