//! Where senders leave records and the I/O thread takes batches; `shared` says who may touch what.

mod batch;
mod inbox;
mod queue;
mod registry;
mod stamped;
mod topic;

use std::time::Instant;

use super::memory::Budget;
use crate::Error;
use crate::client::engine::Context;
use crate::sync::{Arc, CacheLine, Mutex};
pub(crate) use batch::OpenBatch;
pub(crate) use inbox::{Inbox, Notice, Notices, Urgency};
pub(crate) use queue::{Head, PartitionQueue};
use registry::Registry;
pub(crate) use stamped::Stamped;
pub(crate) use topic::{Allowance, TopicQueues, Waiting};

/// Why a record wasn't taken.
pub(crate) enum Refused {
    Full,
    /// Its topic has no partitions, and as much of the buffer as it may.
    OverAllowance(Box<Allowance>),
    /// The queue has gone with its idle topic. The registry has another, or says that all are closed.
    Retired,
    Closed,
    Invalid(Box<Error>),
}

pub(crate) struct Accumulator {
    pub(crate) budget: Arc<Budget>,
    pub(crate) inbox: CacheLine<Inbox>,
    /// With the batch's header.
    pub(crate) batch_bytes: usize,
    clock: fn() -> Instant,
    /// `None` once closed.
    registry: CacheLine<Mutex<Option<Registry>>>,
}

impl Accumulator {
    pub(crate) fn new(memory: usize, batch_bytes: usize, context: &Context) -> (Self, Notices) {
        let (inbox, notices) = Inbox::new(context.waker.clone());
        let registry = CacheLine(Mutex::new(Some(Registry::default())));
        let inbox = CacheLine(inbox);
        (Self { budget: Budget::new(memory), inbox, batch_bytes, clock: context.clock, registry }, notices)
    }
}
