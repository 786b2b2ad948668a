//! The settings of topics and brokers, under Kafka's names and with its defaults.

use Kind::{Choice, Flag, Fraction, Int, List, Long, Text};

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Flag,
    /// With its least value.
    Int(i64),
    Long(i64),
    Fraction,
    Text,
    Choice(&'static [&'static str]),
    /// Of these, or with none named, of anything.
    List(&'static [&'static str]),
}

pub(crate) struct Setting {
    /// Empty if only brokers have it. Those can't change while a broker runs.
    pub(crate) topic_key: &'static str,
    /// The broker's setting, which is the topics' default. Empty if there is none.
    pub(crate) broker_key: &'static str,
    pub(crate) default: &'static str,
    pub(crate) kind: Kind,
}

const fn setting(
    topic_key: &'static str,
    broker_key: &'static str,
    default: &'static str,
    kind: Kind,
) -> Setting {
    Setting { topic_key, broker_key, default, kind }
}

const NEVER: &str = "9223372036854775807";

pub(crate) const SETTINGS: &[Setting] = &[
    setting("cleanup.policy", "log.cleanup.policy", "delete", List(&["delete", "compact"])),
    setting("index.interval.bytes", "log.index.interval.bytes", "4096", Int(0)),
    setting("max.message.bytes", "message.max.bytes", "1048588", Int(0)),
    setting(
        "message.timestamp.type",
        "log.message.timestamp.type",
        "CreateTime",
        Choice(&["CreateTime", "LogAppendTime"]),
    ),
    setting("min.insync.replicas", "min.insync.replicas", "1", Int(1)),
    setting("retention.bytes", "log.retention.bytes", "-1", Long(i64::MIN)),
    setting("retention.ms", "log.retention.ms", "604800000", Long(-1)),
    setting("segment.bytes", "log.segment.bytes", "1073741824", Int(14)),
    setting("segment.index.bytes", "log.index.size.max.bytes", "10485760", Int(4)),
    setting("segment.ms", "log.roll.ms", "604800000", Long(1)),
    setting("unclean.leader.election.enable", "unclean.leader.election.enable", "false", Flag),
    setting("delete.retention.ms", "log.cleaner.delete.retention.ms", "86400000", Long(0)),
    setting("max.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms", NEVER, Long(1)),
    setting("min.cleanable.dirty.ratio", "log.cleaner.min.cleanable.ratio", "0.5", Fraction),
    setting("min.compaction.lag.ms", "log.cleaner.min.compaction.lag.ms", "0", Long(0)),
    // These are stored and reported, so that applications can create their topics, but have no effect.
    setting(
        "compression.type",
        "compression.type",
        "producer",
        Choice(&["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"]),
    ),
    setting("compression.gzip.level", "compression.gzip.level", "-1", Int(-1)),
    setting("compression.lz4.level", "compression.lz4.level", "9", Int(1)),
    setting("compression.zstd.level", "compression.zstd.level", "3", Int(-131072)),
    setting("file.delete.delay.ms", "log.segment.delete.delay.ms", "60000", Long(0)),
    setting("flush.messages", "log.flush.interval.messages", NEVER, Long(1)),
    setting("flush.ms", "log.flush.interval.ms", NEVER, Long(0)),
    setting("follower.replication.throttled.replicas", "", "", List(&[])),
    setting("leader.replication.throttled.replicas", "", "", List(&[])),
    setting("local.retention.bytes", "log.local.retention.bytes", "-2", Long(-2)),
    setting("local.retention.ms", "log.local.retention.ms", "-2", Long(-2)),
    setting("message.timestamp.after.max.ms", "log.message.timestamp.after.max.ms", NEVER, Long(0)),
    setting("message.timestamp.before.max.ms", "log.message.timestamp.before.max.ms", NEVER, Long(0)),
    setting("preallocate", "log.preallocate", "false", Flag),
    setting("remote.storage.enable", "", "false", Flag),
    setting("segment.jitter.ms", "log.roll.jitter.ms", "0", Long(0)),
    // Of brokers only.
    setting("", "auto.create.topics.enable", "true", Flag),
    setting("", "auto.leader.rebalance.enable", "true", Flag),
    setting("", "default.replication.factor", "1", Int(1)),
    setting("", "delete.topic.enable", "true", Flag),
    setting("", "group.consumer.heartbeat.interval.ms", "5000", Int(1)),
    setting("", "group.consumer.session.timeout.ms", "45000", Int(1)),
    setting("", "group.initial.rebalance.delay.ms", "3000", Int(0)),
    setting("", "group.max.session.timeout.ms", "1800000", Int(1)),
    setting("", "group.min.session.timeout.ms", "6000", Int(1)),
    setting("", "leader.imbalance.check.interval.seconds", "300", Long(1)),
    setting("", "leader.imbalance.per.broker.percentage", "10", Int(0)),
    setting("", "log.retention.check.interval.ms", "300000", Long(1)),
    setting("", "max.incremental.fetch.session.cache.slots", "1000", Int(0)),
    setting("", "num.partitions", "1", Int(1)),
    setting("", "offsets.retention.check.interval.ms", "600000", Long(1)),
    // Kafka's is a week. A data folder may lie unused for longer.
    setting("", "offsets.retention.minutes", "2147483647", Int(1)),
    setting("", "offsets.topic.num.partitions", "50", Int(1)),
    setting("", "offsets.topic.replication.factor", "3", Int(1)),
    setting("", "socket.request.max.bytes", "104857600", Int(1)),
    setting("", "transaction.abort.timed.out.transaction.cleanup.interval.ms", "10000", Int(1)),
    setting("", "transaction.max.timeout.ms", "900000", Int(1)),
    setting("", "transaction.state.log.num.partitions", "50", Int(1)),
    setting("", "transaction.state.log.replication.factor", "3", Int(1)),
];

