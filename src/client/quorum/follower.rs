//! Fetches the metadata log and its snapshots from the quorum's leader (KIP-595, KIP-630).

use std::mem;

use super::Shared;
use super::search::Search;
use super::tail::Tail;
use crate::client::engine::{Destination, Request, Response, Script};
use crate::kraft::{SnapshotLoader, located};
use crate::wire::messages::describe_cluster::{CONTROLLERS, DescribeClusterRequest};
use crate::wire::messages::fetch::{
    FetchRequest, FetchedPartition, PartitionToFetch, SnapshotId, TopicToFetch,
};
use crate::wire::messages::fetch_snapshot::{FetchSnapshotRequest, SnapshotToFetch, SnapshotsToFetch};
use crate::{Error, ErrorCode, ErrorKind, Metadata, NodeId, TopicId};

const TOPIC_NAME: &str = "__cluster_metadata";
const TOPIC_ID: [u8; 16] = 1_u128.to_be_bytes();
/// Both as Kafka's own followers have them.
const MAX_WAIT_MS: i32 = 500;
const MAX_BYTES: i32 = 8 << 20;
/// From this version on, the leader answers as soon as its high watermark rises (KIP-1166).
const FIRST_WITH_PROMPT_WATERMARK: i16 = 18;

enum Setback {
    /// The search is at whom to ask next.
    Redirected(Error),
    Failed(Error),
    /// No controller would send other records.
    Final(Error),
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub(super) struct Follower<'a> {
    script: &'a Script,
    metadata: &'a Metadata,
    shared: &'a Shared,
    search: Search,
    tail: Tail,
    high_watermark: i64,
    /// The outer `None` until the leader has been asked.
    cluster_id: Option<Option<String>>,
    /// Nothing is published before, since it would be the cluster's past.
    has_caught_up: bool,
    served_ticket: u64,
    is_watermark_prompt: bool,
    /// For a fetch that mustn't be held for long. It grows while those bring nothing.
    short_wait_ms: i32,
}

impl<'a> Follower<'a> {
    pub(super) fn new(script: &'a Script, shared: &'a Shared) -> Self {
        let metadata = &script.context.metadata;
        Self {
            script,
            metadata,
            shared,
            search: Search::new(metadata.seeds()),
            tail: Tail::default(),
            high_watermark: -1,
            cluster_id: None,
            has_caught_up: false,
            served_ticket: 0,
            is_watermark_prompt: false,
            short_wait_ms: 0,
        }
    }

    pub(super) async fn run(mut self) {
        let mut failures = 0_u32;
        loop {
            let asked = self.search.controller.clone();
            let error = match self.fetch().await {
                Ok(()) => {
                    failures = 0;
                    continue;
                }
                Err(Setback::Final(error)) => {
                    tracing::error!(%error, "the metadata log can't be followed any further");
                    self.shared.stats.lock().leader = None;
                    return self.metadata.record_failure(&error, true);
                }
                Err(Setback::Redirected(error)) => error,
                Err(Setback::Failed(error)) => {
                    self.search.try_next();
                    error
                }
            };
            let error = error.at(&asked);
            self.shared.stats.lock().leader = None;
            failures = failures.saturating_add(1);
            // One controller's refusal says little while another may be the leader.
            let fruitless = failures.checked_sub(self.search.round());
            self.metadata.record_failure(&error, fruitless.is_some() && !error.is_retriable());
            tracing::debug!(%error, "can't fetch the metadata log");
            if let Some(fruitless) = fruitless {
                self.script.back_off(fruitless).await;
            }
        }
    }

    async fn ask<R: Request>(&self, request: R) -> Result<Response<R::Response>, Error> {
        self.script.ask(request, Destination::Broker(self.search.controller.clone())).await
    }

    /// The replica id stays -1: a voter's would count toward commits.
    fn fetch_request(&self, max_wait_ms: i32) -> FetchRequest {
        let (offset, last_fetched_epoch) = self.tail.end();
        let partition = PartitionToFetch {
            current_leader_epoch: self.search.epoch,
            offset,
            last_fetched_epoch,
            max_bytes: MAX_BYTES,
            high_watermark: Some(self.high_watermark),
            ..Default::default()
        };
        let topic = TopicToFetch {
            name: TOPIC_NAME.into(),
            id: TopicId::from_bytes(TOPIC_ID),
            partitions: vec![partition],
        };
        let cluster_id = self.cluster_id.clone().flatten();
        FetchRequest {
            max_wait_ms,
            max_bytes: MAX_BYTES,
            topics: vec![topic],
            cluster_id,
            ..Default::default()
        }
    }

