//! One thread's way from a record to its partition's queue.

use super::accumulator::{Accumulator, PartitionQueue, Refused, Stamped, TopicQueues};
use super::clock::MillisClock;
use super::memory::Claim;
use super::record::Record;
use super::results::Delivery;
use super::settings::Settings;
use super::shared::Shared;
use super::sticky::AdaptiveSticky;
use crate::cluster::Label;
use crate::sync::Arc;
use crate::{Cluster, Error, Partitioner, Reader, RowGroups, StandardPartitioner, Topic};

pub(super) struct Placer {
    pub(super) reader: Reader,
    pub(super) clock: MillisClock,
    pub(super) topics: KnownTopics,
    pub(super) groups: RowGroups,
}

/// By their slots in the snapshot, so that one lookup by name finds both.
#[derive(Default)]
pub(super) struct KnownTopics(Vec<Option<Box<KnownTopic>>>);

pub(super) struct KnownTopic {
    label: std::sync::Arc<Label>,
    pub(super) queues: Arc<TopicQueues>,
    partitions: Vec<Option<Arc<PartitionQueue>>>,
    pub(super) standard: StandardPartitioner,
    custom: Option<Box<dyn Partitioner + Send>>,
    pub(super) sticky: AdaptiveSticky,
}

impl Placer {
    pub(super) fn new(reader: Reader) -> Self {
        Self {
            reader,
            clock: MillisClock::default(),
            topics: KnownTopics::default(),
            groups: RowGroups::new(),
        }
    }

    /// Takes a sender's record: into its batch, or behind the records that wait for their topic.
    #[inline(always)]
    pub(super) fn accept(
        &mut self,
        shared: &Shared,
        stamped: &Stamped<'_>,
        claim: &mut Claim,
    ) -> Result<Delivery, Refused> {
        let accumulator = &shared.accumulator;
        // By name, so that the topic idles out once nothing is sent to it.
        let Some((slot, topic, cluster)) = self.reader.topic_in_cluster(stamped.record.topic) else {
            return hold(accumulator, stamped, claim);
        };
        let known = self.topics.get(slot, topic, shared)?;
        if known.queues.is_holding()
            && let Some(delivery) = accumulator.hold(&known.queues, stamped, true, claim)?
        {
            return Ok(delivery);
        }
        if accumulator.budget.is_short() && matches!(claim, Claim::InTurn) {
            return Err(Refused::Full);
        }
        known.place(topic, cluster, shared, stamped, claim)
    }

    /// Moves a record that has waited into its batch. `None` if its topic still has no partitions.
    pub(super) fn release(
        &mut self,
        shared: &Shared,
        stamped: &Stamped<'_>,
        claim: &mut Claim,
    ) -> Result<Option<Delivery>, Refused> {
        let Some((slot, topic, cluster)) = self.reader.topic_in_cluster(stamped.record.topic) else {
            return Ok(None);
        };
        self.topics.get(slot, topic, shared)?.place(topic, cluster, shared, stamped, claim).map(Some)
    }
}

#[cold]
fn hold(accumulator: &Accumulator, stamped: &Stamped<'_>, claim: &mut Claim) -> Result<Delivery, Refused> {
    let queues = accumulator.topic(stamped.record.topic)?;
    Ok(accumulator.hold(&queues, stamped, false, claim)?.expect("it is held unless told otherwise"))
}

impl KnownTopics {
    #[inline(always)]
    pub(super) fn get(
        &mut self,
        slot: usize,
        topic: &Topic,
        shared: &Shared,
    ) -> Result<&mut KnownTopic, Refused> {
        if !matches!(self.0.get(slot), Some(Some(known)) if std::sync::Arc::ptr_eq(&known.label, topic.label()))
        {
            self.add(slot, topic, shared)?;
        }
        Ok(self.0[slot].as_mut().expect("it has been added"))
    }

    #[cold]
    fn add(&mut self, slot: usize, topic: &Topic, shared: &Shared) -> Result<(), Refused> {
        self.0.resize_with(self.0.len().max(slot + 1), || None);
        self.0[slot] = Some(Box::new(KnownTopic {
            label: topic.label().clone(),
            queues: shared.accumulator.topic(topic.name())?,
            partitions: Vec::new(),
            standard: shared.settings.partitioner.clone(),
            custom: shared.settings.new_partitioner.as_ref().map(|new| new()),
            sticky: AdaptiveSticky::default(),
        }));
        Ok(())
    }

