//! The store of a cluster whose nodes share one process.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use ahash::AHashMap;

use super::{
    Action, Conflict, Mode, Notice, Op, Session, Store, StoreError, StoreResult, Watch, Watcher, Znode,
};
use crate::sync::Mutex;
use crate::time::unix_ms;

#[derive(Clone)]
pub(crate) struct MemoryStore(Arc<Mutex<Tree>>);

/// Is told the persistent nodes that a transaction leaves, `None` for a deleted one, and may refuse it.
pub(super) type Recorder = Box<dyn FnMut(&[(&str, Option<&Znode>)], &Nodes) -> std::io::Result<()> + Send>;
pub(super) type Nodes = AHashMap<String, Entry>;

#[derive(Default)]
pub(super) struct Entry {
    pub(super) node: Znode,
    children: BTreeSet<String>,
}

#[derive(Default)]
struct Tree {
    nodes: Nodes,
    ephemerals: BTreeSet<String>,
    transactions: i64,
    /// The digits of the next sequential node. One count serves all folders.
    sequence: u64,
    sessions: HashMap<i64, Watcher>,
    data_watches: AHashMap<String, BTreeSet<i64>>,
    child_watches: AHashMap<String, BTreeSet<i64>>,
    /// By folder and session, the names that have come or gone since that last asked.
    unseen_children: AHashMap<String, HashMap<i64, BTreeSet<String>>>,
    recorder: Option<Recorder>,
}

/// A step of a transaction, with what it takes to undo it.
struct Done {
    path: String,
    before: Option<Znode>,
    changes_parent: bool,
}

impl MemoryStore {
    pub(crate) fn new() -> Self {
        Self::restored([], &[], None)
    }

    /// Parents must come before their children.
    pub(super) fn restored(
        nodes: impl IntoIterator<Item = (String, Znode)>,
        sequential_folders: &[&str],
        recorder: Option<Recorder>,
    ) -> Self {
        let mut tree = Tree { recorder, ..Tree::default() };
        tree.nodes.insert(String::new(), Entry::default());
        for (path, node) in nodes {
            // A topic's name can end in digits too.
            let is_sequential = sequential_folders.contains(&split(&path).0);
            let digits = path.rsplit_once('_').and_then(|(_, digits)| digits.parse::<u32>().ok());
            let next = digits.filter(|_| is_sequential).map_or(0, |last| u64::from(last) + 1);
            tree.sequence = tree.sequence.max(next);
            tree.insert(&path, node);
        }
        Self(Arc::new(Mutex::new(tree)))
    }

    /// Rises with each change.
    pub(crate) fn transactions(&self) -> i64 {
        self.0.lock().transactions
    }

    /// Ends a session as a timeout would.
    pub(crate) fn expire(&self, session: i64) {
        let mut tree = self.0.lock();
        let Some(watcher) = tree.sessions.remove(&session) else { return };
        for by_session in tree.unseen_children.values_mut() {
            by_session.remove(&session);
        }
        let owned = tree.ephemerals.iter().filter(|path| tree.nodes[*path].node.owner == Some(session));
        let deletions: Vec<_> = owned.map(Op::delete).collect();
        tree.commit(session, &deletions).expect("ephemeral nodes have no children, and aren't recorded");
        watcher(Notice::Session);
    }
}

impl Store for MemoryStore {
    fn connect(&self, watcher: Watcher) -> StoreResult<Box<dyn Session>> {
        let mut tree = self.0.lock();
        tree.transactions += 1;
        let id = tree.transactions;
        tree.sessions.insert(id, watcher);
        Ok(Box::new(MemorySession { store: self.clone(), id }))
    }
}

fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

impl Tree {
    fn insert(&mut self, path: &str, node: Znode) {
        let (parent, name) = split(path);
        if let Some(parent) = self.nodes.get_mut(parent) {
            parent.children.insert(name.to_owned());
        }
        if node.owner.is_some() {
            self.ephemerals.insert(path.to_owned());
        }
        self.nodes.entry(path.to_owned()).or_default().node = node;
    }

    fn remove(&mut self, path: &str) -> Option<Znode> {
        let (parent, name) = split(path);
        self.nodes.get_mut(parent)?.children.remove(name);
        self.ephemerals.remove(path);
        self.nodes.remove(path).map(|entry| entry.node)
    }

    fn carry_out(&mut self, session: i64, Op { path, action }: &Op) -> Result<Option<Done>, Conflict> {
        let done = |path: &str, before, changes_parent| {
            Ok(Some(Done { path: path.to_owned(), before, changes_parent }))
        };
        match (action, self.nodes.get_mut(path)) {
            (Action::Create(_, Mode::Persistent | Mode::Ephemeral), Some(_)) => Err(Conflict::Exists),
            (Action::Create(data, mode), _) => {
                self.nodes
                    .get(split(path).0)
                    .filter(|parent| parent.node.owner.is_none())
                    .ok_or(Conflict::Missing)?;
                let mut path = path.clone();
                if *mode == Mode::Sequential {
                    path += &format!("{:010}", self.sequence);
                    self.sequence += 1;
                }
                let owner = (*mode == Mode::Ephemeral).then_some(session);
                let (created_in, created_at_ms) = (self.transactions + 1, unix_ms());
                self.insert(
                    &path,
                    Znode { data: data.clone(), version: 0, created_in, created_at_ms, owner },
                );
                done(&path, None, true)
            }
            (_, None) => Err(Conflict::Missing),
            (Action::Check(version) | Action::Set(_, Some(version)), Some(entry))
                if entry.node.version != *version =>
            {
                Err(Conflict::BadVersion)
            }
            (Action::Check(_), Some(_)) => Ok(None),
            (Action::Set(data, _), Some(entry)) => {
                let next =
                    Znode { data: data.clone(), version: entry.node.version.wrapping_add(1), ..entry.node };
                done(path, Some(std::mem::replace(&mut entry.node, next)), false)
            }
            (Action::Delete, Some(entry)) if !entry.children.is_empty() => Err(Conflict::NotEmpty),
            (Action::Delete, Some(_)) => done(path, self.remove(path), true),
        }
    }

