//! What passes between the caller's thread and the I/O thread.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Instant;

use bytes::Bytes;

use super::place::{Place, Start};
use super::prefetch::Held;
use super::types::TopicPartition;
use crate::publish::{Reply, Signal};
use crate::sync::Mutex;
use crate::wire::messages::fetch::AbortedTransaction;
use crate::{Error, ErrorKind, TopicId};

/// Rises each time the caller starts a partition anew, so that what was fetched before is known as stale.
pub(super) type Token = u64;
pub(super) type Places = Vec<(TopicPartition, Place)>;

/// To the fetcher.
pub(super) enum Order {
    Start {
        key: TopicPartition,
        token: Token,
        start: Start,
        topic_id: Option<TopicId>,
        not_before: Instant,
        /// Then its offset is looked up, and nothing is fetched.
        is_paused: bool,
    },
    Stop(TopicPartition),
}

/// To the member.
pub(super) enum Errand {
    /// With no topics, it leaves the group.
    Subscribe(Vec<String>),
    /// The caller has given up its partitions, as it was told.
    Revoked,
    Commit(Places, Instant, Option<Reply<()>>),
    /// From the fetcher: the group's offsets, where it has any.
    FetchOffsets(Vec<TopicPartition>, tokio::sync::oneshot::Sender<Result<Places, Error>>),
    Close(Instant, Option<Reply<()>>),
}

/// From the member. The caller takes these before any further record.
pub(super) enum Call {
    /// With how many subscriptions the member had been given by then.
    Assigned(Vec<TopicPartition>, u64),
    Revoke(u64),
    CommitDue,
    Failed(Error),
}

/// From the fetcher, about one partition, in order.
pub(super) enum News {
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
    calls: VecDeque<Call>,
    news: VecDeque<(TopicPartition, Token, News)>,
    has_ended: bool,
    /// No part of `Revoke`, since partitions can be lost while that waits for the caller.
    is_lost: bool,
}

pub(super) struct Mailbox {
    queues: Mutex<Queues>,
    /// Relaxed throughout: it only says that taking the lock is worthwhile.
    has_calls: AtomicBool,
    /// Counts the caller's polls, so that the member can tell that it is alive. Relaxed: it guards no data.
    polls: AtomicU64,
    pub(super) signal: Signal,
}

impl Mailbox {
    pub(super) fn new() -> Self {
        Self {
            queues: Mutex::default(),
            has_calls: AtomicBool::new(false),
            polls: AtomicU64::new(0),
            signal: Signal::new(),
        }
    }

    pub(super) fn call(&self, call: Call) {
        let mut queues = self.queues.lock();
        // A caller that isn't polling must not pile these up.
        let repeats = |queued: &Call| std::mem::discriminant(queued) == std::mem::discriminant(&call);
        if !(matches!(call, Call::CommitDue | Call::Failed(_)) && queues.calls.iter().any(repeats)) {
            queues.calls.push_back(call);
        }
        self.has_calls.store(true, Ordering::Relaxed);
        drop(queues);
        self.signal.notify();
    }

    /// Call `signal.notify` after it.
    pub(super) fn post(&self, key: &TopicPartition, token: Token, news: News) {
        let mut queues = self.queues.lock();
        let is_same_failure = |(queued, its_token, earlier): &(TopicPartition, Token, News)| {
            queued == key && *its_token == token && matches!(earlier, News::Failed(_))
        };
        if !(matches!(news, News::Failed(_)) && queues.news.iter().any(is_same_failure)) {
            queues.news.push_back((key.clone(), token, news));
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
        self.has_calls.load(Ordering::Relaxed)
    }

    pub(super) fn polls(&self) -> u64 {
        self.polls.load(Ordering::Relaxed)
    }

    pub(super) fn take_call(&self) -> Option<Call> {
        let mut queues = self.queues.lock();
        self.has_calls.store(queues.calls.len() > 1, Ordering::Relaxed);
        queues.calls.pop_front()
    }

    /// An error once the I/O thread has ended and nothing is left.
    pub(super) fn take_news(&self) -> Result<Option<(TopicPartition, Token, News)>, Error> {
        let mut queues = self.queues.lock();
        let next = queues.news.pop_front();
        if next.is_none() && queues.has_ended { Err(closed()) } else { Ok(next) }
    }

    /// Shows `take` all news in order, and removes those for which it gives true. An error once the I/O thread has ended.
    pub(super) fn take_news_if(
        &self,
        mut take: impl FnMut(&TopicPartition, Token, &News) -> bool,
    ) -> Result<(), Error> {
        let mut queues = self.queues.lock();
        queues.news.retain(|(key, token, news)| !take(key, *token, news));
        if queues.has_ended { Err(closed()) } else { Ok(()) }
    }

    /// Frees what was fetched for these partitions.
    pub(super) fn discard(&self, is_stale: impl Fn(&TopicPartition) -> bool) {
        self.queues.lock().news.retain(|(key, ..)| !is_stale(key));
    }
}

pub(super) fn closed() -> Error {
    Error::new(ErrorKind::Closed, "the consumer is closed")
}
