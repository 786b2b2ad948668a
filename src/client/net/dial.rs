//! From a host name to a connection on which versions are agreed.

use std::cell::Cell;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::time::timeout;

use super::{Connector, Opened};
use crate::wire::Handshake;
use crate::{Error, ErrorKind, Node};

pub(crate) trait Resolve {
    async fn resolve(&self, host: &str, port: u16) -> io::Result<Vec<SocketAddr>>;
}

pub(crate) struct SystemResolver;

impl Resolve for SystemResolver {
    async fn resolve(&self, host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
        Ok(tokio::net::lookup_host((host, port)).await?.collect())
    }
}

/// Resolves the name afresh and tries its addresses in turn, of both IP families. Resolving and
/// each address, with its handshake, get `setup_timeout`.
pub(crate) async fn dial(
    last_tried: &Cell<Option<SocketAddr>>,
    broker: &Node,
    resolver: &impl Resolve,
    connector: &Connector,
    setup_timeout: Duration,
    new_handshake: impl Fn() -> Handshake,
) -> Result<Opened, Error> {
    let timed_out =
        |what: &str| Error::new(ErrorKind::TimedOut, format!("{what} timed out after {setup_timeout:?}"));
    let rewritten = connector
        .config
        .extras
        .rewrite_address
        .as_ref()
        .and_then(|rewrite| rewrite.0(broker.host(), broker.port()));
    let (host, port) =
        rewritten.as_ref().map_or((broker.host(), broker.port()), |(host, port)| (host, *port));
    let mut addresses = timeout(setup_timeout, resolver.resolve(host, port))
        .await
        .map_err(|_| timed_out("resolving the host name"))?
        .map_err(|error| {
            Error::new(ErrorKind::Connection, format!("can't resolve the host name: {error}"))
        })?;
    addresses.retain(|address| connector.config.broker_address_family.includes(address));
    // The last address is the one that failed or was dropped, so it comes last.
    if let Some(position) = addresses.iter().position(|address| Some(*address) == last_tried.get()) {
        addresses.rotate_left(position + 1);
    }

    let mut failure = None;
    for address in addresses {
        last_tried.set(Some(address));
        let opened = timeout(setup_timeout, connector.open(address, broker, &new_handshake)).await;
        match opened.unwrap_or_else(|_| Err(timed_out(&format!("connecting to {address}")))) {
            Ok(opened) => return Ok(opened),
            Err(error) if error.is_verdict() => return Err(error),
            // What a peer said tells more than another address's refusal to connect.
            Err(error) if failure.is_none() || error.kind() != ErrorKind::Connection => failure = Some(error),
            Err(_) => {}
        }
    }
    Err(failure.unwrap_or_else(|| {
        Error::new(ErrorKind::Connection, "the host name has no address that broker.address.family allows")
    }))
}

#[cfg(test)]
mod tests;
