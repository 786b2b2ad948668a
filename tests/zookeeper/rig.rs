//! Servers, chroots and node processes.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, fs, future, thread};

use futures_lite::future::block_on;
use serde_json::Value;
use tempfile::NamedTempFile;
use zookeeper_client::{Acls, Client, CreateMode, Stat};

use crate::requests::*;
use crate::support::process::{Running, run};

/// For a node that must outlast any stall of the machine.
pub const LONG_SESSION: &str = "--session-timeout=60";
/// For a node whose expiry a test waits for.
pub const SHORT_SESSION: &str = "--session-timeout=4";
/// So that leaders move only when a test moves them.
const NO_REBALANCE: &str = "-Xauto.leader.rebalance.enable=false";

fn script(command: &str) -> Command {
    let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/zookeeper"));
    script.arg(command);
    script
}

fn fresh_chroot(server: &str) -> String {
    format!("{}/test-{:x}", server.trim(), fastrand::u64(..))
}

/// An address in the shared server, whose path doesn't exist yet.
pub fn chroot() -> String {
    fresh_chroot(&run(&mut script("address"), ""))
}

/// A server for one test, on the port after the shared one's.
pub struct OwnServer(u16);

impl OwnServer {
    pub fn start() -> Self {
        let server = Self(env::var("KMETA_ZOOKEEPER_PORT").map_or(12181, |port| port.parse().unwrap()) + 1);
        server.does("start");
        server
    }

    fn script(&self, command: &str) -> Command {
        let mut script = script(command);
        script.env("KMETA_ZOOKEEPER_PORT", self.0.to_string());
        script
    }

    pub fn does(&self, command: &str) -> String {
        run(&mut self.script(command), "")
    }

    pub fn chroot(&self) -> String {
        fresh_chroot(&self.does("address"))
    }
}

impl Drop for OwnServer {
    fn drop(&mut self) {
        let _ = self.script("stop").status();
    }
}

/// What is under a chroot, by way of another client than kmeta's store.
pub struct Tree {
    client: Client,
    root: String,
}

impl Tree {
    pub fn at(address: &str) -> Self {
        let (server, root) = address.split_at(address.find('/').unwrap());
        let (server, (report, connected)) = (server.to_owned(), mpsc::channel());
        thread::spawn(move || {
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
                let connector = Client::connector().with_session_timeout(Duration::from_secs(60));
                report.send(connector.connect(&server).await.unwrap()).unwrap();
                future::pending::<()>().await;
            });
        });
        Self { client: connected.recv().unwrap(), root: root.to_owned() }
    }

    pub fn read(&self, path: &str) -> Option<(String, Stat)> {
        match block_on(self.client.get_data(&format!("{}{path}", self.root))) {
            Err(zookeeper_client::Error::NoNode) => None,
            read => read.map(|(data, stat)| Some((String::from_utf8(data).unwrap(), stat))).unwrap(),
        }
    }

    pub fn text(&self, path: &str) -> String {
        self.read(path).unwrap_or_else(|| panic!("there is no {path}")).0
    }

    pub fn json(&self, path: &str) -> Value {
        serde_json::from_str(&self.text(path)).unwrap()
    }

    /// The parents are made too.
    pub fn create(&self, path: &str, data: &str) {
        let (path, options) =
            (format!("{}{path}", self.root), CreateMode::Persistent.with_acls(Acls::anyone_all()));
        block_on(self.client.mkdir(path.rsplit_once('/').unwrap().0, &options)).unwrap();
        block_on(self.client.create(&path, data.as_bytes(), &options)).unwrap();
    }

    /// Any write changes this, even one that is undone: stats count writes and changes of children.
    pub fn dump(&self) -> BTreeMap<String, (String, Stat)> {
        let (mut nodes, mut paths) = (BTreeMap::new(), vec![String::new()]);
        while let Some(path) = paths.pop() {
            let names = block_on(self.client.list_children(&format!("{}{path}", self.root))).unwrap();
            paths.extend(names.iter().map(|name| format!("{path}/{name}")));
            nodes.insert(path.clone(), self.read(&path).unwrap());
        }
        nodes
    }
}

pub fn kmeta(command: &str, zookeeper: &str, args: &[&str]) -> Command {
    let mut kmeta = Command::new(env!("CARGO_BIN_EXE_kmeta"));
    kmeta.args([command, "--zookeeper", zookeeper]).args(args);
    kmeta
}

/// Gives its stderr.
#[track_caller]
pub fn fails(command: &mut Command, code: i32) -> String {
    let output = command.output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(code), "{command:?}: {stderr}");
    stderr
}

/// Skips events until one has these fields.
pub fn await_event(watch: &Running, fields: &Value) -> Value {
    let line = watch.line_where(&fields.to_string(), |line| {
        let event: Value = serde_json::from_str(line).unwrap();
        fields.as_object().unwrap().iter().all(|(key, value)| event[key] == *value)
    });
    serde_json::from_str(&line).unwrap()
}

/// A `kmeta node`. It is killed when dropped.
pub struct Node {
    pub id: i32,
    pub address: String,
    child: Child,
    log: NamedTempFile,
}

