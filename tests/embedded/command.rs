//! `kmeta cluster`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use tempfile::tempdir;

use crate::data_folder::open;
use crate::requests::*;
use crate::support::process::run;
use crate::support::raw_transactor::{NOBODY, Transactor};
use crate::transactions::committed;

const KMETA: &str = env!("CARGO_BIN_EXE_kmeta");

fn command(args: &[&str]) -> Command {
    let mut command = Command::new(KMETA);
    command.arg("cluster").args(args);
    command
}

/// It is killed when dropped.
struct Process {
    child: Child,
    addresses: Vec<String>,
}

impl Process {
    fn try_start(command: &mut Command) -> Option<Self> {
        let mut process =
            Self { child: command.stdout(Stdio::piped()).spawn().unwrap(), addresses: Vec::new() };
        let line = BufReader::new(process.child.stdout.take().unwrap()).lines().next()?.unwrap();
        process.addresses =
            line.strip_prefix("bootstrap.servers=").unwrap().split(',').map(Into::into).collect();
        Some(process)
    }

    fn start(command: &mut Command) -> Self {
        Self::try_start(command).expect("it ended without starting")
    }

    fn connect(&self) -> RawClient {
        RawClient::connect(&self.addresses[0])
    }

    /// Gives the exit code.
    fn end_with(mut self, signal: &str) -> Option<i32> {
        run(Command::new("sh").args(["-c", &format!("kill -{signal} {}", self.child.id())]), "");
        eventually("the process ends", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().code()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn flags_shape_the_cluster_and_a_signal_cleans_up_after_it() {
    for signal in ["TERM", "INT"] {
        let temporary = tempdir().unwrap();
        let args =
            ["--brokers", "2", "--racks", "a,b", "-t", "t", "--topic", "wide:4:2", "-X", "num.partitions=7"];
        let process = Process::start(command(&args).env("TMPDIR", temporary.path()));
        let mut client = process.connect();
        let racks =
            client.call(&metadata("t"), 12).brokers.into_iter().map(|it| it.rack.unwrap().to_string());
        assert_eq!(racks.collect::<Vec<_>>(), ["a", "b"]);
        for (name, count, factor) in [("t", 1, 1), ("wide", 4, 2)] {
            let partitions = client.call(&metadata(name), 12).topics.remove(0).partitions;
            assert_eq!((partitions.len(), partitions[0].replica_nodes.len()), (count, factor));
        }
        assert_eq!(client.config(BROKER, "1", "num.partitions"), ("7".into(), 4));

        let folders = || fs::read_dir(&temporary).unwrap().count();
        assert_eq!((folders(), process.end_with(signal), folders()), (1, Some(0), 0));
    }
}

#[test]
fn brokers_take_the_given_port_and_those_after_it() {
    // A port that was free a moment ago may not be any more.
    eventually("two ports in a row are free", || {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let process = Process::try_start(&mut command(&["--brokers", "2", "--port", &port.to_string()]));
        process
            .inspect(|it| assert_eq!(it.addresses, [port, port + 1].map(|port| format!("127.0.0.1:{port}"))))
            .is_some()
    });
}

#[test]
fn wrong_calls_exit_with_2_and_failures_with_1() {
    let (listener, folder, temporary) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), tempdir().unwrap(), tempdir().unwrap());
    let (taken, _holder) = (listener.local_addr().unwrap().port().to_string(), open(folder.path()).unwrap());
    let cases: [(&[&str], _, _); 8] = [
        (&["--brokers", "0"], 2, "1 to 500"),
        (&["-t", "t:many"], 2, "NAME:PARTITIONS:REPLICAS"),
        (&["-t", "t:1:4"], 2, "3 live brokers"),
        (&["-t", "a/b"], 2, "name"),
        (&["-X", "num.partitions"], 2, "KEY=VALUE"),
        (&["-X", "retention.ms=1"], 2, "did you mean log.retention.ms"),
        (&["--port", &taken], 1, "can't listen on"),
        (&["--data-dir", folder.path().to_str().unwrap()], 1, "another cluster is using it"),
    ];
    for (args, code, words) in cases {
        let output = command(args).env("TMPDIR", temporary.path()).output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(code) && output.stdout.is_empty() && stderr.contains(words),
            "{args:?}: {stderr}"
        );
    }
    assert_eq!(fs::read_dir(&temporary).unwrap().count(), 0);
}

