//! What passes between the caller's threads and the I/O thread, apart from each partition's feed.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use super::feed::Feed;
use super::member::Topics;
use super::place::{Place, Start};
use super::stats::Counts;
use super::types::TopicPartition;
use crate::client::engine::{Commands, Context};
use crate::client::group_offsets::Membership;
use crate::publish::{Reply, Signal};
use crate::sync::Mutex;
use crate::{Error, ErrorKind, TopicId};

/// Rises each time a partition is started anew, so that what was fetched before is known as stale.
pub(super) type Token = u64;
pub(super) type Places = Vec<(TopicPartition, Place)>;

pub(super) enum FetcherCommand {
    /// It replaces any earlier reading of the partition.
    Start(Reading),
    /// Its feed wants records again.
    Resume(TopicPartition),
    Stop(TopicPartition),
    /// Nothing is fetched after it.
    Close,
}

pub(super) struct Reading {
    pub(super) feed: Arc<Feed>,
    pub(super) token: Token,
    pub(super) start: Start,
    /// Where to start if no offset is committed, in place of `auto.offset.reset`.
    pub(super) first: Option<Place>,
    pub(super) topic_id: Option<TopicId>,
    pub(super) delay: Duration,
}

pub(super) struct Commit {
    /// In order.
    pub(super) places: Vec<(Arc<Feed>, Place)>,
    pub(super) deadline: Instant,
    /// `None` if nobody waits for it.
    pub(super) reply: Option<Reply<()>>,
}

pub(super) enum MemberCommand {
    /// With the partitions that the caller keeps meanwhile. With no topics, it leaves the group.
    Subscribe(Option<Topics>, Vec<TopicPartition>),
    /// The caller has given up partitions, as it was told.
    Revoked,
    Commit(Commit),
    /// From the fetcher: the group's offsets, where it has any.
    FetchOffsets(Vec<TopicPartition>, Reply<Places>),
    Close(Instant, Reply<()>),
}

/// From the member. The caller takes these before any further record.
pub(super) enum GroupEvent {
    /// With how many subscriptions the member had been given by then.
    Changed(Change, u64),
    CommitDue,
    Failed(Error),
}

pub(super) enum Change {
    Membership(Membership),
    /// These come on top of what the caller has.
    Assigned(Vec<TopicPartition>),
    Revoke(Vec<TopicPartition>),
}

#[derive(Default)]
struct Queues {
    of_group: VecDeque<GroupEvent>,
    /// The feeds that may have something for the consumer's own reader, in their turns.
    scheduled: VecDeque<Arc<Feed>>,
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
    /// If the I/O thread has ended, the next poll says so.
    pub(super) fetcher: Commands<FetcherCommand>,
    pub(super) member: Commands<MemberCommand>,
    pub(super) counts: Mutex<Counts>,
    pub(super) context: Arc<Context>,
}

impl Mailbox {
    pub(super) fn new(
        context: Arc<Context>,
        fetcher: Commands<FetcherCommand>,
        member: Commands<MemberCommand>,
    ) -> Self {
        Self {
            queues: Mutex::default(),
            has_group_events: AtomicBool::new(false),
            polls: AtomicU64::new(0),
            signal: Signal::new(),
            fetcher,
            member,
            counts: Mutex::default(),
            context,
        }
    }

    pub(super) fn tell(&self, event: GroupEvent) {
        let mut queues = self.queues.lock();
        // A caller that isn't polling must not pile these up.
        let repeats = |queued: &GroupEvent| std::mem::discriminant(queued) == std::mem::discriminant(&event);
        if matches!(event, GroupEvent::Changed(..)) || !queues.of_group.iter().any(repeats) {
            queues.of_group.push_back(event);
        }
        self.has_group_events.store(true, Ordering::Relaxed);
        drop(queues);
        self.signal.notify();
    }

    pub(super) fn set_lost(&self, is_lost: bool) {
        self.queues.lock().is_lost = is_lost;
    }

    /// Whether the caller's partitions may be another member's by now.
    pub(super) fn is_lost(&self) -> bool {
        self.queues.lock().is_lost
    }

    /// Each feed refers to the mailbox, so none stays in it from now on.
    pub(super) fn end(&self) {
        let mut queues = self.queues.lock();
        queues.has_ended = true;
        queues.scheduled.clear();
        drop(queues);
        self.signal.notify();
    }

    pub(super) fn ensure_running(&self) -> Result<(), Error> {
        if self.queues.lock().has_ended { Err(closed()) } else { Ok(()) }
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

    pub(super) fn schedule(&self, feed: Arc<Feed>) {
        let mut queues = self.queues.lock();
        if !queues.has_ended {
            queues.scheduled.push_back(feed);
        }
    }

    pub(super) fn schedule_first(&self, feed: Arc<Feed>) {
        let mut queues = self.queues.lock();
        if !queues.has_ended {
            queues.scheduled.push_front(feed);
        }
    }

    pub(super) fn next_scheduled(&self) -> Option<Arc<Feed>> {
        self.queues.lock().scheduled.pop_front()
    }
}

pub(super) fn closed() -> Error {
    Error::new(ErrorKind::Closed, "the consumer is closed")
}
