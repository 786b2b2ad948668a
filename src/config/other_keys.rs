//! The keys that are not kmeta's settings: those that are harmless here, and those that aren't.

use super::value::one_of;

/// Keys of other clients that have no meaning here. A trailing dot stands for all that start so.
const PASSED_OVER: &str = "enable.gapless.guarantee batch.num.messages queue. queued.min.messages message.copy.max.bytes delivery.report. \
    compression.level compression.gzip. compression.lz4. compression.zstd. sticky.partitioning.linger.ms \
    transaction. max.poll.records group.protocol group.protocol.type \
    enable.auto.offset.store enable.partition.eof fetch.error.backoff.ms fetch.queue.backoff.ms check.crcs \
    exclude.internal.topics share. default. client.dns.lookup \
    client.software. bootstrap.resolve.timeout.ms send.buffer.bytes receive.buffer.bytes socket.keepalive.enable \
    socket.nagle.disable socket.max.fails socket.send.buffer.bytes socket.receive.buffer.bytes api.version. \
    broker.version.fallback broker.address. topic.metadata.refresh.sparse metadata.request.timeout.ms \
    key. value. schema. basic.auth. bearer.auth. auto.register.schemas use.latest.version specific.avro.reader \
    interceptor.classes metric.reporters metrics. enable.metrics.push auto.include.jmx.reporter \
    statistics.interval.ms debug log_level log. config.providers config.providers. application. confluent.monitoring. \
    sasl.kerberos. sasl.login.refresh. sasl.login.retry. sasl.login.connect.timeout.ms sasl.login.read.timeout.ms \
    ssl.client.auth";

/// Security keys that are harmless with these values, which only say what kmeta does anyway.
const HARMLESS_VALUES: [(&str, &[&str]); 7] = [
    ("ssl.truststore.type", &["PEM", "PKCS12", "JKS"]),
    ("ssl.keystore.type", &["PEM", "PKCS12", "JKS"]),
    ("ssl.protocol", &["TLS", "TLSv1.2", "TLSv1.3", "SSL"]),
    ("ssl.keymanager.algorithm", &["SunX509", "PKIX"]),
    ("ssl.trustmanager.algorithm", &["SunX509", "PKIX"]),
    ("enable.ssl.certificate.verification", &["true"]),
    ("sasl.oauthbearer.method", &["default"]),
];

/// `Ok` holds a warning, if there is one. No message has the value, which may be a secret.
pub(super) fn judge(key: &str, value: &str, known: &[&str]) -> Result<Option<String>, String> {
    if PASSED_OVER
        .split(' ')
        .any(|listed| key == listed || (listed.ends_with('.') && key.starts_with(listed)))
    {
        return Ok(None);
    }
    if let Some((_, values)) = HARMLESS_VALUES.iter().find(|(harmless, _)| *harmless == key) {
        let options: Vec<_> = values.iter().chain(&[""]).map(|value| (*value, None::<()>)).collect();
        return one_of(value, &options)
            .map(|_| None)
            .map_err(|problem| format!("{key}: {problem}; no other is supported"));
    }

    let nearest = nearest(key, known);
    let suggestion = nearest.map(|nearest| format!("; did you mean {nearest}?")).unwrap_or_default();
    // A password that lost its line continuation would be read as a key.
    let is_safe_to_show = nearest.is_some() || key.split('.').count() > 1 && key.split('.').all(is_key_word);
    let shown = if is_safe_to_show {
        format!("{key:?}")
    } else {
        "(not shown, as it may be part of a secret)".to_owned()
    };
    if !value.is_empty() && (is_about_security(key) || nearest.is_some_and(is_about_security)) {
        let advice = if key.contains("oauthbearer") || key.contains("callback.handler") {
            "; tokens come from Config::oauth_token_provider"
        } else {
            &suggestion
        };
        return Err(format!("the security setting {shown} is not supported{advice}"));
    }
    Ok((!is_about_security(key)).then(|| format!("unknown setting {shown}{suggestion}")))
}

fn is_key_word(word: &str) -> bool {
    (1..=24).contains(&word.len())
        && word.bytes().all(|byte| byte.is_ascii_lowercase() || b"_-".contains(&byte))
}

fn is_about_security(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    ["ssl.", "sasl.", "security.", "enable.ssl.", "enable.sasl."].iter().any(|prefix| key.starts_with(prefix))
}

/// Keys from environment variables and Python have capitals or underscores, and still find their match.
fn nearest<'a>(key: &str, known: &[&'a str]) -> Option<&'a str> {
    if key.len() > 100 {
        return None;
    }
    let key = key.to_ascii_lowercase().replace(['_', '-'], ".");
    let distances = known.iter().map(|known| (strsim::osa_distance(&key, known), *known));
    distances.filter(|(distance, known)| *distance <= (known.len() / 5).min(4)).min().map(|(_, known)| known)
}
