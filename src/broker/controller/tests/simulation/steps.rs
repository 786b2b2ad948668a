//! What can happen next.

use std::sync::Arc;
use std::time::Duration;

use super::world::{Fate, World};
use crate::broker_side::controller::Motion;
use crate::broker_side::controller::admin::{Edit, Placement};
use crate::broker_side::controller::configs::Entity;
use crate::broker_side::controller::layout::{self, Overrides, PartitionState, Stored};
use crate::broker_side::controller::notifications::Notifications;
use crate::broker_side::controller::store::{Mode, Op, Watch};
use crate::broker_side::controller::tests::rig::partition_list;

pub(super) const TOPICS: [&str; 3] = ["a", "b", "c"];
pub(super) const UNCLEAN: &str = "unclean.leader.election.enable";

impl World {
    pub(super) fn step(&mut self) {
        let id = self.random.i32(0..self.size);
        let topic = TOPICS[self.random.usize(..TOPICS.len())];
        match self.random.u32(..100) {
            0..18 => drop(self.turn(id)),
            18..42 => {
                let id = self.some_controller().unwrap_or(id);
                self.turn(id);
            }
            42..60 if !self.network.is_empty() => {
                let fate = [Fate::Lost, Fate::AnswerLost].get(self.random.usize(..12)).copied();
                let index = self.random.usize(..self.network.len());
                self.deliver(index, fate.unwrap_or(Fate::Answered));
            }
            42..60 => drop((0..self.size).filter(|id| self.turn(*id)).count()),
            60..66 => {
                self.now += Duration::from_millis([10, 100, 100, 100, 6000, 301_000][self.random.usize(..6)])
            }
            66..82 => self.upset(id),
            82..91 => self.administer(id, topic),
            _ => self.meddle(id, topic),
        }
    }

    /// One of those who think they are.
    fn some_controller(&mut self) -> Option<i32> {
        let reigning = self.nodes.iter().filter(|(_, node)| node.controller.reign.is_some());
        self.random.choice(reigning.map(|(id, _)| *id).collect::<Vec<_>>())
    }

    fn upset(&mut self, id: i32) {
        match self.random.u32(..16) {
            0 => self.crash(id),
            1 => drop(self.nodes.remove(&id)),
            2 => {
                self.nodes.remove(&id);
                self.start(id);
            }
            3..7 => (0..self.size).for_each(|id| self.start(id)),
            7 => self.orphans.clear(),
            8 => {
                let session = self.nodes.get(&id).and_then(|node| node.controller.session.as_ref());
                session.inspect(|session| self.referee.store.expire(session.id()));
            }
            9 | 10 => {
                // The others get to stand before the old controller hears of it.
                let old = self.claimant();
                if self.outsider.commit(&[Op::delete(layout::CONTROLLER)]).is_ok() && old != Some(id) {
                    while self.turn(id) {}
                }
            }
            11 => self.nodes.get_mut(&id).into_iter().for_each(|node| node.is_paused = true),
            12..15 => self.nodes.values_mut().for_each(|node| node.is_paused = false),
            _ => {
                let Some((controller, node)) = self.some_controller().zip(self.nodes.get_mut(&id)) else {
                    return;
                };
                node.is_shutting_down = true;
                self.on_node(controller, false, |controller, now| {
                    controller.as_controller(now, |active| active.shut_down(id));
                });
                self.record().count("controlled shutdowns");
            }
        }
    }

    pub(super) fn create(&mut self, id: i32, topic: &str) {
        let placement = Placement::Counts(Some(self.random.i32(1..=2)), Some(self.random.i32(1..=3)));
        let config =
            (self.random.u8(..3) == 0).then(|| (UNCLEAN.into(), "true".into())).into_iter().collect();
        self.as_admin(id, |node| node.create_topic(topic, &placement, &Overrides { config }, false));
    }

