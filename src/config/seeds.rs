//! The bootstrap list.

use std::net::Ipv6Addr;

use super::SecurityProtocol;
use super::value::Value;
use crate::Error;

const DEFAULT_PORT: u16 = 9092;

/// Splits a bootstrap list into hosts and ports. The result is never empty.
pub(crate) fn parse_seeds(list: &str) -> Result<Vec<(&str, u16)>, Error> {
    split(list).map_err(|problem| Error::invalid_input(format!("bootstrap.servers: {problem}")))
}

/// As `parse_seeds`, with no key in the error.
pub(super) fn split(list: &str) -> Result<Vec<(&str, u16)>, String> {
    let seeds = entries(list)
        .map(|seed| {
            // What stands before an @, or after an = in a line that was joined by mistake, may be a password.
            let shown = seed
                .split('=')
                .next()
                .and_then(|seed| seed.rsplit('@').next())
                .filter(|_| !(seed.contains('=') && seed.contains('@')))
                .unwrap_or_default();
            parse_seed(seed).map_err(|problem| format!("{shown:?} {problem}"))
        })
        .collect::<Result<Vec<_>, _>>()?;
    if seeds.is_empty() {
        return Err("give at least one host:port".into());
    }
    Ok(seeds)
}

/// All the protection that any seed's prefix names, as in `SASL_SSL://host:9093`.
pub(super) fn implied_protocol(list: &str) -> Option<SecurityProtocol> {
    let named = || entries(list).filter_map(|seed| SecurityProtocol::parse(seed.split_once("://")?.0).ok());
    match (named().any(SecurityProtocol::uses_sasl), named().any(SecurityProtocol::uses_tls)) {
        (false, false) => None,
        (false, true) => Some(SecurityProtocol::Ssl),
        (true, false) => Some(SecurityProtocol::SaslPlaintext),
        (true, true) => Some(SecurityProtocol::SaslSsl),
    }
}

fn entries(list: &str) -> impl Iterator<Item = &str> {
    list.split(|c: char| c == ',' || c.is_whitespace()).filter(|seed| !seed.is_empty())
}

fn parse_seed(seed: &str) -> Result<(&str, u16), &'static str> {
    let address = match seed.split_once("://") {
        Some((scheme, _)) if scheme.to_ascii_lowercase().starts_with("http") => {
            return Err("is a URL, not a broker");
        }
        // Java allows the name of any listener here.
        Some((_, address)) => address,
        None => seed,
    };
    if seed.contains('@') {
        return Err("has a user before it; use sasl.username and sasl.password");
    }
    let (host, port) = split_host_and_port(address)?;
    let port = match port {
        Some(port) => port.parse().ok().filter(|port| *port != 0).ok_or("needs a port from 1 to 65535")?,
        None => DEFAULT_PORT,
    };
    Ok((host, port))
}

fn split_host_and_port(address: &str) -> Result<(&str, Option<&str>), &'static str> {
    if let Some(bracketed) = address.strip_prefix('[') {
        let (host, rest) = bracketed.split_once(']').ok_or("lacks its closing bracket")?;
        let without_zone = host.split_once('%').map_or(host, |(address, _)| address);
        without_zone.parse::<Ipv6Addr>().map_err(|_| "has no IPv6 address in its brackets")?;
        return match rest.strip_prefix(':') {
            None if !rest.is_empty() => Err("needs a colon before its port"),
            port => Ok((host, port)),
        };
    }
    let (host, port) = match address.split_once(':') {
        Some((_, port)) if port.contains(':') => {
            return Err("needs brackets around an IPv6 address, as in [::1]:9092");
        }
        Some((host, port)) => (host, Some(port)),
        None => (address, None),
    };
    if host.is_empty() || !host.chars().all(|c| c.is_alphanumeric() || "-._".contains(c)) {
        return Err("has no valid host name");
    }
    Ok((host, port))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_usual_spellings() {
        let seeds = parse_seeds(" a:1, PLAINTEXT://b.example:2 ,[::1]:3,c,[fe80::1%eth0],").unwrap();
        assert_eq!(seeds, [("a", 1), ("b.example", 2), ("::1", 3), ("c", 9092), ("fe80::1%eth0", 9092)]);
    }

    #[test]
    fn names_the_bad_entry() {
        for bad in
            ["a:0", "a:65536", "a:", ":1", "::1:9092", "[::1", "[x]:1", "[::1]9", "http://a:1", "\"a\":1"]
        {
            let message = parse_seeds(&format!("good:1,{bad}")).unwrap_err().to_string();
            assert!(message.contains(&format!("{bad:?}")), "{message}");
        }
        assert!(parse_seeds(" , ").is_err());
    }
}
