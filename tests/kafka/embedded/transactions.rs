//! Kafka's clients and tools on the embedded cluster's transactions.

use std::path::Path;
use std::process::Command;

use kmeta::embedded::{Api, EmbeddedCluster};
use kmeta::{Config, GroupOffsets, Record, TransactionalProducer};
use tempfile::TempDir;

use super::segments::{DUMP, files};
use crate::java::{java_command, run_tool};
use crate::support::fake_broker::PATIENCE;
use crate::support::process::run;

const TRANSACTIONS: &str = "org.apache.kafka.tools.TransactionsCommand";

#[test]
#[ignore = "needs Java and Kafka's jars"]
fn java_commits_aborts_sends_offsets_and_is_fenced_under_both_protocols() {
    for (level, end_version) in [(1, 4), (2, 5)] {
        let cluster = EmbeddedCluster::builder().transaction_version(level).topic("t", 1, 3).start().unwrap();
        let printed = run(&mut java_command("Transact", &[&cluster.bootstrap_servers()]), "");
        assert_eq!(printed, "offset 1\nfenced\ncommitted with-offsets successor\n");
        assert_eq!(
            (cluster.records("t", 0).unwrap().len(), cluster.committed_records("t", 0).unwrap().len()),
            (5, 3)
        );
        let ends = Vec::from_iter(cluster.take_requests().into_iter().filter(|it| it.api() == Api::EndTxn));
        assert!(ends.len() >= 5 && ends.iter().all(|it| it.version() == end_version), "{ends:?}");
    }
}

#[test]
#[ignore = "needs kcat"]
fn kcat_sends_its_input_as_one_transaction() {
    let cluster = EmbeddedCluster::builder().topic("t", 1, 3).start().unwrap();
    let kcat = |args: &str, stdin| {
        run(Command::new("kcat").args(["-b", &cluster.bootstrap_servers()]).args(args.split(' ')), stdin)
    };
    kcat("-P -t t -X transactional.id=x", "a\nb\n");
    assert_eq!((&*kcat("-C -t t -e", ""), cluster.committed_records("t", 0).unwrap().len()), ("a\nb\n", 2));
}

/// Of all the partitions of a topic that have files.
fn dump(data: &Path, topic: &str, extension: &str, option: &str) -> String {
    let folders = std::fs::read_dir(data.join("logs")).unwrap().map(|entry| entry.unwrap().path());
    let folders =
        folders.filter(|path| path.file_name().unwrap().to_str().unwrap().starts_with(&format!("{topic}-")));
    let paths = folders.flat_map(|folder| files(&folder, extension)).map(|path| path.display().to_string());
    run_tool(DUMP, &[option, "--files", &Vec::from_iter(paths).join(",")])
}

#[track_caller]
fn assert_in_order(printed: &str, parts: &[&str]) {
    parts.iter().fold(printed, |rest, part| {
        rest.split_once(part).unwrap_or_else(|| panic!("no {part:?} in {printed}")).1
    });
}

#[test]
#[ignore = "needs Java and Kafka's jars"]
fn kafkas_tools_describe_the_transactions_and_read_their_files() {
    let data = TempDir::new().unwrap();
    let cluster = EmbeddedCluster::builder().data_dir(data.path()).topic("t", 1, 3).start().unwrap();
    let servers = cluster.bootstrap_servers();
    let mut producer =
        TransactionalProducer::connect(Config::new(&servers).transactional_id("payments")).unwrap();
    let mut open = || {
        let transaction = producer.begin(PATIENCE).unwrap();
        transaction.send(Record::new("t").value("v")).unwrap();
        transaction.send_offsets(GroupOffsets::new("g").offset(("t", 0), 77)).unwrap();
        transaction.flush(PATIENCE).unwrap();
        transaction
    };
    open().commit().wait(PATIENCE).unwrap();
    open().abort().wait(PATIENCE).unwrap();
    let still_open = open();

    let tool = |args: &str| {
        run_tool(
            TRANSACTIONS,
            &[&["--bootstrap-server", &servers][..], &Vec::from_iter(args.split(' '))].concat(),
        )
    };
    assert_in_order(&tool("list"), &["TransactionalId", "payments", "Ongoing"]);
    assert_in_order(
        &tool("describe --transactional-id payments"),
        &["payments", "\t0", "\t2", "Ongoing", "60000", "t-0"],
    );
    let producers = tool("describe-producers --topic t --partition 0");
    let fields = Vec::from_iter(producers.lines().last().unwrap().split_whitespace());
    assert!(matches!(fields[..], ["0", "2", "0", "0", _, "4"]), "{producers}");
    assert_eq!(tool("find-hanging --topic t --max-transaction-timeout 0").lines().count(), 1);
    tool("forceTerminateTransaction --transactionalId payments");
    assert!(still_open.commit().wait(PATIENCE).is_err());
    drop(cluster);

    let log = dump(data.path(), "t", "log", "--deep-iteration");
    assert_in_order(
        &log,
        &["endTxnMarker: COMMIT coordinatorEpoch: 0", "endTxnMarker: ABORT", "endTxnMarker: ABORT"],
    );
    assert!(!log.contains("isvalid: false") && log.matches("isTransactional: true").count() == 6, "{log}");
    let aborted =
        ["producerId: 0 firstOffset: 2 lastOffset: 3 lastStableOffset: 4", "firstOffset: 4 lastOffset: 5"];
    assert_in_order(&dump(data.path(), "t", "txnindex", "--print-data-log"), &aborted);
    let states = dump(data.path(), "__transaction_state", "log", "--transaction-log-decoder");
    let statuses =
        ["Empty", "Ongoing", "PrepareCommit", "CompleteCommit", "Ongoing", "PrepareAbort", "CompleteAbort"];
    assert_in_order(&states, &statuses);
    assert_in_order(&states, &["\"transactionalId\":\"payments\"", "{\"topic\":\"t\",\"partitionIds\":[0]}"]);
    let offsets = dump(data.path(), "__consumer_offsets", "log", "--offsets-decoder");
    assert_in_order(&offsets, &["isTransactional: true", "\"offset\":77", "endTxnMarker: COMMIT"]);
}
