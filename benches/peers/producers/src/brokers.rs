//! The two kinds of cluster, and what they hold.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use kafka_protocol::messages::ListOffsetsRequest;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kmeta::embedded::EmbeddedCluster;

use crate::case::Case;
use crate::contenders::{KEY_COUNT, inputs};
use crate::support::fake_broker::eventually;
use crate::support::process::run as output_of;
use crate::support::raw_client::{RawClient, topic_name};
use crate::who::Who;

pub const HERE: &str = env!("CARGO_MANIFEST_DIR");
const KAFKA_PORT: (&str, &str) = ("KMETA_KAFKA_PORT", "19191");

pub struct Topics {
    pub bootstrap: String,
    names: Vec<String>,
    /// Of each topic.
    partitions: usize,
}

impl Topics {
    fn new(bootstrap: String, case: Case) -> Self {
        Self { bootstrap, names: case.topic_names(), partitions: case.partitions }
    }

    /// By topic, then by partition. Every broker is asked about every partition, and only its leader answers.
    pub fn end_offsets(&self) -> Vec<Vec<i64>> {
        let latest = |id| ListOffsetsPartition::default().with_partition_index(id).with_timestamp(-1);
        let topic = |name: &String| {
            ListOffsetsTopic::default()
                .with_name(topic_name(name))
                .with_partitions((0..self.partitions as i32).map(latest).collect())
        };
        let topics = self.names.iter().map(topic).collect();
        let request = ListOffsetsRequest::default().with_replica_id((-1).into()).with_topics(topics);
        let mut offsets = vec![vec![-1; self.partitions]; self.names.len()];
        eventually("an end offset for each partition", || {
            for broker in self.bootstrap.split(',') {
                for topic in RawClient::connect(broker).call(&request, 5).topics {
                    let index = self.names.iter().position(|name| name == topic.name.as_str()).unwrap();
                    for answer in topic.partitions.iter().filter(|answer| answer.error_code == 0) {
                        offsets[index][answer.partition_index as usize] = answer.offset;
                    }
                }
            }
            offsets.iter().all(|topic| !topic.contains(&-1))
        });
        offsets
    }

    /// Each partition must have gained just the records that murmur2 gives it.
    pub fn check_growth(&self, before: &[Vec<i64>], delivered: usize, who: Who) {
        assert!(delivered > 0, "{} delivered nothing", who.label());
        let mut expected = before.to_vec();
        for (index, input) in inputs(&self.names).iter().enumerate() {
            let topic = index % self.names.len();
            let partition = (krafka::producer::murmur2(&input.key) & 0x7fff_ffff) as usize % self.partitions;
            expected[topic][partition] +=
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

pub fn embedded(case: Case) -> (EmbeddedCluster, Topics) {
    // Small enough to bound the disk, and large enough that the brokers don't spend their time rolling.
    let segment_bytes = ((256 << 20) / (case.topics * case.partitions)).max(1 << 20);
    let cluster = EmbeddedCluster::builder()
        .brokers(3)
        .set("log.segment.bytes", segment_bytes.to_string())
        .set("log.retention.bytes", "1")
        .set("log.retention.check.interval.ms", "500")
        .start()
        .unwrap();
    let topics = Topics::new(cluster.bootstrap_servers(), case);
    for name in &topics.names {
        cluster.create_topic(name, case.partitions as i32, 3).unwrap();
    }
    (cluster, topics)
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

    pub fn create_topics(&self, case: Case) -> Topics {
        let topics = Topics::new(self.bootstrap.clone(), case);
        let shape = ["--replication-factor", "3", "--partitions", &case.partitions.to_string()];
        for name in &topics.names {
            output_of(kafka_script().args(["topics", "--create", "--topic", name]).args(shape), "");
        }
        topics.end_offsets();
        topics
    }
}

impl Drop for Kafka {
    fn drop(&mut self) {
        let _ = self.keeper.wait();
    }
}
