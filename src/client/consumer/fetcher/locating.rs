//! Finding the offset at which to read: committed, looked up, or set back after a truncation.

use std::collections::HashMap;
use std::mem;

use super::Fetcher;
use super::cursor::{Cursor, Cursors, by_topic};
use super::source::Source;
use crate::client::consumer::mailbox::MemberCommand;
use crate::client::consumer::place::{Place, Start};
use crate::client::engine::{Destination, Dispatcher, Pending, Request, Response, errors};
use crate::publish::reply;
use crate::wire::messages::Api;
use crate::wire::messages::leader_epoch::{
    EpochToCheck, OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse, TopicToCheck,
};
use crate::wire::messages::list_offsets::{LATEST, ListOffsetsRequest, ListOffsetsResponse, PartitionToList};
use crate::{ErrorCode, ErrorKind, Node, OffsetReset};

/// The partitions that need one kind of request to one leader. One such request is in flight at a time.
pub(super) struct Queue<R: Request> {
    pub(super) waiting: Cursors,
    in_flight: Option<(Pending<R>, Cursors)>,
}

impl<R: Request> Default for Queue<R> {
    fn default() -> Self {
        Self { waiting: Vec::new(), in_flight: None }
    }
}

impl<R: Request> Queue<R> {
    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.in_flight.is_none()
    }

    fn send(&mut self, leader: &Node, dispatcher: &mut Dispatcher, request: impl FnOnce(&Cursors) -> R) {
        if self.in_flight.is_some() {
            return;
        }
        let mut cursors = mem::take(&mut self.waiting);
        cursors.retain(|cursor| cursor.is_wanted());
        cursors.sort_by(|a, b| a.key().cmp(b.key()));
        if !cursors.is_empty() {
            let pending =
                dispatcher.send(request(&cursors), Destination::Broker(leader.clone()), dispatcher.never());
            self.in_flight = Some((pending, cursors));
        }
    }

    /// Once its request has ended, gives those of its partitions that are still wanted. `read` acts on a response.
    pub(super) fn finish(
        &mut self,
        dispatcher: &Dispatcher,
        read: impl FnOnce(&mut Cursors, Response<R::Response>),
    ) -> Cursors {
        let Some(outcome) = self.in_flight.as_ref().and_then(|(pending, _)| pending.take()) else {
            return Vec::new();
        };
        let mut cursors = self.in_flight.take().map(|(_, cursors)| cursors).unwrap_or_default();
        cursors.retain(|cursor| cursor.is_wanted());
        match outcome {
            Ok(response) => read(&mut cursors, response),
            // As in Java, a leader that can't be asked is trusted.
            Err(error)
                if R::API == Api::OffsetForLeaderEpoch && error.kind() == ErrorKind::UnsupportedVersion =>
            {
                cursors.iter_mut().for_each(|cursor| cursor.pass_validation())
            }
            Err(error) => cursors.iter_mut().for_each(|cursor| cursor.fail(&error, dispatcher)),
        }
        cursors
    }
}

impl Source {
    pub(super) fn locate(&mut self, node: &Node, dispatcher: &mut Dispatcher) {
        let isolation_level = dispatcher.context.config.isolation_level;
        self.listing.send(node, dispatcher, |cursors| {
            let wanted = cursors.iter().map(|cursor| {
                let wanted = PartitionToList {
                    partition: cursor.key().partition,
                    current_leader_epoch: cursor.leader_epoch,
                    timestamp: if let Start::Lookup(timestamp) = cursor.start { timestamp } else { LATEST },
                };
                (cursor.key().topic(), wanted)
            });
            ListOffsetsRequest::of(wanted, isolation_level)
        });
        // Asks a new leader where the epoch of the last record ends in its log (KIP-320).
        self.validating.send(node, dispatcher, |cursors| {
            let wanted = |cursor: &Cursor| EpochToCheck {
                partition: cursor.key().partition,
                current_leader_epoch: cursor.leader_epoch,
                leader_epoch: cursor.place().epoch,
            };
            let topics = by_topic(cursors.iter().map(Box::as_ref), wanted, |name, _, partitions| {
                TopicToCheck { name, partitions }
            });
            OffsetForLeaderEpochRequest { replica_id: -1, topics }
        });
    }
}

