//! The consumer's life in its group. It is one task, so its requests to the coordinator keep their order.

pub(super) mod assignor;
mod coordinator;
mod joining;
mod offsets;

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{sleep, sleep_until};

use super::mailbox::{Call, Errand, Mailbox};
use crate::client::engine::{Context, MissingTopics};
use crate::time::{FAR_FUTURE, after};
use crate::wire::messages::membership::{HeartbeatRequest, LeaveGroupRequest};
use crate::{Config, Error, ErrorCode, ErrorKind, TopicHandle};
use assignor::Assignor;
use coordinator::Coordinator;
use joining::{Basis, partition_count};

/// The pause after a refusal that only someone else can cure.
const REFUSAL_BACKOFF: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Outside,
    Joining,
    Stable,
    /// It waits for the caller to give up its partitions, so that no two members read one at once.
    Revoking,
}

struct Member<'a> {
    context: &'a Arc<Context>,
    mailbox: &'a Mailbox,
    coordinator: Coordinator,
    assignors: Vec<Assignor>,
    group: String,
    topics: Vec<TopicHandle>,
    subscriptions: u64,
    phase: Phase,
    /// Empty, and -1, while the group doesn't know it.
    id: String,
    generation: i32,
    basis: Basis,
    last_confirmed: Instant,
    next_beat: Instant,
    missing: MissingTopics,
    /// The caller's count of polls, and when that was seen to change.
    last_poll: (u64, Instant),
}

/// Returns once the consumer is closed.
pub(super) async fn run(
    context: &Arc<Context>,
    mailbox: &Mailbox,
    mut errands: UnboundedReceiver<Errand>,
    assignors: Vec<Assignor>,
) {
    let config = &*context.config;
    let now = Instant::now();
    let group = config.group_id.clone().unwrap_or_default();
    let mut member = Member {
        context,
        mailbox,
        coordinator: Coordinator::new(context.clone(), group.clone()),
        assignors,
        group,
        topics: Vec::new(),
        subscriptions: 0,
        phase: Phase::Outside,
        id: String::new(),
        generation: -1,
        basis: Vec::new(),
        last_confirmed: now,
        next_beat: after(now, heartbeat_interval(config)),
        missing: MissingTopics::default(),
        last_poll: (0, now),
    };
    let commit_every = if config.enable_auto_commit && config.group_id.is_some() {
        config.auto_commit_interval.max(Duration::from_millis(1))
    } else {
        FAR_FUTURE
    };
    let mut next_commit = after(now, commit_every);
    let mut updates = context.metadata.subscribe();
    loop {
        let errand = if member.phase == Phase::Joining {
            member.join(&mut errands).await
        } else {
            tokio::select! {
                // Heartbeats come first, so that no stream of commits can starve them.
                biased;
                () = sleep_until(member.next_beat.into()), if member.phase != Phase::Outside => {
                    member.beat().await;
                    None
                }
                errand = errands.recv() => errand.or(Some(Errand::Close(Instant::now(), None))),
                () = sleep_until(next_commit.into()) => {
                    mailbox.call(Call::CommitDue);
                    next_commit = after(Instant::now(), commit_every);
                    None
                }
                Ok(_) = updates.next_update_async(Duration::MAX) => member.on_metadata(),
            }
        };
        if let Some(errand) = errand
            && !member.carry_out(errand).await
        {
            return;
        }
    }
}

fn heartbeat_interval(config: &Config) -> Duration {
    let at_most = config.session_timeout.min(config.max_poll_interval) / 3;
    config.heartbeat_interval.min(at_most).max(Duration::from_millis(1))
}

