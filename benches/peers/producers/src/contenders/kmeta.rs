use std::sync::Arc;

use kmeta::{Config, Producer, Record};

use super::{Contender, Input, Laps, fail, hear, librdkafka_settings};
use crate::case::{Case, Results};
use crate::support::fake_broker::PATIENCE;

pub struct Kmeta {
    producer: Producer,
}

impl Kmeta {
    pub fn connect(bootstrap: &str, case: Case) -> Self {
        let mut config = Config::new(bootstrap);
        for (key, value) in librdkafka_settings(case) {
            config = config.set(key, &value).unwrap();
        }
        let producer = Producer::connect(config).unwrap();
        let producer = match case.results {
            Results::Dropped => producer,
            Results::Each => producer.with_listener(|tag, fate| hear(tag as usize, fate)),
        };
        Self { producer }
    }

    /// Only a listener reads the tag.
    fn send(&self, number: usize, input: &Input) {
        let record = Record::new(&input.topic).key(&input.key).value(&input.value).tag(number as u64);
        self.producer.send(record).unwrap_or_else(|error| fail(error));
    }
}

impl Contender for Kmeta {
    fn saturate(&self, laps: &Arc<Laps>) {
        let before = self.producer.stats().delivered();
        laps.send_all(|number, input| self.send(number, input));
        self.producer.flush(PATIENCE).unwrap_or_else(|error| fail(error));
        assert_eq!(self.producer.stats().delivered() - before, laps.sent() as u64);
    }

    fn send_timed(&self, number: usize, input: &'static Input) {
        self.send(number, input);
    }
}
