//! ApiVersions: advertises what is served, and on a node with records the level of `transaction.version`.

use std::ops::RangeInclusive;

use crate::ErrorCode;
use crate::broker_side::server::Server;
use crate::broker_side::server::call::{Call, Handler, Reaction};
use crate::broker_side::server::versions::served_versions;
use crate::wire::messages::Api;
use crate::wire::messages::api_versions::{ApiVersionsRequest, ApiVersionsResponse, Versions};

/// What a node without logs serves.
const WITHOUT_RECORDS: [Api; 11] = [
    Api::ApiVersions,
    Api::Metadata,
    Api::UpdateMetadata,
    Api::DescribeCluster,
    Api::CreateTopics,
    Api::CreatePartitions,
    Api::DeleteTopics,
    Api::ElectLeaders,
    Api::DescribeConfigs,
    Api::AlterConfigs,
    Api::IncrementalAlterConfigs,
];

impl Server {
    /// `None` if it doesn't serve the request.
    pub(in crate::broker_side::server) fn versions(&self, api: Api) -> Option<RangeInclusive<i16>> {
        // A node with records shares a process with its controller, and so takes no updates from outside.
        let is_served =
            if self.has_records() { api != Api::UpdateMetadata } else { WITHOUT_RECORDS.contains(&api) };
        let cap = self.interceptor.as_ref().and_then(|interceptor| interceptor.newest_version(api));
        let (oldest, newest) = served_versions(api)?.into_inner();
        Some(oldest..=cap.map_or(newest, |cap| cap.min(newest)))
            .filter(|versions| is_served && !versions.is_empty())
    }
}

fn advertised(call: &Call<'_>, api: Api) -> Option<Versions> {
    let (min, max) = call.server.versions(api)?.into_inner();
    // As Kafka 4 does: older librdkafka stops compressing unless Produce v0 is listed.
    Some(Versions { key: api.key(), min: if api == Api::Produce { 0 } else { min }, max })
}

/// The answer to a version that isn't served. It has the layout of v0, which any client can read.
pub(in crate::broker_side::server) fn api_versions_refusal(call: &Call<'_>) -> Reaction {
    let apis = advertised(call, Api::ApiVersions).into_iter().collect();
    let response = ApiVersionsResponse { error: ErrorCode::UNSUPPORTED_VERSION, apis, ..Default::default() };
    Reaction::Respond(call.incoming.respond::<ApiVersionsRequest>(&response, 0))
}

impl Handler for ApiVersionsRequest {
    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let error = match (&self.cluster_id, self.node_id) {
            (None, -1) => ErrorCode::NONE,
            (None, _) | (_, -1) => ErrorCode::INVALID_REQUEST,
            // The client expects another cluster or node at this address (KIP-1242).
            (Some(id), node)
                if call.server.cache.view().cluster().id() != Some(id) || node != call.server.id =>
            {
                ErrorCode::REBOOTSTRAP_REQUIRED
            }
            _ => ErrorCode::NONE,
        };
        let error = call.refusal.unwrap_or(error);
        if error == ErrorCode::UNSUPPORTED_VERSION {
            return api_versions_refusal(call);
        }
        let apis =
            Api::ALL.iter().filter(|_| error == ErrorCode::NONE).filter_map(|api| advertised(call, *api));
        let response = ApiVersionsResponse { error, apis: apis.collect(), ..Default::default() };
        #[cfg(feature = "embedded")]
        let response = call.server.with_features(response, call.version);
        call.reply::<Self>(&response)
    }
}
