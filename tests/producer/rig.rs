//! A cluster with a topic "t", and producers for it.

use std::ops::{Deref, Range};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use kmeta::embedded::{Api, EmbeddedCluster, EmbeddedClusterBuilder, Fault, LoggedRequest};
use kmeta::{
    Cluster, Compression, Config, Delivered, Delivery, Error, ErrorCode, ErrorKind, Metadata, Partitioner,
    Producer, Record, Topic,
};

pub use crate::support::fake_broker::{PATIENCE, eventually};
use crate::tap::Tap;

/// Longer than any test.
pub const HOUR: Duration = Duration::from_secs(3600);
pub const CODECS: [Compression; 5] =
    [Compression::None, Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd];

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub struct Rig {
    cluster: EmbeddedCluster,
    pub tap: Tap,
    opened: Mutex<Vec<Metadata>>,
}

impl Rig {
    /// Partition `n` is led by broker `n % brokers + 1`, and has a replica on each.
    pub fn new(brokers: i32, partitions: i32) -> Self {
        let rig = Self::of(builder(brokers).topic("t", partitions, brokers));
        (0..partitions).for_each(|number| rig.move_leader("t", number, number % brokers + 1).unwrap());
        rig
    }

    pub fn of(builder: EmbeddedClusterBuilder) -> Self {
        Self { cluster: builder.start().unwrap(), tap: Tap::default(), opened: Mutex::default() }
    }

    pub fn config(&self) -> Config {
        Config::new(self.bootstrap_servers())
            .linger(ms(0))
            .retry_backoff(ms(1))
            .retry_backoff_max(ms(10))
            .reconnect_backoff(ms(1))
            .reconnect_backoff_max(ms(10))
    }

    pub fn tapped(&self) -> Config {
        let tap = self.tap.clone();
        self.config().rewrite_address(move |host, port| Some((host.into(), tap.port_for(port)?)))
    }

    pub fn producer(&self, config: Config) -> Producer {
        self.adopt(Producer::connect(config).unwrap())
    }

    /// A producer whose partitioner calls `meddle` for each record.
    pub fn meddling(
        &self,
        config: Config,
        meddle: impl Fn(&Producer) + Clone + Send + Sync + 'static,
    ) -> Producer {
        let own = Arc::new(OnceLock::new());
        let for_partitioner = own.clone();
        let new = move || Meddler(for_partitioner.clone(), meddle.clone());
        own.get_or_init(|| self.adopt(Producer::connect_with_partitioner(config, new).unwrap())).clone()
    }

    /// It ends before the cluster does, whose ports other tests will get.
    pub fn adopt(&self, producer: Producer) -> Producer {
        self.opened.lock().unwrap().push(producer.metadata().clone());
        producer
    }

    /// A producer that has delivered record 0 to partition 0.
    pub fn warm(&self, config: Config) -> Producer {
        self.warm_with(config, Record::new("t").partition(0).value(&[0; 4]))
    }

    pub fn warm_with(&self, config: Config, first: Record<'_>) -> Producer {
        let producer = self.producer(config);
        producer.send(first).unwrap();
        producer.flush(PATIENCE).unwrap();
        producer
    }

    /// Until the faults are cleared.
    pub fn stall(&self) {
        self.inject(Fault::delay_request(Api::Produce, HOUR));
    }

    pub fn refuse(&self, code: ErrorCode, times: u64) {
        self.inject(Fault::fail_request(Api::Produce, code).times(times));
    }

    pub fn numbers(&self, topic: &str, partition: i32) -> Vec<u32> {
        self.records(topic, partition).unwrap().iter().map(|record| number(record.value().unwrap())).collect()
    }

    #[track_caller]
    pub fn assert_log(&self, partition: i32, numbers: impl IntoIterator<Item = u32>) {
        assert_eq!(self.numbers("t", partition), Vec::from_iter(numbers));
    }

    /// Since the last call.
    pub fn requests(&self, api: Api) -> Vec<LoggedRequest> {
        self.take_requests().into_iter().filter(|request| request.api() == api).collect()
    }

    pub fn await_requests(&self, api: Api, count: usize) {
        let mut seen = 0;
        eventually("the requests arrive", || {
            seen += self.requests(api).len();
            seen >= count
        });
    }

    pub fn await_sent(&self, batches: usize) {
        eventually("the batches are sent", || self.tap.sent().len() >= batches);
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
        self.tap.close();
    }
}

pub fn builder(brokers: i32) -> EmbeddedClusterBuilder {
    EmbeddedCluster::builder().brokers(brokers as usize).set("auto.create.topics.enable", "false")
}

/// Only a full batch, a flush or a full buffer gets anything sent.
pub fn lingering(config: Config) -> Config {
    config.linger(HOUR).delivery_timeout(2 * HOUR)
}

/// The number that a value starts with.
pub fn number(value: &[u8]) -> u32 {
    u32::from_be_bytes(value[..4].try_into().unwrap())
}

/// A value that starts with its number, and that no codec shrinks.
pub fn noise(number: u32, bytes: usize) -> Vec<u8> {
    [&number.to_be_bytes()[..], &crate::support::dice::seeded_bytes(number.into(), bytes - 4)].concat()
}

pub fn send(producer: &Producer, partition: i32, number: u32) -> Delivery {
    send_to(producer, "t", partition, number)
}

pub fn send_to(producer: &Producer, topic: &str, partition: i32, number: u32) -> Delivery {
    producer.send(Record::new(topic).partition(partition).value(&number.to_be_bytes())).unwrap()
}

pub fn send_all(producer: &Producer, partition: i32, numbers: Range<u32>) -> Vec<Delivery> {
    numbers.map(|number| send(producer, partition, number)).collect()
}

/// As `wait`, but a record that hangs fails the test.
#[track_caller]
pub fn fate(delivery: Delivery) -> Result<Delivered, Error> {
    let (sender, receiver) = std::sync::mpsc::channel();
    delivery.on_done(move |fate| drop(sender.send(fate)));
    receiver.recv_timeout(PATIENCE).expect("the record never ended")
}

#[track_caller]
pub fn offset(delivery: Delivery) -> i64 {
    fate(delivery).unwrap().offset().unwrap()
}

pub fn offsets(deliveries: Vec<Delivery>) -> Vec<i64> {
    deliveries.into_iter().map(offset).collect()
}

#[track_caller]
pub fn failure(delivery: Delivery) -> (ErrorKind, Option<ErrorCode>) {
    let error = fate(delivery).unwrap_err();
    (error.kind(), error.code())
}

/// Chooses partition 0, after a call that is given its own producer.
struct Meddler<F>(Arc<OnceLock<Producer>>, F);

impl<F: FnMut(&Producer)> Partitioner for Meddler<F> {
    fn partition(&mut self, _: &Topic, _: Option<&[u8]>, _: Option<&[u8]>, _: &Cluster) -> i32 {
        self.1(self.0.get().unwrap());
        0
    }
}