/// What only a broker with logs and logins can honour, and only from its start.
pub(crate) const EMBEDDED_SETTINGS: &[Setting] = &[
    setting("", "allow.everyone.if.no.acl.found", "false", Flag),
    setting("", "authorizer.class.name", "", Text),
    setting("", "connections.max.reauth.ms", "0", Long(0)),
    setting("", "log.cleaner.backoff.ms", "15000", Long(0)),
    // Kafka's is on. Here, what users have stored stays whole unless they ask.
    setting("", "log.cleaner.enable", "false", Flag),
    setting(
        "",
        "sasl.enabled.mechanisms",
        "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        List(&["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]),
    ),
    setting("", "super.users", "", Text),
];

pub(crate) fn of_embedded(key: &str) -> Option<&'static Setting> {
    EMBEDDED_SETTINGS.iter().find(|setting| setting.broker_key == key)
}

pub(crate) fn of_topic(key: &str) -> Option<&'static Setting> {
    SETTINGS.iter().find(|setting| !key.is_empty() && setting.topic_key == key)
}

pub(crate) fn of_broker(key: &str) -> Option<&'static Setting> {
    SETTINGS.iter().find(|setting| !key.is_empty() && setting.broker_key == key)
}

pub(crate) fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

impl Kind {
    /// The error says what was expected.
    pub(crate) fn check(self, value: &str) -> Result<(), String> {
        let value = value.trim();
        let within = |least, most| {
            (
                value.parse().is_ok_and(|number| (least..=most).contains(&number)),
                format!("a whole number from {least} to {most}"),
            )
        };
        let (is_valid, expected) = match self {
            Flag => (
                ["true", "false"].iter().any(|flag| flag.eq_ignore_ascii_case(value)),
                "true or false".into(),
            ),
            Int(least) => within(least, i32::MAX.into()),
            Long(least) => within(least, i64::MAX),
            Fraction => (
                value.parse().is_ok_and(|number| (0.0..=1.0).contains(&number)),
                "a number from 0 to 1".into(),
            ),
            Text => (true, String::new()),
            Choice(options) => (options.contains(&value), options.join(" or ")),
            List(options) => (
                options.is_empty() || items(value).all(|item| options.contains(&item)),
                format!("a list of {}", options.join(" and ")),
            ),
        };
        if is_valid { Ok(()) } else { Err(format!("expected {expected}")) }
    }

    /// In DescribeConfigs.
    pub(crate) fn id(self) -> i8 {
        match self {
            Flag => 1,
            Choice(_) | Text => 2,
            Int(_) => 3,
            Long(_) => 5,
            Fraction => 6,
            List(_) => 7,
        }
    }
}
