//! What the flags' values may look like.

use std::ffi::OsString;
use std::net::{Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::time::Duration;

use kmeta::kraft::LogPoint;
use kmeta::{Cluster, Node};

use crate::failure::Failure;

/// One `-o`.
#[derive(Clone, Copy, PartialEq)]
pub enum Offset {
    Start(Start),
    /// Before the first record of this time or later.
    Stop(i64),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    Beginning,
    End,
    /// The group's offset.
    Stored,
    At(i64),
    /// This many offsets before the end.
    Last(i64),
    Time(i64),
}

pub fn offset(text: &str) -> Result<Offset, &'static str> {
    const EXPECTED: &str = "expected beginning, end, stored, an offset, -N, s@MILLISECONDS or e@MILLISECONDS";
    let time = |text: &str| text.parse().ok().filter(|time| *time >= 0).ok_or(EXPECTED);
    if let Some(stop) = text.strip_prefix("e@") {
        return time(stop).map(Offset::Stop);
    }
    let start = match (text, text.strip_prefix("s@")) {
        ("beginning" | "earliest", _) => Start::Beginning,
        ("end" | "latest", _) => Start::End,
        ("stored", _) => Start::Stored,
        (_, Some(start)) => Start::Time(time(start)?),
        (_, None) => match text.parse::<i64>().map_err(|_| EXPECTED)? {
            offset @ 0.. => Start::At(offset),
            negative => Start::Last(negative.saturating_neg()),
        },
    };
    Ok(Offset::Start(start))
}

/// A place in a partition, spelled as for `-o` of `consume`.
pub fn start(text: &str) -> Result<Start, &'static str> {
    match offset(text) {
        Ok(Offset::Start(start)) if start != Start::Stored => Ok(start),
        _ => Err("expected beginning, end, an offset, -N or s@MILLISECONDS"),
    }
}

pub fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.to_owned()))
}

/// The port is 0 if there is none.
pub fn advertised(text: &str) -> Result<(String, u16), &'static str> {
    let bare = |host: &str| host.trim_matches(['[', ']']).to_owned();
    match text.rsplit_once(':').filter(|_| bare(text).parse::<Ipv6Addr>().is_err()) {
        Some((host, port)) => Ok((bare(host), port.parse().map_err(|_| "expected HOST or HOST:PORT")?)),
        None => Ok((bare(text), 0)),
    }
}

/// As in kcat, 0 or less is no limit.
pub fn count(text: &str) -> Result<u64, &'static str> {
    let count: i128 = text.parse().map_err(|_| "expected a whole number")?;
    Ok(u64::try_from(count).ok().filter(|count| *count > 0).unwrap_or(u64::MAX))
}

/// One `-H`.
#[derive(Clone)]
pub struct HeaderFlag {
    pub key: String,
    pub value: Option<Vec<u8>>,
}

pub fn header(text: OsString) -> Result<HeaderFlag, &'static str> {
    let mut parts = text.as_encoded_bytes().splitn(2, |byte| *byte == b'=');
    let key = str::from_utf8(parts.next().unwrap_or_default()).map_err(|_| "a header's key must be UTF-8")?;
    Ok(HeaderFlag { key: key.to_owned(), value: parts.next().map(<[u8]>::to_vec) })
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

pub fn log_point(text: &str) -> Result<LogPoint, &'static str> {
    match (text.parse(), text.parse::<jiff::Timestamp>()) {
        (Ok(offset @ 0..), _) => Ok(LogPoint::Offset(offset)),
        (_, Ok(time)) => Ok(LogPoint::Timestamp(time.as_millisecond())),
        _ => Err(
            "expected an offset, or a date and time with its zone, such as 2026-01-01T03:12:00Z or \"2026-01-01 04:12+01:00\"",
        ),
    }
}
