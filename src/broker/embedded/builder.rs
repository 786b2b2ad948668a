//! Choosing a cluster's shape, and starting it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use super::EmbeddedCluster;
use super::data_folder::{DataFolder, storage_error};
use super::data_plane::{DataPlane, apply_retention, compact_logs, settings_of};
use super::faults::Faults;
use super::listener::Listener;
use super::transactions::check_transaction_version;
use crate::Error;
use crate::acl::Acl;
use crate::broker_side::controller::admin::Placement;
use crate::broker_side::controller::admin::acls::read_acls;
use crate::broker_side::controller::catalog::EMBEDDED_SETTINGS;
use crate::broker_side::controller::configs::Configs;
use crate::broker_side::controller::layout::{self, ClusterId, Overrides, Stored};
use crate::broker_side::controller::store::memory::MemoryStore;
use crate::broker_side::controller::store::{Mode, Op, Store, StoreError, StoreResult, Watch, ensure};
use crate::broker_side::controller::{Shared, random_id};
use crate::broker_side::log::Logs;
use crate::broker_side::server::IoThread;
use crate::broker_side::server::authorizer::Authorizer;
use crate::broker_side::server::data::{Common, NEWEST_TRANSACTION_VERSION, TransactionVersion};
#[cfg(feature = "tls")]
use crate::broker_side::server::security::tls::Tls;
use crate::broker_side::server::security::{Security, Users};
use crate::config::Secret;

/// Each has a thread and a port.
pub(super) const MAX_BROKERS: usize = 500;

/// Settings for an [`EmbeddedCluster`], from [`EmbeddedCluster::builder`].
///
/// ```
/// use kmeta::embedded::EmbeddedCluster;
///
/// let builder = EmbeddedCluster::builder().brokers(4).racks(["east", "west"]);
/// let cluster = builder.set("min.insync.replicas", "2").topic("orders", 6, 3).start()?;
///
/// let view = cluster.view()?;
/// assert_eq!(view.cluster().nodes()[3].rack(), Some("west"));
/// assert_eq!(view.cluster().topic("orders").unwrap().partition_count(), 6);
/// # Ok::<(), kmeta::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct EmbeddedClusterBuilder {
    brokers: usize,
    racks: Vec<String>,
    listener: Listener,
    data_dir: Option<PathBuf>,
    topics: Vec<(String, i32, i32)>,
    topic_configs: BTreeMap<String, BTreeMap<String, String>>,
    acls: BTreeSet<Acl>,
    passwords: BTreeMap<String, Secret>,
    /// The brokers' certificates and their key, in PEM.
    #[cfg(feature = "tls")]
    tls_identity: Option<(String, Secret)>,
    #[cfg(feature = "tls")]
    tls_client_ca: Option<String>,
    settings: BTreeMap<String, String>,
    transaction_version: i16,
}

impl EmbeddedClusterBuilder {
    pub(super) fn new() -> Self {
        // Otherwise leaders that a test has moved would go back by themselves, and each new group would take seconds.
        let settings = [
            ("auto.leader.rebalance.enable", "false"),
            ("group.consumer.heartbeat.interval.ms", "500"),
            ("group.initial.rebalance.delay.ms", "0"),
            // The default, but from Kafka 4.1 on it is reported as set.
            ("min.insync.replicas", "1"),
        ];
        let settings = settings.map(|(key, value)| (key.into(), value.into())).into();
        Self {
            brokers: 3,
            racks: Vec::new(),
            listener: Listener::default(),
            data_dir: None,
            topics: Vec::new(),
            topic_configs: BTreeMap::new(),
            acls: BTreeSet::new(),
            passwords: BTreeMap::new(),
            #[cfg(feature = "tls")]
            tls_identity: None,
            #[cfg(feature = "tls")]
            tls_client_ca: None,
            settings,
            transaction_version: NEWEST_TRANSACTION_VERSION,
        }
    }

    /// How many brokers to start, from 1 to 500: 3 unless set. Their ids count from 1.
    pub fn brokers(self, brokers: usize) -> Self {
        Self { brokers, ..self }
    }

    /// Racks, which the brokers take in turn.
    pub fn racks(self, racks: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { racks: racks.into_iter().map(Into::into).collect(), ..self }
    }

    /// The port of broker 1; the others follow it. With 0, the default, each takes a free one.
    pub fn port(mut self, port: u16) -> Self {
        self.listener.first_port = Some(port).filter(|port| *port != 0);
        self
    }

