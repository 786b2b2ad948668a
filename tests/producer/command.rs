//! `kmeta produce`.

use std::io::Write;
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::{fs, thread};

use kmeta::embedded::{Api, Fault};
use kmeta::{Compression, ErrorCode};
use tempfile::NamedTempFile;

use crate::rig::*;

/// The exit code and stderr. Nothing goes to stdout.
fn produce(rig: &Rig, args: &str, stdin: &[u8]) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kmeta"));
    command.args(["produce", "-b", &rig.bootstrap_servers()]).args(args.split(' '));
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // It may have given up without reading all.
    let _ = child.stdin.take().unwrap().write_all(stdin);
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.stdout, b"");
    (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
}

/// A `kmeta produce` that is fed bit by bit. Records expire after two seconds.
struct Fed {
    child: Child,
    stderr: NamedTempFile,
}

impl Fed {
    fn start(rig: &Rig, args: &str) -> Self {
        let stderr = NamedTempFile::new().unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_kmeta"));
        command.args(["produce", "-b", &rig.bootstrap_servers(), "-X", "delivery.timeout.ms=2000"]);
        command.args(args.split(' ')).stdin(Stdio::piped()).stderr(stderr.reopen().unwrap());
        Self { child: command.spawn().unwrap(), stderr }
    }

    fn feed(&mut self, lines: &str) {
        // It may have given up.
        let _ = self.child.stdin.as_mut().unwrap().write_all(lines.as_bytes());
    }

    fn stderr(&self) -> String {
        fs::read_to_string(self.stderr.path()).unwrap()
    }

    fn await_message(&self, words: &str) {
        eventually(words, || self.stderr().contains(words));
    }

    /// Closes stdin, and gives the exit code and stderr.
    fn finish(mut self) -> (i32, String) {
        (self.child.wait().unwrap().code().unwrap(), self.stderr())
    }

    /// Feeds it until it ends by itself, and checks its counts. Gives stderr.
    fn assert_gives_up(mut self, delivered: u64) -> String {
        eventually("it gives up", || {
            self.feed(&"k:v\n".repeat(20));
            thread::sleep(ms(5));
            self.child.try_wait().unwrap().is_some()
        });
        let (code, stderr) = self.finish();
        let (_, rest) = stderr.split_once("gave up at line ").unwrap_or_else(|| panic!("{stderr}"));
        let line: u64 = rest.split([':', ',']).next().unwrap().parse().unwrap();
        let last = stderr.lines().last().unwrap();
        assert!(last.starts_with(&format!("kmeta: delivered {delivered} record")), "{stderr}");
        assert!(last.ends_with(&format!("; {} failed", line - 1 - delivered)), "{stderr}");
        assert_eq!(code, 1);
        stderr
    }
}

