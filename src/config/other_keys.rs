//! The keys of Java's clients and of librdkafka that are not kmeta's settings, and what becomes of each.

use Unused::{NoEffect, Only, Warn, WarnUnless};

use super::value::{Value, one_of};

#[derive(Clone, Copy)]
pub(super) enum Unused {
    /// Whatever its value, nothing would change.
    NoEffect,
    /// With what kmeta does instead.
    Warn(&'static str),
    /// The value that says what kmeta does anyway, and what that is.
    WarnUnless(&'static str, &'static str),
    /// A security key. Any value but these, which change nothing, is an error.
    Only(&'static [&'static str]),
}

const LOGS: &str = "kmeta logs through the tracing crate, whose subscriber chooses what is shown";
const NO_PLUGINS: &str = "kmeta runs no interceptors or plugins";
const NO_REPORTS: &str = "kmeta reports metrics nowhere by itself; read Metadata::stats and Producer::stats";
const LEGACY_COMMITS: &str =
    "it is for librdkafka's legacy consumer; kmeta goes by enable.auto.commit and auto.commit.interval.ms";

/// Keys that Java has, and librdkafka may have too. A row can have several, with spaces between them.
const JAVA: &[(&str, Unused)] = &[
    ("bootstrap.resolve.timeout.ms", Warn("kmeta resolves a seed whenever it dials it, and never gives up")),
    (
        "client.dns.lookup",
        WarnUnless("use_all_dns_ips", "kmeta tries every address of a name, and looks up no canonical names"),
    ),
    ("default.api.timeout.ms", Warn("in kmeta, each call that waits takes its own timeout")),
    ("interceptor.classes", WarnUnless("", NO_PLUGINS)),
    ("metric.reporters", WarnUnless("", NO_REPORTS)),
    ("enable.metrics.push auto.include.jmx.reporter", WarnUnless("false", NO_REPORTS)),
    (
        "buffer.memory.allocation.strategy",
        WarnUnless("incremental", "kmeta takes a batch's memory as its records come"),
    ),
    ("transaction.two.phase.commit.enable", WarnUnless("false", "kmeta's transactions commit in one phase")),
    ("check.crcs", WarnUnless("true", "kmeta checks the CRC of every batch")),
    (
        "internal.throw.on.fetch.stable.offset.unsupported",
        WarnUnless(
            "false",
            "kmeta reads committed offsets also from a broker that can't say if they are stable",
        ),
    ),
    ("share.acknowledgement.mode share.acquire.mode", NoEffect),
    ("auto.register.schemas use.latest.version specific.avro.reader", NoEffect),
    // Only a broker checks a client's certificate or token.
    (
        "ssl.client.auth sasl.oauthbearer.allow.unverified.audience sasl.oauthbearer.allow.unverified.issuer \
         sasl.oauthbearer.clock.skew.seconds sasl.oauthbearer.expected.audience sasl.oauthbearer.expected.issuer \
         sasl.oauthbearer.scope.claim.name sasl.oauthbearer.sub.claim.name",
        NoEffect,
    ),
    (
        "sasl.oauthbearer.jwt.validator.class",
        Only(&[
            "org.apache.kafka.common.security.oauthbearer.DefaultJwtValidator",
            "org.apache.kafka.common.security.oauthbearer.ClientJwtValidator",
        ]),
    ),
    // A store's format is told from its contents.
    ("ssl.truststore.type ssl.keystore.type", Only(&["PEM", "PKCS12", "JKS", "JCEKS"])),
    ("ssl.protocol", Only(&["TLS", "TLSv1.2", "TLSv1.3", "SSL"])),
    ("ssl.keymanager.algorithm ssl.trustmanager.algorithm", Only(&["SunX509", "PKIX"])),
];

