//! One partition as the fetcher sees it, and what each answer does to it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use crate::client::consumer::feed::{Feed, FeedEvent, Piece};
use crate::client::consumer::mailbox::{Reading, Token};
use crate::client::consumer::place::{Place, Start};
use crate::client::consumer::types::TopicPartition;
use crate::client::engine::{Dispatcher, Remedy};
use crate::time::after;
use crate::wire::messages::list_offsets::{EARLIEST, LATEST};
use crate::{Cluster, Error, ErrorCode, ErrorKind, Node, NodeId, OffsetReset, TopicHandle, TopicId};

/// The pause after a failure that the caller has been told of.
const FAILURE_BACKOFF: Duration = Duration::from_secs(1);

/// They move from list to list, so each is in one place: wherever it waits.
pub(super) type Cursors = Vec<Box<Cursor>>;

/// A follower that the leader has named for the client's rack (KIP-392).
#[derive(Clone, Copy)]
pub(super) struct Replica {
    pub(super) id: NodeId,
    pub(super) until: Instant,
}

pub(super) struct Cursor {
    pub(super) feed: Arc<Feed>,
    pub(super) token: Token,
    pub(super) start: Start,
    /// Where to start if no offset is committed.
    pub(super) first: Option<Place>,
    /// Then nothing more is fetched.
    pub(super) is_damaged: bool,
    _tracked: TopicHandle,
    /// Of the topic to which its offset belongs.
    pub(super) topic_id: Option<TopicId>,
    /// As the snapshot had them when it was last planned.
    pub(super) listed_id: Option<TopicId>,
    pub(super) leader: Option<NodeId>,
    pub(super) leader_epoch: i32,
    pub(super) replica: Option<Replica>,
    /// The leader epoch under which its offset is known to be in the log.
    pub(super) validated_in: Option<i32>,
    /// The highest leader epoch that the metadata has been told of.
    pub(super) reported_epoch: i32,
    /// Not before this time, unless the leader epoch is above this one by then.
    pub(super) retry: Option<(Instant, i32)>,
    failures: u32,
    /// The end of the log, as the feed was last told.
    pub(super) end: Option<i64>,
    /// When it last got records.
    pub(super) served_at: Option<Instant>,
}

impl Cursor {
    /// `None` if the metadata is closed.
    pub(super) fn new(reading: Reading, dispatcher: &Dispatcher) -> Option<Box<Self>> {
        let Reading { feed, token, start, first, topic_id, delay } = reading;
        Some(Box::new(Self {
            _tracked: dispatcher.context.metadata.track(feed.key.topic()).ok()?,
            feed,
            token,
            start,
            first,
            is_damaged: false,
            topic_id,
            listed_id: None,
            leader: None,
            leader_epoch: -1,
            replica: None,
            validated_in: None,
            reported_epoch: -1,
            retry: Some((after(dispatcher.now(), delay), i32::MAX)),
            failures: 0,
            end: None,
            served_at: None,
        }))
    }

    pub(super) fn key(&self) -> &TopicPartition {
        &self.feed.key
    }

    /// False once the partition has been stopped or restarted.
    pub(super) fn is_wanted(&self) -> bool {
        self.feed.has_token(self.token)
    }

    pub(super) fn place(&self) -> Place {
        self.start.place().unwrap_or(Place { offset: -1, epoch: -1 })
    }

    /// The topic's id, the leader and its epoch.
    fn route_in(&self, cluster: &Cluster) -> (Option<TopicId>, Option<NodeId>, i32) {
        let topic = cluster.topic(self.key().topic());
        let route = topic.and_then(|topic| topic.route_to(self.key().partition).ok());
        let epoch = route.and_then(|route| route.leader_epoch()).unwrap_or(-1);
        (topic.and_then(|topic| topic.id()), route.and_then(|route| route.leader_id()), epoch)
    }

    fn is_online(&self, replica: NodeId, cluster: &Cluster) -> bool {
        let partition = cluster.partition(self.key().topic(), self.key().partition);
        cluster.node(replica).is_some()
            && partition.is_some_and(|it| {
                it.replicas().any(|id| id == replica) && it.offline_replicas().all(|id| id != replica)
            })
    }

    pub(super) fn is_outdated_by(&self, cluster: &Cluster) -> bool {
        self.route_in(cluster) != (self.listed_id, self.leader, self.leader_epoch)
            || self.replica.is_some_and(|replica| !self.is_online(replica.id, cluster))
    }

    pub(super) fn take_route(&mut self, cluster: &Cluster, now: Instant) {
        if self.replica.is_some_and(|replica| replica.until <= now || self.is_outdated_by(cluster)) {
            self.replica = None;
        }
        (self.listed_id, self.leader, self.leader_epoch) = self.route_in(cluster);
    }