impl Node {
    pub fn start(zookeeper: &str, args: &[&str]) -> Self {
        let (log, mut command) = (NamedTempFile::new().unwrap(), kmeta("node", zookeeper, args));
        command.arg(NO_REBALANCE).stdout(Stdio::piped()).stderr(log.reopen().unwrap());
        let mut node = Self { id: -1, address: String::new(), child: command.spawn().unwrap(), log };
        let mut lines = BufReader::new(node.child.stdout.take().unwrap()).lines();
        let mut value = |key| lines.next().expect("it exited").unwrap().strip_prefix(key).unwrap().to_owned();
        (node.id, node.address) = (value("broker.id=").parse().unwrap(), value("bootstrap.servers="));
        node
    }

    pub fn client(&self) -> RawClient {
        RawClient::connect(&*self.address)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.log.path()).unwrap()
    }

    pub fn await_log(&self, text: &str) {
        eventually(&format!("node {} logs {text:?}", self.id), || self.log().contains(text));
    }

    pub fn signal(&self, signal: &str) {
        run(Command::new("sh").args(["-c", &format!("kill -{signal} {}", self.child.id())]), "");
    }

    /// As an operator does. It must exit cleanly.
    pub fn stop(mut self) {
        self.signal("TERM");
        eventually("the node exits", || self.child.try_wait().unwrap().is_some());
        assert!(self.child.wait().unwrap().success());
    }

    pub fn metadata(&self) -> MetadataResponse {
        self.client().call(&MetadataRequest::default().with_topics(None), 12)
    }

    pub fn create(&self, topic: &str, partitions: i32, replicas: i16) {
        let request = create([new_topic(topic, partitions, replicas)]);
        let created = self.client().call(&request, 7).topics.remove(0);
        assert_eq!(created.error_code, 0, "{created:?}");
    }

    /// `None` if kcat has asked another node.
    fn kcat(&self) -> Option<Value> {
        let listing = run(Command::new("kcat").args(["-L", "-J", "-m", "60", "-b", &self.address]), "");
        let mut listing: Value = serde_json::from_str(&listing).unwrap();
        let origin = listing.as_object_mut().unwrap().remove("originating_broker").unwrap();
        listing["topics"].as_array_mut().unwrap().sort_by_key(|topic| topic["topic"].to_string());
        origin["name"].as_str().unwrap().starts_with(&format!("{}/", self.address)).then_some(listing)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            eprintln!("the log of node {}:\n{}", self.id, self.log());
        }
    }
}

/// Nodes 1, 2 and 3, with these session timeouts. The first is the controller.
pub fn three_nodes(zookeeper: &str, sessions: [&str; 3]) -> Vec<Node> {
    let start = |(session, id)| {
        let node = Node::start(zookeeper, &[&format!("--id={id}"), session]);
        // It answers once a controller has told it of the cluster.
        node.metadata();
        node
    };
    let nodes: Vec<_> = sessions.into_iter().zip(1..).map(start).collect();
    assert_eq!(settled(&nodes, &[])["controllerid"], 1);
    nodes
}

/// Waits until these nodes are the brokers, each partition of these topics is led by one of them
/// and has all its live replicas in sync, and `kcat -L` says the same at each. Gives that answer.
pub fn settled(nodes: &[Node], topics: &[&str]) -> Value {
    let mut ids: Vec<_> = nodes.iter().map(|node| BrokerId(node.id)).collect();
    ids.sort();
    let sorted = |ids: &mut dyn Iterator<Item = BrokerId>| {
        let mut ids: Vec<_> = ids.collect();
        ids.sort();
        ids
    };
    let is_whole = |node: &Node| {
        let answer = node.metadata();
        let mut names: Vec<_> = answer.topics.iter().map(|it| it.name.as_ref().unwrap().as_str()).collect();
        names.sort_unstable();
        names == topics
            && sorted(&mut answer.brokers.iter().map(|broker| broker.node_id)) == ids
            && ids.contains(&answer.controller_id)
            && answer.topics.iter().flat_map(|topic| &topic.partitions).all(|partition| {
                let live = sorted(&mut partition.replica_nodes.iter().copied().filter(|id| ids.contains(id)));
                live.contains(&partition.leader_id)
                    && sorted(&mut partition.isr_nodes.iter().copied()) == live
            })
    };
    let mut agreed = None;
    eventually(&format!("{ids:?} agree on {topics:?}"), || {
        agreed = nodes.iter().all(is_whole).then(|| nodes[0].kcat()).flatten();
        agreed.is_some() && nodes[1..].iter().all(|node| node.kcat() == agreed)
    });
    let agreed = agreed.unwrap();
    assert_eq!(agreed["brokers"].as_array().unwrap().len(), nodes.len(), "{agreed}");
    assert_eq!(agreed["topics"].as_array().unwrap().len(), topics.len(), "{agreed}");
    agreed
}

/// The leader of the topic's first partition, in what [`settled`] gave.
pub fn first_leader(listing: &Value, topic: &str) -> i64 {
    let topic = listing["topics"].as_array().unwrap().iter().find(|it| it["topic"] == topic).unwrap();
    topic["partitions"][0]["leader"].as_i64().unwrap()
}

/// With one partition.
pub fn create_on(node: &Node, topic: &str, replicas: &[i32]) {
    let ids = replicas.iter().copied().map(BrokerId).collect();
    let assignment = create_topics_request::CreatableReplicaAssignment::default().with_broker_ids(ids);
    let request = create([new_topic(topic, -1, -1).with_assignments(vec![assignment])]);
    assert_eq!(node.client().call(&request, 7).topics[0].error_code, 0);
}
