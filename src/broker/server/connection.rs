//! Accepts connections, and serves each one request at a time, as Kafka does.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::{BufMut, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::Server;
use super::call::Reaction;
use super::dispatch::dispatch;
#[cfg(feature = "embedded")]
use super::security::Login;
use crate::sync::Mutex;
use crate::{Error, ErrorKind};

/// Memory grows by at most this much beyond the bytes that have arrived.
const READ_AHEAD: usize = 1 << 20;

/// The other end of one connection.
pub(crate) struct Client {
    pub(super) address: SocketAddr,
    pub(super) principal: Mutex<Arc<str>>,
    #[cfg(feature = "embedded")]
    pub(super) login: Mutex<Login>,
    /// A later login must have the same two.
    #[cfg(feature = "embedded")]
    pub(super) first_mechanism: std::sync::OnceLock<String>,
    #[cfg(feature = "embedded")]
    pub(super) first_user: std::sync::OnceLock<String>,
}

impl Client {
    /// Nobody in particular, who needs no login.
    pub(crate) fn anonymous(address: SocketAddr) -> Self {
        Self {
            address,
            principal: Mutex::new("User:ANONYMOUS".into()),
            #[cfg(feature = "embedded")]
            login: Mutex::new(Login::NotNeeded),
            #[cfg(feature = "embedded")]
            first_mechanism: Default::default(),
            #[cfg(feature = "embedded")]
            first_user: Default::default(),
        }
    }
}

pub(crate) fn cannot_listen(address: SocketAddr, error: &std::io::Error) -> Error {
    Error::new(ErrorKind::Connection, format!("can't listen on {address}: {error}"))
}

impl Server {
    /// Runs until `stop` does, and then closes every connection.
    pub(crate) async fn serve(self: Arc<Self>, listener: &TcpListener, stop: impl Future<Output = ()>) {
        let mut connections = JoinSet::new();
        let accept = async {
            loop {
                match listener.accept().await {
                    Ok((stream, peer)) => drop(connections.spawn(self.clone().converse(stream, peer))),
                    Err(error) => {
                        tracing::warn!(broker = self.id, %error, "can't accept a connection");
                        tokio::time::sleep(Duration::from_millis(50)).await;
                    }
                }
                while connections.try_join_next().is_some() {}
            }
        };
        #[cfg(feature = "embedded")]
        let accept = async {
            tokio::join!(accept, self.keep_group_time(), self.expire_offsets(), self.keep_transaction_time())
                .1
        };
        tokio::select! {
            () = stop => {}
            () = accept => {}
        }
        connections.shutdown().await;
    }

    async fn converse(self: Arc<Self>, stream: TcpStream, peer: SocketAddr) {
        match self.greet(stream, peer).await {
            Err(error) if error.kind() != ErrorKind::Connection => {
                tracing::warn!(broker = self.id, %peer, "closing a connection: {error}")
            }
            _ => {}
        }
    }

    async fn greet(&self, stream: TcpStream, peer: SocketAddr) -> Result<(), Error> {
        stream.set_nodelay(true)?;
        let client = Client::anonymous(peer);
        #[cfg(feature = "embedded")]
        if self.security.users.is_some() {
            *client.login.lock() = Login::AwaitingHandshake;
        }
        #[cfg(all(feature = "embedded", feature = "tls"))]
        if let Some(tls) = &self.security.tls {
            let (stream, subject) = tls.accept(stream).await?;
            if let Some(subject) = subject {
                *client.principal.lock() = format!("User:{subject}").into();
            }
            return self.answer_all(stream, &client).await;
        }
        self.answer_all(stream, &client).await
    }

    async fn answer_all(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        client: &Client,
    ) -> Result<(), Error> {
        let limit = self.shared.configs.of_broker(self.id).number("socket.request.max.bytes") as usize;
        let mut stream = BufReader::new(stream);
        loop {
            let frame = read_frame(&mut stream, limit).await?;
            match dispatch(self, &frame, client).await? {
                Reaction::Respond(frame) => {
                    stream.write_all(&frame).await?;
                    stream.flush().await?;
                }
                Reaction::StaySilent => {}
                Reaction::HangUp => return Ok(()),
            }
            #[cfg(feature = "embedded")]
            if matches!(*client.login.lock(), Login::Failed) {
                return Ok(stream.shutdown().await?);
            }
        }
    }
}

pub(crate) async fn read_frame(stream: &mut (impl AsyncRead + Unpin), limit: usize) -> Result<Bytes, Error> {
    let size = stream.read_u32().await? as usize;
    if size > limit {
        let message = format!("a request claims {size} bytes, but socket.request.max.bytes allows {limit}");
        return Err(Error::new(ErrorKind::Malformed, message));
    }
    let mut frame = BytesMut::new();
    while frame.len() < size {
        let missing = size - frame.len();
        frame.reserve(missing.min(READ_AHEAD));
        if stream.read_buf(&mut (&mut frame).limit(missing)).await? == 0 {
            return Err(Error::new(ErrorKind::Connection, "the client hung up within a request"));
        }
    }
    Ok(frame.freeze())
}
