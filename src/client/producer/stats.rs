//! The producer's figures.

use std::time::{Duration, Instant};

use crate::client::stats::{Distribution, Samples};

/// Counts since the producer was made, from [`Producer::stats`](crate::Producer::stats).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProducerStats {
    pub(super) delivered: u64,
    pub(super) failed: u64,
    pub(super) retries: u64,
    pub(super) buffered_bytes: usize,
}

impl ProducerStats {
    /// Records that were acknowledged, or with `acks=0` written to a socket.
    pub fn delivered(&self) -> u64 {
        self.delivered
    }

    /// Records that were accepted and ended with an error.
    pub fn failed(&self) -> u64 {
        self.failed
    }

    /// How often a batch was sent again.
    pub fn retries(&self) -> u64 {
        self.retries
    }

    /// How much of `buffer.memory` is in use now.
    pub fn buffered_bytes(&self) -> usize {
        self.buffered_bytes
    }

    /// Reports these figures to the recorder of `metrics` 0.25, under names that start with `kmeta_producer_`
    /// and with the label `client`.
    #[cfg(feature = "metrics")]
    pub fn record(&self, client: &str) {
        let labels = || vec![metrics::Label::new("client", client.to_owned())];
        metrics::counter!("kmeta_producer_delivered_total", labels()).absolute(self.delivered);
        metrics::counter!("kmeta_producer_failed_total", labels()).absolute(self.failed);
        metrics::counter!("kmeta_producer_retries_total", labels()).absolute(self.retries);
        metrics::gauge!("kmeta_producer_buffered_bytes", labels()).set(self.buffered_bytes as f64);
    }
}

/// How well a producer batches, from [`Producer::batch_stats`](crate::Producer::batch_stats). A batch counts
/// when it is first sent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BatchStats {
    sizes: Distribution<u64>,
    uncompressed_bytes: u64,
    queue_times: Distribution<Duration>,
    waits_for_room: Distribution<Duration>,
}

impl BatchStats {
    /// In bytes, after compression.
    pub fn sizes(&self) -> Distribution<u64> {
        self.sizes
    }

    /// The sum of the sizes before compression.
    pub fn uncompressed_bytes(&self) -> u64 {
        self.uncompressed_bytes
    }

    /// Bytes sent for each byte before compression, as Java counts it: lower is better. `None` before the first batch.
    pub fn compression_ratio(&self) -> Option<f64> {
        (self.uncompressed_bytes > 0).then(|| self.sizes.sum() as f64 / self.uncompressed_bytes as f64)
    }

    /// From the send of a batch's first record to its request.
    pub fn queue_times(&self) -> Distribution<Duration> {
        self.queue_times
    }

    /// How long `send` and `send_async` waited when the buffer was full, whether or not they got room.
    pub fn waits_for_room(&self) -> Distribution<Duration> {
        self.waits_for_room
    }

    /// As [`ProducerStats::record`].
    #[cfg(feature = "metrics")]
    pub fn record(&self, client: &str) {
        let labels = [metrics::Label::new("client", client.to_owned())];
        let seconds = |time: Duration| time.as_secs_f64();
        self.sizes.record("kmeta_producer_batch_bytes", &labels, |bytes| bytes as f64);
        metrics::counter!("kmeta_producer_uncompressed_bytes_total", labels.to_vec())
            .absolute(self.uncompressed_bytes);
        metrics::gauge!("kmeta_producer_compression_ratio", labels.to_vec())
            .set(self.compression_ratio().unwrap_or(f64::NAN));
        self.queue_times.record("kmeta_producer_queue_seconds", &labels, seconds);
        self.waits_for_room.record("kmeta_producer_wait_for_room_seconds", &labels, seconds);
    }
}

/// [`BatchStats`] while they are being counted.
#[derive(Default)]
pub(super) struct BatchFigures {
    sizes: Samples,
    uncompressed_bytes: u64,
    queue_times: Samples,
    waits_for_room: Samples,
}

impl BatchFigures {
    pub(super) fn count_batch(
        &mut self,
        bytes: usize,
        uncompressed_bytes: usize,
        created: Instant,
        now: Instant,
    ) {
        self.sizes.add(bytes as u64, now);
        self.uncompressed_bytes += uncompressed_bytes as u64;
        self.queue_times.add_time(now.saturating_duration_since(created), now);
    }

    pub(super) fn count_wait(&mut self, since: Instant, now: Instant) {
        self.waits_for_room.add_time(now - since, now);
    }

    pub(super) fn report(&self, now: Instant) -> BatchStats {
        BatchStats {
            sizes: self.sizes.report(now, |bytes| bytes),
            uncompressed_bytes: self.uncompressed_bytes,
            queue_times: self.queue_times.report(now, Duration::from_micros),
            waits_for_room: self.waits_for_room.report(now, Duration::from_micros),
        }
    }
}
