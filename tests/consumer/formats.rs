//! What `kmeta consume` prints, and `kmeta produce` reads back.

use std::io::Write;
use std::process::{Command, Output, Stdio};

use kmeta::embedded::{Api, EmbeddedCluster, Fault, SeedRecord, StoredRecord};
use kmeta::{Config, Header, Producer, Record};

use crate::support::fake_broker::{PATIENCE, eventually};

fn command(cluster: &EmbeddedCluster, args: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kmeta"));
    command.args(args.split(' ')).args(["-b", &cluster.bootstrap_servers(), "-X", "fetch.max.wait.ms=20"]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn attempt(cluster: &EmbeddedCluster, args: &str, stdin: &[u8]) -> Output {
    let mut child = command(cluster, args).spawn().unwrap();
    // It may have ended already.
    let _ = child.stdin.take().unwrap().write_all(stdin);
    child.wait_with_output().unwrap()
}

fn run(cluster: &EmbeddedCluster, args: &str, stdin: &[u8]) -> Vec<u8> {
    let output = attempt(cluster, args, stdin);
    assert!(output.status.success(), "{args}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

fn text(cluster: &EmbeddedCluster, args: &str) -> String {
    String::from_utf8(run(cluster, args, b"")).unwrap()
}

fn start() -> EmbeddedCluster {
    EmbeddedCluster::builder()
        .brokers(1)
        .topic("t", 2, 1)
        .topic("copy", 2, 1)
        .topic("small", 1, 1)
        .start()
        .unwrap()
}

fn all(cluster: &EmbeddedCluster, topic: &str) -> [Vec<StoredRecord>; 2] {
    [0, 1].map(|partition| cluster.records(topic, partition).unwrap())
}

#[test]
fn a_format_shows_each_field_and_prints_a_records_own_signs_as_they_are() {
    let cluster = start();
    let first = SeedRecord::new().key("k").value("100%s\\n").header("a", "1").header("b", "");
    cluster.seed("t", [first, SeedRecord::new()].map(|record| record.partition(1).timestamp(77))).unwrap();
    let printed = text(&cluster, r"consume -t t -e -f %t/%p/%o/%T/%k/%K/%s/%S/%h/%%\t\x41\n");
    assert_eq!(printed, "t/1/0/77/k/1/100%s\\n/7/a=1,b=/%\tA\nt/1/1/77//-1//-1//%\tA\n");
    assert_eq!(run(&cluster, "consume -t t -e -f %R", b""), b"\0\0\0\x07\xff\xff\xff\xff");
    assert_eq!(text(&cluster, "consume -t t -e -Z -K : -D ;"), "k:100%s\\n;NULL:NULL;");
    for flags in ["-f %x", "-f 100%", "-f %s -J"] {
        assert_eq!(
            attempt(&cluster, &format!("consume -t t -e {flags}"), b"").status.code(),
            Some(2),
            "{flags}"
        );
    }
}

#[test]
fn a_pipe_of_json_copies_a_topic_whole() {
    let cluster = start();
    let producer = Producer::connect(Config::new(cluster.bootstrap_servers())).unwrap();
    let every_byte = Vec::from_iter(0..=255);
    let text_headers = [Header::new("a", "é"), Header::null("a"), Header::new("", "")];
    let binary_headers = [Header::raw(b"\xff", Some(b"text")), Header::new("b", &every_byte)];
    let record = || Record::new("t").partition(1);
    for record in [
        record().key("k").value("\"\\\n\u{7f}\u{2028}😀").headers(&text_headers).timestamp(5),
        record().key(&every_byte).value(&every_byte).headers(&binary_headers),
        record().key("").value(""),
        record(),
        record().partition(0).key("k").value("aGk="),
    ] {
        producer.send(record).unwrap();
    }
    producer.close(PATIENCE).unwrap();

    let first = text(&cluster, "consume -t t -p 1 -c 1 --json");
    let expected = r#"{"topic":"t","partition":1,"offset":0,"tstype":"create","ts":5,"broker":1,"headers":["a","é","a",null,"",""],"key":"k","payload":"\"\\\n\u007f\u2028😀"}"#;
    assert_eq!(first.trim_end(), expected);

    let json = text(&cluster, "consume -t t -e -J");
    run(&cluster, "produce -t copy -J", json.as_bytes());
    assert_eq!(all(&cluster, "copy"), all(&cluster, "t"));

    // As an editor on Windows would save it.
    let saved = format!("\u{feff}{}\r\n", json.replace('\n', "\r\n"));
    let refused = attempt(&cluster, "produce -t small -J", saved.as_bytes());
    assert!(
        String::from_utf8_lossy(&refused.stderr)
            .contains("has no partition 1; grow it, or let the keys choose")
    );
    let refused = attempt(&cluster, "produce -t new -J --timeout 1", saved.as_bytes());
    assert!(String::from_utf8_lossy(&refused.stderr).contains("needs `kmeta topics create"));
    assert!(cluster.records("new", 0).is_err());
    let before = cluster.records("small", 0).unwrap().len();
    run(&cluster, "produce -t small -J -p -1", saved.as_bytes());
    assert_eq!(cluster.records("small", 0).unwrap().len(), before + 5);
}

#[test]
fn a_line_that_is_no_record_fails_alone_and_aborts_a_transaction() {
    let cluster = start();
    let input = br#"{"payload":"one"}
{"value":"misspelt"}
{"payload":{"nested":1}}
{"payload":"!","payload_encoding":"base64"}
{"payload":"x","payload_encoding":"rot13"}
{"payload":"x","headers":["odd"]}
plain
{"payload":null}"#;
    let output = attempt(&cluster, "produce -t small -J", input);
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!((2..=7).all(|line| stderr.contains(&format!("kmeta: line {line}: "))), "{stderr}");
    assert!(
        stderr.contains("missing field `payload`") && stderr.ends_with("delivered 2 records; 6 failed\n"),
        "{stderr}"
    );
    assert_eq!(output.status.code(), Some(1));

    assert_eq!(
        attempt(&cluster, "produce -t copy -J -X transactional.id=copier", input).status.code(),
        Some(1)
    );
    assert_eq!([0, 1].map(|it| cluster.committed_records("copy", it).unwrap().len()), [0, 0]);
}

#[test]
fn a_delimiter_keeps_line_ends_within_records() {
    let cluster = start();
    run(&cluster, "produce -t small -D ab", b"1\r\n2aabbab\nend");
    assert_eq!(text(&cluster, "consume -t small -e -f [%s]"), "[1\r\n2a][b][\nend]");
    run(&cluster, r"produce -t copy -p 0 -D \r\n", b"1\n2\r\n3\r\n");
    assert_eq!(text(&cluster, "consume -t copy -e -f [%s]"), "[1\n2][3]");
    let wide = attempt(&cluster, "produce -t copy", b"\xff\xfea\0");
    assert!(String::from_utf8_lossy(&wide.stderr).contains("UTF-16"));
}

#[test]
fn several_topics_are_read_alone_or_in_a_group() {
    let cluster = start();
    for topic in ["t", "small"] {
        cluster.seed(topic, ["old", "new"].map(|value| SeedRecord::new().value(value).partition(0))).unwrap();
    }
    for flags in ["-o -1", "-G g -o 1"] {
        let printed = text(&cluster, &format!(r"consume -t t -t small -t t -e {flags} -f %t:%s\n"));
        let mut lines = Vec::from_iter(printed.lines());
        lines.sort_unstable();
        assert_eq!(lines, ["small:new", "t:new"], "{flags}");
    }
    assert_eq!(cluster.group_offsets("g").unwrap().values().sum::<i64>(), 4);
}

#[test]
fn quiet_hides_warnings_and_not_errors() {
    let cluster = start();
    let stderr = |args: &str| String::from_utf8(attempt(&cluster, args, b"").stderr).unwrap();
    assert!(stderr("consume -t t -e -X no.such.key=1").contains("warning"));
    assert_eq!(
        stderr("consume -t t -e -X no.such.key=1 -q") + &stderr("produce -t t -X no.such.key=1 -q"),
        ""
    );
    assert!(stderr("consume -t missing -e -q --timeout 0.2").contains("UNKNOWN_TOPIC_OR_PARTITION"));
}

#[test]
fn with_an_end_to_reach_it_fails_once_no_broker_is_left_and_not_while_one_only_holds_its_fetch() {
    for flags in ["", " -G g"] {
        let cluster = start();
        cluster.inject(Fault::delay_request(Api::Fetch, PATIENCE));
        let mut child = command(&cluster, &format!("consume -t t -e --timeout 2{flags}")).spawn().unwrap();
        let mut refreshes = 0;
        eventually("the timeout has passed in all", || {
            refreshes +=
                cluster.take_requests().iter().filter(|request| request.api() == Api::Metadata).count();
            refreshes > 7
        });
        assert!(child.try_wait().unwrap().is_none());
        cluster.kill_broker(1).unwrap();
        eventually("it ends", || child.try_wait().unwrap().is_some());
        let output = child.wait_with_output().unwrap();
        assert!(
            String::from_utf8_lossy(&output.stderr).contains("no broker has answered for 2s"),
            "{output:?}"
        );
        assert_eq!(output.status.code(), Some(1));
    }
}
