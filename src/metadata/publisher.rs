//! The one place where snapshots are published. Its lock is held only for microseconds, so a leader hint
//! never waits for a response that is being decoded.
//!
//! The writer works on a [`Draft`] with the lock released. Hints go on being published meanwhile, and are
//! noted. When the draft is ready, the notes are applied to it, and from then on each hint is too.

use std::mem;
use std::sync::Arc;

use super::Shared;
use super::edits::{self, Edit};
use super::registry::Entry;
use super::tracked::Tracked;
use crate::cluster::Nodes;
use crate::publish::{RetiredCells, RetiredSnapshots};
use crate::sync::{self, Mutex, MutexGuard};
use crate::{Cluster, Topic, Version};

/// How much the writer does in one hold of the lock.
const CELLS_AT_A_TIME: usize = if cfg!(loom) { 1 } else { 64 };
const FEW_EDITS: usize = if cfg!(loom) { 1 } else { 8 };
/// After this many, the writer stops chasing a stream of hints, and makes them wait.
const MAX_CATCH_UPS: usize = if cfg!(loom) { 1 } else { 8 };

/// What has been replaced, and may still be read.
pub(super) struct Garbage {
    snapshots: RetiredSnapshots<Cluster>,
    cells: RetiredCells<Topic>,
}

impl Garbage {
    pub(super) fn new() -> Self {
        Self { snapshots: RetiredSnapshots::new(), cells: RetiredCells::new() }
    }

    fn take_from(&mut self, other: &mut Self) {
        self.snapshots.take_from(&mut other.snapshots);
        self.cells.take_from(&mut other.cells);
    }

    pub(super) fn reclaim(&mut self) {
        self.snapshots.reclaim();
        self.cells.reclaim();
    }

    pub(super) fn is_empty(&self) -> bool {
        self.snapshots.is_empty() && self.cells.is_empty()
    }
}

/// How far the writer is.
#[allow(clippy::large_enum_variant, reason = "there is one for each `Metadata`")]
enum Stage {
    Idle,
    /// With the edits that the draft lacks.
    Drafting(Vec<Edit>),
    /// The cells are being pointed at this draft's topics.
    Installing(Cluster),
}

pub(super) struct Publishing {
    current: sync::Arc<Cluster>,
    stage: Stage,
    /// Of hints only, so that none has to free a whole cluster.
    garbage: Garbage,
}

pub(super) struct Publisher {
    /// Whoever waits for `state` holds this, so that the writer can't take the lock again ahead of them.
    turnstile: Mutex<()>,
    state: Mutex<Publishing>,
}

impl Publisher {
    pub(super) fn new(first: sync::Arc<Cluster>) -> Self {
        let state = Publishing { current: first, stage: Stage::Idle, garbage: Garbage::new() };
        Self { turnstile: Mutex::new(()), state: Mutex::new(state) }
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Publishing> {
        let _turn = self.turnstile.lock();
        self.state.lock()
    }

    /// For the writer, which frees it in its own time.
    pub(super) fn hand_over(&self, garbage: &mut Garbage) {
        garbage.take_from(&mut self.lock().garbage);
    }
}

impl Publishing {
    pub(super) fn current(&self) -> &Cluster {
        &self.current
    }

    /// Publishes the current snapshot with these edits, which are sorted.
    pub(super) fn publish_edits(&mut self, shared: &Shared, edits: &[Edit]) {
        let mut next = self.current.successor();
        edits::apply(&mut next, edits);
        let newest = match &mut self.stage {
            Stage::Idle => &next,
            Stage::Drafting(missed) => {
                missed.extend_from_slice(edits);
                &next
            }
            // A cell may have the draft's topic already, and must not go back.
            Stage::Installing(draft) => {
                edits::apply(draft, edits);
                &*draft
            }
        };
        store_cells(edits::entries(edits), newest, &mut self.garbage);
        self.swap(shared, next);
        shared.progress.signal.notify();
        self.garbage.reclaim();
    }

    /// The cells must have been stored. From the announcement to the swap, every `Reader` lookup reloads.
    fn swap(&mut self, shared: &Shared, mut next: Cluster) -> Version {
        let version = self.current.version.next();
        next.version = version;
        let next = sync::Arc::new(next);
        shared.published.announce(version.get());
        shared.published.replace(next.clone(), &mut self.garbage.snapshots);
        self.current = next;
        version
    }
}

fn store_cells<'a>(
    entries: impl IntoIterator<Item = &'a Arc<Entry>>,
    cluster: &Cluster,
    garbage: &mut Garbage,
) {
    for entry in entries {
        entry.cell.store(cluster.topics.by_label(&entry.label).cloned(), &mut garbage.cells);
    }
}

