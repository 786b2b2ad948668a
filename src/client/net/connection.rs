//! One framed, pipelined connection.

#[cfg(feature = "sasl")]
mod session;
mod task;

use std::cell::{Cell, RefCell};
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::Instant;

use crate::time::after;
use crate::wire::RequestHeader;
use crate::{Config, Error, ErrorKind};
use task::Task;

type OnEnd = Box<dyn FnOnce(bool)>;
type Reply = oneshot::Sender<Result<Bytes, Error>>;

/// A request on its way to the socket.
struct Outgoing {
    pieces: Vec<Bytes>,
    /// If not, the reply is empty, and comes once it has been written.
    is_answered: bool,
    /// Added to its timeout.
    expected_hold: Duration,
    reply: Reply,
}

enum Command {
    Send(Outgoing),
    Mute(Duration),
    End(Result<(), Error>),
    /// Replies once nothing is in flight.
    #[cfg(feature = "sasl")]
    Drain(oneshot::Sender<()>),
}

#[derive(Default)]
struct State {
    in_flight: Cell<usize>,
    muted_until: Cell<Option<Instant>>,
    last_correlation_id: Cell<i32>,
    /// Added to the timeout of the next request.
    expected_hold: Cell<Duration>,
    /// Set while authenticating, since nothing may come in between. They are sent afterwards, in order.
    held_back: RefCell<Option<Vec<Outgoing>>>,
    /// When a caller last used it. Authenticating again is no use.
    last_used: Cell<Option<Instant>>,
    ended: Notify,
    on_end: RefCell<Option<OnEnd>>,
    failure: RefCell<Option<Error>>,
}

/// Once every clone is dropped, the requests in flight finish and the socket closes.
#[derive(Clone)]
pub(crate) struct Connection {
    commands: mpsc::UnboundedSender<Command>,
    state: Rc<State>,
    peer: SocketAddr,
}

impl Connection {
    pub(super) fn spawn(
        stream: impl AsyncRead + AsyncWrite + 'static,
        peer: SocketAddr,
        config: &Config,
    ) -> Self {
        let (commands, inbox) = mpsc::unbounded_channel();
        let state = Rc::<State>::default();
        tokio::task::spawn_local(Task::new(state.clone(), config).run(stream, inbox));
        Self { commands, state, peer }
    }

    pub(crate) fn peer(&self) -> SocketAddr {
        self.peer
    }

    /// Tells `callback`, at the end, whether it broke while no request was in flight to tell of that.
    pub(crate) fn on_end(&self, callback: impl FnOnce(bool) + 'static) {
        self.state.on_end.replace(Some(Box::new(callback)));
    }

    pub(crate) fn header<'a>(&self, version: i16, client_id: &'a str) -> RequestHeader<'a> {
        RequestHeader { version, correlation_id: self.next_correlation_id(), client_id }
    }

    pub(crate) fn next_correlation_id(&self) -> i32 {
        self.state.last_correlation_id.update(|id| id.checked_add(1).unwrap_or(0));
        self.state.last_correlation_id.get()
    }

    /// Sends a framed request and gives the frame that answers it. The timeout covers writing too.
    pub(crate) async fn call(&self, request: Vec<u8>) -> Result<Bytes, Error> {
        self.submit(vec![request.into()], true).await
    }

    /// Queues a frame at once, so requests go out in the order of these calls, whenever their futures are
    /// polled. A request that isn't answered gives no bytes, once it has been written.
    pub(crate) fn submit(
        &self,
        pieces: Vec<Bytes>,
        is_answered: bool,
    ) -> impl Future<Output = Result<Bytes, Error>> + use<> {
        self.state.last_used.set(Some(Instant::now()));
        let (reply, response) = oneshot::channel();
        let request = Outgoing { pieces, is_answered, expected_hold: self.state.expected_hold.take(), reply };
        match &mut *self.state.held_back.borrow_mut() {
            Some(held_back) if self.is_open() => held_back.push(request),
            _ => self.send(request),
        }
        self.state.clone().outcome(response)
    }

    fn send(&self, request: Outgoing) {
        // If the task has ended, the reply is dropped.
        let _ = self.commands.send(Command::Send(request));
    }

    /// Holds back new requests for as long as a broker's quota asks. A mute never shortens.
    pub(crate) fn mute(&self, throttle: Duration) {
        if !throttle.is_zero() {
            self.state.muted_until.update(|until| until.max(Some(deadline(throttle))));
            // A closed connection needs no muting.
            let _ = self.commands.send(Command::Mute(throttle));
        }
    }

    /// Closes the socket now, failing what is in flight.
    pub(crate) fn close(&self) {
        // It may be closed already.
        let _ = self.commands.send(Command::End(Ok(())));
    }

    /// For an attempt that may be given up: the socket must not linger until its request times out.
    pub(super) fn close_on_drop(&self) -> CloseOnDrop {
        CloseOnDrop(Some(self.clone()))
    }

    /// Says that the broker may hold the next request this long on purpose.
    #[cfg(any(feature = "consumer", feature = "producer"))]
    pub(crate) fn expect_hold(&self, hold: Duration) {
        self.state.expected_hold.set(hold);
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.state, &other.state)
    }

    pub(crate) fn is_open(&self) -> bool {
        !self.commands.is_closed()
    }

    pub(crate) fn in_flight(&self) -> usize {
        self.state.in_flight.get()
    }

    pub(crate) fn muted_until(&self) -> Option<Instant> {
        self.state.muted_until()
    }
}

pub(super) struct CloseOnDrop(Option<Connection>);

impl CloseOnDrop {
    pub(super) fn disarm(mut self) {
        self.0 = None;
    }
}

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.as_ref().inspect(|connection| connection.close());
    }
}

impl State {
    async fn outcome(
        self: Rc<Self>,
        response: oneshot::Receiver<Result<Bytes, Error>>,
    ) -> Result<Bytes, Error> {
        let closed = || Error::new(ErrorKind::Connection, "the connection was closed");
        response.await.unwrap_or_else(|_| Err(self.failure.borrow().clone().unwrap_or_else(closed)))
    }

    fn muted_until(&self) -> Option<Instant> {
        self.muted_until.get().filter(|until| *until > Instant::now())
    }
}

fn deadline(delay: Duration) -> Instant {
    after(Instant::now().into_std(), delay).into()
}

#[cfg(test)]
mod tests;
