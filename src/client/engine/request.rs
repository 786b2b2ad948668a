//! A request on its way: what it must tell the dispatcher, where it goes, and how its outcome comes back.

use std::cell::{RefCell, RefMut};
use std::fmt;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::errors::Remedy;
use crate::wire::messages::Api;
use crate::wire::messages::find_coordinator::{GROUP_KEY, TRANSACTION_KEY};
use crate::wire::{ApiVersions, RequestHeader};
use crate::{Error, ErrorCode, ErrorKind, Node, NodeId};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Destination {
    /// It gets one attempt, since the caller's route may change. For the others, the dispatcher goes on
    /// until the deadline, for as long as the request's error table says that a retry can help.
    Broker(Node),
    /// The least loaded, and after a failure another.
    AnyBroker,
    Controller,
    GroupCoordinator(String),
    TransactionCoordinator(String),
}

/// FindCoordinator's key type and key.
pub(super) type CoordinatorKey = (i8, String);

impl Destination {
    pub(super) fn coordinator_key(&self) -> Option<CoordinatorKey> {
        match self {
            Self::GroupCoordinator(group) => Some((GROUP_KEY, group.clone())),
            Self::TransactionCoordinator(id) => Some((TRANSACTION_KEY, id.clone())),
            _ => None,
        }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Broker(_) => f.write_str("the broker"),
            Self::AnyBroker => f.write_str("the cluster"),
            Self::Controller => f.write_str("the controller"),
            Self::GroupCoordinator(group) => write!(f, "the coordinator of group {group:?}"),
            Self::TransactionCoordinator(id) => write!(f, "the coordinator of transactional id {id:?}"),
        }
    }
}

/// Which of a broker's connections a request takes. A broker answers each in order, so what it may hold for
/// long stays apart from what is urgent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Channel {
    /// Metadata, and whatever else is asked of the cluster as a whole.
    Metadata,
    /// Produce, questions to a partition's leader, and admin requests that have no coordinator.
    Leader,
    Fetch,
    /// Fetches that mustn't wait for the long poll on the other.
    PromptFetch,
    /// Finding a coordinator, and heartbeats.
    Coordinator,
    /// A group's offsets, which a coordinator may hold.
    Group,
    /// Joining and syncing, which take as long as the slowest member.
    Join,
    /// For one request alone. The dispatcher gives each its number.
    Own(u64),
}

/// Messages get this from their row in `requests`.
pub(crate) trait Request: 'static {
    const API: Api;
    const CHANNEL: Channel;
    type Response;

    /// Sets the header's version, and gives the frame.
    fn encode(&mut self, versions: &ApiVersions, header: &mut RequestHeader<'_>)
    -> Result<Vec<Bytes>, Error>;

    /// A [`Malformed`](ErrorKind::Malformed) or [`WrongCluster`](ErrorKind::WrongCluster) error ends the connection.
    fn decode(&mut self, frame: &Bytes, sent: Sent, now: Instant)
    -> Result<(Self::Response, Decoded), Error>;

    /// How long a broker may hold it on purpose. `None` if it gets no answer, and so is decoded from no bytes.
    fn hold(&self) -> Option<Duration> {
        Some(Duration::ZERO)
    }
}

/// How a request was sent.
#[derive(Clone, Copy)]
pub(crate) struct Sent {
    pub(crate) correlation_id: i32,
    pub(crate) version: i16,
    pub(crate) peer: Option<SocketAddr>,
}

/// What the dispatcher needs to know of a response.
#[derive(Clone, Copy, Default)]
pub(crate) struct Decoded {
    pub(crate) throttle: Duration,
    /// Its first error code, and what that calls for.
    pub(crate) error: Option<(ErrorCode, Remedy)>,
}

pub(crate) struct Response<T> {
    pub(crate) body: T,
    pub(crate) broker: Node,
    pub(crate) version: i16,
    pub(crate) throttle: Duration,
}

/// The caller's side of a request. Dropping it gives the request up, and any connection that waits for its answer.
pub(crate) struct Pending<R: Request>(Rc<RefCell<Slot<Typed<R>>>>);

impl<R: Request> Pending<R> {
    /// The outcome, once. A response may have an error code that no retry cures.
    pub(crate) fn take(&self) -> Option<Result<Response<R::Response>, Error>> {
        let mut slot = self.0.borrow_mut();
        match slot.outcome.take()? {
            Ok(()) => slot.message.response.take().map(Ok),
            Err(error) => Some(Err(error)),
        }
    }

