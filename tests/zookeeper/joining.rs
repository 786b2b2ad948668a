//! Ids, chroots, and the clusters that a node may join.

use std::net::TcpListener;

use serde_json::json;

use crate::rig::*;

#[test]
#[ignore = "needs scripts/zookeeper start"]
fn ids_are_generated_from_1001_under_a_nested_chroot() {
    let outer = chroot();
    let zookeeper = format!("{outer}/a/b");
    let mut nodes = Vec::from([(); 2].map(|()| Node::start(&zookeeper, &[])));
    assert_eq!([nodes[0].id, nodes[1].id], [1001, 1002]);
    nodes.remove(0).stop();
    nodes.push(Node::start(&zookeeper, &[]));
    assert_eq!(nodes[1].id, 1003);
    settled(&nodes, &[]);

    let tree = Tree::at(&outer);
    assert_eq!(tree.read("/a/b/brokers/seqid").unwrap().1.version, 3);
    assert_eq!((tree.read("/a/b/brokers/ids/1001"), tree.read("/brokers")), (None, None));
    let (id, marker) = (tree.read("/a/b/cluster/id").unwrap(), tree.read("/a/b/kmeta").unwrap());
    assert_eq!(id.1.czxid, marker.1.czxid);
    assert_eq!(tree.json("/a/b/cluster/id")["id"], nodes[0].metadata().cluster_id.unwrap().as_str());
}

#[test]
#[ignore = "needs scripts/zookeeper start"]
fn a_node_registers_on_loopback_as_kafka_would() {
    let zookeeper = chroot();
    let (node, tree) = (Node::start(&zookeeper, &["--id=7", "--rack=r"]), Tree::at(&zookeeper));
    let port: u16 = node.address.strip_prefix("127.0.0.1:").unwrap().parse().unwrap();
    let mut registration = tree.json("/brokers/ids/7");
    assert!(registration["timestamp"].take().as_str().unwrap().parse::<u64>().is_ok());
    let expected = json!({
        "version": 5,
        "endpoints": [format!("PLAINTEXT://{}", node.address)],
        "listener_security_protocol_map": {"PLAINTEXT": "PLAINTEXT"},
        "host": "127.0.0.1",
        "port": port,
        "jmx_port": -1,
        "timestamp": null,
        "features": {},
        "rack": "r",
    });
    assert_eq!(registration, expected);
    assert_ne!(tree.read("/brokers/ids/7").unwrap().1.ephemeral_owner, 0);
    assert!(!node.log().contains("no authentication"));
}

#[test]
#[ignore = "needs scripts/zookeeper start"]
fn a_taken_id_is_refused_and_its_owner_is_left_alone() {
    let zookeeper = chroot();
    let (owner, tree) = ([Node::start(&zookeeper, &["--id=1", LONG_SESSION])], Tree::at(&zookeeper));
    let before = (settled(&owner, &[]), tree.dump());
    let error = fails(&mut kmeta("node", &zookeeper, &["--id=1", "--session-timeout=2"]), 1);
    assert!(error.contains("another broker is registered with id 1"), "{error}");
    assert_eq!((settled(&owner, &[]), tree.dump()), before);
}

#[test]
#[ignore = "needs scripts/zookeeper start"]
fn a_killed_node_gets_its_id_back_once_its_session_has_expired() {
    let zookeeper = chroot();
    drop(Node::start(&zookeeper, &["--id=1", "--session-timeout=2"]));
    let again = [Node::start(&zookeeper, &["--id=1", LONG_SESSION])];
    assert_eq!(settled(&again, &[])["brokers"], json!([{"id": 1, "name": again[0].address}]));
}

#[test]
#[ignore = "needs scripts/zookeeper start"]
fn a_real_kafka_cluster_is_refused_and_nothing_is_written() {
    let zookeeper = chroot();
    let tree = Tree::at(&zookeeper);
    tree.create("/cluster/id", r#"{"version":"1","id":"AAAAAAAAAAAAAAAAAAAAAg"}"#);
    let before = tree.dump();
    for args in [&["--id=1"][..], &[]] {
        let error = fails(&mut kmeta("node", &zookeeper, args), 1);
        assert!(error.contains(r#"Apache Kafka cluster "AAAAAAAAAAAAAAAAAAAAAg""#), "{error}");
    }
    assert_eq!(tree.dump(), before);
}

#[test]
fn bad_arguments_and_a_silent_server_end_a_node() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    for (zookeeper, flag, code, message) in [
        (&*format!("{address}/a/../b"), "--id=1", 2, "not a ZooKeeper address"),
        (&address, "-Xnum.partition=1", 2, "did you mean num.partitions?"),
        (&address, "--advertise=a b", 2, "not a host name"),
        (&address, &format!("--listen={address}"), 1, "can't listen"),
        (&address, "--session-timeout=0.2", 1, "can't reach ZooKeeper"),
    ] {
        let error = fails(&mut kmeta("node", zookeeper, &[flag]), code);
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn a_node_can_be_shared_between_threads_and_an_observer_moved() {
    use kmeta::zookeeper::{ControlNode, ControlNodeBuilder, Observer};

    fn is_movable<T: Send + 'static>() {}
    is_movable::<(std::sync::Arc<(ControlNode, ControlNodeBuilder)>, Observer)>();
}
