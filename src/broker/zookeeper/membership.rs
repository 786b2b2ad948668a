//! Which cluster a node may join, and under which id.

use crate::broker_side::controller::layout::{self, ClusterId, Stored};
use crate::broker_side::controller::random_id;
use crate::broker_side::controller::store::zookeeper::ZooKeeper;
use crate::broker_side::controller::store::{
    Mode, Op, Session, Store, StoreError, StoreResult, Watch, Watcher, ensure,
};
use crate::{Error, ErrorKind};

/// Created together with the cluster's id. A real Kafka cluster has only the id.
const MARKER: &str = "/kmeta";
const MARKER_CONTENT: &str = r#"{"version":1}"#;
/// Kafka's `reserved.broker.max.id`. Generated ids are above it.
pub(super) const MAX_CHOSEN_ID: i32 = 1000;

/// The cluster's id, and whether it is kmeta's.
fn read_cluster(session: &dyn Session) -> StoreResult<Option<(String, bool)>> {
    // The id comes first: once that exists, a marker that was made with it does too.
    let Some(node) = session.read_one(layout::CLUSTER_ID, Watch::No)? else { return Ok(None) };
    let id = ClusterId::decode(&node)
        .map_err(|problem| StoreError::Failed(format!("{} is malformed: {problem}", layout::CLUSTER_ID)))?;
    Ok(Some((id.0, session.read_one(MARKER, Watch::No)?.is_some())))
}

/// Founds the cluster unless there is one, and gives its id. Nothing is written to a real Kafka cluster.
pub(super) fn join(session: &dyn Session) -> Result<String, Error> {
    if read_cluster(session)?.is_none() {
        ensure(session, ["/cluster"])?;
        let id = ClusterId(random_id(&mut fastrand::Rng::new()).to_string());
        match session.commit(&[
            Op::create(MARKER, MARKER_CONTENT, Mode::Persistent),
            Op::create(layout::CLUSTER_ID, id.encode(), Mode::Persistent),
        ]) {
            // Someone else was first.
            Ok(()) | Err(StoreError::Conflict(..)) => {}
            Err(error) => return Err(error.into()),
        }
    }
    let refusal = match read_cluster(session)? {
        Some((id, true)) => return Ok(ensure(session, layout::FOLDERS).map(|()| id)?),
        Some((id, false)) => format!(
            "this path belongs to the Apache Kafka cluster {id:?} (it has {} but no {MARKER}), which would place replicas on a node that holds no records; choose another chroot",
            layout::CLUSTER_ID
        ),
        None => format!("this path has {MARKER} but no {}; choose another chroot", layout::CLUSTER_ID),
    };
    Err(Error::new(ErrorKind::WrongCluster, refusal))
}

/// An id that no broker of this cluster has had: each write to that node raises its version.
pub(super) fn generate_id(session: &dyn Session) -> StoreResult<i32> {
    loop {
        let node = session.read_one(layout::BROKER_SEQUENCE, Watch::No)?;
        match (session.commit(&[Op::replace(layout::BROKER_SEQUENCE, "", node.as_ref())]), node) {
            (Ok(()), Some(node)) => return Ok(node.version.saturating_add(MAX_CHOSEN_ID + 1)),
            (Ok(()) | Err(StoreError::Conflict(..)), _) => {}
            (Err(error), _) => return Err(error),
        }
    }
}

/// Gives a session only while the path holds the cluster that was joined. It may have been wiped meanwhile.
pub(super) struct Joined {
    pub(super) store: ZooKeeper,
    pub(super) cluster_id: String,
}

impl Store for Joined {
    fn connect(&self, watcher: Watcher) -> StoreResult<Box<dyn Session>> {
        let session = self.store.connect(watcher)?;
        match read_cluster(&*session)? {
            Some((id, true)) if id == self.cluster_id => Ok(session),
            _ => {
                Err(StoreError::Failed(format!("ZooKeeper no longer holds the cluster {}", self.cluster_id)))
            }
        }
    }
}
