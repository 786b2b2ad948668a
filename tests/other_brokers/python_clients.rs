//! Python's two clients, on the embedded cluster's transactions.

use kmeta::embedded::EmbeddedCluster;

use crate::mocks::program;
use crate::support::process::run;

fn transact(script: &str) {
    for level in [1, 2] {
        let cluster = EmbeddedCluster::builder().transaction_version(level).topic("t", 1, 3).start().unwrap();
        let script = format!("{}/tests/other_brokers/{script}", env!("CARGO_MANIFEST_DIR"));
        let printed = run(program("KMETA_CONFLUENT_PYTHON").args([script, cluster.bootstrap_servers()]), "");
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
