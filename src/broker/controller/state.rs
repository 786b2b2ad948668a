//! The cluster as the store holds it, and the UpdateMetadata requests that describe it.

use std::collections::{BTreeMap, BTreeSet};

use super::layout::{self, Assignment, PartitionState, Registration, Stored};
use super::store::{Session, StoreResult, Watch, Znode};
use crate::TopicId;
use crate::cluster::Leadership;
use crate::cluster::check_name;
use crate::wire::update_metadata::DELETED;
use crate::wire::update_metadata::writing::{PartitionUpdate, UpdateWriter};

/// Some partitions, by topic. Each list is sorted, without repeats.
pub(crate) type Selection = BTreeMap<String, Vec<usize>>;

pub(super) struct PartitionInfo {
    pub(super) replicas: Vec<i32>,
    /// `None` until a replica has been live, or if its node is malformed.
    pub(super) state: Option<PartitionState>,
    /// Of the state's node, if that exists: the partition epoch.
    pub(super) version: Option<i32>,
}

impl PartitionInfo {
    pub(super) fn set_state(&mut self, path: &str, node: Option<&Znode>) {
        (self.state, self.version) = (PartitionState::from_node(path, node), node.map(|node| node.version));
    }
}

pub(super) struct TopicInfo {
    pub(super) id: Option<TopicId>,
    pub(super) partitions: Vec<PartitionInfo>,
    /// Of the topic's node.
    pub(super) version: i32,
    /// Tells it from another topic that had its name.
    pub(super) created_in: i64,
    /// Once it is being deleted: the mark up to which its replicas must have confirmed updates.
    pub(super) deletion: Option<u64>,
}

impl TopicInfo {
    pub(super) fn assignment(&self) -> Assignment {
        Assignment {
            id: self.id,
            replicas: self.partitions.iter().map(|partition| partition.replicas.clone()).collect(),
        }
    }
}

#[derive(Default)]
pub(crate) struct ClusterState {
    pub(super) brokers: BTreeMap<i32, Registration>,
    pub(super) topics: BTreeMap<String, TopicInfo>,
}

pub(crate) fn read_brokers(session: &dyn Session, watch: Watch) -> StoreResult<BTreeMap<i32, Registration>> {
    let names = session.children(layout::BROKERS, watch)?.unwrap_or_default();
    let paths: Vec<_> = names.iter().map(|name| layout::child(layout::BROKERS, name)).collect();
    let nodes = session.read(&paths, watch)?;
    let broker = |((name, path), node): ((&String, &String), &Option<Znode>)| {
        let Some(id) = name.parse::<i32>().ok().filter(|id| *id >= 0) else {
            tracing::warn!(?path, "skipping a malformed node: its name is not a broker's id");
            return None;
        };
        Some((id, Registration::from_node(path, node.as_ref())?))
    };
    Ok(names.iter().zip(&paths).zip(&nodes).filter_map(broker).collect())
}

pub(crate) fn read_topic_names(session: &dyn Session, watch: Watch) -> StoreResult<Vec<String>> {
    let mut names = session.children(layout::TOPICS, watch)?.unwrap_or_default();
    names.retain(|name| is_topic_node(name));
    Ok(names)
}

pub(super) fn is_topic_node(name: &str) -> bool {
    let report = |problem: &&str| tracing::warn!(path = ?layout::child(layout::TOPICS, name), "skipping a malformed node: its name {problem}");
    check_name(name).inspect_err(report).is_ok()
}

impl ClusterState {
    /// Reads these topics' assignments, and the states of the partitions that are new, which it
    /// returns. A known partition keeps its replicas, which only the controller changes.
    pub(super) fn read_topics(
        &mut self,
        session: &dyn Session,
        names: &[String],
        watch: Watch,
    ) -> StoreResult<Selection> {
        let added = self.read_assignments(session, names, watch)?;
        self.read_states(session, &added, Watch::No).map(|()| added)
    }

