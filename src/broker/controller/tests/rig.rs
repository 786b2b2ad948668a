//! Nodes on any store, driven from the test's thread. Notices may come late, and from other threads.

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{io, thread};

use serde_json::json;

use crate::broker_side::cache::MetadataCache;
use crate::broker_side::controller::admin::Placement;
use crate::broker_side::controller::configs::Configs;
use crate::broker_side::controller::layout::{self, Overrides, PartitionState, Registration, Stored};
use crate::broker_side::controller::store::memory::MemoryStore;
use crate::broker_side::controller::store::{Mode, Op, Session, Store, StoreResult, Watch, Watcher, Znode};
use crate::broker_side::controller::{Active, Controller, Event, Outcome, Replicas, Shared};
use crate::sync::Mutex;
use crate::time::unix_ms;
use crate::wire::update_metadata::NEWEST_VERSION;
use crate::{ErrorCode, NodeId, TopicId};

/// Only a failing test waits this long.
pub(super) const PATIENCE: Duration = Duration::from_secs(20);

/// A store with an empty root that no other test uses.
#[derive(Clone)]
pub(super) struct Site {
    pub(super) store: Arc<dyn Store>,
    /// Ends the session with this id as a timeout would, now or soon.
    pub(super) expire: Arc<dyn Fn(i64) + Send + Sync>,
}

impl Site {
    pub(super) fn in_memory() -> Self {
        let store = MemoryStore::new();
        Self { store: Arc::new(store.clone()), expire: Arc::new(move |session| store.expire(session)) }
    }
}

impl Store for Site {
    fn connect(&self, watcher: Watcher) -> StoreResult<Box<dyn Session>> {
        self.store.connect(watcher)
    }
}

pub(super) fn partition_list(topic: &str, partition: usize) -> String {
    json!({"version": 1, "partitions": [{"topic": topic, "partition": partition}]}).to_string()
}

#[derive(Default)]
pub(super) struct Logs {
    pub(super) deleted: Mutex<Vec<String>>,
    /// Out of every ISR.
    pub(super) held_out: Mutex<Vec<i32>>,
}

impl Replicas for Logs {
    fn is_held_out(&self, _: &str, _: i32, broker: i32) -> bool {
        self.held_out.lock().contains(&broker)
    }

    fn delete_topic(&self, name: &str, _: Option<TopicId>) -> io::Result<()> {
        self.deleted.lock().push(name.to_owned());
        Ok(())
    }
}

pub(super) struct Rig {
    pub(super) site: Site,
    pub(super) nodes: BTreeMap<i32, Controller>,
    inboxes: BTreeMap<i32, mpsc::Receiver<Event>>,
    /// These handle no events, but their caches take updates.
    pub(super) paused: Vec<i32>,
    /// It moves only when a test moves it, or when a node waits to recover.
    pub(super) now: Instant,
    pub(super) tool: Box<dyn Session>,
    pub(super) logs: Arc<Logs>,
    /// For the nodes that start from now on.
    pub(super) settings: BTreeMap<String, String>,
}

impl Rig {
    /// Starts the brokers from 1 to `count`. The first is the controller.
    pub(super) fn new(site: Site, count: i32) -> Self {
        let mut rig = Self {
            tool: site.connect(Arc::new(drop)).unwrap(),
            site,
            nodes: BTreeMap::new(),
            inboxes: BTreeMap::new(),
            paused: Vec::new(),
            now: Instant::now(),
            logs: Arc::default(),
            settings: BTreeMap::new(),
        };
        (1..=count).for_each(|id| rig.start(id));
        rig.until_brokers_are_known();
        rig
    }

    pub(super) fn start(&mut self, id: i32) {
        let (queue, inbox) = mpsc::channel();
        let configs = Configs::new(self.settings.clone());
        let controller = Controller::new(
            id,
            Registration::new("PLAINTEXT", "host", 9000 + id as u16, None),
            Arc::new(MetadataCache::new("test").trusting_full_updates()),
            Arc::new(Shared { store: Box::new(self.site.clone()), configs, replicas: self.logs.clone() }),
            Arc::new(move |notice| drop(queue.send(Event::Store(notice)))),
            fastrand::Rng::new(),
            (self.now, unix_ms()),
        );
        self.nodes.insert(id, controller);
        self.inboxes.insert(id, inbox);
        self.until("the node has registered", |rig| rig.nodes[&id].is_in_step());
    }

    pub(super) fn stop(&mut self, id: i32) {
        self.nodes.remove(&id);
        self.until_brokers_are_known();
    }

    pub(super) fn node(&mut self, id: i32) -> &mut Controller {
        self.nodes.get_mut(&id).unwrap()
    }

