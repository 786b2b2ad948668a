//! The assignment that a group moves towards.

use std::collections::{BTreeMap, BTreeSet};

use super::{ConsumerGroup, Member};
use crate::assignors::{Subscriber, range, sticky, whole_name_pattern};
use crate::broker_side::cache::Access;
use crate::{Cluster, Topic, TopicId};

/// Under Kafka's names. The first is the default.
pub(super) const ASSIGNORS: [&str; 2] = ["uniform", "range"];

/// The topics that anyone subscribes to, each with its count of partitions. `None` after loading.
pub(super) type Basis = Option<BTreeMap<TopicId, usize>>;

impl Member {
    fn matched<'a>(&self, cluster: &'a Cluster) -> impl Iterator<Item = &'a Topic> + use<'a> {
        let pattern = self.stored.pattern.as_deref().and_then(|pattern| whole_name_pattern(pattern).ok());
        pattern
            .into_iter()
            .flat_map(|pattern| cluster.topics().filter(move |topic| pattern.is_match(topic.name())))
    }

    fn topics(&self, cluster: &Cluster) -> BTreeSet<TopicId> {
        let named = self.stored.topics.iter().filter_map(|name| cluster.topic(name));
        named
            .chain(self.matched(cluster))
            .filter_map(Topic::id)
            .filter(|id| !self.hidden.contains(id))
            .collect()
    }

    /// Whether ACLs hide other topics from its pattern than before.
    pub(super) fn review_hidden(&mut self, cluster: &Cluster, access: Option<&dyn Access>) -> bool {
        let hidden = access.map_or_else(BTreeSet::new, |access| {
            self.matched(cluster)
                .filter(|topic| !access.may_describe(topic.name()))
                .filter_map(Topic::id)
                .collect()
        });
        std::mem::replace(&mut self.hidden, hidden) != self.hidden
    }
}

impl ConsumerGroup {
    /// The one that most members name.
    pub(super) fn assignor(&self) -> &'static str {
        let votes = |name: &&str| {
            self.members.values().filter(|it| it.stored.assignor.as_deref() == Some(name)).count()
        };
        ASSIGNORS.into_iter().rev().max_by_key(votes).unwrap_or(ASSIGNORS[0])
    }

    /// Works the target out anew, if members, subscriptions or topics have changed.
    pub(super) fn retarget(&mut self, cluster: &Cluster) {
        if self.checked_in == Some(cluster.version()) {
            return;
        }
        // Static members first, so that a new member id moves nothing under `range`.
        let mut ids = Vec::from_iter(self.members.keys().cloned());
        ids.sort_by_key(|id| self.members[id].stored.instance.as_ref().map_or((1, None), |it| (0, Some(it))));
        let subscriptions = Vec::from_iter(ids.iter().map(|id| self.members[id].topics(cluster)));
        let count_of =
            |id: &TopicId| (*id, cluster.topic_by_id(*id).map_or(0, |topic| topic.partition_count()));
        let basis = BTreeMap::from_iter(subscriptions.iter().flatten().map(count_of));
        let topics = Vec::from_iter(basis.keys().copied());
        let counts = Vec::from_iter(basis.values().copied());
        // A coordinator that has just loaded the group sees from the target whether that still fits.
        let is_outdated =
            self.basis.as_ref().map_or_else(|| !self.target_covers(&basis), |known| *known != basis);
        if is_outdated && self.epoch == self.target_epoch {
            self.bump_epoch();
        }
        self.basis = Some(basis);
        self.checked_in = Some(cluster.version());
        if self.epoch == self.target_epoch {
            return;
        }
        let index = |id: &TopicId| topics.binary_search(id).ok();
        let subscribers = Vec::from_iter(ids.iter().zip(&subscriptions).map(|(id, subscription)| {
            Subscriber {
                topics: subscription.iter().filter_map(index).collect(),
                owned: self.members[id]
                    .target
                    .iter()
                    .filter_map(|(id, partition)| Some((index(id)?, *partition)))
                    .collect(),
                generation: 0,
            }
        }));
        let assign = if self.assignor() == "range" { range } else { sticky };
        for (id, share) in ids.iter().zip(assign(&counts, &subscribers)) {
            if let Some(member) = self.members.get_mut(id) {
                member.target =
                    share.into_iter().map(|(topic, partition)| (topics[topic], partition)).collect();
            }
        }
        self.target_epoch = self.epoch;
        self.is_dirty = true;
    }

    fn target_covers(&self, basis: &BTreeMap<TopicId, usize>) -> bool {
        let mut counts = BTreeMap::new();
        for (topic, _) in self.members.values().flat_map(|member| &member.target) {
            *counts.entry(*topic).or_default() += 1;
        }
        counts == *basis
    }
}
