//! The state that the records add up to, and publishing what has changed in it.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use ahash::AHashMap;

use super::brokers::Brokers;
use super::corrupt;
use super::disks::Disks;
use super::partitions::PartitionTable;
use super::renderer::Renderer;
use crate::cluster::{Partitions, TopicHead, is_internal};
use crate::metadata::Push;
use crate::records::Records;
use crate::wire::metadata_record::{MetadataRecord, factor_if_partition, usual_partition};
use crate::{Error, ErrorCode, TopicId};

struct TopicImage {
    name: Arc<str>,
    partitions: PartitionTable,
    is_changed: bool,
    /// Counts the topics that were added before it.
    serial: u64,
}

/// Since the last publication.
#[derive(Default)]
struct Changed {
    topics: Vec<Arc<str>>,
    brokers: Vec<i32>,
    has_settings: bool,
}

#[derive(Default)]
pub(super) struct Image {
    pub(super) brokers: Brokers,
    pub(super) topic_configs: AHashMap<String, BTreeMap<String, String>>,
    pub(super) features: BTreeMap<String, i16>,
    topics: AHashMap<TopicId, TopicImage>,
    ids: AHashMap<Arc<str>, TopicId>,
    newest_topic: Option<TopicId>,
    topics_added: u64,
    disks: Disks,
    /// `None` until its first publication, which replaces everything.
    changed: Option<Changed>,
    renderer: Renderer,
}

impl Image {
    /// Takes records that have no transaction among them.
    pub(super) fn apply_all(&mut self, mut records: Records<'_>, unknown: &mut u64) -> Result<(), Error> {
        while let Some(record) = records.next() {
            let value = record.map_err(corrupt)?.value.unwrap_or_default();
            let record = MetadataRecord::decode(value, unknown)?;
            let MetadataRecord::Partition(key, _) = record else {
                self.apply(record)?;
                continue;
            };
            self.apply(record)?;
            let (table, disks) = self.partitions_to_change(key.topic)?;
            let take_run = match factor_if_partition(value) {
                1 => take_run::<1>,
                2 => take_run::<2>,
                3 => take_run::<3>,
                4 => take_run::<4>,
                _ => continue,
            };
            records = take_run(records, key.topic, table, disks);
        }
        Ok(())
    }

    /// Transactions are the caller's matter.
    pub(super) fn apply(&mut self, record: MetadataRecord<'_>) -> Result<(), Error> {
        if let Some(changed) = &mut self.changed {
            changed.has_settings |=
                matches!(record, MetadataRecord::TopicConfig { .. } | MetadataRecord::FeatureLevel(..));
        }
        match record {
            MetadataRecord::Partition(key, state) => {
                let (table, disks) = self.partitions_to_change(key.topic)?;
                table.put(key.number, &state, disks)?;
            }
            MetadataRecord::PartitionChange(key, change) => {
                let (table, disks) = self.partitions_to_change(key.topic)?;
                table.change(key.number, &change, disks)?;
            }
            MetadataRecord::RegisterBroker(id, registration) => {
                self.brokers_to_change(id).register(id, *registration)
            }
            MetadataRecord::UnregisterBroker(id) => self.brokers_to_change(id).unregister(id),
            MetadataRecord::BrokerChange(change) => self.brokers_to_change(change.id).change(&change)?,
            MetadataRecord::Topic(id, name) => self.add_topic(id, name.into()),
            MetadataRecord::RemoveTopic(id) => {
                let name = self.remove_topic(id).ok_or_else(|| unknown_topic(id))?;
                self.topic_configs.remove(&*name);
            }
            MetadataRecord::TopicConfig { topic, key, value: Some(value) } => {
                self.topic_configs
                    .entry(topic.to_owned())
                    .or_default()
                    .insert(key.to_owned(), value.to_owned());
            }
            MetadataRecord::TopicConfig { topic, key, value: None } => {
                self.topic_configs.get_mut(topic).and_then(|config| config.remove(key));
            }
            MetadataRecord::FeatureLevel(name, 0) => drop(self.features.remove(name)),
            MetadataRecord::FeatureLevel(name, level) => drop(self.features.insert(name.to_owned(), level)),
            _ => {}
        }
        Ok(())
    }

    fn brokers_to_change(&mut self, id: i32) -> &mut Brokers {
        if let Some(changed) = &mut self.changed {
            changed.brokers.push(id);
        }
        &mut self.brokers
    }

