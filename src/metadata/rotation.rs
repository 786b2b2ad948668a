//! Which brokers to ask, and when to go back to the seeds.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::cluster::Nodes;
use crate::time::after;
use crate::{Cluster, Config, Node, NodeId};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// The last response is trusted: ask its brokers.
    Settled,
    /// Bootstrapping: ask the seeds.
    Seeds,
    /// Bootstrapping, but the seeds may be the dead ones: give the known brokers another round.
    KnownAgain,
}

/// The brokers that one fetch may go to. There is always at least one.
#[derive(Debug)]
pub(super) struct Candidates {
    pool: Arc<Nodes>,
    excluded: Vec<NodeId>,
}

impl Candidates {
    pub(super) fn iter(&self) -> impl Iterator<Item = &Node> {
        self.pool.all().iter().filter(|node| self.excluded.binary_search(&node.id()).is_err())
    }
}

pub(super) struct Rotation {
    seeds: Arc<Nodes>,
    phase: Phase,
    /// Those that failed in this round; sorted.
    unreachable: Vec<NodeId>,
    /// The last to answer, and whether it should be asked again.
    last_answer: Option<(NodeId, bool)>,
    /// The seed that gave the last good answer, if a seed did.
    answering_seed: Option<Node>,
    /// `None` if rebootstrapping is off.
    trigger: Option<Duration>,
    /// Runs from the first attempt after the last success, so a healthy, idle client never reaches it.
    rebootstrap_at: Option<Instant>,
    rebootstrap_wanted: bool,
}

impl Rotation {
    pub(super) fn new(seeds: Arc<Nodes>, config: &Config) -> Self {
        Self {
            seeds,
            phase: Phase::Seeds,
            unreachable: Vec::new(),
            last_answer: None,
            answering_seed: None,
            trigger: config.may_rebootstrap().then_some(config.metadata_recovery_rebootstrap_trigger),
            rebootstrap_at: None,
            rebootstrap_wanted: false,
        }
    }

    pub(super) fn seeds(&self) -> &Arc<Nodes> {
        &self.seeds
    }

    pub(super) fn set_seeds(&mut self, seeds: Arc<Nodes>) {
        self.seeds = seeds;
        self.unreachable.clear();
    }

    fn pool<'a>(&'a self, cluster: &'a Cluster) -> &'a Arc<Nodes> {
        if self.phase == Phase::Seeds { &self.seeds } else { &cluster.nodes }
    }

    /// The candidates for a fetch that begins now, and the best of them.
    pub(super) fn begin(&mut self, cluster: &Cluster, now: Instant) -> Option<(Candidates, Node)> {
        self.rebootstrap_at = self.rebootstrap_at.or(self.trigger.map(|trigger| after(now, trigger)));
        let mut candidates =
            Candidates { pool: self.pool(cluster).clone(), excluded: self.unreachable.clone() };
        if let Some((id, ask_again)) = self.last_answer
            && let Some(last) = candidates.pool.get(id)
            && let Err(position) = candidates.excluded.binary_search(&id)
        {
            if ask_again {
                // The driver probably still has that connection.
                let last = last.clone();
                return Some((candidates, last));
            }
            if candidates.iter().any(|node| node.id() != id) {
                candidates.excluded.insert(position, id);
            }
        }
        let chosen = fastrand::choice(candidates.iter().collect::<Vec<_>>())?.clone();
        Some((candidates, chosen))
    }

    /// `lags` says that part of the response was older than what is known.
    pub(super) fn succeeded(&mut self, broker: &Node, lags: bool) {
        self.phase = Phase::Settled;
        self.unreachable.clear();
        self.last_answer = Some((broker.id(), !lags));
        self.answering_seed = broker.is_seed().then(|| broker.clone());
        self.rebootstrap_at = None;
    }

    /// Keeps the next fetch from these brokers, unless that leaves none.
    #[cfg(feature = "admin")]
    pub(super) fn pass_over(&mut self, brokers: &[NodeId], cluster: &Cluster) {
        let mut excluded = [&self.unreachable, brokers].concat();
        excluded.sort_unstable();
        excluded.dedup();
        if self.is_settled() && cluster.nodes().iter().any(|node| excluded.binary_search(&node.id()).is_err())
        {
            self.unreachable = excluded;
        }
    }

    /// The seed whose answer is all that has worked so far.
    pub(super) fn answering_seed(&self) -> Option<&Node> {
        self.answering_seed.as_ref().filter(|_| self.is_settled())
    }

    pub(super) fn is_settled(&self) -> bool {
        self.phase == Phase::Settled
    }

    /// A known broker that answers is no reason to rebootstrap, but a useless seed must not keep
    /// the known brokers from their turn.
    pub(super) fn answered_badly(&mut self, broker: NodeId, cluster: &Cluster) {
        if self.is_settled() {
            self.last_answer = Some((broker, false));
        } else {
            self.mark_unreachable(broker, cluster);
        }
    }

    /// Returns whether that ends a round in which every candidate failed.
    pub(super) fn mark_unreachable(&mut self, broker: NodeId, cluster: &Cluster) -> bool {
        self.last_answer = Some((broker, false));
        if let Err(position) = self.unreachable.binary_search(&broker) {
            self.unreachable.insert(position, broker);
        }
        if !self.pool(cluster).all().iter().all(|node| self.unreachable.binary_search(&node.id()).is_ok()) {
            return false;
        }
        self.unreachable.clear();
        match self.phase {
            Phase::Settled => self.advise_rebootstrap(),
            Phase::Seeds if cluster.is_bootstrap() => {}
            Phase::Seeds => self.phase = Phase::KnownAgain,
            Phase::KnownAgain => self.phase = Phase::Seeds,
        }
        true
    }

    /// Takes effect unless `metadata.recovery.strategy` is `none`.
    pub(super) fn advise_rebootstrap(&mut self) {
        self.rebootstrap_wanted |= self.trigger.is_some();
    }

    pub(super) fn force_rebootstrap(&mut self) {
        self.rebootstrap_wanted = true;
    }

    pub(super) fn rebootstrap_at(&self) -> Option<Instant> {
        self.rebootstrap_at
    }

    /// Goes back to the seeds if that is due, and says so.
    pub(super) fn take_rebootstrap(&mut self, now: Instant) -> bool {
        if !self.rebootstrap_wanted && self.rebootstrap_at.is_none_or(|at| now < at) {
            return false;
        }
        self.phase = Phase::Seeds;
        self.unreachable.clear();
        self.rebootstrap_at = None;
        self.rebootstrap_wanted = false;
        true
    }
}