    /// Gives those whose queues are retired.
    pub(super) fn take_retired(&mut self) -> Self {
        let retired = self.0.iter_mut().map(|known| known.take_if(|known| known.queues.is_retired()));
        let retired = Self(retired.filter(Option::is_some).collect());
        self.0.truncate(self.0.iter().rposition(Option::is_some).map_or(0, |last| last + 1));
        self.0.shrink_to(2 * self.0.len());
        retired
    }
}

impl KnownTopic {
    #[inline(always)]
    fn place(
        &mut self,
        topic: &Topic,
        cluster: &Cluster,
        shared: &Shared,
        stamped: &Stamped<'_>,
        claim: &mut Claim,
    ) -> Result<Delivery, Refused> {
        let accumulator = &shared.accumulator;
        let is_sticky = self.is_sticky(stamped.record);
        let number = self.choose(topic, cluster, &shared.settings, stamped.record)?;
        let uncached;
        let queue = match self.partitions.get(number as usize) {
            Some(Some(queue)) => queue,
            _ => {
                uncached = self.queue(accumulator, number, topic)?;
                &uncached
            }
        };
        let mut appender = accumulator.lock(queue);
        appender.warm_outcome();
        let promise =
            if matches!(claim, Claim::Held(_)) { None } else { appender.append_quickly(stamped, 96) };
        let appended = match promise {
            Some(promise) => Ok(promise.delivery(stamped.timestamp)),
            None => appender.append(stamped, claim),
        };
        let has_filled_batch = appender.has_filled_batch;
        if let Some(urgency) = appender.unlock() {
            accumulator.inbox.ring(urgency);
        }
        if is_sticky && appended.is_ok() {
            self.sticky.note(stamped.bytes(0, 0), has_filled_batch, accumulator.batch_bytes);
        }
        appended
    }

    #[inline(always)]
    pub(super) fn is_sticky(&self, record: &Record<'_>) -> bool {
        record.partition.is_none() && self.custom.is_none() && self.standard.is_sticky(record.key)
    }

    /// Whether its partition is the standard partitioner's choice for its key.
    #[inline(always)]
    pub(super) fn goes_by_key(&self, record: &Record<'_>) -> bool {
        record.partition.is_none()
            && self.custom.is_none()
            && record.key.is_some()
            && !self.standard.is_sticky(record.key)
    }

    #[inline(always)]
    pub(super) fn choose(
        &mut self,
        topic: &Topic,
        cluster: &Cluster,
        settings: &Settings,
        record: &Record<'_>,
    ) -> Result<i32, Refused> {
        let Self { queues, partitions, standard, custom, sticky, .. } = self;
        match (record.partition, custom) {
            (Some(number), _) => Ok(number),
            (None, Some(custom)) => within(custom.partition(topic, record.key, record.value, cluster), topic),
            (None, None) if standard.is_sticky(record.key) => {
                let backlog = |number: i32| {
                    partitions
                        .get(number as usize)
                        .and_then(Option::as_ref)
                        .map_or(Some(0), |queue| queue.backlog())
                };
                Ok(sticky.partition(topic, settings, || queues.longest_backlog(), backlog))
            }
            (None, None) => Ok(standard.partition(topic, record.key, record.value, cluster)),
        }
    }

    /// A partition beyond the count gets a queue too, where its records wait for the topic to grow.
    pub(super) fn queue(
        &mut self,
        accumulator: &Accumulator,
        number: i32,
        topic: &Topic,
    ) -> Result<Arc<PartitionQueue>, Refused> {
        if let Some(Some(queue)) = self.partitions.get(number as usize) {
            return Ok(queue.clone());
        }
        let queue = accumulator.partition(&self.queues, number)?;
        self.partitions.resize(self.partitions.len().max(topic.partition_count()), None);
        if let Some(slot) = self.partitions.get_mut(number as usize) {
            *slot = Some(queue.clone());
        }
        Ok(queue)
    }
}

fn within(number: i32, topic: &Topic) -> Result<i32, Refused> {
    let count = topic.partition_count();
    if (0..count).contains(&(number as usize)) {
        return Ok(number);
    }
    let message =
        format!("the partitioner chose partition {number} of topic {:?}, which has {count}", topic.name());
    Err(Refused::Invalid(Error::invalid_input(message).into()))
}
