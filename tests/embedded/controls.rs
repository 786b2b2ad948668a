//! The controls over brokers, leaders and metadata.

use std::net::{TcpListener, TcpStream};
use std::thread;

use crate::requests::*;

fn live_at(cluster: &EmbeddedCluster, broker: i32) -> Vec<i32> {
    at(cluster, broker).call(&metadata("t"), 12).brokers.iter().map(|it| it.node_id.0).collect()
}

fn leader_at(cluster: &EmbeddedCluster, broker: i32) -> i32 {
    at(cluster, broker).call(&metadata("t"), 12).topics[0].partitions[0].leader_id.0
}

#[test]
fn a_killed_or_stopped_leader_is_replaced_and_rejoins_as_a_follower() {
    for end in [EmbeddedCluster::kill_broker, EmbeddedCluster::stop_broker] {
        let cluster = three();
        let (mut client, address) = (at(&cluster, 1), cluster.address(1).unwrap());
        client.append(&Batch::of(["a"]));
        (0..2).for_each(|_| end(&cluster, 1).unwrap());
        assert!(!client.is_served());
        eventually("the port refuses connections", || TcpStream::connect(address).is_err());
        assert_eq!(
            (leader_at(&cluster, 3), live_at(&cluster, 3), isr(&cluster)),
            (2, vec![2, 3], vec![2, 3])
        );
        assert_eq!(at(&cluster, 2).append(&Batch::of(["b"])), (0, 1));

        cluster.restart_broker(1).unwrap();
        assert_eq!(
            (cluster.address(1).unwrap(), leader_at(&cluster, 1), isr(&cluster)),
            (address, 2, vec![1, 2, 3])
        );
    }
}

#[test]
fn the_controller_is_replaced_each_time_it_dies() {
    let cluster = three();
    for round in 0..6 {
        let old = cluster.controller_id().unwrap();
        cluster.kill_broker(old).unwrap();
        let new = cluster.controller_id().unwrap();
        assert_ne!(new, old);
        cluster.create_topic(&format!("n{round}"), 1, 2).unwrap();
        cluster.restart_broker(old).unwrap();
        let response = at(&cluster, old.get()).call(&MetadataRequest::default().with_topics(None), 12);
        assert_eq!((response.controller_id.0, response.topics.len()), (new.get(), round + 2));
    }
}

#[test]
fn a_lone_broker_restarts_while_it_runs() {
    let cluster = EmbeddedCluster::builder().brokers(1).topic("t", 1, 1).start().unwrap();
    for offset in 0..3 {
        let mut client = at(&cluster, 1);
        assert_eq!(client.append(&Batch::of(["a"])), (0, offset));
        cluster.restart_broker(1).unwrap();
        assert!(!client.is_served());
    }
}

#[test]
fn after_all_brokers_were_down_the_last_in_sync_leads_again() {
    let cluster = three();
    at(&cluster, 1).append(&Batch::of(["a"]));
    (1..=3).for_each(|broker| cluster.kill_broker(broker).unwrap());
    assert_eq!(cluster.controller_id(), None);
    for error in [cluster.view().unwrap_err(), cluster.create_topic("new", 1, 1).unwrap_err()] {
        assert!(error.to_string().contains("no broker is running") && !error.is_retriable(), "{error}");
    }
    cluster.restart_broker(1).unwrap();
    assert_eq!(leader(&cluster), None);
    [3, 2].into_iter().for_each(|broker| cluster.restart_broker(broker).unwrap());
    assert_eq!((leader(&cluster), isr(&cluster)), (Some(3), vec![1, 2, 3]));
    assert_eq!(at(&cluster, 3).append(&Batch::of(["b"])), (0, 1));
}

#[test]
fn added_and_moved_brokers_are_advertised_by_all() {
    let cluster = three();
    assert_eq!(cluster.add_broker(Some("far")).unwrap(), NodeId::new(4));
    let (old, new) = (cluster.address(2).unwrap(), cluster.move_broker(2).unwrap());
    assert!(old != new && cluster.bootstrap_servers().contains(&new.to_string()));
    for broker in 1..=4 {
        let brokers = at(&cluster, broker).call(&metadata("t"), 12).brokers;
        assert_eq!((brokers[1].port, brokers[3].rack.as_deref()), (new.port().into(), Some("far")));
    }
    cluster.create_topic("wide", 1, 4).unwrap();
    assert_eq!((replicas(&cluster, "t")[0].len(), isr(&cluster)), (3, vec![1, 2, 3]));
}

#[test]
fn a_leader_moves_only_to_a_replica_in_sync() {
    let cluster = three();
    (0..2).for_each(|_| cluster.move_leader("t", 0, 3).unwrap());
    assert_eq!(([1, 2, 3].map(|broker| leader_at(&cluster, broker)), epoch(&cluster)), ([3; 3], 1));
    cluster.shrink_isr("t", 0, 2).unwrap();
    for broker in [2, 9] {
        assert_eq!(
            cluster.move_leader("t", 0, broker).unwrap_err().code(),
            Some(ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE)
        );
    }
}

#[test]
fn a_follower_stays_out_of_the_isr_until_it_is_restored() {
    let cluster = three();
    cluster.shrink_isr("t", 0, 2).unwrap();
    cluster.restart_broker(2).unwrap();
    assert_eq!(isr(&cluster), [1, 3]);
    cluster.kill_broker(1).unwrap();
    assert_eq!((leader(&cluster), isr(&cluster)), (Some(3), vec![3]));
    cluster.restore_isr("t", 0).unwrap();
    assert_eq!(isr(&cluster), [2, 3]);
}

