//! kmeta, through its public calls.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use kmeta::driver::LeaderHint;
use kmeta::{Metadata, NodeId};

use super::{Contender, Route, nanos};
use crate::results::Who;
use crate::support::model::frame;
use crate::support::sim::{Sim, config, secs};
use crate::support::workload::API_VERSION;
use crate::workloads::{Workload, Workloads};

pub struct Kmeta {
    pub metadata: Metadata,
    sim: Mutex<Sim>,
    /// Relaxed: it guards no data.
    is_updating: AtomicBool,
}

impl Contender for Kmeta {
    const WHO: Who = Who::Kmeta;

    fn new(_: &Workloads, workload: &Workload) -> Self {
        let sim = Sim { api_version: API_VERSION, ..Sim::new(config().metadata_max_idle(secs(1 << 30))) };
        workload.names.iter().for_each(|name| drop(sim.metadata.track(name)));
        Self { metadata: sim.metadata.clone(), sim: Mutex::new(sim), is_updating: false.into() }
    }

    fn update(&self, _: &Workloads, workload: &Workload) -> f64 {
        self.metadata.request_update();
        let mut sim = self.sim.lock().unwrap();
        let (fetch, frame) = (sim.request(), frame(&workload.body, API_VERSION, 0));
        self.is_updating.store(true, Relaxed);
        let nanos = nanos(|| self.metadata.update(fetch, &frame, sim.now).unwrap());
        self.is_updating.store(false, Relaxed);
        nanos
    }

    fn add_topic(&self, _: &Workloads, added: &Workload) -> f64 {
        self.metadata.forget(&added.names[0]);
        let (mut sim, frame) = (self.sim.lock().unwrap(), frame(&added.body, API_VERSION, 0));
        let nanos = nanos(|| (self.metadata.track(&added.names[0]), sim.answer_next(&frame)));
        // A full fetch would have taken the routes of all other topics away.
        assert!(self.metadata.snapshot().topics().take(2).all(|topic| topic.error().is_none()));
        nanos
    }

    fn router(&self) -> impl FnMut(&str, &[u8]) -> Route {
        let mut reader = self.metadata.reader();
        #[inline(always)]
        move |topic, key| Self::plain(reader.route(topic, key).unwrap())
    }

    fn hint(&self, topic: &str, (partition, leader, epoch): Route) {
        let hint = LeaderHint::new(topic, partition, NodeId::new(leader), epoch);
        assert_eq!(self.metadata.apply_leader_hints(&[hint], &[]).unwrap(), 1);
    }
}

impl Kmeta {
    pub fn is_updating(&self) -> bool {
        self.is_updating.load(Relaxed)
    }

    #[inline(always)]
    pub fn plain(route: kmeta::Route) -> Route {
        (route.partition(), route.leader_id().map_or(-1, NodeId::get), route.leader_epoch().unwrap_or(-1))
    }
}
