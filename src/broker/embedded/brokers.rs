//! The controls over brokers.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use tokio::net::TcpSocket;

use super::EmbeddedCluster;
use super::builder::MAX_BROKERS;
use super::data_folder::storage_error;
use super::listener::Listener;
use super::node::{Listening, Node};
use crate::broker_side::cache::View;
use crate::broker_side::controller::Controller;
use crate::broker_side::controller::runner::{Runner, Running};
use crate::broker_side::server::Server;
use crate::broker_side::server::connection::cannot_listen;
use crate::{Error, NodeId};

const BACKLOG: u32 = 1024;

pub(super) struct Broker {
    address: SocketAddr,
    rack: Option<String>,
    /// While it is stopped: bound, so that nothing else is given the port, but refusing connections.
    reserved: Option<TcpSocket>,
    life: Option<(Listening, Running)>,
}

impl Broker {
    fn new(listener: &Listener, port: u16, rack: Option<String>) -> Result<Self, Error> {
        let socket = listener.bind(port)?;
        Ok(Self { address: socket.local_addr()?, rack, reserved: Some(socket), life: None })
    }

    /// Stops its control plane. It stays registered until the result is dropped.
    pub(super) fn halt(&mut self) -> Option<Controller> {
        self.life.as_mut()?.1.halt()
    }
}

type Brokers = BTreeMap<NodeId, Broker>;

fn find(brokers: &mut Brokers, id: NodeId) -> Result<&mut Broker, Error> {
    brokers.get_mut(&id).ok_or_else(|| Error::invalid_input(format!("the cluster has no broker {id}")))
}

/// # Brokers
impl EmbeddedCluster {
    /// The advertised addresses of all brokers, stopped ones included, for `bootstrap.servers`.
    pub fn bootstrap_servers(&self) -> String {
        let address = |(id, broker): (&NodeId, &Broker)| {
            self.listener.advertised(*id, broker.address.port(), None).address()
        };
        self.brokers.lock().iter().map(address).collect::<Vec<_>>().join(",")
    }

    /// Where a broker listens, or would if it ran.
    ///
    /// # Errors
    /// If there is no such broker.
    pub fn address(&self, broker: impl Into<NodeId>) -> Result<SocketAddr, Error> {
        Ok(find(&mut self.brokers.lock(), broker.into())?.address)
    }

    /// Ends a broker as a crash would: its connections break, and then the controller notices.
    /// A stopped broker stays stopped.
    ///
    /// # Errors
    /// If there is no such broker.
    pub fn kill_broker(&self, broker: impl Into<NodeId>) -> Result<(), Error> {
        self.kill(&mut self.brokers.lock(), broker.into())
    }

    /// Ends a broker with a controlled shutdown: its leaderships move away first, where they can.
    ///
    /// # Errors
    /// If there is no such broker.
    pub fn stop_broker(&self, broker: impl Into<NodeId>) -> Result<(), Error> {
        self.stop(&mut self.brokers.lock(), broker.into())
    }

    /// Starts a broker again at its address. One that still runs is [stopped](Self::stop_broker) first.
    ///
    /// # Errors
    /// If there is no such broker, or something else has taken its port.
    pub fn restart_broker(&self, broker: impl Into<NodeId>) -> Result<(), Error> {
        let (id, brokers) = (broker.into(), &mut self.brokers.lock());
        self.stop(brokers, id)?;
        self.start(brokers, &[id])
    }

    /// Restarts a broker on another port, and returns its new address.
    ///
    /// # Errors
    /// If there is no such broker, or no port is free.
    pub fn move_broker(&self, broker: impl Into<NodeId>) -> Result<SocketAddr, Error> {
        let (id, brokers) = (broker.into(), &mut self.brokers.lock());
        let moved = Broker::new(&self.listener, 0, find(brokers, id)?.rack.clone())?;
        let address = moved.address;
        self.stop(brokers, id)?;
        brokers.insert(id, moved);
        self.start(brokers, &[id]).map(|()| address)
    }

    /// Starts a broker with the next id. It gets replicas only of partitions that are added later.
    ///
    /// # Errors
    /// If there are 500 brokers already, or its port is taken.
    pub fn add_broker(&self, rack: Option<&str>) -> Result<NodeId, Error> {
        Ok(self.add_brokers([rack.map(str::to_owned)])?[0])
    }

