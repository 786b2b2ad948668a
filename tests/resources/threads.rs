//! Threads end when their owners are dropped.

use std::fs;

use kmeta::{Client, Config};

use crate::support::fake_broker::{cluster, eventually};
use crate::support::model::reply;

pub fn threads_named(name: &str) -> usize {
    let names = fs::read_dir("/proc/self/task")
        .unwrap()
        .flatten()
        .flat_map(|task| fs::read_to_string(task.path().join("comm")));
    names.filter(|comm| comm.trim_end() == name).count()
}

#[test]
fn dropping_a_client_ends_its_one_thread_and_its_listeners_even_in_mid_request() {
    let _alone = crate::alone();
    let [broker] = cluster(&reply([]));
    broker.state().silent = true;
    let client = Client::connect(Config::new(broker.seed())).unwrap();
    let _listener = client.metadata().on_update(|_| {}).unwrap();
    let threads = || (threads_named("kmeta-io"), threads_named("kmeta-listener"));
    eventually("the client is waiting for an answer", || broker.state().open == 1 && threads() == (1, 1));
    drop(client);
    eventually("the threads end", || broker.state().open == 0 && threads() == (0, 0));
}

#[cfg(feature = "embedded")]
#[test]
fn a_broker_has_one_thread_and_dropping_the_cluster_ends_them_all() {
    let _alone = crate::alone();
    let cluster = kmeta::embedded::EmbeddedCluster::builder().brokers(2).topic("t", 1, 2).start().unwrap();
    let threads = || ["kmeta-cluster", "kmeta-node-1", "kmeta-node-2"].map(threads_named);
    cluster.restart_broker(1).unwrap();
    cluster.kill_broker(2).unwrap();
    eventually("only the running broker has a thread", || threads() == [1, 1, 0]);
    drop(cluster);
    eventually("the threads end", || threads() == [0; 3]);
}

#[cfg(all(feature = "embedded", feature = "producer"))]
#[test]
fn a_dropped_producers_one_thread_ends_once_its_records_have() {
    use kmeta::embedded::{Api, EmbeddedCluster, Fault};

    let _alone = crate::alone();
    let cluster = EmbeddedCluster::builder().brokers(1).topic("t", 1, 1).start().unwrap();
    cluster.inject(Fault::delay_request(Api::Produce, std::time::Duration::MAX));
    let producer = kmeta::Producer::connect(Config::new(cluster.bootstrap_servers())).unwrap();
    producer.send(kmeta::Record::new("t")).unwrap();
    drop(producer);
    eventually("the record is sent", || {
        cluster.take_requests().iter().any(|sent| sent.api() == Api::Produce)
    });
    eventually("it has one thread", || threads_named("kmeta-io") == 1);
    cluster.clear_faults();
    eventually("the thread ends", || threads_named("kmeta-io") == 0);
    assert_eq!(cluster.records("t", 0).unwrap().len(), 1);
}
