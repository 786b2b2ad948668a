//! What we make of Kafka's nodes in ZooKeeper.

use std::collections::BTreeMap;
use std::time::Duration;

use super::cluster::{INTERNAL, Kafka, PATIENCE, PLAINTEXT, facts, until_equal};
use crate::broker_side::controller::layout;
use crate::broker_side::controller::store::{Session, Watch, Znode};
use crate::zookeeper::{ControlNode, Observer};
use crate::{ErrorKind, Query};

#[test]
#[ignore = "needs Kafka 3.9: scripts/kafka/older"]
fn an_observer_reads_and_follows_what_the_brokers_answer() {
    let mut kafka = Kafka::take();
    let address = kafka.zookeeper.clone();
    let observer = || Observer::new(&address, PATIENCE).unwrap();
    let (reader, internal, mut follower) = (observer(), observer().listener(INTERNAL), observer());
    let mut followed = facts(&follower.follow(PATIENCE).unwrap().unwrap());
    let mut check = |kafka: &Kafka, when: &str| {
        kafka.assert_matches(when, PLAINTEXT, || facts(&reader.read().unwrap()));
        kafka.assert_matches(when, INTERNAL, || facts(&internal.read().unwrap()));
        kafka.assert_matches(&format!("when followed {when}"), PLAINTEXT, || {
            while let Some(cluster) = follower.follow(Duration::ZERO).unwrap() {
                followed = facts(&cluster);
            }
            followed.clone()
        });
    };
    check(&kafka, "at first");

    let topic = kafka.create("observed", &[&[1, 2], &[2, 1]]);
    let (lonely, doomed) = (kafka.create("lonely", &[&[1], &[2]]), kafka.create("doomed", &[&[1, 2]]));
    check(&kafka, "after creating");
    kafka.expand(&topic, &[2, 1]);
    check(&kafka, "after expanding");
    kafka.delete(&topic);
    check(&kafka, "after deleting");
    until_equal("the name to be free", || {
        (kafka.tool.read_one(&layout::child(layout::DELETIONS, &topic), Watch::No).unwrap(), None)
    });
    kafka.create_named(&topic, &[&[2, 1], &[1, 2]]);
    check(&kafka, "after recreating");

    let names = [&*topic, "missing"];
    let named = kafka.ask(1, PLAINTEXT, Query::default().topics(names));
    assert_eq!(facts(&observer().topics(names).read().unwrap()), facts(&named));

    let victim = 3 - kafka.controller();
    kafka.kill(victim);
    check(&kafka, "with a broker dead");
    assert_eq!(reader.read().unwrap().topic(&lonely).unwrap().available_partitions(), [2 - victim]);
    kafka.delete(&doomed);
    assert!(kafka.tool.read_one(&layout::child(layout::TOPICS, &doomed), Watch::No).unwrap().is_some());
    check(&kafka, "with a deletion held up");
    kafka.revive();
    check(&kafka, "with the broker back");
}

fn tree(session: &dyn Session, path: &str) -> BTreeMap<String, Znode> {
    let mut nodes = BTreeMap::from([(path.to_owned(), session.read_one(path, Watch::No).unwrap().unwrap())]);
    for name in session.children(path, Watch::No).unwrap().unwrap() {
        nodes.extend(tree(session, &layout::child(path.trim_end_matches('/'), name)));
    }
    nodes
}

#[test]
#[ignore = "needs Kafka 3.9: scripts/kafka/older"]
fn a_node_refuses_to_join_and_writes_nothing() {
    let kafka = Kafka::take();
    let (before, cluster) = (tree(&*kafka.tool, "/"), kafka.metadata(1, PLAINTEXT));
    assert!(before.contains_key(layout::BROKER_SEQUENCE));
    let builder = ControlNode::builder(&kafka.zookeeper);
    for builder in [builder.clone(), builder.id(7)] {
        let error = builder.start().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::WrongCluster, "{error}");
        assert!(error.to_string().contains(cluster.id().unwrap()), "{error}");
    }
    assert_eq!(tree(&*kafka.tool, "/"), before);
}
