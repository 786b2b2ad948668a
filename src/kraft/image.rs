//! The state that the records add up to, and publishing what has changed in it.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use ahash::AHashMap;

use super::brokers::Brokers;
use super::corrupt;
use super::partitions::{Disks, PartitionTable, Renderer};
use crate::cluster::{Partitions, TopicHead, is_internal};
use crate::metadata::Push;
use crate::wire::metadata_record::MetadataRecord;
use crate::{Error, ErrorCode, TopicId};

struct TopicImage {
    name: Arc<str>,
    partitions: PartitionTable,
    is_changed: bool,
}

/// Since the last publication.
#[derive(Default)]
struct Changed {
    topics: Vec<Arc<str>>,
    brokers: Vec<i32>,
}

#[derive(Default)]
pub(super) struct Image {
    pub(super) brokers: Brokers,
    pub(super) topic_configs: AHashMap<String, BTreeMap<String, String>>,
    pub(super) features: BTreeMap<String, i16>,
    topics: AHashMap<TopicId, TopicImage>,
    ids: AHashMap<Arc<str>, TopicId>,
    newest_topic: Option<TopicId>,
    disks: Disks,
    /// `None` until its first publication, which replaces everything.
    changed: Option<Changed>,
    renderer: Renderer,
}

impl Image {
    /// Transactions are the caller's matter.
    #[inline(always)]
    pub(super) fn apply(&mut self, record: MetadataRecord<'_>) -> Result<(), Error> {
        if let MetadataRecord::Partition(key, state) = &record {
            let (table, disks) = self.partitions_to_change(key.topic)?;
            return table.put(key.number, state, disks);
        }
        self.apply_other(record)
    }

    #[inline(never)]
    fn apply_other(&mut self, record: MetadataRecord<'_>) -> Result<(), Error> {
        match record {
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

    #[inline(always)]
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
        self.topics.insert(id, TopicImage { name, partitions, is_changed: true });
    }

    fn remove_topic(&mut self, id: TopicId) -> Option<Arc<str>> {
        let name = self.topics.remove(&id)?.name;
        self.ids.remove(&name);
        if let Some(changed) = &mut self.changed {
            changed.topics.push(name.clone());
        }
        Some(name)
    }

    pub(super) fn publish(&mut self, push: &mut Push<'_>, listener: &str) {
        let mut names = push.names_in_doubt();
        let have_brokers_changed = self.changed.as_ref().is_none_or(|changed| !changed.brokers.is_empty());
        match self.changed.replace(Changed::default()) {
            None => {
                names.extend(
                    push.published_names().filter(|name| !self.ids.contains_key(*name)).map(Arc::from),
                );
                names.extend(self.ids.keys().cloned());
                push.reserve(self.ids.len());
            }
            Some(Changed { topics, mut brokers }) => {
                names.extend(topics);
                if have_brokers_changed {
                    brokers.sort_unstable();
                    let unchanged = self.topics.values().filter(|topic| !topic.is_changed);
                    let involved = unchanged.filter(|topic| topic.partitions.involves(&brokers, &self.disks));
                    names.extend(involved.map(|topic| topic.name.clone()));
                }
            }
        }
        let brokers = self.brokers.on(listener);
        if have_brokers_changed {
            push.set_brokers(brokers.live());
        }
        self.disks.judge(brokers, have_brokers_changed);
        for name in names {
            let Some((id, topic)) = self.ids.get(&name).and_then(|id| Some((*id, self.topics.get_mut(id)?)))
            else {
                push.remove(&name);
                continue;
            };
            topic.is_changed = false;
            let partitions = self.renderer.render(&topic.partitions, &self.disks, brokers, push.nodes());
            let error = if partitions.is_some() { ErrorCode::NONE } else { ErrorCode::LEADER_NOT_AVAILABLE };
            let head = TopicHead { id: Some(id), error, internal: is_internal(&name) };
            push.put(&name, head, partitions.unwrap_or_else(Partitions::empty));
        }
    }
}

#[cold]
fn unknown_topic(id: TopicId) -> Error {
    corrupt(format_args!("no topic has the id {id}"))
}
