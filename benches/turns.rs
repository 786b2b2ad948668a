//! `cargo bench --features consumer,embedded --bench turns`: the I/O thread's CPU time for one record at a time,
//! beside partitions for which nothing happens. It reads Linux's scheduler statistics.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use criterion::{BenchmarkId, Criterion, SamplingMode, criterion_group, criterion_main};
use kmeta::embedded::{Api, EmbeddedCluster, Fault};
use kmeta::{Config, Consumer, OffsetReset, Producer, Record};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const PATIENCE: Duration = Duration::from_secs(3600);
const OTHERS: [i32; 3] = [0, 1000, 10_000];

struct IoThread(PathBuf);

impl IoThread {
    /// The one thread that `connect` starts.
    fn of<T>(connect: impl FnOnce() -> T) -> (T, Self) {
        let threads =
            || BTreeSet::from_iter(fs::read_dir("/proc/self/task").unwrap().map(|it| it.unwrap().path()));
        let before = threads();
        let handle = connect();
        let [thread] = Vec::from_iter(&threads() - &before).try_into().expect("one new thread");
        (handle, Self(thread))
    }

    fn cpu_time(&self) -> Duration {
        let stat = fs::read_to_string(self.0.join("schedstat")).unwrap();
        Duration::from_nanos(stat.split(' ').next().unwrap().parse().unwrap())
    }

    fn measure(&self, c: &mut Criterion, name: &str, others: i32, mut one_record: impl FnMut()) {
        let mut group = c.benchmark_group(name);
        group.sample_size(10).sampling_mode(SamplingMode::Flat);
        group.warm_up_time(Duration::from_millis(300)).measurement_time(Duration::from_millis(1500));
        group.bench_function(BenchmarkId::from_parameter(others), |b| {
            b.iter_custom(|count| {
                let before = self.cpu_time();
                (0..count).for_each(|_| one_record());
                self.cpu_time() - before
            });
        });
    }
}

fn config(cluster: &EmbeddedCluster) -> Config {
    Config::new(cluster.bootstrap_servers()).linger(Duration::ZERO).delivery_timeout(PATIENCE)
}

/// All are on one broker, and so in one fetch session.
fn consumer(c: &mut Criterion) {
    for others in OTHERS {
        let cluster = EmbeddedCluster::builder().brokers(1).topic("t", others + 1, 1).start().unwrap();
        let producer = Producer::connect(config(&cluster)).unwrap();
        let config = config(&cluster).auto_offset_reset(OffsetReset::Earliest);
        let (mut consumer, thread) = IoThread::of(|| Consumer::connect(config).unwrap());
        consumer.assign((0..=others).map(|partition| ("t", partition))).unwrap();
        let mut one_record = || {
            producer.send(Record::new("t").partition(0).value("a")).unwrap();
            consumer.poll(PATIENCE).unwrap().unwrap();
        };
        one_record();
        thread.measure(c, "consumer, by idle partitions", others, one_record);
    }
}

/// The others have records, and a leader that doesn't answer.
fn producer(c: &mut Criterion) {
    for others in OTHERS {
        let cluster = EmbeddedCluster::builder().brokers(2).topic("t", 2 * others + 2, 1).start().unwrap();
        cluster.inject(Fault::delay_request(Api::Produce, PATIENCE).broker(2));
        let config = config(&cluster).request_timeout(PATIENCE / 2);
        let (producer, thread) = IoThread::of(|| Producer::connect(config).unwrap());
        let routes = producer.partitions_for("t").unwrap();
        let led_by =
            |broker: i32| routes.iter().filter(move |route| route.leader_id() == Some(broker.into()));
        let send = |partition| producer.send(Record::new("t").partition(partition).value("a")).unwrap();
        led_by(2).take(others as usize).for_each(|route| drop(send(route.partition())));
        let flowing = led_by(1).next().unwrap().partition();
        thread.measure(c, "producer, by stalled partitions", others, || drop(send(flowing).wait().unwrap()));
        producer.metadata().close();
    }
}

criterion_group!(benches, consumer, producer);
criterion_main!(benches);
