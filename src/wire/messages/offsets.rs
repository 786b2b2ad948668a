//! OffsetCommit and OffsetFetch.

use super::codec::structures;
use super::{Api, Request, outcome};
use crate::ErrorCode;

impl Request for OffsetCommitRequest {
    const API: Api = Api::OffsetCommit;
    type Response = OffsetCommitResponse;
}

impl Request for OffsetFetchRequest {
    const API: Api = Api::OffsetFetch;
    type Response = OffsetFetchResponse;
}

impl TopicPartitions {
    /// Neighbours of one topic share an entry.
    pub(crate) fn group<'a>(partitions: impl IntoIterator<Item = (&'a str, i32)>) -> Vec<Self> {
        let mut topics = Vec::<Self>::new();
        for (name, partition) in partitions {
            match topics.last_mut().filter(|last| last.name == name) {
                Some(last) => last.partitions.push(partition),
                None => topics.push(Self { name: name.to_owned(), partitions: vec![partition] }),
            }
        }
        topics
    }

    pub(crate) fn each(topics: &[Self]) -> impl Iterator<Item = (&str, i32)> + Clone {
        topics.iter().flat_map(|topic| topic.partitions.iter().map(|partition| (&*topic.name, *partition)))
    }
}

outcome!(OffsetCommitResponse: partitions);
outcome!(OffsetFetchResponse: error, partitions);

structures! {
    OffsetCommitRequest {
        group: String,
        generation: i32 = -1,
        member: String,
        retention_ms: i64 [..=4] = -1,
        topics: Vec<TopicToCommit>,
    }

    TopicToCommit {
        name: String,
        partitions: Vec<OffsetToCommit>,
    }

    OffsetToCommit {
        partition: i32,
        offset: i64,
        leader_epoch: i32 [6..] = -1,
        metadata: Option<String>,
    }

    OffsetCommitResponse {
        throttle_ms: i32 [3..],
        topics: Vec<CommittedTopic>,
    }

    CommittedTopic {
        name: String,
        partitions: Vec<CommittedPartition>,
    }

    CommittedPartition {
        partition: i32,
        error: ErrorCode,
    }

    OffsetFetchRequest {
        group: String,
        topics: Option<Vec<TopicPartitions>>,
        require_stable: bool [7..],
    }

    TopicPartitions {
        name: String,
        partitions: Vec<i32>,
    }

    OffsetFetchResponse {
        throttle_ms: i32 [3..],
        topics: Vec<TopicOffsets>,
        error: ErrorCode [2..],
    }

    TopicOffsets {
        name: String,
        partitions: Vec<FetchedOffset>,
    }

    FetchedOffset {
        partition: i32,
        offset: i64 = -1,
        leader_epoch: i32 [5..] = -1,
        metadata: Option<String> = Some(String::new()),
        error: ErrorCode,
    }
}
