//! What the flags' values may look like.

use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use kmeta::{Cluster, Node, Position};

use crate::failure::Failure;

pub fn position(text: &str) -> Result<Position, &'static str> {
    let number = |text: &str| {
        text.parse()
            .ok()
            .filter(|number| *number >= 0)
            .ok_or("expected beginning, end, an offset or s@MILLISECONDS")
    };
    match (text, text.strip_prefix("s@")) {
        ("beginning" | "earliest", _) => Ok(Position::Beginning),
        ("end" | "latest", _) => Ok(Position::End),
        (_, Some(time)) => number(time).map(Position::Timestamp),
        (_, None) => number(text).map(Position::Offset),
    }
}

/// `:PORT` is on loopback.
pub fn socket_address(text: &str) -> Result<SocketAddr, String> {
    let text = if text.starts_with(':') { format!("127.0.0.1{text}") } else { text.to_owned() };
    let addresses = text.to_socket_addrs().map_err(|error| format!("expected HOST:PORT: {error}"))?;
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| "the host has no address".to_owned())
}

/// The argument of `-X`. The message doesn't repeat it, as it may hold a password.
pub fn setting(text: &str) -> Result<(&str, &str), Failure> {
    text.split_once('=').ok_or_else(|| Failure::Usage("-X takes KEY=VALUE".into()))
}

pub fn separator(text: &str) -> Result<String, &'static str> {
    match text {
        "" => Err("the separator can't be empty"),
        "\\t" => Ok("\t".into()),
        _ => Ok(text.into()),
    }
}

pub fn topic_shape(text: &str) -> Result<(String, i32, i32), &'static str> {
    let mut parts = text.splitn(3, ':');
    let name = parts.next().unwrap_or_default().to_owned();
    let mut number = || {
        parts
            .next()
            .map_or(Ok(1), str::parse)
            .map_err(|_| "expected NAME:PARTITIONS:REPLICAS, such as orders:6:3")
    };
    Ok((name, number()?, number()?))
}

pub fn rewrite(text: &str) -> Result<[Node; 2], &'static str> {
    let address = |text| {
        Cluster::bootstrap(text)
            .ok()
            .filter(|list| list.nodes().len() == 1)
            .map(|list| list.nodes()[0].clone())
    };
    let pair =
        text.split_once('=').and_then(|(advertised, real)| Some([address(advertised)?, address(real)?]));
    pair.ok_or("expected HOST:PORT=HOST:PORT")
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.strip_suffix('s').unwrap_or(text).parse().ok();
    let duration = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration
        .filter(|duration| !duration.is_zero())
        .ok_or("expected a number of seconds above 0, such as 10 or 0.5")
}
