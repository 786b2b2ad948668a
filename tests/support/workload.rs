//! The seeded clusters on which speed and memory are measured.

use std::ops::RangeInclusive;

use fastrand::Rng;

use super::model::{Broker, Partition, Reply, Topic};

pub const API_VERSION: i16 = 12;

pub fn small() -> Reply {
    healthy(3, 10, 12)
}

pub fn medium() -> Reply {
    healthy(30, 1_000, 100)
}

pub fn large() -> Reply {
    healthy(100, 10_000, 100)
}

/// One more topic, from the brokers of `large`.
pub fn added_to_large() -> Reply {
    let mut reply = healthy(100, 1, 100);
    (reply.topics[0].name, reply.topics[0].id) = ("payments.events.newlyadded1".into(), 1);
    reply
}

/// Three replicas each. Numbered names would collide in Java's hash, so they end in random letters.
pub fn healthy(brokers: i32, topics: usize, partitions: i32) -> Reply {
    let mut random = Rng::with_seed(1);
    let topics = (0..topics).map(|_| {
        let name = format!("payments.events.{}", (0..11).map(|_| random.lowercase()).collect::<String>());
        let first = random.i32(0..brokers);
        let partitions = (0..partitions).map(|id| {
            let replicas: Vec<_> = (0..3).map(|replica| (first + id + replica) % brokers + 1).collect();
            Partition {
                id,
                leader: replicas[0],
                epoch: random.i32(0..50),
                isr: replicas.clone(),
                replicas,
                ..Partition::default()
            }
        });
        Topic { name, partitions: partitions.collect(), id: random.u128(1..), ..Topic::default() }
    });
    let broker = |id| Broker {
        id,
        host: format!("kafka-{id}.example.com"),
        port: 9092,
        rack: Some(format!("rack-{}", id % 3)),
    };
    Reply {
        cluster_id: Some("benchmark-cluster-0001".into()),
        controller: 1,
        topics: topics.collect(),
        brokers: (1..=brokers).map(broker).collect(),
        ..Reply::default()
    }
}

/// Medium with one broker dead, 2 to 5 replicas drawn for each partition, every ISR shuffled, a
/// tenth of them shrunk further, and the partitions shuffled on the wire.
pub fn degraded() -> Reply {
    let (mut reply, mut random) = (medium(), Rng::with_seed(2));
    let dead = reply.brokers.pop().unwrap().id;
    for topic in &mut reply.topics {
        for partition in &mut topic.partitions {
            let first = partition.replicas[0] - 1;
            partition.replicas = (0..random.i32(2..=5)).map(|replica| (first + replica) % dead + 1).collect();
            (partition.offline, partition.isr) = partition.replicas.iter().partition(|id| **id == dead);
            random.shuffle(&mut partition.isr);
            if partition.isr.len() > 1 && random.u8(..10) == 0 {
                partition.isr.pop();
            }
            partition.leader = partition.isr[0];
        }
        random.shuffle(&mut topic.partitions);
    }
    reply
}

pub fn keys(count: usize) -> Vec<[u8; 16]> {
    let mut random = Rng::with_seed(3);
    (0..count).map(|_| random.u128(..).to_le_bytes()).collect()
}

/// Random keys, one after the other in a buffer.
pub struct KeySet {
    pub bytes: Vec<u8>,
    pub offsets: Vec<i32>,
}

impl KeySet {
    pub fn new(count: usize, lens: RangeInclusive<usize>) -> Self {
        let mut random = Rng::with_seed(6);
        let mut set = Self { bytes: Vec::new(), offsets: vec![0] };
        for _ in 0..count {
            let len = random.usize(lens.clone());
            set.bytes.extend((0..len).map(|_| random.u8(..)));
            set.offsets.push(set.bytes.len() as i32);
        }
        set
    }

    pub fn slices(&self) -> Vec<&[u8]> {
        self.offsets.windows(2).map(|ends| &self.bytes[ends[0] as usize..ends[1] as usize]).collect()
    }
}
