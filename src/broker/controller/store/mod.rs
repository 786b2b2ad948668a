//! Where a cluster's state lives: a tree of small nodes with sessions, watches and conditional
//! writes. These are ZooKeeper's semantics, so that one controller runs on either store.

#[cfg(feature = "embedded")]
mod journal;
#[cfg(any(feature = "embedded", test))]
pub(crate) mod memory;
#[cfg(feature = "zookeeper")]
pub(crate) mod zookeeper;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

pub(crate) type StoreResult<T> = Result<T, StoreError>;
/// Called on any thread, possibly under the store's lock, so it must only enqueue.
pub(crate) type Watcher = Arc<dyn Fn(Notice) + Send + Sync>;

pub(crate) trait Store: Send + Sync {
    fn connect(&self, watcher: Watcher) -> StoreResult<Box<dyn Session>>;
}

/// Dropping it ends the session, and so deletes its ephemeral nodes.
///
/// A watch fires once, and only once however often it was armed.
pub(crate) trait Session: Send {
    /// The `owner` of its ephemeral nodes.
    fn id(&self) -> i64;

    /// Reads many nodes without waiting for each in turn. A watch on a missing node fires when it appears.
    fn read(&self, paths: &[String], watch: Watch) -> StoreResult<Vec<Option<Znode>>>;

    /// The names under a node, sorted; `None`, and no watch, if the node is missing.
    fn children(&self, path: &str, watch: Watch) -> StoreResult<Option<Vec<String>>>;

    /// As [`children`](Self::children), for a caller that needs few of many. `look` must not use the store.
    fn with_children(
        &self,
        path: &str,
        watch: Watch,
        look: &mut dyn FnMut(&BTreeSet<String>),
    ) -> StoreResult<()> {
        look(&self.children(path, watch)?.into_iter().flatten().collect());
        Ok(())
    }

    /// Arms the watch, and gives the names that have come or gone since the last call, each with whether it is there now.
    /// `None` if the store can't tell, as ZooKeeper can't; the caller then lists them all.
    fn changed_children(&self, _path: &str) -> StoreResult<Option<Vec<(String, bool)>>> {
        Ok(None)
    }

    /// Carries out all of `ops` or none.
    fn commit(&self, ops: &[Op]) -> StoreResult<()>;

    /// Commits each transaction, in order, without waiting for each in turn.
    fn commit_each(&self, transactions: &[Vec<Op>]) -> Vec<StoreResult<()>> {
        transactions.iter().map(|ops| self.commit(ops)).collect()
    }

    fn read_one(&self, path: &str, watch: Watch) -> StoreResult<Option<Znode>> {
        Ok(self.read(&[path.to_owned()], watch)?.pop().flatten())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Watch {
    No,
    Yes,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Notice {
    /// The node was created, written or deleted.
    Data(String),
    Children(String),
    /// The session may have ended.
    Session,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Znode {
    pub(crate) data: Vec<u8>,
    /// How often it has been written since its creation.
    pub(crate) version: i32,
    /// The transaction that created it. These rise.
    pub(crate) created_in: i64,
    pub(crate) created_at_ms: i64,
    /// The session with which it ends.
    pub(crate) owner: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mode {
    Persistent,
    Ephemeral,
    /// Persistent, with ten rising digits added to its name.
    Sequential,
}

#[derive(Clone, Debug)]
pub(crate) struct Op {
    pub(crate) path: String,
    pub(crate) action: Action,
}

/// Where there is a version, the node must have it.
#[derive(Clone, Debug)]
pub(crate) enum Action {
    Check(i32),
    Create(Vec<u8>, Mode),
    Set(Vec<u8>, Option<i32>),
    Delete,
}

impl Op {
    pub(crate) fn check(path: impl Into<String>, version: i32) -> Self {
        Self { path: path.into(), action: Action::Check(version) }
    }

    pub(crate) fn create(path: impl Into<String>, data: impl Into<Vec<u8>>, mode: Mode) -> Self {
        Self { path: path.into(), action: Action::Create(data.into(), mode) }
    }

    pub(crate) fn set(path: impl Into<String>, data: impl Into<Vec<u8>>, version: Option<i32>) -> Self {
        Self { path: path.into(), action: Action::Set(data.into(), version) }
    }

    /// Creates the node, or overwrites exactly the version that was read.
    pub(crate) fn replace(path: impl Into<String>, data: impl Into<Vec<u8>>, read: Option<&Znode>) -> Self {
        match read {
            Some(node) => Self::set(path, data, Some(node.version)),
            None => Self::create(path, data, Mode::Persistent),
        }
    }

    pub(crate) fn delete(path: impl Into<String>) -> Self {
        Self { path: path.into(), action: Action::Delete }
    }

    /// An upper bound on its size in a request to ZooKeeper.
    pub(crate) fn weight(&self) -> usize {
        let data =
            if let Action::Create(data, _) | Action::Set(data, _) = &self.action { data.len() } else { 0 };
        self.path.len() + data + 64
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum StoreError {
    /// The operation at this index of a transaction can't be carried out.
    Conflict(usize, Conflict),
    Expired,
    /// A write may or may not have happened.
    Failed(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Conflict {
    Missing,
    Exists,
    BadVersion,
    NotEmpty,
}

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Conflict(index, conflict) => {
                write!(f, "operation {index} of a write met a conflict: {conflict:?}")
            }
            Self::Expired => f.write_str("the store's session has expired"),
            Self::Failed(problem) => f.write_str(problem),
        }
    }
}

/// Creates the empty nodes that are missing. Parents must come before their children.
pub(crate) fn ensure(
    session: &dyn Session,
    paths: impl IntoIterator<Item = impl Into<String>>,
) -> StoreResult<()> {
    let creations: Vec<_> =
        paths.into_iter().map(|path| vec![Op::create(path, "", Mode::Persistent)]).collect();
    let is_failure = |outcome: &StoreResult<()>| {
        !matches!(outcome, Ok(()) | Err(StoreError::Conflict(_, Conflict::Exists)))
    };
    session.commit_each(&creations).into_iter().find(is_failure).unwrap_or(Ok(()))
}
