//! ListOffsets: the earliest, the latest, by time, and that of the greatest timestamp.

use crate::acl::Operation;
use crate::broker_side::server::call::{Call, Handler, Reaction};
use crate::wire::messages::list_offsets::{
    EARLIEST, LATEST, ListOffsetsRequest, ListOffsetsResponse, ListedPartition, ListedTopic, MAX_TIMESTAMP,
    PartitionToList,
};
use crate::{Cluster, ErrorCode, IsolationLevel, Topic};

fn list(
    call: &Call<'_>,
    topic: Result<&Topic, ErrorCode>,
    wanted: &PartitionToList,
    is_committed_only: bool,
) -> ListedPartition {
    let blank = || ListedPartition { partition: wanted.partition, ..Default::default() };
    let listed = call.look_up(topic, wanted.partition, wanted.current_leader_epoch, |log, current| {
        let end = if is_committed_only { log.last_stable_offset() } else { log.end_offset() };
        let is_visible = |(offset, _): &(i64, i64)| *offset < end;
        let found = match wanted.timestamp {
            EARLIEST => Some((log.start_offset(), -1)),
            LATEST => Some((end, -1)),
            MAX_TIMESTAMP if call.version >= 7 => {
                log.max_timestamp().map_or(Ok(None), |latest| log.find_time(latest))?.filter(is_visible)
            }
            time @ 0.. => log.find_time(time)?.filter(is_visible),
            _ => return Err(ErrorCode::UNSUPPORTED_VERSION.into()),
        };
        let Some((offset, timestamp)) = found else { return Ok(blank()) };
        let leader_epoch = if offset == log.end_offset() || wanted.timestamp == LATEST {
            current
        } else {
            log.epoch_at(offset)
        };
        Ok(ListedPartition { offset, timestamp, leader_epoch, ..blank() })
    });
    listed.unwrap_or_else(|error| ListedPartition { error, ..blank() })
}

impl Handler for ListOffsetsRequest {
    fn topics(&self, _: &Cluster) -> Vec<String> {
        self.topics.iter().map(|topic| topic.name.clone()).collect()
    }

    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let view = call.server.cache.view();
        let is_committed_only = self.isolation_level == IsolationLevel::ReadCommitted as i8;
        let topics = self.topics.iter().map(|wanted_topic| {
            let topic = call.topic_for(Operation::Describe, view.cluster(), &wanted_topic.name, None);
            let partitions =
                wanted_topic.partitions.iter().map(|wanted| list(call, topic, wanted, is_committed_only));
            ListedTopic { name: wanted_topic.name.clone(), partitions: partitions.collect() }
        });
        call.reply::<Self>(&ListOffsetsResponse { throttle_ms: 0, topics: topics.collect() })
    }
}
