use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant};

use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext};

use super::{Contender, Key, LINGER, VALUE, common_settings, fail, note_delivery, send_laps};

/// Hears only of failures, which is librdkafka's cheapest way to account for every record.
struct Failures;

impl ClientContext for Failures {}

impl ProducerContext for Failures {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            fail(error)
        }
    }
}

struct Timing;

impl ClientContext for Timing {}

impl ProducerContext for Timing {
    type DeliveryOpaque = Box<Instant>;

    fn delivery(&self, result: &DeliveryResult<'_>, due: Box<Instant>) {
        result.as_ref().map_or_else(|(error, _)| fail(error), |_| note_delivery(*due))
    }
}

pub struct Rdkafka {
    config: ClientConfig,
    topic: &'static str,
    saturated: OnceLock<ThreadedProducer<Failures>>,
    timed: OnceLock<ThreadedProducer<Timing>>,
}

impl Rdkafka {
    pub fn new(bootstrap: &str, topic: &'static str) -> Self {
        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", bootstrap)
            .set("queue.buffering.max.messages", "0")
            .set("enable.metrics.push", "false");
        for (key, value) in common_settings() {
            config.set(key, value);
        }
        Self { config, topic, saturated: OnceLock::new(), timed: OnceLock::new() }
    }

    fn send<C: ProducerContext>(&self, producer: &ThreadedProducer<C>, key: &Key, opaque: C::DeliveryOpaque) {
        let mut record = BaseRecord::with_opaque_to(self.topic, opaque).key(key).payload(&VALUE);
        while let Err((error, refused)) = producer.send(record) {
            if error != KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull) {
                fail(error)
            }
            // Far less than a full queue takes to drain, and it spends no CPU on retries.
            thread::sleep(LINGER);
            record = refused;
        }
    }
}

impl Contender for Rdkafka {
    fn saturate(&self, threads: usize, until: Instant) -> usize {
        let producer = self.saturated.get_or_init(|| {
            self.config
                .clone()
                .set("delivery.report.only.error", "true")
                .create_with_context(Failures)
                .unwrap()
        });
        let sent = send_laps(threads, until, |key| self.send(producer, key, ()));
        // The crate's `flush` would round the time up to 100 ms.
        while producer.in_flight_count() > 0 {
            thread::sleep(Duration::from_millis(2));
        }
        sent
    }

    fn send_timed(&self, key: &'static Key, due: Instant) {
        let producer = self.timed.get_or_init(|| self.config.create_with_context(Timing).unwrap());
        self.send(producer, key, Box::new(due));
    }
}
