//! Following the cluster through deaths and changes.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Instant;

use kmeta::{Change, Client, Config, LookupError, Metadata, NodeId, Query, Route, Subscriber, TopicHandle};
use serde_json::Value;

use crate::cluster::{Kafka, fresh_name};
use crate::support::fake_broker::{PATIENCE, eventually};
use crate::support::process::Running;
use crate::support::sim::{ms, secs};

const KEYS: u32 = 200;

/// A thread that keeps routing the same keys in one of the three ways.
struct Router {
    latest: Arc<Mutex<Vec<Result<Route, LookupError>>>>,
    stop: Arc<AtomicBool>,
}

impl Router {
    fn all_ways(metadata: &Metadata, topic: &TopicHandle) -> [Self; 3] {
        let (mut reader, shared, [a, b, c]) =
            (metadata.reader(), metadata.clone(), [(); 3].map(|()| topic.clone()));
        [
            Self::start(move |key| reader.route(&a, key)),
            Self::start(move |key| shared.route(b.name(), key)),
            Self::start(move |key| c.route(key)),
        ]
    }

    fn start(mut route: impl FnMut(&[u8]) -> Result<Route, LookupError> + Send + 'static) -> Self {
        let router = Self { latest: Arc::default(), stop: Arc::default() };
        let (latest, stop) = (router.latest.clone(), router.stop.clone());
        thread::spawn(move || {
            while !stop.load(SeqCst) {
                *latest.lock().unwrap() = (0..KEYS).map(|key| route(&key.to_be_bytes())).collect();
                thread::sleep(ms(2));
            }
        });
        router
    }
}

impl Drop for Router {
    fn drop(&mut self) {
        self.stop.store(true, SeqCst);
    }
}

/// Waits until each router gives what a broker, asked directly, says now.
fn await_routes(routers: &[Router], client: &Client, name: &str) -> BTreeSet<(i32, i32)> {
    let truth = client.query(Query::default().topics([name]), PATIENCE).unwrap();
    let expected: Vec<_> =
        (0..KEYS).map(|key| truth.cluster().topic(name).unwrap().route(&key.to_be_bytes())).collect();
    eventually("the routes follow", || {
        routers.iter().all(|router| *router.latest.lock().unwrap() == expected)
    });
    expected.iter().flatten().map(|route| (route.partition(), route.leader_id().unwrap().get())).collect()
}

/// Hands over changes until `is_last` says so.
fn await_change(subscriber: &mut Subscriber, mut is_last: impl FnMut(Change<'_>) -> bool) {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let update = subscriber.next_update(deadline.saturating_duration_since(Instant::now())).unwrap();
        if update.changes().into_iter().filter(|change| is_last(*change)).count() > 0 {
            return;
        }
        assert!(Instant::now() < deadline, "the change never came");
    }
}

#[test]
#[ignore = "needs real Kafka: scripts/kafka/cluster start"]
fn readers_follow_a_death_an_expansion_a_recreation_and_a_deletion() {
    let (kafka, name) = (Kafka::take(), fresh_name("follow"));
    kafka.create(&name, 6);
    let client = Client::connect(
        Config::new(&kafka.bootstrap).metadata_max_age(ms(300)).topic_metadata_propagation_max(secs(8)),
    )
    .unwrap();
    let topic = client.metadata().await_topic(&name, PATIENCE).unwrap();
    let (routers, mut subscriber) =
        (Router::all_ways(client.metadata(), &topic), client.metadata().subscribe());
    let watch = Running::start(Command::new(env!("CARGO_BIN_EXE_kmeta")).args([
        "watch",
        "--json",
        "-b",
        &kafka.bootstrap,
    ]));
    let watched = |event: &str| {
        watch
            .line_where(event, |line| line.contains(&format!(r#""event":"{event}""#)) && line.contains(&name))
    };
    watched("snapshot");
    let before = await_routes(&routers, &client, &name);

    kafka.kill(2);
    let (mut left, mut moved, mut shrunk) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    await_change(&mut subscriber, |change| {
        match change {
            Change::BrokerRemoved { broker, .. } => left.push(broker.id().get()),
            Change::LeaderChanged { partition, from, to, .. } => {
                assert!(from == Some(NodeId::new(2)) && to.is_some());
                moved.insert((partition.id(), 2));
            }
            Change::IsrChanged { to, .. } if to.isr().all(|id| id.get() != 2) => _ = shrunk.insert(to.id()),
            _ => {}
        }
        !left.is_empty() && shrunk.len() == 6
    });
    let after = await_routes(&routers, &client, &name);
    assert_eq!((left, moved.len(), &moved), (vec![2], 2, &(&before - &after)));
    assert_eq!(serde_json::from_str::<Value>(&watched("leader_changed")).unwrap()["from"], 2);

    kafka.topics(&["--alter", "--topic", &name, "--partitions", "9"]);
    await_change(&mut subscriber, |change| matches!(change, Change::PartitionsAdded { from: 6, to: 9, .. }));
    kafka.await_agreement(|cluster| cluster.partition(&name, 8).is_some());
    assert_eq!(await_routes(&routers, &client, &name).len(), 9);
    watched("partitions_added");

    kafka.topics(&["--delete", "--topic", &name]);
    await_change(
        &mut subscriber,
        |change| matches!(change, Change::TopicErrorChanged { to: Some(code), .. } if code.get() == 3),
    );
    watched("topic_removed");
    kafka.create(&name, 2);
    await_change(
        &mut subscriber,
        |change| matches!(change, Change::TopicRecreated { to, .. } if to.partition_count() == 2),
    );
    assert_eq!(await_routes(&routers, &client, &name).len(), 2);
    watched("topic_added");

    kafka.topics(&["--delete", "--topic", &name]);
    await_change(&mut subscriber, |change| matches!(change, Change::TopicRemoved { .. }));
    assert!(await_routes(&routers, &client, &name).is_empty());
}
