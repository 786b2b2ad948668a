//! InitProducerId.

use super::codec::structures;
use super::{Api, Request, outcome};
use crate::ErrorCode;

/// From this version on, a producer can have its own epoch raised (KIP-360).
pub(crate) const FIRST_WITH_EPOCH: i16 = 3;

impl Request for InitProducerIdRequest {
    const API: Api = Api::InitProducerId;
    type Response = InitProducerIdResponse;

    /// Without its epoch, a producer that has been fenced would fence its successor.
    fn oldest_version(&self) -> i16 {
        if self.producer_id >= 0 { FIRST_WITH_EPOCH } else { 0 }
    }
}

outcome!(InitProducerIdResponse: error);

structures! {
    InitProducerIdRequest {
        transactional_id: Option<String>,
        transaction_timeout_ms: i32 = i32::MAX,
        producer_id: i64 [3..] = -1,
        producer_epoch: i16 [3..] = -1,
    }

    InitProducerIdResponse {
        throttle_ms: i32,
        error: ErrorCode,
        producer_id: i64 = -1,
        producer_epoch: i16 = -1,
    }
}
