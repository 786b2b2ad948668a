//! A producer with its own blocking sockets, on the core alone. It sends a record for each line of stdin:
//!
//! `cargo run --no-default-features --example own_producer -- localhost:9092 orders < keys`
//!
//! It sends one record at a time and isn't idempotent, so a retry after a lost reply can write one twice.

mod connection;
mod produce;

use std::collections::HashMap;
use std::io::{self, Write};
use std::thread::sleep;
use std::time::{Duration, Instant};

use bytes::Bytes;
use kafka_protocol::messages::ProduceResponse;
use kmeta::driver::{Fetch, LeaderHint, Step};
use kmeta::{Config, Error, ErrorCode, LookupError, Metadata, Node, Reader, TopicHandle};

use connection::{CORRELATION_ID, Connection};

type AnyResult<T> = Result<T, Box<dyn std::error::Error>>;

const DELIVERY_TIMEOUT: Duration = Duration::from_secs(60);
const BACKOFF: Duration = Duration::from_millis(100);

fn main() -> AnyResult<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [servers, topic] = &args[..] else {
        return Err("usage: own_producer HOST:PORT TOPIC < keys".into());
    };
    let metadata = Metadata::new(Config::new(servers))?;
    let (topic, reader) = (metadata.track(topic)?, metadata.reader());
    let mut producer = Producer { metadata, reader, topic, idle: HashMap::new() };
    for key in io::stdin().lines() {
        let key = key?;
        let (partition, offset) = producer.send(key.as_bytes())?;
        writeln!(io::stdout(), "{key} is in partition {partition} at offset {offset}")?;
    }
    Ok(())
}

struct Producer {
    metadata: Metadata,
    reader: Reader,
    topic: TopicHandle,
    /// By the whole node, so a broker that moves is dialled anew. Only a good exchange puts one back.
    idle: HashMap<Node, Connection>,
}

impl Producer {
    fn send(&mut self, key: &[u8]) -> AnyResult<(i32, i64)> {
        let deadline = Instant::now() + DELIVERY_TIMEOUT;
        while Instant::now() < deadline {
            self.drive()?;
            let seen = self.metadata.version();
            if let Some(written) = self.attempt(key)? {
                return Ok(written);
            }
            // A hint that was applied makes a version, and a new leader is worth trying at once.
            if self.metadata.version() == seen {
                sleep(BACKOFF);
            }
        }
        Err(self.metadata.last_failure().map_or("not delivered in time".into(), Into::into))
    }

    /// Does what the core has due. It runs before each attempt, so no waker is needed.
    fn drive(&mut self) -> AnyResult<()> {
        loop {
            match self.metadata.poll(Instant::now()) {
                Step::Fetch(mut fetch) => match self.fetch(&mut fetch) {
                    Ok((connection, frame)) => {
                        let broker = fetch.broker().clone();
                        // The core has counted a refused response as a failure, and will ask again.
                        if let Ok(accepted) = self.metadata.update(fetch, &frame, Instant::now()) {
                            sleep(accepted.throttle());
                            self.idle.insert(broker, connection);
                        }
                    }
                    Err(error) => self.metadata.failed_update(fetch, error, Instant::now()),
                },
                Step::Rebootstrap => self.idle.clear(),
                Step::Wait(_) => return Ok(()),
                _ => return Err("the metadata is closed".into()),
            }
        }
    }

    fn fetch(&mut self, fetch: &mut Fetch) -> Result<(Connection, Bytes), Error> {
        let mut connection = self.connect(fetch.broker())?;
        let request = fetch.request_for(&connection.versions, CORRELATION_ID)?;
        connection.exchange(&request).map(|frame| (connection, frame))
    }

    /// The partition and offset, or `None` if it is worth another attempt.
    fn attempt(&mut self, key: &[u8]) -> AnyResult<Option<(i32, i64)>> {
        // The core keeps asking by itself while a topic lacks an answer or a leader.
        let topic = match self.reader.topic(&self.topic) {
            Err(LookupError::Pending) => return Ok(None),
            Err(LookupError::Unavailable(code)) if code.is_retriable() => {
                self.metadata.request_creation(&self.topic);
                return Ok(None);
            }
            topic => topic?,
        };
        // From one view, so that the partition, its leader and the topic id belong together.
        let (partition, topic_id) = (topic.route(key)?.partition(), topic.id());
        let Some(leader) = topic.leader(partition).cloned() else { return Ok(None) };

        let response = match self.produce(&leader, partition, key) {
            Err(error) if error.downcast_ref().is_some_and(Error::is_retriable) => {
                eprintln!("{leader}: {error}");
                self.metadata.report_disconnect();
                return Ok(None);
            }
            response => response?,
        };
        sleep(Duration::from_millis(response.throttle_time_ms.try_into().unwrap_or(0)));
        let answer = response.responses.iter().flat_map(|topic| &topic.partition_responses).next();
        let answer = answer.ok_or("the Produce response has no partition")?;

        let (code, new) = (ErrorCode::new(answer.error_code), &answer.current_leader);
        let hint = LeaderHint::new(self.topic.name(), partition, new.leader_id.0.into(), new.leader_epoch);
        match code {
            ErrorCode::NONE => Ok(Some((partition, answer.base_offset))),
            _ if code.is_retriable() => {
                eprintln!("{leader}: {code}");
                self.metadata.report_error(code);
                self.metadata.apply_leader_hints(&[hint.topic_id(topic_id)], &endpoints(&response))?;
                Ok(None)
            }
            _ => Err(format!("{leader} refused the record: {code}").into()),
        }
    }

    fn produce(&mut self, leader: &Node, partition: i32, key: &[u8]) -> AnyResult<ProduceResponse> {
        let mut connection = self.connect(leader)?;
        let response = produce::exchange(&mut connection, self.topic.name(), partition, key)?;
        self.idle.insert(leader.clone(), connection);
        Ok(response)
    }

    fn connect(&mut self, broker: &Node) -> Result<Connection, Error> {
        self.idle.remove(broker).map_or_else(|| Connection::open(broker, &self.metadata), Ok)
    }
}

/// The addresses that come with the hints.
fn endpoints(response: &ProduceResponse) -> Vec<Node> {
    let nodes = response.node_endpoints.iter().filter_map(|node| {
        Some(Node::new(node.node_id.0.into(), &node.host, node.port.try_into().ok()?, node.rack.as_deref()))
    });
    nodes.collect()
}
