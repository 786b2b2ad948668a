//! The one copy of the logs, which stands in for all replicas.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use crate::TopicId;
use crate::broker_side::cache::{OFFSETS_TOPIC, TRANSACTIONS_TOPIC};
use crate::broker_side::controller::configs::Configs;
use crate::broker_side::controller::{Replicas, Shared};
use crate::broker_side::log::{LogSettings, Logs};
use crate::broker_side::server::data::{cleaner_settings, log_settings};
use crate::sync::Mutex;
use crate::time::unix_ms;

pub(super) struct DataPlane {
    pub(super) logs: Arc<Logs>,
    /// Broker, partition and topic.
    pub(super) held_out: Mutex<BTreeSet<(i32, i32, String)>>,
}

impl DataPlane {
    pub(super) fn new(logs: Logs) -> Self {
        Self { logs: Arc::new(logs), held_out: Mutex::default() }
    }
}

impl Replicas for DataPlane {
    fn is_held_out(&self, topic: &str, partition: i32, broker: i32) -> bool {
        let held_out = self.held_out.lock();
        !held_out.is_empty() && held_out.contains(&(broker, partition, topic.to_owned()))
    }

    fn delete_topic(&self, name: &str, id: Option<TopicId>) -> io::Result<()> {
        self.held_out.lock().retain(|(_, _, topic)| topic != name);
        self.logs.delete_topic(name, id)
    }
}

/// The logs are shared, so one broker's overrides stand for all.
pub(super) fn settings_of(configs: &Configs, topic: &str) -> LogSettings {
    log_settings(&configs.of_topic(topic, 1))
}

pub(super) async fn apply_retention(logs: Arc<Logs>, shared: Arc<Shared>) {
    let interval = Duration::from_millis(
        shared.configs.of_all_brokers().number("log.retention.check.interval.ms") as u64,
    );
    loop {
        tokio::time::sleep(interval).await;
        logs.apply_retention(|topic| settings_of(&shared.configs, topic), unix_ms());
    }
}

/// Kafka's own topics are compacted in any case.
pub(super) async fn compact_logs(logs: Arc<Logs>, shared: Arc<Shared>) {
    let settings = shared.configs.of_all_brokers();
    let interval = Duration::from_millis(settings.number("log.cleaner.backoff.ms").max(1) as u64);
    let is_cleaned = |topic: &str| {
        settings.flag("log.cleaner.enable") || [OFFSETS_TOPIC, TRANSACTIONS_TOPIC].contains(&topic)
    };
    loop {
        tokio::time::sleep(interval).await;
        logs.compact(
            |topic| is_cleaned(topic).then(|| cleaner_settings(&shared.configs.of_topic(topic, 1)))?,
            unix_ms(),
        );
    }
}
