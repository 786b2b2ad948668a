//! Figures for whoever operates a client. The I/O thread counts them, once for a request or a batch.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;

use crate::{ConnectionState, Node, NodeId};

/// Quantiles cover the current window and the one before.
const WINDOW: Duration = Duration::from_secs(30);

/// How some measurements are spread. The count and sum run from the client's start. The quantiles cover the
/// last 30 to 60 seconds, are at most 1% too high, and are `None` if nothing was measured then.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Distribution<T> {
    count: u64,
    sum: T,
    /// p50, p99 and the greatest.
    recent: Option<[T; 3]>,
}

impl<T: Copy> Distribution<T> {
    /// How many measurements there have been.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Their sum.
    pub fn sum(&self) -> T {
        self.sum
    }

    /// The recent median.
    pub fn p50(&self) -> Option<T> {
        self.recent.map(|[p50, ..]| p50)
    }

    /// The recent 99th percentile.
    pub fn p99(&self) -> Option<T> {
        self.recent.map(|[_, p99, _]| p99)
    }

    /// The recent maximum.
    pub fn max(&self) -> Option<T> {
        self.recent.map(|[.., max]| max)
    }
}

#[cfg(feature = "metrics")]
impl<T: Copy> Distribution<T> {
    /// As a Prometheus summary. A quantile with no recent measurement is NaN.
    pub(crate) fn record(&self, name: &str, labels: &[metrics::Label], as_f64: fn(T) -> f64) {
        metrics::counter!(format!("{name}_count"), labels.to_vec()).absolute(self.count);
        metrics::gauge!(format!("{name}_sum"), labels.to_vec()).set(as_f64(self.sum));
        for (quantile, value) in [("0.5", self.p50()), ("0.99", self.p99()), ("1", self.max())] {
            let labels = [labels, &[metrics::Label::new("quantile", quantile)]].concat();
            metrics::gauge!(name.to_owned(), labels).set(value.map_or(f64::NAN, as_f64));
        }
    }
}

/// What a [`Distribution`] is made from. Times are in microseconds.
#[derive(Default)]
pub(crate) struct Samples {
    count: u64,
    sum: u64,
    /// Each with its start, the newer one first. A histogram grows with its greatest value.
    windows: [Option<(Instant, Histogram<u32>)>; 2],
}

fn histogram() -> Histogram<u32> {
    Histogram::new(2).expect("two significant digits are allowed")
}

impl Samples {
    pub(crate) fn add(&mut self, value: u64, now: Instant) {
        self.count += 1;
        self.sum = self.sum.saturating_add(value);
        let [current, previous] = &mut self.windows;
        if let Some(full) = current.take_if(|(start, _)| now >= *start + WINDOW) {
            *previous = Some(full);
        }
        // It fails only for a value that no size or time reaches.
        let _ = current.get_or_insert_with(|| (now, histogram())).1.record(value);
    }

    pub(crate) fn add_time(&mut self, time: Duration, now: Instant) {
        self.add(time.as_micros() as u64, now);
    }

    pub(crate) fn report<T>(&self, now: Instant, unit: fn(u64) -> T) -> Distribution<T> {
        let mut recent = histogram();
        for (_, window) in self.windows.iter().flatten().filter(|(start, _)| now < *start + 2 * WINDOW) {
            recent += window;
        }
        let quantiles = || [0.5, 0.99, 1.0].map(|quantile| unit(recent.value_at_quantile(quantile)));
        Distribution { count: self.count, sum: unit(self.sum), recent: (!recent.is_empty()).then(quantiles) }
    }
}

/// How one broker has served a client, a producer or a consumer, over all its connections. Counts run from
/// the time the broker became known, and leave out handshakes and logins.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BrokerStats {
    broker: Node,
    state: ConnectionState,
    requests: u64,
    bytes_sent: u64,
    bytes_received: u64,
    errors: u64,
    throttle_time: Duration,
    round_trips: Distribution<Duration>,
}

impl BrokerStats {
    /// The broker, or a [seed](Node::is_seed) that is in use.
    pub fn broker(&self) -> &Node {
        &self.broker
    }

    /// Of its connections' states, the first in this order: throttled, ready, connecting, backing off, disconnected.
    pub fn state(&self) -> ConnectionState {
        self.state
    }

    /// How many requests were sent.
    pub fn requests(&self) -> u64 {
        self.requests
    }

    /// The size of those requests, before TLS.
    pub fn bytes_sent(&self) -> u64 {
        self.bytes_sent
    }

    /// The size of their responses, without TLS.
    pub fn bytes_received(&self) -> u64 {
        self.bytes_received
    }

    /// Attempts to connect that failed, requests that were never answered, and responses that were malformed
    /// or had an error code. The codes of an ordinary rebalance, and those for topics in Metadata, don't count.
    pub fn errors(&self) -> u64 {
        self.errors
    }