    fn commit(&mut self, session: i64, ops: &[Op]) -> StoreResult<()> {
        let mut steps = Vec::with_capacity(ops.len());
        let outcome = ops.iter().enumerate().try_for_each(|(index, op)| {
            steps.extend(
                self.carry_out(session, op).map_err(|conflict| StoreError::Conflict(index, conflict))?,
            );
            Ok(())
        });
        if let Err(error) = outcome.and_then(|()| self.record(&steps)) {
            for Done { path, before, .. } in steps.into_iter().rev() {
                match before {
                    Some(node) => self.insert(&path, node),
                    None => drop(self.remove(&path)),
                }
            }
            return Err(error);
        }
        self.transactions += i64::from(!steps.is_empty());
        steps.iter().for_each(|step| self.fire(step));
        Ok(())
    }

    fn record(&mut self, steps: &[Done]) -> StoreResult<()> {
        let Some(recorder) = &mut self.recorder else { return Ok(()) };
        let changes = steps.iter().filter_map(|step| {
            let now = self.nodes.get(&step.path).map(|entry| &entry.node);
            now.or(step.before.as_ref())
                .is_some_and(|node| node.owner.is_none())
                .then_some((&*step.path, now))
        });
        match &changes.collect::<Vec<_>>()[..] {
            [] => Ok(()),
            changes => recorder(changes, &self.nodes)
                .map_err(|error| StoreError::Failed(format!("can't store the cluster's metadata: {error}"))),
        }
    }

    fn fire(&mut self, step: &Done) {
        let notify = |watching: Option<BTreeSet<i64>>, notice: fn(String) -> Notice, path: &str| {
            let watchers = watching.into_iter().flatten().filter_map(|session| self.sessions.get(&session));
            watchers.for_each(|watcher| watcher(notice(path.to_owned())));
        };
        notify(self.data_watches.remove(&step.path), Notice::Data, &step.path);
        if step.changes_parent {
            for path in [&step.path, split(&step.path).0] {
                notify(self.child_watches.remove(path), Notice::Children, path);
            }
            let (parent, name) = split(&step.path);
            for unseen in self.unseen_children.get_mut(parent).into_iter().flat_map(HashMap::values_mut) {
                unseen.insert(name.to_owned());
            }
        }
    }
}

struct MemorySession {
    store: MemoryStore,
    id: i64,
}

impl MemorySession {
    fn with_tree<T>(&self, work: impl FnOnce(&mut Tree) -> StoreResult<T>) -> StoreResult<T> {
        let mut tree = self.store.0.lock();
        if tree.sessions.contains_key(&self.id) { work(&mut tree) } else { Err(StoreError::Expired) }
    }

    fn watched_children<'t>(
        &self,
        tree: &'t mut Tree,
        path: &str,
        watch: Watch,
    ) -> Option<&'t BTreeSet<String>> {
        let entry = tree.nodes.get(path)?;
        if watch == Watch::Yes {
            tree.child_watches.entry(path.to_owned()).or_default().insert(self.id);
        }
        Some(&entry.children)
    }
}

impl Session for MemorySession {
    fn id(&self) -> i64 {
        self.id
    }

    fn read(&self, paths: &[String], watch: Watch) -> StoreResult<Vec<Option<Znode>>> {
        self.with_tree(|tree| {
            for path in paths.iter().filter(|_| watch == Watch::Yes) {
                tree.data_watches.entry(path.clone()).or_default().insert(self.id);
            }
            Ok(paths.iter().map(|path| tree.nodes.get(path).map(|entry| entry.node.clone())).collect())
        })
    }

    fn children(&self, path: &str, watch: Watch) -> StoreResult<Option<Vec<String>>> {
        self.with_tree(|tree| {
            Ok(self.watched_children(tree, path, watch).map(|all| all.iter().cloned().collect()))
        })
    }

    fn with_children(
        &self,
        path: &str,
        watch: Watch,
        look: &mut dyn FnMut(&BTreeSet<String>),
    ) -> StoreResult<()> {
        self.with_tree(|tree| {
            look(self.watched_children(tree, path, watch).unwrap_or(&BTreeSet::new()));
            Ok(())
        })
    }

    fn changed_children(&self, path: &str) -> StoreResult<Option<Vec<(String, bool)>>> {
        self.with_tree(|tree| {
            let unseen =
                tree.unseen_children.entry(path.to_owned()).or_default().insert(self.id, BTreeSet::new());
            let changes =
                unseen.zip(self.watched_children(tree, path, Watch::Yes)).map(|(unseen, children)| {
                    unseen.into_iter().map(|name| (name.clone(), children.contains(&name))).collect()
                });
            Ok(changes)
        })
    }

    fn commit(&self, ops: &[Op]) -> StoreResult<()> {
        self.with_tree(|tree| tree.commit(self.id, ops))
    }
}

impl Drop for MemorySession {
    fn drop(&mut self) {
        self.store.expire(self.id);
    }
}