    fn partitions_to_change(&mut self, id: TopicId) -> Result<(&mut PartitionTable, &mut Disks), Error> {
        let topic = self.topics.get_mut(&id).ok_or_else(|| unknown_topic(id))?;
        if !mem::replace(&mut topic.is_changed, true)
            && let Some(changed) = &mut self.changed
        {
            changed.topics.push(topic.name.clone());
        }
        Ok((&mut topic.partitions, &mut self.disks))
    }

    /// It replaces any that has its id or its name.
    fn add_topic(&mut self, id: TopicId, name: Arc<str>) {
        self.remove_topic(id);
        if let Some(namesake) = self.ids.get(&name) {
            self.remove_topic(*namesake);
        }
        let previous = self.newest_topic.replace(id).and_then(|id| self.topics.get_mut(&id));
        let partitions = previous.map_or_else(PartitionTable::default, |previous| {
            previous.partitions.shrink_to_fit();
            PartitionTable::sized_like(&previous.partitions)
        });
        if let Some(changed) = &mut self.changed {
            changed.topics.push(name.clone());
        }
        self.ids.insert(name.clone(), id);
        self.topics.insert(id, TopicImage { name, partitions, is_changed: true, serial: self.topics_added });
        self.topics_added += 1;
    }

    fn remove_topic(&mut self, id: TopicId) -> Option<Arc<str>> {
        let name = self.topics.remove(&id)?.name;
        self.ids.remove(&name);
        if let Some(changed) = &mut self.changed {
            changed.topics.push(name.clone());
        }
        Some(name)
    }

    pub(super) fn has_topic(&self, name: &str) -> bool {
        self.ids.contains_key(name)
    }

    pub(super) fn is_published(&self) -> bool {
        self.changed.is_some()
    }

    pub(super) fn publish_all_next(&mut self) {
        self.changed = None;
    }

    pub(super) fn publish(&mut self, push: &mut Push<'_>, listener: &str) {
        let is_first = !self.is_published();
        let Changed { topics: mut names, brokers: mut changed_brokers, has_settings } =
            self.changed.replace(Changed::default()).unwrap_or_default();
        let have_brokers_changed = is_first || !changed_brokers.is_empty();
        let brokers = self.brokers.on(listener);
        if have_brokers_changed {
            push.set_brokers(brokers.live());
        }
        if has_settings {
            push.make_version();
        }
        self.disks.judge(brokers, have_brokers_changed);
        let mut put = |push: &mut Push<'_>, id: TopicId, topic: &mut TopicImage| {
            topic.is_changed = false;
            let partitions = self.renderer.render(&topic.partitions, &self.disks, brokers, push.nodes());
            let error = if partitions.is_some() { ErrorCode::NONE } else { ErrorCode::LEADER_NOT_AVAILABLE };
            let head = TopicHead { id: Some(id), error, internal: is_internal(&topic.name) };
            push.put(&topic.name, head, partitions.unwrap_or_else(Partitions::empty));
        };

        names.extend(push.names_in_doubt());
        if is_first {
            names.extend(push.published_names().filter(|name| !self.ids.contains_key(*name)).map(Arc::from));
            push.reserve(self.topics.len());
        }
        if have_brokers_changed {
            changed_brokers.sort_unstable();
            let is_due = |topic: &TopicImage| {
                is_first || (!topic.is_changed && topic.partitions.involves(&changed_brokers, &self.disks))
            };
            let mut due = Vec::from_iter(self.topics.iter_mut().filter(|(_, topic)| is_due(topic)));
            // That is how they lie in memory.
            due.sort_by_cached_key(|(_, topic)| topic.serial);
            for (id, topic) in due {
                put(push, *id, topic);
            }
        }
        for name in names {
            match self.ids.get(&name).and_then(|id| Some((*id, self.topics.get_mut(id)?))) {
                Some((id, topic)) => put(push, id, topic),
                None => push.remove(&name),
            }
        }
    }
}

/// Appends the topic's next partitions for as long as they are usual, and gives the records that are left.
fn take_run<'a, const N: usize>(
    mut records: Records<'a>,
    topic: TopicId,
    table: &mut PartitionTable,
    disks: &mut Disks,
) -> Records<'a> {
    loop {
        let rest = records.clone();
        let usual = records.next().and_then(|record| usual_partition::<N>(record.ok()?.value?));
        match usual.filter(|(key, _)| key.topic == topic && table.is_next(key.number)) {
            Some((_, state)) => table.append::<N>(&state, disks),
            None => return rest,
        }
    }
}

#[cold]
fn unknown_topic(id: TopicId) -> Error {
    corrupt(format_args!("no topic has the id {id}"))
}
