//! `cargo bench`: lookups, many keys, decoding, updates and building. Compare figures only within one run.

#[path = "../tests/support/mod.rs"]
mod support;

use std::hint::black_box;
use std::time::{Duration, Instant};

use bytes::Bytes;
use criterion::{Bencher, Criterion, Throughput, criterion_group, criterion_main};
use kafka_protocol::messages::MetadataResponse;
use kafka_protocol::protocol::Decodable;
use kmeta::driver::LeaderHint;
use kmeta::{Cluster, KeyColumn, NodeId, Route, RowGroups, Sticky, TopicHandle, murmur2};

use support::model::Reply;
use support::sim::{Sim, config};
use support::workload::{self, API_VERSION, KeySet};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const INPUTS: usize = 1024;
const MANY_KEYS: usize = 4096;

fn tracking(world: &Reply) -> (Sim, Vec<TopicHandle>) {
    let sim = Sim { api_version: API_VERSION, ..Sim::new(config()) };
    let handles = world.topics.iter().map(|topic| sim.metadata.track(&topic.name).unwrap()).collect();
    (sim, handles)
}

fn following(world: &Reply) -> (Sim, Vec<TopicHandle>) {
    let (mut sim, handles) = tracking(world);
    sim.apply(&world.frame(API_VERSION));
    (sim, handles)
}

/// Times `lookup` on one input after another, none of which the compiler can see.
fn each<I: Copy, R>(bencher: &mut Bencher<'_>, inputs: &[I; INPUTS], mut lookup: impl FnMut(I) -> R) {
    let (inputs, mut turn) = (black_box(inputs), 0_usize);
    bencher.iter(|| {
        turn += 1;
        lookup(inputs[turn % INPUTS])
    });
}

fn lookups(criterion: &mut Criterion) {
    let (sim, handles) = following(&workload::medium());
    let (metadata, handle, mut reader) = (&sim.metadata, &handles[500], sim.metadata.reader());
    let (keys, mut random) = (workload::keys(INPUTS), fastrand::Rng::with_seed(4));
    let keys: [&[u8]; INPUTS] = std::array::from_fn(|n| &keys[n][..]);
    let names: Vec<String> = handles.iter().map(|handle| handle.name().into()).collect();
    let hot_name = keys.map(|key| (&*names[500], key));
    let any_name = keys.map(|key| (&*names[random.usize(..names.len())], key));
    let partitions = keys.map(|_| random.i32(0..100));
    let leaders = handle.with_topic(support::sim::leaders).unwrap();
    let mut sticky = Sticky::default();

    let mut group = criterion.benchmark_group("lookup");
    group.bench_function("floor", |b| {
        each(b, &keys, |key| {
            let leaders = black_box(&leaders);
            let partition = (murmur2(key) & 0x7fff_ffff) % leaders.len() as u32;
            (partition, leaders[partition as usize])
        });
    });
    group.bench_function("reader and handle", |b| {
        each(b, &keys, |key| reader.route(black_box(handle), key).unwrap())
    });
    group.bench_function("shared handle", |b| each(b, &keys, |key| black_box(handle).route(key).unwrap()));
    for (label, inputs) in [("one name", &hot_name), ("any name", &any_name)] {
        group.bench_function(format!("reader, {label}"), |b| {
            each(b, inputs, |(name, key)| reader.route(name, key).unwrap())
        });
        group.bench_function(format!("metadata, {label}"), |b| {
            each(b, inputs, |(name, key)| metadata.route(name, key).unwrap())
        });
    }
    group.bench_function("sticky", |b| {
        each(b, &keys, |value| reader.route_with(black_box(handle), &mut sticky, None, Some(value)).unwrap());
    });
    group.bench_function("leader", |b| {
        each(b, &partitions, |partition| {
            reader.topic(black_box(handle)).unwrap().leader(partition).unwrap().port()
        });
    });
    group.bench_function("node", |b| {
        each(b, &partitions.map(|n| NodeId::new(n % 30 + 1)), |id| reader.cluster().node(id).unwrap().port());
    });
}

