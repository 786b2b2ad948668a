//! krafka's cache, with its backoff and its topic TTL off. The TTL would add a clock read to each lookup.

use std::sync::Arc;

use krafka::__private::metadata::ClusterMetadata;
use krafka::__private::network::{ConnectionConfig, ConnectionPool};
use krafka::producer::murmur2;
use tokio::runtime::{Builder, Runtime};

use super::{Contender, Route, nanos};
use crate::results::Who;
use crate::support::sim::secs;
use crate::workloads::{Workload, Workloads};

pub struct Krafka {
    pub metadata: ClusterMetadata,
    runtime: Runtime,
}

impl Krafka {
    /// Its time includes reading the response from a loopback socket: no public call takes bytes.
    fn refresh(&self, workloads: &Workloads, workload: &Workload, topics: Option<&[&str]>) -> f64 {
        workloads.broker.state().canned_body = Some(workload.body.clone());
        nanos(|| self.runtime.block_on(self.metadata.force_refresh(topics)).unwrap())
    }
}

impl Contender for Krafka {
    const WHO: Who = Who::Krafka;

    fn new(workloads: &Workloads, _: &Workload) -> Self {
        let pool = Arc::new(ConnectionPool::new(ConnectionConfig::default()));
        let metadata = ClusterMetadata::new(vec![workloads.broker.seed()], pool, secs(86_400));
        let metadata = metadata.with_topic_cache_ttl_disabled().with_retry_backoff(None);
        let krafka = Self { metadata, runtime: Builder::new_current_thread().enable_all().build().unwrap() };
        // Connecting is not part of any figure.
        krafka.refresh(workloads, &workloads.added, Some(&[&workloads.added.names[0]]));
        krafka
    }

    fn update(&self, workloads: &Workloads, workload: &Workload) -> f64 {
        self.refresh(workloads, workload, None)
    }

    fn add_topic(&self, workloads: &Workloads, added: &Workload) -> f64 {
        self.refresh(workloads, added, Some(&[&added.names[0]]))
    }

    /// One `topic_arc` is cheaper than the `partition_count` and `leader` that its producer calls.
    fn router(&self) -> impl FnMut(&str, &[u8]) -> Route {
        #[inline(always)]
        |topic, key| {
            let topic = self.metadata.topic_arc(topic).unwrap();
            let id = ((murmur2(key) & 0x7fff_ffff) % topic.partition_count() as u32) as i32;
            let partition = topic.partition(id).unwrap();
            (id, partition.leader, partition.leader_epoch)
        }
    }

    fn hint(&self, topic: &str, (partition, leader, epoch): Route) {
        assert!(self.metadata.apply_leader_hint(topic, partition, leader, epoch, None));
    }
}
