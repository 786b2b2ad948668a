//! Which controller to ask, and in which epoch.

use crate::Node;
use crate::wire::messages::{CurrentLeader, Endpoint};

/// Controllers go by seeds' ids, since their own may be those of brokers in the snapshot.
const NAMED_LEADER: i32 = i32::MIN;

pub(super) struct Search {
    seeds: Vec<Node>,
    /// The seed that was tried last.
    seed: usize,
    pub(super) controller: Node,
    /// The highest that any controller has named.
    pub(super) epoch: i32,
}

impl Search {
    /// There is at least one seed.
    pub(super) fn new(seeds: Vec<Node>) -> Self {
        Self { controller: seeds[0].clone(), seeds, seed: 0, epoch: 0 }
    }

    /// Enough attempts to try each seed, and to follow what it says.
    pub(super) fn round(&self) -> u32 {
        2 * self.seeds.len() as u32 + 1
    }

    pub(super) fn try_next_seed(&mut self) {
        self.seed = (self.seed + 1) % self.seeds.len();
        self.controller = self.seeds[self.seed].clone();
    }

    /// Takes what a controller that has refused knows of the leader. Before Kafka 3.9 it gives no address.
    pub(super) fn redirect(&mut self, leader: &CurrentLeader, endpoints: &[Endpoint]) {
        if leader.epoch > self.epoch {
            // It may be the leader itself, and have refused only the epoch.
            self.epoch = leader.epoch;
            return;
        }
        let named = endpoints
            .iter()
            .find(|it| it.id == leader.id && leader.epoch == self.epoch)
            .and_then(Endpoint::to_node);
        match named.filter(|_| self.controller.id().get() != NAMED_LEADER) {
            Some(node) => self.controller = Node::new(NAMED_LEADER.into(), node.host(), node.port(), None),
            None => self.try_next_seed(),
        }
    }
}
