//! Where senders leave records and the I/O thread takes batches; `shared` says who may touch what.
//!
//! A send takes one lock, its partition's. The budget and the inbox are lock-free, and touched once for a batch.

mod batch;
mod blocking;
mod budget;
mod delivery;
mod inbox;
mod queue;
mod record;
mod topic;

use std::collections::HashMap;
use std::time::Instant;

use crate::client::engine::Context;
use crate::sync::{Arc, Mutex};
pub(crate) use batch::OpenBatch;
pub(crate) use blocking::{forbid_blocking, may_block};
pub(crate) use budget::{Budget, Charge};
pub use delivery::{Delivered, Delivery};
pub(crate) use delivery::{Promise, Receipt};
pub(crate) use inbox::{Inbox, Notice, Notices, Urgency};
pub(crate) use queue::{Appended, Head, PartitionQueue};
pub use record::Record;
pub(crate) use record::Stamped;
pub(crate) use topic::{TopicQueues, Waiting};

/// Why a record wasn't taken.
#[derive(Debug, PartialEq)]
pub(crate) enum Refused {
    Full,
    Closed,
}

pub(crate) struct Accumulator {
    pub(crate) budget: Arc<Budget>,
    pub(crate) inbox: Inbox,
    /// With the batch's header.
    pub(crate) batch_bytes: usize,
    clock: fn() -> Instant,
    /// `None` once closed.
    registry: Mutex<Option<Registry>>,
}

/// Senders cache what they find here. Entries stay, since sequence numbers must outlive idle topics.
#[derive(Default)]
struct Registry {
    topics: HashMap<Box<str>, Arc<TopicQueues>>,
    partitions: HashMap<(usize, i32), Arc<PartitionQueue>>,
}

impl Accumulator {
    pub(crate) fn new(memory: usize, batch_bytes: usize, context: &Context) -> (Self, Notices) {
        let (inbox, notices) = Inbox::new(context.waker.clone());
        let registry = Mutex::new(Some(Registry::default()));
        (Self { budget: Budget::new(memory), inbox, batch_bytes, clock: context.clock, registry }, notices)
    }

    pub(crate) fn topic(&self, name: &str) -> Result<Arc<TopicQueues>, Refused> {
        let mut registry = self.registry.lock();
        let topics = &mut registry.as_mut().ok_or(Refused::Closed)?.topics;
        let index = topics.len();
        Ok(topics.entry(name.into()).or_insert_with(|| Arc::new(TopicQueues::new(name, index))).clone())
    }

    pub(crate) fn partition(
        &self,
        topic: &Arc<TopicQueues>,
        number: i32,
    ) -> Result<Arc<PartitionQueue>, Refused> {
        let mut registry = self.registry.lock();
        let partitions = &mut registry.as_mut().ok_or(Refused::Closed)?.partitions;
        let index = partitions.len();
        Ok(partitions
            .entry((topic.index, number))
            .or_insert_with(|| Arc::new(PartitionQueue::new(topic.clone(), number, index)))
            .clone())
    }

    /// Refuses all records from now on, and gives the promises of those that were left.
    pub(crate) fn close(&self) -> Vec<Promise> {
        let Registry { topics, partitions } = self.registry.lock().take().unwrap_or_default();
        let waiting = topics.values().flat_map(|topic| topic.close()).map(|waiting| waiting.promise);
        let promises = partitions
            .values()
            .flat_map(|queue| queue.close())
            .map(|batch| batch.promise)
            .chain(waiting)
            .collect();
        self.budget.announce();
        promises
    }
}
