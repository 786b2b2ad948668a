//! What the links leave for the dispatcher in one turn.

use std::sync::Arc;
use std::time::Instant;

use super::context::Context;
use super::request::{Decoded, Exchange};
use super::transport::{Command, ConnectionId};
use crate::{Error, Node};

pub(super) struct Outbox {
    pub(super) context: Arc<Context>,
    pub(super) now: Instant,
    pub(super) wake_at: Instant,
    pub(super) commands: Vec<(ConnectionId, Command)>,
    /// Those that have ended, with the broker that was asked.
    pub(super) attempts: Vec<(Exchange, Node, Result<Decoded, Error>)>,
    pub(super) last_serial: u64,
}

impl Outbox {
    pub(super) fn wake_by(&mut self, time: Instant) {
        self.wake_at = self.wake_at.min(time);
    }

    /// Whether `time` has come. If not, there will be a turn then.
    pub(super) fn is_due(&mut self, time: Instant) -> bool {
        if time > self.now {
            self.wake_by(time);
        }
        time <= self.now
    }

    pub(super) fn next_serial(&mut self) -> u64 {
        self.last_serial += 1;
        self.last_serial
    }
}
