//! Every setting, with its method, its keys and its default.

use std::path::PathBuf;
use std::time::Duration;

use super::jaas::Jaas;
use super::network::{AddressFamily, BufferSize, SoftwareLabel};
use super::tokens::{Extensions, LoginHandler, OAuthMethod, Share};
use super::value::{HostNameCheck, Value, Within};
use super::{
    Acks, Compression, Extras, Grant, GroupProtocol, IsolationLevel, JwtAlgorithm, OffsetReset,
    RecoveryStrategy, SaslMechanism, Secret, SecurityProtocol, TlsProvider, TlsVersions,
};

/// Declares each setting once: its field, the argument of its builder method, its default, and the
/// keys that set it.
macro_rules! settings {
    ($($(#[$doc:meta])* $field:ident ($($argument:tt)*): $type:ty = $default:literal, $key:literal $(| $alias:literal)*;)*) => {
        /// Settings for a [`Metadata`](crate::Metadata) and the client, producer or consumer that drives it. `Debug` shows no secret.
        ///
        /// A setting's method is named after its key, with `_` for `.` and without `.ms`.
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
        #[cfg_attr(not(all(feature = "consumer", feature = "oidc")), allow(dead_code, reason = "one file of settings serves every build"))]
        pub struct Config {
            $(pub(crate) $field: $type,)*
            pub(crate) extras: Extras,
        }

        /// Each setting's keys, Java's first, and its default.
        pub(super) const SETTINGS: &[(&[&str], &str)] = &[$((&[$key $(, $alias)*], $default),)*];

        #[cfg(test)]
        const METHODS: &[&str] = &[$(stringify!($field),)*];

        impl Default for Config {
            fn default() -> Self {
                Self { $($field: Value::parse($default).expect("the default is valid"),)* extras: Extras::default() }
            }
        }

        impl Config {
            $(setter!($(#[$doc])* #[doc = concat!("\n\nKey and default: `", $key, "=", $default, "`")] $field $key $($argument)*);)*

            /// `setting` is the first of its keys.
            pub(super) fn set_field(&mut self, setting: &str, value: &str) -> Result<(), String> {
                match setting {
                    $($key => Value::parse(value).map(|value| self.$field = value),)*
                    _ => Err("not a setting".into()),
                }
            }
        }
    };
}

macro_rules! setter {
    ($(#[$doc:meta])* $field:ident $key:literal) => {};
    ($(#[$doc:meta])* $field:ident $key:literal secret) => {
        setter!($(#[$doc])* $field $key impl Into<String>, |text| Some(Secret(Into::<String>::into(text))));
    };
    ($(#[$doc:meta])* $field:ident $key:literal impl Into<$owned:ty>) => {
        setter!($(#[$doc])* $field $key impl Into<$owned>, |value| Into::<$owned>::into(value).into());
    };
    ($(#[$doc:meta])* $field:ident $key:literal $argument:ty) => {
        setter!($(#[$doc])* $field $key $argument, Into::into);
    };
    ($(#[$doc:meta])* $field:ident $key:literal $argument:ty, $convert:expr) => {
        $(#[$doc])*
        pub fn $field(mut self, value: $argument) -> Self {
            self.$field = $convert(value);
            self.note_method($key);
            self
        }
    };
}

settings! {
    /// The seeds: `host:port` pairs, separated by commas. The port defaults to 9092.
    bootstrap_servers(impl Into<String>): String = "", "bootstrap.servers" | "metadata.broker.list";
    /// The name that brokers log, and apply quotas to.
    client_id(impl Into<String>): String = "kmeta", "client.id";
    /// How long after the last full refresh the next is due, even if nothing asks for one.
    metadata_max_age(Duration): Duration = "300000", "metadata.max.age.ms" | "topic.metadata.refresh.interval.ms";
    /// How long a topic with no handle and no lookups stays tracked, at least.
    metadata_max_idle(Duration): Duration = "300000", "metadata.max.idle.ms";
    /// How long a topic keeps its routes while brokers answer it with a retriable error.
    topic_metadata_propagation_max(Duration): Duration = "30000", "topic.metadata.propagation.max.ms";
    /// Whether [`Metadata::request_creation`](crate::Metadata::request_creation) has any effect.
    /// Nothing else ever creates a topic.
    allow_auto_create_topics(bool): bool = "true", "allow.auto.create.topics";
    /// Whether to follow every topic of the cluster, and not only the tracked ones.
    metadata_all_topics(bool): bool = "false", "metadata.all.topics";
    /// Whether a wait for a topic fails as soon as a broker says that it doesn't exist.
    metadata_fail_on_unknown_topic(bool): bool = "false", "metadata.fail.on.unknown.topic";
    /// What to do when the known brokers stop answering.
    metadata_recovery_strategy(RecoveryStrategy): RecoveryStrategy = "rebootstrap", "metadata.recovery.strategy";
    /// How long fetches may go without success before the client starts again from its seeds.
    metadata_recovery_rebootstrap_trigger(Duration): Duration = "300000", "metadata.recovery.rebootstrap.trigger.ms";
    /// Whether a new connection tells the broker which cluster and node it expects (KIP-1242).
    metadata_cluster_check_enable(bool): bool = "true", "metadata.cluster.check.enable";
    /// Whether to move to another cluster when a seed answers with a new cluster id.
    metadata_adopt_new_cluster(bool): bool = "false", "metadata.adopt.new.cluster";
    /// The least time between fetches. It doubles while they fail or bring no news.
    retry_backoff(Duration): Duration = "100", "retry.backoff.ms" | "topic.metadata.refresh.fast.interval.ms";
    /// The most that the time between fetches grows to.
    retry_backoff_max(Duration): Duration = "1000", "retry.backoff.max.ms";
    /// The pause before a broker is dialled again. It doubles with each failure.
    reconnect_backoff(Duration): Duration = "50", "reconnect.backoff.ms";
    /// The most that the pause before dialling grows to.
    reconnect_backoff_max(Duration): Duration = "1000", "reconnect.backoff.max.ms";
    /// The time allowed to connect to one address and agree on versions. It doubles with each failure.
    socket_connection_setup_timeout(Duration): Duration = "10000", "socket.connection.setup.timeout.ms";
    /// The most that the time allowed for connecting grows to.
    socket_connection_setup_timeout_max(Duration): Duration = "30000", "socket.connection.setup.timeout.max.ms";
    /// How long an unused connection stays open. Zero keeps it open.
    connections_max_idle(Duration): Duration = "540000", "connections.max.idle.ms";
    /// The time allowed to write a request and read its response.
    request_timeout(Duration): Duration = "30000", "request.timeout.ms" | "socket.timeout.ms";
    /// The largest response that is accepted, in bytes.
    receive_message_max_bytes(usize): usize = "268435456", "receive.message.max.bytes";
    send_buffer_bytes(): Option<BufferSize> = "", "send.buffer.bytes" | "socket.send.buffer.bytes";
    receive_buffer_bytes(): Option<BufferSize> = "", "receive.buffer.bytes" | "socket.receive.buffer.bytes";
    socket_keepalive_enable(): bool = "false", "socket.keepalive.enable";
    socket_nagle_disable(): bool = "true", "socket.nagle.disable";
    broker_address_family(): AddressFamily = "any", "broker.address.family";
    client_software_name(): Option<SoftwareLabel> = "", "client.software.name";
    client_software_version(): Option<SoftwareLabel> = "", "client.software.version";

    /// How connections are protected. Unset, it is what a prefix of the seeds says, or else plaintext.
    security_protocol(SecurityProtocol): Option<SecurityProtocol> = "", "security.protocol";
    /// The CAs to trust in place of the system's: a PEM file, a folder of them, or a PKCS#12 or JKS store.
    ssl_truststore_location(impl Into<PathBuf>): Option<PathBuf> = "", "ssl.truststore.location" | "ssl.ca.location";
    /// The password of a PKCS#12 or JKS trust store.
    ssl_truststore_password(secret): Option<Secret> = "", "ssl.truststore.password";
    /// The CAs to trust in place of the system's, as PEM text.
    ssl_truststore_certificates(secret): Option<Secret> = "", "ssl.truststore.certificates" | "ssl.ca.pem";
    /// The client's key and certificate chain together: a PEM file, or a PKCS#12 or JKS store.
    ssl_keystore_location(impl Into<PathBuf>): Option<PathBuf> = "", "ssl.keystore.location";
    /// The password of a PKCS#12 or JKS key store.
    ssl_keystore_password(secret): Option<Secret> = "", "ssl.keystore.password";
    /// The client's certificate chain, as a PEM file.
    ssl_certificate_location(impl Into<PathBuf>): Option<PathBuf> = "", "ssl.certificate.location";
    /// The client's private key, as a PEM file.
    ssl_key_location(impl Into<PathBuf>): Option<PathBuf> = "", "ssl.key.location";
    /// The client's certificate chain, as PEM text.
    ssl_keystore_certificate_chain(secret): Option<Secret> = "", "ssl.keystore.certificate.chain" | "ssl.certificate.pem";
    /// The client's private key, as PEM text.
    ssl_keystore_key(secret): Option<Secret> = "", "ssl.keystore.key" | "ssl.key.pem";
    /// The password of an encrypted PEM key, or of a store's keys if they have their own.
    ssl_key_password(secret): Option<Secret> = "", "ssl.key.password";
    /// Whether a broker's certificate must be for its advertised host name. Without this check, any
    /// certificate of a trusted CA passes.
    ssl_verify_host_name(bool): HostNameCheck = "https", "ssl.endpoint.identification.algorithm";
    /// Which versions of TLS may be used.
    ssl_enabled_protocols(TlsVersions): TlsVersions = "TLSv1.2,TLSv1.3", "ssl.enabled.protocols";
    ssl_provider(): Option<TlsProvider> = "", "ssl.provider";
    /// How to authenticate. A SASL protocol needs it.
    sasl_mechanism(SaslMechanism): Option<SaslMechanism> = "", "sasl.mechanism" | "sasl.mechanisms";
    /// The user, for PLAIN and SCRAM.
    sasl_username(impl Into<String>): Option<String> = "", "sasl.username";
    /// The password, for PLAIN and SCRAM.
    sasl_password(secret): Option<Secret> = "", "sasl.password";
    sasl_jaas_config(): Option<Jaas> = "", "sasl.jaas.config";
    sasl_login_callback_handler_class(): Option<LoginHandler> = "", "sasl.login.callback.handler.class";
    sasl_client_callback_handler_class(): Option<LoginHandler> = "", "sasl.client.callback.handler.class";
    sasl_oauthbearer_method(): Option<OAuthMethod> = "", "sasl.oauthbearer.method";
    sasl_oauthbearer_token_endpoint_url(): Option<Secret> = "", "sasl.oauthbearer.token.endpoint.url";
    sasl_oauthbearer_client_credentials_client_id(): Option<String> = "", "sasl.oauthbearer.client.credentials.client.id" | "sasl.oauthbearer.client.id";
    sasl_oauthbearer_client_credentials_client_secret(): Option<Secret> = "", "sasl.oauthbearer.client.credentials.client.secret" | "sasl.oauthbearer.client.secret";
    sasl_oauthbearer_scope(): Option<String> = "", "sasl.oauthbearer.scope";
    sasl_oauthbearer_extensions(): Option<Extensions> = "", "sasl.oauthbearer.extensions";
    sasl_oauthbearer_header_urlencode(): bool = "false", "sasl.oauthbearer.header.urlencode";
    sasl_oauthbearer_jwt_retriever_class(): Option<Grant> = "", "sasl.oauthbearer.jwt.retriever.class" | "sasl.oauthbearer.grant.type";
    sasl_oauthbearer_assertion_file(): Option<PathBuf> = "", "sasl.oauthbearer.assertion.file";
    sasl_oauthbearer_assertion_private_key_file(): Option<PathBuf> = "", "sasl.oauthbearer.assertion.private.key.file";
    sasl_oauthbearer_assertion_private_key_pem(): Option<Secret> = "", "sasl.oauthbearer.assertion.private.key.pem";
    sasl_oauthbearer_assertion_private_key_passphrase(): Option<Secret> = "", "sasl.oauthbearer.assertion.private.key.passphrase";
    sasl_oauthbearer_assertion_algorithm(): Option<JwtAlgorithm> = "", "sasl.oauthbearer.assertion.algorithm";
    sasl_oauthbearer_assertion_template_file(): Option<PathBuf> = "", "sasl.oauthbearer.assertion.template.file" | "sasl.oauthbearer.assertion.jwt.template.file";
    sasl_oauthbearer_assertion_claim_aud(): Option<String> = "", "sasl.oauthbearer.assertion.claim.aud";
    sasl_oauthbearer_assertion_claim_iss(): Option<String> = "", "sasl.oauthbearer.assertion.claim.iss";
    sasl_oauthbearer_assertion_claim_sub(): Option<String> = "", "sasl.oauthbearer.assertion.claim.sub";
    sasl_oauthbearer_assertion_claim_exp_seconds(): usize = "300", "sasl.oauthbearer.assertion.claim.exp.seconds";
    sasl_oauthbearer_assertion_claim_nbf_seconds(): usize = "60", "sasl.oauthbearer.assertion.claim.nbf.seconds";
    sasl_oauthbearer_assertion_claim_jti_include(): bool = "false", "sasl.oauthbearer.assertion.claim.jti.include";
    https_ca_location(): Option<PathBuf> = "", "https.ca.location";
    https_ca_pem(): Option<Secret> = "", "https.ca.pem";
    sasl_login_connect_timeout(): Duration = "10000", "sasl.login.connect.timeout.ms";
    sasl_login_read_timeout(): Duration = "10000", "sasl.login.read.timeout.ms";
    sasl_login_retry_backoff(): Duration = "100", "sasl.login.retry.backoff.ms";
    sasl_login_retry_backoff_max(): Duration = "10000", "sasl.login.retry.backoff.max.ms";
    sasl_login_refresh_window_factor(): Share = "0.8", "sasl.login.refresh.window.factor";
    sasl_login_refresh_window_jitter(): Share = "0.05", "sasl.login.refresh.window.jitter";
    sasl_login_refresh_min_period_seconds(): usize = "60", "sasl.login.refresh.min.period.seconds";
    sasl_login_refresh_buffer_seconds(): usize = "300", "sasl.login.refresh.buffer.seconds";

    /// Which replicas must have a record before the producer counts it as delivered.
    acks(Acks): Acks = "all", "acks" | "request.required.acks";
    /// Whether retries can neither double nor reorder records. Unset, it is on unless `acks`,
    /// `retries` or the requests in flight rule it out.
    enable_idempotence(bool): Option<bool> = "", "enable.idempotence";
    /// The most bytes in one batch, before compression. A larger record gets a batch of its own.
    batch_size(usize): usize = "16384", "batch.size";
    /// How long a batch that isn't full waits for more records.
    linger(Duration): Duration = "5", "linger.ms" | "queue.buffering.max.ms";
    /// How batches are compressed. One that wouldn't shrink is sent as it is.
    compression_type(Compression): Compression = "none", "compression.type" | "compression.codec";
    compression_gzip_level(): Option<Within<1, 9>> = "", "compression.gzip.level";
    compression_lz4_level(): Option<Within<1, 17>> = "", "compression.lz4.level";
    compression_zstd_level(): Option<Within<-131_072, 22>> = "", "compression.zstd.level";
    compression_level(): Option<Within<0, 12>> = "", "compression.level";
    /// The most bytes that records which haven't ended may take.
    buffer_memory(usize): usize = "33554432", "buffer.memory" | "queue.buffering.max.kbytes";
    /// How long a send waits for room in the buffer, and `partitions_for` for its topic.
    max_block(Duration): Duration = "60000", "max.block.ms";
    /// How long a record may take from being accepted to being acknowledged, with all its retries.
    delivery_timeout(Duration): Duration = "120000", "delivery.timeout.ms" | "message.timeout.ms";
    /// How often a batch may be sent again.
    retries(usize): usize = "2147483647", "retries" | "message.send.max.retries";
    /// How many Produce requests may await their answers from one broker.
    max_in_flight_requests_per_connection(usize): usize = "5", "max.in.flight.requests.per.connection" | "max.in.flight";
    /// The most bytes of batches in one request, and so the limit on a record.
    max_request_size(usize): usize = "1048576", "max.request.size" | "message.max.bytes";
    /// The producer's [`StandardPartitioner`](crate::StandardPartitioner), by name.
    partitioner(impl Into<String>): String = "murmur2_random", "partitioner";
    partitioner_class(): Option<String> = "", "partitioner.class";
    /// Whether keys go unhashed, so that all records are spread as with `random`. It leaves `round_robin` alone.
    partitioner_ignore_keys(bool): bool = "false", "partitioner.ignore.keys";
    /// Whether records without a key prefer the partitions with shorter queues.
    partitioner_adaptive_partitioning_enable(bool): bool = "true", "partitioner.adaptive.partitioning.enable";
    /// Records without a key avoid a partition that has taken no batch for this long. Zero turns that off.
    partitioner_availability_timeout(Duration): Duration = "0", "partitioner.availability.timeout.ms";
    /// Whether records without a key prefer the partitions that are led from the client's rack.
    partitioner_rack_aware(bool): bool = "false", "partitioner.rack.aware";
    /// The rack that the client is in. Brokers may then send a consumer to a follower in that rack.
    client_rack(impl Into<String>): String = "", "client.rack";
    /// The name of a `TransactionalProducer`, which stays the same across its restarts. No other producer takes it.
    transactional_id(impl Into<String>): Option<String> = "", "transactional.id";
    /// How long a transaction may stay open, from its first record, before its coordinator aborts it.
    transaction_timeout(Duration): Duration = "60000", "transaction.timeout.ms";

    /// The consumer's group. Subscribing and committing need one.
    group_id(impl Into<String>): Option<String> = "", "group.id";
    /// Makes a member static: one that restarts within its session keeps its partitions, with no rebalance.
    group_instance_id(impl Into<String>): Option<String> = "", "group.instance.id";
    /// Whether a group's leader shares out the partitions, or the broker.
    group_protocol(GroupProtocol): GroupProtocol = "classic", "group.protocol";
    /// The assignor that the broker is to use, such as `uniform` or `range`, under [`GroupProtocol::Consumer`].
    group_remote_assignor(impl Into<String>): Option<String> = "", "group.remote.assignor";
    /// Whether a pattern leaves out Kafka's own topics, under the classic protocol.
    exclude_internal_topics(bool): bool = "true", "exclude.internal.topics";
    /// Where a consumer starts without a committed offset, or goes on if its offset isn't in the log.
    auto_offset_reset(OffsetReset): OffsetReset = "latest", "auto.offset.reset";
    /// Whether a consumer in a group commits by itself.
    enable_auto_commit(bool): bool = "true", "enable.auto.commit";
    /// Whether a record counts as finished once it has been polled. If not, commits cover only what
    /// `ConsumedRecord::store_offset` has stored.
    enable_auto_offset_store(bool): bool = "true", "enable.auto.offset.store";
    /// How often it does so.
    auto_commit_interval(Duration): Duration = "5000", "auto.commit.interval.ms";
    /// Whether a consumer sees the records of transactions that are open or aborted.
    isolation_level(IsolationLevel): IsolationLevel = "read_uncommitted", "isolation.level";
    /// How long a member may send no heartbeat before its group drops it.
    session_timeout(Duration): Duration = "45000", "session.timeout.ms";
    /// The time between heartbeats. It is cut to a third of the session's timeout.
    heartbeat_interval(Duration): Duration = "3000", "heartbeat.interval.ms";
    /// How long a member may go without polling before it leaves its group.
    max_poll_interval(Duration): Duration = "300000", "max.poll.interval.ms";
    /// The assignors that a member offers, with commas, the preferred one first: `range`, `roundrobin` and
    /// `cooperative-sticky`. With the last alone, partitions that stay aren't given up in a rebalance.
    partition_assignment_strategy(impl Into<String>): String = "range,roundrobin", "partition.assignment.strategy";
    /// The most records in a batch that a poll gives.
    max_poll_records(usize): usize = "500", "max.poll.records";
    /// Whether `poll_event` says when a partition has been read to its end.
    enable_partition_eof(bool): bool = "false", "enable.partition.eof";
    /// How many bytes a broker waits for before it answers a fetch.
    fetch_min_bytes(usize): usize = "1", "fetch.min.bytes";
    /// How long it waits for them.
    fetch_max_wait(Duration): Duration = "500", "fetch.max.wait.ms" | "fetch.wait.max.ms";
    /// The most bytes of batches in one response. A first batch that is larger comes anyway.
    fetch_max_bytes(usize): usize = "52428800", "fetch.max.bytes";
    /// The most bytes of one partition in a response.
    max_partition_fetch_bytes(usize): usize = "1048576", "max.partition.fetch.bytes" | "fetch.message.max.bytes";
    /// The most bytes that are fetched, or asked for, ahead of the caller.
    prefetch_max_bytes(usize): usize = "67108864", "prefetch.max.bytes" | "queued.max.messages.kbytes";
    /// The most that one batch may decompress to.
    fetch_max_inflated_bytes(usize): usize = "134217728", "fetch.max.inflated.bytes";
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_every_setting_with_its_aliases_and_default() {
        let rows = include_str!("../../docs/configuration.md").lines().filter(|line| line.starts_with("| `"));
        let cells =
            rows.map(|row| row.split('|').map(|cell| cell.trim().replace('`', "")).collect::<Vec<_>>());
        let documented: Vec<_> = cells.map(|cells| cells[1..4].to_vec()).collect();
        let declared: Vec<_> = SETTINGS
            .iter()
            .map(|(keys, default)| [keys[0].to_owned(), keys[1..].join(", "), (*default).to_owned()])
            .collect();
        assert_eq!(documented, declared);
    }

    #[test]
    fn methods_are_named_after_their_keys() {
        let keys = SETTINGS.iter().map(|(keys, _)| keys[0].trim_end_matches(".ms").replace('.', "_"));
        let exceptions: Vec<_> =
            keys.zip(METHODS).filter(|(key, method)| key != *method).map(|(_, method)| *method).collect();
        assert_eq!(exceptions, ["ssl_verify_host_name"]);
    }
}
