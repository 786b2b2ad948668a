//! ListOffsets.

use super::codec::structures;
use super::{Api, Request, outcome};
use crate::{ErrorCode, IsolationLevel};

/// The timestamps that ask for something other than a time.
pub(crate) const LATEST: i64 = -1;
pub(crate) const EARLIEST: i64 = -2;
pub(crate) const MAX_TIMESTAMP: i64 = -3;

impl Request for ListOffsetsRequest {
    const API: Api = Api::ListOffsets;
    type Response = ListOffsetsResponse;
}

impl ListOffsetsRequest {
    /// Neighbours of one topic share an entry.
    pub(crate) fn of(
        wanted: impl IntoIterator<Item = (impl AsRef<str>, PartitionToList)>,
        level: IsolationLevel,
    ) -> Self {
        let mut topics = Vec::<TopicToList>::new();
        for (name, partition) in wanted {
            match topics.last_mut().filter(|last| last.name == name.as_ref()) {
                Some(last) => last.partitions.push(partition),
                None => topics.push(TopicToList { name: name.as_ref().into(), partitions: vec![partition] }),
            }
        }
        Self { replica_id: -1, isolation_level: level as i8, topics }
    }
}

impl ListOffsetsResponse {
    /// Each with its topic and number.
    pub(crate) fn partitions(&self) -> impl Iterator<Item = ((&str, i32), &ListedPartition)> {
        self.topics
            .iter()
            .flat_map(|topic| topic.partitions.iter().map(|it| ((&*topic.name, it.partition), it)))
    }
}

outcome!(ListOffsetsResponse: partitions);

structures! {
    ListOffsetsRequest {
        replica_id: i32 = -1,
        isolation_level: i8 [2..],
        topics: Vec<TopicToList>,
    }

    TopicToList {
        name: String,
        partitions: Vec<PartitionToList>,
    }

    PartitionToList {
        partition: i32,
        current_leader_epoch: i32 [4..] = -1,
        timestamp: i64,
    }

    ListOffsetsResponse {
        throttle_ms: i32 [2..],
        topics: Vec<ListedTopic>,
    }

    ListedTopic {
        name: String,
        partitions: Vec<ListedPartition>,
    }

    ListedPartition {
        partition: i32,
        error: ErrorCode,
        timestamp: i64 = -1,
        offset: i64 = -1,
        leader_epoch: i32 [4..] = -1,
    }
}
