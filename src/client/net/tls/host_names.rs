//! The host names that Java finds in a certificate, beyond those that rustls does.

use std::net::IpAddr;

use super::certificate::Certificate;

/// The common name, if it looks like a host name and no alternative name is one.
pub(super) fn implied_name(certificate: &Certificate<'_>) -> Option<String> {
    let name = certificate.common_name().filter(|_| certificate.dns_names().is_empty())?;
    let is_label = |label: &str| {
        !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || "-*".contains(c))
    };
    (name.split('.').all(is_label) && name.parse::<IpAddr>().is_err()).then_some(name)
}

/// Java lets a `*` stand for a part of the first label too, and before a domain of one label.
pub(super) fn wildcard_matches(pattern: &[u8], host: &str) -> bool {
    let pattern = String::from_utf8_lossy(pattern).to_ascii_lowercase();
    let host = host.to_ascii_lowercase();
    let Some(((label_pattern, domain), (label, host_domain))) =
        pattern.split_once('.').zip(host.split_once('.'))
    else {
        return false;
    };
    let fits = |(start, end)| label.strip_prefix(start).is_some_and(|rest: &str| rest.ends_with(end));
    !domain.is_empty() && domain == host_domain && label_pattern.split_once('*').is_some_and(fits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_stands_for_one_label_or_a_part_of_it() {
        for pattern in ["*.local", "KAFKA-*.local", "*-1.local", "k*1.local", "kafka-1*.local"] {
            assert!(wildcard_matches(pattern.as_bytes(), "kafka-1.Local"), "{pattern}");
        }
        for pattern in ["*", "*.", "*local", "kafka-1.*", "*.*", "*.a.local", "kafka-1*1.local", "zk-*.local"]
        {
            assert!(!wildcard_matches(pattern.as_bytes(), "kafka-1.local"), "{pattern}");
        }
        assert!(!wildcard_matches(b"*.local", "a.kafka-1.local"));
        assert!(!wildcard_matches(b"*.", "kafka-1."));
    }
}
