//! A group of consumers that checks its promises with each poll.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::brokers::Brokers;
use super::groups::GROUP;
use super::world::{World, config};
use super::{TOPIC, ms, secs};
use crate::records::{BatchHeader, HEADER_BYTES};
use crate::{Compression, Config, Consumer, ConsumerEvent, Error, GroupProtocol, OffsetReset, Rebalance};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Protocol {
    Eager,
    Cooperative,
    Consumer,
}

impl Protocol {
    pub(super) const ALL: [Self; 3] = [Self::Eager, Self::Cooperative, Self::Consumer];

    pub(super) fn config(self) -> Config {
        match self {
            Self::Eager => grouped(),
            Self::Cooperative => grouped().partition_assignment_strategy("cooperative-sticky"),
            Self::Consumer => grouped().group_protocol(GroupProtocol::Consumer),
        }
    }
}

pub(super) fn append(brokers: &mut Brokers, partition: usize) {
    // Two records, with the values "a" and "b".
    let mut batch = [&[0; HEADER_BYTES][..], b"\x0e\0\0\0\x01\x02a\0\x0e\0\0\x02\x01\x02b\0"].concat();
    BatchHeader::unsent(2, 0, Compression::None, 0, 0).seal(&mut batch);
    brokers.partitions[partition].append(&batch).unwrap();
}

pub(super) fn grouped() -> Config {
    config()
        .group_id(GROUP)
        .auto_offset_reset(OffsetReset::Earliest)
        .session_timeout(secs(9))
        .max_poll_interval(secs(60))
}

pub(super) struct Member {
    pub(super) consumer: Consumer,
    pub(super) client: usize,
    /// What its callback has been told.
    pub(super) events: Arc<Mutex<Vec<Rebalance>>>,
    /// For each partition, the offset that must come next, once one has come since the assignment.
    next: BTreeMap<i32, i64>,
    pub(super) errors: Vec<Error>,
    /// For how many calls of `poll` it is busy after each `Revoked`, and how many of those are left.
    pub(super) dawdles: u32,
    busy: u32,
}

impl Member {
    pub(super) fn join(world: &mut World, config: Config) -> Self {
        let mut consumer = world.consumer(config);
        let events = Arc::<Mutex<Vec<_>>>::default();
        let log = events.clone();
        consumer.on_rebalance(move |_, event| log.lock().unwrap().push(event.clone()));
        consumer.subscribe([TOPIC]).unwrap();
        Self {
            consumer,
            client: world.clients.len() - 1,
            events,
            next: BTreeMap::new(),
            errors: Vec::new(),
            dawdles: 0,
            busy: 0,
        }
    }

    /// Takes all that has come, and checks that nothing is skipped or repeated within an assignment.
    pub(super) fn poll(&mut self, seen: &mut BTreeSet<(i32, i64)>) {
        if self.busy > 0 {
            return self.busy -= 1;
        }
        while let Some(event) = self.consumer.poll_event(Duration::ZERO).transpose() {
            match event {
                Ok(ConsumerEvent::Records(records)) => {
                    records.iter().for_each(|it| self.check(it.partition(), it.offset(), seen))
                }
                Ok(ConsumerEvent::Rebalance(Rebalance::Assigned { partitions })) => {
                    self.next.retain(|number, _| partitions.iter().all(|key| key.partition() != *number))
                }
                Ok(ConsumerEvent::Rebalance(Rebalance::Revoked { .. })) if self.dawdles > 0 => {
                    return self.busy = self.dawdles;
                }
                Ok(_) => {}
                Err(error) => self.errors.push(error),
            }
        }
    }

    fn check(&mut self, partition: i32, offset: i64, seen: &mut BTreeSet<(i32, i64)>) {
        let expected = self.next.insert(partition, offset + 1);
        assert!(expected.is_none_or(|expected| expected == offset), "{offset} came in place of {expected:?}");
        assert!(offset == 0 || seen.contains(&(partition, offset - 1)), "a record before {offset} is missed");
        seen.insert((partition, offset));
    }

    pub(super) fn partitions(&self) -> Vec<i32> {
        self.consumer.assignment().map(|key| key.partition()).collect()
    }

    /// Since the last call, such as "revoked [0, 1]".
    pub(super) fn story(&self) -> Vec<String> {
        let line = |event| {
            let (what, keys) = match event {
                Rebalance::Assigned { partitions } => ("assigned", partitions),
                Rebalance::Revoked { partitions } => ("revoked", partitions),
                Rebalance::Lost { partitions } => ("lost", partitions),
            };
            format!("{what} {:?}", Vec::from_iter(keys.iter().map(|key| key.partition())))
        };
        self.events.lock().unwrap().drain(..).map(line).collect()
    }

    pub(super) fn count(&self, is_counted: fn(&Rebalance) -> bool) -> usize {
        self.events.lock().unwrap().iter().filter(|event| is_counted(event)).count()
    }

    pub(super) fn losses(&self) -> usize {
        self.count(|event| matches!(event, Rebalance::Lost { .. }))
    }
}

pub(super) struct Group {
    pub(super) world: World,
    pub(super) members: Vec<Member>,
    pub(super) seen: BTreeSet<(i32, i64)>,
    pub(super) expects_errors: bool,
}

impl Group {
    pub(super) fn of(members: usize, config: Config, mut world: World) -> Self {
        let members = (0..members).map(|_| Member::join(&mut world, config.clone())).collect();
        Self { world, members, seen: BTreeSet::new(), expects_errors: false }
    }

    /// Its members have read a batch of each partition, and have nothing more to tell. The log of requests starts now.
    pub(super) fn settled(members: usize, config: Config, partitions: i32) -> Self {
        let mut world = World::new(1, partitions);
        (0..partitions as usize).for_each(|partition| append(&mut world.brokers, partition));
        let mut group = Self::of(members, config, world);
        group.catch_up();
        if members > 1 {
            group.poll_for(secs(10));
        }
        group.world.log.clear();
        group
    }

    pub(super) fn add(&mut self, config: Config) {
        self.members.push(Member::join(&mut self.world, config));
    }

    pub(super) fn poll_for(&mut self, time: Duration) {
        let end = self.world.elapsed() + time;
        while self.world.elapsed() < end {
            self.world.run_for(time.min(ms(250)));
            self.members.iter_mut().for_each(|member| member.poll(&mut self.seen));
            assert!(
                self.expects_errors || self.members.iter().all(|it| it.errors.is_empty()),
                "{:?}",
                Vec::from_iter(self.members.iter().map(|it| &it.errors))
            );
            let owned = Vec::from_iter(self.members.iter().flat_map(|member| member.consumer.assignment()));
            assert_eq!(
                BTreeSet::from_iter(&owned).len(),
                owned.len(),
                "a partition has two owners: {owned:?}"
            );
            for partition in 0..self.world.brokers.partitions.len() as i32 {
                let committed = self.world.brokers.committed(partition).unwrap_or(0);
                assert!(
                    committed == 0 || self.seen.contains(&(partition, committed - 1)),
                    "{committed} is ahead"
                );
            }
        }
    }

    /// Polls until all is read and each partition has an owner.
    pub(super) fn catch_up(&mut self) {
        for _ in 0..300 {
            self.poll_for(secs(1));
            let partitions = &self.world.brokers.partitions;
            let owned: usize = self.members.iter().map(|member| member.consumer.assignment().count()).sum();
            if owned == partitions.len()
                && self.seen.len() as i64 == partitions.iter().map(|it| it.end).sum::<i64>()
            {
                return;
            }
        }
        panic!("the group is stuck, with {} records", self.seen.len());
    }
}
