//! Three workers of the example `exactly_once` copy a topic while they and the brokers are killed.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use kafka_protocol::messages::{ApiVersionsRequest, FindCoordinatorRequest, GroupId, OffsetFetchRequest};
use kmeta::Record;

use crate::cluster::{Kafka, fresh_name};
use crate::examples::example;
use crate::java::run_tool;
use crate::producer::{create, delete, read_with_java};
use crate::support::fake_broker::{PATIENCE, eventually};
use crate::support::process::{Running, kafka_script};
use crate::support::raw_client::text;
use crate::support::raw_transactor::Transactor;
use crate::support::sim::ms;

const RECORDS: usize = 200_000;
const KEYS: usize = 1000;
const PARTITIONS: usize = 6;
const SETTINGS: [&str; 3] =
    ["session.timeout.ms=6000", "transaction.timeout.ms=7000", "heartbeat.interval.ms=500"];
const PAST_ITS_TIMEOUTS: Duration = Duration::from_secs(10);

struct Worker {
    command: Command,
    process: Running,
    transactor: Transactor,
    commits: usize,
    /// Aborts, and ends of its process that the test didn't cause.
    setbacks: usize,
}

struct Workers(Vec<Worker>);

impl Workers {
    /// Starts any that has ended again, as a supervisor would.
    fn run_until(&mut self, what: &str, mut is_done: impl FnMut(&[Worker]) -> bool) {
        let deadline = Instant::now() + 3 * PATIENCE;
        while !is_done(&self.0) {
            assert!(Instant::now() < deadline, "it never happened that {what}");
            thread::sleep(ms(20));
            for worker in &mut self.0 {
                let has_ended = !worker.process.is_alive();
                for line in worker.process.new_lines() {
                    if line.starts_with("committed") {
                        worker.commits += 1;
                    } else {
                        println!("{}: {line}", worker.transactor.id);
                        worker.setbacks += 1;
                    }
                }
                if has_ended {
                    worker.setbacks += 1;
                    worker.process = Running::start(&mut worker.command);
                }
            }
        }
    }

    fn await_commits(&mut self) {
        let before = Vec::from_iter(self.0.iter().map(|worker| worker.commits));
        self.run_until("each worker commits", |all| {
            all.iter().zip(&before).all(|(it, before)| it.commits > before + 2)
        });
    }

    /// Stops it in the middle of a transaction.
    fn freeze(&mut self, index: usize) {
        let worker = &self.0[index];
        eventually("it is caught in a transaction", || {
            worker.process.signal("CONT");
            thread::sleep(ms(fastrand::u64(20..80)));
            worker.process.signal("STOP");
            thread::sleep(ms(100));
            worker.transactor.state() == "Ongoing"
        });
    }

    fn kill(&mut self, index: usize) {
        self.freeze(index);
        let worker = &mut self.0[index];
        worker.process.signal("KILL");
        worker.process = Running::start(&mut worker.command);
    }
}

/// The pace falls with what is left, so that the input outlasts the faults.
fn feed(kafka: &str, topic: &str, faults_are_over: &AtomicBool) {
    let producer = kmeta::Producer::connect(kmeta::Config::new(kafka)).unwrap();
    let mut sent = 0;
    while sent < RECORDS {
        let count =
            if faults_are_over.load(SeqCst) { RECORDS - sent } else { (RECORDS - sent).div_ceil(3000) };
        for number in sent..sent + count {
            producer
                .send(Record::new(topic).key(&(number % KEYS).to_string()).value(&format!("n{number}")))
                .unwrap();
        }
        sent += count;
        thread::sleep(ms(20));
    }
    producer.close(2 * PATIENCE).unwrap();
}

fn coordinator(kafka: &Kafka, key: &str, key_type: i8) -> String {
    let request = FindCoordinatorRequest::default().with_key(text(key)).with_key_type(key_type);
    let mut id = -1;
    eventually("there is a coordinator", || {
        id = kafka.brokers().call(1, &request, 3).node_id.0;
        id > 0
    });
    id.to_string()
}

fn suffer(kafka: &Kafka, workers: &mut Workers, group: &str) {
    workers.await_commits();
    workers.kill(0);
    workers.freeze(1);
    let frozen_at = Instant::now();
    workers.run_until("its timeouts pass", |all| {
        frozen_at.elapsed() > PAST_ITS_TIMEOUTS && all[1].transactor.state() == "CompleteAbort"
    });
    let setbacks = workers.0[1].setbacks;
    workers.0[1].process.signal("CONT");
    workers.run_until("the zombie is turned away", |all| all[1].setbacks > setbacks);

    for (key, key_type) in [(workers.0[0].transactor.id.clone(), 1), (group.to_owned(), 0)] {
        workers.await_commits();
        let broker = coordinator(kafka, &key, key_type);
        if key_type == 0 {
            workers.kill(2);
        }
        kafka_script(&["kill", &broker], "");
        workers.await_commits();
        kafka.revive();
    }
}