    /// As [`read_topics`](Self::read_topics), without the states.
    pub(super) fn read_assignments(
        &mut self,
        session: &dyn Session,
        names: &[String],
        watch: Watch,
    ) -> StoreResult<Selection> {
        let paths: Vec<_> = names.iter().map(|name| layout::child(layout::TOPICS, name)).collect();
        let mut added = Selection::new();
        for ((name, path), node) in names.iter().zip(&paths).zip(session.read(&paths, watch)?) {
            let Some((Assignment { id, replicas }, node)) =
                Assignment::from_node(path, node.as_ref()).zip(node)
            else {
                continue;
            };
            let created_in = node.created_in;
            let new = || TopicInfo { id, partitions: Vec::new(), version: 0, created_in, deletion: None };
            let topic = self.topics.entry(name.clone()).or_insert_with(new);
            if topic.created_in != created_in {
                *topic = new();
            }
            let known = topic.partitions.len();
            topic.version = node.version;
            topic.partitions.extend(replicas.into_iter().skip(known).map(|replicas| PartitionInfo {
                replicas,
                state: None,
                version: None,
            }));
            if topic.partitions.len() > known {
                added.insert(name.clone(), (known..topic.partitions.len()).collect());
            }
        }
        Ok(added)
    }

    /// The selection must name only known partitions.
    pub(super) fn read_states(
        &mut self,
        session: &dyn Session,
        selection: &Selection,
        watch: Watch,
    ) -> StoreResult<()> {
        let paths = selection
            .iter()
            .flat_map(|(name, numbers)| numbers.iter().map(|number| layout::state_path(name, *number)));
        let paths: Vec<_> = paths.collect();
        let mut nodes = paths.iter().zip(session.read(&paths, watch)?);
        for (name, numbers) in selection {
            let topic = self.topics.get_mut(name).expect("only known topics are selected");
            for (number, (path, node)) in numbers.iter().zip(&mut nodes) {
                topic.partitions[*number].set_state(path, node.as_ref());
            }
        }
        Ok(())
    }

    /// The partitions that fit, of the topics that aren't being deleted.
    pub(super) fn select(&self, fits: impl Fn(&PartitionInfo) -> bool) -> Selection {
        let numbers = |topic: &TopicInfo| {
            (0..topic.partitions.len()).filter(|number| fits(&topic.partitions[*number])).collect::<Vec<_>>()
        };
        let topics = self.topics.iter().filter(|(_, topic)| topic.deletion.is_none());
        topics
            .map(|(name, topic)| (name, numbers(topic)))
            .filter(|(_, numbers)| !numbers.is_empty())
            .map(|(name, numbers)| (name.clone(), numbers))
            .collect()
    }

    /// Of these partitions, the ones that exist, in topics that aren't being deleted.
    pub(super) fn select_named<'a>(&self, named: impl IntoIterator<Item = (&'a str, usize)>) -> Selection {
        let exists = |(name, number): &(&str, usize)| {
            self.topics
                .get(*name)
                .is_some_and(|topic| topic.deletion.is_none() && *number < topic.partitions.len())
        };
        let mut selection = Selection::new();
        for (name, number) in named.into_iter().filter(exists).collect::<BTreeSet<_>>() {
            selection.entry(name.to_owned()).or_default().push(number);
        }
        selection
    }

    /// A request with the live brokers and these partitions, or with `None` a full one.
    pub(crate) fn update(
        &self,
        controller: i32,
        controller_epoch: i32,
        selection: Option<&Selection>,
    ) -> Vec<u8> {
        let all = selection.is_none().then(|| self.select(|_| true));
        let named = selection.or(all.as_ref()).expect("one of them is set");
        let mut writer = UpdateWriter::new(controller, controller_epoch, named.len());
        let mut updates = Vec::new();
        for (name, numbers) in named {
            let topic = &self.topics[name];
            updates.clear();
            updates.extend(
                numbers.iter().filter_map(|number| partition_update(topic, *number, controller_epoch)),
            );
            writer.topic(name, topic.id, &updates, |id| self.brokers.contains_key(&id));
        }
        writer.brokers(self.brokers.len());
        for (id, broker) in &self.brokers {
            let endpoints =
                broker.endpoints.iter().map(|end| (&*end.listener, &*end.host, end.port, end.protocol));
            writer.broker(*id, endpoints, broker.rack.as_deref());
        }
        writer.finish(selection.is_none())
    }
}

fn partition_update(topic: &TopicInfo, number: usize, controller_epoch: i32) -> Option<PartitionUpdate<'_>> {
    let PartitionInfo { replicas, state, version } = &topic.partitions[number];
    let index = number as i32;
    if topic.deletion.is_some() {
        let leadership = Leadership { leader: DELETED, epoch: 0 };
        return Some(PartitionUpdate { index, controller_epoch, leadership, isr: &[], version: 0, replicas });
    }
    let PartitionState { leader, leader_epoch: epoch, controller_epoch, ref isr, .. } = *state.as_ref()?;
    Some(PartitionUpdate {
        index,
        controller_epoch,
        leadership: Leadership { leader, epoch },
        isr,
        version: (*version)?,
        replicas,
    })
}
