//! The embedded cluster answers as Kafka does, but for what docs/embedded-cluster.md lists.

use kmeta::embedded::EmbeddedCluster;

use super::history::{self, MORTAL};
use crate::cluster::{Kafka, fresh_name};
use crate::support::process::kafka_script;

/// The step, Kafka's answer, and ours.
const DIFFERENCES: &[(&str, &str, &str)] = &[
    // KRaft against ZooKeeper mode.
    ("metadata: auto-creation", "error 3", "error 5"),
    ("dead: epoch where it was follower", "0", "1"),
    ("back: epoch where it was follower", "0", "1"),
    ("dead, sole replica: state where it was leader", "(5, -1, [], [3])", "(5, -1, [3], [3])"),
    ("create: more replicas than live brokers", "1 x 3", "error 38"),
    ("create: assigned to a dead broker", "1 x 2", "error 39"),
    ("expand: assigned to a dead broker", "ok", "error 39"),
    ("create: deleted with a dead replica", "1 x 1", "error 36"),
    ("create: 0 x 0", "error 38", "error 37"),
    ("validate: segments under 1 MiB", "error 40", "ok"),
    // Nothing is replicated.
    ("list offsets: too few in sync", "offset 1 in epoch 0", "offset 2 in epoch 1"),
    ("fetch: at a follower", "ok", "error 6"),
];

#[test]
#[ignore = "needs real Kafka: scripts/kafka/cluster start"]
fn one_history_gets_kafkas_answers_but_for_the_listed_differences() {
    let (prefix, cluster) = (fresh_name("history"), EmbeddedCluster::builder().start().unwrap());
    let (kill, revive) =
        (|| cluster.kill_broker(MORTAL).unwrap(), || cluster.restart_broker(MORTAL).unwrap());
    let ours = history::run(&cluster.bootstrap_servers(), &prefix, kill, revive);

    let kafka = Kafka::take();
    let revive = || drop(kafka_script(&["revive", &MORTAL.to_string()], ""));
    let theirs = history::run(&kafka.bootstrap, &prefix, || kafka.kill(MORTAL), revive);

    assert_eq!(theirs.len(), ours.len());
    let answers = theirs.iter().zip(&ours).map(|((step, theirs), (_, ours))| (&**step, &**theirs, &**ours));
    // Shown if the test fails, or with --nocapture.
    answers.clone().for_each(|(step, theirs, ours)| println!("{step} | {theirs} | {ours}"));
    let found: Vec<_> = answers.filter(|(_, theirs, ours)| theirs != ours).collect();
    let unlisted: Vec<_> = found.iter().filter(|it| !DIFFERENCES.contains(it)).collect();
    let absent: Vec<_> = DIFFERENCES.iter().filter(|it| !found.contains(it)).collect();
    assert!(
        unlisted.is_empty() && absent.is_empty(),
        "unlisted: {unlisted:?}\nlisted but absent: {absent:?}"
    );
}
