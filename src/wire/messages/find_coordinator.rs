//! FindCoordinator, in the versions that ask for one key.

use super::codec::structures;
use super::{Api, Request, outcome};
use crate::ErrorCode;

pub(crate) const GROUP_KEY: i8 = 0;
pub(crate) const TRANSACTION_KEY: i8 = 1;

impl Request for FindCoordinatorRequest {
    const API: Api = Api::FindCoordinator;
    type Response = FindCoordinatorResponse;

    fn oldest_version(&self) -> i16 {
        i16::from(self.key_type != GROUP_KEY)
    }
}

outcome!(FindCoordinatorResponse: error);

structures! {
    FindCoordinatorRequest {
        key: String,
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
