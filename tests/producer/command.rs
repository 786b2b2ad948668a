//! `kmeta produce`.

use std::io::Write;
use std::process::{Command, Stdio};

use kmeta::embedded::{Api, Fault};
use kmeta::{Compression, ErrorCode};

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
        ("-t t -X transactional.id=x", "transactional.id"),
        ("-t t", "CLUSTER_AUTHORIZATION_FAILED"),
    ] {
        let (code, stderr) = produce(&rig, args, b"a\n");
        assert!(code != 0 && stderr.contains(words), "{args}: {code} {stderr}");
    }
    assert_eq!(produce(&rig, "-t t", b""), (0, String::new()));
}
