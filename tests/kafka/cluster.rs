//! The cluster of `scripts/kafka/cluster`, for one test at a time, and lone brokers beside it.

use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{env, fs, thread};

use kmeta::{Client, Cluster, Config, NodeIds, Query};
use tempfile::NamedTempFile;

use crate::java::{TOPICS, run_tool};
use crate::requests::Brokers;
use crate::support::fake_broker::{PATIENCE, eventually};
use crate::support::process::{kafka_script, run};
use crate::support::sim::ms;

static TURN: Mutex<()> = Mutex::new(());

pub struct Kafka {
    pub bootstrap: String,
    _turn: MutexGuard<'static, ()>,
}

/// A name that no earlier run on this cluster has used.
pub fn fresh_name(purpose: &str) -> String {
    format!("{purpose}-{:08x}", fastrand::u32(..))
}

impl Kafka {
    /// Fails if the cluster isn't running. All its brokers are up when this returns.
    pub fn take() -> Self {
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let kafka = Self { bootstrap: kafka_script(&["bootstrap"], "").trim().to_owned(), _turn: turn };
        kafka.revive();
        kafka
    }

    /// Starts the brokers that are down, and waits until they have caught up.
    pub fn revive(&self) {
        (1..=3).for_each(|id| _ = kafka_script(&["revive", &id.to_string()], ""));
        self.await_agreement(|cluster| cluster.nodes().len() == 3 && is_in_sync(cluster));
    }

    pub fn brokers(&self) -> Brokers {
        Brokers::at(&self.bootstrap)
    }

    pub fn client(&self) -> Client {
        Client::connect(Config::new(&self.bootstrap).metadata_max_age(ms(300))).unwrap()
    }

    /// Waits until `holds` is true of every live broker's view.
    pub fn await_agreement(&self, holds: impl Fn(&Cluster) -> bool) {
        let client = self.client();
        eventually("the brokers agree", || {
            thread::sleep(ms(100));
            let first = client.query(Query::default(), PATIENCE).unwrap();
            let mut views = first
                .cluster()
                .nodes()
                .iter()
                .map(|node| client.query(Query::default().broker(node.clone()), PATIENCE));
            views.all(|view| view.is_ok_and(|view| holds(view.cluster())))
        });
    }

    /// Kills a broker, and waits until the others have noticed.
    pub fn kill(&self, id: i32) {
        kafka_script(&["kill", &id.to_string()], "");
        self.await_agreement(|cluster| cluster.nodes().len() == 2 && is_in_sync(cluster));
    }

    /// Kafka's topic tool.
    pub fn topics(&self, args: &[&str]) -> String {
        run_tool(TOPICS, &[&["--bootstrap-server", &self.bootstrap], args].concat())
    }

    /// With three replicas, so that the leaders are spread over all brokers.
    pub fn create(&self, name: &str, partitions: usize) {
        self.topics(&[
            "--create",
            "--topic",
            name,
            "--partitions",
            &partitions.to_string(),
            "--replication-factor",
            "3",
        ]);
        self.await_agreement(|cluster| {
            cluster.topic(name).is_some_and(|topic| topic.available_partitions().len() == partitions)
        });
    }

    pub fn kmeta(&self, args: &[&str], stdin: &str) -> String {
        run(Command::new(env!("CARGO_BIN_EXE_kmeta")).args(args).args(["-b", &self.bootstrap]), stdin)
    }

    pub fn kcat(&self, args: &[&str], stdin: &str) -> String {
        run(Command::new("kcat").args(["-b", &self.bootstrap]).args(args), stdin)
    }
}

fn is_in_sync(cluster: &Cluster) -> bool {
    let live = |ids: NodeIds<'_>| ids.filter(|id| cluster.node(*id).is_some()).count();
    let mut partitions = cluster.topics().flat_map(|topic| topic.partitions());
    partitions.all(|partition| live(partition.isr()) == live(partition.replicas()))
}

/// One broker beside the cluster, with settings of its own. It is stopped when dropped.
pub struct LoneBroker {
    pub bootstrap: String,
    first_port: u16,
}

impl LoneBroker {
    /// The port of its PLAINTEXT listener, so far above the cluster's first.
    pub fn port(above: u16) -> u16 {
        env::var("KMETA_KAFKA_PORT").map_or(19091, |port| port.parse().unwrap()) + above
    }

    pub fn start(port_above: u16, properties: &str) -> Self {
        Self::start_with(port_above, properties, "")
    }

    pub fn start_with(port_above: u16, properties: &str, java_options: &str) -> Self {
        let mut broker = Self { bootstrap: String::new(), first_port: Self::port(port_above) };
        let file = NamedTempFile::new().unwrap();
        fs::write(&file, format!("{properties}\n")).unwrap();
        broker.bootstrap =
            run(broker.script().env("JDK_JAVA_OPTIONS", java_options).arg("start-one").arg(file.path()), "")
                .trim()
                .to_owned();
        broker
    }

    fn script(&self) -> Command {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/kafka/cluster"));
        command.env("KMETA_KAFKA_PORT", self.first_port.to_string());
        command
    }
}

impl Drop for LoneBroker {
    fn drop(&mut self) {
        // Failing here would hide why the test failed.
        let _ = self.script().arg("stop").status();
    }
}