    /// The leader sends no records with its choice, so it must not be asked again at once.
    pub(super) fn prefer(&mut self, replica: NodeId, dispatcher: &Dispatcher) {
        let metadata = &dispatcher.context.metadata;
        if self.is_online(replica, &metadata.snapshot()) && self.replica.is_none() {
            let until =
                after(dispatcher.now(), dispatcher.context.config.metadata_max_age.max(FAILURE_BACKOFF));
            self.replica = Some(Replica { id: replica, until });
        } else {
            let code = ErrorCode::REPLICA_NOT_AVAILABLE;
            metadata.report_error(code);
            self.fail(
                &Error::from_broker(
                    code,
                    format!("{}: the preferred replica {replica} is unknown", self.key()),
                ),
                dispatcher,
            );
        }
    }

    /// For a fetch that has succeeded. The first tells the feed that its position is in the log, even with no records.
    pub(super) fn on_records(&mut self, piece: Option<Piece>, end: i64) {
        self.pass_validation();
        let known_end = self.end.replace(end);
        let piece = piece.or_else(|| {
            known_end.is_none().then(|| Piece {
                bytes: Bytes::new(),
                aborted: Vec::new(),
                until: self.place(),
                topic_id: self.listed_id,
                held: None,
            })
        });
        if let Some(piece) = &piece {
            self.start = Start::At(piece.until);
        }
        if piece.is_some() || known_end != Some(end) {
            self.feed.post(self.token, piece.map(FeedEvent::Fetched), Some(end));
        }
    }

    /// `is_validated` if the place comes from the present leader.
    pub(super) fn move_to(&mut self, place: Place, is_validated: bool) {
        self.start = Start::At(place);
        self.validated_in = is_validated.then_some(self.leader_epoch);
        self.end = None;
        self.failures = 0;
        self.feed.post(self.token, Some(FeedEvent::Moved(place)), None);
    }

    pub(super) fn pass_validation(&mut self) {
        self.validated_in = Some(self.leader_epoch);
        self.failures = 0;
    }

    /// Goes by `auto.offset.reset`.
    pub(super) fn reset(&mut self, why: &str, dispatcher: &Dispatcher) {
        let config = &dispatcher.context.config;
        let setting = config.key("auto.offset.reset");
        let end = match config.auto_offset_reset {
            OffsetReset::Earliest => EARLIEST,
            OffsetReset::Latest => LATEST,
            OffsetReset::None => {
                let error =
                    Error::new(ErrorKind::NoOffset, format!("{}: {why}, and {setting} is none", self.key()));
                return self.report(error, dispatcher);
            }
        };
        if self.start != Start::Committed {
            tracing::warn!("{}: {why}, so {setting} applies", self.key());
        }
        self.start = Start::Lookup(end);
    }

    /// Acts on an error code by its API's `table`. It is `None` if the response left the partition out.
    pub(super) fn refuse(
        &mut self,
        code: Option<ErrorCode>,
        table: fn(ErrorCode) -> Remedy,
        broker: &Node,
        dispatcher: &Dispatcher,
    ) {
        let code = code.unwrap_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
        // With this code, a follower is only waiting for the leader's word on what it has.
        self.replica.take_if(|_| code != ErrorCode::OFFSET_NOT_AVAILABLE);
        dispatcher.context.metadata.report_error(code);
        let error = Error::from_broker(code, format!("{}: {code}", self.key())).at(broker);
        if table(code) == Remedy::Fail {
            self.report(error, dispatcher)
        } else {
            self.retry(&error, dispatcher)
        }
    }

    /// The caller is told only of what a retry can't cure.
    pub(super) fn fail(&mut self, error: &Error, dispatcher: &Dispatcher) {
        self.replica = None;
        if dispatcher.may_pass(error, self.failures) {
            self.retry(error, dispatcher);
        } else {
            self.report(error.clone(), dispatcher);
        }
    }

    fn retry(&mut self, error: &Error, dispatcher: &Dispatcher) {
        let delay = dispatcher.retry_delay(self.failures);
        self.retry = Some((after(dispatcher.now(), delay), self.leader_epoch));
        self.failures = self.failures.saturating_add(1);
        // An unusual failure may never pass, so it is told of, less and less often.
        if !error.is_retriable() && self.failures.is_power_of_two() {
            tracing::warn!("will retry: {error}");
        } else {
            tracing::debug!("will retry: {error}");
        }
    }

    pub(super) fn report(&mut self, error: Error, dispatcher: &Dispatcher) {
        self.retry = Some((dispatcher.now() + FAILURE_BACKOFF, i32::MAX));
        self.feed.post(self.token, Some(FeedEvent::Failed(error)), None);
    }
}

/// The entries of a request. Neighbours of one topic share one.
pub(super) fn by_topic<'a, P, T>(
    cursors: impl Iterator<Item = &'a Cursor>,
    partition: impl Fn(&Cursor) -> P,
    topic: impl Fn(String, Option<TopicId>, Vec<P>) -> T,
) -> Vec<T> {
    let entry = |run: &[&Cursor]| {
        topic(run[0].key().topic().into(), run[0].listed_id, run.iter().map(|it| partition(it)).collect())
    };
    let is_same_topic =
        |a: &&Cursor, b: &&Cursor| a.key().topic == b.key().topic && a.listed_id == b.listed_id;
    Vec::from_iter(cursors).chunk_by(is_same_topic).map(entry).collect()
}
