//! A Kafka cluster inside your process, for tests and development. Production data belongs in Apache Kafka.
//!
//! Start with [`EmbeddedCluster`]. A [`Fault`] makes chosen requests go wrong.

mod acls;
mod brokers;
mod builder;
mod data_folder;
mod data_plane;
mod faults;
#[cfg(any(fuzzing, test))]
mod fuzz;
mod listener;
mod node;
mod request_log;
mod seeding;
mod stored;
mod topics;
mod transactions;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, thread};

use crate::broker_side::cache::{MetadataCache, View};
use crate::broker_side::controller::admin::{Refusal, Verdict};
use crate::broker_side::controller::runner::Handle;
use crate::broker_side::controller::store::memory::MemoryStore;
use crate::broker_side::controller::{Active, Controller, Outcome, Shared};
use crate::broker_side::server::IoThread;
use crate::broker_side::server::data::Common;
use crate::sync::Mutex;
pub use crate::wire::messages::Api;
use crate::wire::update_metadata::NEWEST_VERSION;
use crate::{Error, ErrorCode, ErrorKind, NodeId};
use brokers::Broker;
pub use builder::EmbeddedClusterBuilder;
use data_folder::DataFolder;
use data_plane::DataPlane;
pub use faults::Fault;
use faults::Faults;
#[cfg(fuzzing)]
#[doc(hidden)]
pub use fuzz::fuzz_request;
use listener::Listener;
use node::Directory;
pub use request_log::LoggedRequest;
pub use seeding::SeedRecord;
pub use stored::StoredRecord;

/// Only a bound on waiting for something that has gone wrong.
const PATIENCE: Duration = Duration::from_secs(60);

/// Brokers on loopback ports, each with its own metadata cache, fed by an elected controller.
/// They share one copy of each log, so nothing is really replicated.
///
/// Each control returns once every running broker has been told of its effect. The cluster runs on
/// threads of its own, so blocking and async tests call them alike. Dropping it stops the brokers.
///
/// ```
/// use kmeta::embedded::EmbeddedCluster;
///
/// let cluster = EmbeddedCluster::builder().topic("orders", 6, 3).start()?;
/// assert!(cluster.bootstrap_servers().starts_with("127.0.0.1:"));
///
/// let leader = cluster.leader_id("orders", 0)?.expect("all brokers are up");
/// cluster.kill_broker(leader)?;
/// assert!(cluster.leader_id("orders", 0)?.is_some_and(|successor| successor != leader));
/// # Ok::<(), kmeta::Error>(())
/// ```
///
/// # Errors
/// A call that can't be carried out as things stand, such as one for an unknown broker, fails with
/// [`InvalidInput`](ErrorKind::InvalidInput), and trying it again won't help. Any control can also
/// fail with [`Storage`](ErrorKind::Storage) if the data folder does, or with
/// [`TimedOut`](ErrorKind::TimedOut) if the brokers don't agree within a minute.
pub struct EmbeddedCluster {
    id: String,
    /// Held throughout each control, so that they don't overlap.
    brokers: Mutex<BTreeMap<NodeId, Broker>>,
    directory: Directory,
    store: MemoryStore,
    shared: Arc<Shared>,
    data: Arc<DataPlane>,
    faults: Arc<Faults>,
    common: Common,
    listener: Listener,
    /// Dropped before the folder, since its tasks use that.
    io: IoThread,
    folder: DataFolder,
}

impl EmbeddedCluster {
    /// A builder for three brokers on free ports, with their data in a temporary folder.
    pub fn builder() -> EmbeddedClusterBuilder {
        EmbeddedClusterBuilder::new()
    }

    /// The cluster as the controller knows it.
    ///
    /// # Errors
    /// If no broker runs.
    pub fn view(&self) -> Result<Arc<View>, Error> {
        let cache = MetadataCache::new(&self.id);
        cache.apply(&self.as_controller(|active| Ok(active.describe()))?, NEWEST_VERSION)?;
        Ok(cache.view())
    }

