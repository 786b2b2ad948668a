//! The nodes, the network between them, and the clock.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::referee::{Caller, Record, Referee};
use crate::broker_side::cache::MetadataCache;
use crate::broker_side::controller::configs::Configs;
use crate::broker_side::controller::layout::{self, Registration};
use crate::broker_side::controller::store::memory::MemoryStore;
use crate::broker_side::controller::store::{Session, Store, Watch};
use crate::broker_side::controller::{Controller, Delivery, Event, Shared};
use crate::sync::{Mutex, MutexGuard};
use crate::wire::update_metadata::NEWEST_VERSION;
use crate::{ErrorCode, NodeId, TopicId};

type Inbox = Arc<Mutex<VecDeque<Event>>>;
/// An epoch and its leader.
type Leadership = (Option<i32>, Option<NodeId>);

/// One life of a process.
pub(super) struct Node {
    pub(super) controller: Controller,
    inbox: Inbox,
    pub(super) is_paused: bool,
    pub(super) is_shutting_down: bool,
    /// The highest controller epoch that its cache has taken.
    heard: i32,
    leaderships: HashMap<(Option<TopicId>, i32), Leadership>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fate {
    Answered,
    AnswerLost,
    Lost,
}

pub(super) struct World {
    pub(super) random: fastrand::Rng,
    pub(super) size: i32,
    pub(super) nodes: BTreeMap<i32, Node>,
    /// Updates on their way, each with where its answer goes.
    pub(super) network: Vec<(Delivery, Inbox)>,
    /// Of crashed nodes, until they time out.
    pub(super) orphans: Vec<Box<dyn Session>>,
    /// The partitions whose leaders have yet to post their ISR changes.
    pub(super) unposted: Vec<(String, usize)>,
    pub(super) outsider: Box<dyn Session>,
    pub(super) referee: Referee,
    pub(super) now: Instant,
    start: Instant,
}

impl World {
    pub(super) fn new(seed: u64) -> Self {
        let (mut random, mut record, now) =
            (fastrand::Rng::with_seed(seed), Record::default(), Instant::now());
        record.random = random.fork();
        let referee = Referee { store: MemoryStore::new(), record: Arc::new(Mutex::new(record)) };
        Self {
            size: random.i32(3..=5),
            random,
            nodes: BTreeMap::new(),
            network: Vec::new(),
            orphans: Vec::new(),
            unposted: Vec::new(),
            outsider: referee.connect(Arc::new(drop)).unwrap(),
            referee,
            now,
            start: now,
        }
    }

    pub(super) fn record(&self) -> MutexGuard<'_, Record> {
        self.referee.record.lock()
    }

    /// Does nothing to a node that runs.
    pub(super) fn start(&mut self, id: i32) {
        if self.nodes.contains_key(&id) {
            return;
        }
        let (inbox, referee) = (Inbox::default(), &self.referee);
        let shared = Shared {
            store: Box::new(referee.clone()),
            configs: Configs::new(BTreeMap::new()),
            replicas: Arc::new(referee.clone()),
        };
        let queue = inbox.clone();
        let controller = Controller::new(
            id,
            Registration::new("PLAINTEXT", "host", 9000 + id as u16, None),
            Arc::new(MetadataCache::new("simulated").trusting_full_updates()),
            Arc::new(shared),
            Arc::new(move |notice| queue.lock().push_back(Event::Store(notice))),
            self.random.fork(),
            // The store stamps nodes with the real time. From 1970 none looks old, whenever this runs.
            (self.start, 0),
        );
        let leaderships = HashMap::new();
        let node =
            Node { controller, inbox, is_paused: false, is_shutting_down: false, heard: 0, leaderships };
        self.nodes.insert(id, node);
        self.turn(id);
    }

    /// Its session outlives it.
    pub(super) fn crash(&mut self, id: i32) {
        self.orphans.extend(self.nodes.remove(&id).and_then(|node| node.controller.session));
    }

    /// The running node whose session holds the role.
    pub(super) fn claimant(&self) -> Option<i32> {
        let owner = self.outsider.read_one(layout::CONTROLLER, Watch::No).unwrap()?.owner;
        let holds = |node: &Node| node.controller.session.as_ref().map(|session| session.id()) == owner;
        self.nodes.iter().find(|(_, node)| holds(node)).map(|(id, _)| *id)
    }

