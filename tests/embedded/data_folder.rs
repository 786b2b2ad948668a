//! What a data folder keeps, and which folders are refused.

use std::fs;
use std::io::Write;
use std::path::Path;

use kmeta::Error;
use tempfile::tempdir;

use crate::requests::*;

pub fn open(folder: &Path) -> Result<EmbeddedCluster, Error> {
    EmbeddedCluster::builder().data_dir(folder).topic("t", 1, 3).start()
}

fn assert_refused(folder: &Path, words: &str) {
    let error = open(folder).unwrap_err();
    assert!(error.kind() == ErrorKind::Storage && error.to_string().contains(words), "{error}");
}

fn append_to_journal(folder: &Path, bytes: &str) {
    let journal = fs::OpenOptions::new().append(true).open(folder.join("metadata.journal"));
    journal.unwrap().write_all(bytes.as_bytes()).unwrap();
}

#[test]
fn everything_survives_a_clean_stop() {
    let parent = tempdir().unwrap();
    let folder = parent.path().join("not/there/yet");
    let cluster = open(&folder).unwrap();
    assert_eq!(fs::read_to_string(folder.join("kmeta.format")).unwrap(), "2\n");
    cluster.grow_topic("t", 2).unwrap();
    cluster.set_topic_config("t", "retention.bytes", "123456").unwrap();
    cluster.create_topic("gone", 1, 1).unwrap();
    cluster.delete_topic("gone").unwrap();
    cluster.move_leader("t", 0, 2).unwrap();
    let producer = at(&cluster, 1).call(&init_producer_id(), 4).producer_id.0;
    let batch = Batch::of(["a", "b"]).producer(producer, 0, 0);
    at(&cluster, 2).append(&batch);
    let identity = |cluster: &EmbeddedCluster| {
        let id = cluster.view().unwrap().cluster().id().unwrap().to_owned();
        (id, topic_id(cluster, "t"), replicas(cluster, "t"), leader(cluster), epoch(cluster), isr(cluster))
    };
    let before = identity(&cluster);
    drop(cluster);

    let cluster = open(&folder).unwrap();
    let mut client = at(&cluster, 2);
    assert_eq!((identity(&cluster), has_topic(&cluster, "gone")), (before, false));
    assert_eq!(client.config(TOPIC, "t", "retention.bytes").0, "123456");
    assert!(client.call(&init_producer_id(), 4).producer_id.0 > producer);
    assert_eq!([&batch, &Batch::of(["c"])].map(|batch| client.append(batch)), [(0, 0), (0, 2)]);
    assert_eq!(stored(&cluster), ["a", "b", "c"]);
}

#[test]
fn a_folder_opens_with_fewer_brokers_than_it_had() {
    let folder = tempdir().unwrap();
    let cluster = open(folder.path()).unwrap();
    cluster.move_leader("t", 0, 3).unwrap();
    at(&cluster, 3).append(&Batch::of(["a"]));
    drop(cluster);
    let cluster = EmbeddedCluster::builder().brokers(1).data_dir(folder.path()).start().unwrap();
    assert_eq!((at(&cluster, 1).append(&Batch::of(["b"])), isr(&cluster)), ((0, 1), vec![1]));
}

#[test]
fn a_foreign_folder_or_an_unknown_format_is_refused_untouched() {
    for (name, words) in [("notes.txt", "choose an empty folder"), ("kmeta.format", "data format \"3\"")] {
        let folder = tempdir().unwrap();
        let file = folder.path().join(name);
        fs::write(&file, "3\n").unwrap();
        assert_refused(folder.path(), words);
        assert_refused(&file, name);
        assert_eq!((fs::read_dir(&folder).unwrap().count(), &*fs::read_to_string(file).unwrap()), (1, "3\n"));
    }
}

#[test]
fn a_folder_of_format_1_is_marked_with_format_2() {
    let folder = tempdir().unwrap();
    let marker = folder.path().join("kmeta.format");
    at(&open(folder.path()).unwrap(), 1).append(&Batch::of(["a"]));
    fs::write(&marker, "1\r\n").unwrap();
    assert_eq!(stored(&open(folder.path()).unwrap()), ["a"]);
    assert_eq!(fs::read_to_string(marker).unwrap(), "2\n");
}

#[test]
fn a_folder_is_locked_while_its_cluster_runs() {
    let folder = tempdir().unwrap();
    let cluster = open(folder.path()).unwrap();
    assert_refused(folder.path(), "another cluster is using it");
    assert_eq!(at(&cluster, 1).append(&Batch::of(["a"])), (0, 0));
    drop(cluster);
    assert_eq!(stored(&open(folder.path()).unwrap()), ["a"]);
}

#[test]
fn a_torn_journal_line_is_cut_and_a_damaged_one_refused() {
    let folder = tempdir().unwrap();
    open(folder.path()).unwrap().create_topic("before", 1, 1).unwrap();
    append_to_journal(folder.path(), "[[\"/brokers/topics/torn\",0,");
    open(folder.path()).unwrap().create_topic("after", 1, 1).unwrap();
    let cluster = open(folder.path()).unwrap();
    assert_eq!(["before", "torn", "after"].map(|name| has_topic(&cluster, name)), [true, false, true]);
    drop(cluster);

    append_to_journal(folder.path(), "nonsense\n");
    assert_refused(folder.path(), "is damaged");
}