    /// The broker that is controller, if any runs.
    pub fn controller_id(&self) -> Option<NodeId> {
        self.as_controller(|active| Ok(NodeId::new(active.id()))).ok()
    }

    fn handles(&self) -> Result<Vec<Handle>, Error> {
        let handles = self.directory.handles();
        if handles.is_empty() { Err(Error::invalid_input("no broker is running")) } else { Ok(handles) }
    }

    /// Tries until `attempt` gives a value.
    fn persist<T>(&self, what: &str, mut attempt: impl FnMut(&[Handle]) -> Option<T>) -> Result<T, Error> {
        let (started, mut pause) = (Instant::now(), Duration::from_micros(20));
        while started.elapsed() < PATIENCE {
            if let Some(value) = attempt(&self.handles()?) {
                return Ok(value);
            }
            thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(1));
        }
        Err(Error::new(
            ErrorKind::TimedOut,
            format!("timed out after {PATIENCE:?} waiting for {what}; is the disk full?"),
        ))
    }

    fn as_controller<T: Send + 'static>(
        &self,
        work: impl Fn(&mut Active<'_>) -> Outcome<T> + Clone + Send + 'static,
    ) -> Result<T, Error> {
        self.persist("a controller", |handles| {
            handles.iter().find_map(|handle| {
                let work = work.clone();
                handle.call_blocking(|controller, now| controller.as_controller(now, work))?
            })
        })
    }

    /// Writes to the store through any running broker, and waits for the effects.
    fn administer<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Controller) -> Verdict<T> + Send + 'static,
    ) -> Result<T, Error> {
        let _turn = self.brokers.lock();
        let verdict = self.handles()?[0].call_blocking(|controller, _| work(controller));
        let value = verdict
            .ok_or_else(|| Error::new(ErrorKind::Broker, "the broker has stopped"))?
            .map_err(refused)?;
        self.settle().map(|()| value)
    }

    /// Waits until the controller has acted on every change, and every broker has confirmed that.
    fn settle(&self) -> Result<(), Error> {
        if self.directory.handles().is_empty() {
            return Ok(());
        }
        // The store notifies as it commits, and queues are in order. So once a call has had its
        // turn, with no commit meanwhile, that node has seen everything.
        self.persist("the brokers to agree", |handles| {
            let before = self.store.transactions();
            let is_idle = |handle: &Handle| {
                handle.call_blocking(|controller, now| {
                    controller.as_controller(now, |active| Ok(active.is_idle()))
                })?
            };
            let is_in_step =
                |handle: &Handle| handle.call_blocking(|controller, _| controller.is_in_step()) == Some(true);
            (handles.iter().find_map(is_idle)?
                && handles.iter().all(is_in_step)
                && self.store.transactions() == before)
                .then_some(())
        })
    }
}

fn refused(Refusal { code, message }: Refusal) -> Error {
    let kind =
        if code == ErrorCode::REQUEST_TIMED_OUT { ErrorKind::Storage } else { ErrorKind::InvalidInput };
    Error::new(kind, message).with_code(Some(code))
}

impl Drop for EmbeddedCluster {
    fn drop(&mut self) {
        let mut brokers = std::mem::take(&mut *self.brokers.lock());
        // All stop before any is missed, so that the stored leaders and ISRs stay as they are.
        let halted: Vec<_> = brokers.values_mut().map(Broker::halt).collect();
        drop((brokers, halted));
        self.io.stop();
        if self.folder.is_kept() {
            self.data
                .logs
                .close()
                .unwrap_or_else(|error| tracing::warn!(%error, "can't close the logs cleanly"));
        }
    }
}

impl fmt::Debug for EmbeddedCluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EmbeddedCluster")
            .field("id", &self.id)
            .field("data", &self.folder.path())
            .finish_non_exhaustive()
    }
}
