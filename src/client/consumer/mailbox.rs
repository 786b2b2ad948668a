//! What passes between the caller's thread and the I/O thread.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::place::{Place, Start};
use super::prefetch::Held;
use super::types::TopicPartition;
use crate::client::group_offsets::Membership;
use crate::publish::{Reply, Signal};
use crate::sync::Mutex;
use crate::wire::messages::fetch::AbortedTransaction;
use crate::{Error, ErrorKind, TopicId};

/// Rises each time the caller starts a partition anew, so that what was fetched before is known as stale.
pub(super) type Token = u64;
pub(super) type Places = Vec<(TopicPartition, Place)>;

pub(super) enum FetcherCommand {
    /// It replaces any earlier reading of the partition.
    Start(Reading),
    Stop(TopicPartition),
}

pub(super) struct Reading {
    pub(super) key: TopicPartition,
    pub(super) token: Token,
    pub(super) start: Start,
    /// Where to start if no offset is committed, in place of `auto.offset.reset`.
    pub(super) first: Option<Place>,
    pub(super) topic_id: Option<TopicId>,
    pub(super) delay: Duration,
    pub(super) is_paused: bool,
}

pub(super) enum MemberCommand {
    /// With no topics, it leaves the group.
    Subscribe(Vec<String>),
    /// The caller has given up its partitions, as it was told.
    Revoked,
    Commit(Places, Instant, Option<Reply<()>>),
    /// From the fetcher: the group's offsets, where it has any.
    FetchOffsets(Vec<TopicPartition>, Reply<Places>),
    Close(Instant, Reply<()>),
}

/// From the member. The caller takes these before any further record.
pub(super) enum GroupEvent {
    /// With how many subscriptions the member had been given by then.
    Assigned(Vec<TopicPartition>, Membership, u64),
    Revoke(u64),
    CommitDue,
    Failed(Error),
}

/// From the fetcher, about one partition, in order.
pub(super) enum PartitionEvent {
    /// Where reading starts, or goes on after a reset or a truncation.
    Moved(Place),
    Fetched {
        bytes: Bytes,
        aborted: Vec<AbortedTransaction>,
        end: i64,
        topic_id: Option<TopicId>,
        held: Arc<Held>,
    },
    Failed(Error),
}

#[derive(Default)]
struct Queues {
    of_group: VecDeque<GroupEvent>,
    of_partitions: VecDeque<(TopicPartition, Token, PartitionEvent)>,
    has_ended: bool,
    /// No part of `Revoke`, since partitions can be lost while that waits for the caller.
    is_lost: bool,
}

pub(super) struct Mailbox {
    queues: Mutex<Queues>,
    /// Relaxed throughout: it only says that taking the lock is worthwhile.
    has_group_events: AtomicBool,
    /// Counts the caller's polls, so that the member can tell that it is alive. Relaxed: it guards no data.
    polls: AtomicU64,
    pub(super) signal: Signal,
}

impl Mailbox {
    pub(super) fn new() -> Self {
        Self {
            queues: Mutex::default(),
            has_group_events: AtomicBool::new(false),
            polls: AtomicU64::new(0),
            signal: Signal::new(),
        }
    }

    pub(super) fn tell(&self, event: GroupEvent) {
        let mut queues = self.queues.lock();
        // A caller that isn't polling must not pile these up.
        let repeats = |queued: &GroupEvent| std::mem::discriminant(queued) == std::mem::discriminant(&event);
        if !(matches!(event, GroupEvent::CommitDue | GroupEvent::Failed(_))
            && queues.of_group.iter().any(repeats))
        {
            queues.of_group.push_back(event);
        }
        self.has_group_events.store(true, Ordering::Relaxed);
        drop(queues);
        self.signal.notify();
    }

    /// Call `signal.notify` after it.
    pub(super) fn post(&self, key: &TopicPartition, token: Token, event: PartitionEvent) {
        let mut queues = self.queues.lock();
        let is_same_failure = |(queued, its_token, earlier): &(TopicPartition, Token, PartitionEvent)| {
            queued == key && *its_token == token && matches!(earlier, PartitionEvent::Failed(_))
        };
        if !(matches!(event, PartitionEvent::Failed(_)) && queues.of_partitions.iter().any(is_same_failure)) {
            queues.of_partitions.push_back((key.clone(), token, event));
        }
    }

    pub(super) fn set_lost(&self, is_lost: bool) {
        self.queues.lock().is_lost = is_lost;
    }

    /// Whether the group's last assignment may be another member's by now.
    pub(super) fn is_lost(&self) -> bool {
        self.queues.lock().is_lost
    }

    pub(super) fn end(&self) {
        self.queues.lock().has_ended = true;
        self.signal.notify();
    }

    /// Counts a poll, and says whether the member has something for it. Only the caller's thread may call it.
    #[inline(always)]
    pub(super) fn check_in(&self) -> bool {
        self.polls.store(self.polls.load(Ordering::Relaxed) + 1, Ordering::Relaxed);
        self.has_group_events.load(Ordering::Relaxed)
    }

    pub(super) fn polls(&self) -> u64 {
        self.polls.load(Ordering::Relaxed)
    }

    pub(super) fn take_group_event(&self) -> Option<GroupEvent> {
        let mut queues = self.queues.lock();
        self.has_group_events.store(queues.of_group.len() > 1, Ordering::Relaxed);
        queues.of_group.pop_front()
    }

    /// An error once the I/O thread has ended and nothing is left.
    pub(super) fn take_partition_event(
        &self,
    ) -> Result<Option<(TopicPartition, Token, PartitionEvent)>, Error> {
        let mut queues = self.queues.lock();
        let next = queues.of_partitions.pop_front();
        if next.is_none() && queues.has_ended { Err(closed()) } else { Ok(next) }
    }

    /// Shows `take` all of them in order, and removes those for which it gives true. An error once the I/O thread has ended.
    pub(super) fn take_partition_events_if(
        &self,
        mut take: impl FnMut(&TopicPartition, Token, &PartitionEvent) -> bool,
    ) -> Result<(), Error> {
        let mut queues = self.queues.lock();
        queues.of_partitions.retain(|(key, token, event)| !take(key, *token, event));
        if queues.has_ended { Err(closed()) } else { Ok(()) }
    }

    /// Frees what was fetched for these partitions.
    pub(super) fn discard(&self, is_stale: impl Fn(&TopicPartition) -> bool) {
        self.queues.lock().of_partitions.retain(|(key, ..)| !is_stale(key));
    }
}

pub(super) fn closed() -> Error {
    Error::new(ErrorKind::Closed, "the consumer is closed")
}