#[test]
fn a_held_broker_lags_until_it_is_released_or_restarted() {
    for end in [EmbeddedCluster::release_metadata, EmbeddedCluster::restart_broker] {
        let cluster = three();
        cluster.hold_metadata(3).unwrap();
        cluster.move_leader("t", 0, 2).unwrap();
        cluster.create_topic("new", 1, 1).unwrap();
        let knows_topic = || cluster.view_at(3).unwrap().cluster().topic("new").is_some();
        assert_eq!((leader_at(&cluster, 1), leader_at(&cluster, 3), knows_topic()), (2, 1, false));
        end(&cluster, 3).unwrap();
        assert_eq!((leader_at(&cluster, 3), knows_topic()), (2, true));
    }
}

#[test]
fn a_wrong_control_is_invalid_input_and_says_what_is_wrong() {
    let cluster = three();
    cluster.kill_broker(3).unwrap();
    let cases = [
        (cluster.kill_broker(9), "no broker 9"),
        (cluster.stop_broker(9), "no broker 9"),
        (cluster.restart_broker(0), "no broker 0"),
        (cluster.move_broker(9).map(drop), "no broker 9"),
        (cluster.address(9).map(drop), "no broker 9"),
        (cluster.hold_metadata(3), "no broker 3 is running"),
        (cluster.release_metadata(3), "no broker 3 is running"),
        (cluster.view_at(3).map(drop), "no broker 3 is running"),
        (cluster.create_topic("t", 1, 1), "already exists"),
        (cluster.create_topic("new", 1, 3), "2 live brokers"),
        (cluster.grow_topic("t", 1), "already has"),
        (cluster.delete_topic("missing"), "no topic"),
        (cluster.set_topic_config("t", "retention.ms", "soon"), "retention.ms"),
        (cluster.leader_id("t", 1).map(drop), "no partition 1"),
        (cluster.records("missing", 0).map(drop), "no partition 0"),
        (cluster.move_leader("t", -1, 1), "no partition -1"),
        (cluster.move_leader("t", 0, 3), "not a live, in-sync replica"),
        (cluster.shrink_isr("t", 0, 1), "not a follower"),
        (cluster.shrink_isr("t", 0, 9), "not a follower"),
        (cluster.restore_isr("missing", 0), "no partition 0"),
        (EmbeddedCluster::builder().brokers(0).start().map(drop), "1 to 500"),
        (EmbeddedCluster::builder().brokers(501).start().map(drop), "1 to 500"),
        (
            EmbeddedCluster::builder().set("num.partition", "1").start().map(drop),
            "did you mean num.partitions",
        ),
        (EmbeddedCluster::builder().topic("t", 1, 4).start().map(drop), "3 live brokers"),
    ];
    for (outcome, words) in cases {
        let error = outcome.expect_err(words);
        assert!(
            error.kind() == ErrorKind::InvalidInput && error.to_string().contains(words),
            "{words}: {error}"
        );
    }
}

#[test]
fn controls_from_several_threads_take_turns() {
    let cluster = &three();
    thread::scope(|scope| {
        for broker in 1..=3 {
            scope.spawn(move || {
                for round in 0..5 {
                    cluster.restart_broker(broker).unwrap();
                    cluster.create_topic(&format!("n{broker}-{round}"), 2, 3).unwrap();
                }
            });
        }
    });
    assert_eq!((cluster.view().unwrap().cluster().topics().count(), isr(cluster)), (16, vec![1, 2, 3]));
}

#[tokio::test]
async fn a_cluster_is_started_controlled_and_dropped_inside_tokio() {
    let cluster = three();
    let client = kmeta::Client::connect(kmeta::Config::new(cluster.bootstrap_servers())).unwrap();
    let topic = client.metadata().await_topic_async("t", PATIENCE).await.unwrap();
    cluster.kill_broker(1).unwrap();
    cluster.move_broker(1).unwrap();
    cluster.add_broker(None).unwrap();
    cluster.move_leader("t", 0, 3).unwrap();
    client.metadata().refresh_async(PATIENCE).await.unwrap();
    assert_eq!(topic.route(b"").unwrap().leader_id(), Some(NodeId::new(3)));
    drop(cluster);
}

#[test]
fn dropping_ends_waiting_requests_and_frees_the_ports_and_the_temporary_folder() {
    let cluster = three();
    let addresses = [1, 2, 3].map(|broker| cluster.address(broker).unwrap());
    let folder = std::path::PathBuf::from(format!("{cluster:?}").split('"').nth(3).unwrap());
    let mut client = at(&cluster, 1);
    client.append(&Batch::of(["a"]));
    client.send(&fetch(1).with_min_bytes(1).with_max_wait_ms(FOREVER_MS), 12).unwrap();
    await_arrival(&cluster, Api::Fetch);
    cluster.kill_broker(3).unwrap();
    assert!(folder.join("logs/t-0").is_dir());

    drop(cluster);
    assert!(client.receive_frame().is_err() && !folder.exists());
    // Another test may be given one of them for a while.
    addresses
        .iter()
        .for_each(|address| eventually("the port is free", || TcpListener::bind(address).is_ok()));
}

#[test]
fn the_public_types_can_be_shared_between_threads() {
    use kmeta::embedded::{EmbeddedClusterBuilder, LoggedRequest, StoredRecord};

    fn is_shareable<T: Send + Sync + 'static>() {}
    is_shareable::<(EmbeddedCluster, EmbeddedClusterBuilder, Fault, LoggedRequest, StoredRecord)>();
}
