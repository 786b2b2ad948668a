//! OffsetForLeaderEpoch: where an epoch ends in the log, by which a consumer notices truncation.

use crate::acl::Operation;
use crate::broker_side::server::call::{Call, Handler, Reaction};
use crate::wire::messages::leader_epoch::{
    CheckedEpoch, CheckedTopic, EpochToCheck, OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse,
};
use crate::{Cluster, ErrorCode, Topic};

fn check(call: &Call<'_>, topic: Result<&Topic, ErrorCode>, wanted: &EpochToCheck) -> CheckedEpoch {
    let end = call.look_up(topic, wanted.partition, wanted.current_leader_epoch, |log, current| {
        Ok(match wanted.leader_epoch {
            epoch if epoch < 0 || epoch > current => (-1, -1),
            // The log learns of an epoch only with its first batch.
            epoch if epoch == current => (epoch, log.end_offset()),
            epoch => log.end_of_epoch(epoch),
        })
    });
    let blank = CheckedEpoch { partition: wanted.partition, ..Default::default() };
    match end {
        Ok((leader_epoch, end_offset)) => CheckedEpoch { leader_epoch, end_offset, ..blank },
        Err(error) => CheckedEpoch { error, ..blank },
    }
}

impl Handler for OffsetForLeaderEpochRequest {
    fn topics(&self, _: &Cluster) -> Vec<String> {
        self.topics.iter().map(|topic| topic.name.clone()).collect()
    }

    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let view = call.server.cache.view();
        let topics = self.topics.iter().map(|wanted_topic| {
            let topic = call.topic_for(Operation::Describe, view.cluster(), &wanted_topic.name, None);
            let partitions = wanted_topic.partitions.iter().map(|wanted| check(call, topic, wanted));
            CheckedTopic { name: wanted_topic.name.clone(), partitions: partitions.collect() }
        });
        call.reply::<Self>(&OffsetForLeaderEpochResponse { throttle_ms: 0, topics: topics.collect() })
    }
}