    /// Freezes a running broker's metadata, so that it lags behind the others. It goes on serving
    /// from what it knows, until it is released or restarted. It takes no records for a partition
    /// whose other replicas know that it has lost the lead.
    ///
    /// # Errors
    /// If no such broker is running.
    pub fn hold_metadata(&self, broker: impl Into<NodeId>) -> Result<(), Error> {
        self.running(broker.into()).map(|node| node.hold())
    }

    /// Lets a running broker catch up.
    ///
    /// # Errors
    /// If no such broker is running.
    pub fn release_metadata(&self, broker: impl Into<NodeId>) -> Result<(), Error> {
        self.running(broker.into()).map(|node| node.release())
    }

    /// The cluster as one running broker knows it.
    ///
    /// # Errors
    /// If no such broker is running.
    pub fn view_at(&self, broker: impl Into<NodeId>) -> Result<Arc<View>, Error> {
        self.running(broker.into()).map(|node| node.server.cache.view())
    }

    pub(super) fn running(&self, id: NodeId) -> Result<Arc<Node>, Error> {
        self.directory.get(id).ok_or_else(|| Error::invalid_input(format!("no broker {id} is running")))
    }

    pub(super) fn add_brokers(
        &self,
        racks: impl IntoIterator<Item = Option<String>>,
    ) -> Result<Vec<NodeId>, Error> {
        let (brokers, mut ids) = (&mut *self.brokers.lock(), Vec::new());
        for rack in racks {
            let index = brokers.len();
            let port = self.listener.port_of(index as u16);
            let port = port.filter(|_| index < MAX_BROKERS).ok_or_else(|| {
                Error::invalid_input(format!("there is no port, or no room, for broker {}", index + 1))
            })?;
            let id = NodeId::new(index as i32 + 1);
            brokers.insert(id, Broker::new(&self.listener, port, rack)?);
            ids.push(id);
        }
        self.start(brokers, &ids).map(|()| ids)
    }

    /// All register before any stands for controller, so that the first doesn't take the rest for dead.
    fn start(&self, brokers: &mut Brokers, ids: &[NodeId]) -> Result<(), Error> {
        let registered =
            ids.iter().map(|id| self.register(*id, find(brokers, *id)?)).collect::<Result<Vec<_>, _>>()?;
        for (id, (listening, runner)) in ids.iter().zip(registered) {
            let running = runner
                .spawn(self.directory.clone())
                .inspect_err(|_| drop(self.directory.0.lock().remove(id)))?;
            find(brokers, *id)?.life = Some((listening, running));
        }
        self.settle()
    }

    fn register(&self, id: NodeId, broker: &mut Broker) -> Result<(Listening, Runner), Error> {
        let _runtime = self.io.runtime.enter();
        let socket = broker.reserved.take().map_or_else(|| self.listener.bind(broker.address.port()), Ok)?;
        let listener = socket.listen(BACKLOG).map_err(|error| cannot_listen(broker.address, &error))?;

        let advertised = self.listener.advertised(id, broker.address.port(), broker.rack.as_deref());
        let (server, mut runner) = Server::new(&advertised, broker.address, &self.id, self.shared.clone());
        let node = Node::new(server.with_records(self.common.clone(), self.directory.peers()));
        // Listed first, since a running controller sends as soon as it sees the registration.
        self.directory.0.lock().insert(id, node.clone());
        runner.controller.register(Instant::now()).map_err(|error| {
            self.directory.0.lock().remove(&id);
            storage_error(self.folder.path(), error)
        })?;
        Ok((node.listen(listener, &self.io.runtime), runner))
    }

    fn stop(&self, brokers: &mut Brokers, id: NodeId) -> Result<(), Error> {
        if find(brokers, id)?.life.is_some() {
            self.as_controller(move |active| active.shut_down(id.get()))?;
            self.settle()?;
        }
        self.kill(brokers, id)
    }

    fn kill(&self, brokers: &mut Brokers, id: NodeId) -> Result<(), Error> {
        let broker = find(brokers, id)?;
        let Some((listening, running)) = broker.life.take() else { return Ok(()) };
        self.directory.0.lock().remove(&id);
        drop(listening);
        broker.reserved = self.listener.bind(broker.address.port()).ok();
        drop(running);
        self.settle()
    }
}
