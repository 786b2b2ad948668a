//! Typed settings, which can also be given as strings under Java's key names.

mod seeds;
mod value;

use std::time::Duration;

use crate::Error;
pub(crate) use seeds::parse_seeds;
use value::Value;

/// Declares each setting once: its field, default, builder method, and the keys that set it.
macro_rules! settings {
    ($($(#[$doc:meta])* $field:ident: $type:ident = $default:expr, $key:literal $(| $alias:literal)*;)*) => {
        /// Settings for a [`Metadata`](crate::Metadata) and the client that drives it.
        ///
        /// ```
        /// use std::time::Duration;
        ///
        /// let config = kmeta::Config::new("kafka-1:9092,kafka-2:9092")
        ///     .metadata_max_age(Duration::from_secs(60))
        ///     .set("retry.backoff.ms", "50")?;
        /// # Ok::<(), kmeta::Error>(())
        /// ```
        #[derive(Clone, Debug)]
        #[must_use]
        pub struct Config {
            $(pub(crate) $field: $type,)*
        }

        impl Default for Config {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }

        impl Config {
            $(
                $(#[$doc])*
                #[doc = concat!("\n\nKey: `", $key, "`. Default: `", stringify!($default), "`.")]
                pub fn $field(mut self, value: setter_argument!($type)) -> Self {
                    self.$field = value.into();
                    self
                }
            )*

            /// Sets one setting by its key. Times are in milliseconds.
            ///
            /// # Errors
            /// If the key is unknown or the value doesn't fit it.
            pub fn set(mut self, key: &str, value: &str) -> Result<Self, Error> {
                let invalid = |wanted| Error::invalid_input(format!("{key}: expected {wanted}, got {value:?}"));
                match key.trim() {
                    $($key $(| $alias)* => self.$field = Value::parse(value.trim()).map_err(invalid)?,)*
                    _ => return Err(Error::invalid_input(format!("unknown setting {key:?}"))),
                }
                Ok(self)
            }
        }
    };
}

/// Text settings take anything string-like; numbers take their own type, so that literals infer.
macro_rules! setter_argument {
    (String) => { impl Into<String> };
    ($type:ident) => { $type };
}

settings! {
    /// The seeds: `host:port` pairs, separated by commas. The port defaults to 9092.
    bootstrap_servers: String = String::new(), "bootstrap.servers" | "metadata.broker.list";
    /// The name that brokers log, and apply quotas to.
    client_id: String = String::from("kmeta"), "client.id";
    /// How long after the last full refresh the next is due, even if nothing asks for one.
    metadata_max_age: Duration = Duration::from_secs(300), "metadata.max.age.ms" | "topic.metadata.refresh.interval.ms";
    /// How long a topic with no handle and no lookups stays tracked, at least.
    metadata_max_idle: Duration = Duration::from_secs(300), "metadata.max.idle.ms";
    /// How long a topic keeps its routes while brokers answer it with a retriable error.
    topic_error_grace: Duration = Duration::from_secs(30), "topic.metadata.propagation.max.ms";
    /// Whether [`Metadata::request_creation`](crate::Metadata::request_creation) has any effect.
    /// Nothing else ever creates a topic.
    allow_auto_create_topics: bool = true, "allow.auto.create.topics";
    /// Whether to follow every topic of the cluster, and not only the tracked ones.
    all_topics: bool = false, "metadata.all.topics";
    /// Whether a wait for a topic fails as soon as a broker says that it doesn't exist.
    fail_on_unknown_topic: bool = false, "metadata.fail.on.unknown.topic";
    /// What to do when the known brokers stop answering.
    recovery_strategy: RecoveryStrategy = RecoveryStrategy::Rebootstrap, "metadata.recovery.strategy";
    /// How long fetches may go without success before the client starts again from its seeds.
    rebootstrap_trigger: Duration = Duration::from_secs(300), "metadata.recovery.rebootstrap.trigger.ms";
    /// Whether a new connection tells the broker which cluster and node it expects (KIP-1242).
    cluster_check: bool = true, "metadata.cluster.check.enable";
    /// Whether to move to another cluster when a seed answers with a new cluster id.
    adopt_new_cluster: bool = false, "metadata.adopt.new.cluster";
    /// The least time between fetches. It doubles while they fail or bring no news.
    retry_backoff: Duration = Duration::from_millis(100), "retry.backoff.ms" | "topic.metadata.refresh.fast.interval.ms";
    /// The most that the time between fetches grows to.
    retry_backoff_max: Duration = Duration::from_secs(1), "retry.backoff.max.ms";
    /// The pause before a broker is dialled again. It doubles with each failure.
    reconnect_backoff: Duration = Duration::from_millis(50), "reconnect.backoff.ms";
    /// The most that the pause before dialling grows to.
    reconnect_backoff_max: Duration = Duration::from_secs(1), "reconnect.backoff.max.ms";
    /// The time allowed to connect to one address and agree on versions. It doubles with each failure.
    connection_setup_timeout: Duration = Duration::from_secs(10), "socket.connection.setup.timeout.ms";
    /// The most that the time allowed for connecting grows to.
    connection_setup_timeout_max: Duration = Duration::from_secs(30), "socket.connection.setup.timeout.max.ms";
    /// How long an unused connection stays open. Zero keeps it open.
    connections_max_idle: Duration = Duration::from_secs(540), "connections.max.idle.ms";
    /// The time allowed to write a request and read its response.
    request_timeout: Duration = Duration::from_secs(30), "request.timeout.ms" | "socket.timeout.ms";
    /// The largest response that is accepted, in bytes.
    max_frame_bytes: usize = 256 * 1024 * 1024, "receive.message.max.bytes";
}

/// What to do when the known brokers stop answering.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RecoveryStrategy {
    /// Start again from the seeds (KIP-899 and KIP-1102).
    Rebootstrap,
    /// Keep trying the known brokers.
    None,
}

impl Config {
    /// The default settings, with these seeds: `host:port` pairs, separated by commas.
    pub fn new(bootstrap_servers: impl Into<String>) -> Self {
        Self::default().bootstrap_servers(bootstrap_servers)
    }

    pub(crate) fn may_rebootstrap(&self) -> bool {
        self.recovery_strategy == RecoveryStrategy::Rebootstrap
    }

    /// Refuses the values with which nothing could ever work.
    pub(crate) fn validate(&self) -> Result<(), Error> {
        if self.client_id.len() > i16::MAX as usize {
            return Err(Error::invalid_input("client.id: longer than 32767 bytes"));
        }
        let must_be_positive = [
            ("request.timeout.ms", self.request_timeout.is_zero()),
            ("socket.connection.setup.timeout.ms", self.connection_setup_timeout.is_zero()),
            ("socket.connection.setup.timeout.max.ms", self.connection_setup_timeout_max.is_zero()),
            ("metadata.recovery.rebootstrap.trigger.ms", self.rebootstrap_trigger.is_zero()),
            ("receive.message.max.bytes", self.max_frame_bytes == 0),
        ];
        match must_be_positive.into_iter().find(|(_, is_zero)| *is_zero) {
            Some((key, _)) => Err(Error::invalid_input(format!("{key}: must be above 0"))),
            None => Ok(()),
        }
    }
}
