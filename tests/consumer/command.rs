//! `kmeta consume`.

use std::io::Read;
use std::process::{Command, Stdio};

use bytes::Bytes;

use crate::rig::*;
use crate::support::process::{Running, run};

fn command(rig: &Rig, args: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kmeta"));
    command
        .args(["consume", "-b", &rig.bootstrap_servers(), "-X", "fetch.max.wait.ms=20"])
        .args(args.split(' '));
    command
}

fn consume(rig: &Rig, args: &str) -> String {
    run(&mut command(rig, args), "")
}

#[test]
fn it_prints_from_where_it_is_told_to_the_end_or_a_count() {
    let rig = Rig::new(1, 2);
    let now = Batch::of([""]).records[0].timestamp;
    rig.append(0, &Batch::of(["a", "b", "c"]).timestamps([now - 2, now - 1, now]));
    let from_time = format!("-e -o s@{now}");
    for (args, lines) in [
        ("-e", "a\nb\nc\n"),
        ("-c 2", "a\nb\n"),
        ("-e -p 0 -o 1", "b\nc\n"),
        ("-e -o end", ""),
        ("-e -p 1", ""),
        (&from_time, "c\n"),
    ] {
        assert_eq!(consume(&rig, &format!("-t t {args}")), lines, "{args}");
    }
}

#[test]
fn keys_come_before_their_separator() {
    let rig = Rig::new(1, 1);
    let mut batch = Batch::of(["a", "b"]);
    (batch.records[0].key, batch.records[1].value) = (Some(Bytes::from("k")), None);
    rig.append(0, &batch);
    assert_eq!(consume(&rig, r"-t t -e -K \t"), "k\ta\n\t\n");
}

#[test]
fn a_group_goes_on_after_what_was_printed() {
    let rig = Rig::filled(4);
    for (args, lines) in [("-c 1", "0\n"), ("-e", "1\n2\n3\n"), ("-e", ""), ("-e -o 3", "3\n")] {
        assert_eq!(consume(&rig, &format!("-t t -G g {args}")), lines, "{args}");
    }
    assert_eq!((rig.committed(0), &*rig.state()), (4, "Empty"));
}

#[test]
fn lines_come_as_they_are_written_and_are_committed_while_it_idles() {
    let rig = Rig::filled(1);
    let running = Running::start(&mut command(&rig, "-t t -G g"));
    assert_eq!(running.next_line(), "0");
    rig.write(0, 1..2);
    assert_eq!(running.next_line(), "1");
    eventually("they are committed", || {
        std::thread::sleep(ms(100));
        rig.committed(0) == 2
    });
}

#[test]
fn a_closed_pipe_ends_it_quietly_and_commits_no_lost_line() {
    for width in [10, 100_000] {
        let rig = Rig::new(1, 1);
        let mut command = command(&rig, "-t t -G g");
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        drop(child.stdout.take());
        // Another test's child may hold a copy of the pipe until it has started.
        eventually("it has joined", || rig.state() == "Stable");
        rig.append(0, &Batch::of([vec![b'x'; width]]));
        let mut stderr = String::new();
        child.stderr.take().unwrap().read_to_string(&mut stderr).unwrap();
        assert_eq!((child.wait().unwrap().code(), &*stderr), (Some(0), ""));
        assert_eq!((rig.committed(0) < 1, &*rig.state()), (true, "Empty"));
    }
}

#[test]
fn mistakes_and_refusals_end_it_with_their_cause() {
    let rig = Rig::filled(1);
    rig.inject(Fault::fail_request(Api::Fetch, ErrorCode::TOPIC_AUTHORIZATION_FAILED));
    for (args, words) in [
        ("-t nope --timeout 0.3", "nope"),
        ("-t t -o soon", "expected beginning"),
        ("-t t -G g -p 0", "--partition"),
        ("-t t", "TOPIC_AUTHORIZATION_FAILED"),
    ] {
        let output = command(&rig, args).output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success() && stderr.contains(words), "{args}: {stderr}");
    }
}
