//! What the settings, taken together, give reason to warn of.

use super::{Config, GroupProtocol, TlsVersions};

impl Config {
    /// What doesn't keep the settings from being used, but may not do what was meant: unknown keys, keys
    /// of other clients that kmeta doesn't honour, with what it does instead, and security settings that
    /// the protocol doesn't use. [`Metadata::new`](crate::Metadata::new) logs them.
    pub fn warnings(&self) -> Vec<String> {
        let is_only_tls12 = self.ssl_enabled_protocols == TlsVersions::Only12;
        let of_keys = self
            .extras
            .warnings
            .iter()
            .filter(|warning| !(is_only_tls12 && warning.setting == Some("ssl.protocol")))
            .map(|warning| warning.text.clone());
        of_keys
            .chain(self.partly_used_settings())
            .chain(self.overruled_settings())
            .chain(self.unused_security())
            .collect()
    }

    /// A warning for those who place keys, if the settings look like librdkafka's and name no partitioner:
    /// its default puts a key on another partition than kmeta's, which is Java's. A producer logs it.
    ///
    /// ```
    /// let config = kmeta::Config::default().set("metadata.broker.list", "kafka-1:9092")?;
    /// assert!(config.partitioner_warning().is_some());
    /// assert!(config.partitioner("consistent_random").partitioner_warning().is_none());
    /// # Ok::<(), kmeta::Error>(())
    /// ```
    pub fn partitioner_warning(&self) -> Option<String> {
        let key = self.extras.given.librdkafka_key?;
        let is_chosen = self.given_key("partitioner").is_some()
            || self.partitioner_class.is_some()
            || self.partitioner_ignore_keys;
        (!is_chosen).then(|| {
            format!(
                "{key} is librdkafka's, and no partitioner is set: kmeta places keys as Java does, on other \
                 partitions than librdkafka; set partitioner=consistent_random to keep librdkafka's, or \
                 partitioner=murmur2_random for Java's"
            )
        })
    }

    /// Under this module's target, so that a program that prints them itself can leave them out.
    pub(crate) fn log_warnings(warnings: impl IntoIterator<Item = String>) {
        for warning in warnings {
            tracing::warn!("{}", warning.escape_debug());
        }
    }

    /// Settings that do less than they say, because of another.
    fn partly_used_settings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        let mut warn = |setting, text: &str| warnings.push(format!("{}: {text}", self.key(setting)));
        if let Some((_, setting)) = self.slow_lz4_level().filter(|_| !cfg!(feature = "lz4-levels")) {
            warn(setting, "passed over: LZ4's slower levels need kmeta's cargo feature `lz4-levels`");
        }
        let is_classic = self.group_protocol == GroupProtocol::Classic;
        if is_classic && self.group_remote_assignor.is_some() {
            warn("group.remote.assignor", "passed over: it needs group.protocol=consumer");
        }
        for setting in ["heartbeat.interval.ms", "partition.assignment.strategy", "exclude.internal.topics"] {
            if !is_classic && self.given_key(setting).is_some() {
                warn(setting, "passed over: with group.protocol=consumer, the broker decides");
            }
        }
        warnings
    }

    /// Contradictions that a producer settles.
    pub(crate) fn overruled_settings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        let mut warn = |setting, text: &str| warnings.push(format!("{}: {text}", self.key(setting)));
        if self.is_topic_acks_overruled() {
            warn("acks", "passed over: with enable.idempotence=true, kmeta waits for all replicas");
        }
        if self.is_linger_overruled() {
            let linger = self.key("linger.ms");
            warn("delivery.timeout.ms", &format!("it isn't above {linger}, so kmeta lingers for half of it"));
        }
        warnings
    }
}