    /// The sum of the pauses that its quotas have asked for.
    pub fn throttle_time(&self) -> Duration {
        self.throttle_time
    }

    /// From a request to its response. Fetch and JoinGroup, which a broker holds on purpose, are left out.
    pub fn round_trips(&self) -> Distribution<Duration> {
        self.round_trips
    }

    /// Reports these figures to the recorder of `metrics` 0.25, under names that start with `kmeta_broker_` and
    /// with the labels `client` and `broker`. Call it before each scrape, or on a timer.
    #[cfg(feature = "metrics")]
    pub fn record(&self, client: &str) {
        use metrics::{Label, counter, gauge};

        let broker = self.broker.id().get().to_string();
        let labels = [Label::new("client", client.to_owned()), Label::new("broker", broker)];
        for (state, name) in ConnectionState::LABELS {
            let labels = [&labels[..], &[Label::new("state", name)]].concat();
            gauge!("kmeta_broker_state", labels).set(u8::from(state == self.state));
        }
        counter!("kmeta_broker_requests_total", labels.to_vec()).absolute(self.requests);
        counter!("kmeta_broker_sent_bytes_total", labels.to_vec()).absolute(self.bytes_sent);
        counter!("kmeta_broker_received_bytes_total", labels.to_vec()).absolute(self.bytes_received);
        counter!("kmeta_broker_errors_total", labels.to_vec()).absolute(self.errors);
        gauge!("kmeta_broker_throttle_seconds_total", labels.to_vec()).set(self.throttle_time);
        self.round_trips.record("kmeta_broker_round_trip_seconds", &labels, |time| time.as_secs_f64());
    }
}

/// One broker's figures, while they are being counted.
pub(crate) struct Counts {
    stats: BrokerStats,
    round_trips: Samples,
    /// Whether the cluster lists it, or a lasting link leads to it.
    is_known: bool,
}

impl Counts {
    pub(crate) fn count_request(&mut self, bytes: usize) {
        self.stats.requests += 1;
        self.stats.bytes_sent += bytes as u64;
    }

    pub(crate) fn count_response(
        &mut self,
        bytes: usize,
        round_trip: Option<Duration>,
        is_error: bool,
        now: Instant,
    ) {
        self.stats.bytes_received += bytes as u64;
        self.count_errors(is_error.into());
        if let Some(round_trip) = round_trip {
            self.round_trips.add_time(round_trip, now);
        }
    }

    pub(crate) fn count_errors(&mut self, count: usize) {
        self.stats.errors += count as u64;
    }

    pub(crate) fn count_throttle(&mut self, pause: Duration) {
        self.stats.throttle_time = self.stats.throttle_time.saturating_add(pause);
    }
}

#[derive(Default)]
pub(crate) struct BrokerFigures(BTreeMap<NodeId, Counts>);

impl BrokerFigures {
    pub(crate) fn of(&mut self, broker: &Node) -> &mut Counts {
        self.0.entry(broker.id()).or_insert_with(|| Counts {
            stats: BrokerStats {
                broker: broker.clone(),
                state: ConnectionState::Disconnected,
                requests: 0,
                bytes_sent: 0,
                bytes_received: 0,
                errors: 0,
                throttle_time: Duration::ZERO,
                round_trips: Distribution::default(),
            },
            round_trips: Samples::default(),
            is_known: false,
        })
    }

    /// Forgets the brokers that are neither `listed` nor have one of the `links`.
    pub(crate) fn set_states<'a>(
        &mut self,
        listed: &'a [Node],
        links: impl Iterator<Item = (&'a Node, ConnectionState)>,
    ) {
        use ConnectionState::{BackingOff, Connecting, Disconnected, Ready, Throttled};
        let rank = |state| {
            [Disconnected, BackingOff, Connecting, Ready, Throttled].iter().position(|it| *it == state)
        };

        self.0.values_mut().for_each(|counts| counts.is_known = false);
        for (broker, state) in listed.iter().map(|broker| (broker, Disconnected)).chain(links) {
            let counts = self.of(broker);
            if !counts.is_known {
                counts.stats.broker = broker.clone();
            }
            if !counts.is_known || rank(state) > rank(counts.stats.state) {
                counts.stats.state = state;
            }
            counts.is_known = true;
        }
        self.0.retain(|_, counts| counts.is_known);
    }

    /// Sorted by id.
    pub(crate) fn report(&self, now: Instant) -> Vec<BrokerStats> {
        let report = |counts: &Counts| BrokerStats {
            round_trips: counts.round_trips.report(now, Duration::from_micros),
            ..counts.stats.clone()
        };
        self.0.values().filter(|counts| counts.is_known).map(report).collect()
    }
}
