//! The task that owns a connection's socket.

use std::collections::VecDeque;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::{Command, Reply, State};
use crate::time::after;
use crate::{Config, Error, ErrorKind, FrameDecoder};

pub(super) struct Task {
    state: Rc<State>,
    frames: FrameDecoder,
    unwritten: VecDeque<Bytes>,
    /// Each request's deadline and reply, oldest first: Kafka answers in order.
    awaiting: VecDeque<(Instant, Reply)>,
    request_timeout: Duration,
    max_idle: Option<Duration>,
}

impl Task {
    pub(super) fn new(state: Rc<State>, config: &Config) -> Self {
        Self {
            state,
            frames: FrameDecoder::new(config),
            unwritten: VecDeque::new(),
            awaiting: VecDeque::new(),
            request_timeout: config.request_timeout,
            max_idle: Some(config.connections_max_idle).filter(|idle| !idle.is_zero()),
        }
    }

    pub(super) async fn run(
        mut self,
        stream: impl AsyncRead + AsyncWrite,
        mut inbox: mpsc::UnboundedReceiver<Command>,
    ) {
        let outcome = self.serve(stream, &mut inbox).await;
        drop(inbox);
        self.state.ended.notify_one();
        if let Some(callback) = self.state.on_end.take() {
            callback(outcome.is_err() && self.awaiting.is_empty());
        }
        let Err(error) = outcome else { return };
        tracing::debug!(%error, "connection lost");
        // A request that comes too late must still learn the cause.
        self.state.failure.replace(Some(error.clone()));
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
        let (opened, mut has_owner, mut must_flush) = (Instant::now(), true, false);
        while has_owner || !self.awaiting.is_empty() {
            self.state.in_flight.set(self.awaiting.len());
            let muted_until = self.state.muted_until();
            let oldest_deadline = self.awaiting.front().map(|(deadline, _)| *deadline);
            let give_up_at = oldest_deadline.unwrap_or_else(|| {
                let last_used = self.state.last_used.get().unwrap_or(opened).into_std();
                after(last_used, self.max_idle.unwrap_or(Duration::MAX)).into()
            });
            let to_write =
                self.unwritten.front().filter(|_| muted_until.is_none()).map_or(&[][..], |bytes| bytes);
            tokio::select! {
                command = inbox.recv(), if has_owner => match command {
                    Some(Command::Send(request, reply)) => self.enqueue(request, reply),
                    Some(Command::Mute(throttle)) => self.extend_deadlines(throttle),
                    Some(Command::End(outcome)) => return outcome,
                    None => has_owner = false,
                },
                written = write(&mut writer, to_write), if !to_write.is_empty() || must_flush => {
                    must_flush = !to_write.is_empty();
                    match written {
                        Ok(count) => self.advance(count),
                        // The peer may have said why it hung up, so read on until the end.
                        Err(_) => (self.unwritten, must_flush) = (VecDeque::new(), false),
                    }
                }
                read = reader.read_buf(self.frames.spare()) => self.deliver(read.map_err(explain)?)?,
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

    fn advance(&mut self, written: usize) {
        if let Some(request) = self.unwritten.front_mut() {
            request.advance(written);
            if request.is_empty() {
                self.unwritten.pop_front();
            }
        }
    }

    fn deliver(&mut self, bytes_read: usize) -> Result<(), Error> {
        if bytes_read == 0 {
            return Err(hung_up());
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

/// Writes some of `bytes`. With none, it flushes what TLS still holds.
async fn write(writer: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> io::Result<usize> {
    if bytes.is_empty() {
        return writer.flush().await.map(|()| 0);
    }
    Some(writer.write(bytes).await?).filter(|count| *count > 0).ok_or(io::ErrorKind::WriteZero.into())
}

fn hung_up() -> Error {
    Error::new(ErrorKind::Connection, "the broker closed the connection")
}

fn explain(error: io::Error) -> Error {
    #[cfg(feature = "tls")]
    if let Some(explained) = crate::net::tls::explain(&error) {
        return explained;
    }
    if error.kind() == io::ErrorKind::UnexpectedEof { hung_up() } else { error.into() }
}
