//! Kafka's clients and tools work against the embedded cluster, before and after a leader's death.

use std::collections::HashMap;
use std::process::Command;

use kmeta::embedded::{Api, EmbeddedCluster, Fault, StoredRecord};
use kmeta::{Compression, NodeId, NodeIds};
use serde_json::{Value, json};

use crate::java::{CONFIGS, Java, TOPICS, attempt_tool};
use crate::support::fake_broker::{PATIENCE, eventually};
use crate::support::process::run;

const ELECTIONS: &str = "org.apache.kafka.tools.LeaderElectionCommand";

fn kill_leader(cluster: &EmbeddedCluster, topic: &str) -> NodeId {
    let leader = cluster.leader_id(topic, 0).unwrap().unwrap();
    cluster.kill_broker(leader).unwrap();
    leader
}

fn values(records: &[StoredRecord]) -> Vec<&str> {
    records.iter().map(|record| str::from_utf8(record.value().unwrap()).unwrap()).collect()
}

/// The leader, replicas and ISR of each partition, as the controller knows them.
fn layout(cluster: &EmbeddedCluster, topic: &str) -> Vec<Value> {
    let (view, ids) = (cluster.view().unwrap(), |ids: NodeIds<'_>| Value::from_iter(ids.map(NodeId::get)));
    let partitions = view.cluster().topic(topic).unwrap().partitions();
    partitions.map(|p| json!([p.leader_id().unwrap().get(), ids(p.replicas()), ids(p.isr())])).collect()
}

#[test]
#[ignore = "needs kcat"]
fn kcat_lists_produces_compressed_consumes_and_finds_times() {
    let cluster = EmbeddedCluster::builder().topic("t", 2, 3).start().unwrap();
    let kcat = |args: &str, stdin: &str| {
        run(Command::new("kcat").args(["-b", &cluster.bootstrap_servers()]).args(args.split(' ')), stdin)
    };
    let mut sent = Vec::new();
    for live in [3, 2] {
        if live == 2 {
            kill_leader(&cluster, "t");
        }
        let listed: Value = serde_json::from_str(&kcat("-L -J", "")).unwrap();
        let ids = |list: &Value| Value::from_iter(list.as_array().unwrap().iter().map(|it| it["id"].clone()));
        let partitions = listed["topics"][0]["partitions"].as_array().unwrap().iter();
        let rows = partitions.map(|p| json!([p["leader"], ids(&p["replicas"]), ids(&p["isrs"])]));
        assert_eq!(rows.collect::<Vec<_>>(), layout(&cluster, "t"));
        assert_eq!(listed["brokers"].as_array().unwrap().len(), live);

        for (name, codec) in [
            ("none", Compression::None),
            ("gzip", Compression::Gzip),
            ("snappy", Compression::Snappy),
            ("zstd", Compression::Zstd),
        ] {
            // librdkafka compresses only what shrinks, and a batch may have just one record.
            let lines: Vec<_> = (0..50).map(|n| format!("{live} {name} {n} {}", "x".repeat(500))).collect();
            kcat(&format!("-P -t t -p 0 -X compression.codec={name}"), &lines.join("\n"));
            let stored = cluster.records("t", 0).unwrap().split_off(sent.len());
            assert_eq!(values(&stored), lines);
            stored.iter().for_each(|record| assert_eq!(record.compression(), codec));
            sent.extend(lines);
        }
        assert_eq!(kcat("-C -t t -e -X check.crcs=true", "").lines().collect::<Vec<_>>(), sent);

        let stored = cluster.records("t", 0).unwrap();
        for time in [1, stored[stored.len() - 75].timestamp(), stored[stored.len() - 1].timestamp() + 1] {
            let first = stored.iter().find(|record| record.timestamp() >= time);
            let expected = format!("t [0] offset {}", first.map_or(-1, StoredRecord::offset));
            assert_eq!(kcat(&format!("-Q -t t:0:{time}"), "").trim(), expected);
        }
    }
}

/// librdkafka takes a broker that doesn't list FindCoordinator v0 for one too old for LZ4.
#[test]
#[ignore = "needs kcat"]
fn kcat_compresses_with_lz4() {
    let cluster = EmbeddedCluster::builder().topic("t", 1, 3).start().unwrap();
    let (bootstrap, line) = (cluster.bootstrap_servers(), "x".repeat(500));
    run(Command::new("kcat").args(["-b", &bootstrap, "-P", "-t", "t", "-z", "lz4"]), &line);
    let stored = cluster.records("t", 0).unwrap();
    assert_eq!((values(&stored), stored[0].compression()), (vec![&*line], Compression::Lz4));
}

#[test]
#[ignore = "needs Java and Kafka's jars"]
fn the_java_producer_loses_and_doubles_nothing_when_leaders_die_before_they_answer() {
    let cluster = EmbeddedCluster::builder().topic("t", 1, 3).start().unwrap();
    let producer = Java::start("ProduceNumbers", &[&cluster.bootstrap_servers(), "t"]);
    producer.tell("2000");
    assert_eq!(producer.output.next_line(), "2000");
    for (start, end) in [(2000, "4000"), (4000, "6000")] {
        let leader = cluster.leader_id("t", 0).unwrap().unwrap();
        cluster.inject(Fault::delay_reply(Api::Produce, PATIENCE).broker(leader));
        producer.tell(end);
        eventually("a batch is written but not answered", || cluster.records("t", 0).unwrap().len() > start);
        cluster.kill_broker(leader).unwrap();
        assert_eq!(producer.output.next_line(), end);
    }
    let expected: Vec<_> = (0..6000).map(|number| number.to_string()).collect();
    assert_eq!(values(&cluster.records("t", 0).unwrap()), expected);
}

fn described_layout(printed: &str) -> Vec<Value> {
    let row = |line: &str| {
        let fields: HashMap<_, _> = line.split('\t').filter_map(|field| field.split_once(": ")).collect();
        let ids = |key| Value::from_iter(fields[key].split(',').map(|id| id.parse::<i32>().unwrap()));
        json!([ids("Leader")[0], ids("Replicas"), ids("Isr")])
    };
    printed.lines().filter(|line| line.contains("Partition: ")).map(row).collect()
}

#[test]
#[ignore = "needs Java and Kafka's jars"]
fn the_topic_config_and_election_tools_administer_it() {
    let cluster = EmbeddedCluster::builder().topic("kept", 3, 3).start().unwrap();
    let attempt = |class, args: &str| {
        let line = format!("--bootstrap-server {} {args}", cluster.bootstrap_servers());
        attempt_tool(class, &line.split(' ').collect::<Vec<_>>())
    };
    let tool = |class, args: &str| {
        let (succeeded, printed) = attempt(class, args);
        assert!(succeeded, "{args}: {printed}");
        printed
    };
    let refusal = |class, args: &str| {
        let (succeeded, printed) = attempt(class, args);
        assert!(!succeeded, "{args}: {printed}");
        printed
    };
    // A tool may ask any broker next, and one that didn't serve the change may still lack it.
    let await_partitions = |count: Option<usize>| {
        eventually("every broker knows of the change", || {
            let mut views = (1..=3).filter_map(|id| cluster.view_at(id).ok());
            views.all(|view| view.cluster().topic("t").map(|topic| topic.partitions().count()) == count)
        });
    };

    for is_degraded in [false, true] {
        if is_degraded {
            // It leads one of the three partitions too.
            cluster.kill_broker(cluster.controller_id().unwrap()).unwrap();
        }
        let create = "--create --topic t --partitions 2 --replication-factor 2 --config retention.ms=7200000";
        assert_eq!(tool(TOPICS, create), "Created topic t.");
        await_partitions(Some(2));
        assert!(refusal(TOPICS, create).contains("already exists"));
        assert_eq!(tool(TOPICS, "--list"), "kept\nt");
        tool(TOPICS, "--alter --topic t --partitions 5");
        await_partitions(Some(5));
        let described = tool(TOPICS, "--describe --topic t");
        assert!(described.contains("retention.ms=7200000"), "{described}");
        assert_eq!(described_layout(&described), layout(&cluster, "t"));
        assert_eq!(described_layout(&tool(TOPICS, "--describe --topic kept")), layout(&cluster, "kept"));
        let lacking = tool(TOPICS, "--describe --under-replicated-partitions");
        assert_eq!(described_layout(&lacking).len(), if is_degraded { 3 } else { 0 });

        tool(CONFIGS, "--alter --topic t --add-config max.message.bytes=4096 --delete-config retention.ms");
        let settings = tool(CONFIGS, "--describe --topic t");
        assert!(settings.contains("max.message.bytes=4096") && !settings.contains("retention"), "{settings}");
        assert!(
            refusal(CONFIGS, "--alter --topic t --add-config retention.ms=soon").contains("retention.ms")
        );
        let bytes = format!("log.retention.bytes={}", 1_000_000 + u32::from(is_degraded));
        tool(CONFIGS, &format!("--alter --broker-defaults --add-config {bytes}"));
        assert!(tool(CONFIGS, "--describe --broker-defaults").contains(&bytes));

        let replicas = &layout(&cluster, "t")[0][1];
        let [preferred, other] = [0, 1].map(|place| NodeId::new(replicas[place].as_i64().unwrap() as i32));
        cluster.move_leader("t", 0, other).unwrap();
        let elected = tool(ELECTIONS, "--election-type preferred --topic t --partition 0");
        assert!(elected.contains("Successfully completed"), "{elected}");
        assert_eq!(cluster.leader_id("t", 0).unwrap(), Some(preferred));

        tool(TOPICS, "--delete --topic t");
        await_partitions(None);
        assert_eq!(tool(TOPICS, "--list"), "kept");
    }

    let everywhere = "--election-type preferred --all-topic-partitions";
    assert!(refusal(ELECTIONS, everywhere).contains("PreferredLeaderNotAvailable"));
    let dead = (1..=3).find(|id| cluster.view_at(*id).is_err()).unwrap();
    cluster.restart_broker(dead).unwrap();
    tool(ELECTIONS, everywhere);
    layout(&cluster, "kept").iter().for_each(|row| assert_eq!(row[0], row[1][0]));
}
