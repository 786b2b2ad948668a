//! What a test puts in the way of requests: faults, and caps on versions.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::sync::watch;

use super::request_log::{LoggedRequest, RequestLog};
use super::{Api, EmbeddedCluster};
use crate::broker_side::server::intercept::{Arrival, Effect, Interceptor};
use crate::sync::Mutex;
use crate::{ErrorCode, NodeId};

/// Something that goes wrong with one kind of request, for [`EmbeddedCluster::inject`].
///
/// The controller's updates don't travel as requests, so a fault on [`Api::UpdateMetadata`] never
/// hits. [`EmbeddedCluster::hold_metadata`] delays those.
///
/// ```
/// use std::io::{Read, Write};
/// use kmeta::embedded::{Api, EmbeddedCluster, Fault};
///
/// let cluster = EmbeddedCluster::builder().start()?;
/// cluster.inject(Fault::drop_reply(Api::ApiVersions).broker(2).times(1));
///
/// let address = cluster.address(2)?;
/// let is_answered = || -> std::io::Result<bool> {
///     let mut stream = std::net::TcpStream::connect(address)?;
///     stream.write_all(&[0, 0, 0, 10, 0, 18, 0, 0, 0, 0, 0, 1, 0, 0])?; // ApiVersions v0
///     Ok(stream.read(&mut [0])? == 1)
/// };
/// assert_eq!([is_answered()?, is_answered()?], [false, true]);
/// assert_eq!(cluster.take_requests().len(), 2);
/// # Ok::<(), kmeta::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Fault {
    api: Api,
    kind: Kind,
    hits_reply: bool,
    broker: Option<NodeId>,
    topic: Option<String>,
    times: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Delay(Duration),
    Fail(ErrorCode),
    Drop,
}

impl Fault {
    fn new(api: Api, kind: Kind, hits_reply: bool) -> Self {
        Self { api, kind, hits_reply, broker: None, topic: None, times: u64::MAX }
    }

    /// The request waits this long, or until the faults are cleared, before it is carried out.
    /// Later ones on its connection wait behind it.
    pub fn delay_request(api: Api, delay: Duration) -> Self {
        Self::new(api, Kind::Delay(delay), false)
    }

    /// The request is carried out, and its reply waits this long, or until the faults are cleared.
    pub fn delay_reply(api: Api, delay: Duration) -> Self {
        Self::new(api, Kind::Delay(delay), true)
    }

    /// The request is not carried out, and each of its parts is answered with this error.
    pub fn fail_request(api: Api, error: ErrorCode) -> Self {
        Self::new(api, Kind::Fail(error), false)
    }

    /// The request is carried out, and yet each of its parts is answered with this error.
    pub fn fail_reply(api: Api, error: ErrorCode) -> Self {
        Self::new(api, Kind::Fail(error), true)
    }

    /// The request is not carried out, and its connection closes.
    pub fn drop_request(api: Api) -> Self {
        Self::new(api, Kind::Drop, false)
    }

    /// The request is carried out, and its connection closes with no reply.
    pub fn drop_reply(api: Api) -> Self {
        Self::new(api, Kind::Drop, true)
    }

    /// Only at this broker.
    pub fn broker(self, broker: impl Into<NodeId>) -> Self {
        Self { broker: Some(broker.into()), ..self }
    }

    /// Only for requests that name this topic, or whose fetch session has it. It still hits the whole request.
    pub fn topic(self, topic: impl Into<String>) -> Self {
        Self { topic: Some(topic.into()), ..self }
    }

    /// Only for this many requests. Otherwise it lasts until the faults are cleared.
    pub fn times(self, times: u64) -> Self {
        Self { times, ..self }
    }

    fn hits(&self, arrival: &Arrival<'_>) -> bool {
        self.api == arrival.api
            && self.times > 0
            && self.broker.is_none_or(|broker| broker.get() == arrival.broker)
            && self.topic.as_ref().is_none_or(|topic| arrival.topics.contains(topic))
    }
}

#[derive(Default)]
pub(super) struct Faults {
    state: Mutex<State>,
    cleared: watch::Sender<()>,
}

#[derive(Default)]
struct State {
    faults: Vec<Fault>,
    caps: BTreeMap<Api, i16>,
    log: RequestLog,
}

impl Interceptor for Faults {
    fn newest_version(&self, api: Api) -> Option<i16> {
        self.state.lock().caps.get(&api).copied()
    }

    fn on_arrival(&self, arrival: Arrival<'_>) -> [Vec<Effect>; 2] {
        let (mut state, mut effects, mut is_decided) = (self.state.lock(), [Vec::new(), Vec::new()], false);
        for fault in state.faults.iter_mut().filter(|fault| fault.hits(&arrival)) {
            let effect = match fault.kind {
                Kind::Delay(delay) => {
                    let mut cleared = self.cleared.subscribe();
                    Effect::Wait(Box::pin(async move {
                        drop(tokio::time::timeout(delay, cleared.changed()).await)
                    }))
                }
                // A later failure keeps its turn for the next request.
                _ if std::mem::replace(&mut is_decided, true) => continue,
                Kind::Fail(code) => Effect::Fail(code),
                Kind::Drop => Effect::HangUp,
            };
            effects[usize::from(fault.hits_reply)].push(effect);
            fault.times -= 1;
        }
        // An older drop must not cut a delay short.
        effects
            .iter_mut()
            .for_each(|effects| effects.sort_by_key(|effect| !matches!(effect, Effect::Wait(_))));
        state.faults.retain(|fault| fault.times > 0);
        state.log.push(arrival);
        effects
    }
}

/// # Requests
impl EmbeddedCluster {
    /// Adds a fault. A request meets every delay that fits it, and the oldest failure or drop.
    pub fn inject(&self, fault: Fault) {
        self.faults.state.lock().faults.push(fault);
    }

    /// Removes all faults, and ends the delays that are under way.
    pub fn clear_faults(&self) {
        let mut state = self.faults.state.lock();
        state.faults.clear();
        self.faults.cleared.send_replace(());
    }

    /// Advertises and serves no version of `api` above this one, as an older Kafka would. Set it
    /// before clients connect. Below the oldest version, the request isn't served at all.
    pub fn cap_version(&self, api: Api, newest: i16) {
        self.faults.state.lock().caps.insert(api, newest);
    }

    /// The requests that have arrived since the last call, oldest first: the last 100,000 at most.
    pub fn take_requests(&self) -> Vec<LoggedRequest> {
        self.faults.state.lock().log.take()
    }
}
