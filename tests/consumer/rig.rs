//! A cluster with a topic "t" whose values are numbers, and consumers for it.

use std::ops::{Deref, Range};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{
    DescribeGroupsRequest, FindCoordinatorRequest, GroupId, OffsetFetchRequest, ProduceRequest,
};
pub use kmeta::embedded::{Api, EmbeddedCluster, EmbeddedClusterBuilder, Fault};
pub use kmeta::{Config, ConsumedRecord, Consumer, Error, ErrorCode, ErrorKind, OffsetReset, Position};
use kmeta::{Metadata, Rebalance, TopicPartition};

pub use crate::support::fake_broker::{PATIENCE, eventually};
pub use crate::support::raw_client::Batch;
use crate::support::raw_client::{RawClient, text, topic_name};

/// Longer than any test.
pub const HOUR: Duration = Duration::from_secs(3600);
pub const T0: (&str, i32) = ("t", 0);
pub const T1: (&str, i32) = ("t", 1);

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub fn builder(brokers: i32) -> EmbeddedClusterBuilder {
    EmbeddedCluster::builder().brokers(brokers as usize).set("group.min.session.timeout.ms", "100")
}

pub struct Rig {
    cluster: EmbeddedCluster,
    opened: Mutex<Vec<Metadata>>,
}

impl Rig {
    /// Each partition has a replica on each broker.
    pub fn new(brokers: i32, partitions: i32) -> Self {
        Self::of(builder(brokers).topic("t", partitions, brokers))
    }

    pub fn of(builder: EmbeddedClusterBuilder) -> Self {
        Self { cluster: builder.start().unwrap(), opened: Mutex::default() }
    }

    /// One broker and one partition, with a batch of the numbers below `count`.
    pub fn filled(count: i64) -> Self {
        let rig = Self::new(1, 1);
        rig.write(0, 0..count);
        rig
    }

    pub fn config(&self) -> Config {
        Config::new(self.bootstrap_servers())
            .auto_offset_reset(OffsetReset::Earliest)
            .fetch_max_wait(ms(20))
            .heartbeat_interval(ms(20))
            .auto_commit_interval(HOUR)
            .retry_backoff(ms(2))
            .retry_backoff_max(ms(10))
            .reconnect_backoff(ms(2))
            .reconnect_backoff_max(ms(10))
    }

    pub fn grouped(&self) -> Config {
        self.config().group_id("g")
    }

    /// It ends before the cluster does, whose ports other tests will get.
    pub fn consumer(&self, config: Config) -> Consumer {
        let consumer = Consumer::connect(config).unwrap();
        self.opened.lock().unwrap().push(consumer.metadata().clone());
        consumer
    }

    /// Of partition 0.
    pub fn reader(&self, config: Config) -> Consumer {
        let mut consumer = self.consumer(config);
        consumer.assign([T0]).unwrap();
        consumer
    }

    /// With a log of its rebalances, such as "assigned [0, 1]".
    pub fn member(&self, config: Config) -> (Consumer, Arc<Mutex<Vec<String>>>) {
        let (mut consumer, log) = (self.consumer(config), Arc::<Mutex<Vec<_>>>::default());
        let writer = log.clone();
        consumer.on_rebalance(move |_, change| {
            let (what, keys) = match change {
                Rebalance::Assigned { partitions: keys, .. } => ("assigned", keys),
                Rebalance::Revoked { partitions: keys, .. } => ("revoked", keys),
                Rebalance::Lost { partitions: keys, .. } => ("lost", keys),
                other => panic!("{other:?}"),
            };
            writer
                .lock()
                .unwrap()
                .push(format!("{what} {:?}", Vec::from_iter(keys.iter().map(TopicPartition::partition))));
        });
        consumer.subscribe(["t"]).unwrap();
        (consumer, log)
    }

    pub fn append(&self, partition: i32, batch: &Batch) {
        let data = PartitionProduceData::default().with_index(partition).with_records(Some(batch.encode()));
        let topic = TopicProduceData::default().with_name(topic_name("t")).with_partition_data(vec![data]);
        let request =
            ProduceRequest::default().with_acks(1).with_timeout_ms(60_000).with_topic_data(vec![topic]);
        let leader = self.address(self.leader_id("t", partition).unwrap().unwrap()).unwrap();
        assert_eq!(
            RawClient::connect(leader).call(&request, 9).responses[0].partition_responses[0].error_code,
            0
        );
    }

