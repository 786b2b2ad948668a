//! Following changes. A subscriber compares snapshots at its own pace, so there is no queue to overflow.

use std::sync::Arc;
use std::time::Duration;
use std::{mem, thread};

use super::wait::Goal;
use super::{Metadata, Snapshot};
use crate::sync::atomic::{AtomicBool, Ordering};
use crate::{Change, Cluster, Error, ErrorKind};

/// Two snapshots, one after the other. Versions between them were skipped if the subscriber was slow.
#[derive(Clone, Debug)]
pub struct Update {
    before: Snapshot,
    after: Snapshot,
}

impl Update {
    /// The snapshot with which the previous update ended.
    pub fn before(&self) -> &Cluster {
        &self.before
    }

    /// The newest snapshot.
    pub fn after(&self) -> &Cluster {
        &self.after
    }

    /// What differs between the two; often nothing, since every response makes a version.
    pub fn changes(&self) -> Vec<Change<'_>> {
        self.after.changes_since(&self.before)
    }
}

/// Gets each [`Update`] by asking for it. However slow it is, it holds one snapshot and delays nobody.
///
#[doc = example!()]
/// use kmeta::Change;
///
/// metadata.await_topic("orders", timeout)?;
/// let mut subscriber = metadata.subscribe();
/// # let old = cluster.leader_id("orders", 0)?.ok_or("no leader")?;
/// # let new = kmeta::NodeId::new(old.get() % 3 + 1);
/// # cluster.move_leader("orders", 0, new)?;
/// metadata.refresh(timeout)?;
///
/// let update = subscriber.next_update(timeout)?;
/// for change in update.changes() {
///     if let Change::LeaderChanged { partition, from, to, .. } = change {
///         println!("partition {}: {from:?} to {to:?}", partition.id());
/// #       assert_eq!((partition.id(), from, to), (0, Some(old), Some(new)));
///     }
/// }
/// # assert_eq!(update.changes().len(), 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Subscriber {
    seen: Snapshot,
    metadata: Metadata,
}

impl Subscriber {
    /// The snapshot from which the next update starts.
    pub fn cluster(&self) -> &Cluster {
        &self.seen
    }

    /// Waits for a newer snapshot. Failed fetches don't end the wait, and `Duration::MAX` waits for ever.
    ///
    /// # Errors
    /// [`TimedOut`](ErrorKind::TimedOut), or [`Closed`](ErrorKind::Closed) after the last update.
    pub fn next_update(&mut self, timeout: Duration) -> Result<Update, Error> {
        self.metadata.wait(Newer { seen: &mut self.seen, cancelled: None }, timeout)
    }

    /// See [`next_update`](Self::next_update). Dropping the future loses nothing.
    pub async fn next_update_async(&mut self, timeout: Duration) -> Result<Update, Error> {
        self.metadata.wait_async(Newer { seen: &mut self.seen, cancelled: None }, timeout).await
    }
}

struct Newer<'a> {
    seen: &'a mut Snapshot,
    cancelled: Option<&'a AtomicBool>,
}

impl Goal for Newer<'_> {
    type Output = Result<Update, Error>;

    fn check(&mut self, metadata: &Metadata) -> Option<Self::Output> {
        // Relaxed: it guards no data, and the signal orders it.
        if self.cancelled.is_some_and(|cancelled| cancelled.load(Ordering::Relaxed)) {
            return Some(Err(Error::closed()));
        }
        // Read before the snapshot, so that an update from before the close isn't missed.
        let closed = metadata.shared.progress.ensure_open().err();
        let after = metadata.snapshot();
        if after.version() > self.seen.version() {
            return Some(Ok(Update { before: mem::replace(self.seen, after.clone()), after }));
        }
        closed.map(Err)
    }

    fn timed_out(self, _: &Metadata, timeout: Duration) -> Self::Output {
        Err(Error::new(ErrorKind::TimedOut, format!("no metadata update came within {timeout:?}")))
    }

    fn refused(self, error: Error) -> Self::Output {
        Err(error)
    }
}

/// Keeps a callback registered. After it is dropped, at most the call under way still runs.
#[derive(Debug)]
#[must_use = "dropping it removes the callback"]
pub struct Listener {
    cancelled: Arc<AtomicBool>,
    metadata: Metadata,
}

impl Drop for Listener {
    fn drop(&mut self) {
        // Relaxed: see `Newer::check`.
        self.cancelled.store(true, Ordering::Relaxed);
        self.metadata.shared.progress.signal.notify();
    }
}

impl Metadata {
    /// A subscriber that starts at the current snapshot.
    pub fn subscribe(&self) -> Subscriber {
        Subscriber { seen: self.snapshot(), metadata: self.clone() }
    }

    /// Calls `callback` after each new snapshot is visible. It runs on a thread of its own and under
    /// no lock, so it may call anything. A slow one gets several versions as one update.
    ///
    /// # Errors
    /// If the thread can't be started.
    pub fn on_update(&self, callback: impl FnMut(&Update) + Send + 'static) -> Result<Listener, Error> {
        self.listen(callback, |_, _| {}, |callback, update| callback(update))
    }

    /// Calls `callback` with the cluster id as soon as it is known, which may be now, and again if
    /// another cluster is [adopted](crate::Config::metadata_adopt_new_cluster). It runs as in [`on_update`](Self::on_update).
    ///
    /// # Errors
    /// If the thread can't be started.
    pub fn on_cluster_id(&self, mut callback: impl FnMut(&str) + Send + 'static) -> Result<Listener, Error> {
        let mut reported = None;
        let report = move |cluster: &Cluster| {
            if let Some(id) = cluster.id().filter(|_| reported != cluster.id) {
                callback(id);
                reported.clone_from(&cluster.id);
            }
        };
        self.listen(report, |report, first| report(first), |report, update| report(update.after()))
    }

    fn listen<C: Send + 'static>(
        &self,
        mut callback: C,
        at_start: fn(&mut C, &Cluster),
        at_update: fn(&mut C, &Update),
    ) -> Result<Listener, Error> {
        let listener = Listener { cancelled: Arc::new(AtomicBool::new(false)), metadata: self.clone() };
        let cancelled = listener.cancelled.clone();
        let Subscriber { mut seen, metadata } = self.subscribe();
        thread::Builder::new().name("kmeta-listener".into()).spawn(move || {
            at_start(&mut callback, &seen);
            while let Ok(update) =
                metadata.wait(Newer { seen: &mut seen, cancelled: Some(&cancelled) }, Duration::MAX)
            {
                at_update(&mut callback, &update);
            }
        })?;
        Ok(listener)
    }
}
