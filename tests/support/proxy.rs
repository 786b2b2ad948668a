//! A proxy that makes brokers behave as a test's script says, one request at a time.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use bytes::Bytes;
use kafka_protocol::messages::{ApiKey, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion};
use kmeta::Config;

/// A request that waits for the script.
pub struct Exchange<'a> {
    pub api: ApiKey,
    pub version: i16,
    /// The port of the broker that it is meant for.
    pub port: u16,
    /// Without its size prefix.
    pub request: Vec<u8>,
    broker: &'a TcpStream,
}

pub enum Reaction {
    /// A frame, without its size prefix.
    Answer(Vec<u8>),
    StaySilent,
    HangUp,
}

impl Exchange<'_> {
    /// Passes the request on, and gives the broker's answer.
    pub fn forward(&self) -> Reaction {
        let answer = write_frame(self.broker, &self.request).and_then(|()| read_frame(self.broker));
        answer.map_or(Reaction::HangUp, Reaction::Answer)
    }

    /// As `forward`, with a change to the answer.
    pub fn edit<R: Decodable + Encodable + HeaderVersion>(&self, change: impl FnOnce(&mut R)) -> Reaction {
        let Reaction::Answer(frame) = self.forward() else { return Reaction::HangUp };
        let mut frame = Bytes::from(frame);
        ResponseHeader::decode(&mut frame, R::header_version(self.version)).unwrap();
        let mut response = R::decode(&mut frame, self.version).unwrap();
        change(&mut response);
        self.answer(&response)
    }

    /// Answers in the broker's place.
    pub fn answer<R: Encodable + HeaderVersion>(&self, response: &R) -> Reaction {
        let mut body = vec![0; R::header_version(self.version) as usize];
        response.encode(&mut body, self.version).unwrap();
        self.answer_with_bytes(&body)
    }

    /// `rest` is what follows the correlation id.
    pub fn answer_with_bytes(&self, rest: &[u8]) -> Reaction {
        Reaction::Answer([&self.request[4..8], rest].concat())
    }
}

type Script = dyn Fn(&mut Exchange<'_>) -> Reaction + Send + Sync;

/// Sends each of the client's connections, which must be to loopback, through the script.
pub fn scripted(
    config: Config,
    script: impl Fn(&mut Exchange<'_>) -> Reaction + Send + Sync + 'static,
) -> Config {
    let script: Arc<Script> = Arc::new(script);
    let ports = Mutex::new(HashMap::new());
    config.rewrite_address(move |host, port| {
        let mut ports = ports.lock().unwrap();
        Some((host.into(), *ports.entry(port).or_insert_with(|| listen(port, script.clone()))))
    })
}

/// Gives the port of a proxy for one broker.
pub fn listen(broker_port: u16, script: Arc<Script>) -> u16 {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let script = script.clone();
            thread::spawn(move || {
                // Either side may hang up.
                let _ = relay(&client, broker_port, &*script);
                let _ = client.shutdown(Shutdown::Both);
            });
        }
    });
    port
}

fn relay(client: &TcpStream, port: u16, script: &Script) -> io::Result<()> {
    let broker = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    client.set_nodelay(true).and(broker.set_nodelay(true))?;
    loop {
        let request = read_frame(client)?;
        let api = ApiKey::try_from(i16::from_be_bytes([request[0], request[1]])).unwrap();
        let version = i16::from_be_bytes([request[2], request[3]]);
        match script(&mut Exchange { api, version, port, request, broker: &broker }) {
            Reaction::Answer(frame) => write_frame(client, &frame)?,
            Reaction::StaySilent => {}
            Reaction::HangUp => return Ok(()),
        }
    }
}

pub fn read_frame(mut stream: &TcpStream) -> io::Result<Vec<u8>> {
    let mut size = [0; 4];
    stream.read_exact(&mut size)?;
    let mut frame = vec![0; u32::from_be_bytes(size) as usize];
    stream.read_exact(&mut frame).map(|()| frame)
}

pub fn write_frame(mut stream: &TcpStream, frame: &[u8]) -> io::Result<()> {
    stream.write_all(&[&(frame.len() as u32).to_be_bytes(), frame].concat())
}
