//! Choosing a cluster's shape, and starting it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::EmbeddedCluster;
use super::data_folder::{DataFolder, storage_error};
use super::data_plane::{DataPlane, apply_retention, settings_of};
use super::transactions::check_transaction_version;
use crate::Error;
use crate::broker_side::controller::configs::Configs;
use crate::broker_side::controller::layout::{self, ClusterId, Stored};
use crate::broker_side::controller::store::memory::MemoryStore;
use crate::broker_side::controller::store::{Mode, Op, Store, StoreError, StoreResult, Watch, ensure};
use crate::broker_side::controller::{Shared, random_id};
use crate::broker_side::log::Logs;
use crate::broker_side::server::IoThread;
use crate::broker_side::server::data::{NEWEST_TRANSACTION_VERSION, TransactionVersion};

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
    port: Option<u16>,
    data_dir: Option<PathBuf>,
    topics: Vec<(String, i32, i32)>,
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
        ];
        let settings = settings.map(|(key, value)| (key.into(), value.into())).into();
        Self {
            brokers: 3,
            racks: Vec::new(),
            port: None,
            data_dir: None,
            topics: Vec::new(),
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
    pub fn port(self, port: u16) -> Self {
        Self { port: Some(port).filter(|port| *port != 0), ..self }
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
    pub fn start(self) -> Result<EmbeddedCluster, Error> {
        if !(1..=MAX_BROKERS).contains(&self.brokers) {
            return Err(Error::invalid_input(format!(
                "a cluster has 1 to {MAX_BROKERS} brokers, not {}",
                self.brokers
            )));
        }
        check_transaction_version(self.transaction_version)?;
        let configs = Configs::checked(&self.settings)?;

        let folder = DataFolder::open(self.data_dir)?;
        let failed = |error: &dyn std::fmt::Display| storage_error(folder.path(), error);
        let store = if folder.is_kept() {
            MemoryStore::journaled(folder.path().join("metadata.journal"), layout::SEQUENTIAL_FOLDERS)
        } else {
            Ok(MemoryStore::new())
        };
        let store = store.map_err(|error| failed(&error))?;
        let id = prepare(&store, &configs).map_err(|error| failed(&error))?;
        let logs = Logs::open(folder.path().join("logs"), |topic| settings_of(&configs, topic))
            .map_err(|error| failed(&error))?;

        let data = Arc::new(DataPlane::new(logs));
        let shared = Arc::new(Shared { store: Box::new(store.clone()), configs, replicas: data.clone() });
        let io = IoThread::start()?;
        io.runtime.spawn(apply_retention(data.logs.clone(), shared.clone()));
        let (brokers, directory, faults) = Default::default();
        let cluster = EmbeddedCluster {
            id,
            brokers,
            directory,
            store,
            shared,
            data,
            faults,
            transaction_version: Arc::new(TransactionVersion::new(self.transaction_version)),
            first_port: self.port,
            io,
            folder,
        };

        let racks = (0..self.brokers).map(|index| self.racks.get(index % self.racks.len().max(1)).cloned());
        cluster.add_brokers(racks)?;
        let known = cluster.view()?;
        for (name, partitions, replicas) in
            self.topics.iter().filter(|(name, ..)| known.cluster().topic(name).is_none())
        {
            cluster.create_topic(name, *partitions, *replicas)?;
        }
        Ok(cluster)
    }
}

/// Lays out the store, loads the settings, and gives the cluster's id.
fn prepare(store: &MemoryStore, configs: &Configs) -> StoreResult<String> {
    let session = store.connect(Arc::new(drop))?;
    ensure(&*session, layout::FOLDERS)?;
    configs.reload_all(&*session)?;
    if let Some(node) = session.read_one(layout::CLUSTER_ID, Watch::No)? {
        return ClusterId::decode(&node).map(|id| id.0).map_err(StoreError::Failed);
    }
    let id = ClusterId(random_id(&mut fastrand::Rng::new()).to_string());
    session.commit(&[Op::create(layout::CLUSTER_ID, id.encode(), Mode::Persistent)]).map(|()| id.0)
}
