//! An observer of the KRaft quorum: its public handle.

mod follower;
mod search;
mod tail;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::engine::{Caller, Calls, Context, IoThread, KeepOpen};
use crate::kraft::Replay;
use crate::sync::Mutex;
use crate::{BrokerStats, Config, Error, Metadata, NodeId};
use follower::Follower;

/// What the handle and the I/O thread share. Neither lock is taken under the other.
struct Shared {
    replay: Mutex<Replay>,
    stats: Mutex<ObserverStats>,
}

/// Follows the metadata log from the quorum's leader, on one I/O thread of its own, and publishes what is committed.
///
/// ```no_run
/// use std::time::Duration;
/// use kmeta::Config;
/// use kmeta::kraft::Observer;
///
/// let observer = Observer::connect(Config::new("controller-1:9093,controller-2:9093"), None)?;
/// let orders = observer.metadata().await_topic("orders", Duration::from_secs(30))?;
/// println!("{:?}", orders.route(b"customer-42")?.leader_id());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// It needs the right `CLUSTER_ACTION`, and costs the leader as much as a broker does. It never votes or counts toward a
/// commit. Dropping it [closes](Metadata::close) the metadata and ends the thread, without waiting for it.
pub struct Observer {
    metadata: Metadata,
    context: Arc<Context>,
    shared: Arc<Shared>,
}

impl Observer {
    /// Starts the thread and returns without waiting for the network. The config's bootstrap servers and security are those
    /// of a controller listener. `listener` names the brokers' listener whose addresses are wanted; see [`Replay::new`].
    ///
    /// # Errors
    /// If a setting is unusable, a certificate or key can't be read, or the thread can't be started.
    pub fn connect(config: Config, listener: Option<&str>) -> Result<Self, Error> {
        let metadata = Metadata::new(config.clone())?;
        // To the engine it is shared, so that nothing polls brokers for it.
        let thread = IoThread::new(config, Some(&Arc::new(KeepOpen(metadata.clone()))))?;
        let replay = Mutex::new(Replay::publishing_to(metadata.clone(), listener));
        let shared = Arc::new(Shared { replay, stats: Mutex::default() });
        let (caller, calls) = Caller::new(&thread.context);
        let followers_share = shared.clone();
        // How it ends is told through the metadata.
        drop(caller.script(Duration::MAX, async move |script| {
            Follower::new(script, &followers_share).run().await;
            Ok(())
        }));
        let context = thread.context.clone();
        thread.start(|| Calls::new(calls))?;
        Ok(Self { metadata, context, shared })
    }

    /// It has every topic of the cluster, from the moment that the observer first catches up.
    /// [`refresh`](Metadata::refresh) waits until all that was committed before the call is published.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// How far it is, and how far behind.
    pub fn stats(&self) -> ObserverStats {
        self.shared.stats.lock().clone()
    }

    /// As [`Client::broker_stats`](crate::Client::broker_stats), for the controllers that it has asked.
    pub fn broker_stats(&self) -> Vec<BrokerStats> {
        self.context.broker_stats()
    }

    /// See [`Replay::topic_config`]. This and the next three wait while batches are being applied.
    pub fn topic_config(&self, topic: &str) -> Option<BTreeMap<String, String>> {
        self.shared.replay.lock().topic_config(topic)
    }

    /// See [`Replay::features`].
    pub fn features(&self) -> Option<BTreeMap<String, i16>> {
        self.shared.replay.lock().features()
    }

    /// See [`Replay::listener`].
    pub fn listener(&self) -> Option<String> {
        self.shared.replay.lock().listener().map(str::to_owned)
    }

    /// See [`Replay::listeners`].
    pub fn listeners(&self) -> Vec<String> {
        self.shared.replay.lock().listeners()
    }
}

impl Drop for Observer {
    fn drop(&mut self) {
        self.metadata.close();
    }
}

impl fmt::Debug for Observer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Observer").field(&self.metadata).finish()
    }
}

/// From [`Observer::stats`].
#[derive(Clone, Debug, Default)]
pub struct ObserverStats {
    leader: Option<NodeId>,
    next_offset: i64,
    high_watermark: Option<i64>,
    caught_up_at: Option<Instant>,
    snapshots_loaded: u64,
    unknown_count: u64,
}

impl ObserverStats {
    /// The quorum's leader, while it answers.
    pub fn leader_id(&self) -> Option<NodeId> {
        self.leader
    }

    /// All below this offset is applied.
    pub fn next_offset(&self) -> i64 {
        self.next_offset
    }

    /// How many committed records were still to be applied at the leader's last answer.
    pub fn lag(&self) -> Option<i64> {
        Some(self.high_watermark?.saturating_sub(self.next_offset).max(0))
    }

    /// The time since an answer last left nothing to apply. It stays under a second while all is well, and unlike the lag it
    /// grows when no leader answers.
    pub fn staleness(&self) -> Option<Duration> {
        self.caught_up_at.map(|time| time.elapsed())
    }

    /// More than one means that it fell behind the start of the log.
    pub fn snapshots_loaded(&self) -> u64 {
        self.snapshots_loaded
    }

    /// See [`Replay::unknown_count`].
    pub fn unknown_count(&self) -> u64 {
        self.unknown_count
    }
}
