//! Produce.

use bytes::Bytes;

use super::codec::structures;
use super::{Api, CurrentLeader, Endpoint, Request, outcome};
use crate::{ErrorCode, TopicId};

impl Request for ProduceRequest {
    const API: Api = Api::Produce;
    type Response = ProduceResponse;
}

outcome!(ProduceResponse: partitions);

structures! {
    ProduceRequest {
        transactional_id: Option<String>,
        acks: i16,
        timeout_ms: i32,
        topics: Vec<TopicToProduce>,
    }

    TopicToProduce {
        name: String [..=12],
        id: Option<TopicId> [13..],
        partitions: Vec<PartitionToProduce>,
    }

    PartitionToProduce {
        partition: i32,
        records: Bytes,
    }

    ProduceResponse {
        topics: Vec<ProducedTopic>,
        throttle_ms: i32;
        0 => endpoints: Vec<Endpoint> [10..],
    }

    ProducedTopic {
        name: String [..=12],
        id: Option<TopicId> [13..],
        partitions: Vec<ProducedPartition>,
    }

    ProducedPartition {
        partition: i32,
        error: ErrorCode,
        base_offset: i64 = -1,
        append_time: i64 = -1,
        log_start_offset: i64 [5..] = -1,
        record_errors: Vec<RecordError> [8..],
        message: Option<String> [8..];
        0 => current_leader: CurrentLeader [10..],
    }

    RecordError {
        index: i32,
        message: Option<String>,
    }
}
