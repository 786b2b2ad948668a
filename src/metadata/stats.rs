//! Figures for whoever operates a client. The writer counts them, so lookups count nothing.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::{FetchReason, Metadata};
use crate::Node;

/// How a [`Metadata`] is doing. Counts run from its creation.
#[derive(Clone, Debug, Default)]
pub struct Stats {
    metadata_age: Option<Duration>,
    pub(super) refreshes: BTreeMap<FetchReason, u64>,
    pub(super) failures: u64,
    pub(super) fenced_entries: u64,
    snapshot_bytes: usize,
    connections: Vec<(Node, ConnectionState)>,
}

impl Stats {
    /// The time since the last full update; `None` before the first.
    pub fn metadata_age(&self) -> Option<Duration> {
        self.metadata_age
    }

    /// How many fetches began, for each reason that has come up.
    pub fn refreshes(&self) -> impl Iterator<Item = (FetchReason, u64)> {
        self.refreshes.iter().map(|(reason, count)| (*reason, *count))
    }

    /// How many fetches failed.
    pub fn failures(&self) -> u64 {
        self.failures
    }

    /// How many partition entries were refused because their epoch was too low.
    pub fn fenced_entries(&self) -> u64 {
        self.fenced_entries
    }

    /// The heap that the current snapshot takes, closely estimated.
    pub fn snapshot_bytes(&self) -> usize {
        self.snapshot_bytes
    }

    /// The state of each broker's connection, sorted by id. Only a `Client` knows them.
    pub fn connections(&self) -> impl Iterator<Item = (&Node, ConnectionState)> {
        self.connections.iter().map(|(broker, state)| (broker, *state))
    }

    #[cfg(feature = "client")]
    pub(crate) fn with_connections(self, connections: Vec<(Node, ConnectionState)>) -> Self {
        Self { connections, ..self }
    }
}

/// The state of a client's connection to one broker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ConnectionState {
    /// There is none, because none was needed.
    Disconnected,
    /// Resolving, connecting, agreeing on versions or authenticating.
    Connecting,
    /// Open.
    Ready,
    /// Open, but the broker has asked for a pause.
    Throttled,
    /// The last one failed, and it is too early for the next.
    BackingOff,
}

#[cfg(feature = "metrics")]
impl ConnectionState {
    pub(crate) const LABELS: [(Self, &str); 5] = [
        (Self::Disconnected, "disconnected"),
        (Self::Connecting, "connecting"),
        (Self::Ready, "ready"),
        (Self::Throttled, "throttled"),
        (Self::BackingOff, "backing_off"),
    ];
}

impl Metadata {
    /// The figures as of `now`. It waits for an update in progress and walks all topics, so call
    /// it every few seconds, not for every record.
    pub fn stats(&self, now: Instant) -> Stats {
        let (counted, last_full_update) = {
            let writer = self.shared.writer.lock();
            (writer.counted.clone(), writer.schedule.last_full_update())
        };
        let metadata_age = last_full_update.map(|then| now.saturating_duration_since(then));
        Stats { metadata_age, snapshot_bytes: self.snapshot().heap_bytes(), ..counted }
    }
}

#[cfg(feature = "metrics")]
impl Stats {
    /// Reports these figures to the recorder of `metrics` 0.25, under names that start with `kmeta_`
    /// and with the label `client`. Call it before each scrape, or on a timer.
    pub fn record(&self, client: &str) {
        use metrics::{counter, gauge};

        let client = || client.to_owned();
        if let Some(age) = self.metadata_age {
            gauge!("kmeta_metadata_age_seconds", "client" => client()).set(age);
        }
        for (reason, count) in &self.refreshes {
            counter!("kmeta_refreshes_total", "client" => client(), "reason" => reason.to_string())
                .absolute(*count);
        }
        counter!("kmeta_refresh_failures_total", "client" => client()).absolute(self.failures);
        counter!("kmeta_fenced_entries_total", "client" => client()).absolute(self.fenced_entries);
        gauge!("kmeta_snapshot_bytes", "client" => client()).set(self.snapshot_bytes as f64);
        for (state, label) in ConnectionState::LABELS {
            let count = self.connections.iter().filter(|(_, current)| *current == state).count();
            gauge!("kmeta_connections", "client" => client(), "state" => label).set(count as f64);
        }
    }
}
