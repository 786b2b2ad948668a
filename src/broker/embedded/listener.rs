//! Where the brokers listen, and what they tell clients of that.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use tokio::net::TcpSocket;

use crate::broker_side::server::connection::cannot_listen;
use crate::{Error, Node, NodeId};

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

#[derive(Clone, Debug)]
pub(super) struct Listener {
    pub(super) ip: IpAddr,
    pub(super) first_port: Option<u16>,
    pub(super) advertised_host: Option<String>,
    pub(super) first_advertised_port: Option<u16>,
}

impl Default for Listener {
    fn default() -> Self {
        Self { ip: LOOPBACK, first_port: None, advertised_host: None, first_advertised_port: None }
    }
}

impl Listener {
    /// Also warns of an address other than the usual one.
    pub(super) fn check(&self, protocol: &str) -> Result<(), Error> {
        let ip = self.ip;
        let host = self.host();
        if ip.is_unspecified() && self.advertised_host.is_none() {
            return Err(Error::invalid_input(format!(
                "no client can connect to {ip}, so name a host to advertise"
            )));
        }
        let is_name =
            |host: &str| host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
        if !host
            .parse()
            .map_or((1..=253).contains(&host.len()) && is_name(&host), |ip: IpAddr| !ip.is_unspecified())
        {
            return Err(Error::invalid_input(format!("{host:?} is no host that clients could connect to")));
        }
        if self.first_advertised_port.is_some() && self.first_port.is_none() {
            return Err(Error::invalid_input("an advertised port needs a fixed port to listen on"));
        }
        if ip != LOOPBACK || !["127.0.0.1", "localhost"].contains(&&*host) {
            tracing::warn!(
                "listening on {ip} with {protocol}, and advertising {host}; this is a test cluster, so keep it from networks that you don't trust"
            );
        }
        Ok(())
    }

    fn host(&self) -> String {
        self.advertised_host.clone().unwrap_or_else(|| self.ip.to_string())
    }

    /// 0 is any. `None` if the ports run out.
    pub(super) fn port_of(&self, index: u16) -> Option<u16> {
        self.first_advertised_port.unwrap_or(0).checked_add(index)?;
        self.first_port.map_or(Some(0), |first| first.checked_add(index))
    }

    /// A broker that has moved to a free port advertises that one, since nothing forwards to it.
    pub(super) fn advertised(&self, id: NodeId, port: u16, rack: Option<&str>) -> Node {
        let index = (id.get() - 1) as u16;
        let forwarded = self.first_advertised_port.filter(|_| self.port_of(index) == Some(port));
        Node::new(id, &self.host(), forwarded.map_or(port, |first| first + index), rack)
    }

    pub(super) fn bind(&self, port: u16) -> Result<TcpSocket, Error> {
        let address = SocketAddr::new(self.ip, port);
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() };
        let bound = socket.and_then(|it| it.set_reuseaddr(true).and_then(|()| it.bind(address)).map(|()| it));
        bound.map_err(|error| cannot_listen(address, &error))
    }
}
