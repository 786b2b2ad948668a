//! The links to all brokers, and choosing among them.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use super::context::Context;
use super::link::Link;
use super::load::Load;
use crate::metadata::Fetch;
use crate::{Cluster, Node, NodeId, Version};

pub(crate) struct Pool {
    context: Arc<Context>,
    links: HashMap<NodeId, Rc<Link>>,
    followed: Option<Version>,
}

impl Pool {
    pub(crate) fn new(context: Arc<Context>) -> Self {
        Self { context, links: HashMap::new(), followed: None }
    }

    /// Of the known brokers, and of any seed that is in use; sorted by id.
    pub(super) fn loads(&self, cluster: &Cluster) -> Vec<(Node, Load)> {
        let unused = cluster.nodes().iter().filter(|broker| !self.links.contains_key(&broker.id()));
        let mut loads: Vec<_> =
            unused.map(|broker| (broker.clone(), Load::Disconnected { last_dialled: None })).collect();
        loads.extend(self.links.values().map(|link| (link.broker().clone(), link.load())));
        loads.sort_by_key(|(broker, _)| broker.id());
        loads
    }

    /// Drops the links that `cluster` has outdated.
    pub(crate) fn follow(&mut self, cluster: &Cluster) {
        if self.followed.replace(cluster.version()) == Some(cluster.version()) {
            return;
        }
        self.links.retain(|id, link| match cluster.node(*id) {
            Some(broker) if has_moved(link, broker) => {
                link.close();
                false
            }
            Some(_) => true,
            // A broker that left, or a seed that has done its job, finishes its requests and closes.
            None => false,
        });
    }

    pub(crate) fn close_all(&self) {
        self.links.values().for_each(|link| link.close());
    }

    /// The best of the fetch's candidates. Ties fall at random, to spread clients over the brokers.
    pub(super) fn least_loaded(&mut self, fetch: &Fetch) -> Rc<Link> {
        let mut candidates: Vec<_> = fetch.candidates().collect();
        let offset = fastrand::usize(..=candidates.len());
        candidates.rotate_left(offset);
        let best = candidates.into_iter().map(|broker| self.link(broker)).min_by_key(|link| link.load());
        best.unwrap_or_else(|| self.link(fetch.broker()))
    }

    /// Whether every known broker is waiting out its backoff, so that only a seed could help now.
    pub(super) fn is_cut_off(&self, cluster: &Cluster) -> bool {
        cluster
            .nodes()
            .iter()
            .all(|broker| self.links.get(&broker.id()).is_some_and(|link| link.is_backing_off()))
    }

    pub(crate) fn link(&mut self, broker: &Node) -> Rc<Link> {
        let link = self.links.entry(broker.id()).or_insert_with(|| Link::new(broker.clone(), &self.context));
        if has_moved(link, broker) {
            link.close();
            *link = Link::new(broker.clone(), &self.context);
        }
        link.clone()
    }
}

fn has_moved(link: &Link, broker: &Node) -> bool {
    (link.broker().host(), link.broker().port()) != (broker.host(), broker.port())
}
