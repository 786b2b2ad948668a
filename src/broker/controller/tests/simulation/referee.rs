//! A store that fails on purpose, and that checks each commit against its own record.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash};
use std::io;
use std::sync::Arc;

use crate::TopicId;
use crate::broker_side::controller::configs::Settings;
use crate::broker_side::controller::layout::{self, Assignment, PartitionState, Stored};
use crate::broker_side::controller::store::memory::MemoryStore;
use crate::broker_side::controller::store::{
    Action, Op, Session, Store, StoreError, StoreResult, Watch, Watcher, Znode,
};
use crate::broker_side::controller::{Replicas, Shared};
use crate::sync::Mutex;

pub(super) type Counts = BTreeMap<&'static str, usize>;

/// Who is calling the store.
#[derive(Clone, Default)]
pub(super) enum Caller {
    /// A tool or a partition's leader. Its calls never fail.
    #[default]
    Outsider,
    /// A node, for a client. It needn't be the controller.
    Admin,
    Node {
        id: i32,
        shared: Arc<Shared>,
        forces_unclean: bool,
    },
}

#[derive(Default)]
pub(super) struct Record {
    pub(super) caller: Caller,
    pub(super) random: fastrand::Rng,
    /// Of each thousand calls.
    pub(super) failing: u32,
    pub(super) held_out: BTreeSet<(String, i32, i32)>,
    pub(super) topics: BTreeMap<String, Assignment>,
    pub(super) states: BTreeMap<(String, usize), PartitionState>,
    pub(super) marked: BTreeSet<String>,
    pub(super) counts: Counts,
    pub(super) history: DefaultHasher,
    deleted: BTreeSet<String>,
    epoch: i32,
    /// The session that won the last election.
    elected: i64,
}

#[derive(Clone)]
pub(super) struct Referee {
    pub(super) store: MemoryStore,
    pub(super) record: Arc<Mutex<Record>>,
}

struct Observed {
    session: Box<dyn Session>,
    referee: Referee,
}

impl Store for Referee {
    fn connect(&self, watcher: Watcher) -> StoreResult<Box<dyn Session>> {
        if self.record.lock().fault().is_some() {
            return Err(StoreError::Failed("no connection".into()));
        }
        Ok(Box::new(Observed { session: self.store.connect(watcher)?, referee: self.clone() }))
    }
}

impl Replicas for Referee {
    fn is_held_out(&self, topic: &str, partition: i32, broker: i32) -> bool {
        self.record.lock().held_out.contains(&(topic.to_owned(), partition, broker))
    }

    fn delete_topic(&self, name: &str, id: Option<TopicId>) -> io::Result<()> {
        let mut record = self.record.lock();
        assert!(record.marked.contains(name), "the records of {name} go without a marker");
        assert_eq!(record.topics[name].id, id, "the records of another {name} go");
        record.fault().map_or(Ok(()), |_| Err(io::Error::other("a bad disk")))
    }
}

enum Fault {
    Before,
    After,
    Expiry,
}

impl Observed {
    fn call<T>(&self, work: impl FnOnce() -> StoreResult<T>) -> StoreResult<T> {
        let (fault, lost) = (self.referee.record.lock().fault(), || StoreError::Failed("lost".into()));
        match fault {
            None => work(),
            Some(Fault::Before) => Err(lost()),
            Some(Fault::After) => work().and_then(|_| Err(lost())),
            Some(Fault::Expiry) => {
                self.referee.store.expire(self.id());
                work()
            }
        }
    }
}

impl Session for Observed {
    fn id(&self) -> i64 {
        self.session.id()
    }

    fn read(&self, paths: &[String], watch: Watch) -> StoreResult<Vec<Option<Znode>>> {
        self.call(|| self.session.read(paths, watch))
    }

    fn children(&self, path: &str, watch: Watch) -> StoreResult<Option<Vec<String>>> {
        self.call(|| self.session.children(path, watch))
    }

    fn commit(&self, ops: &[Op]) -> StoreResult<()> {
        let mut took_effect = false;
        let outcome = self.call(|| {
            let outcome = self.session.commit(ops);
            took_effect = outcome.is_ok();
            outcome
        });
        let mut record = self.referee.record.lock();
        match outcome {
            Err(StoreError::Conflict(index, _)) if ops[index].path == layout::CONTROLLER_EPOCH => {
                record.count("fenced writes")
            }
            Err(StoreError::Conflict(index, _)) if ops[index].path.ends_with("/state") => {
                record.count("conflicts over a state")
            }
            Err(_) if took_effect => record.count("writes whose reply was lost"),
            _ => {}
        }
        ops.iter().filter(|_| took_effect).for_each(|op| record.observe(self.id(), op));
        outcome
    }
}

fn decode<T: Stored>(data: &[u8]) -> T {
    T::decode(&Znode { data: data.to_vec(), ..Znode::default() }).unwrap()
}

fn under<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    path.strip_prefix(folder)?.strip_prefix('/')
}