fn many_keys(criterion: &mut Criterion) {
    let medium = workload::medium();
    let cluster = Cluster::decode(&medium.body(API_VERSION), API_VERSION).unwrap();
    let topic = cluster.topic(&medium.topics[0].name).unwrap();
    let mut routes = Vec::new();
    let mut groups = RowGroups::new();
    for (label, lens) in [("16 bytes", 16..=16), ("36 bytes", 36..=36), ("5 to 40 bytes", 5..=40)] {
        let set = KeySet::new(MANY_KEYS, lens);
        let keys = set.slices();
        let column = || KeyColumn::new(black_box(&set.bytes), &set.offsets).unwrap();
        let mut group = criterion.benchmark_group(format!("keys of {label}"));
        group.throughput(Throughput::Elements(MANY_KEYS as u64));
        let mut bench = |name: &str, fill: &dyn Fn(&mut Vec<Route>)| {
            group.bench_function(name, |b| {
                b.iter(|| {
                    routes.clear();
                    fill(black_box(&mut routes));
                });
            });
        };
        bench("one by one", &|routes| routes.extend(keys.iter().map(|key| topic.route(key).unwrap())));
        bench("as slices", &|routes| topic.route_many(&keys, routes).unwrap());
        bench("as a column", &|routes| topic.route_many(column(), routes).unwrap());
        group.bench_function("grouped", |b| {
            b.iter(|| topic.group_rows(column(), black_box(&mut groups)).unwrap())
        });
    }
}

fn building(criterion: &mut Criterion) {
    let cluster = Cluster::decode(&workload::medium().body(API_VERSION), API_VERSION).unwrap();
    let builder = cluster.to_builder();
    let mut group = criterion.benchmark_group("medium cluster");
    group.sample_size(20);
    group.bench_function("build", |b| rounds(b, || timed(|| builder.build().unwrap())));
    group.bench_function("map addresses", |b| {
        rounds(b, || timed(|| cluster.map_addresses(|broker| ("proxy", broker.port())).unwrap()));
    });
    group.bench_function("encode", |b| rounds(b, || timed(|| cluster.encode(API_VERSION).unwrap())));
}

/// Times only what `round` says that it spent, leaving out its setting up and freeing.
fn rounds(bencher: &mut Bencher<'_>, mut round: impl FnMut() -> Duration) {
    bencher.iter_custom(|count| (0..count).map(|_| round()).sum());
}

fn timed<T>(work: impl FnOnce() -> T) -> Duration {
    let start = Instant::now();
    let _result = black_box(work());
    start.elapsed()
}

fn timed_update(sim: &mut Sim, frame: &[u8]) -> Duration {
    sim.metadata.request_update();
    let fetch = sim.request();
    timed(|| sim.metadata.update(fetch, frame, sim.now).unwrap())
}

fn decoding(criterion: &mut Criterion) {
    let workloads = [
        ("small", workload::small as fn() -> Reply),
        ("medium", workload::medium),
        ("degraded", workload::degraded),
        ("large", workload::large),
    ];
    for (name, world) in workloads {
        let world = world();
        let (body, frame) = (Bytes::from(world.body(API_VERSION)), world.frame(API_VERSION));
        let mut group = criterion.benchmark_group(format!("decode {name}"));
        group.sample_size(20);
        group.bench_function("kafka-protocol", |b| {
            rounds(b, || timed(|| MetadataResponse::decode(&mut body.clone(), API_VERSION).unwrap()))
        });
        group.bench_function("to a snapshot", |b| {
            rounds(b, || timed(|| Cluster::decode(&body, API_VERSION).unwrap()))
        });
        group.bench_function("merged and published", |b| {
            rounds(b, || {
                let (mut sim, _handles) = tracking(&world);
                timed_update(&mut sim, &frame)
            });
        });
    }
}

fn updates(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("update");
    let medium = workload::medium();
    let ((mut sim, _handles), frame) = (following(&medium), medium.frame(API_VERSION));
    let mut copy = frame.clone();
    group.bench_function("memcpy of medium", |b| {
        b.iter(|| black_box(&mut copy).copy_from_slice(black_box(&frame)))
    });
    group.bench_function("unchanged medium", |b| rounds(b, || timed_update(&mut sim, &frame)));

    let (large, added) = (workload::large(), workload::added_to_large());
    let ((mut sim, handles), added_frame, mut epoch) = (following(&large), added.frame(API_VERSION), 100);
    group.bench_function("one added topic on large", |b| {
        rounds(b, || {
            sim.metadata.forget(&added.topics[0].name);
            timed(|| (sim.metadata.track(&added.topics[0].name), sim.answer_next(&added_frame)))
        });
    });
    group.bench_function("one hint on large", |b| {
        b.iter(|| {
            epoch += 1;
            let topic = handles[epoch as usize * 7919 % handles.len()].name();
            let hint = LeaderHint::new(topic, epoch % 100, NodeId::new(epoch % 100 + 1), epoch);
            assert_eq!(sim.metadata.apply_leader_hints(&[hint], &[]).unwrap(), 1);
        });
    });
}

criterion_group! {
    name = benches;
    config = Criterion::default().warm_up_time(Duration::from_millis(500)).measurement_time(Duration::from_secs(2));
    targets = lookups, many_keys, decoding, updates, building
}
criterion_main!(benches);
