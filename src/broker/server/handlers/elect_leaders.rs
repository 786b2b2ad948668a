//! ElectLeaders. Only the controller serves it.

use crate::acl::Operation;
use crate::broker_side::controller::Motion;
use crate::broker_side::server::call::{Call, Handler, Reaction};
use crate::time::from_millis;
use crate::wire::messages::elect_leaders::{
    ElectLeadersRequest, ElectLeadersResponse, ElectedPartition, ElectedTopic,
};
use crate::{Cluster, ErrorCode};

impl Handler for ElectLeadersRequest {
    fn authorize(&self, call: &Call<'_>) -> Result<(), ErrorCode> {
        call.authorize_cluster(Operation::Alter)
    }

    fn topics(&self, _: &Cluster) -> Vec<String> {
        self.topics.iter().flatten().map(|topic| topic.name.clone()).collect()
    }

    async fn handle(&self, call: &Call<'_>) -> Reaction {
        // A name is cut to one above the longest legal, since it is copied for each partition.
        let named: Option<Vec<_>> = self.topics.as_ref().map(|topics| {
            let short = |name: &str| name.chars().take(250).collect::<String>();
            topics
                .iter()
                .flat_map(|topic| topic.partitions.iter().map(|number| (short(&topic.name), *number)))
                .collect()
        });
        let before = call.server.cache.view();
        let motion = [Motion::Preferred, Motion::Unclean].get(self.election_type as usize).copied();
        let held = match (call.refusal, motion) {
            (Some(code), _) => Err(code),
            (None, None) => Err(ErrorCode::INVALID_REQUEST),
            (None, Some(motion)) => {
                let named = named.clone();
                let elect = move |active: &mut crate::broker_side::controller::Active<'_>| {
                    active.elect(motion, named.as_deref())
                };
                let outcomes =
                    call.server.controller.call(|controller, now| controller.as_controller(now, elect)).await;
                outcomes.flatten().ok_or(ErrorCode::NOT_CONTROLLER)
            }
        };
        let error = held.as_ref().err().copied().unwrap_or_default();
        let outcomes = held.unwrap_or_else(|code| {
            named.into_iter().flatten().map(|(name, number)| (name, number, code)).collect()
        });

        let epoch = |cluster: &Cluster, name, number| {
            cluster.partition(name, number).map(|partition| partition.leader_epoch())
        };
        let is_shown = |cluster: &Cluster| {
            let mut elected = outcomes.iter().filter(|(_, _, code)| *code == ErrorCode::NONE);
            elected.all(|(name, number, _)| {
                epoch(cluster, name, *number) != epoch(before.cluster(), name, *number)
            })
        };
        call.server.watch(from_millis(self.timeout_ms), |view| (is_shown(view.cluster()), ())).await;

        let topics = outcomes.chunk_by(|a, b| a.0 == b.0).map(|of_topic| ElectedTopic {
            name: of_topic[0].0.clone(),
            partitions: of_topic
                .iter()
                .map(|&(_, partition, error)| ElectedPartition { partition, error, message: None })
                .collect(),
        });
        call.reply::<Self>(&ElectLeadersResponse { throttle_ms: 0, error, topics: topics.collect() })
    }
}