    async fn fetch(&mut self) -> Result<(), Setback> {
        let ticket = self.metadata.last_ticket();
        let awaits_commit = !self.tail.is_empty() && !self.is_watermark_prompt;
        let is_urgent = awaits_commit || ticket > self.served_ticket || !self.has_caught_up;
        let response =
            self.ask(self.fetch_request(if is_urgent { self.short_wait_ms } else { MAX_WAIT_MS })).await?;
        self.is_watermark_prompt = response.version >= FIRST_WITH_PROMPT_WATERMARK;
        self.short_wait_ms = (2 * self.short_wait_ms + 1).min(MAX_WAIT_MS);

        let response = response.body;
        if response.error == ErrorCode::INCONSISTENT_CLUSTER_ID {
            return self.meet_other_cluster("it has another id");
        }
        check(response.error)?;
        let partition =
            response.topics.into_iter().flat_map(|topic| topic.partitions).next().ok_or_else(no_partition)?;
        self.search.note_epoch(&partition.current_leader);
        if self.cluster_id == Some(None) && self.search.has_epoch_fallen() {
            return self.meet_other_cluster("its epoch is lower");
        }
        if let Err(error) = check(partition.error) {
            self.search.redirect(&partition.current_leader, &response.endpoints);
            return Err(Setback::Redirected(error));
        }
        if self.cluster_id.is_none() {
            self.learn_cluster_id().await?;
        }
        if (0..self.shared.replay.lock().next_offset()).contains(&partition.snapshot.end_offset) {
            return self.meet_other_cluster("its snapshot lacks what was committed");
        }
        if partition.snapshot.end_offset >= 0 {
            return self.load_snapshot(partition.snapshot).await;
        }
        if partition.diverging_epoch.end_offset < 0 {
            return self.take_records(partition, ticket);
        }
        if self.tail.is_empty() {
            return self.meet_other_cluster("its log lacks what was committed");
        }
        // What still holds of it comes again.
        self.tail.clear();
        Ok(())
    }

    fn take_records(&mut self, partition: FetchedPartition, ticket: u64) -> Result<(), Setback> {
        let is_refused = self.tail.is_full() && !partition.records.is_empty();
        if !is_refused {
            self.tail.extend(partition.records)?;
        }
        self.high_watermark = partition.high_watermark;
        let mut replay = self.shared.replay.lock();
        let before = replay.next_offset();
        let in_log = |error| Setback::Final(located("the metadata log", &error));
        self.tail.apply_below(self.high_watermark, &mut replay).map_err(in_log)?;
        let next_offset = replay.next_offset();
        // A new leader has no high watermark until it has committed in its own epoch.
        let is_current = (0..=next_offset).contains(&self.high_watermark);
        self.has_caught_up |= is_current;
        self.metadata.clear_failures();
        if self.has_caught_up {
            replay.publish().map_err(Setback::Final)?;
        }
        let unknown_count = replay.unknown_count();
        drop(replay);

        let mut stats = self.shared.stats.lock();
        stats.leader = NodeId::unless_negative(partition.current_leader.id);
        stats.next_offset = next_offset;
        stats.high_watermark =
            Some(self.high_watermark).filter(|offset| *offset >= 0).or(stats.high_watermark);
        stats.unknown_count = unknown_count;
        if is_current {
            stats.caught_up_at = Some((self.script.context.clock)());
        }
        drop(stats);

        if next_offset > before || (is_current && self.tail.is_empty()) {
            self.short_wait_ms = 0;
        }
        if is_current && mem::replace(&mut self.served_ticket, ticket) < ticket {
            self.metadata.serve(ticket);
        }
        if is_refused && next_offset == before {
            return Err(Setback::Redirected(Error::new(
                ErrorKind::Broker,
                "over 64 MiB of the metadata log are uncommitted",
            )));
        }
        Ok(())
    }

