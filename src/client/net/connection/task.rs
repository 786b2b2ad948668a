//! The task that owns a connection's socket.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::rc::Rc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};

use super::{Command, Outgoing, Reply, State};
use crate::time::after;
use crate::wire::FrameDecoder;
use crate::{Config, Error, ErrorKind};

/// The most pieces in one write.
const MAX_PIECES: usize = 256;
/// Where a request has its correlation id: after its size, key and version.
const REQUEST_ID_AT: usize = 8;

struct Pending {
    deadline: Instant,
    reply: Reply,
    correlation_id: Option<i32>,
    /// If no answer is to come: the count of written bytes at which it is done.
    done_at: Option<u64>,
}

pub(super) struct Task {
    state: Rc<State>,
    frames: FrameDecoder,
    unwritten: VecDeque<Bytes>,
    /// Oldest first: Kafka answers in order.
    awaiting: VecDeque<Pending>,
    on_drained: Option<oneshot::Sender<()>>,
    /// Counts of bytes since the connection was opened.
    enqueued: u64,
    written: u64,
    /// Whether a request has been sent that wants no answer.
    has_sent_unanswered: bool,
    request_timeout: Duration,
    request_timeout_key: &'static str,
    max_idle: Option<Duration>,
}

impl Task {
    pub(super) fn new(state: Rc<State>, config: &Config) -> Self {
        Self {
            state,
            frames: FrameDecoder::new(config),
            unwritten: VecDeque::new(),
            awaiting: VecDeque::new(),
            on_drained: None,
            enqueued: 0,
            written: 0,
            has_sent_unanswered: false,
            request_timeout: config.request_timeout,
            request_timeout_key: config.key("request.timeout.ms"),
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
        // Their callers run only after this task, and so learn the cause below.
        self.state.held_back.take();
        self.state.ended.notify_one();
        if let Some(callback) = self.state.on_end.take() {
            callback(outcome.is_err() && self.awaiting.is_empty());
        }
        let Err(error) = outcome else { return };
        tracing::debug!(%error, "connection lost");
        // A request that comes too late must still learn the cause.
        self.state.failure.replace(Some(error.clone()));
        for Pending { reply, .. } in self.awaiting {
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
            if let Some(drained) = self.on_drained.take_if(|_| self.awaiting.is_empty()) {
                // The caller may have given up.
                let _ = drained.send(());
            }
            let muted_until = self.state.muted_until();
            let oldest_deadline = self.awaiting.front().map(|pending| pending.deadline);
            let give_up_at = oldest_deadline.unwrap_or_else(|| {
                let last_used = self.state.last_used.get().unwrap_or(opened).into_std();
                after(last_used, self.max_idle.unwrap_or(Duration::MAX)).into()
            });
            let to_write = Some(&self.unwritten).filter(|pieces| !pieces.is_empty() && muted_until.is_none());
            tokio::select! {
                command = inbox.recv(), if has_owner => match command {
                    Some(Command::Send(request)) => self.enqueue(request),
                    #[cfg(feature = "sasl")]
                    Some(Command::Drain(drained)) => self.on_drained = Some(drained),
                    Some(Command::Mute(throttle)) => self.extend_deadlines(throttle),
                    Some(Command::End(outcome)) => return outcome,
                    None => has_owner = false,
                },
                written = write(&mut writer, to_write), if to_write.is_some() || must_flush => {
                    must_flush = to_write.is_some();
                    match written {
                        Ok(0) => self.release_unanswered(),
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
                    let message = format!("no response within {} ({:?})", self.request_timeout_key, self.request_timeout);
                    return Err(Error::new(ErrorKind::TimedOut, message));
                }
            }
        }
        Ok(())
    }

    fn enqueue(&mut self, Outgoing { pieces, is_answered, expected_hold, reply }: Outgoing) {
        let starts_at = self.state.muted_until().unwrap_or_else(Instant::now);
        self.enqueued += pieces.iter().map(|piece| piece.len() as u64).sum::<u64>();
        let deadline = after(starts_at.into_std(), self.request_timeout.saturating_add(expected_hold)).into();
        self.awaiting.push_back(Pending {
            deadline,
            reply,
            correlation_id: pieces.first().and_then(|frame| id_at(frame, REQUEST_ID_AT)),
            done_at: (!is_answered).then_some(self.enqueued),
        });
        self.has_sent_unanswered |= !is_answered;
        self.unwritten.extend(pieces.into_iter().filter(|piece| !piece.is_empty()));
    }

    /// A throttling broker reads nothing meanwhile, which is no fault of the requests behind.
    fn extend_deadlines(&mut self, throttle: Duration) {
        for Pending { deadline, .. } in &mut self.awaiting {
            *deadline = after(deadline.into_std(), throttle).into();
        }
    }

    fn advance(&mut self, mut written: usize) {
        self.written += written as u64;
        while let Some(piece) = self.unwritten.front_mut().filter(|_| written > 0) {
            let taken = written.min(piece.len());
            piece.advance(taken);
            written -= taken;
            if piece.is_empty() {
                self.unwritten.pop_front();
            }
        }
    }

    /// Call it after a flush, when what was written has left TLS too.
    fn release_unanswered(&mut self) {
        let is_done = |pending: &Pending| pending.done_at.is_some_and(|end| end <= self.written);
        while let Some(pending) =
            self.awaiting.iter().position(is_done).and_then(|position| self.awaiting.remove(position))
        {
            // The caller may have given up.
            let _ = pending.reply.send(Ok(Bytes::new()));
        }
    }

    fn deliver(&mut self, bytes_read: usize) -> Result<(), Error> {
        if bytes_read == 0 {
            return Err(hung_up());
        }
        while let Some(frame) = self.frames.next_frame()? {
            let unasked = || Error::new(ErrorKind::Malformed, "a response came that nothing had asked for");
            let position = self.awaiting.iter().position(|pending| pending.done_at.is_none());
            let is_awaited = position.is_some_and(|at| self.awaiting[at].correlation_id == id_at(&frame, 0));
            if self.has_sent_unanswered && !is_awaited {
                // Event Hubs answers a Produce request even with acks=0.
                continue;
            }
            let Pending { reply, .. } =
                position.and_then(|position| self.awaiting.remove(position)).ok_or_else(unasked)?;
            // The caller may have given up.
            let _ = reply.send(Ok(frame));
        }
        Ok(())
    }
}

/// Writes some of the pieces. With none, it flushes what TLS still holds, and gives 0.
async fn write(
    writer: &mut (impl AsyncWrite + Unpin),
    pieces: Option<&VecDeque<Bytes>>,
) -> io::Result<usize> {
    let Some(pieces) = pieces else { return writer.flush().await.map(|()| 0) };
    let slices: Vec<_> = pieces.iter().take(MAX_PIECES).map(|piece| IoSlice::new(piece)).collect();
    Some(writer.write_vectored(&slices).await?)
        .filter(|count| *count > 0)
        .ok_or(io::ErrorKind::WriteZero.into())
}

fn id_at(frame: &[u8], offset: usize) -> Option<i32> {
    frame.get(offset..)?.first_chunk().copied().map(i32::from_be_bytes)
}

fn hung_up() -> Error {
    Error::new(ErrorKind::Connection, "the broker closed the connection")
}

fn explain(error: io::Error) -> Error {
    #[cfg(feature = "tls")]
    if let Some(explained) = crate::client::net::tls::explain(&error) {
        return explained;
    }
    if error.kind() == io::ErrorKind::UnexpectedEof { hung_up() } else { error.into() }
}