/// The writer's next snapshot, and the entries whose cells must follow it. There is one at a time.
pub(super) struct Draft<'a> {
    pub(super) cluster: Cluster,
    touched: Vec<Arc<Entry>>,
    open: OpenDraft<'a>,
}

/// Ends the noting of edits if the draft is given up.
struct OpenDraft<'a>(&'a Shared);

impl Drop for OpenDraft<'_> {
    fn drop(&mut self) {
        self.0.publisher.lock().stage = Stage::Idle;
    }
}

impl<'a> Draft<'a> {
    /// Only for whoever holds the writer's lock.
    pub(super) fn open(shared: &'a Shared) -> Self {
        let mut publishing = shared.publisher.lock();
        publishing.stage = Stage::Drafting(Vec::new());
        Self { cluster: publishing.current.successor(), touched: Vec::new(), open: OpenDraft(shared) }
    }

    pub(super) fn reserve(&mut self, topics: usize) {
        self.cluster.topics.reserve(topics.saturating_sub(self.cluster.topics.len()));
        self.touched.reserve(topics);
    }

    pub(super) fn put(&mut self, entry: &Arc<Entry>, topic: Topic) {
        self.cluster.topics.put(Arc::new(topic));
        self.touched.push(entry.clone());
    }

    pub(super) fn remove(&mut self, entry: Arc<Entry>) {
        self.cluster.topics.remove(&entry.label);
        self.touched.push(entry);
    }

    /// `edits` must be sorted.
    pub(super) fn edit(&mut self, edits: &[Edit]) {
        edits::apply(&mut self.cluster, edits);
        self.touched.extend(edits::entries(edits).cloned());
    }

    /// Replaces the broker list. Each topic refers to it and has its available partitions computed
    /// from it, so those that weren't made for it are copied.
    pub(super) fn set_nodes(&mut self, nodes: &Arc<Nodes>, tracked: &mut Tracked) {
        if Arc::ptr_eq(&self.cluster.nodes, nodes) {
            return;
        }
        self.cluster.nodes = nodes.clone();
        for state in tracked.iter_mut() {
            if let Some(topic) = self.cluster.topics.by_label(&state.entry.label)
                && !Arc::ptr_eq(topic.nodes(), nodes)
            {
                self.put(&state.entry, topic.edited(&[], nodes));
            }
        }
    }

    /// Applies the edits that were published since it was opened. It gives the lock, with none left.
    fn catch_up(&mut self) -> MutexGuard<'a, Publishing> {
        let mut rounds = 0;
        loop {
            let mut publishing = self.open.0.publisher.lock();
            let Stage::Drafting(missed) = &mut publishing.stage else { return publishing };
            let mut missed = mem::take(missed);
            let is_last = missed.len() < FEW_EDITS || rounds == MAX_CATCH_UPS;
            let still_held = is_last.then_some(publishing);
            edits::sort(&mut missed);
            self.edit(&missed);
            if let Some(publishing) = still_held {
                return publishing;
            }
            rounds += 1;
        }
    }

    /// `serves` is the `refresh` ticket that this snapshot satisfies, if any.
    pub(super) fn publish(mut self, serves: Option<u64>, garbage: &mut Garbage) -> Version {
        let mut publishing = self.catch_up();
        let Self { mut cluster, touched, open } = self;
        let shared = open.0;
        // From here on, the stage is seen to below.
        mem::forget(open);
        for (turn, entries) in touched.chunks(CELLS_AT_A_TIME).enumerate() {
            if turn > 0 {
                publishing.stage = Stage::Installing(cluster);
                drop(publishing);
                publishing = shared.publisher.lock();
                let Stage::Installing(draft) = mem::replace(&mut publishing.stage, Stage::Idle) else {
                    unreachable!("only the writer changes the stage");
                };
                cluster = draft;
            }
            store_cells(entries, &cluster, garbage);
        }
        publishing.stage = Stage::Idle;
        let version = publishing.swap(shared, cluster);
        garbage.take_from(&mut publishing.garbage);
        drop(publishing);
        if let Some(ticket) = serves {
            shared.progress.serve(ticket);
        }
        shared.progress.signal.notify();
        garbage.reclaim();
        version
    }
}
