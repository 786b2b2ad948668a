//! The protocol in which the broker assigns (KIP-848). Its one request is the heartbeat, which joins, says what the member
//! wants and has, and leaves.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::seat::{Departure, REFUSAL_BACKOFF, Seat};
use super::topics::Topics;
use crate::client::consumer::types::TopicPartition;
use crate::client::engine::{Channel, Decoded, Dispatcher, Pending, Remedy, Request, Response, Sent, errors};
use crate::time::{after, from_millis};
use crate::wire::messages::consumer_group::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, JOIN, LEAVE, PartitionsById, STATIC_LEAVE,
};
use crate::wire::messages::{Api, millis};
use crate::wire::{ApiVersions, RequestHeader};
use crate::{Error, ErrorCode, ErrorKind, TopicId, Version};

/// Its first attempt leaves out what the coordinator has. After any failure, every field is sent.
struct Heartbeat {
    brief: Option<ConsumerGroupHeartbeatRequest>,
    full: ConsumerGroupHeartbeatRequest,
}

impl Request for Heartbeat {
    const API: Api = Api::ConsumerGroupHeartbeat;
    const CHANNEL: Channel = ConsumerGroupHeartbeatRequest::CHANNEL;
    type Response = ConsumerGroupHeartbeatResponse;

    fn encode(
        &mut self,
        versions: &ApiVersions,
        header: &mut RequestHeader<'_>,
    ) -> Result<Vec<Bytes>, Error> {
        self.brief.take().as_mut().unwrap_or(&mut self.full).encode(versions, header)
    }

    fn decode(
        &mut self,
        frame: &Bytes,
        sent: Sent,
        now: Instant,
    ) -> Result<(Self::Response, Decoded), Error> {
        self.full.decode(frame, sent, now)
    }
}

pub(super) struct ConsumerProtocol {
    /// For as long as the consumer lives (KIP-1082).
    id: String,
    has_ever_joined: bool,
    /// Whether the coordinator may know of it.
    has_asked: bool,
    /// What the coordinator has assigned, and the snapshot by which that was last looked at.
    target: Option<(Vec<PartitionsById>, Option<Version>)>,
    /// Whether the target may rest on an earlier subscription. Otherwise, what the coordinator has matched isn't matched again.
    is_target_outdated: bool,
    has_unknown_topics: bool,
    /// What the caller has, or has yet to give up, as the next heartbeat is to say.
    held: Vec<PartitionsById>,
    /// Whether the caller has been told of an assignment in this membership.
    has_assigned: bool,
    /// The full form of the last heartbeat, if that succeeded.
    known: Option<ConsumerGroupHeartbeatRequest>,
    subscription: Option<u64>,
    /// With the time at which it was submitted.
    heartbeat: Option<(Pending<Heartbeat>, Instant)>,
    next_heartbeat: Instant,
    /// Whether the coordinator has something to learn, which doesn't wait for the interval.
    has_news: bool,
    /// After a refusal.
    earliest_heartbeat: Instant,
    interval: Duration,
}