    /// Listens on this address and not on `127.0.0.1`, and logs a warning of that. One such as `0.0.0.0` needs an
    /// [`advertised_host`](Self::advertised_host).
    pub fn listen(mut self, address: IpAddr) -> Self {
        self.listener.ip = address;
        self
    }

    /// The host by which clients reach the brokers, if that isn't the address on which they listen.
    pub fn advertised_host(mut self, host: impl Into<String>) -> Self {
        self.listener.advertised_host = Some(host.into());
        self
    }

    /// The port by which clients reach broker 1, if that is forwarded to its [`port`](Self::port). The others follow it.
    pub fn advertised_port(mut self, port: u16) -> Self {
        self.listener.first_advertised_port = Some(port).filter(|port| *port != 0);
        self
    }

    /// Adds a user, whose principal is `User:NAME`. With any, each client must log in by PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512.
    pub fn user(mut self, name: impl Into<String>, password: impl Into<String>) -> Self {
        self.passwords.insert(name.into(), Secret(password.into()));
        self
    }

    /// Serves TLS, with this chain of certificates and this unencrypted key, both in PEM. The certificate must name the
    /// advertised host.
    #[cfg(feature = "tls")]
    pub fn tls(self, certificates: impl Into<String>, key: impl Into<String>) -> Self {
        Self { tls_identity: Some((certificates.into(), Secret(key.into()))), ..self }
    }

    /// With [`tls`](Self::tls), each client needs a certificate from one of these CAs, in PEM. Unless it then logs in as a
    /// [`user`](Self::user), its principal is `User:` and the certificate's subject, as in `User:CN=billing,O=Shop`.
    #[cfg(feature = "tls")]
    pub fn tls_client_ca(self, certificates: impl Into<String>) -> Self {
        Self { tls_client_ca: Some(certificates.into()), ..self }
    }

    /// Creates an ACL at the start; see [`EmbeddedCluster::create_acl`].
    pub fn acl(mut self, acl: Acl) -> Self {
        self.acls.insert(acl);
        self
    }

