//! The client's I/O thread, against scripted brokers and the embedded cluster.

use kmeta::driver::LeaderHint;
use kmeta::{Client, Config, ErrorKind, NodeId, Query};

use crate::support::fake_broker::{FakeBroker, PATIENCE, cluster, eventually};
use crate::support::model::{Reply, reply, topic};
use crate::support::sim::{ms, secs};

fn world() -> Reply {
    reply([topic("t", &[(1, 0)])])
}

fn quick(seeds: impl Into<String>) -> Config {
    Config::new(seeds)
        .retry_backoff(ms(5))
        .retry_backoff_max(ms(20))
        .reconnect_backoff(ms(1))
        .reconnect_backoff_max(ms(5))
}

/// A client that has left its seed, and the position of the broker that it talks to.
fn settle(config: Config, brokers: &[FakeBroker]) -> (Client, usize) {
    let client = Client::connect(config).unwrap();
    client.metadata().await_topic("t", PATIENCE).unwrap();
    client.metadata().refresh(PATIENCE).unwrap();
    eventually("one connection is left", || {
        brokers.iter().map(|broker| broker.state().open).sum::<usize>() == 1
    });
    (client, brokers.iter().position(|broker| broker.state().open == 1).unwrap())
}

#[test]
fn bootstraps_past_dead_silent_and_foreign_seeds() {
    let ([good], [dead, silent, http]) = (cluster(&world()), cluster(&world()));
    dead.stop();
    silent.state().silent = true;
    http.state().raw_answer = Some(b"HTTP/1.1 400 Bad Request\r\n\r\n".into());
    let seeds =
        [dead.seed(), silent.seed(), http.seed(), format!("localhost:{}", good.address.port())].join(",");
    let client = Client::connect(quick(seeds).socket_connection_setup_timeout_max(secs(1))).unwrap();
    let topic = client.metadata().await_topic("t", PATIENCE).unwrap();
    assert_eq!(topic.with_topic(|topic| topic.leader(0).unwrap().port()), Ok(good.address.port()));
    assert_eq!(client.query(Query::default(), PATIENCE).unwrap().broker().id(), NodeId::new(1));
    eventually("the silent seed is hung up on", || silent.state().open == 0);
}

#[test]
fn negotiates_down_on_one_connection() {
    let [broker] = cluster(&world());
    (broker.state().newest_api_versions, broker.state().newest_metadata) = (2, 7);
    let client = Client::connect(quick(broker.seed())).unwrap();
    client.metadata().await_topic("t", PATIENCE).unwrap();
    let state = broker.state();
    assert_eq!((&state.handshake_versions[..2], state.requests[0].1.version), (&[5, 2][..], 7));
    assert_eq!(state.handshake_versions.len(), 2 * state.accepted);
}

#[test]
fn a_broker_without_metadata_or_another_protocol_fails_waits_with_the_cause() {
    let [old, http, tls] = cluster(&world());
    old.state().newest_metadata = -1;
    http.state().raw_answer = Some(b"HTTP/1.1 400 Bad Request\r\n\r\n".into());
    tls.state().raw_answer = Some(vec![0x15, 3, 3, 0, 2, 2, 0x50]);
    for (broker, words) in
        [(old, "kmeta needs Metadata v0 to v13"), (http, "speaks HTTP"), (tls, "speaks TLS")]
    {
        let client = Client::connect(quick(broker.seed())).unwrap();
        for error in [
            client.metadata().await_topic("t", PATIENCE).unwrap_err(),
            client.query(Query::default(), PATIENCE).unwrap_err(),
        ] {
            assert!(error.to_string().contains(words) && !error.is_retriable(), "{error}");
            assert_eq!(error.broker().unwrap(), format!("seed {}", broker.seed()));
        }
    }
}

#[test]
fn keeps_to_the_connection_that_is_ready() {
    let brokers = cluster::<3>(&world());
    let (client, _) = settle(quick(brokers[0].seed()), &brokers);
    (0..10).for_each(|_| _ = client.metadata().refresh(PATIENCE).unwrap());
    assert_eq!(brokers.iter().map(|broker| broker.state().accepted).sum::<usize>(), 2);
}

#[test]
fn a_broker_that_hangs_or_talks_nonsense_is_left_for_another() {
    let faults: [fn(&FakeBroker); 3] = [
        |broker| broker.state().silent = true,
        |broker| broker.state().raw_answer = Some(vec![0, 0, 0, 1, 0]),
        |broker| broker.state().raw_answer = Some(vec![0x7f, 0, 0, 0]),
    ];
    for fault in faults {
        let brokers = cluster::<2>(&world());
        let (client, connected) = settle(quick(brokers[0].seed()).request_timeout(secs(1)), &brokers);
        fault(&brokers[connected]);
        client.metadata().refresh(PATIENCE).unwrap();
        eventually("the bad connection closes", || brokers[connected].state().open == 0);
    }
}

#[test]
fn finds_the_cluster_again_through_the_seed_when_all_brokers_are_replaced() {
    let ([seed], old, [new]) =
        (cluster(&world()), cluster::<2>(&world()), cluster(&reply([topic("t", &[(1, 1)])])));
    seed.state().world = old[0].state().world.clone();
    let (client, _) = settle(quick(seed.seed()), &old);
    seed.state().world = new.state().world.clone();
    old.iter().for_each(FakeBroker::stop);
    client.metadata().refresh(PATIENCE).unwrap();
    assert_eq!(client.metadata().snapshot().leader("t", 0).unwrap().port(), new.address.port());
}