/// Keys that only librdkafka has.
const LIBRDKAFKA: &[(&str, Unused)] = &[
    ("builtin.features", WarnUnless("", "kmeta has what its cargo features give it")),
    ("debug", WarnUnless("", LOGS)),
    ("log_level", Warn(LOGS)),
    ("log.connection.close", WarnUnless("true", LOGS)),
    ("statistics.interval.ms", WarnUnless("0", NO_REPORTS)),
    ("plugin.library.paths interceptors", WarnUnless("", NO_PLUGINS)),
    ("api.version.request", WarnUnless("true", "kmeta always asks a broker for its versions")),
    (
        "api.version.request.timeout.ms",
        Warn("kmeta counts that time towards socket.connection.setup.timeout.ms"),
    ),
    ("broker.address.ttl", WarnUnless("0", "kmeta resolves a name anew for each connection")),
    ("enable.sparse.connections", WarnUnless("true", "kmeta connects only to the brokers that it needs")),
    ("socket.max.fails", WarnUnless("1", "kmeta closes a connection at its first request that times out")),
    ("topic.blacklist", WarnUnless("", "kmeta hides no topics")),
    (
        "topic.metadata.refresh.sparse",
        WarnUnless("true", "kmeta asks only for the topics in use, unless metadata.all.topics is set"),
    ),
    ("batch.num.messages", Warn("kmeta bounds a batch only in bytes, by batch.size")),
    (
        "queue.buffering.max.messages",
        WarnUnless("0", "kmeta bounds its buffer only in bytes, by buffer.memory"),
    ),
    (
        "queue.buffering.backpressure.threshold",
        Warn("kmeta holds batches back by max.in.flight.requests.per.connection"),
    ),
    ("queuing.strategy", WarnUnless("fifo", "kmeta sends a partition's records in their order")),
    (
        "delivery.report.only.error",
        WarnUnless("false", "kmeta reports every record, through its Delivery or a listener"),
    ),
    ("enable.gapless.guarantee", WarnUnless("false", "kmeta's producer goes on after a batch has failed")),
    (
        "sticky.partitioning.linger.ms",
        Warn("in kmeta, records without a key move to another partition after batch.size bytes"),
    ),
    ("auto.commit.enable topic.enable.auto.commit topic.auto.commit.interval.ms", Warn(LEGACY_COMMITS)),
    ("offset.store.method", WarnUnless("broker", "kmeta commits offsets only to the group's coordinator")),
    ("group.protocol.type", WarnUnless("consumer", "kmeta joins groups only as a consumer")),
    ("coordinator.query.interval.ms", Warn("kmeta looks for the coordinator only when it has lost it")),
    ("queued.min.messages", Warn("kmeta fetches ahead by bytes, up to prefetch.max.bytes")),
    (
        "fetch.queue.backoff.ms",
        WarnUnless("0", "kmeta fetches again as soon as prefetch.max.bytes leaves room"),
    ),
    ("fetch.error.backoff.ms", Warn("kmeta waits for retry.backoff.ms after a failed fetch")),
    (
        "background_event_cb closesocket_cb connect_cb consume_cb default_topic_conf dr_cb dr_msg_cb error_cb \
         log_cb msg_order_cmp oauthbearer_token_refresh_cb offset_commit_cb opaque open_cb partitioner_cb \
         rebalance_cb resolve_cb socket_cb ssl_ca ssl_certificate ssl_engine_callback_data ssl_key stats_cb \
         throttle_cb",
        WarnUnless("", "it stands for a C pointer; kmeta takes callbacks through its methods"),
    ),
    // librdkafka itself no longer uses them.
    (
        "metadata.request.timeout.ms produce.offset.report reconnect.backoff.jitter.ms socket.blocking.max.ms \
         topic.metadata.refresh.fast.cnt",
        NoEffect,
    ),
    // For brokers without ApiVersions, which are too old for kmeta.
    ("api.version.fallback.ms broker.version.fallback", NoEffect),
    // For offsets in a file, of which `offset.store.method` warns.
    ("offset.store.path offset.store.sync.interval.ms", NoEffect),
    // The workings of the C library.
    (
        "consume.callback.max.messages enable.random.seed enabled_events internal.termination.signal log.queue \
         log.thread.name message.copy.max.bytes",
        NoEffect,
    ),
    ("sasl.kerberos.keytab sasl.kerberos.principal", NoEffect),
    ("enable.ssl.certificate.verification", Only(&["true"])),
    ("enable.sasl.oauthbearer.unsecure.jwt", Only(&["false"])),
    ("sasl.oauthbearer.metadata.authentication.type", Only(&["none"])),
    ("ssl.ca.certificate.stores", Only(&["Root"])),
    ("ssl.engine.id", Only(&["dynamic"])),
];

/// Keys that start so are for what stands around a client, such as serializers, the schema registry and
/// Kafka Streams, or they tune what is refused or warned of under another key.
const NO_EFFECT_PREFIXES: &str = "key. value. schema. basic.auth. bearer.auth. application. default. log. share. \
    confluent.monitoring. metrics. sasl.kerberos. sasl.login.refresh. sasl.login.retry. sasl.oauthbearer.jwks.";

/// The key, what becomes of it, and whether only librdkafka has it.
pub(super) fn find(key: &str) -> Option<(&'static str, Unused, bool)> {
    for (table, is_librdkafkas_own) in [(JAVA, false), (LIBRDKAFKA, true)] {
        for (keys, unused) in table {
            if let Some(listed) = keys.split(' ').find(|listed| *listed == key) {
                return Some((listed, *unused, is_librdkafkas_own));
            }
        }
    }
    None
}

pub(super) fn has_no_effect_prefix(key: &str) -> bool {
    NO_EFFECT_PREFIXES.split(' ').any(|prefix| key.starts_with(prefix))
}

impl Unused {
    /// `Ok` holds a warning, if there is one.
    pub(super) fn judge(self, value: &str) -> Result<Option<String>, String> {
        match self {
            NoEffect => Ok(None),
            WarnUnless(same, _) if means_the_same(value, same) => Ok(None),
            Warn(instead) | WarnUnless(_, instead) => Ok(Some(format!("passed over: {instead}"))),
            Only(values) => {
                let options: Vec<_> = values.iter().chain(&[""]).map(|value| (*value, None::<()>)).collect();
                one_of(value, &options)
                    .map(|_| None)
                    .map_err(|problem| format!("{problem}; no other is supported"))
            }
        }
    }
}

fn means_the_same(value: &str, same: &str) -> bool {
    match same {
        "true" | "false" => bool::parse(value) == bool::parse(same),
        _ => value.eq_ignore_ascii_case(same),
    }
}
