//! The one finalized feature that the nodes of a cluster have: `transaction.version` (KIP-584).

use crate::broker_side::server::Server;
use crate::sync::Mutex;
use crate::time::unix_ms;
use crate::wire::messages::api_versions::{ApiVersionsResponse, FinalizedFeature, SupportedFeature};
use crate::wire::messages::transactions::TRANSACTION_VERSION;

pub(crate) const NEWEST_TRANSACTION_VERSION: i16 = 2;

/// Its epoch and its level.
pub(crate) struct TransactionVersion(Mutex<(i64, i16)>);

impl TransactionVersion {
    /// The level isn't stored, so the clock keeps the epoch rising across restarts.
    pub(crate) fn new(level: i16) -> Self {
        Self(Mutex::new((unix_ms(), level)))
    }

    pub(crate) fn set(&self, level: i16) {
        let mut feature = self.0.lock();
        *feature = (unix_ms().max(feature.0 + 1), level);
    }

    pub(super) fn level(&self) -> i16 {
        self.0.lock().1
    }
}

impl Server {
    pub(in crate::broker_side::server) fn with_features(
        &self,
        mut response: ApiVersionsResponse,
        version: i16,
    ) -> ApiVersionsResponse {
        let Some(state) = self.records.as_ref().filter(|_| !response.apis.is_empty()) else {
            return response;
        };
        let (epoch, level) = *state.transaction_version.0.lock();
        let name = || TRANSACTION_VERSION.to_owned();
        response.features_epoch = Some(epoch);
        // Clients that ask in an older version can't read a range that starts at 0 (KAFKA-17011).
        if version >= 4 {
            response.supported_features =
                vec![SupportedFeature { name: name(), min: 0, max: NEWEST_TRANSACTION_VERSION }];
        }
        if level > 0 {
            response.finalized_features =
                vec![FinalizedFeature { name: name(), max_level: level, min_level: level }];
        }
        response
    }
}