#[test]
fn rebootstrap_required_closes_the_connections_and_asks_the_seed() {
    let ([seed], brokers) = (cluster(&world()), cluster::<1>(&world()));
    seed.state().world = brokers[0].state().world.clone();
    let (client, _) = settle(quick(seed.seed()), &brokers);
    brokers[0].state().world.error = 129;
    client.metadata().refresh(PATIENCE).unwrap();
    assert_eq!(seed.state().requests.len(), 2);
    eventually("the connection closes", || brokers[0].state().open == 0);
}

#[test]
fn the_connection_to_a_moved_or_departed_broker_closes() {
    for new_id in [1, 2] {
        let (brokers, [successor]) = (cluster::<1>(&world()), cluster(&world()));
        let (client, _) = settle(quick(brokers[0].seed()), &brokers);
        for broker in [&brokers[0], &successor] {
            broker.state().world.brokers = vec![successor.listed_as(new_id)];
        }
        client.metadata().refresh(PATIENCE).unwrap();
        eventually("the old connection closes", || brokers[0].state().open == 0);
        client.metadata().refresh(PATIENCE).unwrap();
        assert_eq!(successor.state().requests.len(), 1);
    }
}

#[test]
fn a_hint_closes_no_connection() {
    let brokers = cluster::<3>(&world());
    let (client, connected) = settle(quick(brokers[0].seed()), &brokers);
    let accepted = brokers[connected].state().accepted;
    brokers.iter().for_each(|broker| broker.state().world.topics[0] = topic("t", &[(2, 1)]));
    let (hint, endpoint) = (LeaderHint::new("t", 0, NodeId::new(2), 1), brokers[1].listed_as(2).to_node());
    assert_eq!(client.metadata().apply_leader_hints(&[hint], &[endpoint]).unwrap(), 1);
    client.metadata().refresh(PATIENCE).unwrap();
    let state = brokers[connected].state();
    assert_eq!((state.open, state.accepted), (1, accepted));
}

#[test]
fn a_throttling_broker_is_left_alone_for_that_long() {
    let brokers = cluster::<1>(&world());
    let (client, _) = settle(quick(brokers[0].seed()), &brokers);
    brokers[0].state().world.throttle_ms = 300;
    (0..2).for_each(|_| _ = client.metadata().refresh(PATIENCE).unwrap());
    let times: Vec<_> = brokers[0].state().requests.iter().rev().map(|(time, _)| *time).collect();
    assert!(times[0] - times[1] >= ms(300));
}

#[test]
fn reconnects_back_off_even_though_tcp_connects() {
    let [broker] = cluster(&world());
    broker.stop();
    let started = std::time::Instant::now();
    let _client =
        Client::connect(quick(broker.seed()).reconnect_backoff(ms(50)).reconnect_backoff_max(secs(10)))
            .unwrap();
    eventually("five attempts", || broker.state().accepted >= 5);
    assert!(started.elapsed() >= ms((50 + 100 + 200 + 400) * 8 / 10));
}

#[tokio::test]
async fn a_client_is_made_used_and_dropped_inside_tokio() {
    let brokers = cluster::<1>(&world());
    let client = Client::connect(quick(brokers[0].seed())).unwrap();
    let metadata = client.metadata().clone();
    let topic = metadata.await_topic_async("t", PATIENCE).await.unwrap();
    client.query(Query::default(), PATIENCE).unwrap();
    drop(client);
    assert_eq!(metadata.refresh_async(PATIENCE).await.unwrap_err().kind(), ErrorKind::Closed);
    assert!(topic.route(b"").is_ok());
    eventually("all connections close", || brokers[0].state().open == 0);
}

#[cfg(feature = "embedded")]
mod with_a_cluster {
    use std::time::Duration;

    use kmeta::embedded::{Api, EmbeddedCluster, Fault};

    use super::*;

    #[test]
    fn a_disconnect_alone_brings_an_update_from_another_broker() {
        let cluster = EmbeddedCluster::builder().topic("t", 1, 3).start().unwrap();
        let client = Client::connect(quick(cluster.bootstrap_servers())).unwrap();
        client.metadata().await_topic("t", PATIENCE).unwrap();
        client.metadata().refresh(PATIENCE).unwrap();
        let connected = cluster.take_requests().pop().unwrap().broker();
        let successor = NodeId::new(if connected.get() == 2 { 3 } else { 2 });
        cluster.move_leader("t", 0, successor).unwrap();
        cluster.kill_broker(connected).unwrap();
        eventually("the route moves", || {
            client.metadata().route("t", b"").unwrap().leader_id() == Some(successor)
        });
    }

    #[test]
    fn a_query_shows_one_brokers_view_and_changes_nothing() {
        let cluster = EmbeddedCluster::builder().brokers(2).topic("only-here", 1, 1).start().unwrap();
        cluster.hold_metadata(2).unwrap();
        cluster.delete_topic("only-here").unwrap();
        let client = Client::connect(quick(cluster.address(1).unwrap().to_string())).unwrap();
        let lagging = cluster.view().unwrap().cluster().node(NodeId::new(2)).unwrap().clone();
        let query = Query::default().topics(["only-here", "only-here"]).broker(lagging);
        let response = futures_lite::future::block_on(client.query_async(query.clone(), PATIENCE)).unwrap();
        assert!(response.cluster().leader("only-here", 0).is_some());
        assert!(client.metadata().snapshot().topic("only-here").is_none());

        cluster.inject(Fault::delay_request(Api::Metadata, Duration::MAX).broker(2));
        assert_eq!(client.query(query.clone(), ms(50)).unwrap_err().kind(), ErrorKind::TimedOut);
        client.metadata().close();
        assert_eq!(client.query(query, Duration::MAX).unwrap_err().kind(), ErrorKind::Closed);
    }
}