    /// Keeps topics, settings and records in this folder, where the next cluster finds them again.
    /// It must be empty, missing, or from an earlier run, and is locked while the cluster runs.
    pub fn data_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { data_dir: Some(folder.into()), ..self }
    }

    /// Creates a topic at the start. One that the data folder already has stays as it is.
    pub fn topic(mut self, name: impl Into<String>, partitions: i32, replicas: i32) -> Self {
        self.topics.push((name.into(), partitions, replicas));
        self
    }

    /// Overrides a setting, such as `cleanup.policy`, of a topic that [`topic`](Self::topic) creates.
    pub fn topic_config(
        mut self,
        topic: impl Into<String>,
        key: impl Into<String>,
        value: impl Into<String>,
    ) -> Self {
        self.topic_configs.entry(topic.into()).or_default().insert(key.into(), value.into());
        self
    }

    /// Sets a broker setting by Kafka's key, such as `min.insync.replicas`, for all brokers.
    pub fn set(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.insert(key.into(), value.into());
        self
    }

    /// The level of `transaction.version`: 2 unless set, as in Kafka 4. With 0 or 1, producers use the older protocol.
    pub fn transaction_version(self, level: i16) -> Self {
        Self { transaction_version: level, ..self }
    }

    /// Returns once there is a controller and every broker knows the topics.
    ///
    /// # Errors
    /// - [`InvalidInput`](crate::ErrorKind::InvalidInput) if a setting or a topic is invalid.
    /// - [`Connection`](crate::ErrorKind::Connection) if a port is taken.
    /// - [`Storage`](crate::ErrorKind::Storage) if the data folder is in use, foreign or damaged.
    pub fn start(mut self) -> Result<EmbeddedCluster, Error> {
        if !(1..=MAX_BROKERS).contains(&self.brokers) {
            return Err(Error::invalid_input(format!(
                "a cluster has 1 to {MAX_BROKERS} brokers, not {}",
                self.brokers
            )));
        }
        check_transaction_version(self.transaction_version)?;
        let is_stray = |name: &&String| self.topics.iter().all(|(created, ..)| created != *name);
        if let Some(name) = self.topic_configs.keys().find(is_stray) {
            return Err(Error::invalid_input(format!(
                "topic {name:?} has settings, but is not among those to create"
            )));
        }
        // ACLs always count here. Only where Kafka would have an authorizer is its default taken, which denies all others.
        if self.settings.get("authorizer.class.name").is_none_or(|name| name.trim().is_empty()) {
            self.settings.entry("allow.everyone.if.no.acl.found".into()).or_insert_with(|| "true".into());
        }
        let configs = Configs::checked(&self.settings, EMBEDDED_SETTINGS)?;
        let security = self.security()?;
        self.listener.check(security.protocol())?;

        let folder = DataFolder::open(self.data_dir)?;
        let failed = |error: &dyn std::fmt::Display| storage_error(folder.path(), error);
        let store = if folder.is_kept() {
            MemoryStore::journaled(folder.path().join("metadata.journal"), layout::SEQUENTIAL_FOLDERS)
        } else {
            Ok(MemoryStore::new())
        };
        let store = store.map_err(|error| failed(&error))?;
        let (id, acls) = prepare(&store, &configs).map_err(|error| failed(&error))?;
        let logs = Logs::open(folder.path().join("logs"), |topic| settings_of(&configs, topic))
            .map_err(|error| failed(&error))?;

        let data = Arc::new(DataPlane::new(logs));
        let authorizer = Authorizer::new(acls, &configs.of_all_brokers());
        let shared = Arc::new(Shared { store: Box::new(store.clone()), configs, replicas: data.clone() });
        let io = IoThread::start()?;
        io.runtime.spawn(apply_retention(data.logs.clone(), shared.clone()));
        io.runtime.spawn(compact_logs(data.logs.clone(), shared.clone()));
        let faults = Arc::<Faults>::default();
        let common = Common {
            logs: data.logs.clone(),
            transaction_version: Arc::new(TransactionVersion::new(self.transaction_version)),
            interceptor: faults.clone(),
            authorizer: Arc::new(authorizer),
            security: Arc::new(security),
            explanations: Arc::default(),
        };
        let cluster = EmbeddedCluster {
            id,
            brokers: Default::default(),
            directory: Default::default(),
            store,
            shared,
            data,
            faults,
            common,
            listener: self.listener,
            io,
            folder,
        };

        let racks = (0..self.brokers).map(|index| self.racks.get(index % self.racks.len().max(1)).cloned());
        cluster.add_brokers(racks)?;
        if self.topics.is_empty() && self.acls.is_empty() {
            return Ok(cluster);
        }
        let known = cluster.view()?;
        self.topics.retain(|(name, ..)| known.cluster().topic(name).is_none());
        let authorizer = cluster.common.authorizer.clone();
        cluster.administer(move |controller| {
            for (name, partitions, replicas) in self.topics {
                let overrides = Overrides { config: self.topic_configs.remove(&name).unwrap_or_default() };
                controller.create_topic(
                    &name,
                    &Placement::Counts(Some(partitions), Some(replicas)),
                    &overrides,
                    false,
                )?;
            }
            authorizer.add(controller, self.acls)
        })?;
        Ok(cluster)
    }

    fn security(&self) -> Result<Security, Error> {
        let is_unusable = |text: &str| text.is_empty() || text.contains('\0');
        if let Some((name, _)) =
            self.passwords.iter().find(|(name, secret)| is_unusable(name) || is_unusable(&secret.0))
        {
            return Err(Error::invalid_input(format!(
                "user {name:?} has an empty name or password, or a NUL in one"
            )));
        }
        Ok(Security {
            users: (!self.passwords.is_empty()).then(|| Users::new(self.passwords.clone())),
            #[cfg(feature = "tls")]
            tls: match (&self.tls_identity, &self.tls_client_ca) {
                (Some((chain, key)), client_ca) => Some(Tls::new(chain, &key.0, client_ca.as_deref())?),
                (None, Some(_)) => {
                    return Err(Error::invalid_input("a CA for clients needs a certificate for the brokers"));
                }
                (None, None) => None,
            },
        })
    }
}

/// Lays out the store, loads the settings, and gives the cluster's id and its ACLs.
fn prepare(store: &MemoryStore, configs: &Configs) -> StoreResult<(String, BTreeSet<Acl>)> {
    let session = store.connect(Arc::new(drop))?;
    ensure(&*session, layout::FOLDERS)?;
    configs.reload_all(&*session)?;
    let acls = read_acls(&*session)?;
    if let Some(node) = session.read_one(layout::CLUSTER_ID, Watch::No)? {
        return ClusterId::decode(&node).map(|id| (id.0, acls)).map_err(StoreError::Failed);
    }
    let id = ClusterId(random_id(&mut fastrand::Rng::new()).to_string());
    session.commit(&[Op::create(layout::CLUSTER_ID, id.encode(), Mode::Persistent)]).map(|()| (id.0, acls))
}
