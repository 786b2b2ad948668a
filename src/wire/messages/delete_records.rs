//! DeleteRecords.

use super::codec::structures;
use super::{Api, Request, outcome};
use crate::ErrorCode;

/// The offset that stands for the end of the log.
pub(crate) const HIGH_WATERMARK: i64 = -1;

impl Request for DeleteRecordsRequest {
    const API: Api = Api::DeleteRecords;
    type Response = DeleteRecordsResponse;
}

outcome!(DeleteRecordsResponse: partitions);

structures! {
    DeleteRecordsRequest {
        topics: Vec<TopicToTrim>,
        timeout_ms: i32,
    }

    TopicToTrim {
        name: String,
        partitions: Vec<PartitionToTrim>,
    }

    PartitionToTrim {
        partition: i32,
        offset: i64,
    }

    DeleteRecordsResponse {
        throttle_ms: i32,
        topics: Vec<TrimmedTopic>,
    }

    TrimmedTopic {
        name: String,
        partitions: Vec<TrimmedPartition>,
    }

    TrimmedPartition {
        partition: i32,
        low_watermark: i64 = -1,
        error: ErrorCode,
    }
}
