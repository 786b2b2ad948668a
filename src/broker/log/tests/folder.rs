//! The folder of all logs: names, shutdowns and deletion.

use super::*;
use crate::broker_side::log::Logs;
use crate::cluster::{Label, Partitions, TopicHead};
use crate::{Topic, TopicId};

const SMALL: LogSettings = LogSettings { segment_bytes: 200, ..SETTINGS };
const POINTS: &str = "recovery-point-offset-checkpoint";

fn topic(name: &str, id: u8) -> Topic {
    let head = TopicHead { id: TopicId::from_bytes([id; 16]), ..TopicHead::default() };
    Topic::new(Label::new(name, 0), Default::default(), head, Partitions::empty())
}

fn open(folder: &TempDir) -> Logs {
    Logs::open(folder.path().to_owned(), |_| SMALL).unwrap()
}

fn fill(logs: &Logs, topic: &Topic, batches: usize) {
    for _ in 0..batches {
        logs.with(topic, 3, |log| log.append(validate(&sized(100, 1), &SMALL, NOW)?, topic.id(), 0, &SMALL))
            .unwrap();
    }
}

fn offsets(logs: &Logs, topic: &Topic) -> Result<(i64, i64), ErrorCode> {
    logs.with(topic, 3, |log| Ok((log.start_offset(), log.end_offset()))).map_err(|error| error.code)
}

fn corrupt(folder: &TempDir, base: i64) {
    edit_file(&folder.path().join(format!("t-3/{base:020}.log")), |bytes| bytes[90] ^= 1);
}

#[test]
fn files_are_named_as_kafka_names_them() {
    let (folder, topic) = (tempfile::tempdir().unwrap(), topic("my-topic-1", 0xff));
    let logs = open(&folder);
    assert_eq!((offsets(&logs, &topic), names(folder.path()).len()), (Ok((0, 0)), 0));
    fill(&logs, &topic, 3);
    logs.close().unwrap();

    assert_eq!(
        names(folder.path()),
        [".kafka_cleanshutdown", "log-start-offset-checkpoint", "my-topic-1-3", POINTS]
    );
    let expected = [
        "00000000000000000000.index",
        "00000000000000000000.log",
        "00000000000000000000.timeindex",
        "00000000000000000004.index",
        "00000000000000000004.log",
        "00000000000000000004.timeindex",
        "leader-epoch-checkpoint",
        "partition.metadata",
    ];
    assert_eq!(names(&folder.path().join("my-topic-1-3")), expected);
    let text = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    assert_eq!(text("my-topic-1-3/partition.metadata"), "version: 0\ntopic_id: _____________________w");
    assert_eq!(text(POINTS), "0\n1\nmy-topic-1 3 6\n");
    assert_eq!(offsets(&open(&folder), &topic), Ok((0, 6)));
}

#[test]
fn a_clean_shutdown_is_trusted_once_and_the_recovery_point_after_that() {
    let (folder, topic) = (tempfile::tempdir().unwrap(), topic("t", 1));
    let logs = open(&folder);
    fill(&logs, &topic, 4);
    logs.close().unwrap();
    corrupt(&folder, 0);
    corrupt(&folder, 4);
    assert_eq!(offsets(&open(&folder), &topic), Ok((0, 8)));
    let logs = open(&folder);
    assert_eq!(offsets(&logs, &topic), Ok((0, 4)));

    // The point fell with the cut, so what is written in its place is verified.
    fill(&logs, &topic, 3);
    corrupt(&folder, 4);
    assert_eq!(offsets(&open(&folder), &topic), Ok((0, 4)));
}

#[test]
fn a_log_without_a_recovery_point_is_verified_whole() {
    for points in ["0\n0\n", "0\n2\nt 3 8\n", "0\n1\nt 3 8", "0\n1\nt 3 x\n"] {
        let (folder, topic) = (tempfile::tempdir().unwrap(), topic("t", 1));
        let logs = open(&folder);
        fill(&logs, &topic, 4);
        logs.close().unwrap();
        corrupt(&folder, 0);
        fs::write(folder.path().join(POINTS), points).unwrap();
        assert_eq!(offsets(&open(&folder), &topic), Ok((0, 0)), "{points:?}");
    }
}

#[test]
fn a_deleted_topic_leaves_nothing_to_its_successor() {
    let (folder, old, new) = (tempfile::tempdir().unwrap(), topic("t", 1), topic("t", 2));
    let logs = open(&folder);
    fill(&logs, &old, 4);
    logs.close().unwrap();
    let logs = open(&folder);
    logs.delete_topic("t", old.id()).unwrap();
    assert_eq!(names(folder.path()), ["log-start-offset-checkpoint", POINTS]);
    fill(&logs, &new, 3);
    assert_eq!(
        (offsets(&logs, &old), offsets(&logs, &new)),
        (Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION), Ok((0, 6)))
    );
    corrupt(&folder, 0);
    assert_eq!(offsets(&open(&folder), &new), Ok((0, 0)));
}

#[test]
fn each_topic_has_its_own_retention() {
    let (folder, brief, lasting) = (tempfile::tempdir().unwrap(), topic("brief", 1), topic("lasting", 2));
    let logs = open(&folder);
    fill(&logs, &brief, 3);
    fill(&logs, &lasting, 3);
    logs.apply_retention(|name| LogSettings { retention_ms: (name == "brief").then_some(1), ..SMALL }, NOW);
    assert_eq!((offsets(&logs, &brief), offsets(&logs, &lasting)), (Ok((6, 6)), Ok((0, 6))));
}
