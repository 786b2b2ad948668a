//! From a request's frame to its handler, past whatever faults a test has asked for.

use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::pin::Pin;
use std::time::Duration;

use bytes::Bytes;

use super::Server;
use super::handlers::{api_versions_refusal, update_metadata};
use crate::controller::admin::{Verdict, refuse};
use crate::wire::messages::{self, Api, Incoming, Request};
use crate::wire::metadata_answer::Question;
use crate::{Cluster, Error, ErrorCode, ErrorKind};

const FIRST_UPDATE_PATIENCE: Duration = Duration::from_secs(30);

/// What a node without logs serves.
const WITHOUT_RECORDS: [Api; 10] = [
    Api::ApiVersions,
    Api::Metadata,
    Api::UpdateMetadata,
    Api::DescribeCluster,
    Api::CreateTopics,
    Api::CreatePartitions,
    Api::DeleteTopics,
    Api::ElectLeaders,
    Api::DescribeConfigs,
    Api::IncrementalAlterConfigs,
];

pub(crate) enum Reaction {
    Respond(Vec<u8>),
    StaySilent,
    HangUp,
}

/// A well-formed request.
pub(crate) struct Arrival<'a> {
    pub(crate) broker: i32,
    pub(crate) api: Api,
    pub(crate) version: i16,
    pub(crate) client_id: &'a str,
    pub(crate) peer: SocketAddr,
    pub(crate) topics: Vec<String>,
}

/// What happens at one point of a request's way.
pub(crate) enum Effect {
    Wait(Pin<Box<dyn Future<Output = ()> + Send>>),
    Fail(ErrorCode),
    HangUp,
}

pub(crate) trait Interceptor: Send + Sync {
    fn newest_version(&self, api: Api) -> Option<i16>;

    /// What is to happen before the request is carried out, and what after.
    fn on_arrival(&self, arrival: Arrival<'_>) -> [Vec<Effect>; 2];
}

pub(super) struct Call<'a> {
    pub(super) server: &'a Server,
    pub(super) incoming: &'a Incoming,
    pub(super) version: i16,
    pub(super) peer: SocketAddr,
    /// If set, the handler must change nothing, and answer everything with this code.
    pub(super) refusal: Option<ErrorCode>,
}

impl Call<'_> {
    pub(super) fn admit(&self) -> Verdict {
        self.refusal.map_or(Ok(()), |code| refuse(code, "this failure was injected"))
    }

    pub(super) fn reply<R: Request>(&self, response: &R::Response) -> Reaction {
        Reaction::Respond(self.incoming.respond::<R>(response, self.version))
    }
}

pub(super) trait Handler {
    /// The topics that it names.
    fn topics(&self, _: &Cluster) -> Vec<String> {
        Vec::new()
    }

