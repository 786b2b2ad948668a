//! FindCoordinator, in the versions that ask for one key.

use super::codec::structures;
use super::{Api, Request, outcome};
use crate::ErrorCode;

impl Request for FindCoordinatorRequest {
    const API: Api = Api::FindCoordinator;
    type Response = FindCoordinatorResponse;
}

outcome!(FindCoordinatorResponse: error);

structures! {
    FindCoordinatorRequest {
        key: String,
        /// 0 is a group, 1 a transactional id.
        key_type: i8 [1..],
    }

    FindCoordinatorResponse {
        throttle_ms: i32 [1..],
        error: ErrorCode,
        message: Option<String> [1..],
        id: i32 = -1,
        host: String,
        port: i32 = -1,
    }
}
