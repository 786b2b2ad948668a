//! The two kinds of cluster, and what they hold.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use kafka_protocol::messages::ListOffsetsRequest;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kmeta::embedded::EmbeddedCluster;

use crate::contenders::{KEY_COUNT, keys};
use crate::support::fake_broker::eventually;
use crate::support::process::run as output_of;
use crate::support::raw_client::{RawClient, topic_name};
use crate::who::Who;

pub const HERE: &str = env!("CARGO_MANIFEST_DIR");
const KAFKA_PORT: (&str, &str) = ("KMETA_KAFKA_PORT", "19191");

pub struct Topic {
    pub bootstrap: String,
    pub name: String,
    partitions: usize,
}

impl Topic {
    fn new(bootstrap: String, partitions: usize) -> Self {
        Self { bootstrap, name: format!("records-{partitions}"), partitions }
    }

    /// Every broker is asked about every partition, and only its leader answers.
    pub fn end_offsets(&self) -> Vec<i64> {
        let latest = |id| ListOffsetsPartition::default().with_partition_index(id).with_timestamp(-1);
        let topic = ListOffsetsTopic::default()
            .with_name(topic_name(&self.name))
            .with_partitions((0..self.partitions as i32).map(latest).collect());
        let request = ListOffsetsRequest::default().with_replica_id((-1).into()).with_topics(vec![topic]);
        let mut offsets = vec![-1; self.partitions];
        eventually("an end offset for each partition", || {
            for broker in self.bootstrap.split(',') {
                let response = RawClient::connect(broker).call(&request, 5);
                for answer in response.topics[0].partitions.iter().filter(|answer| answer.error_code == 0) {
                    offsets[answer.partition_index as usize] = answer.offset;
                }
            }
            !offsets.contains(&-1)
        });
        offsets
    }

    /// Each partition must have gained just the records that murmur2 gives it.
    pub fn check_growth(&self, before: &[i64], delivered: usize, who: Who) {
        assert!(delivered > 0, "{} delivered nothing", who.label());
        let mut expected = before.to_vec();
        for (index, key) in keys().iter().enumerate() {
            let partition = (krafka::producer::murmur2(key) & 0x7fff_ffff) as usize % self.partitions;
            expected[partition] +=
                (delivered / KEY_COUNT + usize::from(index < delivered % KEY_COUNT)) as i64;
        }
        assert_eq!(
            self.end_offsets(),
            expected,
            "the end offsets after {delivered} records of {}",
            who.label()
        );
    }
}

pub fn embedded(partitions: usize) -> (EmbeddedCluster, Topic) {
    // Small enough to bound the disk, and large enough that the brokers don't spend their time rolling.
    let segment_bytes = ((256 << 20) / partitions).max(1 << 20);
    let cluster = EmbeddedCluster::builder()
        .brokers(3)
        .set("log.segment.bytes", segment_bytes.to_string())
        .set("log.retention.bytes", "1")
        .set("log.retention.check.interval.ms", "500")
        .start()
        .unwrap();
    let topic = Topic::new(cluster.bootstrap_servers(), partitions);
    cluster.create_topic(&topic.name, partitions as i32, 3).unwrap();
    (cluster, topic)
}

pub fn kafka_script() -> Command {
    let mut command = Command::new(Path::new(HERE).join("../../../scripts/kafka/cluster"));
    command.env(KAFKA_PORT.0, KAFKA_PORT.1);
    command
}

/// Apache Kafka, until this is dropped or the process dies.
pub struct Kafka {
    /// Stops the cluster when its input ends, so also after Ctrl-C or a kill.
    keeper: Child,
    bootstrap: String,
}

impl Kafka {
    pub fn start() -> Self {
        let is_taken = kafka_script().arg("bootstrap").output().unwrap().status.success();
        assert!(!is_taken, "another cluster runs with {}={}", KAFKA_PORT.0, KAFKA_PORT.1);
        let keeper = Command::new("sh")
            .args(["-c", r#"read -r _; exec "$0" stop"#])
            .arg(kafka_script().get_program())
            .env(KAFKA_PORT.0, KAFKA_PORT.1)
            .stdin(Stdio::piped())
            .process_group(0)
            .spawn()
            .unwrap();
        let mut kafka = Self { keeper, bootstrap: String::new() };
        kafka.bootstrap = output_of(kafka_script().arg("start"), "").trim().to_owned();
        kafka
    }

    pub fn create_topic(&self, partitions: usize) -> Topic {
        let topic = Topic::new(self.bootstrap.clone(), partitions);
        let shape = ["--replication-factor", "3", "--partitions", &partitions.to_string()];
        output_of(kafka_script().args(["topics", "--create", "--topic", &topic.name]).args(shape), "");
        topic.end_offsets();
        topic
    }
}

impl Drop for Kafka {
    fn drop(&mut self) {
        let _ = self.keeper.wait();
    }
}
