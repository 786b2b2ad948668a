//! DeleteRecords.

use super::has_policy;
use crate::acl::Operation;
use crate::broker_side::server::call::{Call, Handler, Reaction};
use crate::wire::messages::delete_records::{
    DeleteRecordsRequest, DeleteRecordsResponse, HIGH_WATERMARK, PartitionToTrim, TrimmedPartition,
    TrimmedTopic,
};
use crate::{Cluster, ErrorCode, Topic};

/// Gives the log's start.
fn trim(
    call: &Call<'_>,
    topic: Result<&Topic, ErrorCode>,
    wanted: &PartitionToTrim,
) -> Result<i64, ErrorCode> {
    let topic = call.led(topic, wanted.partition, -1)?.topic();
    if topic.is_internal() {
        return Err(ErrorCode::INVALID_TOPIC_EXCEPTION);
    }
    let settings = call.server.shared.configs.of_topic(topic.name(), call.server.id);
    if has_policy(&settings, "compact") && !has_policy(&settings, "delete") {
        return Err(ErrorCode::POLICY_VIOLATION);
    }
    let offset = Some(wanted.offset).filter(|offset| *offset != HIGH_WATERMARK);
    call.server
        .record_state()
        .logs
        .delete_records(topic, wanted.partition, offset)
        .map_err(|failure| failure.code)
}

impl Handler for DeleteRecordsRequest {
    fn topics(&self, _: &Cluster) -> Vec<String> {
        self.topics.iter().map(|topic| topic.name.clone()).collect()
    }

    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let view = call.server.cache.view();
        let topics = self.topics.iter().map(|wanted| {
            let topic = call.topic_for(Operation::Delete, view.cluster(), &wanted.name, None);
            let partitions = wanted.partitions.iter().map(|wanted| {
                let trimmed = trim(call, topic, wanted);
                let error = trimmed.err().unwrap_or_default();
                TrimmedPartition { partition: wanted.partition, low_watermark: trimmed.unwrap_or(-1), error }
            });
            TrimmedTopic { name: wanted.name.clone(), partitions: partitions.collect() }
        });
        let mut response = DeleteRecordsResponse { throttle_ms: 0, topics: topics.collect() };
        let all = response.topics.iter_mut().flat_map(|topic| &mut topic.partitions);
        let mut trimmed = all.filter(|partition| partition.error == ErrorCode::NONE).peekable();
        if trimmed.peek().is_some()
            && let Err(failure) = call.server.record_state().logs.store_starts()
        {
            for partition in trimmed {
                partition.error = failure.code;
            }
        }
        call.server.changed.notify_waiters();
        call.reply::<Self>(&response)
    }
}
