//! FindCoordinator: the leader of the group's partition of the offsets topic.

use std::time::Duration;

use super::coordinating::group_partition;
use crate::ErrorCode;
use crate::broker_side::cache::{OFFSETS_TOPIC, View};
use crate::broker_side::controller::admin::{Verdict, refuse};
use crate::broker_side::server::LISTENER;
use crate::broker_side::server::call::{Call, Handler, Reaction};
use crate::broker_side::server::handlers::fields;
use crate::wire::messages::Endpoint;
use crate::wire::messages::find_coordinator::{FindCoordinatorRequest, FindCoordinatorResponse};

/// How long the first request waits for the offsets topic, which spares its client a backoff.
const CREATION_PATIENCE: Duration = Duration::from_millis(500);

impl FindCoordinatorRequest {
    async fn find(&self, call: &Call<'_>) -> Verdict<Endpoint> {
        call.admit()?;
        if self.key_type != 0 {
            return refuse(ErrorCode::INVALID_REQUEST, "the embedded cluster has no transactions");
        }
        if group_partition(&call.server.cache.view(), &self.key).is_none() {
            call.server.auto_create(OFFSETS_TOPIC.to_owned()).await;
        }
        let look = |view: &View| {
            let partition = group_partition(view, &self.key);
            (
                partition.is_some(),
                partition
                    .and_then(|partition| view.node(partition.leader_id()?, LISTENER))
                    .map(Endpoint::from),
            )
        };
        let leader = call.server.watch(CREATION_PATIENCE, look).await;
        leader.map_or_else(
            || refuse(ErrorCode::COORDINATOR_NOT_AVAILABLE, "the group's partition has no leader"),
            Ok,
        )
    }
}

impl Handler for FindCoordinatorRequest {
    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let found = self.find(call).await;
        let (error, message) = fields(&found);
        let Endpoint { id, host, port, .. } =
            found.unwrap_or(Endpoint { id: -1, port: -1, ..Default::default() });
        call.reply::<Self>(&FindCoordinatorResponse { throttle_ms: 0, error, message, id, host, port })
    }
}
