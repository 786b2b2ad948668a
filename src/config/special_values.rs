//! Values that have a special meaning for their key, in Java or in librdkafka.

use std::borrow::Cow;

use super::keys::Key;
use super::settings::SETTINGS;

/// Turns them into ordinary ones.
pub(super) fn normalized<'a>(key: &str, value: &'a str) -> Cow<'a, str> {
    match (key, value) {
        ("connections.max.idle.ms", _) if value.parse().is_ok_and(i64::is_negative) => "0".into(),
        ("topic.metadata.refresh.interval.ms", "-1" | "0")
        | ("message.timeout.ms" | "delivery.timeout.ms", "0") => u64::MAX.to_string().into(),
        ("compression.level" | "compression.gzip.level", "-1") => "".into(),
        (
            "send.buffer.bytes"
            | "socket.send.buffer.bytes"
            | "receive.buffer.bytes"
            | "socket.receive.buffer.bytes",
            "-1" | "0",
        ) => "".into(),
        // kmeta 0.1.0 took these while they were empty.
        (_, "") if key.starts_with("sasl.oauthbearer.") => {
            SETTINGS.iter().find(|(keys, _)| keys.contains(&key)).map_or("", |(_, default)| default).into()
        }
        // It is Java's default, so it is refused only if SASL is used.
        ("sasl.mechanism" | "sasl.mechanisms", _) if value.eq_ignore_ascii_case("GSSAPI") => "".into(),
        ("queue.buffering.max.kbytes" | "queued.max.messages.kbytes", _) => {
            value.parse().map_or(value.into(), |kib: usize| kib.saturating_mul(1024).to_string().into())
        }
        // librdkafka takes fractions of a millisecond here.
        ("linger.ms" | "queue.buffering.max.ms", _) if value.contains('.') => {
            value.parse().map_or(value.into(), |ms: f64| ms.round().to_string().into())
        }
        _ => value.into(),
    }
}

pub(super) fn keeps_earlier_value(key: Key, value: &str) -> bool {
    match key.setting {
        "compression.type" => key.has_topic_prefix() && value.eq_ignore_ascii_case("inherit"),
        "metadata.recovery.rebootstrap.trigger.ms" => value == "0",
        _ => false,
    }
}

/// A warning for a value that kmeta takes, but not as the client that it comes from does.
pub(super) fn caveat(key: Key, value: &str) -> Option<String> {
    let caveat = match key.setting {
        "metadata.recovery.rebootstrap.trigger.ms" if value == "0" => {
            "passed over: kmeta needs a time above 0, or no fetch could finish before a rebootstrap"
        }
        "auto.commit.interval.ms" if value == "0" => {
            "with 0, kmeta commits all the time, as Java does; for librdkafka's \"never\", set enable.auto.commit=false"
        }
        "partition.assignment.strategy" if value.to_ascii_lowercase().split(',').any(is_eager_sticky) => {
            "kmeta has no eager sticky assignor; its consumer needs range, roundrobin or cooperative-sticky here"
        }
        "sasl.jaas.config" if value.contains("awsMax") => {
            "awsMaxRetries and awsMaxBackOffTimeMs are passed over: kmeta goes on trying, by sasl.login.retry.backoff.ms"
        }
        "ssl.protocol" if value.eq_ignore_ascii_case("TLSv1.2") => {
            "kmeta may use TLS 1.3 too, unless ssl.enabled.protocols is TLSv1.2"
        }
        _ => return None,
    };
    Some(caveat.to_owned())
}

fn is_eager_sticky(name: &str) -> bool {
    name.contains("sticky") && !name.contains("cooperative")
}