impl Drop for Fed {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A flag that sends this broker's connections to a port which never answers.
fn cut_off(rig: &Rig, broker: i32, silent: &TcpListener) -> String {
    // The setup timeout is short so that a refresh which tries that broker moves on.
    let addresses = format!("{}={}", rig.address(broker).unwrap(), silent.local_addr().unwrap());
    format!("--rewrite {addresses} -X socket.connection.setup.timeout.ms=500")
}

#[test]
fn an_unreachable_broker_costs_only_its_own_lines() {
    let rig = Rig::new(3, 3);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut fed = Fed::start(&rig, &format!("-t t -K : {}", cut_off(&rig, 3, &silent)));
    let producer = rig.producer(rig.config());
    let topic = producer.metadata().await_topic("t", PATIENCE).unwrap();
    let keys = (0..120).map(|number| number.to_string());
    let (lost, healthy): (Vec<_>, Vec<_>) =
        keys.partition(|key| topic.route(key.as_bytes()).unwrap().partition() == 2);

    // Nothing at all arrives while this line waits, and yet the others can.
    fed.feed(&format!("{}:v\n", lost[0]));
    fed.await_message("line 1: ");
    lost[1..].iter().chain(&healthy[..10]).for_each(|key| fed.feed(&format!("{key}:v\n")));
    fed.await_message("line 2: ");
    healthy[10..].iter().for_each(|key| fed.feed(&format!("{key}:v\n")));

    let (code, stderr) = fed.finish();
    let stored = rig.records("t", 0).unwrap().len() + rig.records("t", 1).unwrap().len();
    assert_eq!((code, stored), (1, healthy.len()), "{stderr}");
    let counts = format!("delivered {} records; {} failed\n", healthy.len(), lost.len());
    assert!(stderr.ends_with(&counts), "{stderr}");
}

#[test]
fn it_gives_up_when_the_leader_of_its_only_partition_is_unreachable() {
    let rig = Rig::new(2, 2);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let fed = Fed::start(&rig, &format!("-t t -p 1 {}", cut_off(&rig, 2, &silent)));
    assert!(fed.assert_gives_up(0).contains("no leader answers"));
}

#[test]
fn it_gives_up_when_the_cluster_is_gone_and_says_once_that_refreshes_fail() {
    let rig = Rig::new(3, 3);
    let mut fed = Fed::start(&rig, "-t t -X retry.backoff.max.ms=100 -X reconnect.backoff.max.ms=100");
    fed.feed("a\n");
    eventually("it arrives", || (0..3).any(|partition| !rig.records("t", partition).unwrap().is_empty()));
    // Brokers that only hang up keep their ports, which other tests could otherwise get.
    for api in [Api::ApiVersions, Api::Metadata, Api::Produce] {
        rig.inject(Fault::drop_request(api));
    }
    let stderr = fed.assert_gives_up(1);
    assert!(stderr.contains("no leader answers"), "{stderr}");
    assert_eq!(stderr.matches("metadata refresh failed").count(), 1, "{stderr}");
}

#[test]
fn it_gives_up_on_a_topic_that_is_denied_or_takes_nothing() {
    for code in [ErrorCode::TOPIC_AUTHORIZATION_FAILED, ErrorCode::NOT_ENOUGH_REPLICAS] {
        let rig = Rig::new(1, 2);
        rig.inject(Fault::fail_request(Api::Produce, code));
        let stderr = Fed::start(&rig, "-t t").assert_gives_up(0);
        assert!(stderr.contains(&code.to_string()), "{stderr}");
    }
}

#[test]
fn it_goes_on_after_an_outage_that_is_over() {
    let rig = Rig::new(1, 1);
    rig.inject(Fault::drop_request(Api::Produce));
    let mut fed = Fed::start(&rig, "-t t -X retry.backoff.max.ms=100 -X reconnect.backoff.max.ms=100");
    fed.feed("a\n");
    fed.await_message("line 1: ");
    rig.clear_faults();
    fed.feed("b\n");
    let (code, stderr) = fed.finish();
    assert!(code == 1 && stderr.ends_with("delivered 1 record; 1 failed\n"), "{stderr}");
}

#[test]
fn the_librarys_warnings_are_shown_and_those_about_settings_only_once() {
    let rig = Rig::new(1, 1);
    let mut fed = Fed::start(&rig, "-t t -X no.such=1 -X delivery.timeout.ms=60000");
    fed.feed("a\n");
    eventually("it arrives", || rig.records("t", 0).unwrap().len() == 1);
    rig.refuse(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER, 1);
    fed.feed("b\n");
    let (code, stderr) = fed.finish();
    assert!(code == 0 && stderr.contains("the broker has lost"), "{stderr}");
    assert_eq!(stderr.matches("no.such").count(), 1, "{stderr}");
}

#[test]
fn lines_become_records_with_keys_headers_and_tombstones() {
    let rig = Rig::new(1, 2);
    assert_eq!(produce(&rig, "-t t -p 1 -K : -H a=1=2 -H a", b"k:v:w\r\n\xff\n:\n"), (0, String::new()));
    assert_eq!(produce(&rig, r"-t t -p 1 -K \t -Z", b"k\t\n\tlast"), (0, String::new()));
    let stored = rig.records("t", 1).unwrap();
    let some = |bytes: &'static [u8]| Some(bytes);
    assert_eq!(
        Vec::from_iter(stored.iter().map(|record| (record.key(), record.value()))),
        [
            (some(b"k"), some(b"v:w")),
            (None, some(b"\xff")),
            (some(b""), some(b"")),
            (some(b"k"), None),
            (None, some(b"last"))
        ]
    );
    assert_eq!(
        Vec::from_iter(stored[0].headers()),
        [kmeta::Header::new("a", "1=2"), kmeta::Header::null("a")]
    );
}

#[test]
fn it_creates_the_topic_compresses_and_keeps_the_order() {
    let rig = Rig::of(builder(1).set("auto.create.topics.enable", "true"));
    let lines = Vec::from_iter((0..20_000).map(|number| format!("{number:0100}")));
    assert_eq!(produce(&rig, "-t new -z lz4", lines.join("\n").as_bytes()), (0, String::new()));
    let stored = rig.records("new", 0).unwrap();
    assert!(stored.iter().map(|record| record.value().unwrap()).eq(lines.iter().map(String::as_bytes)));
    assert_eq!(stored[0].compression(), Compression::Lz4);
}

#[test]
fn an_oversized_line_is_named_and_the_others_are_delivered() {
    let rig = Rig::new(1, 1);
    rig.set_topic_config("t", "max.message.bytes", "1000").unwrap();
    let (code, stderr) =
        produce(&rig, "-t t", format!("a\n{}\nb\n{}\nc\n", "x".repeat(2000), "x".repeat(2 << 20)).as_bytes());
    assert_eq!((code, rig.records("t", 0).unwrap().len()), (1, 3));
    assert!(
        ["line 2: ", "line 4: ", "delivered 3 records; 2 failed"].iter().all(|words| stderr.contains(words)),
        "{stderr}"
    );
}

#[test]
fn mistakes_and_refusals_end_it_with_their_cause() {
    let rig = Rig::new(1, 1);
    rig.inject(Fault::fail_request(Api::Produce, ErrorCode::CLUSTER_AUTHORIZATION_FAILED));
    for (args, words) in [
        ("-t nope --timeout 0.2", "timed out"),
        ("-t t -z brotli", "brotli"),
        ("-t t -X transactional.id=x -X acks=1", "transactional.id: needs acks=all"),
        ("-t t", "CLUSTER_AUTHORIZATION_FAILED"),
    ] {
        let (code, stderr) = produce(&rig, args, b"a\n");
        assert!(code != 0 && stderr.contains(words), "{args}: {code} {stderr}");
    }
    assert_eq!(produce(&rig, "-t t", b""), (0, String::new()));
}

fn counts(rig: &Rig) -> (usize, usize) {
    (rig.records("t", 0).unwrap().len(), rig.committed_records("t", 0).unwrap().len())
}

#[test]
fn with_a_transactional_id_lines_are_sent_as_they_come_and_committed_at_the_end() {
    let rig = Rig::new(1, 1);
    let mut fed = Fed::start(&rig, "-t t -X transactional.id=x");
    fed.feed("a\nb\n");
    eventually("they are written", || counts(&rig) == (2, 0));
    assert_eq!((fed.finish(), counts(&rig)), ((0, String::new()), (2, 2)));
    assert_eq!(produce(&rig, "-t t -X transactional.id=x", b""), (0, String::new()));
    assert_eq!(
        (produce(&rig, "-t t -X transactional.id=", b"c\n"), counts(&rig)),
        ((0, String::new()), (3, 3))
    );
}

#[cfg(unix)]
#[test]
fn a_signal_or_a_failed_line_aborts_the_transaction_without_waiting_for_more_input() {
    type Mishap = fn(&Rig, &mut Fed);
    let interrupt: Mishap = |_, fed| {
        crate::support::process::run(
            Command::new("sh").args(["-c", &format!("kill -INT {}", fed.child.id())]),
            "",
        );
    };
    let too_large: Mishap = |_, fed| fed.feed(&format!("{}\n", "x".repeat(2 << 20)));
    let rejected: Mishap = |rig, fed| {
        rig.refuse(ErrorCode::INVALID_RECORD, 1);
        fed.feed("b\n");
    };
    let expired: Mishap = |rig, fed| {
        rig.expire_transaction("x").unwrap();
        fed.feed("b\n");
    };
    for (mishap, words) in [
        (interrupt, "interrupted"),
        (too_large, "line 2"),
        (rejected, "line 2"),
        (expired, "transaction.timeout.ms"),
    ] {
        let rig = Rig::new(1, 1);
        let mut fed = Fed::start(&rig, "-t t -X transactional.id=x");
        fed.feed("a\n");
        eventually("it is written", || counts(&rig) == (1, 0));
        mishap(&rig, &mut fed);
        eventually("it ends", || fed.child.try_wait().unwrap().is_some());
        let (code, stderr) = fed.finish();
        assert!(
            code == 1 && stderr.contains(words) && stderr.contains("nothing was committed"),
            "{code} {stderr}"
        );
        produce(&rig, "-t t", b"later\n");
        assert_eq!(counts(&rig), (2, 1), "it is aborted, and not left open");
    }
}
