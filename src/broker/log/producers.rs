//! The last batches of each idempotent producer, against which its next one is checked.

use std::collections::{HashMap, VecDeque};

use super::LogError;
use crate::ErrorCode;
use crate::records::BatchHeader;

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
pub(super) struct Producers(HashMap<i64, VecDeque<BatchHeader>>);

/// Sequences wrap from the greatest `i32` to 0.
fn next_sequence(header: &BatchHeader) -> i32 {
    header.base_sequence.wrapping_add(header.last_offset_delta).wrapping_add(1) & i32::MAX
}

impl Producers {
    /// `Some` if the batch is in the log already. A producer that the log doesn't know may start
    /// anywhere, since retention may have taken its earlier batches.
    pub(super) fn check(&self, header: &BatchHeader) -> Result<Option<Appended>, LogError> {
        if header.producer_id < 0 {
            return Ok(None);
        }
        let recent = self.0.get(&header.producer_id);
        let identity =
            |batch: &BatchHeader| (batch.producer_epoch, batch.base_sequence, batch.last_offset_delta);
        if let Some(original) = recent.into_iter().flatten().find(|batch| identity(batch) == identity(header))
        {
            return Ok(Some(Appended::of(original)));
        }
        let expected = match recent.and_then(VecDeque::back) {
            Some(last) if header.producer_epoch < last.producer_epoch => {
                let message =
                    format!("producer epoch {} is below {}", header.producer_epoch, last.producer_epoch);
                return Err(LogError::new(ErrorCode::INVALID_PRODUCER_EPOCH, message));
            }
            Some(last) if header.producer_epoch == last.producer_epoch => next_sequence(last),
            Some(_) => 0,
            None => header.base_sequence,
        };
        if header.base_sequence == expected {
            return Ok(None);
        }
        let message =
            format!("expected sequence {expected}, but the batch starts at {}", header.base_sequence);
        Err(LogError::new(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER, message))
    }

    pub(super) fn note(&mut self, header: &BatchHeader) {
        if header.producer_id >= 0 && !header.is_control() {
            let recent = self.0.entry(header.producer_id).or_default();
            recent.retain(|batch| batch.producer_epoch == header.producer_epoch);
            if recent.len() == REMEMBERED_BATCHES {
                recent.pop_front();
            }
            recent.push_back(*header);
        }
    }

    /// Forgets the producers of which the log has nothing left.
    pub(super) fn expire(&mut self, log_start: i64) {
        self.0.retain(|_, recent| recent.back().is_some_and(|last| last.last_offset() >= log_start));
    }
}
