//! Three nodes outlive their controller, and ZooKeeper.

use serde_json::json;

use crate::requests::*;
use crate::rig::*;
use crate::support::process::Running;

const EXPIRED: &str = "session has expired";

#[test]
#[ignore = "needs scripts/zookeeper start"]
fn nodes_survive_kill_9_of_the_controller() {
    let zookeeper = chroot();
    let mut nodes = three_nodes(&zookeeper, [SHORT_SESSION, LONG_SESSION, LONG_SESSION]);
    create_on(&nodes[1], "led", &[1, 3, 2]);
    nodes[2].create("wide", 12, 3);
    assert_eq!(first_leader(&settled(&nodes, &["led", "wide"]), "led"), 1);

    nodes.remove(0).signal("KILL");
    let after = settled(&nodes, &["led", "wide"]);
    assert_eq!(first_leader(&after, "led"), 3);
    let tree = Tree::at(&zookeeper);
    assert_eq!(tree.json("/controller")["brokerid"], after["controllerid"]);
    assert_eq!(tree.text("/controller_epoch"), "2");

    nodes[0].create("later", 2, 2);
    nodes.push(Node::start(&zookeeper, &["--id=1", LONG_SESSION]));
    assert_eq!(settled(&nodes, &["later", "led", "wide"])["controllerid"], after["controllerid"]);
}

#[test]
#[ignore = "needs scripts/zookeeper start"]
fn a_controller_paused_past_its_session_writes_nothing_and_rejoins() {
    const STATE: &str = "/brokers/topics/t/partitions/0/state";
    let zookeeper = chroot();
    let mut nodes = three_nodes(&zookeeper, [SHORT_SESSION, LONG_SESSION, LONG_SESSION]);
    // An election is then due, which gives the controller something to write.
    create_on(&nodes[0], "t", &[3, 2]);
    nodes[0].create("wide", 6, 3);
    nodes.pop().unwrap().stop();
    nodes.push(Node::start(&zookeeper, &["--id=3", LONG_SESSION]));
    assert_eq!(first_leader(&settled(&nodes, &["t", "wide"]), "t"), 2);
    let (tree, mut client) = (Tree::at(&zookeeper), nodes[0].client());
    let before = tree.read(STATE);

    nodes[0].signal("STOP");
    let successor = settled(&nodes[1..], &["t", "wide"])["controllerid"].clone();
    client.send(&elect("t", 0), 2).unwrap();
    nodes[0].signal("CONT");
    let refused = client.receive::<ElectLeadersRequest>(2).unwrap();
    assert_eq!(refused.error_code, ErrorCode::NOT_CONTROLLER.get(), "{refused:?}");

    assert_eq!(settled(&nodes, &["t", "wide"])["controllerid"], successor);
    assert_eq!((tree.read(STATE), &*tree.text("/controller_epoch")), (before, "2"));
    nodes[0].await_log("resigned as controller");

    let elected = nodes[successor.as_u64().unwrap() as usize - 1].client().call(&elect("t", 0), 2);
    assert_eq!(elected.replica_election_results[0].partition_result[0].error_code, 0);
    eventually("the election is known", || first_leader(&settled(&nodes, &["t", "wide"]), "t") == 3);
}

/// One outage is shorter than the sessions of one cluster, and longer than those of another.
#[test]
#[ignore = "needs Debian's zookeeper"]
fn nodes_and_watch_survive_a_restart_of_zookeeper() {
    let server = OwnServer::start();
    let (lasting_path, expiring_path) = (server.chroot(), server.chroot());
    let mut lasting = three_nodes(&lasting_path, [LONG_SESSION; 3]);
    let expiring = three_nodes(&expiring_path, [SHORT_SESSION; 3]);
    let before = [&lasting, &expiring].map(|nodes| {
        nodes[1].create("before", 6, 3);
        settled(nodes, &["before"])
    });
    let watch = Running::start(&mut kmeta("watch", &expiring_path, &["--json", "--timeout=2"]));
    await_event(&watch, &json!({"event": "snapshot"}));

    server.does("kill");
    await_event(&watch, &json!({"event": "unreachable"}));
    expiring.iter().for_each(|node| node.await_log(EXPIRED));
    assert_eq!([&lasting, &expiring].map(|nodes| settled(nodes, &["before"])), before);
    server.does("revive");
    await_event(&watch, &json!({"event": "recovered"}));

    let tree = Tree::at(&expiring_path);
    eventually("there is a new controller", || tree.text("/controller_epoch") != "1");
    for node in &expiring {
        // It refuses, or finds too few brokers, until all have registered again.
        let request = create([new_topic(&format!("after-{}", node.id), 3, 3)]);
        eventually("a topic is created", || node.client().call(&request, 7).topics[0].error_code == 0);
    }
    settled(&expiring, &["after-1", "after-2", "after-3", "before"]);
    await_event(&watch, &json!({"event": "topic_added", "topic": "after-3"}));

    // These need the watches that were armed before the restart.
    lasting[2].create("after", 3, 3);
    assert_eq!(settled(&lasting, &["after", "before"])["controllerid"], 1);
    assert!(lasting.iter().all(|node| !node.log().contains(EXPIRED)));
    lasting.remove(0).stop();
    settled(&lasting, &["after", "before"]);
}
