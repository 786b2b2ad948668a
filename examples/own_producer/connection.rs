//! A blocking connection to one broker.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use bytes::Bytes;
use kmeta::driver::{ApiVersions, FrameDecoder};
use kmeta::{Error, ErrorKind, Metadata, Node};

/// With one request in flight, there are no answers to tell apart.
pub const CORRELATION_ID: i32 = 1;
const IO_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Connection {
    stream: TcpStream,
    frames: FrameDecoder,
    pub versions: ApiVersions,
}

impl Connection {
    pub fn open(broker: &Node, metadata: &Metadata) -> Result<Self, Error> {
        let (mut stream, mut frames) = (dial(broker)?, FrameDecoder::new(metadata.config()));
        let mut handshake = metadata.handshake(broker);
        loop {
            let frame = exchange(&mut stream, &mut frames, &handshake.request(CORRELATION_ID))?;
            if let Some(versions) = handshake.response(&frame)? {
                return Ok(Self { stream, frames, versions });
            }
        }
    }

    pub fn exchange(&mut self, request: &[u8]) -> Result<Bytes, Error> {
        exchange(&mut self.stream, &mut self.frames, request)
    }
}

fn exchange(stream: &mut TcpStream, frames: &mut FrameDecoder, request: &[u8]) -> Result<Bytes, Error> {
    stream.write_all(request)?;
    let mut buffer = [0; 16 * 1024];
    loop {
        if let Some(frame) = frames.next_frame()? {
            return Ok(frame);
        }
        match stream.read(&mut buffer)? {
            0 => return Err(Error::new(ErrorKind::Connection, "the broker hung up")),
            read => frames.push(&buffer[..read]),
        }
    }
}

fn dial(broker: &Node) -> io::Result<TcpStream> {
    let mut stream = Err(io::Error::other("the name has no address"));
    for address in (broker.host(), broker.port()).to_socket_addrs()? {
        stream = stream.or_else(|_| TcpStream::connect_timeout(&address, IO_TIMEOUT));
    }
    let stream = stream?;
    stream.set_read_timeout(Some(IO_TIMEOUT))?;
    stream.set_write_timeout(Some(IO_TIMEOUT))?;
    Ok(stream)
}
