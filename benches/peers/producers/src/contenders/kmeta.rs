use std::time::Instant;

use kmeta::{Config, Delivery, Producer, Record};

use super::{Contender, Key, VALUE, common_settings, fail, note_delivery, send_laps};
use crate::support::fake_broker::PATIENCE;

pub struct Kmeta {
    producer: Producer,
    topic: &'static str,
}

impl Kmeta {
    pub fn connect(bootstrap: &str, topic: &'static str) -> Self {
        let settings = common_settings().into_iter();
        let config =
            settings.fold(Config::new(bootstrap), |config, (key, value)| config.set(key, &value).unwrap());
        Self { producer: Producer::connect(config).unwrap(), topic }
    }

    fn send(&self, key: &Key) -> Delivery {
        self.producer.send(Record::new(self.topic).key(key).value(&VALUE)).unwrap_or_else(|error| fail(error))
    }
}

impl Contender for Kmeta {
    fn saturate(&self, threads: usize, until: Instant) -> usize {
        let before = self.producer.stats().delivered();
        let sent = send_laps(threads, until, |key| drop(self.send(key)));
        self.producer.flush(PATIENCE).unwrap_or_else(|error| fail(error));
        assert_eq!(self.producer.stats().delivered() - before, sent as u64);
        sent
    }

    fn send_timed(&self, key: &'static Key, due: Instant) {
        self.send(key).on_done(move |fate| fate.map_or_else(|error| fail(error), |_| note_delivery(due)));
    }
}
