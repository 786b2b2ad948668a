//! `--kraft-log` and `--controllers`.

use std::process::Command;

use serde_json::{Value, json};

use crate::controller::Quorum;
use crate::encoding::*;
use crate::files::{Node, edit};
use crate::support::fake_broker::FakeBroker;
use crate::support::model::{self, Reply};
use crate::support::process::Running;

fn command(args: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kmeta"));
    command.args(args.split(' '));
    command
}

/// The exit code, stdout and stderr.
fn attempt(command: &mut Command) -> (i32, String, String) {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    (output.status.code().unwrap(), stdout, stderr)
}

fn on_files(node: &Node, args: &str) -> (i32, String, String) {
    attempt(command(args).arg("--kraft-log").arg(node.0.path()))
}

#[test]
fn files_show_the_cluster_and_a_route_as_of_an_offset_or_a_time() {
    let node = Node::new();
    for (at, leader) in [("", 1), (" --at 9", 2), (" --at 1970-01-01T01:00:10+01:00", 3)] {
        let (_, stdout, stderr) = on_files(&node, &format!("route -t t k --json --listener B{at}"));
        let route: Value = serde_json::from_str(&stdout).unwrap();
        assert_eq!(route["address"], format!("host:90{leader}1"), "{stderr}");
    }
    edit(node.segment(10), |bytes| bytes.truncate(bytes.len() - 1));
    let (code, stdout, stderr) = on_files(&node, "describe");
    assert!(code == 0 && stdout.starts_with("Cluster abc") && stdout.contains("host:9010"), "{stdout}");
    assert!(
        stderr.contains("torn") && stderr.contains("as of offset 10, written at 1970-01-01T00:00:10.000Z"),
        "{stderr}"
    );
}

#[test]
fn a_history_has_the_logs_times_and_offsets() {
    let node = Node::new();
    let (_, stdout, _) = on_files(&node, "watch -t t");
    let of_topic =
        Vec::from_iter(stdout.lines().filter_map(|line| line.strip_prefix("1970-01-01T00:00:")).skip(4));
    let expected = [
        "06.000Z @8 t: added, with 2 partitions, led by 1,2",
        "09.000Z @9 t/0: leader 1 -> 2",
        "10.000Z @10 t/0: leader 2 -> 3",
        "11.000Z @11 t/0: leader 3 -> 1",
    ];
    assert_eq!(of_topic[of_topic.len().saturating_sub(3)..], expected[1..], "{stdout}");
    assert!(stdout.contains(expected[0]) && !on_files(&node, "watch -t other").1.contains("t/0"));

    let (_, stdout, _) = on_files(&node, "watch --at 10 --json");
    let events = stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let events = Value::from_iter(events.map(|event| json!([event["event"], event["offset"]])));
    assert_eq!(events, json!([["snapshot", 10], ["leader_changed", 11]]));
}

#[test]
fn a_wrong_call_names_its_cause() {
    let node = Node::new();
    for (args, expected, cause) in [
        ("describe --at 03:12", 2, "with its zone"),
        ("describe --listener C", 1, "they have A,B"),
        ("describe -t missing", 1, "UNKNOWN_TOPIC_OR_PARTITION"),
        ("describe --compare", 2, "cannot be used with"),
        ("route -t t k --controllers 127.0.0.1:1", 2, "cannot be used with"),
        ("describe --at 1767237120000", 1, "the log ends at offset 11"),
    ] {
        let (code, _, stderr) = on_files(&node, args);
        assert!(code == expected && stderr.contains(cause), "{args}: {code}, {stderr}");
    }
    for (args, cause) in [
        ("describe --at 5", "needs --kraft-log"),
        ("watch --controllers 127.0.0.1:1 -b 127.0.0.1:1", "only in describe --compare"),
    ] {
        let (code, _, stderr) = attempt(&mut command(args));
        assert!(code == 2 && stderr.contains(cause), "{args}: {code}, {stderr}");
    }
}

#[test]
fn a_quorum_is_watched_and_a_broker_that_lags_it_is_named() {
    let quorum = Quorum::start(18);
    let controllers = quorum.addresses(3);
    let watch = Running::start(&mut command(&format!("watch --controllers {controllers}")));
    watch.line_where("the topic", |line| line.starts_with("Topic t"));
    quorum.state().log.add(&[elect(1, 1, 3)]);
    quorum.state().commit();
    watch.line_where("the change", |line| line.ends_with("t/1: leader 2 -> 3"));

    let broker = FakeBroker::start();
    broker.state().world = Reply { brokers: vec![broker.listed_as(1)], ..model::reply([]) };
    let compare = format!("describe --compare --controllers {controllers} -b {}", broker.address);
    assert!(attempt(&mut command(&compare)).2.contains("name that with --listener"));

    let mut state = quorum.state();
    state.log.add(&[
        fence(2, true),
        fence(3, true),
        register_at(1, "127.0.0.1", broker.address.port(), &["A"], 3),
        fence(1, false),
    ]);
    state.commit();
    drop(state);
    let (_, stdout, stderr) = attempt(&mut command(&compare));
    assert!(
        stdout.contains("from 1: absent") && stdout.ends_with("These lag the log: 1.\n"),
        "{stdout}{stderr}"
    );
}
