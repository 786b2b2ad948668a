//! What a coordinator keeps for one transactional id, and its record in `__transaction_state`.

use std::collections::BTreeSet;

use crate::Error;
use crate::broker_side::coordinator::Identity;
use crate::wire::messages::offsets::TopicPartitions;
use crate::wire::messages::payloads::TransactionValue;

/// In the order of their numbers in the log.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum State {
    Empty,
    Ongoing,
    PrepareCommit,
    PrepareAbort,
    CompleteCommit,
    CompleteAbort,
    /// Kafka names these two, and never writes them.
    Dead,
    PrepareEpochFence,
}

impl State {
    pub(crate) const ALL: [Self; 8] = [
        Self::Empty,
        Self::Ongoing,
        Self::PrepareCommit,
        Self::PrepareAbort,
        Self::CompleteCommit,
        Self::CompleteAbort,
        Self::Dead,
        Self::PrepareEpochFence,
    ];

    pub(crate) fn name(self) -> String {
        format!("{self:?}")
    }

    pub(crate) fn is_preparing(self) -> bool {
        matches!(self, Self::PrepareCommit | Self::PrepareAbort)
    }

    /// Whether it has been decided as a commit, or as an abort.
    pub(super) fn decision(self) -> Option<bool> {
        match self {
            Self::PrepareCommit | Self::CompleteCommit => Some(true),
            Self::PrepareAbort | Self::CompleteAbort => Some(false),
            _ => None,
        }
    }
}

#[derive(Clone)]
pub(crate) struct Transaction {
    pub(crate) producer_id: i64,
    pub(crate) epoch: i16,
    /// What it had before its epochs ran out, and what it gets once this transaction is complete.
    pub(super) previous_id: Option<i64>,
    pub(super) next_id: Option<i64>,
    /// From which the producer itself had its epoch raised. As in Kafka, it isn't stored.
    pub(super) last_epoch: Option<i16>,
    pub(crate) timeout_ms: i32,
    pub(crate) state: State,
    /// Once it is decided, those that still lack their marker.
    pub(crate) partitions: BTreeSet<(String, i32)>,
    pub(crate) started_at: i64,
    pub(super) is_v2: bool,
}

impl Transaction {
    /// Before its first epoch.
    pub(super) fn new(producer_id: i64) -> Self {
        Self {
            producer_id,
            epoch: -1,
            previous_id: None,
            next_id: None,
            last_epoch: None,
            timeout_ms: 0,
            state: State::Empty,
            partitions: BTreeSet::new(),
            started_at: -1,
            is_v2: false,
        }
    }

    pub(super) fn identity(&self) -> Identity {
        (self.producer_id, self.epoch)
    }

    /// What it has once the transaction that is decided is complete.
    pub(super) fn next_identity(&self) -> Identity {
        self.next_id.map_or(self.identity(), |next_id| (next_id, 0))
    }

    /// The greatest epoch is kept for the markers that fence a producer.
    pub(super) fn is_exhausted(&self) -> bool {
        self.epoch >= i16::MAX - 1
    }

    pub(crate) fn topics(&self) -> Vec<TopicPartitions> {
        TopicPartitions::group(self.partitions.iter().map(|(topic, partition)| (&**topic, *partition)))
    }

    pub(super) fn to_stored(&self, unix_ms: i64) -> TransactionValue {
        TransactionValue {
            producer_id: self.producer_id,
            producer_epoch: self.epoch,
            timeout_ms: self.timeout_ms,
            state: self.state as i8,
            topics: (self.state != State::Empty).then(|| self.topics()),
            updated_at: unix_ms,
            started_at: self.started_at,
            previous_producer_id: self.previous_id,
            next_producer_id: self.next_id,
            client_transaction_version: if self.is_v2 { 2 } else { 0 },
        }
    }

    pub(super) fn from_stored(stored: TransactionValue) -> Result<Self, Error> {
        let state = State::ALL[..State::Dead as usize].iter().find(|state| **state as i8 == stored.state);
        let topics = stored.topics.unwrap_or_default();
        Ok(Self {
            producer_id: stored.producer_id,
            epoch: stored.producer_epoch,
            previous_id: stored.previous_producer_id.filter(|id| *id >= 0),
            next_id: stored.next_producer_id.filter(|id| *id >= 0),
            last_epoch: None,
            timeout_ms: stored.timeout_ms,
            state: *state
                .ok_or_else(|| Error::invalid_input(format!("state {} is unknown", stored.state)))?,
            partitions: TopicPartitions::each(&topics)
                .map(|(topic, partition)| (topic.into(), partition))
                .collect(),
            started_at: stored.started_at,
            is_v2: stored.client_transaction_version >= 2,
        })
    }
}
