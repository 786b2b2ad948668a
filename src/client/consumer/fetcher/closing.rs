//! Giving the fetch sessions back. A broker has few, and keeps an unused one for at least two minutes.

use std::time::{Duration, Instant};

use crate::NodeId;
use crate::client::engine::{Channel, Destination, Dispatcher, Pending};
use crate::time::after;
use crate::wire::messages::fetch::{FetchRequest, NO_SESSION};

/// It is only a courtesy, so a broker that is down holds up the close for no longer than this.
const PATIENCE: Duration = Duration::from_millis(250);

pub(super) struct ClosingSessions {
    requests: Vec<Pending<FetchRequest>>,
    deadline: Instant,
}

impl ClosingSessions {
    /// Takes the id of each session, with its broker.
    pub(super) fn begin(sessions: impl Iterator<Item = (NodeId, i32)>, dispatcher: &mut Dispatcher) -> Self {
        let cluster = dispatcher.cluster();
        let deadline = after(dispatcher.now(), PATIENCE);
        let requests = sessions.filter_map(|(broker, session_id)| {
            let to = Destination::Broker(cluster.node(broker)?.clone());
            let request = FetchRequest { session_id, session_epoch: NO_SESSION, ..Default::default() };
            // A long poll may hold the session's own connection.
            Some(dispatcher.send_on(Channel::Leader, request, to, deadline))
        });
        Self { requests: requests.collect(), deadline }
    }

    pub(super) fn has_ended(&mut self, dispatcher: &mut Dispatcher) -> bool {
        self.requests.retain(|request| request.take().is_none());
        self.requests.is_empty() || dispatcher.is_due(self.deadline)
    }
}
