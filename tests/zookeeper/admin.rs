//! Admin requests and settings, across processes.

use serde_json::json;

use crate::requests::*;
use crate::rig::*;

fn set(node: &Node, kind: i8, name: &str, key: &str, value: &str) {
    let altered = node.client().call(&alter_config(kind, name, 0, key, value), 1).responses.remove(0);
    assert_eq!(altered.error_code, 0, "{altered:?}");
}

fn await_retention(node: &Node, value: &str, source: i8) {
    eventually(&format!("node {} has {value} from source {source}", node.id), || {
        node.client().config(TOPIC, "t", "retention.ms") == (value.to_owned(), source)
    });
}

#[test]
#[ignore = "needs scripts/zookeeper start"]
fn any_node_creates_expands_and_deletes_topics_but_holds_no_records() {
    let zookeeper = chroot();
    let (nodes, tree) = (three_nodes(&zookeeper, [LONG_SESSION; 3]), Tree::at(&zookeeper));
    nodes[1].create("t", 2, 3);
    assert_eq!(nodes[2].client().call(&create([new_topic("t", 1, 1)]), 7).topics[0].error_code, 36);
    assert_eq!(nodes[2].client().call(&expand("t", 5), 3).results[0].error_code, 0);
    for node in &nodes {
        eventually("it has grown", || {
            node.metadata().topics.first().is_some_and(|t| t.partitions.len() == 5)
        });
        let described = node.client().call(&DescribeClusterRequest::default(), 0);
        assert_eq!((described.controller_id, described.brokers.len()), (BrokerId(1), 3));
    }

    let mut client = nodes[0].client();
    let served = client.call(&ApiVersionsRequest::default(), 0).api_keys;
    let mut keys: Vec<_> = served.iter().map(|api| api.api_key).collect();
    keys.sort_unstable();
    assert_eq!(keys, [3, 6, 18, 19, 20, 32, 33, 37, 43, 44, 60]);
    assert!(client.try_call(&produce_one("lost"), 9).is_err());
    assert!(nodes[0].client().try_call(&fetch(0), 12).is_err());

    assert_eq!(nodes[1].client().call(&delete(&["t"]), 5).responses[0].error_code, 0);
    settled(&nodes, &[]);
    let paths = ["/brokers/topics/t", "/config/topics/t", "/admin/delete_topics/t"];
    eventually("its nodes are gone", || paths.iter().all(|path| tree.read(path).is_none()));
}

#[test]
#[ignore = "needs scripts/zookeeper start"]
fn dynamic_settings_spread_outlive_restarts_and_override_static_ones() {
    let zookeeper = chroot();
    let start = || ["--id=1", "--id=2"].map(|id| Node::start(&zookeeper, &[id, "-Xlog.retention.ms=4"]));
    let nodes = start();
    nodes[0].create("t", 1, 2);
    settled(&nodes, &["t"]);
    await_retention(&nodes[1], "4", 4);

    set(&nodes[0], BROKER, "", "log.retention.ms", "3");
    await_retention(&nodes[1], "3", 3);
    set(&nodes[1], BROKER, "2", "log.retention.ms", "2");
    await_retention(&nodes[1], "2", 2);
    await_retention(&nodes[0], "3", 3);
    set(&nodes[1], TOPIC, "t", "retention.ms", "1");
    await_retention(&nodes[0], "1", 1);
    let stored = Tree::at(&zookeeper).json("/config/topics/t");
    assert_eq!(stored, json!({"version": 1, "config": {"retention.ms": "1"}}));

    nodes.into_iter().for_each(Node::stop);
    let nodes = start();
    settled(&nodes, &["t"]);
    for node in &nodes {
        assert_eq!(node.client().config(TOPIC, "t", "retention.ms"), ("1".into(), 1));
    }
    let removal = alter_config(TOPIC, "t", 1, "retention.ms", "");
    assert_eq!(nodes[0].client().call(&removal, 1).responses[0].error_code, 0);
    await_retention(&nodes[0], "3", 3);
    await_retention(&nodes[1], "2", 2);
}

#[test]
#[ignore = "needs scripts/zookeeper start"]
fn secrets_stay_out_of_verbose_logs_and_answers() {
    let zookeeper = chroot();
    let nodes = ["--id=1", "--id=2"].map(|id| Node::start(&zookeeper, &[id, "--verbose"]));
    set(&nodes[0], BROKER, "1", "ssl.key.password", "hunter2");
    let answer = nodes[0].client().call(&describe_config(BROKER, "1", "ssl.key.password"), 4);
    let config = &answer.results[0].configs[0];
    assert_eq!((&config.value, config.is_sensitive), (&None, true));
    for node in &nodes {
        node.await_log(r#""ssl.key.password": "[hidden]""#);
        assert!(!node.log().contains("hunter2"), "{}", node.log());
    }
}

#[test]
#[ignore = "needs scripts/zookeeper start"]
fn a_malformed_node_is_reported_with_its_path_and_skipped() {
    let zookeeper = chroot();
    let (nodes, tree) = ([Node::start(&zookeeper, &[])], Tree::at(&zookeeper));
    settled(&nodes, &[]);
    let paths = ["/brokers/ids/9", "/brokers/topics/bad", "/config/changes/config_change_0000000000"];
    for path in paths {
        tree.create(path, "{]");
        nodes[0].await_log(path);
    }
    nodes[0].create("good", 1, 1);
    settled(&nodes, &["good"]);

    let output = kmeta("describe", &zookeeper, &[]).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success() && paths[..2].iter().all(|path| stderr.contains(path)), "{stderr}");
    assert!(stdout.contains("Topic good") && !stdout.contains("Topic bad"), "{stdout}");
}
