//! Drives the core with one non-blocking socket and mio: no client, no tokio, no extra thread.
//!
//! `cargo run --no-default-features --example own_socket -- localhost:9092 orders 60` runs for
//! 60 seconds. Kill a broker meanwhile.

use std::io::{self, Read, Write};
use std::net::ToSocketAddrs;
use std::sync::Arc;
use std::task::Wake;
use std::time::{Duration, Instant};
use std::{env, error};

use kmeta::driver::{ApiVersions, Fetch, FrameDecoder, Handshake, Step};
use kmeta::{Config, Error, ErrorKind, Metadata, Node, Topic};
use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Registry, Token};

const FETCH_TIMEOUT: Duration = Duration::from_secs(5);

fn main() -> Result<(), Box<dyn error::Error>> {
    let args: Vec<String> = env::args().skip(1).collect();
    let [servers, topic, seconds] = &args[..] else {
        return Err("usage: own_socket HOST:PORT TOPIC SECONDS".into());
    };
    let end = Instant::now() + Duration::from_secs(seconds.parse()?);
    let metadata = Metadata::new(Config::new(servers).metadata_max_age(Duration::from_secs(1)))?;
    let topic = metadata.track(topic)?;

    let (mut poll, mut events) = (Poll::new()?, Events::with_capacity(4));
    metadata.set_waker(Arc::new(LoopWaker(mio::Waker::new(poll.registry(), Token(0))?)).into());
    let mut driver =
        Driver { metadata: metadata.clone(), connection: None, in_flight: None, muted_until: Instant::now() };
    let (mut reader, mut shown) = (metadata.reader(), Vec::new());

    while Instant::now() < end {
        let Some(wake_at) = driver.turn(poll.registry()) else { break };
        if let Ok(topic) = reader.topic(&topic) {
            show_moves(topic, &mut shown);
        }
        match poll.poll(&mut events, Some(wake_at.min(end).saturating_duration_since(Instant::now()))) {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error.into()),
            _ => {}
        }
    }
    reader.topic(&topic)?;
    Ok(())
}

fn show_moves(topic: &Topic, shown: &mut Vec<Option<Node>>) {
    shown.resize(topic.partition_count(), None);
    for (partition, shown) in topic.partitions().zip(shown) {
        if let Some(leader) = partition.leader().filter(|leader| shown.as_ref() != Some(leader)) {
            println!("partition {} is led by {leader}", partition.id());
            *shown = Some(leader.clone());
        }
    }
}

/// Lets any thread that tracks a topic or asks for an update interrupt the event loop.
struct LoopWaker(mio::Waker);

impl Wake for LoopWaker {
    fn wake(self: Arc<Self>) {
        self.0.wake().expect("the event loop can't be woken");
    }
}

struct Driver {
    metadata: Metadata,
    connection: Option<Connection>,
    in_flight: Option<InFlight>,
    muted_until: Instant,
}

struct InFlight {
    fetch: Fetch,
    sent: bool,
    deadline: Instant,
}

impl Driver {
    /// Does all that can be done now, and says when to come back. `None` once closed.
    fn turn(&mut self, registry: &Registry) -> Option<Instant> {
        loop {
            let now = Instant::now();
            if let Err(error) = self.exchange(registry, now) {
                eprintln!("{error}");
                self.connection = None;
                match self.in_flight.take() {
                    Some(InFlight { fetch, .. }) => self.metadata.failed_update(fetch, error, now),
                    None => self.metadata.report_disconnect(),
                }
            }
            match self.metadata.poll(now) {
                Step::Fetch(fetch) => {
                    let deadline = self.muted_until.max(now) + FETCH_TIMEOUT;
                    self.in_flight = Some(InFlight { fetch, sent: false, deadline });
                }
                Step::Rebootstrap => (self.connection, self.in_flight) = (None, None),
                Step::Wait(until) => {
                    let ours =
                        [self.in_flight.as_ref().map(|in_flight| in_flight.deadline), Some(self.muted_until)];
                    return Some(ours.into_iter().flatten().filter(|at| *at > now).fold(until, Instant::min));
                }
                _ => return None,
            }
        }
    }