    /// As one batch.
    pub fn write(&self, partition: i32, numbers: Range<i64>) {
        self.append(partition, &Batch::of(numbers.map(|number| number.to_string())));
    }

    /// Of group "g".
    pub fn coordinator(&self) -> i32 {
        let (request, mut found) = (FindCoordinatorRequest::default().with_key(text("g")), -1);
        eventually("the group has a coordinator", || {
            let anyone = self.address(self.controller_id().unwrap()).unwrap();
            found = RawClient::connect(anyone).call(&request, 3).node_id.0;
            found >= 0
        });
        found
    }

    fn at_coordinator(&self) -> RawClient {
        RawClient::connect(self.address(self.coordinator()).unwrap())
    }

    pub fn committed(&self, partition: i32) -> i64 {
        let topic = OffsetFetchRequestTopic::default()
            .with_name(topic_name("t"))
            .with_partition_indexes(vec![partition]);
        let request =
            OffsetFetchRequest::default().with_group_id(GroupId(text("g"))).with_topics(Some(vec![topic]));
        self.at_coordinator().call(&request, 7).topics[0].partitions[0].committed_offset
    }

    pub fn state(&self) -> String {
        let request = DescribeGroupsRequest::default().with_groups(vec![GroupId(text("g"))]);
        self.at_coordinator().call(&request, 5).groups[0].group_state.to_string()
    }

    /// Since the request log was last taken.
    pub fn await_requests(&self, api: Api, count: usize) {
        let mut seen = 0;
        eventually("the requests arrive", || {
            seen += self.take_requests().iter().filter(|request| request.api() == api).count();
            seen >= count
        });
    }
}

impl Deref for Rig {
    type Target = EmbeddedCluster;

    fn deref(&self) -> &EmbeddedCluster {
        &self.cluster
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.opened.lock().unwrap().iter().for_each(Metadata::close);
    }
}

pub fn number(record: &ConsumedRecord) -> i64 {
    str::from_utf8(record.value().unwrap()).unwrap().trim().parse().unwrap()
}

#[track_caller]
pub fn next(consumer: &mut Consumer) -> ConsumedRecord {
    consumer.poll(PATIENCE).unwrap().expect("no record came")
}

#[track_caller]
pub fn expect(consumer: &mut Consumer, numbers: Range<i64>) {
    for expected in numbers {
        assert_eq!(number(&next(consumer)), expected);
    }
}

/// In any order.
#[track_caller]
pub fn take(consumer: &mut Consumer, count: usize) -> Vec<i64> {
    let mut numbers = Vec::from_iter((0..count).map(|_| number(&next(consumer))));
    numbers.sort();
    numbers
}

#[track_caller]
pub fn failure(consumer: &mut Consumer) -> Error {
    consumer.poll(PATIENCE).unwrap_err()
}

/// Polls, and no record may come.
pub fn idle_until(consumer: &mut Consumer, what: &str, holds: impl Fn(&Consumer) -> bool) {
    eventually(what, || {
        assert_eq!(consumer.poll(ms(1)).unwrap().as_ref().map(number), None);
        holds(consumer)
    });
}

pub fn reach_end(consumer: &mut Consumer) {
    idle_until(consumer, "it is at the end", |consumer| consumer.lag(T0) == Some(0));
}

pub fn partitions(consumer: &Consumer) -> Vec<i32> {
    consumer.assignment().map(TopicPartition::partition).collect()
}

/// Polls until each has some of the `total` partitions, and gives their shares in order. No record may come.
pub fn share(members: &mut [&mut Consumer], total: usize) -> Vec<Vec<i32>> {
    let mut shares = Vec::new();
    eventually("the partitions are shared out", || {
        members.iter_mut().for_each(|member| assert!(member.poll(ms(1)).unwrap().is_none()));
        shares = members.iter().map(|member| partitions(member)).collect();
        shares.iter().all(|share| !share.is_empty()) && shares.concat().len() == total
    });
    shares.sort();
    shares
}
