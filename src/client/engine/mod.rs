//! The client engine: state machines, and the one dispatcher that carries their requests.
//!
//! Only `io_thread` and `sockets` know of tokio, so all the rest runs in virtual time and under loom.

mod calls;
mod context;
mod dispatcher;
pub(crate) mod errors;
#[cfg(not(loom))]
mod io_thread;
mod link;
mod missing;
mod outbox;
mod refresh;
mod request;
mod requests;
mod script;
#[cfg(not(loom))]
mod sockets;
pub(crate) mod transport;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Instant;

pub(crate) use calls::{Caller, Calls};
pub(crate) use context::{Commands, Context, KeepOpen};
pub(crate) use dispatcher::Dispatcher;
pub(crate) use errors::Remedy;
#[cfg(not(loom))]
pub(crate) use io_thread::IoThread;
pub(crate) use missing::MissingTopics;
use refresh::Refresh;
pub(crate) use request::{Channel, Decoded, Destination, Pending, Request, Response, Sent};
pub(crate) use requests::ClientRequest;
pub(crate) use script::{Script, join_all};

/// Logic with no socket, clock or task. It gets a turn whenever anything has happened on its thread.
pub(crate) trait Machine {
    /// Takes its commands and outcomes, sends what is due, and says by [`Dispatcher::wake_by`] when it
    /// next has to act. `Break` ends it.
    fn turn(&mut self, dispatcher: &mut Dispatcher) -> ControlFlow<()>;
}

/// All the logic of one I/O thread. Its driver gives the dispatcher the transport's events, takes a turn, and flushes.
pub(crate) struct Engine {
    machine: Box<dyn Machine>,
    /// `None` if a client's thread keeps the metadata fresh.
    refresh: Option<Refresh>,
    pub(crate) dispatcher: Dispatcher,
}

impl Engine {
    pub(crate) fn new(context: Arc<Context>, machine: impl Machine + 'static, now: Instant) -> Self {
        Self {
            machine: Box::new(machine),
            refresh: context.owns_metadata.then(|| Refresh::new(&context, now)),
            dispatcher: Dispatcher::new(context, now),
        }
    }

    /// `Break` once the machine has ended, or the metadata is closed.
    pub(crate) fn turn(&mut self, now: Instant, unix_ms: i64) -> ControlFlow<()> {
        self.dispatcher.begin_turn(now, unix_ms);
        match &mut self.refresh {
            Some(refresh) => refresh.turn(&mut self.dispatcher)?,
            None if self.dispatcher.context.metadata.is_closed() => return ControlFlow::Break(()),
            None => {}
        }
        self.machine.turn(&mut self.dispatcher)
    }
}
