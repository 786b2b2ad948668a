//! What a transactional producer asks of its coordinator, and of a group's.

use super::codec::structures;
use super::offsets::{CommittedTopic, TopicPartitions};
use super::{Api, NOT_ON_THE_WIRE, Outcome, Request, outcome};
use crate::ErrorCode;

/// The finalized feature whose level 2 allows KIP-890's second protocol.
pub(crate) const TRANSACTION_VERSION: &str = "transaction.version";

/// A broker tells that protocol from the older one by the versions of these requests alone.
pub(crate) const FIRST_V2_PRODUCE: i16 = 12;
pub(crate) const FIRST_V2_END_TXN: i16 = 5;
pub(crate) const FIRST_V2_OFFSET_COMMIT: i16 = 5;

impl Request for AddPartitionsToTxnRequest {
    const API: Api = Api::AddPartitionsToTxn;
    type Response = AddPartitionsToTxnResponse;
}

impl Request for AddOffsetsToTxnRequest {
    const API: Api = Api::AddOffsetsToTxn;
    type Response = AddOffsetsToTxnResponse;
}

impl Request for EndTxnRequest {
    const API: Api = Api::EndTxn;
    type Response = EndTxnResponse;

    fn oldest_version(&self) -> i16 {
        if self.is_v2 { FIRST_V2_END_TXN } else { 0 }
    }

    fn newest_version(&self) -> i16 {
        if self.is_v2 { i16::MAX } else { FIRST_V2_END_TXN - 1 }
    }
}

impl Request for TxnOffsetCommitRequest {
    const API: Api = Api::TxnOffsetCommit;
    type Response = TxnOffsetCommitResponse;

    /// Without its generation, a member that has lost its partitions could still commit (KIP-447).
    fn oldest_version(&self) -> i16 {
        match self {
            Self { is_v2: true, .. } => FIRST_V2_OFFSET_COMMIT,
            Self { generation: 0.., .. } => 3,
            _ => 0,
        }
    }

    fn newest_version(&self) -> i16 {
        if self.is_v2 { i16::MAX } else { FIRST_V2_OFFSET_COMMIT - 1 }
    }
}

/// It adds all or none, and says why only beside the partitions that are to blame.
impl Outcome for AddPartitionsToTxnResponse {
    fn throttle_ms(&self) -> i32 {
        self.throttle_ms
    }

    fn first_error(&self) -> Option<ErrorCode> {
        let codes = self.topics.iter().flat_map(|topic| &topic.partitions);
        codes
            .filter_map(|it| it.error.unless_none())
            .min_by_key(|code| *code == ErrorCode::OPERATION_NOT_ATTEMPTED)
    }
}

outcome!(AddOffsetsToTxnResponse: error);
outcome!(EndTxnResponse: error);
outcome!(TxnOffsetCommitResponse: partitions);

structures! {
    /// Up to v3. The later ones are for brokers.
    AddPartitionsToTxnRequest {
        transactional_id: String,
        producer_id: i64,
        producer_epoch: i16,
        topics: Vec<TopicPartitions>,
    }

    AddPartitionsToTxnResponse {
        throttle_ms: i32,
        topics: Vec<CommittedTopic>,
    }

    AddOffsetsToTxnRequest {
        transactional_id: String,
        producer_id: i64,
        producer_epoch: i16,
        group: String,
    }

    AddOffsetsToTxnResponse {
        throttle_ms: i32,
        error: ErrorCode,
    }

    EndTxnRequest {
        transactional_id: String,
        producer_id: i64,
        producer_epoch: i16,
        is_commit: bool,
        is_v2: bool [NOT_ON_THE_WIRE],
    }

    EndTxnResponse {
        throttle_ms: i32,
        error: ErrorCode,
        producer_id: i64 [5..] = -1,
        producer_epoch: i16 [5..] = -1,
    }

    TxnOffsetCommitRequest {
        transactional_id: String,
        group: String,
        producer_id: i64,
        producer_epoch: i16,
        generation: i32 [3..] = -1,
        member: String [3..],
        instance: Option<String> [3..],
        topics: Vec<TxnTopicToCommit>,
        is_v2: bool [NOT_ON_THE_WIRE],
    }

    TxnTopicToCommit {
        name: String,
        partitions: Vec<TxnOffsetToCommit>,
    }

    TxnOffsetToCommit {
        partition: i32,
        offset: i64,
        leader_epoch: i32 [2..] = -1,
        metadata: Option<String>,
    }

    TxnOffsetCommitResponse {
        throttle_ms: i32,
        topics: Vec<CommittedTopic>,
    }
}
