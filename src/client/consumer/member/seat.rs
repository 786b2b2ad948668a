//! What both protocols share: what the member subscribes to and owns, and its dealings with the caller.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::topics::{Subscribed, Topics};
use crate::client::consumer::ConsumerHandle;
use crate::client::consumer::mailbox::{Change, GroupEvent, Mailbox};
use crate::client::consumer::types::TopicPartition;
use crate::client::engine::{Destination, Dispatcher, Pending, Request};
use crate::client::group_offsets::Membership;
use crate::time::after;
use crate::{Config, Error, ErrorCode};

/// The pause after a refusal that only someone else can cure.
pub(super) const REFUSAL_BACKOFF: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Departure {
    /// A static member keeps its place until its session ends.
    ForNow,
    ForGood,
}

pub(super) struct Seat {
    pub(super) mailbox: Arc<Mailbox>,
    handle: ConsumerHandle,
    pub(super) group: String,
    pub(super) subscribed: Option<Subscribed>,
    pub(super) subscriptions: u64,
    /// With a negative generation, the group doesn't count it as a member.
    pub(super) membership: Membership,
    /// Rises each time that the group has confirmed the membership anew. `None` in between.
    pub(super) standing: Option<u64>,
    confirmations: u64,
    /// What the caller has, or has been told to take. It isn't in here once it has been told to give it up.
    pub(super) owned: BTreeSet<TopicPartition>,
    /// How many of those orders the caller has yet to carry out.
    revocations: usize,
    /// When the last request was sent by which the coordinator showed that it has this member.
    pub(super) last_confirmed: Instant,
    /// The caller's count of polls, and when that was seen to change.
    last_poll: (u64, Instant),
    /// Whether its request to leave has ended.
    leaving: Option<Box<dyn Fn() -> bool>>,
    /// Why it won't join again, and when to repeat that.
    fatal: Option<(Error, Instant)>,
}

impl Seat {
    pub(super) fn new(handle: ConsumerHandle, now: Instant) -> Self {
        Self {
            group: handle.config().group_id.clone().unwrap_or_default(),
            mailbox: handle.0.mailbox.clone(),
            handle,
            subscribed: None,
            subscriptions: 0,
            membership: Membership::OUTSIDER,
            standing: None,
            confirmations: 0,
            owned: BTreeSet::new(),
            revocations: 0,
            last_confirmed: now,
            last_poll: (0, now),
            leaving: None,
            fatal: None,
        }
    }

    pub(super) fn config(&self) -> &Config {
        &self.mailbox.context.config
    }

    pub(super) fn instance(&self) -> Option<String> {
        self.config().group_instance_id.clone()
    }

    pub(super) fn rack(&self) -> Option<String> {
        Some(self.config().client_rack.clone()).filter(|rack| !rack.is_empty())
    }

    pub(super) fn is_member(&self) -> bool {
        self.membership.generation >= 0
    }

    pub(super) fn is_revoking(&self) -> bool {
        self.revocations > 0
    }

    pub(super) fn send<R: Request>(
        &self,
        request: R,
        deadline: Instant,
        dispatcher: &mut Dispatcher,
    ) -> Pending<R> {
        dispatcher.send(request, Destination::GroupCoordinator(self.group.clone()), deadline)
    }

    pub(super) fn refusal(&self, what: &str, code: ErrorCode) -> Error {
        Error::from_broker(code, format!("{what} for group {:?}: {code}", self.group))
    }

    pub(super) fn report(&self, error: Error) {
        self.mailbox.tell(GroupEvent::Failed(error));
    }

    fn tell(&self, change: Change) {
        self.mailbox.tell(GroupEvent::Changed(change, self.subscriptions));
    }

    /// The caller passes over whatever it was told before, so its partitions are those that it says it has `kept`.
    pub(super) fn subscribe(&mut self, topics: Option<Topics>, kept: Vec<TopicPartition>, now: Instant) {
        self.subscriptions += 1;
        self.subscribed = topics.map(|topics| Subscribed::new(topics, &self.mailbox.context.metadata, now));
        self.owned = BTreeSet::from_iter(kept);
        self.revocations = 0;
        self.fatal = None;
        if self.mailbox.is_lost() {
            self.revoke_all();
        } else if self.is_member() {
            self.tell(Change::Membership(self.membership.clone()));
        }
    }

    /// The group has taken it in, or moved it to another generation. It must have given up whatever it had lost.
    pub(super) fn confirm(&mut self, generation: i32, member: &str, now: Instant) {
        if self.standing.is_none() && self.owned.is_empty() {
            self.last_poll = (self.mailbox.polls(), now);
        }
        let membership = Membership { generation, member: member.to_owned(), instance: self.instance() };
        if self.standing.is_none() || self.membership != membership {
            self.mailbox.set_lost(false);
            self.tell(Change::Membership(membership.clone()));
        }
        self.membership = membership;
        self.confirmations += 1;
        self.standing = Some(self.confirmations);
    }

