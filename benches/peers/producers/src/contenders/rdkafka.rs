use std::sync::Arc;
use std::thread;
use std::time::Duration;

use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext};

use super::{Contender, Input, Laps, fail, hear, librdkafka_settings};
use crate::case::{Case, Results};

struct Reports;

impl ClientContext for Reports {}

impl ProducerContext for Reports {
    /// The record's number travels in the pointer, so nothing is allocated for it.
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, number: usize) {
        hear(number, result.as_ref().map_err(|(error, _)| error));
    }
}

pub struct Rdkafka {
    producer: ThreadedProducer<Reports>,
}

impl Rdkafka {
    pub fn new(bootstrap: &str, case: Case) -> Self {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", bootstrap);
        config.set("queue.buffering.max.messages", "0");
        config.set("enable.metrics.push", "false");
        // To hear only of failures is librdkafka's cheapest way to account for every record.
        config.set("delivery.report.only.error", (case.results == Results::Dropped).to_string());
        for (key, value) in librdkafka_settings(case) {
            config.set(key, value);
        }
        Self { producer: config.create_with_context(Reports).unwrap() }
    }

    fn send(&self, number: usize, input: &Input) {
        let mut record =
            BaseRecord::with_opaque_to(&input.topic, number).key(&input.key).payload(&input.value);
        while let Err((error, refused)) = self.producer.send(record) {
            if error != KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull) {
                fail(error)
            }
            // Far less than a full queue takes to drain, and it spends no CPU on retries.
            thread::sleep(Duration::from_millis(5));
            record = refused;
        }
    }
}

impl Contender for Rdkafka {
    fn saturate(&self, laps: &Arc<Laps>) {
        laps.send_all(|number, input| self.send(number, input));
        // The crate's `flush` would round the time up to 100 ms.
        while self.producer.in_flight_count() > 0 {
            thread::sleep(Duration::from_millis(2));
        }
    }

    fn send_timed(&self, number: usize, input: &'static Input) {
        self.send(number, input);
    }
}
