//! What the elected controller does about each change in the store.

mod deletion;
#[cfg(feature = "embedded")]
mod reassignment;
mod requests;
mod writing;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::configs::Entity;
use super::election::Motion;
use super::layout::{self, PartitionList, Registration, Stored};
use super::notifications::Notifications;
use super::queues::SendQueues;
use super::state::{ClusterState, PartitionInfo, Selection, is_topic_node, read_brokers, read_topic_names};
use super::store::{Notice, Op, Session, Watch};
use super::{Outcome, Shared, random_id};
use crate::time::after;
use writing::{Enacted, merge};

const FIRST_BALANCE_CHECK: Duration = Duration::from_secs(5);

/// One reign. Resigning drops it.
pub(super) struct Reign {
    pub(super) epoch: i32,
    /// Of the epoch's node. Every write checks it.
    epoch_version: i32,
    pub(super) state: ClusterState,
    shutting_down: BTreeSet<i32>,
    /// False only if no topic is being deleted, which spares each turn a look at all.
    has_deletions: bool,
    pub(super) queues: SendQueues,
    isr_changes: Notifications,
    pub(super) balance_check: Option<Instant>,
}

/// A reign with what it needs to act.
pub(crate) struct Active<'a> {
    pub(super) reign: &'a mut Reign,
    pub(super) id: i32,
    pub(super) session: &'a dyn Session,
    pub(super) shared: &'a Shared,
    pub(super) random: &'a mut fastrand::Rng,
    pub(super) now: Instant,
}

impl Reign {
    pub(super) fn new(epoch: i32, epoch_version: i32) -> Self {
        Self {
            epoch,
            epoch_version,
            state: ClusterState::default(),
            shutting_down: BTreeSet::new(),
            has_deletions: false,
            queues: SendQueues::new(epoch),
            isr_changes: Notifications::ISR,
            balance_check: None,
        }
    }
}

