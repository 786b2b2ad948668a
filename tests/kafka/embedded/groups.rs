//! Kafka's consumers and tools use the embedded cluster's group coordinator.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::{env, fs};

use kmeta::embedded::EmbeddedCluster;
use serde_json::Value;
use tempfile::TempDir;

use super::segments::{DUMP, files};
use crate::java::run_tool;
use crate::members::{Numbers, PARTITIONS, Printed, Process, await_commits, group_tool};
use crate::support::fake_broker::eventually;

/// The key and value of each record in `__consumer_offsets`, as Kafka decodes them.
fn decoded_records(data: &Path) -> Vec<(Value, Value)> {
    let folders = fs::read_dir(data.join("logs")).unwrap().map(Result::unwrap);
    let logs: Vec<_> = folders
        .filter(|folder| folder.file_name().to_string_lossy().starts_with("__consumer_offsets-"))
        .flat_map(|folder| files(&folder.path(), "log"))
        .map(|path| path.display().to_string())
        .collect();
    let printed = run_tool(DUMP, &["--offsets-decoder", "--files", &logs.join(",")]);
    let decode = |line: &str| {
        let (key, value) = line.split_once(" key: ")?.1.split_once(" payload: ")?;
        let data = |json| serde_json::from_str::<Value>(json).ok().map(|it| it["data"].clone());
        data(key).zip(data(value))
    };
    let records = printed.lines().filter(|line| line.starts_with("| offset: "));
    records.map(|line| decode(line).unwrap_or_else(|| panic!("{line}"))).collect()
}

#[test]
#[ignore = "needs kcat, Java and Kafka's jars"]
fn java_and_kcat_share_a_group_and_resume_after_restarts() {
    // Among the ports that are kept for Kafka, so that nothing takes them during a restart.
    let port = env::var("KMETA_KAFKA_PORT").map_or(19091, |port| port.parse().unwrap()) + 10;
    let data = TempDir::new().unwrap();
    let builder = EmbeddedCluster::builder().port(port).data_dir(data.path());
    let start = || builder.clone().topic("t", PARTITIONS as i32, 3).start().unwrap();
    let restart = |cluster: EmbeddedCluster| {
        drop(cluster);
        start()
    };
    let cluster = start();
    let bootstrap = cluster.bootstrap_servers();
    let (java, mut numbers) = (Process::java(&bootstrap, "g", "t"), Numbers::new(&bootstrap, "t"));

    java.join();
    numbers.write(10);
    numbers.await_read("Java reads alone", &[&java.printed]);
    let mut kcat = Process::kcat(&bootstrap, "g", "t");
    numbers.write_until_shared("Java gives kcat a share", &[&java.printed, &kcat.printed]);
    let owners = await_commits(&bootstrap, "g", numbers.end());
    assert_eq!(owners, ["java", "java", "java", "kcat", "kcat", "kcat"]);
    assert_eq!(group_tool(&bootstrap, &["--list"]), "g");
    let state = group_tool(&bootstrap, &["--describe", "--group", "g", "--state"]);
    assert!(Vec::from_iter(state.split_whitespace()).ends_with(&["range", "Stable", "2"]), "{state}");

    let cluster = restart(cluster);
    numbers.write_until_shared("both outlive the cluster", &[&java.printed, &kcat.printed]);
    java.leave();
    numbers.write_until_shared("kcat takes over", &[&kcat.printed]);
    numbers.await_read("the group reads every record", &[&java.printed, &kcat.printed]);
    await_commits(&bootstrap, "g", numbers.end());
    kcat.stop();

    // With no member to commit again, the offsets can only come from the data folder.
    let mut assert_resumes = |member: &Printed| {
        let unread = numbers.write(10);
        eventually("the new member reads", || member.numbers().len() >= unread.len());
        await_commits(&bootstrap, "g", numbers.end());
        assert_eq!(member.numbers(), Vec::from_iter(unread));
    };
    let cluster = restart(cluster);
    java.join();
    assert_resumes(&java.printed);
    java.leave();
    let cluster = restart(cluster);
    let mut kcat = Process::kcat(&bootstrap, "g", "t");
    assert_resumes(&kcat.printed);
    kcat.stop();
    drop(cluster);

    let (mut offsets, mut memberships) = (BTreeMap::new(), BTreeSet::new());
    for (key, value) in decoded_records(data.path()) {
        assert_eq!(key["group"], "g");
        if let Some(partition) = key["partition"].as_u64() {
            assert_eq!(key["topic"], "t");
            offsets.insert(partition as usize, value["offset"].as_u64().unwrap() as usize);
        } else {
            assert_eq!(value["protocolType"], "consumer");
            let members = value["members"].as_array().unwrap().iter();
            memberships
                .insert(BTreeSet::from_iter(members.map(|it| it["clientId"].as_str().unwrap().to_owned())));
        }
    }
    assert_eq!(offsets, (0..PARTITIONS).map(|partition| (partition, numbers.end())).collect());
    assert!(memberships.contains(&["java", "kcat"].map(String::from).into()), "{memberships:?}");
}
