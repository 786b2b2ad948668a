//! The command line against the test clusters of librdkafka and franz-go.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use crate::support::process::{Running, run};

pub fn program(variable: &str) -> Command {
    let path = std::env::var_os(variable)
        .unwrap_or_else(|| panic!("{variable} is unset; run .ci/run other_brokers"));
    let mut command = Command::new(path);
    command.stdin(Stdio::piped());
    command
}

fn sorted_lines(text: &str) -> Vec<&str> {
    let mut lines = Vec::from_iter(text.lines());
    lines.sort_unstable();
    lines
}

/// The cluster must create topics when a producer asks for them.
fn describe_produce_and_consume(brokers: &str) {
    let command = |args: &str| {
        let mut command = Command::new("timeout");
        command.args(["120", env!("CARGO_BIN_EXE_kmeta")]).args(args.split(' ')).args(["-b", brokers]);
        command
    };
    let kmeta = |args: &str, stdin: &str| run(&mut command(args), stdin);
    let kcat = |args: &str, stdin: &str| {
        run(Command::new("kcat").args(args.split(' ')).args(["-b", brokers]), stdin)
    };
    let describe = |args: &str| serde_json::from_str::<Value>(&kmeta(args, "")).unwrap();

    let missing = command("describe -t orders").output().unwrap();
    let said = String::from_utf8_lossy(&missing.stderr) + String::from_utf8_lossy(&missing.stdout);
    assert!(missing.status.code() == Some(1) && said.contains("UNKNOWN_TOPIC_OR_PARTITION"), "{said}");
    let cluster = describe("describe --json");
    assert_eq!(cluster["brokers"].as_array().unwrap().len(), 3);
    assert!(!cluster["topics"].to_string().contains("orders"), "looking has created it: {cluster}");

    let lines =
        |name: &str| String::from_iter((0..100).map(|number| format!("key-{number}:{name}-{number}\n")));
    let mut sent = String::new();
    for codec in ["none", "gzip", "snappy", "lz4", "zstd"] {
        kmeta(&format!("produce -t orders -K : -z {codec}"), &lines(codec));
        sent += &lines(codec);
    }
    let cluster = describe("describe -t orders --json");
    assert_eq!(cluster["topics"].as_array().unwrap().len(), 1);
    assert!(cluster["topics"][0]["partitions"].as_array().unwrap().len() > 1, "{cluster}");
    assert_eq!(sorted_lines(&kcat("-C -t orders -K : -e", "")), sorted_lines(&sent));

    // librdkafka's mock waits out most of a session before it lets the next member in.
    let consume = "consume -t orders -G billing -K : -e -X session.timeout.ms=6000";
    assert_eq!(sorted_lines(&kmeta(consume, "")), sorted_lines(&sent));
    kcat("-P -t orders -K :", &lines("kcat"));
    assert_eq!(sorted_lines(&kmeta(consume, "")), sorted_lines(&lines("kcat")));
}

struct Killed(Child);

impl Drop for Killed {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

#[test]
#[ignore = "needs kcat: .ci/run other_brokers"]
fn the_mock_in_kcats_librdkafka() {
    // With a mock, librdkafka dials none of the brokers that it is given.
    let mut kcat = Command::new("kcat");
    kcat.args(["-P", "-b", "127.0.0.1:1", "-t", "unused", "-X", "test.mock.num.brokers=3"]);
    let mut kcat = Killed(kcat.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
    let mut log = BufReader::new(kcat.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    let brokers = log.find_map(|line| Some(line.split_once("replaced with ")?.1.to_owned())).unwrap();
    describe_produce_and_consume(&brokers);
}

#[test]
#[ignore = "needs the confluent-kafka wheel: .ci/run other_brokers"]
fn the_mock_in_the_newest_librdkafka() {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/other_brokers/librdkafka_mock.py");
    let mock = Running::start(program("KMETA_CONFLUENT_PYTHON").arg(script));
    describe_produce_and_consume(&mock.next_line());
}

#[test]
#[ignore = "needs franz-go's kfake: .ci/run other_brokers"]
fn kfake() {
    let mock = Running::start(&mut program("KMETA_KFAKE"));
    describe_produce_and_consume(&mock.next_line());
}