    /// It stays unknown before Kafka 3.7, and without the right ALTER on the cluster.
    async fn learn_cluster_id(&mut self) -> Result<(), Error> {
        let id =
            match self.ask(DescribeClusterRequest { endpoint_type: CONTROLLERS, ..Default::default() }).await
            {
                Ok(response) => {
                    Some(response.body).filter(|it| it.error == ErrorCode::NONE).map(|it| it.cluster_id)
                }
                Err(error) if error.kind() == ErrorKind::UnsupportedVersion => None,
                Err(error) => return Err(error),
            };
        if let Some(id) = &id {
            self.shared.replay.lock().set_cluster_id(id);
        }
        self.cluster_id = Some(id);
        Ok(())
    }

    async fn load_snapshot(&mut self, snapshot: SnapshotId) -> Result<(), Setback> {
        let in_snapshot = |error| {
            Setback::Final(located(format_args!("the snapshot at offset {}", snapshot.end_offset), &error))
        };
        let mut loader = SnapshotLoader::default();
        let mut position = 0;
        loop {
            let wanted = SnapshotToFetch {
                partition: 0,
                current_leader_epoch: self.search.epoch,
                snapshot: snapshot.clone(),
                position,
            };
            let request = FetchSnapshotRequest {
                max_bytes: MAX_BYTES,
                topics: vec![SnapshotsToFetch { name: TOPIC_NAME.into(), partitions: vec![wanted] }],
                cluster_id: self.cluster_id.clone().flatten(),
                ..Default::default()
            };
            let response = self.ask(request).await?.body;
            check(response.error)?;
            let chunk = response
                .topics
                .into_iter()
                .flat_map(|topic| topic.partitions)
                .next()
                .ok_or_else(no_partition)?;
            // The next Fetch tells of the newer snapshot, or the newer leader.
            check(chunk.error).map_err(Setback::Redirected)?;
            if chunk.position != position || chunk.snapshot != snapshot || chunk.bytes.is_empty() {
                return Err(Error::new(
                    ErrorKind::Malformed,
                    "FetchSnapshot gave other bytes than were asked for",
                )
                .into());
            }
            loader.push(&chunk.bytes).map_err(in_snapshot)?;
            position += chunk.bytes.len() as i64;
            if position >= chunk.size {
                break;
            }
        }
        self.shared.replay.lock().install(snapshot.end_offset, loader).map_err(in_snapshot)?;
        self.tail = Tail::after(snapshot.end_offset, snapshot.epoch);
        self.shared.stats.lock().snapshots_loaded += 1;
        self.short_wait_ms = 0;
        Ok(())
    }

    fn meet_other_cluster(&mut self, sign: &str) -> Result<(), Setback> {
        let error =
            Error::new(ErrorKind::WrongCluster, format!("the controller is of another cluster: {sign}"));
        if !self.script.context.config.metadata_adopt_new_cluster {
            return Err(error.into());
        }
        self.shared.replay.lock().start_over();
        *self = Self::new(self.script, self.shared);
        Err(Setback::Redirected(Error::new(ErrorKind::Broker, error.to_string())))
    }
}

fn check(code: ErrorCode) -> Result<(), Error> {
    let (kind, hint) = match code {
        ErrorCode::NONE => return Ok(()),
        ErrorCode::CLUSTER_AUTHORIZATION_FAILED | ErrorCode::TOPIC_AUTHORIZATION_FAILED => (
            ErrorKind::Rejected,
            "; it takes the right CLUSTER_ACTION on the cluster, and a controller's listener",
        ),
        ErrorCode::UNKNOWN_TOPIC_ID | ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => (
            ErrorKind::WrongProtocol,
            "; this is a broker's listener, and only a controller's serves the log",
        ),
        ErrorCode::UNKNOWN_LEADER_EPOCH => {
            (ErrorKind::Broker, "; the controller lags, or the cluster was made anew")
        }
        _ => (ErrorKind::Broker, ""),
    };
    Err(Error::new(kind, format!("the metadata log was refused: {code}{hint}")).with_code(Some(code)))
}

fn no_partition() -> Error {
    Error::new(ErrorKind::Malformed, "the controller's answer has no partition")
}
