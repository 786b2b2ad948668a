//! The classic protocol: heartbeats, and when to join again. An eager member gives up all its partitions before it
//! joins. A cooperative one reads on, and afterwards gives up only those that move (KIP-429).

mod joining;

use std::time::{Duration, Instant};

use super::assignor::Assignor;
use super::seat::{Departure, Seat};
use crate::client::engine::{Dispatcher, Pending, Response};
use crate::time::after;
use crate::wire::messages::membership::{HeartbeatRequest, LeaveGroupRequest, LeavingMember};
use crate::{Config, ErrorCode, ErrorKind};
use joining::{Basis, Step};

pub(super) struct Classic {
    assignors: Vec<Assignor>,
    /// Empty while the group doesn't know it.
    id: String,
    needs_rejoin: bool,
    join_at: Instant,
    step: Option<Step>,
    /// The topics with which it last joined.
    joined_with: Vec<String>,
    basis: Basis,
    /// With the time at which it was submitted.
    heartbeat: Option<(Pending<HeartbeatRequest>, Instant)>,
    next_heartbeat: Instant,
}

fn heartbeat_interval(config: &Config) -> Duration {
    let at_most = config.session_timeout.min(config.max_poll_interval) / 3;
    config.heartbeat_interval.min(at_most).max(Duration::from_millis(1))
}

impl Classic {
    pub(super) fn new(assignors: Vec<Assignor>, now: Instant) -> Self {
        Self {
            assignors,
            id: String::new(),
            needs_rejoin: false,
            join_at: now,
            step: None,
            joined_with: Vec::new(),
            basis: Basis::default(),
            heartbeat: None,
            next_heartbeat: now,
        }
    }

    /// A rebalance that is under way is finished first.
    pub(super) fn want_rejoin(&mut self) {
        self.needs_rejoin = true;
    }

    pub(super) fn read(&mut self, seat: &mut Seat, dispatcher: &mut Dispatcher) {
        self.read_heartbeat(seat, dispatcher);
        // First, since an answer that comes after the session's end may be stale.
        if seat.has_session_ended(seat.config().session_timeout, dispatcher) {
            self.lose(seat);
        }
        self.go_on_joining(seat, dispatcher);
    }

    pub(super) fn act(&mut self, seat: &mut Seat, dispatcher: &mut Dispatcher) {
        let subscribed = seat
            .subscribed
            .as_mut()
            .and_then(|subscribed| subscribed.changed_names(&self.joined_with, dispatcher));
        // The coordinator ignores topics that grow, so the leader has to notice.
        self.needs_rejoin |= subscribed == Some(true) || self.basis.is_outdated(&dispatcher.context.metadata);
        if self.needs_rejoin && self.step.is_none() && subscribed.is_some() {
            if !Assignor::are_cooperative(&self.assignors) {
                seat.revoke_all();
            }
            if !seat.is_revoking() && dispatcher.is_due(self.join_at) {
                self.join(seat, dispatcher);
            }
        }
        self.send_heartbeat(seat, dispatcher);
    }

    /// A join that is under way may have claimed the partitions, so it is given up.
    fn lose(&mut self, seat: &mut Seat) {
        seat.lose();
        self.step = None;
        self.needs_rejoin = true;
    }

    /// Also while it joins, or it wouldn't notice that it has been cut off and its partitions given away.
    fn send_heartbeat(&mut self, seat: &mut Seat, dispatcher: &mut Dispatcher) {
        if !seat.is_member() {
            return;
        }
        let config = seat.config();
        let session_end = after(seat.last_confirmed, config.session_timeout);
        dispatcher.wake_by(session_end);
        if self.heartbeat.is_some() || !dispatcher.is_due(self.next_heartbeat) {
            return;
        }
        let now = dispatcher.now();
        // Giving up in time leaves room to find a coordinator that has replaced a silent one.
        let deadline = after(now, config.session_timeout / 3).min(session_end);
        if !seat.check_caller(dispatcher) {
            self.leave(Departure::ForNow, after(now, seat.config().request_timeout), seat, dispatcher);
            return self.want_rejoin();
        }
        self.basis.ask_for_missing(&dispatcher.context.metadata);
        let request = HeartbeatRequest {
            group: seat.group.clone(),
            generation: seat.membership.generation,
            member: self.id.clone(),
            instance: seat.instance(),
        };
        self.heartbeat = Some((seat.send(request, deadline, dispatcher), now));
    }