    /// Many of these are refused, which is as good a history as any.
    fn administer(&mut self, id: i32, topic: &str) {
        match self.random.u32(..9) {
            0 => self.create(id, topic),
            1..4 => {
                let missing = TOPICS.into_iter().find(|name| !self.record().topics.contains_key(*name));
                self.create(id, missing.unwrap_or(topic));
            }
            4 => {
                let count = self.random.i32(2..=4);
                self.as_admin(id, |node| node.add_partitions(topic, count, None, false));
            }
            5 | 6 => self.as_admin(id, |node| node.delete_topic(topic)),
            kind => {
                let entity = if kind == 7 { Entity::Topic(topic.into()) } else { Entity::AllBrokers };
                let edit = match self.random.u8(..3) {
                    0 => Edit::Delete,
                    flag => Edit::Set((flag == 1).to_string()),
                };
                self.as_admin(id, |node| node.alter_config(&entity, &[(UNCLEAN.into(), edit)], false));
            }
        }
    }

    fn meddle(&mut self, id: i32, topic: &str) {
        let number = self.random.usize(..2);
        match self.random.u32(..10) {
            kind @ 0..3 => {
                let motion = [Motion::Preferred, Motion::Unclean, Motion::MoveTo(id)][kind as usize];
                self.some_controller().into_iter().for_each(|controller| self.elect(controller, motion));
            }
            3 => {
                let list = partition_list(topic, number);
                // The last request may still be there.
                let _ =
                    self.outsider.commit(&[Op::create(layout::PREFERRED_ELECTION, list, Mode::Persistent)]);
            }
            4 | 5 => {
                let replica = (topic.to_owned(), number as i32, id);
                let was_held = self.record().held_out.remove(&replica);
                self.record().held_out.extend((!was_held).then_some(replica));
                // Without a controller, the next one sees to it.
                self.claimant().into_iter().for_each(|id| self.elect(id, Motion::FollowReplicas));
            }
            6..9 => self.change_isr_as_leader(topic, number, id),
            _ => self.post_isr_changes(),
        }
    }

    fn elect(&mut self, id: i32, motion: Motion) {
        let record = Arc::clone(&self.referee.record);
        self.on_node(id, motion == Motion::Unclean, |controller, now| {
            let outcomes = controller.as_controller(now, |active| active.elect(motion, None));
            let record = record.lock();
            for (name, number, _) in outcomes.into_iter().flatten().filter(|it| it.2.unless_none().is_none())
            {
                let leader = record.states[&(name.clone(), number as usize)].leader;
                let is_done = match motion {
                    Motion::Preferred => leader == record.topics[&name].replicas[number as usize][0],
                    Motion::MoveTo(wanted) => leader == wanted,
                    _ => leader != -1,
                };
                assert!(is_done, "{motion:?} is said to be done, but {leader} leads {name}-{number}");
            }
        });
    }

    fn change_isr_as_leader(&mut self, topic: &str, number: usize, follower: i32) {
        let path = layout::state_path(topic, number);
        let Some(node) = self.outsider.read_one(&path, Watch::No).unwrap() else { return };
        let mut state = PartitionState::decode(&node).unwrap();
        let is_follower =
            follower != state.leader && self.record().topics[topic].replicas[number].contains(&follower);
        if !is_follower || !self.nodes.contains_key(&state.leader) {
            return;
        }
        match state.isr.iter().position(|id| *id == follower) {
            Some(position) => drop(state.isr.remove(position)),
            None => state.isr.push(follower),
        }
        self.outsider.commit(&[Op::set(path, state.encode(), Some(node.version))]).unwrap();
        self.unposted.push((topic.to_owned(), number));
        if self.random.bool() {
            self.post_isr_changes();
        }
    }

    pub(super) fn post_isr_changes(&mut self) {
        for (topic, number) in self.unposted.drain(..) {
            self.outsider.commit(&[Notifications::ISR.post(partition_list(&topic, number))]).unwrap();
        }
    }
}
