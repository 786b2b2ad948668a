//! The consumer's life in its group. It takes one command at a time, so commits and reads of offsets keep their order.

pub(super) mod assignor;
mod heartbeats;
mod joining;
mod offsets;

use std::mem;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use super::mailbox::{GroupEvent, Mailbox, MemberCommand};
use crate::client::engine::{Context, Destination, Dispatcher, MissingTopics, Pending, Request};
use crate::publish::Reply;
use crate::time::after;
use crate::wire::messages::membership::{HeartbeatRequest, LeaveGroupRequest};
use crate::{Error, ErrorCode, TopicHandle};
use assignor::Assignor;
use joining::{Basis, Step};
use offsets::OffsetRequest;

enum Phase {
    Outside,
    Joining(Step),
    Stable,
    /// It waits for the caller to give up its partitions, so that no two members read one at once.
    Revoking,
}

pub(super) struct Member {
    context: Arc<Context>,
    commands: Receiver<MemberCommand>,
    mailbox: Arc<Mailbox>,
    assignors: Vec<Assignor>,
    group: String,
    topics: Vec<TopicHandle>,
    subscriptions: u64,
    phase: Phase,
    /// Empty, and -1, while the group doesn't know it.
    id: String,
    generation: i32,
    basis: Basis,
    /// With the time at which it was submitted.
    heartbeat: Option<(Pending<HeartbeatRequest>, Instant)>,
    offsets: Option<OffsetRequest>,
    leaving: Option<Pending<LeaveGroupRequest>>,
    /// Whom to tell once it has left for good.
    closing: Option<Reply<()>>,
    last_confirmed: Instant,
    next_heartbeat: Instant,
    last_auto_commit: Instant,
    /// The caller's count of polls, and when that was seen to change.
    last_poll: (u64, Instant),
    missing: MissingTopics,
}

impl Member {
    pub(super) fn new(
        context: Arc<Context>,
        commands: Receiver<MemberCommand>,
        mailbox: Arc<Mailbox>,
        assignors: Vec<Assignor>,
        now: Instant,
    ) -> Self {
        Self {
            group: context.config.group_id.clone().unwrap_or_default(),
            next_heartbeat: after(now, heartbeats::interval(&context.config)),
            context,
            commands,
            mailbox,
            assignors,
            topics: Vec::new(),
            subscriptions: 0,
            phase: Phase::Outside,
            id: String::new(),
            generation: -1,
            basis: Basis::default(),
            heartbeat: None,
            offsets: None,
            leaving: None,
            closing: None,
            last_confirmed: now,
            last_auto_commit: now,
            last_poll: (0, now),
            missing: MissingTopics::default(),
        }
    }

    /// `Break` once the consumer is closed.
    pub(super) fn turn(&mut self, dispatcher: &mut Dispatcher) -> ControlFlow<()> {
        self.read_heartbeat(dispatcher);
        self.watch_session(dispatcher);
        self.read_offsets(dispatcher);
        // If leaving fails, the session expires.
        self.leaving.take_if(|pending| pending.take().is_some());
        while self.offsets.is_none() && self.leaving.is_none() {
            if let Some(reply) = self.closing.take() {
                reply.give(Ok(()));
                return ControlFlow::Break(());
            }
            let Ok(command) = self.commands.try_recv() else { break };
            self.obey(command, dispatcher);
        }
        // A late answer must not be taken for one about the next generation.
        if self.offsets.is_none() && self.leaving.is_none() && self.heartbeat.is_none() {
            self.rebalance(dispatcher);
        }
        // The coordinator ignores topics that grow, so the leader has to notice.
        if matches!(self.phase, Phase::Stable) && self.basis.is_outdated(&self.context.metadata) {
            self.revoke(false);
        }
        self.send_heartbeat(dispatcher);
        self.prompt_commit(dispatcher);
        ControlFlow::Continue(())
    }

    fn obey(&mut self, command: MemberCommand, dispatcher: &mut Dispatcher) {
        let now = dispatcher.now();
        match command {
            MemberCommand::Subscribe(names) => {
                self.subscriptions += 1;
                self.topics =
                    names.iter().filter_map(|name| self.context.metadata.track(name).ok()).collect();
                self.phase = if names.is_empty() { Phase::Outside } else { Phase::Joining(Step::Due(now)) };
                if names.is_empty() {
                    self.leave(after(now, self.context.config.request_timeout), dispatcher);
                }
            }
            MemberCommand::Revoked if matches!(self.phase, Phase::Revoking) => {
                self.phase = Phase::Joining(Step::Due(now))
            }
            MemberCommand::Revoked => {}
            MemberCommand::Commit(places, deadline, reply) => {
                self.commit(places, deadline, reply, dispatcher)
            }
            MemberCommand::FetchOffsets(keys, reply) => self.fetch_offsets(keys, reply, dispatcher),
            MemberCommand::Close(deadline, reply) => {
                self.phase = Phase::Outside;
                self.closing = Some(reply);
                self.leave(deadline, dispatcher);
            }
        }
    }

    fn prompt_commit(&mut self, dispatcher: &mut Dispatcher) {
        let config = &self.context.config;
        let interval = config.auto_commit_interval.max(Duration::from_millis(1));
        // Not while the last is under way, or they would pile up before a slow coordinator.
        let is_free = self.offsets.is_none() && self.leaving.is_none();
        if config.enable_auto_commit && config.group_id.is_some() && is_free {
            if after(self.last_auto_commit, interval) <= dispatcher.now() {
                self.mailbox.tell(GroupEvent::CommitDue);
                self.last_auto_commit = dispatcher.now();
            }
            dispatcher.wake_by(after(self.last_auto_commit, interval));
        }
    }

    fn send<R: Request>(&self, request: R, deadline: Instant, dispatcher: &mut Dispatcher) -> Pending<R> {
        dispatcher.send(request, Destination::GroupCoordinator(self.group.clone()), deadline)
    }

    fn refusal(&self, what: &str, code: ErrorCode) -> Error {
        Error::from_broker(code, format!("{what} for group {:?}: {code}", self.group))
    }

    fn leave(&mut self, deadline: Instant, dispatcher: &mut Dispatcher) {
        let request = LeaveGroupRequest { group: self.group.clone(), member: mem::take(&mut self.id) };
        self.generation = -1;
        self.basis = Basis::default();
        if !request.member.is_empty() {
            let deadline = deadline.min(after(dispatcher.now(), self.context.config.session_timeout));
            self.leaving = Some(self.send(request, deadline, dispatcher));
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
        if matches!(self.phase, Phase::Stable) {
            self.phase = Phase::Revoking;
            self.mailbox.tell(GroupEvent::Revoke(self.subscriptions));
        }
    }
}
