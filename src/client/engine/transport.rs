//! What passes between the dispatcher and whatever moves its bytes.

use std::cell::Cell;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;

use super::request::Channel;
use crate::wire::ApiVersions;
use crate::{Error, Node, NodeId};

/// One connection. The next to the same broker has another serial number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ConnectionId {
    pub(crate) broker: NodeId,
    pub(crate) channel: Channel,
    pub(super) serial: u64,
}

pub(crate) struct Dial {
    pub(crate) broker: Node,
    pub(super) setup_timeout: Duration,
    /// The one that was tried last, which the transport keeps up to date.
    pub(super) address: Rc<Cell<Option<SocketAddr>>>,
}

pub(crate) enum Command {
    Dial(Dial),
    /// A frame. If it wants no answer, its correlation id is to come back in [`Event::Written`].
    Write(Vec<Bytes>, Option<i32>),
    /// From now on, a larger frame than this is [announced](Event::Announced), and read only once it is allowed.
    Allow(usize),
    /// Nothing is in flight, and nothing is written until the next [`Event::Ready`].
    LogIn,
    Close,
}

pub(crate) enum Event {
    /// Versions are agreed, and any login is done.
    Ready(ApiVersions),
    /// The session must be renewed (KIP-368).
    #[cfg_attr(not(feature = "sasl"), allow(dead_code))]
    LoginDue,
    /// The requests that want no answer have left, up to the one with this correlation id.
    Written(i32),
    /// The size of the next frame, which is over the allowance.
    Announced(usize),
    Received(Bytes),
    /// The broker hung up on ApiVersions. The next connection tries an older version.
    HungUp(Error),
    Failed(Error),
}
