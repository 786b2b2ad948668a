//! Python's two clients, on the embedded cluster's transactions, logins and admin requests.

use kmeta::embedded::EmbeddedCluster;

use crate::mocks::program;
use crate::support::process::run;

fn run_script(script: &str, cluster: &EmbeddedCluster) -> String {
    let script = format!("{}/tests/other_brokers/{script}", env!("CARGO_MANIFEST_DIR"));
    run(program("KMETA_CONFLUENT_PYTHON").args([script, cluster.bootstrap_servers()]), "")
}

fn with_a_user() -> EmbeddedCluster {
    let cluster = EmbeddedCluster::builder().user("bob", "hunter2").topic("t", 1, 1).start().unwrap();
    cluster.seed("t", [("k", "first"), ("k", "second")]).unwrap();
    cluster
}

#[test]
#[ignore = "needs confluent-kafka: .ci/run other_brokers"]
fn confluent_kafka_logs_in_and_administers_records_settings_groups_and_acls() {
    let printed = run_script("administer_confluent.py", &with_a_user());
    assert_eq!(
        printed,
        "start 1\nretention 1234567\nbroker 2\nread second\ngroups 0\nvisible False\ndeleted 1\n"
    );
}

#[test]
#[ignore = "needs kafka-python: .ci/run other_brokers"]
fn kafka_python_logs_in_and_administers_records_log_dirs_and_replicas() {
    let cluster = with_a_user();
    let printed = run_script("administer_kafka_python.py", &cluster);
    assert_eq!(printed, "start 1\nlog dirs 3\nrefused None\nmoving 0\npartitions 1\n");
    assert_eq!(cluster.leader_id("t", 0).unwrap(), Some(3.into()));
}

fn transact(script: &str) {
    for level in [1, 2] {
        let cluster = EmbeddedCluster::builder().transaction_version(level).topic("t", 1, 3).start().unwrap();
        let printed = run_script(script, &cluster);
        assert_eq!(printed, "offset 1\nfenced\ncommitted with-offsets successor\n");
        assert_eq!(
            (cluster.records("t", 0).unwrap().len(), cluster.committed_records("t", 0).unwrap().len()),
            (5, 3)
        );
    }
}

#[test]
#[ignore = "needs confluent-kafka: .ci/run other_brokers"]
fn confluent_kafka_commits_aborts_sends_offsets_and_is_fenced() {
    transact("transact_confluent.py");
}

#[test]
#[ignore = "needs kafka-python: .ci/run other_brokers"]
fn kafka_python_commits_aborts_sends_offsets_and_is_fenced() {
    transact("transact_kafka_python.py");
}