    fn read_heartbeat(&mut self, seat: &mut Seat, dispatcher: &Dispatcher) {
        let Some(outcome) = self.heartbeat.as_ref().and_then(|(pending, _)| pending.take()) else { return };
        let Some((pending, sent_at)) = self.heartbeat.take() else { return };
        // One that has timed out has used up the interval, and the session is running.
        let since = if outcome.is_ok() { dispatcher.now() } else { sent_at };
        self.next_heartbeat = after(since, heartbeat_interval(seat.config()));
        match outcome {
            Ok(Response { body, broker, .. }) => {
                if [ErrorCode::NONE, ErrorCode::REBALANCE_IN_PROGRESS].contains(&body.error) {
                    seat.last_confirmed = seat.last_confirmed.max(sent_at);
                }
                if body.error != ErrorCode::NONE
                    && !self.on_verdict(body.error, pending.request().generation, seat)
                {
                    seat.report(seat.refusal("a heartbeat", body.error).at(&broker));
                }
            }
            Err(error) if error.kind() != ErrorKind::TimedOut => seat.report(error),
            Err(_) => {}
        }
    }

    /// Acts on a code that speaks of this member's standing in that generation, and says whether it was one.
    fn on_verdict(&mut self, code: ErrorCode, generation: i32, seat: &mut Seat) -> bool {
        let is_current = seat.is_member() && generation == seat.membership.generation;
        match code {
            ErrorCode::REBALANCE_IN_PROGRESS => self.needs_rejoin |= is_current && self.step.is_none(),
            // While it joins, that only says that the answer is on its way.
            ErrorCode::ILLEGAL_GENERATION if is_current && self.step.is_none() => self.lose(seat),
            ErrorCode::UNKNOWN_MEMBER_ID if is_current => {
                self.id.clear();
                self.lose(seat);
            }
            ErrorCode::FENCED_INSTANCE_ID if is_current => self.fence(seat),
            ErrorCode::ILLEGAL_GENERATION | ErrorCode::UNKNOWN_MEMBER_ID | ErrorCode::FENCED_INSTANCE_ID => {}
            _ => return false,
        }
        true
    }

    fn fence(&mut self, seat: &mut Seat) {
        self.id.clear();
        self.step = None;
        let instance = seat.instance().unwrap_or_default();
        seat.end(seat.refusal(
            &format!("another consumer has the group.instance.id {instance:?}"),
            ErrorCode::FENCED_INSTANCE_ID,
        ));
    }

    /// For a commit's code. Whether another attempt may pass after the rebalance.
    pub(super) fn on_refusal(&mut self, code: ErrorCode, generation: i32, seat: &mut Seat) -> bool {
        self.on_verdict(code, generation, seat);
        // A rebalance that waits for the caller would wait for this commit too.
        let goes_on = generation != seat.membership.generation || !seat.is_revoking();
        let is_passing = [ErrorCode::REBALANCE_IN_PROGRESS, ErrorCode::ILLEGAL_GENERATION].contains(&code);
        is_passing && goes_on && seat.is_member() && Assignor::are_cooperative(&self.assignors)
    }

    pub(super) fn leave(
        &mut self,
        departure: Departure,
        deadline: Instant,
        seat: &mut Seat,
        dispatcher: &mut Dispatcher,
    ) {
        self.step = None;
        self.basis = Basis::default();
        self.joined_with.clear();
        let instance = seat.instance();
        // A static member keeps its id, so that it can tell when another has taken its place.
        let stays = instance.is_some() && departure == Departure::ForNow;
        let request = (!stays && !self.id.is_empty()).then(|| {
            let member = std::mem::take(&mut self.id);
            let members = vec![LeavingMember { member: member.clone(), instance, reason: None }];
            LeaveGroupRequest { group: seat.group.clone(), member, members }
        });
        seat.leave(request, deadline, dispatcher);
    }
}
