//! The last batches of each idempotent producer, against which its next one is checked, and its open transaction.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;

use super::index::AbortedEntry;
use super::{LogError, Marker, Origin};
use crate::ErrorCode;
use crate::records::BatchHeader;
use crate::wire::messages::describe_transactions::ActiveProducer;

/// As many as a producer may have in flight.
const REMEMBERED_BATCHES: usize = 5;

/// What a producer is told of its batch, the first time and at each retry.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Appended {
    pub(crate) base_offset: i64,
    pub(crate) append_time: Option<i64>,
}

impl Appended {
    pub(super) fn of(header: &BatchHeader) -> Self {
        Self {
            base_offset: header.base_offset,
            append_time: header.has_append_time().then_some(header.max_timestamp),
        }
    }
}

#[derive(Clone, Default)]
struct Producer {
    epoch: i16,
    /// Of that epoch.
    recent: VecDeque<BatchHeader>,
    /// Of its last batch or marker.
    last_offset: i64,
    last_timestamp: i64,
    coordinator_epoch: Option<i32>,
    open_since: Option<i64>,
}

#[derive(Clone, Default)]
pub(crate) struct Producers {
    by_id: BTreeMap<i64, Producer>,
    /// The first offset of each open transaction.
    open: BTreeSet<i64>,
}

/// Sequences wrap from the greatest `i32` to 0.
fn next_sequence(header: &BatchHeader) -> i32 {
    header.base_sequence.wrapping_add(header.last_offset_delta).wrapping_add(1) & i32::MAX
}

impl Producers {
    /// `Some` if the batch is in the log already. A producer that the log doesn't know may start
    /// anywhere, since retention may have taken its earlier batches.
    pub(crate) fn check(&self, header: &BatchHeader, origin: Origin) -> Result<Option<Appended>, LogError> {
        if header.producer_id < 0 {
            return Ok(None);
        }
        let producer = self.by_id.get(&header.producer_id);
        if let Some(known) = producer.filter(|known| header.producer_epoch < known.epoch) {
            let message = format!("producer epoch {} is below {}", header.producer_epoch, known.epoch);
            return Err(LogError::new(ErrorCode::INVALID_PRODUCER_EPOCH, message));
        }
        if origin == Origin::Coordinator {
            return Ok(None);
        }
        let of_epoch = producer.filter(|known| known.epoch == header.producer_epoch);
        let recent = of_epoch.iter().flat_map(|known| &known.recent);
        let sequences = |batch: &BatchHeader| (batch.base_sequence, batch.last_offset_delta);
        if let Some(original) = recent.clone().find(|batch| sequences(batch) == sequences(header)) {
            return Ok(Some(Appended::of(original)));
        }
        let expected = match recent.last() {
            Some(last) => next_sequence(last),
            None if producer.is_some() || origin == Origin::ClientOfV2 => 0,
            None => header.base_sequence,
        };
        if header.base_sequence != expected {
            let message =
                format!("expected sequence {expected}, but the batch starts at {}", header.base_sequence);
            return Err(LogError::new(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER, message));
        }
        if !header.is_transactional() && producer.is_some_and(|known| known.open_since.is_some()) {
            return Err(LogError::new(ErrorCode::INVALID_TXN_STATE, "the producer has an open transaction"));
        }
        Ok(None)
    }

    /// Takes the log's next batch, with what it says if it is a marker. Gives the transaction that it aborts.
    pub(crate) fn note(&mut self, header: &BatchHeader, marker: Option<Marker>) -> Option<AbortedEntry> {
        if header.producer_id < 0 {
            return None;
        }
        let producer = self.by_id.entry(header.producer_id).or_default();
        if mem::replace(&mut producer.epoch, header.producer_epoch) != header.producer_epoch {
            producer.recent.clear();
        }
        producer.last_offset = header.last_offset();
        producer.last_timestamp = header.max_timestamp;
        if !header.is_control() {
            if producer.recent.len() == REMEMBERED_BATCHES {
                producer.recent.pop_front();
            }
            producer.recent.push_back(*header);
            if header.is_transactional() {
                self.open.insert(*producer.open_since.get_or_insert(header.base_offset));
            }
            return None;
        }
        producer.coordinator_epoch = marker.map(|marker| marker.coordinator_epoch);
        let first_offset = producer.open_since.take()?;
        self.open.remove(&first_offset);
        marker.filter(|marker| !marker.is_commit).map(|_| AbortedEntry {
            producer_id: header.producer_id,
            first_offset,
            marker_offset: header.last_offset(),
            last_stable_offset: self.first_open().unwrap_or(header.last_offset() + 1),
        })
    }

    /// The first offset of the oldest transaction that is open.
    pub(crate) fn first_open(&self) -> Option<i64> {
        self.open.first().copied()
    }

    /// Whether its producer's next sequence number follows from this batch.
    pub(super) fn is_latest(&self, header: &BatchHeader) -> bool {
        let latest = self.by_id.get(&header.producer_id).and_then(|known| known.recent.back());
        latest.is_some_and(|latest| latest.base_offset == header.base_offset)
    }

    pub(crate) fn has_open(&self, producer_id: i64, epoch: i16) -> bool {
        self.by_id.get(&producer_id).is_some_and(|known| known.epoch == epoch && known.open_since.is_some())
    }

    pub(crate) fn describe(&self) -> Vec<ActiveProducer> {
        let describe = |(id, producer): (&i64, &Producer)| ActiveProducer {
            producer_id: *id,
            producer_epoch: producer.epoch.into(),
            last_sequence: producer
                .recent
                .back()
                .map_or(-1, |last| next_sequence(last).wrapping_sub(1) & i32::MAX),
            last_timestamp: producer.last_timestamp,
            coordinator_epoch: producer.coordinator_epoch.unwrap_or(-1),
            transaction_start_offset: producer.open_since.unwrap_or(-1),
        };
        self.by_id.iter().map(describe).collect()
    }

    /// Forgets the producers of which the log has nothing left, unless their transaction is open.
    pub(super) fn expire(&mut self, log_start: i64) {
        self.by_id.retain(|_, producer| producer.last_offset >= log_start || producer.open_since.is_some());
    }
}
