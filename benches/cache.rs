//! `cargo bench --features broker --bench cache`: the broker's cache. Compare figures only within one run.

#[path = "../tests/support/mod.rs"]
mod support;
#[path = "../tests/support/updates.rs"]
mod updates;

use std::hint::black_box;
use std::time::Instant;

use criterion::{Criterion, criterion_group, criterion_main};
use kafka_protocol::messages::MetadataRequest;
use kafka_protocol::protocol::Encodable;
use kmeta::broker::MetadataCache;

use support::model::{Reply, Topic};
use support::workload::{self, API_VERSION};
use updates::{PLAINTEXT, Update};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const UPDATE_VERSION: i16 = 8;

fn apply(cache: &MetadataCache, body: &[u8]) {
    assert_eq!(cache.apply(black_box(body), UPDATE_VERSION).unwrap().refusal(), None);
}

fn holding(world: &Reply) -> MetadataCache {
    let cache = MetadataCache::new(world.cluster_id.as_deref().unwrap());
    apply(&cache, &Update::of(world).body(UPDATE_VERSION));
    cache
}

fn answers(criterion: &mut Criterion) {
    let mut request = Vec::new();
    MetadataRequest::default().with_topics(None).encode(&mut request, API_VERSION).unwrap();
    let mut group = criterion.benchmark_group("all topics");
    for (label, world) in [("medium", workload::medium()), ("degraded", workload::degraded())] {
        let (view, mut buffer) = (holding(&world).view(), Vec::new());
        view.answer(&request, API_VERSION, PLAINTEXT, &mut buffer).unwrap();
        let reply = buffer.clone();
        assert_eq!(reply.len(), world.body(API_VERSION).len());
        group.bench_function(format!("{label}, memcpy"), |b| {
            b.iter(|| {
                buffer.clear();
                black_box(&mut buffer).extend_from_slice(black_box(&reply));
            });
        });
        group.bench_function(format!("{label}, answer"), |b| {
            b.iter(|| {
                buffer.clear();
                view.answer(black_box(&request), API_VERSION, PLAINTEXT, black_box(&mut buffer)).unwrap()
            });
        });
    }
}

/// Goes round 1,000 topics twice, with another leader in each round, so that every delta is a change.
fn one_partition(criterion: &mut Criterion) {
    let mut world = workload::large();
    let cache = holding(&world);
    let topics = std::mem::take(&mut world.topics);
    let delta = |replica: usize, topic: &Topic| {
        let mut partition = topic.partitions[50].clone();
        (partition.leader, partition.epoch) = (partition.replicas[replica], 100 + replica as i32);
        let topic = Topic { name: topic.name.clone(), partitions: vec![partition], ..*topic };
        Update { topics: vec![topic], ..Update::of(&world) }.body(UPDATE_VERSION)
    };
    let round = |replica| topics.iter().step_by(10).map(move |topic| delta(replica, topic));
    let deltas: Vec<_> = round(1).chain(round(2)).collect();
    let mut deltas = deltas.iter().cycle();
    criterion
        .bench_function("delta/one partition of large", |b| b.iter(|| apply(&cache, deltas.next().unwrap())));
}

/// The delta names every partition with a replica on the dead broker: a tenth of each topic.
fn broker_death(criterion: &mut Criterion) {
    let mut before = workload::medium();
    let (cache, dead) = (holding(&before), before.brokers.last().unwrap().id);
    for topic in &mut before.topics {
        topic.partitions.retain(|partition| partition.replicas.contains(&dead));
    }
    let mut after = before.clone();
    after.brokers.pop();
    for partition in after.topics.iter_mut().flat_map(|topic| &mut topic.partitions) {
        partition.isr.retain(|id| *id != dead);
        (partition.leader, partition.epoch, partition.offline) =
            (partition.isr[0], partition.epoch + 1, vec![dead]);
    }
    let [revival, death] = [before, after].map(|world| Update::of(&world).body(UPDATE_VERSION));
    criterion.bench_function("delta/a broker of medium dies", |b| {
        b.iter_custom(|rounds| {
            let round = |_| {
                apply(&cache, &revival);
                let start = Instant::now();
                apply(&cache, &death);
                start.elapsed()
            };
            (0..rounds).map(round).sum()
        });
    });
}

criterion_group!(benches, answers, one_partition, broker_death);
criterion_main!(benches);