#[test]
fn all_that_was_acknowledged_survives_kill_9_in_mid_write() {
    let folder = tempdir().unwrap();
    let args =
        ["--data-dir", folder.path().to_str().unwrap(), "-t", "t:1:3", "-X", "log.segment.bytes=20000"];
    let value = |number: usize| format!("{number:01000}");
    let (acknowledged, mut identities, mut producers) = (AtomicUsize::new(0), Vec::new(), Vec::new());
    for round in 1..=3 {
        let process = Process::start(&mut command(&args));
        let mut client = process.connect();
        let known = client.call(&metadata("t"), 12);
        identities.push((known.cluster_id.unwrap().to_string(), known.topics[0].topic_id));
        producers.push(client.call(&init_producer_id(), 4).producer_id.0);
        assert_eq!(client.call(&create([new_topic(&format!("n{round}"), 1, 1)]), 7).topics[0].error_code, 0);
        client.call(&alter_config(TOPIC, &format!("n{round}"), 0, "segment.ms", "777"), 1);

        let write = || loop {
            // After a kill this resends the batch that was in doubt.
            let number = acknowledged.load(SeqCst);
            let batch = Batch::of([value(number)]).producer(producers[0], 0, number as i32);
            let Ok(response) = client.try_call(&produce("t", 0, batch.encode()), 12) else { break };
            let produced = &response.responses[0].partition_responses[0];
            assert_eq!((produced.error_code, produced.base_offset), (0, number as i64));
            acknowledged.fetch_add(1, SeqCst);
        };
        let goal = acknowledged.load(SeqCst) + 50;
        thread::scope(|scope| {
            let writer = scope.spawn(write);
            eventually("records are written", || acknowledged.load(SeqCst) >= goal || writer.is_finished());
            drop(process);
        });
    }
    assert!(identities.iter().all(|it| *it == identities[0]) && producers.is_sorted_by(|a, b| a < b));

    let (cluster, acknowledged) = (open(folder.path()).unwrap(), acknowledged.into_inner());
    let values = stored(&cluster);
    assert!(acknowledged >= 150 && (acknowledged..=acknowledged + 1).contains(&values.len()));
    assert!(values.iter().enumerate().all(|(number, found)| *found == value(number)));
    assert_eq!(
        ["n1", "n2", "n3"].map(|name| at(&cluster, 1).config(TOPIC, name, "segment.ms").0),
        ["777"; 3]
    );
}

#[test]
fn leader_epochs_survive_kill_9() {
    let folder = tempdir().unwrap();
    let cluster = open(folder.path()).unwrap();
    cluster.move_leader("t", 0, 2).unwrap();
    drop(cluster);
    let process = Process::start(&mut command(&["--data-dir", folder.path().to_str().unwrap()]));
    let controller = process.connect().call(&metadata("t"), 12).controller_id.0;
    RawClient::connect(&process.addresses[controller as usize - 1]).call(&elect("t", 0), 2);
    eventually("the preferred leader writes", || process.connect().append(&Batch::of(["a"])).0 == 0);
    drop(process);

    let cluster = open(folder.path()).unwrap();
    assert_eq!((leader(&cluster), epoch(&cluster)), (Some(1), 2));
    assert_eq!(at(&cluster, 1).call(&list_offsets(EARLIEST), 7).topics[0].partitions[0].leader_epoch, 2);
}