    pub(super) fn as_controller<T>(
        &mut self,
        id: i32,
        work: impl FnOnce(&mut Active<'_>) -> Outcome<T>,
    ) -> Option<T> {
        let now = self.now;
        self.node(id).as_controller(now, work)
    }

    /// Does all that can be done without waiting.
    pub(super) fn run(&mut self) {
        let running: Vec<_> = self.nodes.keys().copied().filter(|id| !self.paused.contains(id)).collect();
        while running.iter().filter(|id| self.turn(**id)).count() > 0 {}
    }

    fn turn(&mut self, id: i32) -> bool {
        let (event, now) = (self.inboxes[&id].try_recv().ok(), self.now);
        let had_event = event.map(|event| self.node(id).handle(event, now)).is_some();
        let deliveries = self.node(id).tick(now);
        for delivery in &deliveries {
            let answer = self.nodes.get(&delivery.ticket.broker).map(|node| {
                node.cache
                    .apply(&delivery.body(), NEWEST_VERSION)
                    .unwrap()
                    .refusal()
                    .unwrap_or(ErrorCode::NONE)
            });
            self.node(id).handle(Event::Delivered(delivery.ticket, answer), now);
        }
        had_event || !deliveries.is_empty()
    }

    #[track_caller]
    pub(super) fn until(&mut self, what: &str, holds: impl Fn(&Self) -> bool) {
        let start = Instant::now();
        loop {
            self.run();
            if holds(self) {
                return;
            }
            assert!(start.elapsed() < PATIENCE, "waited in vain until {what}");
            let retries = self
                .nodes
                .values()
                .filter_map(|node| node.recover_at.or_else(|| node.reign.as_ref()?.queues.next_retry()));
            self.now = retries.min().map_or(self.now, |at| at.max(self.now));
            thread::sleep(Duration::from_millis(2));
        }
    }

    #[track_caller]
    pub(super) fn until_brokers_are_known(&mut self) {
        self.until("each cache has the live brokers", |rig| {
            let knows = |node: &Controller| {
                node.cache
                    .view()
                    .cluster()
                    .nodes()
                    .iter()
                    .map(|it| it.id().get())
                    .eq(rig.nodes.keys().copied())
            };
            rig.nodes.values().all(knows)
        });
    }

    /// Until every cache has this leader, leader epoch and ISR for the partition.
    #[track_caller]
    pub(super) fn until_cached(&mut self, topic: &str, partition: i32, wanted: Option<(i32, i32, &[i32])>) {
        self.until(&format!("each cache has {wanted:?} for {topic}-{partition}"), |rig| {
            rig.nodes.values().all(|node| {
                let view = node.cache.view();
                let found = view.cluster().partition(topic, partition).map(|it| {
                    let isr: Vec<_> = it.isr().map(NodeId::get).collect();
                    (it.leader_id().map_or(-1, NodeId::get), it.leader_epoch().unwrap(), isr)
                });
                found == wanted.map(|(leader, epoch, isr)| (leader, epoch, isr.to_vec()))
            })
        });
    }

    /// Those who think they are the controller, with their epochs.
    pub(super) fn reigns(&self) -> Vec<(i32, i32)> {
        self.nodes.iter().filter_map(|(id, node)| Some((*id, node.reign.as_ref()?.epoch))).collect()
    }

    /// All the replicas must be live.
    pub(super) fn create(&mut self, topic: &str, replicas: &[&[i32]]) {
        let placement = Placement::Exactly(replicas.iter().map(|ids| ids.to_vec()).collect());
        let node = self.nodes.values_mut().next_back().unwrap();
        node.create_topic(topic, &placement, &Overrides::default(), false).unwrap();
        self.until_cached(topic, 0, Some((replicas[0][0], 0, replicas[0])));
    }

    pub(super) fn read(&self, path: &str) -> Option<Znode> {
        self.tool.read_one(path, Watch::No).unwrap()
    }

    pub(super) fn children(&self, path: &str) -> Vec<String> {
        self.tool.children(path, Watch::No).unwrap().unwrap()
    }

    /// Creates or overwrites.
    pub(super) fn put(&self, path: &str, data: impl Into<Vec<u8>>) {
        self.tool.commit(&[Op::replace(path, data, self.read(path).as_ref())]).unwrap();
    }

    pub(super) fn post(&self, prefix: &str, data: impl Into<Vec<u8>>) {
        self.tool.commit(&[Op::create(prefix, data, Mode::Sequential)]).unwrap();
    }

    pub(super) fn state(&self, topic: &str, partition: usize) -> PartitionState {
        PartitionState::decode(&self.read(&layout::state_path(topic, partition)).unwrap()).unwrap()
    }

    /// As a leader does, but without a notification.
    pub(super) fn write_isr(&self, topic: &str, partition: usize, isr: &[i32]) {
        let state = PartitionState { isr: isr.to_vec(), ..self.state(topic, partition) };
        self.put(&layout::state_path(topic, partition), state.encode());
    }
}
