//! Turns bytes into choices, so that one generator serves seeded tests and the fuzzer.

use super::model::{Broker, Partition, Reply, Topic};

/// Once its bytes run out, every choice is the first.
pub struct Dice<'a>(pub &'a [u8]);

pub fn seeded_bytes(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

impl Dice<'_> {
    pub fn is_spent(&self) -> bool {
        self.0.is_empty()
    }

    pub fn below(&mut self, bound: u8) -> u8 {
        self.0.split_off_first().map_or(0, |byte| byte % bound)
    }

    pub fn one_in(&mut self, odds: u8) -> bool {
        self.below(odds) == odds - 1
    }

    pub fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[usize::from(self.below(options.len() as u8))].clone()
    }

    pub fn list<T>(&mut self, longest: u8, mut item: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.below(longest + 1)).map(|_| item(self)).collect()
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in 1..items.len().min(255) {
            items.swap(last, last - usize::from(self.below(last as u8 + 1)));
        }
    }

    fn broker_id(&mut self) -> i32 {
        if self.one_in(16) {
            self.pick(&[255, 1023, 1024, 65_535, 65_536, i32::MAX])
        } else {
            self.below(6).into()
        }
    }

    fn text(&mut self) -> String {
        let repeats = if self.one_in(16) { self.pick(&[126, 127, 249]) } else { self.below(4).into() };
        self.pick(&["a", "b.", "ü", "\u{1b}"]).repeat(repeats)
    }

    /// Any valid response. Most topics are healthy or one step from it, where the fast path ends.
    pub fn reply(&mut self) -> Reply {
        let mut brokers = self.list(5, |dice| Broker {
            id: dice.broker_id(),
            host: dice.text(),
            port: dice.pick(&[9092, 0, u16::MAX]),
            rack: dice.one_in(2).then(|| dice.text()),
        });
        brokers.sort_by_key(|broker| broker.id);
        brokers.dedup_by_key(|broker| broker.id);
        self.shuffle(&mut brokers);
        let topics = (0..self.below(5)).map(|number| self.topic(number)).collect();
        let (cluster_id, controller) = (self.one_in(2).then(|| self.text()), self.broker_id() - 1);
        Reply { cluster_id, controller, brokers, topics, throttle_ms: self.below(3).into(), error: 0 }
    }

    fn topic(&mut self, number: u8) -> Topic {
        let (count, factor) = (if self.one_in(32) { 130 } else { self.below(7) }, self.below(10));
        let healthy = |id| {
            let first = self.broker_id();
            let replicas: Vec<_> = (0..factor.into()).map(|replica| first.saturating_add(replica)).collect();
            Partition {
                id,
                leader: first,
                epoch: self.below(4).into(),
                isr: replicas.clone(),
                replicas,
                ..Partition::default()
            }
        };
        let mut partitions: Vec<_> = (0..count.into()).map(healthy).collect();
        for _ in 0..self.pick(&[0, 1, 1, 6]).min(count) {
            let partition = &mut partitions[usize::from(self.below(count))];
            match self.below(8) {
                0 => partition.error = self.pick(&[5, 9, -1, 256]),
                1 => partition.leader = self.pick(&[-1, -2, i32::MIN]),
                2 => partition.epoch = self.pick(&[-1, -2, i32::MAX]),
                3 => partition.isr.reverse(),
                4 => partition.isr = self.list(6, Self::broker_id),
                5 => partition.offline = self.list(2, Self::broker_id),
                6 => partition.replicas = self.list(6, |dice| dice.broker_id() - 1),
                _ => partition.replicas = vec![1; self.pick(&[8, 9, 126, 127, 128])],
            }
        }
        if self.one_in(4) {
            self.shuffle(&mut partitions);
        }
        let (name, error) =
            (format!("{}{number}", self.text()), if self.one_in(8) { self.pick(&[3, 29]) } else { 0 });
        Topic { name, id: self.pick(&[1, 0, u128::MAX]), error, internal: self.one_in(4), partitions }
    }
}
