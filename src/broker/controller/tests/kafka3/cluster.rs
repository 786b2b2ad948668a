//! The two brokers, for one test at a time. `kafka-protocol` is the codec of the admin requests.

use std::fmt::Debug;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{env, thread};

use bytes::Bytes;
use kafka_protocol::messages::create_partitions_request::{
    CreatePartitionsAssignment, CreatePartitionsTopic,
};
use kafka_protocol::messages::create_topics_request::{CreatableReplicaAssignment, CreatableTopic};
use kafka_protocol::messages::{
    BrokerId, CreatePartitionsRequest, CreateTopicsRequest, DeleteTopicsRequest, RequestHeader,
    ResponseHeader, TopicName,
};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request, StrBytes};

use crate::broker_side::controller::layout;
use crate::broker_side::controller::store::zookeeper::ZooKeeper;
use crate::broker_side::controller::store::{Session, Store, Watch};
use crate::broker_side::server::IoThread;
use crate::{Client, Cluster, Config, ErrorCode, Node, NodeId, Query};

/// Only a failing test waits this long.
pub(super) const PATIENCE: Duration = Duration::from_secs(60);
pub(super) const BROKERS: [i32; 2] = [1, 2];
/// The clients' listener, and the one that the controller dials.
pub(super) const PLAINTEXT: &str = "PLAINTEXT";
pub(super) const INTERNAL: &str = "INTERNAL";
const TIMEOUT_MS: i32 = 30_000;

static TURN: Mutex<()> = Mutex::new(());

pub(super) fn text(text: &str) -> StrBytes {
    StrBytes::from_string(text.to_owned())
}

fn broker_ids(ids: &[i32]) -> Vec<BrokerId> {
    ids.iter().copied().map(BrokerId).collect()
}

