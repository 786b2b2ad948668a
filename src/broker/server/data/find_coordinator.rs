//! FindCoordinator: the leader of the key's partition, in the offsets topic or in that of transactions.

use std::time::Duration;

use super::shards::partition_of;
use crate::ErrorCode;
use crate::acl::Operation;
use crate::broker_side::cache::{OFFSETS_TOPIC, TRANSACTIONS_TOPIC, View};
use crate::broker_side::controller::admin::{Verdict, refuse};
use crate::broker_side::server::call::{Call, Handler, Reaction};
use crate::broker_side::server::handlers::fields;
use crate::broker_side::server::{LISTENER, Server};
use crate::wire::messages::Endpoint;
use crate::wire::messages::find_coordinator::{
    FindCoordinatorRequest, FindCoordinatorResponse, GROUP_KEY, TRANSACTION_KEY,
};

/// How long the first request waits for that topic, which spares its client a backoff.
const CREATION_PATIENCE: Duration = Duration::from_millis(500);

impl Server {
    /// The number of the key's partition in a coordinators' topic, which is created if need be.
    pub(super) async fn await_partition_of(&self, topic: &str, key: &str) -> Option<i32> {
        let number = |view: &View| partition_of(view, topic, key).map(|partition| partition.id());
        if number(&self.cache.view()).is_none() {
            self.auto_create(topic.to_owned()).await;
        }
        self.watch(CREATION_PATIENCE, |view| (number(view).is_some(), number(view))).await
    }
}

impl FindCoordinatorRequest {
    async fn find(&self, call: &Call<'_>) -> Verdict<Endpoint> {
        call.admit()?;
        let topic = match self.key_type {
            GROUP_KEY => OFFSETS_TOPIC,
            TRANSACTION_KEY => TRANSACTIONS_TOPIC,
            other => {
                call.explain(format!(
                    "FindCoordinator for key type {other}, as of share groups, is not served"
                ));
                return refuse(ErrorCode::INVALID_REQUEST, "the embedded cluster has no such coordinator");
            }
        };
        let number = call.server.await_partition_of(topic, &self.key).await;
        let view = call.server.cache.view();
        let leader_id = number.and_then(|number| view.cluster().partition(topic, number)?.leader_id());
        let leader = leader_id.and_then(|id| view.node(id, LISTENER)).map(Endpoint::from);
        leader.map_or_else(
            || refuse(ErrorCode::COORDINATOR_NOT_AVAILABLE, "the key's partition has no leader"),
            Ok,
        )
    }
}

impl Handler for FindCoordinatorRequest {
    fn authorize(&self, call: &Call<'_>) -> Result<(), ErrorCode> {
        match self.key_type {
            TRANSACTION_KEY => call.authorize_transaction(Operation::Describe, &self.key),
            _ => call.authorize_group(Operation::Describe, &self.key),
        }
    }

    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let found = self.find(call).await;
        let (error, message) = fields(&found);
        let Endpoint { id, host, port, .. } =
            found.unwrap_or(Endpoint { id: -1, port: -1, ..Default::default() });
        call.reply::<Self>(&FindCoordinatorResponse { throttle_ms: 0, error, message, id, host, port })
    }
}
