//! A proxy before the brokers. It reads Produce traffic with `kafka-protocol`, and can change or lose replies.

use std::collections::{HashMap, HashSet, VecDeque};
use std::io;
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, RwLock, mpsc};
use std::thread;
use std::time::Instant;

use bytes::Bytes;
use kafka_protocol::messages::{ProduceRequest, ProduceResponse, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion};
use uuid::Uuid;

use crate::support::proxy::{read_frame, write_frame};

const PRODUCE: [u8; 2] = [0, 0];
const INIT_PRODUCER_ID: [u8; 2] = [0, 22];

/// One attempt at one batch.
#[derive(Clone, Debug)]
pub struct Sent {
    /// Counts the Produce requests from 1.
    pub request: usize,
    pub version: i16,
    pub acks: i16,
    pub time: Instant,
    pub topic: (String, Uuid),
    pub partition: i32,
    pub bytes: Bytes,
}

impl Sent {
    fn field<const N: usize>(&self, at: usize) -> [u8; N] {
        self.bytes[at..at + N].try_into().unwrap()
    }

    pub fn producer_id(&self) -> i64 {
        i64::from_be_bytes(self.field(43))
    }

    /// The producer's epoch, and the first sequence.
    pub fn numbers(&self) -> (i16, i32) {
        (i16::from_be_bytes(self.field(51)), i32::from_be_bytes(self.field(53)))
    }

    pub fn count(&self) -> i32 {
        i32::from_be_bytes(self.field(57))
    }
}

pub enum Edit {
    /// Hangs up on the client. The requests that it had sent behind this one still reach the broker.
    Lose,
    Change(fn(&mut ProduceResponse)),
}

#[derive(Default)]
pub struct State {
    pub sent: Vec<Sent>,
    /// One for each of the next replies.
    pub edits: VecDeque<Edit>,
    /// How often a broker answered a batch with the offset that it had given it before.
    pub duplicates: usize,
    /// Replaces the epoch of the next producer id.
    pub granted_epoch: Option<i16>,
    written: HashSet<(i32, i64, (i16, i32), i64)>,
    requests: usize,
    /// The proxy's port for each broker's.
    ports: HashMap<u16, u16>,
    is_closed: bool,
}

#[derive(Clone, Default)]
pub struct Tap {
    state: Arc<Mutex<State>>,
    /// Shared while a broker has a Produce request.
    gate: Arc<RwLock<()>>,
}

impl Tap {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn sent(&self) -> Vec<Sent> {
        self.state().sent.clone()
    }

    pub fn numbers(&self) -> Vec<(i16, i32)> {
        self.sent().iter().map(Sent::numbers).collect()
    }

    pub fn edit(&self, edit: Edit) {
        self.state().edits.push_back(edit);
    }

    /// No Produce request is at a broker during `work`, which may replace the logs.
    pub fn paused<T>(&self, work: impl FnOnce() -> T) -> T {
        let _gate = self.gate.write().unwrap();
        self.state().written.clear();
        work()
    }

    pub fn port_for(&self, broker: u16) -> Option<u16> {
        let mut state = Some(self.state()).filter(|state| !state.is_closed)?;
        Some(*state.ports.entry(broker).or_insert_with(|| {
            let (listener, tap) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap(), self.clone());
            let port = listener.local_addr().unwrap().port();
            thread::spawn(move || {
                for client in listener.incoming().flatten().take_while(|_| !tap.state().is_closed) {
                    let tap = tap.clone();
                    thread::spawn(move || {
                        let _ = tap.relay(&client, broker);
                        let _ = client.shutdown(Shutdown::Both);
                    });
                }
            });
            port
        }))
    }

    pub fn close(&self) {
        let mut state = self.state();
        state.is_closed = true;
        // Wakes the threads that accept.
        state.ports.values().for_each(|port| drop(TcpStream::connect((Ipv4Addr::LOCALHOST, *port))));
    }

    fn relay(&self, client: &TcpStream, broker: u16) -> io::Result<()> {
        let broker = TcpStream::connect((Ipv4Addr::LOCALHOST, broker))?;
        client.set_nodelay(true).and(broker.set_nodelay(true))?;
        let ((arrive, arrivals), reader, tap) = (mpsc::channel(), client.try_clone()?, self.clone());
        thread::spawn(move || {
            while read_frame(&reader)
                .is_ok_and(|frame| arrive.send((tap.note(frame.clone().into()), frame)).is_ok())
            {}
        });
        for (batches, request) in arrivals {
            let _gate = batches.first().map(|_| self.gate.read());
            write_frame(&broker, &request)?;
            let mut reply = Bytes::from(read_frame(&broker)?);
            if let Some(epoch) = self.state().granted_epoch.take_if(|_| request[..2] == INIT_PRODUCER_ID) {
                // It is the last field, before an empty list of tags.
                reply = [&reply[..reply.len() - 3], &epoch.to_be_bytes(), &[0]].concat().into();
            }
            let _ = match if batches.is_empty() { Some(reply) } else { self.edited(&batches, reply) } {
                Some(reply) => write_frame(client, &reply),
                None => client.shutdown(Shutdown::Both),
            };
        }
        Ok(())
    }

    /// The batches of a Produce request; none for any other.
    fn note(&self, mut frame: Bytes) -> Vec<Sent> {
        if frame[..2] != PRODUCE {
            return Vec::new();
        }
        let version = i16::from_be_bytes([frame[2], frame[3]]);
        RequestHeader::decode(&mut frame, ProduceRequest::header_version(version)).unwrap();
        let request = ProduceRequest::decode(&mut frame, version).unwrap();
        assert!(frame.is_empty());
        let (mut state, mut batches) = (self.state(), Vec::new());
        state.requests += 1;
        for topic in request.topic_data {
            batches.extend(topic.partition_data.into_iter().map(|data| Sent {
                request: state.requests,
                version,
                acks: request.acks,
                time: Instant::now(),
                topic: (topic.name.to_string(), topic.topic_id),
                partition: data.index,
                bytes: data.records.unwrap(),
            }));
        }
        state.sent.extend_from_slice(&batches);
        batches
    }

    fn edited(&self, batches: &[Sent], frame: Bytes) -> Option<Bytes> {
        let (version, mut rest) = (batches[0].version, frame.clone());
        ResponseHeader::decode(&mut rest, ProduceResponse::header_version(version)).unwrap();
        let mut edited = frame[..frame.len() - rest.len()].to_vec();
        let (mut response, mut state) = (ProduceResponse::decode(&mut rest, version).unwrap(), self.state());
        for (sent, answer) in
            batches.iter().zip(response.responses.iter().flat_map(|t| &t.partition_responses))
        {
            let written = (sent.partition, sent.producer_id(), sent.numbers(), answer.base_offset);
            state.duplicates += usize::from(answer.error_code == 0 && !state.written.insert(written));
        }
        match state.edits.pop_front() {
            None => Some(frame),
            Some(Edit::Lose) => None,
            Some(Edit::Change(change)) => {
                change(&mut response);
                response.encode(&mut edited, version).unwrap();
                Some(edited.into())
            }
        }
    }
}
