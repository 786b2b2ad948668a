//! A scripted broker on loopback, for the faults that a real one won't show on demand.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::{
    ApiVersionsResponse, RequestHeader, SaslAuthenticateRequest, SaslAuthenticateResponse,
    SaslHandshakeResponse,
};
use kafka_protocol::protocol::{Decodable, Encodable};

use super::model::{Broker, Reply, Request, frame};

/// Only a bound on a test that has already failed; nothing is expected to take this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

#[derive(Default)]
pub struct State {
    pub world: Reply,
    pub newest_api_versions: i16,
    pub newest_metadata: i16,
    /// Reads requests, and answers none.
    pub silent: bool,
    /// Answers any request with these bytes.
    pub raw_answer: Option<Vec<u8>>,
    /// Answers any Metadata request with this body, of a flexible version, at no cost.
    pub canned_body: Option<Arc<[u8]>>,
    /// Accepts any SASL mechanism, and answers each token with what this makes of it.
    pub sasl: Option<fn(&str) -> String>,
    pub requests: Vec<(Instant, Request)>,
    pub handshake_versions: Vec<i16>,
    pub accepted: usize,
    pub open: usize,
    streams: Vec<TcpStream>,
    stopped: bool,
}

pub struct FakeBroker {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

/// Brokers 1 to `N`, which know each other and the topics of `world`.
pub fn cluster<const N: usize>(world: &Reply) -> [FakeBroker; N] {
    let brokers = [(); N].map(|()| FakeBroker::start());
    let world = Reply {
        brokers: (1..).zip(&brokers).map(|(id, broker)| broker.listed_as(id)).collect(),
        ..world.clone()
    };
    brokers.iter().for_each(|broker| broker.state().world = world.clone());
    brokers
}

impl FakeBroker {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = State { newest_api_versions: 4, newest_metadata: 13, ..State::default() };
        let broker = Self { address: listener.local_addr().unwrap(), state: Arc::new(Mutex::new(state)) };
        let shared = broker.state.clone();
        thread::spawn(move || {
            // A stopped broker keeps its port and hangs up at once, so that no other test can be given it.
            for stream in listener.incoming().flatten() {
                let mut state = shared.lock().unwrap();
                state.accepted += 1;
                if !state.stopped {
                    state.open += 1;
                    state.streams.push(stream.try_clone().unwrap());
                    let shared = shared.clone();
                    thread::spawn(move || {
                        serve(stream, &shared);
                        shared.lock().unwrap().open -= 1;
                    });
                }
            }
        });
        broker
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn seed(&self) -> String {
        self.address.to_string()
    }

    pub fn listed_as(&self, id: i32) -> Broker {
        Broker { id, host: self.address.ip().to_string(), port: self.address.port(), rack: None }
    }

    pub fn stop(&self) {
        let mut state = self.state();
        state.stopped = true;
        state.streams.drain(..).for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
    }

    pub fn restart(&self) {
        self.state().stopped = false;
    }
}

fn serve(mut stream: TcpStream, state: &Mutex<State>) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    loop {
        let mut size = [0; 4];
        stream.read_exact(&mut size).ok()?;
        let mut request = vec![0; u32::from_be_bytes(size) as usize];
        stream.read_exact(&mut request).ok()?;

        let mut state = state.lock().unwrap();
        if let Some(body) = state.canned_body.clone().filter(|_| request[..2] == [0, 3]) {
            stream
                .write_all(&[&(body.len() as u32 + 5).to_be_bytes(), &request[4..8], &[0]].concat())
                .ok()?;
            stream.write_all(&body).ok()?;
            continue;
        }
        let response = match request[1] {
            18 => state.api_versions(&request),
            17 | 36 => state.authenticate(&request),
            _ => state.metadata(&request),
        };
        let framed = [&(response.len() as u32).to_be_bytes()[..], &response].concat();
        let answer = state.raw_answer.clone().or((!state.silent).then_some(framed));
        drop(state);
        stream.write_all(&answer.unwrap_or_default()).ok()?;
    }
}

impl State {
    fn api_versions(&mut self, request: &[u8]) -> Vec<u8> {
        let version = i16::from_be_bytes([request[2], request[3]]);
        self.handshake_versions.push(version);
        let sasl = self.sasl.iter().flat_map(|_| [(17, 1), (36, 0)]);
        let ranges = [(18, self.newest_api_versions), (3, self.newest_metadata)].into_iter().chain(sasl);
        let ranges =
            ranges.map(|(key, newest)| ApiVersion::default().with_api_key(key).with_max_version(newest));
        let (error, layout) = if version > self.newest_api_versions { (35, 0) } else { (0, version) };
        let mut response = request[4..8].to_vec();
        ApiVersionsResponse::default()
            .with_error_code(error)
            .with_api_keys(ranges.collect())
            .encode(&mut response, layout)
            .unwrap();
        response
    }

    fn authenticate(&self, mut request: &[u8]) -> Vec<u8> {
        let mut response = request[4..8].to_vec();
        if RequestHeader::decode(&mut request, 1).unwrap().request_api_key == 17 {
            SaslHandshakeResponse::default().encode(&mut response, 1).unwrap();
        } else {
            let token = SaslAuthenticateRequest::decode(&mut request, 0).unwrap().auth_bytes;
            let answer = self.sasl.unwrap()(str::from_utf8(&token).unwrap());
            SaslAuthenticateResponse::default()
                .with_auth_bytes(answer.into())
                .encode(&mut response, 0)
                .unwrap();
        }
        response
    }

    fn metadata(&mut self, request: &[u8]) -> Vec<u8> {
        let request = Request::decode(request);
        let response = frame(
            &self.world.answering(&request).body(request.version),
            request.version,
            request.correlation_id,
        );
        self.requests.push((Instant::now(), request));
        response
    }
}
