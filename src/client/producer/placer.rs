//! One thread's way from a record to its partition's queue.

use std::time::Instant;

use ahash::AHashMap;

use super::accumulator::{Accumulator, Appended, Delivery, PartitionQueue, Refused, Stamped, TopicQueues};
use super::settings::Settings;
use super::sticky::AdaptiveSticky;
use crate::sync::Arc;
use crate::wire::metadata_request::check_topic_name;
use crate::{Error, ErrorKind, Partitioner, Reader, StandardPartitioner};

/// Why a record wasn't placed.
pub(super) enum Unplaced {
    Refused(Refused),
    /// The topic's partitions aren't known.
    NoRoute,
    Invalid(Box<Error>),
}

impl From<Refused> for Unplaced {
    fn from(refused: Refused) -> Self {
        Self::Refused(refused)
    }
}

pub(super) struct Placer {
    reader: Reader,
    topics: Vec<KnownTopic>,
    by_name: AHashMap<Box<str>, usize>,
    last: usize,
}

struct KnownTopic {
    queues: Arc<TopicQueues>,
    partitions: Vec<Option<Arc<PartitionQueue>>>,
    standard: StandardPartitioner,
    custom: Option<Box<dyn Partitioner + Send>>,
    sticky: AdaptiveSticky,
}

impl Placer {
    pub(super) fn new(reader: Reader) -> Self {
        Self { reader, topics: Vec::new(), by_name: AHashMap::new(), last: 0 }
    }

    /// Takes a sender's record: into its batch, or behind the records that wait for their topic.
    #[inline(always)]
    pub(super) fn accept(
        &mut self,
        accumulator: &Accumulator,
        settings: &Settings,
        record: &Stamped<'_>,
    ) -> Result<Delivery, Unplaced> {
        let index = self.find(accumulator, settings, record.record.topic)?;
        let queues = &self.topics[index].queues;
        if queues.is_holding()
            && let Some(delivery) = accumulator.hold(queues, record, true)?
        {
            return Ok(delivery);
        }
        match self.place(accumulator, settings, index, record.record.topic, record, None) {
            Err(Unplaced::NoRoute) => {
                accumulator.hold(&self.topics[index].queues, record, false)?.ok_or(Unplaced::NoRoute)
            }
            outcome => outcome,
        }
    }

    /// Moves a record that has waited into its batch.
    pub(super) fn release(
        &mut self,
        accumulator: &Accumulator,
        settings: &Settings,
        name: &str,
        record: &Stamped<'_>,
        accepted: Instant,
    ) -> Result<Delivery, Unplaced> {
        let index = self.find(accumulator, settings, name)?;
        self.place(accumulator, settings, index, name, record, Some(accepted))
    }

    #[inline(always)]
    fn find(
        &mut self,
        accumulator: &Accumulator,
        settings: &Settings,
        name: &str,
    ) -> Result<usize, Unplaced> {
        if self.topics.get(self.last).is_none_or(|topic| *topic.queues.name != *name) {
            self.last = match self.by_name.get(name) {
                Some(index) => *index,
                None => self.add(accumulator, settings, name)?,
            };
        }
        Ok(self.last)
    }

    #[cold]
    fn add(&mut self, accumulator: &Accumulator, settings: &Settings, name: &str) -> Result<usize, Unplaced> {
        check_topic_name(name).map_err(|error| Unplaced::Invalid(error.into()))?;
        self.topics.push(KnownTopic {
            queues: accumulator.topic(name)?,
            partitions: Vec::new(),
            standard: settings.partitioner.clone(),
            custom: settings.new_partitioner.as_ref().map(|new| new()),
            sticky: AdaptiveSticky::default(),
        });
        self.by_name.insert(name.into(), self.topics.len() - 1);
        Ok(self.topics.len() - 1)
    }

    #[inline(always)]
    fn place(
        &mut self,
        accumulator: &Accumulator,
        settings: &Settings,
        index: usize,
        name: &str,
        stamped: &Stamped<'_>,
        accepted: Option<Instant>,
    ) -> Result<Delivery, Unplaced> {
        let record = stamped.record;
        let KnownTopic { queues, partitions, standard, custom, sticky } = &mut self.topics[index];
        // By name, so that the topic idles out once nothing is sent to it.
        let cluster = self.reader.cluster();
        let topic =
            cluster.topic(name).filter(|topic| topic.partition_count() > 0).ok_or(Unplaced::NoRoute)?;
        let count = topic.partition_count();

        let is_sticky = record.partition.is_none() && custom.is_none() && standard.is_sticky(record.key);
        let number = match (record.partition, custom) {
            (Some(number), _) => number,
            (None, Some(custom)) => {
                within(custom.partition(topic, record.key, record.value, cluster), count, name)?
            }
            (None, None) if is_sticky => {
                let backlog = |number: i32| {
                    partitions
                        .get(number as usize)
                        .and_then(Option::as_ref)
                        .map_or(Some(0), |queue| queue.backlog())
                };
                sticky.partition(topic, settings, || queues.longest_backlog(), backlog)
            }
            (None, None) => standard.partition(topic, record.key, record.value, cluster),
        };

        let appended = match partitions.get(number as usize) {
            Some(Some(queue)) => accumulator.append(queue, stamped, accepted)?,
            _ => first_append(accumulator, queues, partitions, (number, count), stamped, accepted)?,
        };
        if is_sticky {
            sticky.note(stamped.bytes(0, 0), appended.filled_batch, accumulator.batch_bytes);
        }
        Ok(appended.delivery)
    }
}

/// A partition beyond the count gets a queue too, where its records wait for the topic to grow.
#[cold]
fn first_append(
    accumulator: &Accumulator,
    topic: &Arc<TopicQueues>,
    cached: &mut Vec<Option<Arc<PartitionQueue>>>,
    (number, count): (i32, usize),
    record: &Stamped<'_>,
    accepted: Option<Instant>,
) -> Result<Appended, Refused> {
    let queue = accumulator.partition(topic, number)?;
    cached.resize(cached.len().max(count), None);
    if let Some(slot) = cached.get_mut(number as usize) {
        *slot = Some(queue.clone());
    }
    accumulator.append(&queue, record, accepted)
}

fn within(number: i32, count: usize, topic: &str) -> Result<i32, Unplaced> {
    if (0..count).contains(&(number as usize)) {
        return Ok(number);
    }
    let message = format!("the partitioner chose partition {number} of topic {topic:?}, which has {count}");
    Err(Unplaced::Invalid(Error::new(ErrorKind::InvalidInput, message).into()))
}
