//! `describe --zookeeper` and `watch --zookeeper`.

use std::net::TcpListener;
use std::process::Command;

use serde_json::{Value, json};

use crate::requests::*;
use crate::rig::*;
use crate::support::process::{Running, run};

fn json_of(command: &mut Command) -> Value {
    serde_json::from_str(&run(command.arg("--json"), "")).unwrap()
}

#[test]
#[ignore = "needs scripts/zookeeper start"]
fn describe_and_watch_show_what_a_node_answers_and_write_nothing() {
    let zookeeper = chroot();
    let (mut nodes, tree) = (three_nodes(&zookeeper, [LONG_SESSION; 3]), Tree::at(&zookeeper));
    nodes[0].create("a", 4, 3);
    nodes[0].create("b", 3, 2);
    nodes.pop().unwrap().stop();
    settled(&nodes, &["a", "b"]);
    let before = tree.dump();

    let answered =
        json_of(Command::new(env!("CARGO_BIN_EXE_kmeta")).args(["describe", "-b", &nodes[1].address]));
    assert_eq!(answered["topics"][0]["partitions"][0]["offline"], json!([3]));
    assert_eq!(json_of(&mut kmeta("describe", &zookeeper, &[])), answered);
    let only = json_of(&mut kmeta("describe", &zookeeper, &["-t", "b", "--listener=PLAINTEXT"]));
    assert_eq!(only["topics"], json!([answered["topics"][1]]));
    let watch = Running::start(&mut kmeta("watch", &zookeeper, &["--json"]));
    assert_eq!(await_event(&watch, &json!({"event": "snapshot"}))["cluster"], answered);

    let error = fails(&mut kmeta("describe", &zookeeper, &["-t", "none"]), 1);
    assert!(error.contains("UNKNOWN_TOPIC_OR_PARTITION"), "{error}");
    for command in ["describe", "watch"] {
        let error = fails(&mut kmeta(command, &zookeeper, &["--listener=OTHER"]), 2);
        assert!(error.contains("PLAINTEXT"), "{error}");
        let error = fails(&mut kmeta(command, &format!("{zookeeper}/elsewhere"), &[]), 1);
        assert!(error.contains("is the chroot right?"), "{error}");
    }
    assert_eq!(tree.dump(), before);
}

#[test]
#[ignore = "needs scripts/zookeeper start"]
fn watch_reports_each_change() {
    let zookeeper = chroot();
    let mut nodes = vec![Node::start(&zookeeper, &["--id=1"])];
    settled(&nodes, &[]);
    let watch = Running::start(&mut kmeta("watch", &zookeeper, &["--json"]));
    let narrow = Running::start(&mut kmeta("watch", &zookeeper, &["--json", "-t", "last"]));
    for watch in [&watch, &narrow] {
        await_event(watch, &json!({"event": "snapshot"}));
    }

    nodes.push(Node::start(&zookeeper, &["--id=2"]));
    await_event(&watch, &json!({"event": "broker_added", "id": 2}));
    create_on(&nodes[1], "t", &[1, 2]);
    await_event(&watch, &json!({"event": "topic_added", "topic": "t", "partitions": 1}));
    assert_eq!(nodes[1].client().call(&expand("t", 3), 3).results[0].error_code, 0);
    await_event(&watch, &json!({"event": "partitions_added", "topic": "t", "to": 3}));

    nodes.remove(0).stop();
    let mut missing = vec![
        json!({"event": "broker_removed", "id": 1}),
        json!({"event": "controller_changed", "to": 2}),
        json!({"event": "leader_changed", "topic": "t", "partition": 0, "to": 2}),
        json!({"event": "isr_changed", "topic": "t", "partition": 0, "to": [2]}),
    ];
    while !missing.is_empty() {
        let event = await_event(&watch, &json!({}));
        missing.retain(|fields| fields.as_object().unwrap().iter().any(|(key, value)| event[key] != *value));
    }

    // A dead replica holds the deletion up, so the topic is only marked.
    assert_eq!(nodes[0].client().call(&delete(&["t"]), 5).responses[0].error_code, 0);
    await_event(&watch, &json!({"event": "topic_removed", "topic": "t"}));
    nodes[0].create("last", 1, 1);
    let first_of_a_topic = narrow.line_where("an event of a topic", |line| line.contains(r#""topic":"#));
    assert!(first_of_a_topic.contains(r#""topic":"last""#), "{first_of_a_topic}");
}

#[test]
fn describe_fails_on_a_silent_server_and_on_bad_arguments() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    let error = fails(&mut kmeta("describe", &address, &["--timeout=0.2"]), 1);
    assert!(error.contains("can't reach ZooKeeper"), "{error}");
    for command in ["describe", "watch"] {
        assert!(fails(&mut kmeta(command, "127.0.0.1:port", &[]), 2).contains("not a ZooKeeper address"));
        assert!(fails(&mut kmeta(command, &address, &["-b", &address]), 2).contains("cannot be used with"));
    }
}
