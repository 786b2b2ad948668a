//! Taking partitions up and giving them up, on the caller's thread.

use super::feed::Feed;
use super::mailbox::{Change, GroupEvent, MemberCommand};
use super::member::Topics;
use super::{Consumer, Rebalance, TopicPartition};
use crate::Error;
use crate::client::group_offsets::Membership;
use crate::sync::Mutex;

pub(super) enum Unsettled {
    Assigned,
    /// Their feeds are stopped. The keys are in order.
    Revoked(Vec<TopicPartition>),
}

/// Rebalances.
impl Consumer {
    /// Calls `callback` from within `poll`, `subscribe`, `assign` or `close` whenever the group's
    /// assignment changes. It may seek, pause and commit. It replaces any earlier callback.
    /// A commit in it blocks, so async code should take rebalances from [`poll_event_async`](Self::poll_event_async).
    /// Its panic passes through that call, and leaves the consumer fit only to be dropped.
    pub fn on_rebalance(&mut self, callback: impl FnMut(&mut Self, &Rebalance) + Send + 'static) {
        self.on_rebalance = Some(Mutex::new(Box::new(callback)));
    }

    /// The reader must hold no chunk, so that the next poll looks at more than the open batch.
    fn tell(&mut self, rebalance: &Rebalance) {
        if let Some(callback) = self.on_rebalance.take() {
            self.is_in_callback = true;
            callback.lock()(self, rebalance);
            self.is_in_callback = false;
            self.on_rebalance.get_or_insert(callback);
        }
    }

    /// The caller is back for more, so it is done with all that it has been given. A rebalance is then [settled](Self::settle).
    pub(super) fn on_group_event(&mut self, event: GroupEvent) -> Result<Option<Rebalance>, Error> {
        match event {
            GroupEvent::Changed(change, subscriptions) if subscriptions == self.subscriptions => {
                return Ok(self.on_change(change));
            }
            GroupEvent::Changed(..) => {}
            GroupEvent::CommitDue => self.auto_commit(),
            GroupEvent::Failed(error) => return Err(error),
        }
        Ok(None)
    }

    fn on_change(&mut self, change: Change) -> Option<Rebalance> {
        match change {
            Change::Membership(membership) => {
                self.membership = membership;
                None
            }
            // Their revocation is queued behind.
            Change::Assigned(_) if self.mailbox.is_lost() => None,
            Change::Assigned(partitions) => {
                self.reader.put_down();
                self.take_up(&partitions);
                self.unsettled = Some(Unsettled::Assigned);
                let rebalance = Rebalance::Assigned { partitions };
                self.tell(&rebalance);
                Some(rebalance)
            }
            Change::Revoke(keys) => {
                let rebalance = self.announce_revocation(|key| keys.binary_search(key).is_ok());
                let stopped = self.feeds.values().filter(|feed| feed.is_stopped());
                self.unsettled = Some(Unsettled::Revoked(stopped.map(|feed| feed.key.clone()).collect()));
                rebalance
            }
        }
    }

    /// Carries out the rebalance that the caller was last told of.
    pub(super) fn settle(&mut self) {
        self.start_new_feeds();
        if let Some(Unsettled::Revoked(keys)) = self.unsettled.take() {
            self.give_up(|key| keys.binary_search(key).is_ok());
            self.mailbox.member.send(MemberCommand::Revoked);
        }
    }

    /// Also for a commit, which waits to learn where seeks lead.
    pub(super) fn start_new_feeds(&mut self) {
        if self.unsettled.take_if(|unsettled| matches!(unsettled, Unsettled::Assigned)).is_some() {
            self.feeds.values().for_each(|feed| feed.start());
        }
    }

    /// They start once the rebalance is settled.
    pub(super) fn take_up(&mut self, keys: &[TopicPartition]) {
        let mut shared = self.handle.0.feeds.lock();
        for key in keys {
            let feed = self
                .feeds
                .entry(key.clone())
                .or_insert_with(|| Feed::new(key.clone(), self.is_subscribed, self.mailbox.clone()));
            if let Some(shared) = &mut *shared {
                shared.insert(key.clone(), feed.clone());
            }
        }
    }

    /// Stops these partitions, or all if they are lost, and tells the callback of those that it hasn't been told of.
    pub(super) fn announce_revocation(
        &mut self,
        goes: impl Fn(&TopicPartition) -> bool,
    ) -> Option<Rebalance> {
        let is_lost = self.is_subscribed && self.mailbox.is_lost();
        let told = if let Some(Unsettled::Revoked(keys)) = &self.unsettled { &keys[..] } else { &[] };
        let mut partitions = Vec::new();
        for (key, feed) in &self.feeds {
            if (is_lost || goes(key)) && told.binary_search(key).is_err() {
                feed.stop();
                partitions.push(key.clone());
            }
        }
        self.reader.put_down();
        if !self.is_subscribed || partitions.is_empty() {
            return None;
        }
        let rebalance =
            if is_lost { Rebalance::Lost { partitions } } else { Rebalance::Revoked { partitions } };
        self.tell(&rebalance);
        Some(rebalance)
    }

    /// Commits on the way, unless the partitions are lost.
    pub(super) fn give_up(&mut self, goes: impl Fn(&TopicPartition) -> bool) {
        if !(self.is_subscribed && self.mailbox.is_lost()) {
            self.auto_commit();
        }
        self.drop_partitions(goes);
    }

    pub(super) fn drop_partitions(&mut self, goes: impl Fn(&TopicPartition) -> bool) {
        let mut shared = self.handle.0.feeds.lock();
        for (key, feed) in self.feeds.iter().filter(|(key, _)| goes(key)) {
            feed.stop();
            let run = feed.run();
            run.end();
            self.has_dropped_progress |= feed.with_progress(|progress| progress.is_uncovered(run.position()));
            if let Some(shared) = &mut *shared {
                shared.remove(key);
            }
        }
        drop(shared);
        self.feeds.retain(|key, _| !goes(key));
        self.reader.put_down();
    }

    pub(super) fn resubscribe(&mut self, topics: Option<Topics>) {
        self.settle();
        let may_keep = self.is_incremental && self.is_subscribed;
        let stays =
            |key: &TopicPartition| may_keep && topics.as_ref().is_some_and(|it| it.includes(key.topic()));
        let is_lost = matches!(self.announce_revocation(|key| !stays(key)), Some(Rebalance::Lost { .. }));
        self.give_up(|key| is_lost || !stays(key));
        if self.feeds.is_empty() {
            self.membership = Membership::OUTSIDER;
        }
        self.subscriptions += 1;
        self.is_subscribed = topics.is_some();
        self.mailbox.member.send(MemberCommand::Subscribe(topics, self.feeds.keys().cloned().collect()));
    }
}
