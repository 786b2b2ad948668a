//! Accepts connections, and serves each one request at a time, as Kafka does.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::{BufMut, Bytes, BytesMut};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::Server;
use super::call::Reaction;
use super::dispatch::dispatch;
use crate::{Error, ErrorKind};

/// Memory grows by at most this much beyond the bytes that have arrived.
const READ_AHEAD: usize = 1 << 20;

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
        match self.answer_all(stream, peer).await {
            Err(error) if error.kind() != ErrorKind::Connection => {
                tracing::warn!(broker = self.id, %peer, "closing a connection: {error}")
            }
            _ => {}
        }
    }

    async fn answer_all(&self, stream: TcpStream, peer: SocketAddr) -> Result<(), Error> {
        stream.set_nodelay(true)?;
        let limit = self.shared.configs.of_broker(self.id).number("socket.request.max.bytes") as usize;
        let mut stream = BufReader::new(stream);
        loop {
            let frame = read_frame(&mut stream, limit).await?;
            match dispatch(self, &frame, peer).await? {
                Reaction::Respond(frame) => stream.write_all(&frame).await?,
                Reaction::StaySilent => {}
                Reaction::HangUp => return Ok(()),
            }
        }
    }
}

pub(crate) async fn read_frame(stream: &mut BufReader<TcpStream>, limit: usize) -> Result<Bytes, Error> {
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