    /// Tells the caller to give up all that isn't `assigned`, and says whether there is any.
    pub(super) fn revoke_except(&mut self, assigned: &BTreeSet<TopicPartition>) -> bool {
        let revoked = Vec::from_iter(self.owned.difference(assigned).cloned());
        if revoked.is_empty() {
            return false;
        }
        self.owned.retain(|key| assigned.contains(key));
        self.revocations += 1;
        self.tell(Change::Revoke(revoked));
        true
    }

    pub(super) fn revoke_all(&mut self) {
        self.revoke_except(&BTreeSet::new());
    }

    /// Also an empty one is told of, so that the caller knows that it has joined.
    pub(super) fn assign(&mut self, assigned: &BTreeSet<TopicPartition>) {
        let added = Vec::from_iter(assigned.difference(&self.owned).cloned());
        tracing::info!(
            group = self.group,
            generation = self.membership.generation,
            partitions = assigned.len(),
            "assigned"
        );
        self.owned.extend(added.iter().cloned());
        self.mailbox.counts.lock().rebalances += 1;
        self.tell(Change::Assigned(added));
    }

    pub(super) fn on_revoked(&mut self) {
        self.revocations = self.revocations.saturating_sub(1);
    }

    /// It is no member any more, and its partitions may be others' already.
    pub(super) fn lose(&mut self) {
        if self.is_member() && (!self.owned.is_empty() || self.is_revoking()) {
            self.mailbox.counts.lock().losses += 1;
        }
        self.membership.generation = -1;
        self.standing = None;
        self.mailbox.set_lost(true);
        self.handle.halt();
        self.revoke_all();
    }

    /// It stays outside until the caller subscribes again.
    pub(super) fn end(&mut self, error: Error) {
        self.lose();
        self.fatal = Some((error, self.last_confirmed));
    }

    /// If leaving fails, the session expires.
    pub(super) fn leave<R: Request>(
        &mut self,
        request: Option<R>,
        deadline: Instant,
        dispatcher: &mut Dispatcher,
    ) {
        self.membership = Membership::OUTSIDER;
        self.standing = None;
        if let Some(request) = request.filter(|_| self.fatal.is_none()) {
            let pending = self.send(request, deadline, dispatcher);
            self.leaving = Some(Box::new(move || pending.take().is_some()));
        }
    }

    pub(super) fn is_leaving(&mut self) -> bool {
        self.leaving.take_if(|has_ended| has_ended());
        self.leaving.is_some()
    }

    /// Keeps the topics up to date, and says whether it is to be in the group now.
    pub(super) fn tend(&mut self, dispatcher: &mut Dispatcher) -> bool {
        if let Some((error, repeat_at)) = &mut self.fatal {
            if dispatcher.is_due(*repeat_at) {
                self.mailbox.tell(GroupEvent::Failed(error.clone()));
                *repeat_at = dispatcher.now() + REFUSAL_BACKOFF;
                dispatcher.wake_by(*repeat_at);
            }
            return false;
        }
        if let Some(Err(error)) = self.subscribed.as_mut().map(|subscribed| subscribed.turn(dispatcher)) {
            self.report(error);
        }
        self.subscribed.is_some() && !self.is_leaving()
    }

    /// Whether it has been a member for `session` without a word from the coordinator.
    pub(super) fn has_session_ended(&self, session: Duration, dispatcher: &mut Dispatcher) -> bool {
        let has_ended = self.is_member() && dispatcher.is_due(after(self.last_confirmed, session));
        if has_ended {
            tracing::warn!(group = self.group, "no heartbeat was answered within session.timeout.ms");
        }
        has_ended
    }

    /// For each heartbeat. False once the caller has been away for too long.
    pub(super) fn check_caller(&mut self, dispatcher: &mut Dispatcher) -> bool {
        let now = dispatcher.now();
        let polls = self.mailbox.polls();
        if polls != self.last_poll.0 {
            self.last_poll = (polls, now);
        }
        // A caller that is waiting for records checks in when it is woken.
        self.mailbox.signal.notify();
        if let Some(Err(error)) = self.subscribed.as_mut().map(|subscribed| subscribed.check(dispatcher)) {
            self.report(error);
        }
        let is_away =
            self.standing.is_some() && now.duration_since(self.last_poll.1) > self.config().max_poll_interval;
        if is_away {
            tracing::warn!(group = self.group, "leaving the group: no poll came within max.poll.interval.ms");
            self.lose();
            // Even with no partitions, it stays out until the caller is back.
            self.revocations += 1;
            self.tell(Change::Revoke(Vec::new()));
        }
        !is_away
    }
}
