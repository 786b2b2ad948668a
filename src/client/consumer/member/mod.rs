//! The consumer's life in its group, under either protocol. It takes one command at a time, so commits and reads of
//! offsets keep their order, and a commit ends before the partitions that it covers are let go.

mod assignor;
mod classic;
mod consumer_protocol;
mod offsets;
mod seat;
mod topics;

use std::collections::VecDeque;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use super::ConsumerHandle;
use super::mailbox::{GroupEvent, MemberCommand};
use crate::client::engine::Dispatcher;
use crate::publish::Reply;
use crate::time::after;
use crate::{ErrorCode, GroupProtocol};
pub(super) use assignor::Assignor;
use classic::Classic;
use consumer_protocol::ConsumerProtocol;
use offsets::OffsetRequest;
use seat::{Departure, Seat};
pub(super) use topics::Topics;

pub(super) struct Member {
    commands: Receiver<MemberCommand>,
    /// Those that wait for their turn.
    queued: VecDeque<MemberCommand>,
    seat: Seat,
    classic: Classic,
    /// If this is set, the classic protocol isn't used.
    consumer_protocol: Option<ConsumerProtocol>,
    offsets: Option<OffsetRequest>,
    /// Whom to tell once it has left for good.
    closing: Option<Reply<()>>,
    last_auto_commit: Instant,
}

impl Member {
    pub(super) fn new(
        commands: Receiver<MemberCommand>,
        handle: ConsumerHandle,
        assignors: Vec<Assignor>,
    ) -> Self {
        let now = (handle.0.mailbox.context.clock)();
        let uses_consumer_protocol = handle.config().group_protocol == GroupProtocol::Consumer;
        Self {
            commands,
            queued: VecDeque::new(),
            seat: Seat::new(handle, now),
            classic: Classic::new(assignors, now),
            consumer_protocol: uses_consumer_protocol.then(|| ConsumerProtocol::new(now)),
            offsets: None,
            closing: None,
            last_auto_commit: now,
        }
    }

    pub(super) fn turn(&mut self, dispatcher: &mut Dispatcher) {
        self.queue_commands();
        self.read_answers(dispatcher);
        self.read_offsets(dispatcher);
        while self.is_free() {
            if self.closing.is_some() {
                return;
            }
            let Some(command) = self.queued.pop_front() else { break };
            self.obey(command, dispatcher);
        }
        if self.seat.tend(dispatcher) {
            match &mut self.consumer_protocol {
                Some(protocol) => protocol.act(&mut self.seat, dispatcher),
                None => self.classic.act(&mut self.seat, dispatcher),
            }
        }
        self.prompt_commit(dispatcher);
    }

    /// Whom to tell that the consumer is closed, once it has committed and left.
    pub(super) fn take_close_reply(&mut self) -> Option<Reply<()>> {
        let is_free = self.is_free();
        self.closing.take_if(|_| is_free)
    }

    fn is_free(&mut self) -> bool {
        self.offsets.is_none() && !self.seat.is_leaving()
    }

    fn queue_commands(&mut self) {
        for command in self.commands.try_iter() {
            match (command, self.queued.back_mut()) {
                (MemberCommand::Commit(later), Some(MemberCommand::Commit(earlier)))
                    if earlier.reply.is_none() =>
                {
                    offsets::merge(earlier, later)
                }
                (command, _) => self.queued.push_back(command),
            }
        }
    }

    fn read_answers(&mut self, dispatcher: &mut Dispatcher) {
        match &mut self.consumer_protocol {
            Some(protocol) => {
                if let Err(error) = protocol.read(&mut self.seat, dispatcher) {
                    tracing::warn!("group.protocol: using the classic protocol, since {error}");
                    self.consumer_protocol = None;
                    self.classic.want_rejoin();
                }
            }
            None => self.classic.read(&mut self.seat, dispatcher),
        }
    }

    fn obey(&mut self, command: MemberCommand, dispatcher: &mut Dispatcher) {
        match command {
            MemberCommand::Subscribe(topics, kept) => {
                if topics.is_none() {
                    let deadline = after(dispatcher.now(), self.seat.config().request_timeout);
                    self.leave(Departure::ForGood, deadline, dispatcher);
                }
                self.seat.subscribe(topics, kept, dispatcher.now());
                self.classic.want_rejoin();
            }
            MemberCommand::Revoked => self.seat.on_revoked(),
            MemberCommand::Commit(commit) => self.commit(commit, dispatcher),
            MemberCommand::FetchOffsets(keys, reply) => self.fetch_offsets(&keys, reply, dispatcher),
            MemberCommand::Close(deadline, reply) => {
                self.closing = Some(reply);
                self.leave(Departure::ForNow, deadline, dispatcher);
                self.seat.subscribe(None, Vec::new(), dispatcher.now());
            }
        }
    }

    fn leave(&mut self, departure: Departure, deadline: Instant, dispatcher: &mut Dispatcher) {
        let deadline = deadline.min(after(dispatcher.now(), self.seat.config().session_timeout));
        match &mut self.consumer_protocol {
            Some(protocol) => protocol.leave(departure, deadline, &mut self.seat, dispatcher),
            None => self.classic.leave(departure, deadline, &mut self.seat, dispatcher),
        }
    }

    /// For a commit's code. Whether another attempt may pass once the group has next answered.
    fn on_refused_commit(&mut self, code: ErrorCode, generation: i32) -> bool {
        match &mut self.consumer_protocol {
            Some(protocol) => protocol.on_refusal(code),
            None => self.classic.on_refusal(code, generation, &mut self.seat),
        }
    }

    fn prompt_commit(&mut self, dispatcher: &mut Dispatcher) {
        // Not while the last is under way, or they would pile up before a slow coordinator.
        let is_free = self.offsets.is_none() && !self.seat.is_leaving();
        let config = self.seat.config();
        let interval = config.auto_commit_interval.max(Duration::from_millis(1));
        if config.enable_auto_commit && config.group_id.is_some() && is_free {
            if after(self.last_auto_commit, interval) <= dispatcher.now() {
                self.seat.mailbox.tell(GroupEvent::CommitDue);
                self.last_auto_commit = dispatcher.now();
            }
            dispatcher.wake_by(after(self.last_auto_commit, interval));
        }
    }
}
