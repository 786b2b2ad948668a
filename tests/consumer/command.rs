//! `kmeta consume`.

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};
use std::thread;

use bytes::Bytes;
use kmeta::Rebalance;

use crate::rig::*;
use crate::support::process::{Running, run};

const COOPERATIVE: &str = "partition.assignment.strategy=cooperative-sticky";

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

/// Each line that is read makes the topic grow by more than one, and the backlog is many pipefuls and fetches.
#[test]
fn it_reaches_the_end_though_records_come_faster_than_its_reader_takes_them() {
    const BACKLOG: usize = 400;
    for (partitions, flags) in [(1, ""), (1, " -G g"), (20, ""), (20, " -G g -X prefetch.max.bytes=50000")] {
        let rig = Rig::new(2, partitions as i32);
        let mut written = vec![0; partitions];
        let mut write_five = |turn: usize| {
            let partition = turn % partitions;
            let offsets = written[partition]..written[partition] + 5;
            written[partition] = offsets.end;
            rig.append(
                partition as i32,
                &Batch::of(offsets.map(|offset| format!("{partition} {offset:01000}"))),
            );
        };
        (0..BACKLOG / 5).for_each(&mut write_five);

        let mut command = command(&rig, &format!("-t t -e -X max.partition.fetch.bytes=6000{flags}"));
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut printed = vec![0; partitions];
        // A closed pipe ends it too.
        let lines = BufReader::new(child.stdout.take().unwrap()).lines().take(10 * BACKLOG);
        for (count, line) in lines.enumerate() {
            let line = line.unwrap();
            let (partition, offset) = line.split_once(' ').unwrap();
            let partition: usize = partition.parse().unwrap();
            assert_eq!(offset.parse(), Ok(printed[partition]));
            printed[partition] += 1;
            if count % 2 == 0 {
                write_five(count / 2);
            }
        }
        assert!(child.wait().unwrap().success());
        assert!(printed.iter().sum::<usize>() < 10 * BACKLOG, "{partitions}{flags}: it never ended");
        for (partition, printed) in (0..).zip(printed) {
            assert!(printed >= BACKLOG / partitions, "{partitions}{flags}: only {printed} of {partition}");
            if !flags.is_empty() {
                assert_eq!(rig.committed(partition), printed as i64);
            }
        }
    }
}

#[test]
fn a_start_past_the_end_or_counted_from_it_goes_on_with_new_records() {
    for (offset, first) in [("-1", Some("2")), ("100", None)] {
        let rig = Rig::filled(3);
        let running = Running::start(&mut command(&rig, &format!("-t t -o {offset}")));
        let mut lookups = 0;
        eventually("it fetches after it has looked up both ends", || {
            rig.take_requests().iter().any(|request| {
                lookups += usize::from(request.api() == Api::ListOffsets);
                lookups >= 2 && request.api() == Api::Fetch
            })
        });
        rig.write(0, 3..4);
        for expected in first.into_iter().chain(["3"]) {
            assert_eq!(running.next_line(), expected);
        }
    }
}

#[test]
fn a_partition_whose_start_is_not_found_yet_is_not_committed() {
    let rig = Rig::new(2, 2);
    let coordinator = rig.coordinator();
    let other = 3 - coordinator;
    for (partition, leader) in [(0, coordinator), (1, other)] {
        rig.move_leader("t", partition, leader).unwrap();
        rig.write(partition, 0..3);
    }
    // Until the broker refuses offset 100, that is the position.
    rig.inject(Fault::delay_request(Api::Fetch, HOUR).broker(other));
    rig.write(0, 3..102);
    assert_eq!(consume(&rig, "-t t -G g -o 100 -c 1"), "100\n");
    assert_eq!([rig.committed(0), rig.committed(1)], [101, -1]);
}

#[test]
fn a_warning_about_the_settings_comes_once() {
    let rig = Rig::filled(1);
    let output = command(&rig, "-t t -e -X no.such=1").output().unwrap();
    assert_eq!(String::from_utf8(output.stderr).unwrap(), "kmeta: warning: unknown setting \"no.such\"\n");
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

#[test]
fn it_commits_its_lines_even_with_the_settings_of_a_program_that_stores_offsets() {
    let rig = Rig::filled(3);
    assert_eq!(consume(&rig, "-t t -e -G g -X enable.auto.offset.store=false"), "0\n1\n2\n");
    assert_eq!(rig.committed(0), 3);
}

/// In a cooperative rebalance a newcomer's first share is empty.
#[test]
fn with_an_end_it_waits_for_the_partitions_that_another_member_is_giving_up() {
    let rig = Rig::new(1, 2);
    let mut holder = rig.consumer(rig.grouped().properties(COOPERATIVE).unwrap());
    holder.on_rebalance(|consumer, rebalance| match rebalance {
        Rebalance::Assigned { partitions, .. } => {
            partitions.iter().for_each(|key| consumer.pause(key.clone()).unwrap())
        }
        _ => thread::sleep(ms(500)),
    });
    holder.subscribe(["t"]).unwrap();
    share(&mut [&mut holder], 2);
    (0..2).for_each(|partition| rig.write(partition, 0..2));

    let args = format!("-t t -e -G g -X heartbeat.interval.ms=20 -X {COOPERATIVE}");
    thread::scope(|scope| {
        let newcomer = scope.spawn(|| consume(&rig, &args));
        idle_until(&mut holder, "the command ends", |_| newcomer.is_finished());
        assert_eq!(newcomer.join().unwrap(), "0\n1\n");
    });
}

#[test]
fn with_an_end_it_exits_if_the_group_has_no_partition_for_it() {
    let rig = Rig::new(1, 1);
    let mut holder = rig.member(rig.grouped().properties(COOPERATIVE).unwrap()).0;
    share(&mut [&mut holder], 1);

    thread::scope(|scope| {
        let spare = scope.spawn(|| consume(&rig, &format!("-t t -e -G g --timeout 3 -X {COOPERATIVE}")));
        idle_until(&mut holder, "the command ends", |_| spare.is_finished());
        assert_eq!(spare.join().unwrap(), "");
    });
}

#[test]
fn the_manuals_first_commands_work() {
    let page = include_str!("../../docs/command-line.md");
    let commands = page.split("```sh").nth(1).unwrap().split("```").next().unwrap();
    let rig = Rig::new(3, 1);
    let commands = commands.replace("localhost:9092", &rig.bootstrap_servers()).replace("kmeta ", "\"$0\" ");
    let printed = run(Command::new("sh").args(["-ec", &commands, env!("CARGO_BIN_EXE_kmeta")]), "");
    assert!(
        printed.contains("customer-42 wants two apples\n") && printed.contains("6 partitions"),
        "{printed}"
    );
}
