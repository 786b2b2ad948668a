//! The bytes and keys that every contender gets.

use std::sync::Arc;

use crate::support::fake_broker::FakeBroker;
use crate::support::model::Reply;
use crate::support::workload::{self, API_VERSION};

pub const INPUTS: usize = 4096;

pub struct Workload {
    pub names: Vec<String>,
    pub partitions: usize,
    pub body: Arc<[u8]>,
}

pub struct Workloads {
    /// krafka takes responses only from a socket, so every broker's address is this one's.
    pub broker: FakeBroker,
    pub medium: Workload,
    pub degraded: Workload,
    pub large: Workload,
    /// The same epochs, with each partition's replicas in another order.
    pub large_reordered: Workload,
    /// One topic that `large` lacks, from the same brokers.
    pub added: Workload,
    pub one_huge_topic: Workload,
    pub keys: Vec<[u8; 16]>,
}

fn reordered(mut reply: Reply) -> Reply {
    for partition in reply.topics.iter_mut().flat_map(|topic| &mut topic.partitions) {
        partition.replicas.swap(1, 2);
        partition.isr.swap(1, 2);
    }
    reply
}

impl Workloads {
    pub fn new() -> Self {
        let broker = FakeBroker::start();
        broker.state().newest_metadata = API_VERSION;
        let encode = |mut reply: Reply| {
            for listed in &mut reply.brokers {
                (listed.host, listed.port) = (broker.address.ip().to_string(), broker.address.port());
            }
            let names = reply.topics.iter().map(|topic| topic.name.clone()).collect();
            let partitions = reply.topics.iter().map(|topic| topic.partitions.len()).sum();
            Workload { names, partitions, body: reply.body(API_VERSION).into() }
        };
        Self {
            medium: encode(workload::medium()),
            degraded: encode(workload::degraded()),
            large: encode(workload::large()),
            large_reordered: encode(reordered(workload::large())),
            added: encode(workload::added_to_large()),
            one_huge_topic: encode(workload::healthy(30, 1, 100_000)),
            keys: workload::keys(INPUTS),
            broker,
        }
    }

    /// Each key with the same topic of `workload`, or with one at random.
    pub fn inputs<'a>(&'a self, workload: &'a Workload, is_hot: bool) -> Vec<(&'a str, &'a [u8])> {
        let mut random = fastrand::Rng::with_seed(4);
        let topics = if is_hot { &workload.names[..1] } else { &workload.names };
        self.keys.iter().map(|key| (random.choice(topics).unwrap().as_str(), &key[..])).collect()
    }
}