pub(super) fn allows_unclean(settings: &Settings) -> bool {
    settings.flag("unclean.leader.election.enable")
}

impl Record {
    pub(super) fn count(&mut self, what: &'static str) {
        *self.counts.entry(what).or_default() += 1;
    }

    fn fault(&mut self) -> Option<Fault> {
        let fails = !matches!(self.caller, Caller::Outsider) && self.random.u32(..1000) < self.failing;
        fails.then(|| match self.random.u8(..7) {
            0 => Fault::Expiry,
            1..4 => Fault::Before,
            _ => Fault::After,
        })
    }

    fn observe(&mut self, session: i64, Op { path, action }: &Op) {
        let data = match action {
            Action::Check(_) => return,
            Action::Create(data, _) | Action::Set(data, _) => Some(&data[..]),
            Action::Delete => None,
        };
        (session, path, data).hash(&mut self.history);

        let folders = [layout::TOPICS, layout::DELETIONS, layout::ISR_CHANGES];
        let is_reserved = folders.iter().any(|folder| under(folder, path).is_some())
            || path == layout::PREFERRED_ELECTION
            || (path == layout::CONTROLLER && data.is_none());
        if is_reserved && matches!(self.caller, Caller::Node { .. }) {
            assert_eq!(session, self.elected, "a deposed controller has changed {path}");
        }

        if let (layout::CONTROLLER_EPOCH, Action::Set(data, _)) = (&**path, action) {
            assert_eq!(
                *data,
                (self.epoch + 1).to_string().into_bytes(),
                "the controller epoch must rise by 1"
            );
            (self.epoch, self.elected) = (self.epoch + 1, session);
            if self.epoch > 1 {
                self.count("takeovers");
            }
        } else if let Some(name) = under(layout::DELETIONS, path) {
            match data {
                Some(_) => self.marked.insert(name.to_owned()),
                None => self.marked.remove(name),
            };
        } else if let Some(rest) = under(layout::TOPICS, path) {
            match rest.split('/').collect::<Vec<_>>()[..] {
                [name] => self.observe_topic(name, data.map(decode)),
                [name, _, number, _] => self.observe_state(name, number.parse().unwrap(), data.map(decode)),
                _ => {}
            }
        }
    }

    fn observe_topic(&mut self, name: &str, assignment: Option<Assignment>) {
        let Some(assignment) = assignment else {
            assert!(self.marked.contains(name), "{name} goes without a marker");
            self.topics.remove(name);
            self.deleted.insert(name.to_owned());
            return self.count("deletions");
        };
        if self.deleted.remove(name) {
            self.count("recreations");
        }
        if let Some(old) = self.topics.insert(name.to_owned(), assignment) {
            let new = &self.topics[name];
            assert!(new.id == old.id && new.replicas.starts_with(&old.replicas), "{old:?} became {new:?}");
            self.count("expansions");
        }
    }

    fn observe_state(&mut self, name: &str, number: usize, state: Option<PartitionState>) {
        let key = (name.to_owned(), number);
        let Some(new) = state else {
            assert!(self.marked.contains(name), "a state of {name} goes without a marker");
            return drop(self.states.remove(&key));
        };
        let (old, replicas) = (self.states.insert(key, new.clone()), &self.topics[name].replicas[number]);
        let check = |holds: bool, rule: &str| assert!(holds, "{rule}: {name}-{number} {old:?} to {new:?}");
        check(!new.isr.is_empty(), "the ISR is never empty");
        check(new.isr.iter().all(|id| replicas.contains(id)), "the ISR is within the replicas");
        check(BTreeSet::from_iter(&new.isr).len() == new.isr.len(), "the ISR has no repeats");
        check(new.leader == -1 || new.isr.contains(&new.leader), "the leader is in the ISR");
        let Caller::Node { id, shared, forces_unclean } = &self.caller else { return };
        check(new.controller_epoch == self.epoch, "a state has its controller's epoch");
        let Some(old) = &old else { return check(new.leader_epoch == 0, "the first epoch is 0") };

        let least = old.leader_epoch + i32::from(new.leader != old.leader);
        check((least..=old.leader_epoch + 1).contains(&new.leader_epoch), "a new leader has the next epoch");
        check(new.controller_epoch >= old.controller_epoch, "controller epochs only rise");
        if new.leader == -1 {
            check(new.isr.iter().all(|id| old.isr.contains(id)), "nobody catches up without a leader");
            self.count("partitions left offline");
        } else if !old.isr.contains(&new.leader) {
            // A node acts on the settings that it has heard of. That it hears of all is checked at the end.
            let is_allowed = *forces_unclean || allows_unclean(&shared.configs.of_topic(name, *id));
            check(is_allowed, "a clean leader comes from the ISR");
            check(new.isr.len() == 1 && new.leader_recovery_state == 1, "an unclean leader recovers alone");
            self.count(if *forces_unclean { "forced unclean elections" } else { "unclean elections" });
        } else if new.leader != old.leader {
            self.count("clean elections");
        }
    }
}
