use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use krafka::Kafka;
use krafka::producer::{Acks, DeliveryHandle, Producer, Record};
use tokio::runtime::{Builder, Runtime};

use super::{BATCH_BYTES, BUFFER_BYTES, Contender, KEY_COUNT, Key, LINGER, VALUE, fail, lap, note_delivery};

pub struct Krafka {
    producer: Arc<Producer>,
    topic: &'static str,
    runtime: Runtime,
}

impl Krafka {
    pub fn connect(bootstrap: &str, topic: &'static str, threads: usize) -> Self {
        // Its engine shares the senders' threads, which spares it wake-ups across cores.
        let runtime = Builder::new_multi_thread().worker_threads(threads).enable_all().build().unwrap();
        // No compression, murmur2 and five requests in flight are its defaults.
        let producer = runtime.block_on(async {
            let kafka = Kafka::builder(bootstrap).metadata_topic_cache_ttl(None).connect().await.unwrap();
            let builder = kafka.producer().acks(Acks::All).idempotent(true).metrics_push(false);
            builder.batch_size(BATCH_BYTES).linger(LINGER).buffer_memory(BUFFER_BYTES).build().await.unwrap()
        });
        Self { producer: Arc::new(producer), topic, runtime }
    }
}

async fn enqueue(producer: &Producer, topic: &str, key: &'static Key) -> DeliveryHandle {
    let record = Record::new(topic, Bytes::from_static(&VALUE)).key(Bytes::from_static(key));
    producer.enqueue(record).await.unwrap_or_else(|error| fail(error))
}

impl Contender for Krafka {
    fn saturate(&self, threads: usize, until: Instant) -> usize {
        let before = self.producer.metrics().producer.records_sent;
        let spawn = |thread| {
            let (producer, topic) = (self.producer.clone(), self.topic);
            self.runtime.spawn(async move {
                let mut sent = 0;
                while sent == 0 || Instant::now() < until {
                    for key in lap(thread, threads) {
                        // Its counters account for every record, for less than awaiting each.
                        drop(enqueue(&producer, topic, key).await);
                    }
                    sent += KEY_COUNT;
                }
                sent
            })
        };
        let senders: Vec<_> = (0..threads).map(spawn).collect();
        let sent = senders.into_iter().map(|sender| self.runtime.block_on(sender).unwrap()).sum();
        self.runtime.block_on(self.producer.flush()).unwrap_or_else(|error| fail(error));
        let after = self.producer.metrics().producer;
        assert_eq!((after.records_sent - before, after.errors), (sent as u64, 0));
        sent
    }

    fn send_timed(&self, key: &'static Key, due: Instant) {
        let handle = self.runtime.block_on(enqueue(&self.producer, self.topic, key));
        self.runtime
            .spawn(async move { handle.await.map_or_else(|error| fail(error), |_| note_delivery(due)) });
    }
}
