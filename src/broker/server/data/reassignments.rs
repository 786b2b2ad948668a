//! AlterPartitionReassignments, which only the controller serves, and ListPartitionReassignments.

use crate::acl::Operation;
use crate::broker_side::controller::Active;
use crate::broker_side::controller::admin::{Verdict, refuse};
use crate::broker_side::server::call::{Call, Handler, Reaction};
use crate::broker_side::server::handlers::fields;
use crate::time::from_millis;
use crate::wire::messages::elect_leaders::{ElectedPartition, ElectedTopic};
use crate::wire::messages::reassignments::{
    AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse,
    ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse,
};
use crate::{Cluster, ErrorCode, NodeId};

impl AlterPartitionReassignmentsRequest {
    async fn carry_out(&self, call: &Call<'_>) -> Verdict<Vec<ElectedTopic>> {
        call.admit()?;
        let Self { topics, may_change_factor, .. } = self.clone();
        let reassign = move |active: &mut Active<'_>| {
            let mut outcomes = Vec::new();
            for topic in topics {
                let mut partitions = Vec::new();
                for it in topic.partitions {
                    let verdict = active.reassign(
                        &topic.name,
                        it.partition,
                        it.replicas.as_deref(),
                        may_change_factor,
                    )?;
                    let (error, message) = fields(&verdict);
                    partitions.push(ElectedPartition { partition: it.partition, error, message });
                }
                outcomes.push(ElectedTopic { name: topic.name, partitions });
            }
            Ok(outcomes)
        };
        let outcomes =
            call.server.controller.call(|controller, now| controller.as_controller(now, reassign)).await;
        outcomes
            .flatten()
            .map_or_else(|| refuse(ErrorCode::NOT_CONTROLLER, "another broker is the controller"), Ok)
    }

    /// Whether the last reassignment that has been carried out shows. Updates come in order, so the others then do too.
    fn is_shown(&self, outcomes: &[ElectedTopic], cluster: &Cluster) -> bool {
        let mut all = self.topics.iter().zip(outcomes).flat_map(|(wanted, outcome)| {
            wanted
                .partitions
                .iter()
                .zip(&outcome.partitions)
                .map(move |(it, outcome)| (&wanted.name, it, outcome.error))
        });
        all.rfind(|(.., error)| *error == ErrorCode::NONE).is_none_or(|(name, wanted, _)| {
            let replicas = wanted.replicas.iter().flatten().copied().map(NodeId::new);
            cluster
                .partition(name, wanted.partition)
                .is_none_or(|partition| partition.replicas().eq(replicas))
        })
    }
}

impl Handler for AlterPartitionReassignmentsRequest {
    fn topics(&self, _: &Cluster) -> Vec<String> {
        self.topics.iter().map(|topic| topic.name.clone()).collect()
    }

    fn authorize(&self, call: &Call<'_>) -> Result<(), ErrorCode> {
        call.authorize_cluster(Operation::Alter)
    }

    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let verdict = self.carry_out(call).await;
        let (error, message) = fields(&verdict);
        let topics = verdict.unwrap_or_default();
        call.server
            .watch(from_millis(self.timeout_ms), |view| (self.is_shown(&topics, view.cluster()), ()))
            .await;
        let may_change_factor = self.may_change_factor;
        call.reply::<Self>(&AlterPartitionReassignmentsResponse {
            throttle_ms: 0,
            may_change_factor,
            error,
            message,
            topics,
        })
    }
}

impl Handler for ListPartitionReassignmentsRequest {
    fn authorize(&self, call: &Call<'_>) -> Result<(), ErrorCode> {
        call.authorize_cluster(Operation::Describe)
    }

    /// Each is over before it is answered, so none is ever under way.
    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let (error, message) = fields(&call.admit());
        call.reply::<Self>(&ListPartitionReassignmentsResponse { error, message, ..Default::default() })
    }
}