impl Member<'_> {
    fn config(&self) -> &Config {
        &self.context.config
    }

    /// Rebalances, unless an errand comes that makes that pointless, which it gives.
    async fn join(&mut self, errands: &mut UnboundedReceiver<Errand>) -> Option<Errand> {
        let interruption = async {
            loop {
                // The caller has no partitions now, so any others are left over from the last assignment.
                match errands.recv().await? {
                    errand @ (Errand::Subscribe(_) | Errand::Close(..)) => return Some(errand),
                    Errand::Commit(_, _, reply) => reply.into_iter().for_each(|reply| reply.give(Ok(()))),
                    Errand::Revoked | Errand::FetchOffsets(..) => {}
                }
            }
        };
        let attempt = async {
            match self.rebalance().await {
                Ok(None) => {}
                Ok(Some(keys)) => {
                    tracing::info!(
                        group = self.group,
                        generation = self.generation,
                        partitions = keys.len(),
                        "joined"
                    );
                    (self.phase, self.last_confirmed, self.last_poll) =
                        (Phase::Stable, Instant::now(), (self.mailbox.polls(), Instant::now()));
                    self.mailbox.set_lost(false);
                    self.mailbox.call(Call::Assigned(keys, self.subscriptions));
                }
                Err(error) => {
                    self.mailbox.call(Call::Failed(error));
                    sleep(REFUSAL_BACKOFF).await;
                }
            }
        };
        tokio::select! {
            () = attempt => None,
            errand = interruption => errand.or(Some(Errand::Close(Instant::now(), None))),
        }
    }

    /// False once the consumer is closed.
    async fn carry_out(&mut self, errand: Errand) -> bool {
        let usual_deadline = after(Instant::now(), self.config().request_timeout);
        match errand {
            Errand::Subscribe(names) => {
                self.subscriptions += 1;
                self.topics =
                    names.iter().filter_map(|name| self.context.metadata.track(name).ok()).collect();
                if names.is_empty() {
                    self.leave(usual_deadline).await;
                }
                self.phase = if names.is_empty() { Phase::Outside } else { Phase::Joining };
            }
            Errand::Revoked if self.phase == Phase::Revoking => self.phase = Phase::Joining,
            Errand::Revoked => {}
            Errand::Commit(places, deadline, reply) => match (self.commit(&places, deadline).await, reply) {
                (outcome, Some(reply)) => reply.give(outcome),
                (Err(error), None) if error.code() == Some(ErrorCode::GROUP_AUTHORIZATION_FAILED) => {
                    self.mailbox.call(Call::Failed(error))
                }
                (Err(error), None) => tracing::warn!("an automatic commit failed: {error}"),
                (Ok(()), None) => {}
            },
            // If the fetcher has stopped waiting, it needs no answer.
            Errand::FetchOffsets(keys, reply) => {
                // An open transaction can hold offsets back for long. The fetcher asks again, after the other errands.
                let deadline = after(Instant::now(), self.config().session_timeout / 3).min(usual_deadline);
                let offsets = self.fetch_offsets(keys, deadline).await;
                // Without a reply it asks again, unless the caller has given the partitions up by then.
                if !offsets.as_ref().is_err_and(|error| error.code() == Some(ErrorCode::ILLEGAL_GENERATION)) {
                    drop(reply.send(offsets));
                }
            }
            Errand::Close(deadline, reply) => {
                self.leave(deadline).await;
                reply.into_iter().for_each(|reply| reply.give(Ok(())));
                return false;
            }
        }
        true
    }

    /// No request may keep a member from noticing that its session has run out.
    fn within_session(&self, deadline: Instant) -> Instant {
        if self.generation < 0 {
            deadline
        } else {
            deadline.min(after(self.last_confirmed, self.config().session_timeout))
        }
    }

    async fn leave(&mut self, deadline: Instant) {
        let request = LeaveGroupRequest { group: self.group.clone(), member: std::mem::take(&mut self.id) };
        self.generation = -1;
        self.basis.clear();
        if !request.member.is_empty() {
            // If this fails, the session expires.
            let _ = self
                .coordinator
                .call(
                    &request,
                    deadline.min(after(Instant::now(), self.config().session_timeout)),
                    |response| response.error,
                )
                .await;
        }
    }

    async fn beat(&mut self) {
        self.send_heartbeat().await;
        self.next_beat = after(Instant::now(), heartbeat_interval(self.config()));
    }

    async fn send_heartbeat(&mut self) {
        let (now, polls) = (Instant::now(), self.mailbox.polls());
        if polls != self.last_poll.0 {
            self.last_poll = (polls, now);
        }
        // A caller that is waiting for records checks in when it is woken.
        self.mailbox.signal.notify();
        if self.generation < 0 {
            return;
        }
        if now.duration_since(self.last_poll.1) > self.config().max_poll_interval {
            tracing::warn!(group = self.group, "leaving the group: no poll came within max.poll.interval.ms");
            self.revoke(true);
            return self.leave(after(now, self.config().request_timeout)).await;
        }
        self.check_topics();

        let request = HeartbeatRequest {
            group: self.group.clone(),
            generation: self.generation,
            member: self.id.clone(),
        };
        // Giving up in time leaves room to find a coordinator that has replaced a silent one.
        let deadline = self.within_session(after(now, self.config().session_timeout / 3));
        match self.coordinator.call(&request, deadline, |response| response.error).await {
            Ok(response) if [ErrorCode::NONE, ErrorCode::REBALANCE_IN_PROGRESS].contains(&response.error) => {
                self.last_confirmed = now;
                self.on_verdict(response.error);
            }
            Ok(response) if self.on_verdict(response.error) => {}
            Ok(response) => {
                self.mailbox.call(Call::Failed(self.coordinator.refusal("a heartbeat", response.error)))
            }
            Err(error) if error.kind() != ErrorKind::TimedOut => self.mailbox.call(Call::Failed(error)),
            Err(_) => {}
        }
        if self.generation >= 0 && self.last_confirmed.elapsed() >= self.config().session_timeout {
            tracing::warn!(group = self.group, "no heartbeat was answered within session.timeout.ms");
            self.revoke(true);
        }
    }

    /// Acts on a code that speaks of this member's standing, and says whether it was one.
    fn on_verdict(&mut self, code: ErrorCode) -> bool {
        match code {
            ErrorCode::REBALANCE_IN_PROGRESS => self.revoke(false),
            ErrorCode::ILLEGAL_GENERATION => self.revoke(true),
            ErrorCode::UNKNOWN_MEMBER_ID => {
                self.id.clear();
                self.revoke(true);
            }
            _ => return false,
        }
        true
    }

    fn revoke(&mut self, is_lost: bool) {
        if is_lost {
            self.generation = -1;
            self.mailbox.set_lost(true);
        }
        if self.phase == Phase::Stable {
            self.phase = Phase::Revoking;
            self.mailbox.call(Call::Revoke(self.subscriptions));
        }
    }

    /// The coordinator ignores topics that grow, so the leader has to notice.
    fn on_metadata(&mut self) -> Option<Errand> {
        if self.basis.iter().any(|(topic, count)| partition_count(topic) != *count) {
            self.revoke(false);
        }
        None
    }

    /// Tells the caller of a topic that it may not read, and keeps asking for one that doesn't exist yet.
    fn check_topics(&mut self) {
        let (metadata, cluster) = (&self.context.metadata, self.context.metadata.snapshot());
        if self
            .basis
            .iter()
            .map(|(topic, _)| topic)
            .chain(&self.topics)
            .any(|topic| partition_count(topic) == 0)
        {
            metadata.report_error(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
        }
        self.missing.follow(&cluster);
        for topic in &self.topics {
            self.missing.note("consumer", cluster.topic(topic.name()), 0, Instant::now());
        }
        let errors = self
            .topics
            .iter()
            .filter_map(|topic| Some(Error::of_topic(topic.name(), cluster.topic(topic.name())?.error()?)));
        errors.filter(|error| !error.is_retriable()).for_each(|error| self.mailbox.call(Call::Failed(error)));
    }
}
