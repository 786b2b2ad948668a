//! Staying in the group: heartbeats, the session, and the caller's polls.

use std::time::{Duration, Instant};

use super::{Member, Phase};
use crate::client::consumer::mailbox::GroupEvent;
use crate::client::engine::{Dispatcher, Response};
use crate::time::after;
use crate::wire::messages::membership::HeartbeatRequest;
use crate::{Config, Error, ErrorCode, ErrorKind};

pub(super) fn interval(config: &Config) -> Duration {
    let at_most = config.session_timeout.min(config.max_poll_interval) / 3;
    config.heartbeat_interval.min(at_most).max(Duration::from_millis(1))
}

impl Member {
    fn has_partitions(&self) -> bool {
        matches!(self.phase, Phase::Stable | Phase::Revoking)
    }

    fn session_end(&self) -> Instant {
        after(self.last_confirmed, self.context.config.session_timeout)
    }

    pub(super) fn watch_session(&mut self, dispatcher: &Dispatcher) {
        if self.has_partitions() && self.generation >= 0 && self.session_end() <= dispatcher.now() {
            tracing::warn!(group = self.group, "no heartbeat was answered within session.timeout.ms");
            self.revoke(true);
        }
    }

    pub(super) fn send_heartbeat(&mut self, dispatcher: &mut Dispatcher) {
        if !self.has_partitions() || self.generation < 0 {
            return;
        }
        dispatcher.wake_by(self.session_end());
        if self.heartbeat.is_some() || !dispatcher.is_due(self.next_heartbeat) {
            return;
        }
        let now = dispatcher.now();
        let polls = self.mailbox.polls();
        if polls != self.last_poll.0 {
            self.last_poll = (polls, now);
        }
        // A caller that is waiting for records checks in when it is woken.
        self.mailbox.signal.notify();
        if now.duration_since(self.last_poll.1) > self.context.config.max_poll_interval {
            tracing::warn!(group = self.group, "leaving the group: no poll came within max.poll.interval.ms");
            self.revoke(true);
            return self.leave(after(now, self.context.config.request_timeout), dispatcher);
        }
        self.check_topics(dispatcher);
        let request = HeartbeatRequest {
            group: self.group.clone(),
            generation: self.generation,
            member: self.id.clone(),
        };
        // Giving up in time leaves room to find a coordinator that has replaced a silent one.
        let deadline = after(now, self.context.config.session_timeout / 3).min(self.session_end());
        self.heartbeat = Some((self.send(request, deadline, dispatcher), now));
    }

    pub(super) fn read_heartbeat(&mut self, dispatcher: &Dispatcher) {
        let Some((outcome, sent_at)) = self.heartbeat.as_ref().and_then(|(it, at)| Some((it.take()?, *at)))
        else {
            return;
        };
        self.heartbeat = None;
        // One that has timed out has used up the interval, and the session is running.
        let since = if outcome.is_ok() { dispatcher.now() } else { sent_at };
        self.next_heartbeat = after(since, interval(&self.context.config));
        match outcome {
            Ok(Response { body, .. })
                if [ErrorCode::NONE, ErrorCode::REBALANCE_IN_PROGRESS].contains(&body.error) =>
            {
                self.last_confirmed = sent_at;
                self.on_verdict(body.error);
            }
            Ok(Response { body, .. }) if self.on_verdict(body.error) => {}
            Ok(Response { body, broker, .. }) => {
                self.mailbox.tell(GroupEvent::Failed(self.refusal("a heartbeat", body.error).at(&broker)))
            }
            Err(error) if error.kind() != ErrorKind::TimedOut => self.mailbox.tell(GroupEvent::Failed(error)),
            Err(_) => {}
        }
    }

    /// Tells the caller of a topic that it may not read, and keeps asking for one that doesn't exist yet.
    fn check_topics(&mut self, dispatcher: &mut Dispatcher) {
        let cluster = dispatcher.cluster();
        if self.basis.topics().chain(&self.topics).any(|topic| topic.with_topic(|_| ()).is_err()) {
            self.context.metadata.report_error(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
        }
        self.missing.follow(&cluster);
        for topic in self.topics.iter().filter_map(|topic| cluster.topic(topic.name())) {
            self.missing.note("consumer", Some(topic), 0, dispatcher.now());
            let error = topic.error().map(|code| Error::of_topic(topic.name(), code));
            if let Some(error) = error.filter(|error| !error.is_retriable()) {
                self.mailbox.tell(GroupEvent::Failed(error));
            }
        }
    }
}
