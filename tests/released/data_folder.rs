//! A data folder that a release wrote.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::{TempDir, tempdir};

use crate::cluster::Cluster;
use crate::contents::{self, all_topics, name_of, offset_at};
use crate::release::{Facts, Release, todays_binary};
use crate::requests::*;
use crate::support::process::run;

#[test]
fn a_released_folder_opens_whole_and_again_after_a_kill() {
    for release in Release::all() {
        let folder = copy_of(&release);
        for _ in 0..2 {
            let cluster = Cluster::start(todays_binary(), folder.path());
            release.assert_kept("data.txt", &contents::observe(&cluster));
        }
    }
}

#[test]
fn each_log_of_a_released_folder_goes_on_where_it_ended() {
    for release in Release::all() {
        let folder = copy_of(&release);
        let cluster = Cluster::start(todays_binary(), folder.path());
        let topics = all_topics(&cluster).topics;
        let topic = topics.iter().find(|topic| name_of(topic) == "orders").unwrap();
        for partition in &topic.partitions {
            let index = partition.partition_index;
            let mut leader = cluster.at(partition.leader_id.0);
            let end = offset_at(&mut leader, "orders", index, LATEST);
            assert!(end > 0, "orders/{index} is empty");
            let produced = leader.produce(&produce("orders", index, Batch::of(["new"]).encode()));
            assert_eq!((produced.error_code, produced.base_offset), (0, end));
        }
    }
}

/// Opening a folder writes to it.
fn copy_of(release: &Release) -> TempDir {
    let copy = tempdir().unwrap();
    copy_files(&release.folder().join("data"), copy.path());
    copy
}

fn copy_files(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap_or_else(|error| panic!("{from:?}: {error}")) {
        let entry = entry.unwrap();
        if entry.path().is_dir() {
            copy_files(&entry.path(), &to.join(entry.file_name()));
        } else {
            fs::write(to.join(entry.file_name()), fs::read(entry.path()).unwrap()).unwrap();
        }
    }
}

/// Has a release's binary fill a new folder, and gives what that binary then served from it.
pub fn write(binary: &Path, folder: &Path) -> Facts {
    let cluster = Cluster::start(binary, folder);
    create_topics(&cluster);
    let kmeta = |args: &str, stdin: &str| {
        run(Command::new(binary).args(args.split(' ')).args(["-b", &cluster.bootstrap_servers]), stdin)
    };
    for codec in ["none", "gzip", "snappy", "lz4", "zstd"] {
        // A value that shrinks, a null value and a null key.
        let lines = format!("{codec}-1:{}\n{codec}-2:\nkeyless\n", codec.repeat(12));
        kmeta(&format!("produce -t orders -p 0 -K : -Z -z {codec} -H codec={codec} -H empty="), &lines);
    }
    for line in ["a:1", "b:2", "c:3"] {
        kmeta("produce -t orders -p 1 -K :", line);
        kmeta("produce -t prices -K :", line);
    }
    kmeta("consume -t orders -G billing -e", "");
    kmeta("consume -t prices -G audit -c 2", "");
    let facts = contents::observe(&cluster);
    cluster.stop_cleanly();
    facts
}

fn create_topics(cluster: &Cluster) {
    let mut controller = cluster.at(all_topics(cluster).controller_id.0);
    let topics = [
        new_topic("orders", 2, 3),
        new_topic("prices", 1, 2),
        new_topic("unused", 1, 1),
        new_topic("deleted", 1, 1),
    ];
    assert!(controller.call(&create(topics), 7).topics.iter().all(|topic| topic.error_code == 0));
    assert_eq!(controller.call(&delete(&["deleted"]), 5).responses[0].error_code, 0);
    for (topic, key, value) in [
        // Or the records would expire a week after the release.
        ("orders", "retention.ms", "-1"),
        ("prices", "cleanup.policy", "compact"),
        // So that a few records make index entries, and several segments.
        ("orders", "index.interval.bytes", "1"),
        ("prices", "segment.ms", "1"),
        ("prices", "retention.ms", "-1"),
    ] {
        assert_eq!(controller.call(&alter_config(TOPIC, topic, 0, key, value), 1).responses[0].error_code, 0);
    }
}
