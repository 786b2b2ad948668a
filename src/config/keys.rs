//! What a key stands for: aliases, librdkafka's `topic.` prefix, and which client has it.

use super::other_keys::{self, Unused};
use super::settings::SETTINGS;

/// librdkafka's topic properties, which it also takes with this prefix. Two that then mean
/// something else than without it are among the other keys.
const TOPIC_KEYS: &str = "topic.acks topic.request.required.acks topic.request.timeout.ms \
    topic.message.timeout.ms topic.delivery.timeout.ms topic.queuing.strategy topic.produce.offset.report \
    topic.partitioner topic.partitioner_cb topic.msg_order_cmp topic.opaque topic.compression.codec \
    topic.compression.type topic.compression.level topic.auto.commit.enable \
    topic.auto.offset.reset topic.offset.store.path \
    topic.offset.store.sync.interval.ms topic.offset.store.method topic.consume.callback.max.messages";

/// Settings whose first key is librdkafka's alone, as every alias is.
const LIBRDKAFKA_SETTINGS: &str = "topic.metadata.propagation.max.ms receive.message.max.bytes \
    socket.keepalive.enable socket.nagle.disable broker.address.family client.software.name \
    client.software.version ssl.certificate.location ssl.key.location sasl.username sasl.password \
    compression.level partitioner enable.auto.offset.store enable.partition.eof \
    sasl.oauthbearer.method sasl.oauthbearer.extensions sasl.oauthbearer.assertion.private.key.pem \
    https.ca.location https.ca.pem";

/// kmeta 0.1.0 took these with any value, so one that doesn't fit them is no error.
const LENIENT_SETTINGS: &str = "send.buffer.bytes receive.buffer.bytes socket.keepalive.enable \
    socket.nagle.disable broker.address.family client.software.name client.software.version \
    compression.level compression.gzip.level compression.lz4.level compression.zstd.level \
    enable.auto.offset.store transaction.timeout.ms group.instance.id group.protocol group.remote.assignor \
    exclude.internal.topics max.poll.records enable.partition.eof \
    sasl.login.connect.timeout.ms sasl.login.read.timeout.ms sasl.login.retry.backoff.ms \
    sasl.login.retry.backoff.max.ms sasl.login.refresh.window.factor sasl.login.refresh.window.jitter \
    sasl.login.refresh.min.period.seconds sasl.login.refresh.buffer.seconds";

/// A key of kmeta, of Java's clients or of librdkafka.
#[derive(Clone, Copy)]
pub(super) struct Key {
    pub(super) written: &'static str,
    /// Without the `topic.` prefix.
    pub(super) name: &'static str,
    /// The same for all keys that set the same thing: Java's, if it has one.
    pub(super) setting: &'static str,
    /// What becomes of it, if it isn't one of kmeta's settings.
    pub(super) unused: Option<Unused>,
    pub(super) is_librdkafkas_own: bool,
}

impl Key {
    pub(super) fn find(key: &str) -> Option<Self> {
        Self::find_plain(key).or_else(|| {
            let written = TOPIC_KEYS.split(' ').find(|listed| *listed == key)?;
            let plain = Self::find_plain(written.strip_prefix("topic.")?)?;
            Some(Self { written, is_librdkafkas_own: true, ..plain })
        })
    }

    fn find_plain(key: &str) -> Option<Self> {
        for (keys, _) in SETTINGS {
            if let Some(&name) = keys.iter().find(|listed| **listed == key) {
                let setting = keys[0];
                let is_librdkafkas_own = name != setting || lists(LIBRDKAFKA_SETTINGS, name);
                return Some(Self { written: name, name, setting, unused: None, is_librdkafkas_own });
            }
        }
        let (name, unused, is_librdkafkas_own) = other_keys::find(key)?;
        Some(Self { written: name, name, setting: name, unused: Some(unused), is_librdkafkas_own })
    }

    pub(super) fn has_topic_prefix(self) -> bool {
        self.written != self.name
    }

    /// Whether a value that doesn't fit gives a warning, and not an error.
    pub(super) fn is_lenient(self) -> bool {
        self.has_topic_prefix() || lists(LENIENT_SETTINGS, self.setting)
    }
}

fn lists(list: &str, key: &str) -> bool {
    list.split(' ').any(|listed| listed == key)
}
