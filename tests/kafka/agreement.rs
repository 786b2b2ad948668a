//! kmeta says what the other tools say.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};

use crate::cluster::{Kafka, fresh_name};
use crate::support::process::kafka_script;

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

type Partitions = BTreeMap<(String, i64), Value>;

fn partitions(cluster: &Value, name_key: &str, row: impl Fn(&Value, &Value) -> Value) -> Partitions {
    let pairs = items(&cluster["topics"])
        .flat_map(|topic| items(&topic["partitions"]).map(move |partition| (topic, partition)));
    pairs
        .map(|(t, p)| ((t[name_key].as_str().unwrap().into(), p["partition"].as_i64().unwrap()), row(t, p)))
        .collect()
}

fn assert_agrees_with_kcat(kafka: &Kafka, ours: &Value) {
    let theirs: Value = serde_json::from_str(&kafka.kcat(&["-L", "-J"], "")).unwrap();
    let mut their_brokers: Vec<_> = items(&theirs["brokers"]).cloned().collect();
    their_brokers.sort_by_key(|broker| broker["id"].as_i64());
    let our_broker =
        |b: &Value| json!({"id": b["id"], "name": format!("{}:{}", b["host"].as_str().unwrap(), b["port"])});
    assert_eq!(items(&ours["brokers"]).map(our_broker).collect::<Vec<_>>(), their_brokers);

    let ids = |list: &Value| items(list).map(|item| item["id"].clone()).collect::<Value>();
    assert_eq!(
        partitions(ours, "name", |_, p| json!([p["leader"], p["replicas"], p["isr"]])),
        partitions(&theirs, "topic", |_, p| json!([p["leader"], ids(&p["replicas"]), ids(&p["isrs"])])),
    );
}

fn assert_agrees_with_topic_tool(kafka: &Kafka, ours: &Value) {
    let (mut theirs, mut topic_id) = (Partitions::new(), String::new());
    for line in kafka.topics(&["--describe"]).lines() {
        let fields: HashMap<_, _> = line.split('\t').filter_map(|field| field.split_once(": ")).collect();
        let ids =
            |key| fields[key].split_terminator(',').map(|id| id.parse::<i32>().unwrap()).collect::<Value>();
        match fields.get("Partition") {
            None => topic_id = fields["TopicId"].into(),
            Some(partition) => {
                let row =
                    json!([topic_id, fields["Leader"].parse().unwrap_or(-1), ids("Replicas"), ids("Isr")]);
                theirs.insert((fields["Topic"].into(), partition.parse().unwrap()), row);
            }
        }
    }
    assert_eq!(
        partitions(ours, "name", |t, p| json!([t["id"], p["leader"], p["replicas"], p["isr"]])),
        theirs
    );
}

#[test]
#[ignore = "needs real Kafka: scripts/kafka/cluster start"]
fn describe_agrees_with_kcat_and_the_topic_tool_healthy_and_degraded() {
    let (kafka, wide, lonely) = (Kafka::take(), fresh_name("wide"), fresh_name("lonely"));
    kafka.topics(&["--create", "--topic", &lonely, "--replica-assignment", "1,3"]);
    kafka.create(&wide, 7);
    for is_degraded in [false, true] {
        if is_degraded {
            kafka.kill(3);
        }
        let ours: Value = serde_json::from_str(&kafka.kmeta(&["describe", "--json"], "")).unwrap();
        let leaders = partitions(&ours, "name", |_, partition| partition["leader"].clone());
        assert_eq!(leaders[&(lonely.clone(), 1)], if is_degraded { -1 } else { 3 });
        assert_agrees_with_kcat(&kafka, &ours);
        assert_agrees_with_topic_tool(&kafka, &ours);
        assert!(kafka.kmeta(&["describe", "--compare"], "").contains("with 0 disagreements"));
    }
}

fn routed_partitions(kafka: &Kafka, args: &[&str], keys: &str) -> Vec<String> {
    let routes = kafka.kmeta(&[&["route", "--json"], args].concat(), keys);
    routes.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["partition"].to_string()).collect()
}

#[test]
#[ignore = "needs real Kafka: scripts/kafka/cluster start"]
fn ten_thousand_keys_route_to_where_the_java_producer_put_them() {
    let (kafka, topic, mut random) = (Kafka::take(), fresh_name("java"), fastrand::Rng::with_seed(1));
    kafka.create(&topic, 13);
    let keys: String = (0..10_000)
        .map(|n| hex::encode((0..n % 41).map(|_| random.u8(..)).collect::<Vec<_>>()) + "\n")
        .collect();
    let program = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kafka/ProduceKeys.java");
    let theirs = kafka_script(&["java", program, &kafka.bootstrap, &topic], &keys);
    let ours = routed_partitions(&kafka, &["-t", &topic, "--hex"], &keys);
    assert_eq!((ours.len(), &ours), (10_000, &theirs.lines().map(String::from).collect()));
}

#[test]
#[ignore = "needs real Kafka: scripts/kafka/cluster start"]
fn librdkafkas_partitioners_put_keys_where_kmeta_routes_them() {
    let (kafka, topic) = (Kafka::take(), fresh_name("kcat"));
    kafka.create(&topic, 7);
    let names = ["consistent", "consistent_random", "fnv1a", "fnv1a_random", "murmur2", "murmur2_random"];
    let mut ours = BTreeMap::new();
    for name in names {
        let keys: String = (0..500).map(|n| format!("{name}-ü-{}\n", n * 7919)).collect();
        kafka.kcat(
            &["-P", "-t", &topic, "-K", "=", "-X", &format!("partitioner={name}")],
            &keys.replace('\n', "=value\n"),
        );
        ours.extend(keys.lines().map(String::from).zip(routed_partitions(
            &kafka,
            &["-t", &topic, "--partitioner", name],
            &keys,
        )));
    }
    let stored = kafka.kcat(&["-C", "-t", &topic, "-e", "-f", "%k %p\n"], "");
    let theirs = stored
        .lines()
        .map(|line| line.split_once(' ').unwrap())
        .map(|(key, partition)| (key.into(), partition.into()));
    assert_eq!((ours.len(), &ours), (3000, &theirs.collect()));
}