#[test]
fn transactions_survive_kill_9_at_any_step() {
    let folder = tempdir().unwrap();
    let args = ["--data-dir", folder.path().to_str().unwrap(), "--brokers", "1", "-t", "t", "-t", "u"];
    let mut confirmed = 0;
    for round in 0..6 {
        let level = (1 + round % 2).to_string();
        let process = Process::start(command(&args).args(["--transaction-version", &level]));
        let config = kmeta::Config::new(&process.addresses[0]).transactional_id("x").linger(Duration::ZERO);
        let mut producer = kmeta::TransactionalProducer::connect(config).unwrap();
        producer.init(PATIENCE).unwrap();
        // Only now is the fate of the last round's last commit settled.
        let next = Transactor::new(&process.addresses[0], "x", "t").committed_offset(true).unwrap().max(0);
        assert!(
            (confirmed..=confirmed + 1).contains(&next),
            "{confirmed} were confirmed, and {next} committed"
        );
        confirmed = next;
        let metadata = producer.metadata().clone();
        let commits = AtomicUsize::new(0);
        thread::scope(|scope| {
            scope.spawn(|| {
                let mut commit = |number: i64| {
                    let transaction = producer.begin(PATIENCE)?;
                    for topic in ["t", "u"] {
                        transaction.send(kmeta::Record::new(topic).value(&number.to_string()))?;
                    }
                    transaction.send_offsets(kmeta::GroupOffsets::new("x").offset(("t", 0), number + 1))?;
                    transaction.commit().wait(PATIENCE)
                };
                while commit(confirmed).is_ok() {
                    confirmed += 1;
                    commits.fetch_add(1, SeqCst);
                }
            });
            eventually("it commits", || commits.load(SeqCst) > 10);
            drop(process);
            metadata.close();
        });
    }
    let cluster = EmbeddedCluster::builder().brokers(1).data_dir(folder.path()).start().unwrap();
    let transactor = Transactor::new(&cluster.bootstrap_servers(), "x", "t");
    eventually("what is open is aborted", || transactor.try_init(1000, NOBODY, 4).is_ok());
    let expected =
        Vec::from_iter((0..transactor.committed_offset(true).unwrap()).map(|number| number.to_string()));
    assert!(expected.len() as i64 >= confirmed);
    assert_eq!([committed(&cluster, "t"), committed(&cluster, "u")], [expected.clone(), expected]);
}

/// No file can grow beyond 32 KiB or so, and nor can its warnings be written.
fn start_on_a_small_disk(folder: &std::path::Path) -> Process {
    let script = "trap '' XFSZ; ulimit -f 64; exec \"$0\" cluster -t t:1:3 --data-dir \"$1\"";
    let mut process =
        Process::start(Command::new("sh").args(["-c", script, KMETA]).arg(folder).stderr(Stdio::piped()));
    drop(process.child.stderr.take());
    process
}

#[test]
fn a_full_disk_is_an_error_to_the_producer_and_corrupts_nothing() {
    for signal in ["TERM", "KILL"] {
        let folder = tempdir().unwrap();
        let process = start_on_a_small_disk(folder.path());
        let (mut client, large) = (process.connect(), "x".repeat(10_000));
        let codes = [(); 10].map(|()| client.append(&Batch::of([&large])).0);
        let written = codes.iter().take_while(|code| **code == 0).count();
        assert!((1..10).contains(&written) && codes[written..].iter().all(|code| *code == 56), "{codes:?}");
        assert_eq!(client.append(&Batch::of(["small"])), (0, written as i64));
        assert_eq!(offsets(&client.fetch(&fetch(0))), Vec::from_iter(0..=written as i64));
        process.end_with(signal);

        let cluster = open(folder.path()).unwrap();
        assert_eq!(stored(&cluster), [vec![large; written], vec!["small".into()]].concat());
    }
}

#[test]
fn a_full_journal_refuses_new_topics_and_keeps_the_old() {
    let folder = tempdir().unwrap();
    let process = start_on_a_small_disk(folder.path());
    let mut client = process.connect();
    let refused = client.call(&create([new_topic("large", 20_000, 3)]), 7).topics.remove(0);
    assert_eq!((refused.error_code, client.append(&Batch::of(["a"]))), (7, (0, 0)));
    assert_eq!(process.end_with("TERM"), Some(0));

    let cluster = open(folder.path()).unwrap();
    assert_eq!((has_topic(&cluster, "large"), stored(&cluster)), (false, vec!["a".into()]));
}
