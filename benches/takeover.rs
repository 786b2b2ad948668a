//! `cargo bench --features zookeeper --bench takeover [-- PARTITIONS...]`: how long a controller's
//! successor takes to load the cluster from ZooKeeper, elect leaders and tell both remaining nodes.
//!
//! The old controller closes its session, so no session timeout is in the figures. The benchmark
//! starts its own server with `scripts/zookeeper`.

#[path = "../tests/support/mod.rs"]
mod support;

use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, thread};

use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::{CreateTopicsRequest, ElectLeadersRequest};
use kmeta::zookeeper::ControlNode;
use kmeta::{Cluster, Partition};

use support::process::run;
use support::raw_client::{RawClient, topic_name};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const PARTITIONS_PER_TOPIC: usize = 100;
const REPETITIONS: usize = 3;
const PATIENCE: Duration = Duration::from_secs(120);

struct Server;

impl Server {
    fn script(command: &str) -> Command {
        let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/zookeeper"));
        script.arg(command).env("KMETA_ZOOKEEPER_PORT", "12189");
        script
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = Self::script("stop").status();
    }
}

fn start(zookeeper: &str, id: i32) -> ControlNode {
    let builder = ControlNode::builder(zookeeper).id(id).session_timeout(Duration::from_secs(60));
    builder.set("auto.leader.rebalance.enable", "false").start().unwrap()
}

fn partitions(cluster: &Cluster) -> impl Iterator<Item = Partition<'_>> {
    cluster.topics().flat_map(|topic| topic.partitions())
}

fn until_all(nodes: &[ControlNode], what: &str, holds: impl Fn(&Cluster) -> bool) {
    let started = Instant::now();
    for node in nodes {
        // Each view is checked once, so that checking takes little time from the nodes.
        let mut checked = None;
        loop {
            let view = node.view();
            let version = view.cluster().version();
            if checked.replace(version) != Some(version) && holds(view.cluster()) {
                break;
            }
            assert!(started.elapsed() < PATIENCE, "waited in vain until {what}");
            thread::sleep(Duration::from_millis(1));
        }
    }
}

fn grow(nodes: &[ControlNode], size: usize) {
    let mut client = RawClient::connect(nodes[0].node().address());
    for number in nodes[0].view().cluster().topics().count()..size / PARTITIONS_PER_TOPIC {
        let topic = CreatableTopic::default()
            .with_name(topic_name(&format!("payments.events.{number:011}")))
            .with_num_partitions(PARTITIONS_PER_TOPIC as i32)
            .with_replication_factor(3);
        let request = CreateTopicsRequest::default().with_timeout_ms(60_000).with_topics(vec![topic]);
        assert_eq!(client.call(&request, 7).topics[0].error_code, 0);
    }
    until_all(nodes, "the topics exist", |cluster| partitions(cluster).count() == size);
}

/// Leaves the cluster as it was: all replicas in sync, and each node leading a third of the partitions.
fn take_over(zookeeper: &str, nodes: &mut Vec<ControlNode>, size: usize) -> Duration {
    let controller = |nodes: &[ControlNode]| {
        let id = nodes[0].view().cluster().controller_id();
        nodes.iter().position(|node| Some(node.node().id()) == id).unwrap()
    };
    let victim = nodes.remove(controller(nodes));
    let old = victim.node().id();
    assert!(victim.view().cluster().partitions_on(old).count() > size / 4);

    let started = Instant::now();
    drop(victim);
    until_all(nodes, "a successor has taken over", |cluster| {
        cluster.controller_id().is_some_and(|id| id != old)
            && partitions(cluster).filter(|it| it.leader_id().is_some_and(|id| id != old)).count() == size
    });
    let elapsed = started.elapsed();

    nodes.push(start(zookeeper, old.get()));
    until_all(nodes, "it has rejoined", |cluster| {
        partitions(cluster).filter(|it| it.isr().len() == 3).count() == size
    });
    let request = ElectLeadersRequest::default().with_topic_partitions(None).with_timeout_ms(60_000);
    assert_eq!(RawClient::connect(nodes[controller(nodes)].node().address()).call(&request, 2).error_code, 0);
    until_all(nodes, "leaders are balanced", |cluster| {
        partitions(cluster).all(|it| it.leader_id() == it.replicas().next())
    });
    elapsed
}

fn main() {
    // Cargo adds `--bench`.
    let given = env::args().skip(1).filter(|arg| !arg.starts_with("--"));
    let mut sizes: Vec<usize> = given.map(|arg| arg.parse().expect("a count of partitions")).collect();
    if sizes.is_empty() {
        sizes = vec![10_000, 100_000];
    }
    assert!(
        sizes.is_sorted() && sizes.iter().all(|size| *size > 0 && size % PARTITIONS_PER_TOPIC == 0),
        "the sizes must be rising multiples of {PARTITIONS_PER_TOPIC}"
    );

    let _server = Server;
    let zookeeper = format!("{}/takeover", run(&mut Server::script("start"), "").trim());
    let mut nodes: Vec<_> = (1..=3).map(|id| start(&zookeeper, id)).collect();
    until_all(&nodes, "the nodes know each other", |cluster| cluster.nodes().len() == 3);

    let mut medians = Vec::new();
    for &size in &sizes {
        grow(&nodes, size);
        if medians.is_empty() {
            // A cold JVM would slow the smallest size, and so flatter the ratio.
            (0..REPETITIONS).for_each(|_| _ = take_over(&zookeeper, &mut nodes, size));
        }
        let mut times = [(); REPETITIONS].map(|()| take_over(&zookeeper, &mut nodes, size));
        times.sort();
        let median = times[REPETITIONS / 2];
        println!("{size} partitions: median {median:.2?} of {times:.2?}");
        medians.push(median);
    }
    for (sizes, medians) in sizes.windows(2).zip(medians.windows(2)) {
        let (growth, ratio) = (sizes[1] as f64 / sizes[0] as f64, medians[1].div_duration_f64(medians[0]));
        println!("{growth:.1} times the partitions take {ratio:.1} times as long");
    }
    // Dropping them one by one would set off two more takeovers.
    std::mem::forget(nodes);
}
