//! One socket, as frames. Dropping it closes the socket.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::time::timeout;

use crate::time::FAR_FUTURE;
use crate::wire::{FrameDecoder, RequestHeader};
use crate::{Config, Error, ErrorKind};

/// The most pieces in one write.
const MAX_PIECES: usize = 256;

pub(super) trait Stream: AsyncRead + AsyncWrite {}

impl<T: AsyncRead + AsyncWrite> Stream for T {}

pub(crate) enum Progress {
    Received(Bytes),
    /// The size of the next frame. Nothing more is read until that much is [allowed](Connection::allow).
    Announced(usize),
    /// The requests that want no answer have left, up to the one with this correlation id.
    Written(i32),
}

pub(crate) struct Connection {
    stream: Pin<Box<dyn Stream>>,
    pub(crate) peer: SocketAddr,
    frames: FrameDecoder,
    allowance: Option<usize>,
    has_announced: bool,
    unwritten: VecDeque<Bytes>,
    /// Until TLS has been flushed too.
    is_writing: bool,
    unconfirmed: Option<i32>,
    has_sent_unanswered: bool,
    /// Of the last `call`. They count down, clear of the dispatcher's.
    correlation_id: i32,
    request_timeout: (Duration, Error),
}

impl Connection {
    pub(super) fn new(stream: impl Stream + 'static, peer: SocketAddr, config: &Config) -> Self {
        Self {
            stream: Box::pin(stream),
            peer,
            frames: FrameDecoder::new(config),
            allowance: None,
            has_announced: false,
            unwritten: VecDeque::new(),
            is_writing: false,
            unconfirmed: None,
            has_sent_unanswered: false,
            correlation_id: i32::MAX,
            request_timeout: (config.request_timeout.min(FAR_FUTURE), config.request_timed_out()),
        }
    }

    /// For the next [`call`](Self::call).
    pub(super) fn header<'a>(&mut self, version: i16, client_id: &'a str) -> RequestHeader<'a> {
        self.correlation_id -= 1;
        RequestHeader { version, correlation_id: self.correlation_id, client_id }
    }

    /// One step of a handshake or login, with nothing else in flight.
    pub(super) async fn call(&mut self, request: Vec<u8>) -> Result<Bytes, Error> {
        self.enqueue(vec![request.into()], None);
        let (patience, timed_out) = self.request_timeout.clone();
        let response = async {
            loop {
                // Event Hubs answers a Produce request even with acks=0.
                if let Progress::Received(frame) = self.progress().await?
                    && (!self.has_sent_unanswered || frame.starts_with(&self.correlation_id.to_be_bytes()))
                {
                    return Ok(frame);
                }
            }
        };
        timeout(patience, response).await.unwrap_or(Err(timed_out))
    }

    /// `unanswered` is the correlation id of a request that wants no answer.
    pub(crate) fn enqueue(&mut self, pieces: Vec<Bytes>, unanswered: Option<i32>) {
        self.unwritten.extend(pieces.into_iter().filter(|piece| !piece.is_empty()));
        self.is_writing = true;
        self.unconfirmed = unanswered.or(self.unconfirmed);
        self.has_sent_unanswered |= unanswered.is_some();
    }

    /// The caller has set memory aside for a frame of this size.
    pub(crate) fn allow(&mut self, bytes: usize) {
        self.allowance = Some(bytes);
        self.has_announced = false;
    }

    /// Writes and reads until there is something to tell. Dropping the future loses nothing.
    pub(crate) async fn progress(&mut self) -> Result<Progress, Error> {
        poll_fn(|context| {
            if self.is_writing
                && let Poll::Ready(written) = self.poll_write(context)
            {
                self.is_writing = false;
                // After a failure the peer may have said why it hung up, so read on until the end.
                self.unwritten.clear();
                if let Some(correlation_id) = self.unconfirmed.take().filter(|_| written.is_ok()) {
                    return Poll::Ready(Ok(Progress::Written(correlation_id)));
                }
            }
            loop {
                if let Some(frame) = self.frames.next_frame()? {
                    return Poll::Ready(Ok(Progress::Received(frame)));
                }
                let buffer = match self.frames.claimed_size().zip(self.allowance) {
                    Some((size, allowed)) if size <= allowed => self.frames.spare_for_whole(size),
                    // Whoever allows it polls again.
                    Some(_) if self.has_announced => return Poll::Pending,
                    Some((size, _)) => {
                        self.has_announced = true;
                        return Poll::Ready(Ok(Progress::Announced(size)));
                    }
                    None => self.frames.spare(),
                };
                if ready!(pin!(self.stream.read_buf(buffer)).poll(context)).map_err(explain)? == 0 {
                    return Poll::Ready(Err(hung_up()));
                }
            }
        })
        .await
    }

    fn poll_write(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.unwritten.is_empty() {
            let slices: Vec<_> = self.unwritten.iter().take(MAX_PIECES).map(|it| IoSlice::new(it)).collect();
            let mut written = ready!(self.stream.as_mut().poll_write_vectored(context, &slices))?;
            if written == 0 {
                return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
            }
            while let Some(piece) = self.unwritten.front_mut() {
                if piece.len() > written {
                    piece.advance(written);
                    break;
                }
                written -= piece.len();
                self.unwritten.pop_front();
            }
        }
        self.stream.as_mut().poll_flush(context)
    }
}

fn hung_up() -> Error {
    Error::new(ErrorKind::Connection, "the broker closed the connection")
}

fn explain(error: io::Error) -> Error {
    #[cfg(feature = "tls")]
    if let Some(explained) = super::tls::explain(&error) {
        return explained;
    }
    if error.kind() == io::ErrorKind::UnexpectedEof { hung_up() } else { error.into() }
}

#[cfg(test)]
mod tests;
