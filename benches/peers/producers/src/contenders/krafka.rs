use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use krafka::producer::{Acks, DeliveryHandle, Producer, Record};
use krafka::{Compression, Kafka};
use tokio::runtime::{Builder, Runtime};
use tokio::task::coop::unconstrained;

use super::{BATCH_BYTES, BUFFER_BYTES, Contender, Input, Laps, fail, hear, level};
use crate::case::{Case, Results};

/// How many records are sent between two looks at the results.
const LOOK_EVERY: usize = 256;

pub struct Krafka {
    producer: Arc<Producer>,
    results: Results,
    runtime: Runtime,
}

impl Krafka {
    pub fn connect(bootstrap: &str, case: Case) -> Self {
        let compression = match case.codec {
            "none" => Compression::None,
            "gzip" => Compression::Gzip,
            "snappy" => Compression::Snappy,
            "lz4" => Compression::Lz4,
            "zstd" => Compression::Zstd,
            other => panic!("unknown codec {other:?}"),
        };
        // Its engine shares the senders' threads, which spares it wake-ups across cores.
        let runtime = Builder::new_multi_thread().worker_threads(case.threads).enable_all().build().unwrap();
        // Murmur2 and five requests in flight are its defaults.
        let producer = runtime.block_on(async {
            let kafka = Kafka::builder(bootstrap).metadata_topic_cache_ttl(None).connect().await.unwrap();
            let builder = kafka.producer().acks(Acks::All).idempotent(true).metrics_push(false);
            let builder = builder.batch_size(BATCH_BYTES).linger(case.linger).buffer_memory(BUFFER_BYTES);
            builder.compression(compression).compression_level(level(case)).build().await.unwrap()
        });
        Self { producer: Arc::new(producer), results: case.results, runtime }
    }
}

async fn enqueue(producer: &Producer, input: &'static Input) -> DeliveryHandle {
    let record =
        Record::new(&*input.topic, Bytes::from_static(&input.value)).key(Bytes::from_static(&input.key));
    producer.enqueue(record).await.unwrap_or_else(|error| fail(error))
}

/// Takes the oldest results that are there already, which needs no task and no wake-up for a record.
fn hear_ready(pending: &mut VecDeque<(usize, DeliveryHandle)>) {
    let mut context = Context::from_waker(Waker::noop());
    while let Some((number, handle)) = pending.front_mut()
        && let Poll::Ready(result) = Pin::new(handle).poll(&mut context)
    {
        hear(*number, result);
        pending.pop_front();
    }
}

async fn send_laps(producer: Arc<Producer>, laps: Arc<Laps>, thread: usize, results: Results) {
    let mut pending = VecDeque::new();
    while let Some(lap) = laps.take(thread) {
        for (number, input) in lap {
            let handle = enqueue(&producer, input).await;
            if results == Results::Dropped {
                // Its counters account for every record, for less than awaiting each.
                continue;
            }
            pending.push_back((number, handle));
            if number % LOOK_EVERY == 0 {
                // Otherwise tokio's budget would hide results that are there.
                unconstrained(async { hear_ready(&mut pending) }).await;
            }
        }
    }
    for (number, handle) in pending {
        hear(number, handle.await);
    }
}

impl Contender for Krafka {
    fn saturate(&self, laps: &Arc<Laps>) {
        let before = self.producer.metrics().producer.records_sent;
        let spawn =
            |thread| self.runtime.spawn(send_laps(self.producer.clone(), laps.clone(), thread, self.results));
        let senders: Vec<_> = (0..laps.threads).map(spawn).collect();
        for sender in senders {
            self.runtime.block_on(sender).unwrap();
        }
        self.runtime.block_on(self.producer.flush()).unwrap_or_else(|error| fail(error));
        let after = self.producer.metrics().producer;
        assert_eq!((after.records_sent - before, after.errors), (laps.sent() as u64, 0));
    }

    fn send_timed(&self, number: usize, input: &'static Input) {
        let handle = self.runtime.block_on(enqueue(&self.producer, input));
        // In a queue, a result would wait for those of other partitions.
        self.runtime.spawn(async move { hear(number, handle.await) });
    }
}