/// The command's stdout. It must succeed.
pub(super) fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn script(args: &[&str]) -> String {
    run(Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/kafka/cluster")).args(args))
}

pub(super) fn read_frame(stream: &mut TcpStream) -> io::Result<Bytes> {
    let mut size = [0; 4];
    stream.read_exact(&mut size)?;
    let mut frame = vec![0; u32::from_be_bytes(size) as usize];
    stream.read_exact(&mut frame).map(|()| frame.into())
}

pub(super) fn write_frame(stream: &mut TcpStream, frame: &[u8]) -> io::Result<()> {
    stream.write_all(&[&(frame.len() as u32).to_be_bytes(), frame].concat())
}

/// Waits until `pair` gives two equal things.
#[track_caller]
pub(super) fn until_equal<T: PartialEq + Debug>(what: &str, mut pair: impl FnMut() -> (T, T)) {
    let start = Instant::now();
    loop {
        let (left, right) = pair();
        if left == right {
            return;
        }
        assert!(start.elapsed() < PATIENCE, "waited in vain for {what}:\n{left:#?}\nis not\n{right:#?}");
        thread::sleep(Duration::from_millis(50));
    }
}

/// All that a Metadata response says, in an order of our own, since Kafka's is unspecified.
pub(super) fn facts(cluster: &Cluster) -> Vec<String> {
    let mut facts = vec![format!("cluster {:?}, controller {:?}", cluster.id(), cluster.controller_id())];
    facts.extend(cluster.nodes().iter().map(|node| format!("{node:?}")));
    for topic in cluster.topics() {
        let name = topic.name();
        facts.push(format!("{name}: {:?}", (topic.id(), topic.is_internal(), topic.error())));
        facts.extend(topic.partitions().map(|it| {
            let leader = (it.leader_id(), it.leader_epoch(), it.error());
            format!("{name}-{}: {leader:?} {:?}", it.id(), (it.replicas(), it.isr(), it.offline_replicas()))
        }));
    }
    facts.sort_unstable();
    facts
}

/// Whether exactly the live replicas are in sync, and one of them leads.
fn is_settled(cluster: &Cluster) -> bool {
    cluster.topics().flat_map(|topic| topic.partitions()).all(|partition| {
        let live = partition.replicas().filter(|id| cluster.node(*id).is_some()).count();
        partition.leader().is_some() == (live > 0) && partition.isr().count() == live.max(1)
    })
}

pub(super) struct Kafka {
    pub(super) bootstrap: String,
    pub(super) zookeeper: String,
    pub(super) store: ZooKeeper,
    pub(super) tool: Box<dyn Session>,
    pub(super) client: Client,
    pub(super) live: Vec<i32>,
    /// Dropped after the session that it closes.
    _io: IoThread,
    _turn: MutexGuard<'static, ()>,
}

impl Kafka {
    /// Both brokers are up and idle when this returns.
    pub(super) fn take() -> Self {
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let zookeeper = env::var("KMETA_KAFKA3_ZOOKEEPER").expect("scripts/kafka/older runs this test");
        let (io, bootstrap) = (IoThread::start().unwrap(), script(&["bootstrap"]).trim().to_owned());
        let store = ZooKeeper::new(&zookeeper, PATIENCE, io.runtime.clone()).unwrap();
        let mut kafka = Self {
            tool: store.connect(Arc::new(drop)).unwrap(),
            client: Client::connect(Config::new(&bootstrap)).unwrap(),
            bootstrap,
            zookeeper,
            store,
            live: Vec::new(),
            _io: io,
            _turn: turn,
        };
        kafka.revive();
        kafka
    }

    pub(super) fn revive(&mut self) {
        for id in BROKERS {
            script(&["revive", &id.to_string()]);
        }
        self.live = BROKERS.into();
        until_equal("deletions to end", || {
            (self.tool.children(layout::DELETIONS, Watch::No).unwrap(), Some(Vec::new()))
        });
        self.settle(|_| true);
    }

    /// Returns once the other broker has taken over.
    pub(super) fn kill(&mut self, id: i32) {
        script(&["kill", &id.to_string()]);
        self.live.retain(|live| *live != id);
        self.settle(|_| true);
    }

    fn settle(&self, holds: impl Fn(&Cluster) -> bool) {
        for id in &self.live {
            until_equal("the brokers to settle", || {
                let cluster = self.metadata(*id, PLAINTEXT);
                let is_done =
                    cluster.nodes().iter().map(|node| node.id().get()).eq(self.live.iter().copied())
                        && cluster.controller().is_some()
                        && is_settled(&cluster)
                        && holds(&cluster);
                ((!is_done).then(|| facts(&cluster)), None)
            });
        }
    }

    fn node(&self, id: i32, listener: &str) -> Node {
        let (host, port) = self.bootstrap.split(',').nth(id as usize - 1).unwrap().split_once(':').unwrap();
        let port = port.parse::<u16>().unwrap() + if listener == INTERNAL { 3 } else { 0 };
        Node::new(NodeId::new(id), host, port, None)
    }

    pub(super) fn ask(&self, id: i32, listener: &str, query: Query) -> Cluster {
        let response = self.client.query(query.broker(self.node(id, listener)), PATIENCE).unwrap();
        Cluster::decode(response.body(), response.api_version()).unwrap()
    }

    pub(super) fn metadata(&self, id: i32, listener: &str) -> Cluster {
        self.ask(id, listener, Query::default())
    }

    pub(super) fn controller(&self) -> i32 {
        self.metadata(self.live[0], PLAINTEXT).controller_id().unwrap().get()
    }

    /// Waits until `ours` gives what each live broker answers on this listener.
    #[track_caller]
    pub(super) fn assert_matches(&self, when: &str, listener: &str, mut ours: impl FnMut() -> Vec<String>) {
        for id in &self.live {
            until_equal(&format!("a match with broker {id} on {listener} {when}"), || {
                (ours(), facts(&self.metadata(*id, listener)))
            });
        }
    }

    pub(super) fn call<R: Request>(&self, id: i32, request: &R, version: i16) -> R::Response {
        let (mut stream, mut frame) =
            (TcpStream::connect(self.node(id, PLAINTEXT).address()).unwrap(), Vec::new());
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let header = RequestHeader::default().with_request_api_key(R::KEY).with_request_api_version(version);
        header.encode(&mut frame, R::header_version(version)).unwrap();
        request.encode(&mut frame, version).unwrap();
        write_frame(&mut stream, &frame).unwrap();
        let mut frame = read_frame(&mut stream).unwrap();
        ResponseHeader::decode(&mut frame, R::Response::header_version(version)).unwrap();
        R::Response::decode(&mut frame, version).unwrap()
    }

    fn await_partitions(&self, name: &str, count: usize) {
        self.settle(|cluster| cluster.topic(name).map_or(0, |topic| topic.partition_count()) == count);
    }

    /// Gives the topic's name, which no other test has used.
    pub(super) fn create(&self, purpose: &str, replicas: &[&[i32]]) -> String {
        let name = format!("{purpose}-{:08x}", fastrand::u32(..));
        self.create_named(&name, replicas);
        name
    }

    pub(super) fn create_named(&self, name: &str, replicas: &[&[i32]]) {
        let assignments = replicas.iter().zip(0..).map(|(ids, index)| {
            CreatableReplicaAssignment::default().with_partition_index(index).with_broker_ids(broker_ids(ids))
        });
        let topic = CreatableTopic::default()
            .with_name(TopicName(text(name)))
            .with_num_partitions(-1)
            .with_replication_factor(-1)
            .with_assignments(assignments.collect());
        let request = CreateTopicsRequest::default().with_topics(vec![topic]).with_timeout_ms(TIMEOUT_MS);
        let result = self.call(self.controller(), &request, 7).topics.remove(0);
        assert_eq!(result.error_code, 0, "{result:?}");
        self.await_partitions(name, replicas.len());
    }

    /// Adds one partition.
    pub(super) fn expand(&self, name: &str, replicas: &[i32]) {
        let count = self.metadata(self.live[0], PLAINTEXT).topic(name).unwrap().partition_count() + 1;
        let added = CreatePartitionsAssignment::default().with_broker_ids(broker_ids(replicas));
        let topic = CreatePartitionsTopic::default()
            .with_name(TopicName(text(name)))
            .with_count(count as i32)
            .with_assignments(Some(vec![added]));
        let request = CreatePartitionsRequest::default().with_topics(vec![topic]).with_timeout_ms(TIMEOUT_MS);
        let result = self.call(self.controller(), &request, 3).results.remove(0);
        assert_eq!(result.error_code, 0, "{result:?}");
        self.await_partitions(name, count);
    }

    /// Returns once the brokers have forgotten it. ZooKeeper keeps it until all its replicas are up.
    pub(super) fn delete(&self, name: &str) {
        let request = DeleteTopicsRequest::default().with_topic_names(vec![TopicName(text(name))]);
        let result = self.call(self.controller(), &request.with_timeout_ms(0), 5).responses.remove(0);
        // That is how Kafka says that it has begun, when it is given no time.
        assert_eq!(ErrorCode::new(result.error_code), ErrorCode::REQUEST_TIMED_OUT);
        self.await_partitions(name, 0);
    }
}
