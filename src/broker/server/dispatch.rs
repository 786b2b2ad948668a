//! From a request's frame to its handler.

use std::time::Duration;

use bytes::Bytes;

use super::Server;
use super::call::{Call, Reaction};
use super::connection::Client;
use super::handlers::{api_versions_refusal, update_metadata};
use super::intercept::{intercept, run};
use crate::Error;
use crate::wire::messages::{Api, Incoming, api_versions, configs, describe_cluster, elect_leaders, topics};
use crate::wire::metadata_question::Question;

const FIRST_UPDATE_PATIENCE: Duration = Duration::from_secs(30);

/// An error closes the connection.
pub(crate) async fn dispatch(server: &Server, frame: &Bytes, client: &Client) -> Result<Reaction, Error> {
    let incoming = Incoming::decode(frame)?;
    let (key, version) = (incoming.api_key, incoming.version);
    let is_served = |api: &Api| {
        api.key() == key && server.versions(*api).is_some_and(|versions| versions.contains(&version))
    };
    let principal = client.principal.lock().clone();
    let acls = server.authorizer.acls.lock().clone();
    let call = Call {
        server,
        incoming: &incoming,
        version,
        peer: client.address,
        principal,
        acls,
        client,
        refusal: None,
        is_denied: false,
    };
    let Some(api) = Api::ALL.iter().copied().find(is_served) else {
        return Ok(if key == Api::ApiVersions.key() { api_versions_refusal(&call) } else { call.unserved() });
    };
    #[cfg(feature = "embedded")]
    if let Err(why) = client.login.lock().admits(api) {
        call.explain(why.to_owned());
        return Ok(Reaction::HangUp);
    }
    if ![Api::UpdateMetadata, Api::ApiVersions].contains(&api) {
        // Until its first update, a node would deny that any topic exists.
        server.watch(FIRST_UPDATE_PATIENCE, |view| (!view.cluster().nodes().is_empty(), ())).await;
    }
    match api {
        Api::Metadata => {
            let body = incoming.body(api.is_flexible(version))?;
            Ok(intercept(api, &Question::decode(&body, version)?, call).await)
        }
        Api::UpdateMetadata => update_metadata(&call),
        Api::ApiVersions => run::<api_versions::ApiVersionsRequest>(call).await,
        Api::DescribeCluster => run::<describe_cluster::DescribeClusterRequest>(call).await,
        Api::CreateTopics => run::<topics::CreateTopicsRequest>(call).await,
        Api::CreatePartitions => run::<topics::CreatePartitionsRequest>(call).await,
        Api::DeleteTopics => run::<topics::DeleteTopicsRequest>(call).await,
        Api::ElectLeaders => run::<elect_leaders::ElectLeadersRequest>(call).await,
        Api::DescribeConfigs => run::<configs::DescribeConfigsRequest>(call).await,
        Api::AlterConfigs => run::<configs::AlterConfigsRequest>(call).await,
        Api::IncrementalAlterConfigs => run::<configs::IncrementalAlterConfigsRequest>(call).await,
        #[cfg(feature = "embedded")]
        _ => super::data::dispatch(api, call).await,
        #[cfg(not(feature = "embedded"))]
        _ => Ok(call.unserved()),
    }
}
