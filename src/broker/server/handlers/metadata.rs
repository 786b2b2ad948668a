//! Metadata and DescribeCluster, from this node's cache.

use super::fields;
use crate::acl::{CLUSTER, ResourceType};
use crate::broker_side::cache::{OFFSETS_TOPIC, TRANSACTIONS_TOPIC};
use crate::broker_side::controller::admin::{Placement, refuse};
use crate::broker_side::controller::layout::Overrides;
use crate::broker_side::server::call::{Call, Handler, Reaction};
use crate::broker_side::server::{LISTENER, Server};
use crate::wire::messages::describe_cluster::{
    DescribeClusterRequest, DescribeClusterResponse, DescribedBroker,
};
use crate::wire::messages::{Api, Endpoint};
use crate::wire::metadata_question::{Question, Wanted};
use crate::{Cluster, ErrorCode, NodeId};

/// The most topics that one request sets off. A client that wants more asks again.
const MAX_CREATIONS: usize = 1000;

impl Handler for Question<'_> {
    fn topics(&self, cluster: &Cluster) -> Vec<String> {
        match &self.wanted {
            Wanted::All => Vec::new(),
            Wanted::Names(names) => names.iter().map(|name| (*name).to_owned()).collect(),
            Wanted::Ids(ids) => {
                ids.iter().filter_map(|id| Some(cluster.topic_by_id(*id)?.name().to_owned())).collect()
            }
        }
    }

    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let mut writer = call.incoming.response_header(Api::Metadata.is_flexible(call.version));
        let missing = call.server.cache.view().answer_question(
            self,
            LISTENER,
            call.refusal,
            call.access(),
            &mut writer.bytes,
        );
        for name in missing.into_iter().take(MAX_CREATIONS) {
            call.server.auto_create(name).await;
        }
        Reaction::Respond(writer.into_frame())
    }
}

impl Server {
    pub(in crate::broker_side::server) async fn auto_create(&self, name: String) {
        let (mut placement, mut overrides) = (Placement::Counts(None, None), Overrides::default());
        let prefix = match &*name {
            OFFSETS_TOPIC => Some("offsets.topic"),
            TRANSACTIONS_TOPIC => Some("transaction.state.log"),
            _ => None,
        };
        if let Some(prefix) = prefix {
            let settings = self.shared.configs.of_broker(self.id);
            // Kafka would wait for enough brokers, which a small test cluster never gets.
            let factor = settings
                .number(&format!("{prefix}.replication.factor"))
                .min(self.cache.view().cluster().nodes().len() as i64);
            placement = Placement::Counts(
                Some(settings.number(&format!("{prefix}.num.partitions")) as i32),
                Some(factor as i32),
            );
            overrides.config.insert("cleanup.policy".into(), "compact".into());
        }
        match self
            .administer(move |controller| controller.create_topic(&name, &placement, &overrides, false))
            .await
        {
            Err(refusal) if refusal.code != ErrorCode::TOPIC_ALREADY_EXISTS => {
                tracing::warn!("can't auto-create a topic: {}", refusal.message)
            }
            _ => {}
        }
    }
}

impl Handler for DescribeClusterRequest {
    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let view = call.server.cache.view();
        let is_for_brokers = if self.endpoint_type == 1 {
            Ok(())
        } else {
            refuse(ErrorCode::MISMATCHED_ENDPOINT_TYPE, "this is a broker")
        };
        let (error, message) = fields(&call.admit().and(is_for_brokers));
        let described =
            |Endpoint { id, host, port, rack }| DescribedBroker { id, host, port, rack, is_fenced: false };
        call.reply::<Self>(&DescribeClusterResponse {
            error,
            message,
            cluster_id: view.cluster().id().unwrap_or_default().to_owned(),
            controller: view.cluster().controller_id().map_or(-1, NodeId::get),
            brokers: view.nodes(LISTENER).iter().map(Endpoint::from).map(described).collect(),
            operations: call.operations(self.include_operations, ResourceType::Cluster, CLUSTER),
            ..Default::default()
        })
    }
}
