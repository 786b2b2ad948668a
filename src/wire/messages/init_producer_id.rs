//! InitProducerId.

use super::codec::structures;
use super::{Api, Request, outcome};
use crate::ErrorCode;

impl Request for InitProducerIdRequest {
    const API: Api = Api::InitProducerId;
    type Response = InitProducerIdResponse;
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
