//! What a user would write alone: `kafka-protocol` decodes into a map behind locks, with ahash.
//! It checks no epochs and gives no consistent view of two topics.

use std::sync::RwLock;

use ahash::{AHashMap, RandomState};
use bytes::Bytes;
use dashmap::DashMap;
use kafka_protocol::messages::{BrokerId, MetadataResponse};
use kafka_protocol::protocol::Decodable;

use super::{Contender, Route, nanos};
use crate::results::Who;
use crate::support::workload::API_VERSION;
use crate::workloads::{Workload, Workloads};

pub struct Topic {
    leaders: Vec<(i32, i32)>,
    _replicas_isr_and_offline: Vec<[Vec<BrokerId>; 3]>,
}

pub trait Map: Default + Sync {
    const WHO: Who;
    fn read<R>(&self, name: &str, read: impl FnOnce(&Topic) -> R) -> R;
    fn write(&self, name: &str, write: impl FnOnce(&mut Topic));
    fn insert(&self, topics: Vec<(String, Topic)>);
}

pub type Locked = RwLock<AHashMap<String, Topic>>;
pub type Sharded = DashMap<String, Topic, RandomState>;

impl Map for Locked {
    const WHO: Who = Who::RwLock;

    #[inline(always)]
    fn read<R>(&self, name: &str, read: impl FnOnce(&Topic) -> R) -> R {
        read(&self.read().unwrap()[name])
    }

    fn write(&self, name: &str, write: impl FnOnce(&mut Topic)) {
        write(self.write().unwrap().get_mut(name).unwrap());
    }

    fn insert(&self, topics: Vec<(String, Topic)>) {
        self.write().unwrap().extend(topics);
    }
}

impl Map for Sharded {
    const WHO: Who = Who::DashMap;

    #[inline(always)]
    fn read<R>(&self, name: &str, read: impl FnOnce(&Topic) -> R) -> R {
        read(&self.get(name).unwrap())
    }

    fn write(&self, name: &str, write: impl FnOnce(&mut Topic)) {
        write(&mut self.get_mut(name).unwrap());
    }

    fn insert(&self, topics: Vec<(String, Topic)>) {
        topics.into_iter().for_each(|(name, topic)| drop(self.insert(name, topic)));
    }
}

pub struct HomeMade<M>(M);

impl<M: Map> Contender for HomeMade<M> {
    const WHO: Who = M::WHO;

    fn new(_: &Workloads, _: &Workload) -> Self {
        Self(M::default())
    }

    fn update(&self, _: &Workloads, workload: &Workload) -> f64 {
        let mut body = Bytes::copy_from_slice(&workload.body);
        nanos(|| {
            let topics = MetadataResponse::decode(&mut body, API_VERSION).unwrap().topics.into_iter().map(
                |mut topic| {
                    topic.partitions.sort_unstable_by_key(|partition| partition.partition_index);
                    let leaders = topic
                        .partitions
                        .iter()
                        .map(|partition| (partition.leader_id.0, partition.leader_epoch))
                        .collect();
                    let lists = topic
                        .partitions
                        .into_iter()
                        .map(|p| [p.replica_nodes, p.isr_nodes, p.offline_replicas]);
                    (
                        topic.name.unwrap().to_string(),
                        Topic { leaders, _replicas_isr_and_offline: lists.collect() },
                    )
                },
            );
            self.0.insert(topics.collect());
        })
    }

    fn add_topic(&self, workloads: &Workloads, added: &Workload) -> f64 {
        self.update(workloads, added)
    }

    fn router(&self) -> impl FnMut(&str, &[u8]) -> Route {
        #[inline(always)]
        |topic, key| self.0.read(topic, |topic| crate::lookups::floor(&topic.leaders, key))
    }

    fn hint(&self, topic: &str, (partition, leader, epoch): Route) {
        self.0.write(topic, |topic| topic.leaders[partition as usize] = (leader, epoch));
    }
}