    /// Why the last attempt failed, while the dispatcher goes on.
    pub(crate) fn last_failure(&self) -> Option<Error> {
        self.0.borrow().last_failure.clone()
    }

    /// Whether an attempt has gone without an answer. A broker may yet carry that one out.
    pub(crate) fn was_unanswered(&self) -> bool {
        self.0.borrow().was_unanswered
    }

    /// An attempt that is under way gets its answer, but no other follows.
    pub(crate) fn stop_retrying(&self) {
        self.0.borrow_mut().may_retry = false;
    }

    /// The size of a response that is over its allowance, and waits to be [admitted](Self::admit).
    pub(crate) fn announced_size(&self) -> Option<usize> {
        self.0.borrow().announced_size
    }

    pub(crate) fn admit(&self) {
        self.0.borrow_mut().announced_size = None;
    }

    pub(crate) fn request(&self) -> RefMut<'_, R> {
        RefMut::map(self.0.borrow_mut(), |slot| &mut slot.message.request)
    }
}

pub(super) struct Slot<M: ?Sized> {
    outcome: Option<Result<(), Error>>,
    pub(super) last_failure: Option<Error>,
    pub(super) was_unanswered: bool,
    pub(super) may_retry: bool,
    pub(super) announced_size: Option<usize>,
    pub(super) message: M,
}

struct Typed<R: Request> {
    request: R,
    response: Option<Response<R::Response>>,
}

/// A request of any type, which keeps its response.
pub(super) trait Message {
    fn encode(&mut self, versions: &ApiVersions, header: &mut RequestHeader<'_>)
    -> Result<Vec<Bytes>, Error>;
    fn decode(&mut self, frame: &Bytes, sent: Sent, broker: &Node, now: Instant) -> Result<Decoded, Error>;
}

impl<R: Request> Message for Typed<R> {
    fn encode(
        &mut self,
        versions: &ApiVersions,
        header: &mut RequestHeader<'_>,
    ) -> Result<Vec<Bytes>, Error> {
        self.request.encode(versions, header)
    }

    fn decode(&mut self, frame: &Bytes, sent: Sent, broker: &Node, now: Instant) -> Result<Decoded, Error> {
        let (body, decoded) = self.request.decode(frame, sent, now)?;
        let throttle = decoded.throttle;
        self.response = Some(Response { body, broker: broker.clone(), version: sent.version, throttle });
        Ok(decoded)
    }
}

/// The dispatcher's side of a request, through all its attempts.
pub(super) struct Exchange {
    pub(super) slot: Rc<RefCell<Slot<dyn Message>>>,
    pub(super) api: Api,
    pub(super) channel: Channel,
    pub(super) hold: Option<Duration>,
    /// The largest response that is read without asking.
    pub(super) allowance: Option<usize>,
    pub(super) destination: Destination,
    pub(super) deadline: Instant,
    /// From its submission to its deadline.
    timeout: Duration,
    pub(super) failures: u32,
    pub(super) retry_at: Option<Instant>,
    pub(super) last_asked: Option<NodeId>,
}

impl Exchange {
    pub(super) fn new<R: Request>(
        request: R,
        destination: Destination,
        deadline: Instant,
        now: Instant,
    ) -> (Self, Pending<R>) {
        let hold = request.hold();
        let message = Typed { request, response: None };
        let slot = Rc::new(RefCell::new(Slot {
            outcome: None,
            last_failure: None,
            was_unanswered: false,
            may_retry: true,
            announced_size: None,
            message,
        }));
        let pending = Pending(slot.clone());
        let exchange = Self {
            slot,
            api: R::API,
            channel: R::CHANNEL,
            hold,
            allowance: None,
            destination,
            deadline,
            timeout: deadline.saturating_duration_since(now),
            failures: 0,
            retry_at: None,
            last_asked: None,
        };
        (exchange, pending)
    }

    pub(super) fn is_given_up(&self, now: Instant) -> bool {
        now >= self.deadline || Rc::strong_count(&self.slot) == 1
    }

    pub(super) fn timed_out(&self) -> Error {
        let cause = self.slot.borrow().last_failure.as_ref().map(|failure| format!("; last: {failure}"));
        let message = match &self.destination {
            Destination::Broker(_) => format!("no answer within {:?}", self.timeout),
            destination => format!("{destination} didn't answer {} in time", self.api),
        };
        Error::new(ErrorKind::TimedOut, message + &cause.unwrap_or_default())
    }

    pub(super) fn finish(self, outcome: Result<(), Error>) {
        self.slot.borrow_mut().outcome = Some(outcome);
    }
}