    /// One round of a node's loop.
    pub(super) fn on_node(
        &mut self,
        id: i32,
        forces_unclean: bool,
        work: impl FnOnce(&mut Controller, Instant),
    ) {
        let Some(Node { controller, inbox, .. }) = self.nodes.get_mut(&id) else { return };
        let (record, expiries) = (&self.referee.record, controller.expiries);
        record.lock().caller = Caller::Node { id, shared: controller.shared.clone(), forces_unclean };
        work(controller, self.now);
        record.lock().caller = Caller::Node { id, shared: controller.shared.clone(), forces_unclean: false };
        self.network.extend(controller.tick(self.now).into_iter().map(|delivery| (delivery, inbox.clone())));
        record.lock().caller = Caller::Outsider;
        if controller.expiries != expiries {
            inbox.lock().clear();
            record.lock().count("expiries");
        }
    }

    pub(super) fn as_admin<T>(&mut self, id: i32, work: impl FnOnce(&mut Controller) -> T) {
        self.record().caller = Caller::Admin;
        self.nodes.get_mut(&id).map(|node| work(&mut node.controller));
        self.record().caller = Caller::Outsider;
    }

    /// Handles one event, or else what is due. Says whether there was either.
    pub(super) fn turn(&mut self, id: i32) -> bool {
        let Some(node) = self.nodes.get(&id).filter(|node| !node.is_paused) else { return false };
        let event = node.inbox.lock().pop_front();
        let has_work = event.is_some() || node.controller.deadline().is_some_and(|at| at <= self.now);
        if has_work {
            self.on_node(id, false, |controller, now| {
                event.into_iter().for_each(|it| controller.handle(it, now))
            });
        }
        has_work
    }

    pub(super) fn deliver(&mut self, index: usize, fate: Fate) {
        let (delivery, sender) = self.network.swap_remove(index);
        let target = self.nodes.get_mut(&delivery.ticket.broker).filter(|_| fate != Fate::Lost);
        let code = target.map(|node| node.apply(&delivery.body(), &mut self.referee.record.lock()));
        sender.lock().push_back(Event::Delivered(delivery.ticket, code.filter(|_| fate == Fate::Answered)));
    }

    /// Runs until nothing is left but the periodic check of the balance.
    pub(super) fn settle(&mut self) {
        for _ in 0..1000 {
            let mut was_busy = !self.network.is_empty();
            while !self.network.is_empty() {
                let index = self.random.usize(..self.network.len());
                self.deliver(index, Fate::Answered);
            }
            for id in 0..self.size {
                was_busy |= self.turn(id);
            }
            if !was_busy {
                let next = self.nodes.values().filter_map(|node| node.controller.deadline()).min();
                let Some(soon) = next.filter(|at| *at < self.now + Duration::from_secs(1)) else { return };
                self.now = soon;
            }
        }
        panic!("the cluster never comes to rest");
    }
}

impl Node {
    fn apply(&mut self, body: &[u8], record: &mut Record) -> ErrorCode {
        let cache = &self.controller.cache;
        let (epoch, before) = (i32::from_be_bytes(body[5..9].try_into().unwrap()), cache.view());
        let (refusal, view) = (cache.apply(body, NEWEST_VERSION).unwrap().refusal(), cache.view());
        (self.controller.id, body, refusal.is_some()).hash(&mut record.history);
        if let Some(code) = refusal {
            assert!(Arc::ptr_eq(&before, &view), "a refused update has changed a cache");
            let is_deposed = code == ErrorCode::STALE_CONTROLLER_EPOCH;
            record.count(if is_deposed { "updates from the deposed" } else { "updates for an earlier life" });
            return code;
        }
        assert!(epoch >= self.heard, "a deposed controller has changed a cache");
        self.heard = epoch;
        for partition in view.cluster().topics().flat_map(|topic| topic.partitions()) {
            let is_replica = |id| partition.replicas().any(|replica| replica == id);
            assert!(partition.isr().len() > 0 && partition.isr().all(is_replica), "{partition:?}");
            let new = (partition.leader_epoch(), partition.leader_id());
            let old = self.leaderships.insert((partition.topic().id(), partition.id()), new);
            assert!(
                old.is_none_or(|old| old == new || old.0 < new.0),
                "a cache went from {old:?} to {new:?}"
            );
        }
        ErrorCode::NONE
    }
}
