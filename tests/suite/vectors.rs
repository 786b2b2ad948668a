//! What Kafka's Java client read from the same bytes.

use std::fs;
use std::path::{Path, PathBuf};

use kmeta::Cluster;
use serde_json::{Value, json};

use crate::support::model::{Partition, Reply, reply, topic};

pub struct Vector {
    pub path: PathBuf,
    pub body: Vec<u8>,
    pub version: i16,
    /// In the shape of `describe --json`, less what a snapshot doesn't keep.
    pub expected: Value,
}

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/vectors")
}

pub fn responses() -> Vec<Vector> {
    let paths = fs::read_dir(folder().join("metadata")).unwrap().map(|entry| entry.unwrap().path());
    let vectors: Vec<_> = paths.filter(|path| path.extension().unwrap() == "bin").map(load).collect();
    assert_eq!(vectors.len(), 49);
    vectors
}

fn load(path: PathBuf) -> Vector {
    let mut expected: Value =
        serde_json::from_slice(&fs::read(path.with_extension("json")).unwrap()).unwrap();
    let version = expected["version"].as_i64().unwrap() as i16;
    expected.as_object_mut().unwrap().retain(|key, _| key != "version" && key != "throttle_time_ms");
    let topics = expected["topics"].as_array_mut().unwrap();
    topics.retain(|topic| !topic["name"].is_null());
    for topic in topics.iter_mut().filter(|topic| topic["error_code"] != 0) {
        topic["partitions"] = json!([]);
    }
    Vector { body: fs::read(&path).unwrap(), path, version, expected }
}

#[test]
fn responses_decode_as_in_java() {
    for Vector { path, body, version, expected } in responses() {
        let cluster = Cluster::decode(&body, version).unwrap();
        let view = Reply::of(&cluster);
        let brokers =
            view.brokers.iter().map(|b| json!({"id": b.id, "host": b.host, "port": b.port, "rack": b.rack}));
        let partition = |p: &Partition| {
            json!({"partition": p.id, "error_code": p.error, "leader": p.leader, "leader_epoch": p.epoch,
                   "replicas": p.replicas, "isr": p.isr, "offline": p.offline})
        };
        let topics = view.topics.iter().map(|t| {
            let topic = cluster.topic(&t.name).unwrap();
            json!({"name": t.name, "id": topic.id().map(|id| id.to_string()), "error_code": t.error, "internal": t.internal,
                   "partitions": t.partitions.iter().map(partition).collect::<Value>(), "available": topic.available_partitions()})
        });
        let got = json!({"cluster_id": view.cluster_id, "controller_id": view.controller,
                         "brokers": brokers.collect::<Value>(), "topics": topics.collect::<Value>()});
        assert_eq!(got, expected, "{}", path.display());
    }
}

#[test]
fn keys_hash_and_route_as_in_java() {
    let counts = [1, 3, 12, 100, 1000];
    let topics = counts.map(|count| topic(&format!("p{count}"), &vec![(1, 0); count]));
    let cluster = Cluster::decode(&reply(topics).body(12), 12).unwrap();
    let table = fs::read_to_string(folder().join("murmur2.tsv")).unwrap();
    assert_eq!(table.lines().count(), 301);
    for line in table.lines().skip(1) {
        let fields: Vec<_> = line.split('\t').collect();
        let key = hex::decode(fields[0]).unwrap();
        assert_eq!(kmeta::murmur2(&key).cast_signed().to_string(), fields[1]);
        for (count, expected) in counts.iter().zip(&fields[2..]) {
            let route = cluster.topic(&format!("p{count}")).unwrap().route(&key).unwrap();
            assert_eq!(route.partition().to_string(), *expected, "key {} over {count}", fields[0]);
        }
    }
}
