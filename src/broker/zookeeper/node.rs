//! One node of the control plane, in a process of its own.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, future, io, thread};

use super::membership::{Joined, MAX_CHOSEN_ID, generate_id, join};
use super::transport::Tcp;
use crate::broker_side::cache::View;
use crate::broker_side::controller::configs::Configs;
use crate::broker_side::controller::runner::Running;
use crate::broker_side::controller::store::Store;
use crate::broker_side::controller::{Replicas, Shared};
use crate::broker_side::server::connection::cannot_listen;
use crate::broker_side::server::{IoThread, Server};
use crate::{Error, Node, NodeId, TopicId};

/// Kafka's `zookeeper.session.timeout.ms`.
const SESSION_TIMEOUT: Duration = Duration::from_secs(18);
const REGISTRATION_BACKOFF: Duration = Duration::from_millis(200);
/// ZooKeeper ends sessions at its next tick, and by default grants none shorter than two ticks.
const EXPIRY_SLACK: Duration = Duration::from_secs(6);

/// A broker that holds no records. It registers in ZooKeeper, stands for controller, takes
/// UpdateMetadata, and serves the metadata and admin requests. Dropping it leaves the cluster.
///
/// It has no authentication: whoever reaches its port can change the cluster.
///
/// With a ZooKeeper server at hand:
///
/// ```no_run
/// use kmeta::zookeeper::ControlNode;
///
/// let running = ControlNode::builder("localhost:2181/kmeta").id(1).start()?;
/// assert_eq!(running.node().id().get(), 1);
/// println!("bootstrap.servers={}", running.node().address());
/// # Ok::<(), kmeta::Error>(())
/// ```
pub struct ControlNode {
    node: Node,
    server: Arc<Server>,
    /// Dropped before the thread that closes its session.
    _running: Running,
    _io: IoThread,
}

impl ControlNode {
    /// A builder for a node with a generated id, on a free port of loopback. `zookeeper` is the
    /// [address](super) of the servers.
    pub fn builder(zookeeper: impl Into<String>) -> ControlNodeBuilder {
        ControlNodeBuilder {
            zookeeper: zookeeper.into(),
            id: None,
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            advertised_host: None,
            rack: None,
            session_timeout: SESSION_TIMEOUT,
            settings: BTreeMap::new(),
        }
    }

    /// Its id, and the address that it advertises.
    pub fn node(&self) -> &Node {
        &self.node
    }

    /// The cluster as this node knows it. It is empty until the controller's first update.
    pub fn view(&self) -> Arc<View> {
        self.server.cache.view()
    }
}

impl fmt::Debug for ControlNode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ControlNode").field(&self.node).finish()
    }
}

/// Settings for a [`ControlNode`], from [`ControlNode::builder`]. They are checked before it connects.
///
/// ```
/// use kmeta::zookeeper::ControlNode;
///
/// let error = ControlNode::builder("localhost:2181/kmeta").set("num.partition", "6").start().unwrap_err();
/// assert!(error.to_string().ends_with("did you mean num.partitions?"));
/// assert!(!error.is_retriable());
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ControlNodeBuilder {
    zookeeper: String,
    id: Option<NodeId>,
    listen: SocketAddr,
    advertised_host: Option<String>,
    rack: Option<String>,
    session_timeout: Duration,
    settings: BTreeMap<String, String>,
}

struct NoRecords;

impl Replicas for NoRecords {
    fn is_held_out(&self, _: &str, _: i32, _: i32) -> bool {
        false
    }

    fn delete_topic(&self, _: &str, _: Option<TopicId>) -> io::Result<()> {
        Ok(())
    }
}

