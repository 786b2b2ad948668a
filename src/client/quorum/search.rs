//! Which controller to ask, and in which epoch.

use crate::Node;
use crate::wire::messages::{CurrentLeader, Endpoint};

/// A quorum has three or five. Beyond this many, a new address replaces the last.
const MAX_LEARNED: usize = 16;

pub(super) struct Search {
    /// The seeds, and then the leaders that were named. All have seeds' ids, since their own may be those of brokers.
    known: Vec<Node>,
    seed_count: usize,
    /// The one whose turn it last was.
    turn: usize,
    pub(super) controller: Node,
    /// The highest that any controller has named.
    pub(super) epoch: i32,
    /// How many answers in a row have named a leader of a lower one.
    lower_epochs: u32,
}

impl Search {
    /// There is at least one seed.
    pub(super) fn new(seeds: Vec<Node>) -> Self {
        Self {
            controller: seeds[0].clone(),
            seed_count: seeds.len(),
            known: seeds,
            turn: 0,
            epoch: 0,
            lower_epochs: 0,
        }
    }

    /// Enough attempts to try each controller, and to follow what it says.
    pub(super) fn round(&self) -> u32 {
        2 * self.known.len() as u32 + 1
    }

    pub(super) fn try_next(&mut self) {
        self.turn = (self.turn + 1) % self.known.len();
        self.controller = self.known[self.turn].clone();
    }

    pub(super) fn note_epoch(&mut self, leader: &CurrentLeader) {
        let is_lower = leader.id >= 0 && leader.epoch < self.epoch;
        self.lower_epochs = if is_lower { self.lower_epochs.saturating_add(1) } else { 0 };
    }

    /// One controller may lag. If all do, the cluster was made anew.
    pub(super) fn has_epoch_fallen(&self) -> bool {
        self.lower_epochs > self.round()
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
        match named.filter(|named| named.address() != self.controller.address()) {
            Some(named) => self.controller = self.learn(&named),
            None => self.try_next(),
        }
    }

    fn learn(&mut self, named: &Node) -> Node {
        if let Some(known) = self.known.iter().find(|known| known.address() == named.address()) {
            return known.clone();
        }
        self.known.truncate(self.seed_count + MAX_LEARNED - 1);
        let node = Node::new((-1 - self.known.len() as i32).into(), named.host(), named.port(), None);
        self.known.push(node.clone());
        node
    }
}
