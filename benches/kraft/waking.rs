//! From a leader's move on real Kafka to a waiter's waking, beside the first broker that tells of it.

use std::thread;
use std::time::{Duration, Instant};

use kafka_protocol::messages::MetadataRequest;
use kmeta::Config;
use kmeta::admin::{Admin, Election, NewTopic};
use kmeta::kraft::Observer;

use crate::quantile;
use crate::support::fake_broker::{PATIENCE, eventually};
use crate::support::process::kafka_script;
use crate::support::raw_client::RawClient;

const WARM_UP: usize = 20;
const MOVES: usize = 100;

struct RunningKafka(String);

impl Drop for RunningKafka {
    fn drop(&mut self) {
        kafka_script(&["stop"], "");
    }
}

/// Asks the brokers in turn, with no pause, over connections that stay open.
fn first_answer(brokers: &mut [RawClient], leader: i32) -> Instant {
    let request = MetadataRequest::default().with_topics(None);
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        if brokers
            .iter_mut()
            .any(|broker| broker.call(&request, 12).topics[0].partitions[0].leader_id == leader)
        {
            return Instant::now();
        }
    }
    panic!("no broker has named {leader}");
}

fn waking(observer: &Observer, leader: i32) -> Instant {
    let mut subscriber = observer.metadata().subscribe();
    while subscriber.cluster().leader("t", 0).map(|node| node.id().get()) != Some(leader) {
        subscriber.next_update(PATIENCE).unwrap();
    }
    Instant::now()
}

pub fn run() {
    assert!(std::env::var_os("KMETA_KAFKA_PORT").is_none(), "it uses the default ports");
    let kafka = RunningKafka(kafka_script(&["start"], "").trim().to_owned());
    let observer =
        Observer::connect(Config::new("127.0.0.1:19094,127.0.0.1:19095,127.0.0.1:19096"), None).unwrap();
    let admin = Admin::connect(Config::new(&kafka.0)).unwrap();
    admin
        .create_topics([NewTopic::new("t").assignment([[1, 2, 3]])], PATIENCE)
        .unwrap()
        .into_result()
        .unwrap();
    let mut brokers = Vec::from_iter(kafka.0.split(',').map(RawClient::connect));
    let [mut ours, mut theirs, mut behind] = [(); 3].map(|()| Vec::new());
    for leader in [2, 3, 1].into_iter().cycle().take(WARM_UP + MOVES) {
        let replicas = [0, 1, 2].map(|step| (leader - 1 + step) % 3 + 1);
        admin.reassign_partitions([(("t", 0), replicas)], PATIENCE).unwrap().into_result().unwrap();
        eventually("the order is new", || admin.list_reassignments(PATIENCE).unwrap().is_empty());
        thread::sleep(Duration::from_millis(fastrand::u64(100..200)));
        let started = Instant::now();
        let [woken, answered] = thread::scope(|scope| {
            let threads = [
                scope.spawn(|| waking(&observer, leader)),
                scope.spawn(|| first_answer(&mut brokers, leader)),
            ];
            admin.elect_leaders(Election::Preferred, [("t", 0)], PATIENCE).unwrap().into_result().unwrap();
            threads.map(|thread| (thread.join().unwrap() - started).as_secs_f64() * 1e3)
        });
        ours.push(woken);
        theirs.push(answered);
        behind.push(woken - answered);
    }
    for (what, times) in [
        ("the waiter wakes after", ours),
        ("a broker answers after", theirs),
        ("the observer is behind by", behind),
    ] {
        let [median, high] = [0.5, 0.95].map(|share| quantile(&mut times[WARM_UP..].to_vec(), share));
        println!("{what} {median:.1} ms at the median, and {high:.1} ms at the 95th percentile");
    }
}