impl Active<'_> {
    /// Arms the watches, loads everything, repairs it, and tells every broker. Doing so again is
    /// also the way back from a write whose outcome is unknown.
    pub(super) fn take_over(&mut self) -> Outcome {
        // The states are about to be read anyway.
        let outdated = self.reign.isr_changes.read::<PartitionList>(self.session, 0)?;
        self.write_each(outdated.purge)?;

        let brokers = read_brokers(self.session, Watch::Yes)?;
        let mut bounced = self.forget_ended(&brokers);
        bounced.retain(|id| brokers.contains_key(id));
        self.admit(brokers.iter().filter(|(id, _)| !bounced.contains(id)));

        self.reign.state.topics.clear();
        self.read_topics(&read_topic_names(self.session, Watch::Yes)?)?;
        self.mark_deletions()?;
        let all = self.reign.state.select(|_| true);
        self.enact(Motion::Repair, &all)?;
        if !bounced.is_empty() {
            self.admit(&brokers);
            self.enact(Motion::Repair, &all)?;
        }
        self.enact(Motion::FollowReplicas, &all)?;
        self.send(None, |_| true);
        self.announce_deletions();

        let balances = self.shared.configs.of_broker(self.id).flag("auto.leader.rebalance.enable");
        self.reign.balance_check = balances.then(|| self.now + FIRST_BALANCE_CHECK);
        self.on_preferred_election()
    }

    pub(super) fn abdicate(&self) -> Outcome {
        self.write(vec![Op::delete(layout::CONTROLLER)])
    }

    pub(super) fn on_notice(&mut self, notice: &Notice) -> Outcome {
        match notice {
            Notice::Children(path) if path == layout::BROKERS => self.on_brokers(),
            Notice::Children(path) if path == layout::TOPICS => self.on_topics(),
            Notice::Children(path) if path == layout::DELETIONS => self.on_deletions(),
            Notice::Children(path) if path == layout::ISR_CHANGES => self.on_isr_changes(),
            Notice::Data(path) if path == layout::PREFERRED_ELECTION => self.on_preferred_election(),
            Notice::Data(path) => match path.rsplit_once('/') {
                Some((layout::BROKERS, _)) => self.on_brokers(),
                Some((layout::TOPICS, name)) => self.on_assignments(&[name.to_owned()]),
                _ => Ok(()),
            },
            _ => Ok(()),
        }
    }

    /// Queues these partitions, or all, for the brokers that fit.
    fn send(&mut self, selection: Option<&Selection>, is_for: impl Fn(i32) -> bool) {
        let body = self.reign.state.update(self.id, self.reign.epoch, selection);
        self.reign.queues.push(body, is_for);
    }

    /// Enacts the motion, and tells all brokers what is new. Returns the partitions that it changed.
    fn enact_and_send(&mut self, motion: Motion, selection: &Selection) -> Outcome<Selection> {
        let Enacted { written, reread: mut news } = self.enact(motion, selection)?;
        merge(&mut news, &written);
        if !news.is_empty() {
            self.send(Some(&news), |_| true);
        }
        Ok(written)
    }

    /// With a new leader, replicas may catch up, and one that was held out while it led falls behind.
    fn hold_election(&mut self, motion: Motion, selection: &Selection) -> Outcome<Selection> {
        let elected = self.enact_and_send(motion, selection)?;
        self.enact_and_send(Motion::FollowReplicas, &elected)?;
        Ok(elected)
    }

    /// Repairs the partitions, announces them all, and then lets their replicas rejoin.
    fn refresh(&mut self, selection: &Selection) -> Outcome {
        self.enact(Motion::Repair, selection)?;
        self.send(Some(selection), |_| true);
        self.enact_and_send(Motion::FollowReplicas, selection).map(drop)
    }

    fn hosted_by(&self, brokers: &[i32]) -> Selection {
        self.reign.state.select(|partition| partition.replicas.iter().any(|id| brokers.contains(id)))
    }

    /// Drops the brokers that are gone or have bounced, and returns them. A bounce is handled as a
    /// failure, and then as a start.
    fn forget_ended(&mut self, registered: &BTreeMap<i32, Registration>) -> Vec<i32> {
        let Reign { state, queues, shutting_down, .. } = self.reign;
        let has_ended =
            |(id, then): &(&i32, &Registration)| registered.get(id).is_none_or(|now| now.epoch != then.epoch);
        let ended: Vec<_> = state.brokers.iter().filter(has_ended).map(|(id, _)| *id).collect();
        for id in &ended {
            state.brokers.remove(id);
            shutting_down.remove(id);
            queues.close(*id);
        }
        ended
    }

    fn admit<'b>(&mut self, brokers: impl IntoIterator<Item = (&'b i32, &'b Registration)>) {
        for (id, broker) in brokers {
            self.reign.queues.open(*id, broker.clone());
            self.reign.state.brokers.insert(*id, broker.clone());
        }
    }

    fn on_brokers(&mut self) -> Outcome {
        let now = read_brokers(self.session, Watch::Yes)?;
        let failed = self.forget_ended(&now);
        if !failed.is_empty() {
            tracing::info!(brokers = ?failed, "brokers have failed");
            self.refresh(&self.hosted_by(&failed))?;
        }
        if now == self.reign.state.brokers {
            return Ok(());
        }

        let is_new = |id: &i32| self.reign.state.brokers.get(id) != now.get(id);
        let started: Vec<_> = now.keys().copied().filter(is_new).collect();
        tracing::info!(brokers = ?started, "brokers have started");
        self.admit(&now);
        let hosted = self.hosted_by(&started);
        self.enact(Motion::Repair, &hosted)?;
        self.send(None, |id| started.contains(&id));
        self.send(Some(&hosted), |id| !started.contains(&id));
        self.announce_deletions();
        self.enact_and_send(Motion::FollowReplicas, &hosted).map(drop)
    }

    fn on_topics(&mut self) -> Outcome {
        let known = &mut self.reign.state.topics;
        let changes = match self.session.changed_children(layout::TOPICS)? {
            Some(changes) => changes,
            None => {
                let listed = self.session.children(layout::TOPICS, Watch::Yes)?.unwrap_or_default();
                let unlisted = known.keys().filter(|name| listed.binary_search(name).is_err());
                let unlisted = Vec::from_iter(unlisted.map(|name| (name.clone(), false)));
                listed.into_iter().map(|name| (name, true)).chain(unlisted).collect()
            }
        };
        let mut added = Vec::new();
        let mut has_vanished = false;
        for (name, is_there) in changes {
            if !is_there {
                // If it is known still, someone has removed its node by hand.
                has_vanished |= known.remove(&name).is_some();
            } else if !known.contains_key(&name) && is_topic_node(&name) {
                added.push(name);
            }
        }
        if has_vanished {
            self.send(None, |_| true);
        }
        self.on_assignments(&added)
    }

    fn on_assignments(&mut self, names: &[String]) -> Outcome {
        let life = |state: &ClusterState, name: &String| state.topics.get(name).map(|topic| topic.created_in);
        let lives: Vec<_> =
            names.iter().filter_map(|name| Some((name, life(&self.reign.state, name)?))).collect();
        let mut added = self.read_topics(names)?;
        if lives.iter().any(|(name, then)| life(&self.reign.state, name) != Some(*then)) {
            // Someone has replaced a topic by hand. Only a full update takes the old one out of the caches.
            self.send(None, |_| true);
        }
        // Partitions that are added to a topic during its deletion go with it.
        added.retain(|name, _| self.reign.state.topics[name].deletion.is_none());
        if added.is_empty() { Ok(()) } else { self.refresh(&added) }
    }

    /// Also gives an id to each topic that lacks one.
    fn read_topics(&mut self, names: &[String]) -> Outcome<Selection> {
        let added = self.reign.state.read_topics(self.session, names, Watch::Yes)?;
        self.check_reign(&added)?;
        for name in added.keys() {
            let Some(topic) = self.reign.state.topics.get_mut(name).filter(|topic| topic.id.is_none()) else {
                continue;
            };
            topic.id = Some(random_id(self.random));
            let write = Op::set(
                layout::child(layout::TOPICS, name),
                topic.assignment().encode(),
                Some(topic.version),
            );
            self.write(vec![write])?;
        }
        Ok(added)
    }

    fn on_isr_changes(&mut self) -> Outcome {
        let news = self.reign.isr_changes.read::<PartitionList>(self.session, 0)?;
        let changed = self.listed(&news.items);
        if !changed.is_empty() {
            self.reread(&changed)?;
            self.refresh(&changed)?;
        }
        self.reign.isr_changes.acknowledge(&news);
        self.write_each(news.purge)
    }

    fn listed(&self, lists: &[PartitionList]) -> Selection {
        let listed = lists.iter().flat_map(|list| &list.partitions);
        self.reign.state.select_named(listed.map(|listed| (&*listed.topic, listed.partition)))
    }

    fn on_preferred_election(&mut self) -> Outcome {
        let Some(node) = self.session.read_one(layout::PREFERRED_ELECTION, Watch::Yes)? else {
            return Ok(());
        };
        let selection =
            self.listed(PartitionList::from_node(layout::PREFERRED_ELECTION, Some(&node)).as_slice());
        self.hold_election(Motion::Preferred, &selection)?;
        self.write_each(vec![Op::delete(layout::PREFERRED_ELECTION)])
    }

    /// Gives leaderships back to the brokers that lack too many of those that prefer them.
    pub(super) fn check_balance(&mut self) -> Outcome {
        let settings = self.shared.configs.of_broker(self.id);
        let interval = Duration::from_secs(settings.number("leader.imbalance.check.interval.seconds") as u64);
        self.reign.balance_check = Some(after(self.now, interval));
        let count = |selection: &Selection| selection.values().map(Vec::len).sum::<usize>() as i64;
        for id in self.reign.state.brokers.keys().copied().collect::<Vec<_>>() {
            let state = &self.reign.state;
            let preferred = count(&state.select(|partition| partition.replicas[0] == id));
            let lost = state.select(|partition| {
                partition.replicas[0] == id
                    && partition.state.as_ref().is_some_and(|state| state.leader != id)
            });
            if count(&lost) * 100 > preferred * settings.number("leader.imbalance.per.broker.percentage") {
                self.hold_election(Motion::Preferred, &lost)?;
            }
        }
        Ok(())
    }

    /// A setting may now allow an unclean election.
    pub(super) fn on_configs(&mut self, changed: &[Entity]) -> Outcome {
        let state = &self.reign.state;
        let is_leaderless =
            |partition: &PartitionInfo| partition.state.as_ref().is_some_and(|it| it.leader < 0);
        let may_matter = |entity: &Entity| match entity {
            Entity::Topic(name) => {
                state.topics.get(name).is_some_and(|it| it.partitions.iter().any(is_leaderless))
            }
            _ => true,
        };
        if changed.iter().any(may_matter) {
            self.hold_election(Motion::Repair, &state.select(is_leaderless))?;
        }
        Ok(())
    }
}
