//! Seeded histories of a cluster and its lagging brokers, in which none of the `differences` applies.

use fastrand::Rng;

use crate::replay::{Replay, in_java};
use crate::support::count;
use crate::support::model::{Partition, Reply, Request, broker, failed_topic, reply, topic};
use crate::support::sim::{config, ms};

const NAMES: [&str; 3] = ["a", "b", "c"];
const STEPS: usize = 40;
const BATCH: u64 = 500;

struct History {
    random: Rng,
    replay: Replay,
    api_version: i16,
    /// The states that a broker may still be in. The last is the truth.
    states: Vec<Reply>,
    /// Lagging answers since the last full, current one.
    lagging: u8,
    /// Topics that were recreated with fewer partitions.
    shrunk: Vec<usize>,
    observes_epochs: bool,
}

impl History {
    fn generate(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let api_version = random.choice([4, 7, 8, 9, 10, 11, 12, 12, 13, 13]).unwrap();
        let first = reply(
            (1..).zip(NAMES).map(|(id, name)| topic(name, &vec![(1, 0); random.usize(1..4)]).with_id(id)),
        );
        // Without a grace period, a topic error drops the routes as in Java.
        let replay = Replay::new(config().topic_metadata_propagation_max(ms(0)), api_version);
        let observes_epochs = random.u8(..4) == 0;
        let mut history = Self {
            random,
            replay,
            api_version,
            states: vec![first],
            lagging: 0,
            shrunk: Vec::new(),
            observes_epochs,
        };
        history.replay.track(NAMES[0]);
        (0..STEPS).for_each(|_| history.step());
        history
    }

    fn truth(&self) -> &Reply {
        self.states.last().unwrap()
    }

    fn forget_past_states(&mut self) {
        self.states.drain(..self.states.len() - 1);
    }

    fn step(&mut self) {
        let index = self.random.usize(..NAMES.len());
        let partition = self.random.choice(self.truth().topics[index].partitions.clone()).unwrap();
        match self.random.u8(..20) {
            0..=6 => self.change_cluster(index, partition.id as usize),
            7..=13 => self.fetch(),
            14 | 15 => self.replay.track(NAMES[index]),
            16 => self.replay.request(),
            // Brokers that give no trusted epochs send no hints either.
            17 | 18 if self.api_version >= 9 && partition.leader >= 0 => {
                let mut brokers = self.truth().brokers.clone().into_iter();
                let endpoint =
                    brokers.find(|broker| broker.id == partition.leader).filter(|_| self.random.bool());
                self.replay.hint(
                    NAMES[index],
                    0,
                    partition.id,
                    (partition.leader, partition.epoch),
                    endpoint.as_ref(),
                );
            }
            // Only Java still has the epoch of a partition that is gone.
            19 if self.observes_epochs && self.replay.has_partition(NAMES[index], partition.id) => {
                self.replay.observe(NAMES[index], partition.id, partition.epoch)
            }
            _ => {}
        }
    }

    fn change_cluster(&mut self, index: usize, partition: usize) {
        let (mut next, random) = (self.truth().clone(), &mut self.random);
        let (changed, mut has_grown) = (&mut next.topics[index], false);
        match random.u8(..12) {
            0..=5 => {
                let moved = &mut changed.partitions[partition];
                moved.leader = random.choice([1, 2, 3, 4, -1]).unwrap();
                // Sometimes the epoch stays, which both sides accept.
                moved.epoch += random.i32(0..3);
                moved.error = if moved.leader < 0 { 5 } else { random.choice([0, 0, 0, 9]).unwrap() };
            }
            6 if !self.shrunk.contains(&index) => {
                let id = changed.partitions.len() as i32;
                changed.partitions.push(Partition { id, leader: 2, ..Partition::default() });
                has_grown = true;
            }
            7 | 8 if self.api_version >= 10 => {
                let count = random.usize(1..5);
                self.shrunk.extend((count < changed.partitions.len()).then_some(index));
                *changed = topic(NAMES[index], &vec![(random.i32(1..4), 0); count]).with_id(random.u128(1..));
            }
            9 => next.brokers[0].port += 1,
            _ => next.brokers = (1..=4).filter(|id| *id == 1 || random.u8(..4) > 0).map(broker).collect(),
        }
        self.states.push(next);
        if has_grown {
            self.forget_past_states();
        }
    }

    fn fetch(&mut self) {
        // After a refusal only kmeta asks again by itself.
        if self.lagging > 0 {
            self.replay.request();
        }
        let Some(request) = self.replay.begin() else { return };
        if self.random.u8(..8) == 0 {
            return self.replay.fail();
        }
        let answer = self.answer(&request);
        self.replay.respond(&answer);
    }

    fn answer(&mut self, request: &Request) -> Reply {
        let lags = self.lagging < 5 && self.random.u8(..3) == 0;
        let state = if lags { self.random.choice(&self.states).unwrap() } else { self.truth() };
        let mut answer = state.answering(request);
        if lags {
            self.lagging += 1;
        } else if self.replay.is_fetching_all() {
            self.lagging = 0;
        }
        for topic in &mut answer.topics {
            self.random.shuffle(&mut topic.partitions);
            match self.random.u8(..16) {
                0 => {
                    *topic = failed_topic(&topic.name, self.random.choice([3, 5, 17, 29]).unwrap());
                    // Without topic ids, only Java would still refuse epochs from before the error.
                    if self.api_version < 10 {
                        self.forget_past_states();
                    }
                }
                1 if topic.partitions[0].leader >= 0 => topic.partitions[0].epoch = -1,
                _ => {}
            }
        }
        answer
    }
}

#[test]
#[ignore = "needs Java and Maven"]
fn routes_and_requests_equal_javas_after_each_step() {
    let (histories, mut steps, mut route_changes) = (count(2000, 10_000), 0, 0);
    for first in (0..histories).step_by(BATCH as usize) {
        let batch: Vec<_> = (first..first + BATCH).map(History::generate).collect();
        for ((seed, history), javas) in
            (first..).zip(&batch).zip(in_java(batch.iter().map(|history| &history.replay)))
        {
            let Replay { steps: taken, views, .. } = &history.replay;
            for (step, (ours, java)) in views.iter().zip(&javas).enumerate() {
                let is_equal = (&ours.routes, &ours.request) == (&java.routes, &java.request)
                    && (history.observes_epochs || ours.available == java.available);
                assert!(
                    is_equal,
                    "seed {seed}:\n{}\nkmeta: {ours:?}\nJava:  {java:?}",
                    taken[..=step].join("\n")
                );
            }
            steps += views.len();
            route_changes += views.windows(2).filter(|pair| pair[0].routes != pair[1].routes).count();
        }
    }
    println!("{histories} histories, {steps} steps, {route_changes} of which changed a route");
    assert!(route_changes as u64 > 3 * histories, "the histories have become too tame to show anything");
}