    fn exchange(&mut self, registry: &Registry, now: Instant) -> Result<(), Error> {
        if let Some(InFlight { fetch, deadline, .. }) = &self.in_flight {
            if now >= *deadline {
                return Err(Error::new(ErrorKind::TimedOut, "no response in time"));
            }
            if self.connection.as_ref().is_none_or(|connection| connection.broker != *fetch.broker()) {
                self.connection = Some(Connection::open(fetch.broker(), &self.metadata, registry)?);
            }
        }
        let Some(connection) = &mut self.connection else { return Ok(()) };

        // A whole response counts even if the broker hung up after it.
        let received = connection.receive();
        while let Some(frame) = connection.frames.next_frame()? {
            if connection.versions.is_none() {
                connection.continue_handshake(&frame)?;
            } else if let Some(InFlight { fetch, .. }) = self.in_flight.take() {
                self.muted_until = now + self.metadata.update(fetch, &frame, now)?.throttle();
            }
        }
        received?;
        if let Some(versions) = &connection.versions
            && let Some(in_flight) =
                self.in_flight.as_mut().filter(|in_flight| !in_flight.sent && now >= self.muted_until)
        {
            // With one request at a time, the correlation id can stay the same.
            connection.unsent.extend(in_flight.fetch.request_for(versions, 1)?);
            in_flight.sent = true;
        }
        Ok(connection.send()?)
    }
}

struct Connection {
    broker: Node,
    socket: TcpStream,
    frames: FrameDecoder,
    unsent: Vec<u8>,
    handshake: Handshake,
    /// Known once the handshake is over.
    versions: Option<ApiVersions>,
}

impl Connection {
    fn open(broker: &Node, metadata: &Metadata, registry: &Registry) -> io::Result<Self> {
        println!("connecting to {broker}");
        // A real event loop would resolve names on another thread, and try each address.
        let addresses = (broker.host(), broker.port()).to_socket_addrs()?;
        let address = addresses.min_by_key(|address| address.is_ipv6()).ok_or(io::ErrorKind::NotFound)?;
        let mut socket = TcpStream::connect(address)?;
        registry.register(&mut socket, Token(1), Interest::READABLE | Interest::WRITABLE)?;
        let mut handshake = metadata.handshake(broker);
        let (frames, unsent) = (FrameDecoder::new(metadata.config()), handshake.request(0));
        Ok(Self { broker: broker.clone(), socket, frames, unsent, handshake, versions: None })
    }

    fn continue_handshake(&mut self, frame: &[u8]) -> Result<(), Error> {
        match self.handshake.response(frame)? {
            Some(versions) => self.versions = Some(versions),
            None => self.unsent.extend(self.handshake.request(0)),
        }
        Ok(())
    }

    fn receive(&mut self) -> io::Result<()> {
        let mut buffer = [0; 16 * 1024];
        while let Some(count) = unless_blocked(self.socket.read(&mut buffer))? {
            self.frames.push(&buffer[..count]);
        }
        Ok(())
    }

    fn send(&mut self) -> io::Result<()> {
        while !self.unsent.is_empty()
            && let Some(count) = unless_blocked(self.socket.write(&self.unsent))?
        {
            self.unsent.drain(..count);
        }
        Ok(())
    }
}

/// `None` if the socket isn't ready, or is still connecting.
fn unless_blocked(transferred: io::Result<usize>) -> io::Result<Option<usize>> {
    match transferred {
        Ok(0) => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the broker closed the connection")),
        Ok(count) => Ok(Some(count)),
        Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::NotConnected) => {
            Ok(None)
        }
        Err(error) => Err(error),
    }
}