/// Gives the highest epoch that a worker has reached, and the most commits of one.
fn copy_through_faults(kafka: &Kafka) -> (usize, usize) {
    let (input, output) = (fresh_name("input"), fresh_name("output"));
    let group = format!("{input}-to-{output}");
    let program = example("exactly_once", "consumer,producer").get_program().to_owned();
    for topic in [&input, &output] {
        create(kafka, topic, PARTITIONS, &[("min.insync.replicas", "2")]);
    }
    let start = |name: &str| {
        let mut command = Command::new(&program);
        command.args([&kafka.bootstrap, &input, &output, name]).args(SETTINGS);
        let first_broker = kafka.bootstrap.split(',').next().unwrap();
        let transactor = Transactor::new(first_broker, &format!("{group}-{name}"), &output);
        Worker { process: Running::start(&mut command), command, transactor, commits: 0, setbacks: 0 }
    };
    let mut workers = Workers(["a", "b", "c"].map(start).into());
    let faults_are_over = AtomicBool::new(false);
    let bootstrap = &kafka.bootstrap;
    thread::scope(|scope| {
        scope.spawn(|| feed(bootstrap, &input, &faults_are_over));
        let outcome =
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| suffer(kafka, &mut workers, &group)));
        faults_are_over.store(true, SeqCst);
        outcome.unwrap();
    });

    let committed = || {
        let request = OffsetFetchRequest::default().with_group_id(GroupId(text(&group))).with_topics(None);
        let response = kafka.brokers().call(coordinator(kafka, &group, 0).parse().unwrap(), &request, 7);
        let partitions = response.topics.iter().flat_map(|topic| &topic.partitions);
        partitions.map(|partition| partition.committed_offset as usize).sum::<usize>()
    };
    workers.run_until("all the input is committed", |_| committed() == RECORDS);
    workers.run_until("no transaction is open", |all| {
        all.iter().all(|it| !["Ongoing", "PrepareCommit", "PrepareAbort"].contains(&&*it.transactor.state()))
    });

    let mut seen = [0; KEYS];
    for line in read_with_java(kafka, &output).lines() {
        let [.., key, _, value, ""] = line.split(['\t', ':']).collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let key: usize = key.parse().unwrap();
        assert_eq!(value, format!("N{}", seen[key] * KEYS + key), "lost, doubled or out of order: {line}");
        seen[key] += 1;
    }
    assert_eq!(seen, [RECORDS / KEYS; KEYS]);
    let written = kafka
        .kcat(&["-C", "-e", "-t", &output, "-f", ".", "-X", "isolation.level=read_uncommitted"], "")
        .len();
    println!("{} records were aborted", written - RECORDS);
    assert!(written > RECORDS);
    let epoch = workers.0.iter().map(|it| it.transactor.describe().producer_epoch as usize).max().unwrap();
    let commits = workers.0.iter().map(|it| it.commits).max().unwrap();
    drop(workers);
    [input, output].iter().for_each(|topic| delete(kafka, topic));
    (epoch, commits)
}

/// `None` before Kafka 4.
fn transaction_version(kafka: &Kafka, broker: i32) -> Option<i16> {
    let request = ApiVersionsRequest::default()
        .with_client_software_name(text("a"))
        .with_client_software_version(text("1"));
    let features = kafka.brokers().call(broker, &request, 3).finalized_features;
    features.iter().find(|it| &*it.name == "transaction.version").map(|it| it.max_version_level)
}

fn change_transaction_version(kafka: &Kafka, change: &str, level: i16) {
    let feature = format!("transaction.version={level}");
    run_tool(
        "org.apache.kafka.tools.FeatureCommand",
        &["--bootstrap-server", &kafka.bootstrap, change, "--feature", &feature],
    );
    eventually("all brokers know the level", || {
        (1..=3).all(|broker| transaction_version(kafka, broker) == Some(level))
    });
}

#[test]
#[ignore = "needs real Kafka: scripts/kafka/cluster start"]
fn under_the_clusters_own_protocol() {
    let kafka = Kafka::take();
    let (epoch, commits) = copy_through_faults(&kafka);
    assert_eq!(
        epoch >= commits,
        transaction_version(&kafka, 1) == Some(2),
        "epoch {epoch} after {commits} commits"
    );
}

#[test]
#[ignore = "needs real Kafka: scripts/kafka/cluster start"]
fn under_the_older_protocol() {
    let kafka = Kafka::take();
    change_transaction_version(&kafka, "downgrade", 1);
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| copy_through_faults(&kafka)));
    kafka.revive();
    change_transaction_version(&kafka, "upgrade", 2);
    let (epoch, commits) = outcome.unwrap();
    assert!(epoch < commits, "epoch {epoch} after {commits} commits");
}