impl ConsumerProtocol {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            id: TopicId::from_bytes(fastrand::u128(2..).to_be_bytes())
                .map(|id| id.to_string())
                .unwrap_or_default(),
            has_ever_joined: false,
            has_asked: false,
            target: None,
            is_target_outdated: false,
            has_unknown_topics: false,
            held: Vec::new(),
            has_assigned: false,
            known: None,
            subscription: None,
            heartbeat: None,
            next_heartbeat: now,
            has_news: false,
            earliest_heartbeat: now,
            interval: Duration::ZERO,
        }
    }

    /// The broker doesn't say what its timeout is. Its default is the client's.
    fn session(&self, seat: &Seat) -> Duration {
        seat.config().session_timeout.max(self.interval.saturating_mul(3))
    }

    /// The error says why this protocol can't be used.
    pub(super) fn read(&mut self, seat: &mut Seat, dispatcher: &mut Dispatcher) -> Result<(), Error> {
        let now = dispatcher.now();
        if seat.has_session_ended(self.session(seat), dispatcher) {
            self.lose(seat);
        }
        let Some(outcome) = self.heartbeat.as_ref().and_then(|(pending, _)| pending.take()) else {
            return Ok(());
        };
        let Some((pending, sent_at)) = self.heartbeat.take() else { return Ok(()) };
        self.known = None;
        let error = match outcome {
            Ok(Response { body, .. }) if body.error == ErrorCode::NONE => {
                self.known = Some(mem::take(&mut pending.request().full));
                self.on_success(body, sent_at, seat, now);
                return Ok(());
            }
            Ok(Response { body, broker, .. }) => {
                let cause = body.message.map(|message| format!(" ({message:?})")).unwrap_or_default();
                let message = format!("a heartbeat for group {:?}: {}{cause}", seat.group, body.error);
                Error::from_broker(body.error, message).at(&broker)
            }
            Err(error) => error,
        };
        self.on_failure(error, seat, now)
    }

    fn on_success(
        &mut self,
        response: ConsumerGroupHeartbeatResponse,
        sent_at: Instant,
        seat: &mut Seat,
        now: Instant,
    ) {
        self.has_ever_joined = true;
        self.interval = from_millis(response.interval_ms).max(Duration::from_millis(1));
        self.next_heartbeat =
            after(now, self.interval.min(seat.config().max_poll_interval / 3).max(Duration::from_millis(1)));
        seat.last_confirmed = sent_at;
        if response.epoch > JOIN {
            seat.confirm(response.epoch, &self.id, now);
        }
        // A null one is no news.
        if let Some(assignment) = response.assignment
            && self.target.as_ref().is_none_or(|(known, _)| *known != assignment.topics)
        {
            self.target = Some((assignment.topics, None));
            self.is_target_outdated = false;
        }
    }

    fn on_failure(&mut self, error: Error, seat: &mut Seat, now: Instant) -> Result<(), Error> {
        let is_unserved = error.kind() == ErrorKind::UnsupportedVersion
            || matches!(error.code(), Some(ErrorCode::UNSUPPORTED_VERSION | ErrorCode::GROUP_ID_NOT_FOUND));
        self.has_news = true;
        match error.code().map(errors::consumer_group_heartbeat) {
            _ if is_unserved && !self.has_ever_joined => return Err(error),
            _ if error.kind() == ErrorKind::TimedOut => {}
            // The group may have been deleted, with this member in it.
            _ if seat.is_member() && error.code() == Some(ErrorCode::GROUP_ID_NOT_FOUND) => self.lose(seat),
            Some(Remedy::Rejoin) => {
                if !seat.is_member() {
                    self.earliest_heartbeat = after(now, seat.config().retry_backoff);
                }
                self.lose(seat);
            }
            Some(Remedy::End) => {
                self.lose(seat);
                seat.end(error);
            }
            _ => {
                self.earliest_heartbeat = now + REFUSAL_BACKOFF;
                seat.report(error);
            }
        }
        Ok(())
    }

    fn lose(&mut self, seat: &mut Seat) {
        seat.lose();
        self.forget_membership();
    }

    fn forget_membership(&mut self) {
        self.target = None;
        self.has_unknown_topics = false;
        self.held.clear();
        self.has_assigned = false;
        self.known = None;
        self.heartbeat = None;
        self.has_news = true;
    }

    /// For a commit's code. Whether another attempt may pass after the next heartbeat, which also tells of a loss.
    pub(super) fn on_refusal(&mut self, code: ErrorCode) -> bool {
        self.has_news |= errors::group(code) == Remedy::Rejoin;
        code == ErrorCode::STALE_MEMBER_EPOCH
    }

    pub(super) fn act(&mut self, seat: &mut Seat, dispatcher: &mut Dispatcher) {
        if self.subscription.replace(seat.subscriptions) != Some(seat.subscriptions) {
            self.has_news = true;
            self.has_assigned = false;
            self.is_target_outdated = true;
            if let Some((_, checked_in)) = &mut self.target {
                *checked_in = None;
            }
        }
        // A heartbeat that lacks a partition lets the coordinator give it to another, so its answer comes first.
        if seat.is_member() && !seat.is_revoking() && self.heartbeat.is_none() && self.known.is_some() {
            self.reconcile(seat, dispatcher);
        }
        // What it has lost must be given up before it joins with nothing.
        if (seat.is_member() || !seat.is_revoking())
            && self.heartbeat.is_none()
            && dispatcher.is_due(self.earliest_heartbeat)
            && (self.has_news || dispatcher.is_due(self.next_heartbeat))
        {
            self.send_heartbeat(seat, dispatcher);
        }
        if seat.is_member() {
            dispatcher.wake_by(after(seat.last_confirmed, self.session(seat)));
        }
    }

    /// Revokes, and once the caller has done that, assigns. Topics that the metadata lacks come later.
    fn reconcile(&mut self, seat: &mut Seat, dispatcher: &mut Dispatcher) {
        let cluster = dispatcher.cluster();
        let Some((target, checked_in)) = &mut self.target else { return };
        if checked_in.is_some() && (!self.has_unknown_topics || *checked_in == Some(cluster.version())) {
            return;
        }
        let mut assigned = BTreeSet::new();
        let mut held = BTreeMap::new();
        self.has_unknown_topics = false;
        for PartitionsById { id, partitions } in target.iter().filter(|topic| !topic.partitions.is_empty()) {
            let Some(topic) = id.and_then(|id| cluster.topic_by_id(id)) else {
                self.has_unknown_topics = true;
                continue;
            };
            let is_subscribed = |topics: &Topics| {
                (matches!(topics, Topics::Matching { .. }) && !self.is_target_outdated)
                    || topics.includes(topic.name())
            };
            if seat.subscribed.as_ref().is_some_and(|it| is_subscribed(&it.topics)) {
                assigned
                    .extend(partitions.iter().map(|partition| TopicPartition::new(topic.name(), *partition)));
                held.insert(*id, PartitionsById { id: *id, partitions: partitions.clone() });
            }
        }
        if seat.revoke_except(&assigned) {
            return;
        }
        let is_new_target = checked_in.replace(cluster.version()).is_none();
        let held = Vec::from_iter(held.into_values());
        if assigned.len() > seat.owned.len()
            || held != self.held
            || !(self.has_assigned || self.has_unknown_topics)
        {
            seat.assign(&assigned);
            self.has_assigned = true;
        }
        self.has_news |= is_new_target || held != self.held;
        self.held = held;
        self.find_unknown_topics(seat, dispatcher);
    }

    fn find_unknown_topics(&self, seat: &mut Seat, dispatcher: &mut Dispatcher) {
        if self.has_unknown_topics
            && let (Some((target, _)), Some(subscribed)) = (&self.target, &mut seat.subscribed)
        {
            subscribed.find(target.iter().filter_map(|topic| topic.id).collect(), dispatcher);
        }
    }

    fn send_heartbeat(&mut self, seat: &mut Seat, dispatcher: &mut Dispatcher) {
        let now = dispatcher.now();
        if !seat.check_caller(dispatcher) {
            return self.leave(
                Departure::ForNow,
                after(now, seat.config().request_timeout),
                seat,
                dispatcher,
            );
        }
        self.find_unknown_topics(seat, dispatcher);
        // An empty pattern clears an earlier one.
        let (topics, pattern) = match seat.subscribed.as_ref().map(|it| &it.topics) {
            Some(Topics::Named(names)) => (names.clone(), String::new()),
            Some(Topics::Matching { pattern, .. }) => (Vec::new(), pattern.clone()),
            None => return,
        };
        let full = ConsumerGroupHeartbeatRequest {
            epoch: seat.membership.generation.max(JOIN),
            rack: seat.rack(),
            rebalance_timeout_ms: millis(seat.config().max_poll_interval),
            topics: Some(topics),
            pattern: Some(pattern),
            assignor: seat.config().group_remote_assignor.clone(),
            owned: Some(self.held.clone()),
            ..self.bare_request(seat)
        };
        let brief =
            self.known.as_ref().filter(|_| seat.is_member()).map(|known| ConsumerGroupHeartbeatRequest {
                epoch: full.epoch,
                topics: full.topics.clone().filter(|_| full.topics != known.topics),
                pattern: full.pattern.clone().filter(|_| full.pattern != known.pattern),
                // Even unchanged, it may be what the coordinator waits for: that what was never taken up has been let go.
                owned: full.owned.clone().filter(|_| full.owned != known.owned || self.has_news),
                ..self.bare_request(seat)
            });
        self.has_news = false;
        self.has_asked = true;
        // Giving up in time leaves room to find a coordinator that has replaced a silent one.
        let deadline = after(now, self.session(seat) / 3);
        self.heartbeat = Some((seat.send(Heartbeat { brief, full }, deadline, dispatcher), now));
    }

    fn bare_request(&self, seat: &Seat) -> ConsumerGroupHeartbeatRequest {
        ConsumerGroupHeartbeatRequest {
            group: seat.group.clone(),
            member: self.id.clone(),
            instance: seat.instance(),
            ..Default::default()
        }
    }

    pub(super) fn leave(
        &mut self,
        departure: Departure,
        deadline: Instant,
        seat: &mut Seat,
        dispatcher: &mut Dispatcher,
    ) {
        self.forget_membership();
        let stays = seat.instance().is_some() && departure == Departure::ForNow;
        let epoch = if stays { STATIC_LEAVE } else { LEAVE };
        let request = mem::take(&mut self.has_asked)
            .then(|| ConsumerGroupHeartbeatRequest { epoch, ..self.bare_request(seat) });
        seat.leave(request, deadline, dispatcher);
    }
}
