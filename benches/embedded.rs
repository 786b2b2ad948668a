//! `cargo bench --features embedded --bench embedded`: starting, creating topics, failing over, and searching logs.

#[path = "../tests/support/mod.rs"]
mod support;

use std::time::{Duration, Instant};

use criterion::{BatchSize, BenchmarkId, Criterion, criterion_group, criterion_main};
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{
    CreateTopicsRequest, FetchRequest, ListOffsetsRequest, ProduceRequest, TopicName,
};
use kmeta::NodeId;
use kmeta::embedded::EmbeddedCluster;

use support::raw_client::{Batch, RawClient};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn start(c: &mut Criterion) {
    let start = || EmbeddedCluster::builder().brokers(3).topic("t", 12, 3).start().unwrap();
    c.bench_function("three nodes and a topic, until ready", |b| {
        b.iter_batched(|| (), |()| start(), BatchSize::PerIteration)
    });
}

fn create_topics(c: &mut Criterion) {
    let names = |count: usize| (0..count).map(|number| format!("orders_eu.{number}"));
    let builder = || EmbeddedCluster::builder().brokers(3);
    let mut group = c.benchmark_group("creating topics");
    group
        .sample_size(10)
        .sampling_mode(criterion::SamplingMode::Flat)
        .warm_up_time(Duration::from_millis(100));
    for count in [2000, 4000, 8000] {
        group.bench_function(BenchmarkId::new("in the builder", count), |b| {
            let with_topics = || names(count).fold(builder(), |builder, name| builder.topic(name, 1, 3));
            b.iter_batched(with_topics, |builder| builder.start().unwrap(), BatchSize::PerIteration)
        });
        let mut on_fresh_cluster = |way, create: &dyn Fn(&EmbeddedCluster)| {
            group.bench_function(BenchmarkId::new(way, count), |b| {
                b.iter_batched_ref(
                    || builder().start().unwrap(),
                    |cluster| create(cluster),
                    BatchSize::PerIteration,
                )
            });
        };
        on_fresh_cluster("in one request", &|cluster| {
            let topic = |name: String| {
                CreatableTopic::default().with_name(TopicName(name.into())).with_num_partitions(1)
            };
            let topics = names(count).map(|name| topic(name).with_replication_factor(3));
            let request =
                CreateTopicsRequest::default().with_topics(topics.collect()).with_timeout_ms(60_000);
            let response = RawClient::connect(cluster.address(1).unwrap()).call(&request, 7);
            assert_eq!(response.topics.iter().filter(|topic| topic.error_code == 0).count(), count);
        });
        on_fresh_cluster("one by one", &|cluster| {
            names(count).for_each(|name| cluster.create_topic(&name, 1, 3).unwrap())
        });
    }
}

/// The medium workload. The time runs from the kill until every other cache has applied the update.
fn failover(c: &mut Criterion) {
    let cluster = EmbeddedCluster::builder().brokers(30).racks(["a", "b", "c"]).start().unwrap();
    (0..1000)
        .for_each(|topic| cluster.create_topic(&format!("payments.events.{topic:011}"), 100, 3).unwrap());
    let mut victims = (1..=30).map(NodeId::new).cycle();
    let mut fail = |is_controller: bool| {
        let controller = cluster.controller_id().unwrap();
        let victim = victims.find(|id| (*id == controller) == is_controller).unwrap();
        let started = Instant::now();
        cluster.kill_broker(victim).unwrap();
        let elapsed = started.elapsed();
        for view in (1..=30).filter_map(|id| cluster.view_at(id).ok()) {
            assert!(view.cluster().node(victim).is_none());
            assert!(view.cluster().topics().all(|topic| topic.available_partitions().len() == 100));
        }
        cluster.restart_broker(victim).unwrap();
        elapsed
    };
    let mut group = c.benchmark_group("failure on medium, until all caches know");
    group
        .sample_size(20)
        .sampling_mode(criterion::SamplingMode::Flat)
        .measurement_time(Duration::from_secs(2))
        .warm_up_time(Duration::from_millis(300));
    group.bench_function("a broker", |b| b.iter_custom(|count| (0..count).map(|_| fail(false)).sum()));
    group
        .sample_size(10)
        .bench_function("the controller", |b| b.iter_custom(|count| (0..count).map(|_| fail(true)).sum()));
}

/// Logs of one-record batches in segments of 1 MiB, asked over loopback for a random offset or time.
fn search(c: &mut Criterion) {
    let mut group = c.benchmark_group("log search, by batches in the log");
    group.measurement_time(Duration::from_secs(2)).warm_up_time(Duration::from_millis(500));
    for batches in [1 << 10, 1 << 15, 1 << 20] {
        let builder =
            EmbeddedCluster::builder().brokers(1).topic("t", 1, 1).set("log.segment.bytes", "1048576");
        let cluster = builder.set("log.retention.ms", "-1").start().unwrap();
        let mut client = RawClient::connect(cluster.address(1).unwrap());
        let name = || TopicName("t".into());
        for first in (0..batches).step_by(1024) {
            let data = |time| {
                PartitionProduceData::default()
                    .with_records(Some(Batch::of(["value"]).timestamps([time]).encode()))
            };
            let topic = TopicProduceData::default()
                .with_name(name())
                .with_partition_data((first..first + 1024).map(data).collect());
            client.call(&ProduceRequest::default().with_acks(1).with_topic_data(vec![topic]), 9);
        }

        group.bench_function(BenchmarkId::new("offset", batches), |b| {
            b.iter(|| {
                let offset = fastrand::i64(0..batches);
                let partition =
                    FetchPartition::default().with_fetch_offset(offset).with_partition_max_bytes(1);
                let topic = FetchTopic::default().with_topic(name()).with_partitions(vec![partition]);
                let response = client.call(&FetchRequest::default().with_topics(vec![topic]), 12);
                assert_eq!(
                    response.responses[0].partitions[0].records.as_ref().unwrap()[..8],
                    offset.to_be_bytes()
                );
            });
        });
        group.bench_function(BenchmarkId::new("time", batches), |b| {
            b.iter(|| {
                let time = fastrand::i64(0..batches);
                let topic = ListOffsetsTopic::default()
                    .with_name(name())
                    .with_partitions(vec![ListOffsetsPartition::default().with_timestamp(time)]);
                let response = client.call(&ListOffsetsRequest::default().with_topics(vec![topic]), 7);
                assert_eq!(response.topics[0].partitions[0].offset, time);
            });
        });
    }
}

criterion_group!(benches, start, create_topics, failover, search);
criterion_main!(benches);
