//! One framed, pipelined connection.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};

use crate::time::after;
use crate::{Config, Error, ErrorKind, FrameDecoder};

type Reply = oneshot::Sender<Result<Bytes, Error>>;

enum Command {
    Send(Bytes, Reply),
    Mute(Duration),
    Close,
}

#[derive(Default)]
struct State {
    in_flight: Cell<usize>,
    muted_until: Cell<Option<Instant>>,
    last_correlation_id: Cell<i32>,
    on_idle_loss: RefCell<Option<Box<dyn FnOnce()>>>,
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
        let task = Task {
            state: state.clone(),
            frames: FrameDecoder::new(config),
            unwritten: VecDeque::new(),
            awaiting: VecDeque::new(),
            request_timeout: config.request_timeout,
            max_idle: Some(config.connections_max_idle).filter(|idle| !idle.is_zero()),
        };
        tokio::task::spawn_local(task.run(stream, inbox));
        Self { commands, state, peer }
    }

    pub(crate) fn peer(&self) -> SocketAddr {
        self.peer
    }

    /// Runs `callback` if the connection breaks while no request is in flight to tell of it.
    pub(crate) fn on_idle_loss(&self, callback: impl FnOnce() + 'static) {
        self.state.on_idle_loss.replace(Some(Box::new(callback)));
    }

    pub(crate) fn next_correlation_id(&self) -> i32 {
        self.state.last_correlation_id.update(|id| id.checked_add(1).unwrap_or(0));
        self.state.last_correlation_id.get()
    }

    /// Sends a framed request and gives the frame that answers it. The timeout covers writing too.
    pub(crate) async fn call(&self, request: Vec<u8>) -> Result<Bytes, Error> {
        let (reply, response) = oneshot::channel();
        self.commands.send(Command::Send(request.into(), reply)).map_err(|_| closed())?;
        response.await.map_err(|_| closed())?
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
        let _ = self.commands.send(Command::Close);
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

impl State {
    fn muted_until(&self) -> Option<Instant> {
        self.muted_until.get().filter(|until| *until > Instant::now())
    }
}

fn closed() -> Error {
    Error::new(ErrorKind::Connection, "the connection was closed")
}

fn deadline(delay: Duration) -> Instant {
    after(Instant::now().into_std(), delay).into()
}

struct Task {
    state: Rc<State>,
    frames: FrameDecoder,
    unwritten: VecDeque<Bytes>,
    /// Each request's deadline and reply, oldest first: Kafka answers in order.
    awaiting: VecDeque<(Instant, Reply)>,
    request_timeout: Duration,
    max_idle: Option<Duration>,
}

impl Task {
    async fn run(mut self, stream: impl AsyncRead + AsyncWrite, mut inbox: mpsc::UnboundedReceiver<Command>) {
        let outcome = self.serve(stream, &mut inbox).await;
        drop(inbox);
        let Err(error) = outcome else { return };
        tracing::debug!(%error, "connection lost");
        if let Some(callback) = self.state.on_idle_loss.take().filter(|_| self.awaiting.is_empty()) {
            callback();
        }
        for (_, reply) in self.awaiting {
            // The caller may have given up.
            let _ = reply.send(Err(error.clone()));
        }
    }

    /// `Ok` if we are the ones to close.
    async fn serve(
        &mut self,
        stream: impl AsyncRead + AsyncWrite,
        inbox: &mut mpsc::UnboundedReceiver<Command>,
    ) -> Result<(), Error> {
        let (mut reader, mut writer) = tokio::io::split(stream);
        let mut has_owner = true;
        while has_owner || !self.awaiting.is_empty() {
            self.state.in_flight.set(self.awaiting.len());
            let muted_until = self.state.muted_until();
            let oldest_deadline = self.awaiting.front().map(|(deadline, _)| *deadline);
            let give_up_at =
                oldest_deadline.unwrap_or_else(|| deadline(self.max_idle.unwrap_or(Duration::MAX)));
            let to_write =
                self.unwritten.front().filter(|_| muted_until.is_none()).map_or(&[][..], |bytes| bytes);
            tokio::select! {
                command = inbox.recv(), if has_owner => match command {
                    Some(Command::Send(request, reply)) => self.enqueue(request, reply),
                    Some(Command::Mute(throttle)) => self.extend_deadlines(throttle),
                    Some(Command::Close) => break,
                    None => has_owner = false,
                },
                written = writer.write(to_write), if !to_write.is_empty() => self.advance(written?)?,
                read = reader.read_buf(self.frames.spare()) => self.deliver(read?)?,
                () = sleep_until(muted_until.unwrap_or(give_up_at)), if muted_until.is_some() => {}
                () = sleep_until(give_up_at) => {
                    if oldest_deadline.is_none() {
                        break;
                    }
                    let message = format!("no response within request.timeout.ms ({:?})", self.request_timeout);
                    return Err(Error::new(ErrorKind::TimedOut, message));
                }
            }
        }
        Ok(())
    }

    fn enqueue(&mut self, request: Bytes, reply: Reply) {
        let starts_at = self.state.muted_until().unwrap_or_else(Instant::now);
        self.awaiting.push_back((after(starts_at.into_std(), self.request_timeout).into(), reply));
        self.unwritten.push_back(request);
    }

    /// A throttling broker reads nothing meanwhile, which is no fault of the requests behind.
    fn extend_deadlines(&mut self, throttle: Duration) {
        for (deadline, _) in &mut self.awaiting {
            *deadline = after(deadline.into_std(), throttle).into();
        }
    }

    fn advance(&mut self, written: usize) -> Result<(), Error> {
        let request = self.unwritten.front_mut().filter(|_| written > 0).ok_or_else(closed)?;
        request.advance(written);
        if request.is_empty() {
            self.unwritten.pop_front();
        }
        Ok(())
    }

    fn deliver(&mut self, bytes_read: usize) -> Result<(), Error> {
        if bytes_read == 0 {
            return Err(Error::new(ErrorKind::Connection, "the broker closed the connection"));
        }
        while let Some(frame) = self.frames.next_frame()? {
            let unasked = || Error::new(ErrorKind::Malformed, "a response came that nothing had asked for");
            let (_, reply) = self.awaiting.pop_front().ok_or_else(unasked)?;
            // The caller may have given up.
            let _ = reply.send(Ok(frame));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