impl Fetcher {
    /// Through the member, so that it comes after the commits that the caller made before.
    pub(super) fn find_committed(&mut self, mut cursors: Cursors) {
        if !cursors.is_empty() {
            cursors.sort_by(|a, b| a.key().cmp(b.key()));
            let (reply, committed) = reply();
            self.mailbox.member.send(MemberCommand::FetchOffsets(
                cursors.iter().map(|it| it.key().clone()).collect(),
                reply,
            ));
            self.uncommitted.push((committed, cursors));
        }
    }

    pub(super) fn read_committed(&mut self, dispatcher: &Dispatcher) {
        for (committed, cursors) in mem::take(&mut self.uncommitted) {
            let Some(outcome) = committed.take() else {
                self.uncommitted.push((committed, cursors));
                continue;
            };
            let outcome = outcome.map(HashMap::<_, _>::from_iter);
            for mut cursor in cursors.into_iter().filter(|cursor| cursor.is_wanted()) {
                match outcome.as_ref().map(|places| {
                    places
                        .get(cursor.key())
                        .inspect(|place| cursor.feed.note_committed(place.offset))
                        .copied()
                        .or(cursor.first)
                }) {
                    Ok(Some(place)) => cursor.move_to(place, false),
                    Ok(None) => cursor.reset("no offset is committed", dispatcher),
                    Err(error) => cursor.fail(error, dispatcher),
                }
                self.changed.push(cursor);
            }
        }
    }
}

pub(super) fn on_listed(
    cursors: &mut Cursors,
    response: Response<ListOffsetsResponse>,
    dispatcher: &Dispatcher,
) {
    let listed = HashMap::<_, _>::from_iter(response.body.partitions());
    for cursor in cursors {
        match listed.get(&(cursor.key().topic(), cursor.key().partition)).map(|it| (it.error, it.offset)) {
            // The epoch is that of the record at the offset, and a place needs that of the one before.
            Some((ErrorCode::NONE, offset @ 0..)) => cursor.move_to(Place { offset, epoch: -1 }, true),
            // No record is that new.
            Some((ErrorCode::NONE, _)) if matches!(cursor.start, Start::Lookup(0..)) => {
                cursor.start = Start::Lookup(LATEST)
            }
            other => {
                let code = other.and_then(|(code, _)| code.unless_none());
                cursor.refuse(code, errors::list_offsets, &response.broker, dispatcher);
            }
        }
    }
}

pub(super) fn on_validated(
    cursors: &mut Cursors,
    response: Response<OffsetForLeaderEpochResponse>,
    dispatcher: &Dispatcher,
) {
    let topics = response.body.topics.iter();
    let ends: HashMap<_, _> = topics
        .flat_map(|topic| topic.partitions.iter().map(|it| ((&*topic.name, it.partition), it)))
        .collect();
    for cursor in cursors {
        let found = ends.get(&(cursor.key().topic(), cursor.key().partition));
        match found.map(|it| (it.error, Place { offset: it.end_offset, epoch: it.leader_epoch })) {
            Some((ErrorCode::NONE, end)) => on_epoch_end(cursor, end, dispatcher),
            Some((ErrorCode::UNSUPPORTED_VERSION, _)) => cursor.pass_validation(),
            other => {
                let code = other.map(|(code, _)| code);
                cursor.refuse(code, errors::unless_denied, &response.broker, dispatcher);
            }
        }
    }
}

fn on_epoch_end(cursor: &mut Cursor, end: Place, dispatcher: &Dispatcher) {
    let offset = cursor.place().offset;
    if end.offset >= offset {
        return cursor.pass_validation();
    }
    if end.offset < 0 {
        let why = format!("the log doesn't know the leader epoch of offset {offset}");
        return cursor.reset(&why, dispatcher);
    }
    let why = format!("the log was truncated to offset {}, below the position {offset}", end.offset);
    if dispatcher.context.config.auto_offset_reset == OffsetReset::None {
        return cursor.reset(&why, dispatcher);
    }
    tracing::warn!("{}: {why}; going on from there", cursor.key());
    cursor.move_to(end, true);
}