impl ControlNodeBuilder {
    /// Its broker id. Without one, it gets a new one from 1001 up at each start.
    pub fn id(self, id: impl Into<NodeId>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// Where it listens. Port 0 takes a free one. An address such as `0.0.0.0` needs an
    /// [`advertised_host`](Self::advertised_host).
    pub fn listen(self, address: SocketAddr) -> Self {
        Self { listen: address, ..self }
    }

    /// The host by which others reach it, if that isn't the address on which it listens.
    pub fn advertised_host(self, host: impl Into<String>) -> Self {
        Self { advertised_host: Some(host.into()), ..self }
    }

    /// Its rack, for placing replicas.
    pub fn rack(self, rack: impl Into<String>) -> Self {
        Self { rack: Some(rack.into()), ..self }
    }

    /// How long it may be silent before ZooKeeper takes it for dead: 18 seconds unless set.
    pub fn session_timeout(self, timeout: Duration) -> Self {
        Self { session_timeout: timeout, ..self }
    }

    /// Sets a broker setting by Kafka's key, such as `num.partitions`. Dynamic settings override it.
    pub fn set(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.insert(key.into(), value.into());
        self
    }

    /// Returns once the node is registered. If its id is taken, it first waits for that session to expire.
    ///
    /// # Errors
    /// - [`InvalidInput`](crate::ErrorKind::InvalidInput) if the address or a setting is invalid.
    /// - [`WrongCluster`](crate::ErrorKind::WrongCluster) if the path belongs to a real Kafka cluster.
    /// - [`Connection`](crate::ErrorKind::Connection) if the port or the id is taken, or ZooKeeper can't be
    ///   reached within the session timeout. Only these may pass with time.
    pub fn start(self) -> Result<ControlNode, Error> {
        let (configs, host) = (Configs::checked(&self.settings, &[])?, self.check()?);
        let io = IoThread::start()?;
        let store = super::store(&self.zookeeper, self.session_timeout, &io)?;
        let listener = TcpListener::bind(self.listen)
            .and_then(|listener| listener.set_nonblocking(true).map(|()| listener))
            .map_err(|error| cannot_listen(self.listen, &error))?;

        store.make_root()?;
        let session = store.connect(Arc::new(drop))?;
        let cluster_id = join(&*session)?;
        let id = self.id.map_or_else(|| generate_id(&*session), |id| Ok(id.get()))?;
        drop(session);

        let node = Node::new(id.into(), &host, listener.local_addr()?.port(), self.rack.as_deref());
        let joined = Joined { store, cluster_id: cluster_id.clone() };
        let shared = Arc::new(Shared { store: Box::new(joined), configs, replicas: Arc::new(NoRecords) });
        let (server, mut runner) = Server::new(&node, listener.local_addr()?, &cluster_id, shared);
        let (started, mut has_told) = (Instant::now(), false);
        while let Err(error) = runner.controller.register(Instant::now()) {
            if started.elapsed() > self.session_timeout.saturating_add(EXPIRY_SLACK) {
                return Err(error.into());
            }
            if !std::mem::replace(&mut has_told, true) {
                tracing::warn!("{error}; trying again for a session timeout");
            }
            thread::sleep(REGISTRATION_BACKOFF);
        }

        let server = Arc::new(server);
        let (serving, listener) = (server.clone(), {
            let _runtime = io.runtime.enter();
            tokio::net::TcpListener::from_std(listener)?
        });
        io.runtime.spawn(async move { serving.serve(&listener, future::pending()).await });
        Ok(ControlNode { node, server, _running: runner.spawn(Tcp::new(io.runtime.clone()))?, _io: io })
    }

    /// Gives the host to advertise.
    fn check(&self) -> Result<String, Error> {
        if let Some(id) = self.id.filter(|id| id.get() < 0) {
            return Err(Error::invalid_input(format!("the broker id {id} is negative")));
        }
        if self.id.is_some_and(|id| id.get() > MAX_CHOSEN_ID) {
            tracing::warn!(
                "ids above {MAX_CHOSEN_ID} are generated, so choose one only if this node has had it"
            );
        }
        if !self.listen.ip().is_loopback() {
            tracing::warn!(address = %self.listen, "there is no authentication: whoever reaches this port can change the cluster");
        }
        let is_host = |host: &str| {
            (1..=255).contains(&host.len())
                && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_:".contains(&byte))
        };
        match &self.advertised_host {
            _ if self.rack.as_ref().is_some_and(|rack| rack.len() > 255) => {
                Err(Error::invalid_input("a rack's name has up to 255 bytes"))
            }
            Some(host) if is_host(host) => Ok(host.clone()),
            Some(host) => Err(Error::invalid_input(format!("{host:?} is not a host name or an IP address"))),
            None if self.listen.ip().is_unspecified() => Err(Error::invalid_input(format!(
                "others can't connect to {}, so name a host to advertise",
                self.listen.ip()
            ))),
            None => Ok(self.listen.ip().to_string()),
        }
    }
}