    async fn handle(&self, call: &Call<'_>) -> Reaction;
}

impl Server {
    /// `None` if it doesn't serve the request.
    pub(super) fn versions(&self, api: Api) -> Option<RangeInclusive<i16>> {
        let needs_records = !WITHOUT_RECORDS.contains(&api);
        #[cfg(feature = "embedded")]
        let has_records = self.records.is_some();
        #[cfg(not(feature = "embedded"))]
        let has_records = false;
        // A node with records shares a process with its controller, and so takes no updates from outside.
        let is_served = if has_records { api != Api::UpdateMetadata } else { !needs_records };
        let cap = self.interceptor.as_ref().and_then(|interceptor| interceptor.newest_version(api));
        let (oldest, newest) = api.versions().into_inner();
        Some(oldest..=cap.map_or(newest, |cap| cap.min(newest)))
            .filter(|versions| is_served && !versions.is_empty())
    }
}

/// An error closes the connection.
pub(crate) async fn dispatch(server: &Server, frame: &Bytes, peer: SocketAddr) -> Result<Reaction, Error> {
    use messages::*;

    let incoming = Incoming::decode(frame)?;
    let (key, version) = (incoming.api_key, incoming.version);
    let is_served = |api: &Api| {
        api.key() == key && server.versions(*api).is_some_and(|versions| versions.contains(&version))
    };
    let unserved =
        || Error::new(ErrorKind::UnsupportedVersion, format!("v{version} of API key {key} is not served"));
    let call = Call { server, incoming: &incoming, version, peer, refusal: None };
    let Some(api) = Api::ALL.iter().copied().find(is_served) else {
        return if key == Api::ApiVersions.key() { Ok(api_versions_refusal(&call)) } else { Err(unserved()) };
    };
    if ![Api::UpdateMetadata, Api::ApiVersions].contains(&api) {
        // Until its first update, a node would deny that any topic exists.
        server.watch(FIRST_UPDATE_PATIENCE, |view| (!view.cluster().nodes().is_empty(), ())).await;
    }
    macro_rules! run {
        ($request:ty) => {
            intercept(api, &incoming.request::<$request>()?, call).await
        };
    }
    Ok(match api {
        Api::Metadata => {
            intercept(api, &Question::decode(&incoming.body(api.is_flexible(version))?, version)?, call).await
        }
        Api::UpdateMetadata => update_metadata(&call)?,
        Api::ApiVersions => run!(api_versions::ApiVersionsRequest),
        Api::DescribeCluster => run!(describe_cluster::DescribeClusterRequest),
        Api::CreateTopics => run!(topics::CreateTopicsRequest),
        Api::CreatePartitions => run!(topics::CreatePartitionsRequest),
        Api::DeleteTopics => run!(topics::DeleteTopicsRequest),
        Api::ElectLeaders => run!(elect_leaders::ElectLeadersRequest),
        Api::DescribeConfigs => run!(configs::DescribeConfigsRequest),
        Api::IncrementalAlterConfigs => run!(configs::IncrementalAlterConfigsRequest),
        #[cfg(feature = "embedded")]
        Api::InitProducerId => run!(init_producer_id::InitProducerIdRequest),
        #[cfg(feature = "embedded")]
        Api::Produce => run!(produce::ProduceRequest),
        #[cfg(feature = "embedded")]
        Api::Fetch => run!(fetch::FetchRequest),
        #[cfg(feature = "embedded")]
        Api::ListOffsets => run!(list_offsets::ListOffsetsRequest),
        #[cfg(feature = "embedded")]
        Api::FindCoordinator => run!(find_coordinator::FindCoordinatorRequest),
        #[cfg(feature = "embedded")]
        Api::JoinGroup => run!(membership::JoinGroupRequest),
        #[cfg(feature = "embedded")]
        Api::SyncGroup => run!(membership::SyncGroupRequest),
        #[cfg(feature = "embedded")]
        Api::Heartbeat => run!(membership::HeartbeatRequest),
        #[cfg(feature = "embedded")]
        Api::LeaveGroup => run!(membership::LeaveGroupRequest),
        #[cfg(feature = "embedded")]
        Api::OffsetCommit => run!(offsets::OffsetCommitRequest),
        #[cfg(feature = "embedded")]
        Api::OffsetFetch => run!(offsets::OffsetFetchRequest),
        #[cfg(feature = "embedded")]
        Api::ListGroups => run!(groups::ListGroupsRequest),
        #[cfg(feature = "embedded")]
        Api::DescribeGroups => run!(groups::DescribeGroupsRequest),
        #[cfg(feature = "embedded")]
        Api::OffsetForLeaderEpoch => run!(leader_epoch::OffsetForLeaderEpochRequest),
        #[cfg(not(feature = "embedded"))]
        _ => return Err(unserved()),
    })
}

async fn intercept(api: Api, request: &impl Handler, mut call: Call<'_>) -> Reaction {
    let Some(interceptor) = &call.server.interceptor else { return request.handle(&call).await };
    let topics = request.topics(call.server.cache.view().cluster());
    let arrival = Arrival {
        broker: call.server.id,
        api,
        version: call.version,
        client_id: &call.incoming.client_id,
        peer: call.peer,
        topics,
    };
    let mut reaction = Reaction::HangUp;
    for (is_before, effects) in [true, false].into_iter().zip(interceptor.on_arrival(arrival)) {
        for effect in effects {
            match effect {
                Effect::Wait(over) => over.await,
                Effect::Fail(code) => call.refusal = Some(code),
                Effect::HangUp => return Reaction::HangUp,
            }
        }
        // To fail a reply, the request is handled once in earnest and once refused.
        if is_before || call.refusal.is_some() {
            reaction = request.handle(&call).await;
        }
    }
    reaction
}
