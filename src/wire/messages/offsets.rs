//! OffsetCommit, OffsetFetch and OffsetDelete.

use super::codec::structures;
use super::{Api, Outcome, Request, outcome};
use crate::ErrorCode;

impl Request for OffsetCommitRequest {
    const API: Api = Api::OffsetCommit;
    type Response = OffsetCommitResponse;
}

impl Request for OffsetFetchRequest {
    const API: Api = Api::OffsetFetch;
    type Response = OffsetFetchResponse;
}

/// From this version on, an OffsetFetch lists groups.
pub(crate) const FIRST_WITH_GROUPS: i16 = 8;

impl OffsetFetchRequest {
    /// For any version. At any isolation level, an offset that an open transaction is about to replace would
    /// repeat records, so it asks for stable ones.
    pub(crate) fn of(wanted: GroupToFetch) -> Self {
        Self {
            group: wanted.group.clone(),
            topics: wanted.topics.clone(),
            groups: vec![wanted],
            require_stable: true,
        }
    }
}

impl OffsetFetchResponse {
    /// In any version, if one group was asked for.
    pub(crate) fn offsets(&self) -> impl Iterator<Item = (&str, &FetchedOffset)> {
        let topics = self.topics.iter().chain(self.groups.iter().flat_map(|group| &group.topics));
        topics.flat_map(|topic| topic.partitions.iter().map(|offset| (&*topic.name, offset)))
    }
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

impl Outcome for OffsetFetchResponse {
    fn throttle_ms(&self) -> i32 {
        self.throttle_ms
    }

    fn first_error(&self) -> Option<ErrorCode> {
        let of_groups = self.groups.iter().map(|group| group.error).chain([self.error]);
        of_groups.chain(self.offsets().map(|(_, offset)| offset.error)).find_map(ErrorCode::unless_none)
    }
}

impl Request for OffsetDeleteRequest {
    const API: Api = Api::OffsetDelete;
    type Response = OffsetDeleteResponse;
}

outcome!(OffsetDeleteResponse: error, partitions);

structures! {
    OffsetCommitRequest {
        group: String,
        generation: i32 = -1,
        member: String,
        instance: Option<String> [7..],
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
        group: String [..=7],
        topics: Option<Vec<TopicPartitions>> [..=7],
        groups: Vec<GroupToFetch> [8..],
        require_stable: bool [7..],
    }

    GroupToFetch {
        group: String,
        member: Option<String> [9..],
        member_epoch: i32 [9..] = -1,
        topics: Option<Vec<TopicPartitions>>,
    }

    TopicPartitions {
        name: String,
        partitions: Vec<i32>,
    }

    OffsetFetchResponse {
        throttle_ms: i32 [3..],
        topics: Vec<TopicOffsets> [..=7],
        error: ErrorCode [2..=7],
        groups: Vec<FetchedGroup> [8..],
    }

    FetchedGroup {
        group: String,
        topics: Vec<TopicOffsets>,
        error: ErrorCode,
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

    OffsetDeleteRequest {
        group: String,
        topics: Vec<TopicPartitions>,
    }

    OffsetDeleteResponse {
        error: ErrorCode,
        throttle_ms: i32,
        topics: Vec<CommittedTopic>,
    }
}
