//! A copy of what a store holds, kept by someone who only reads.

use std::collections::BTreeSet;

use super::layout::{self, Claim, Stored};
use super::state::{ClusterState, read_brokers, read_topic_names};
use super::store::{Notice, Session, StoreResult, Watch};

pub(crate) struct Mirror {
    state: ClusterState,
    controller: i32,
    /// `None` for all topics.
    wanted: Option<BTreeSet<String>>,
    watch: Watch,
}

impl Mirror {
    pub(crate) fn read(
        session: &dyn Session,
        topics: Option<Vec<String>>,
        watch: Watch,
    ) -> StoreResult<Self> {
        let mut mirror = Self {
            state: ClusterState::default(),
            controller: -1,
            wanted: topics.map(BTreeSet::from_iter),
            watch,
        };
        mirror.follow(session, &[]).map(|()| mirror)
    }

    /// Reads the short lists again, and of the topics and partitions those that are new or noticed.
    pub(crate) fn follow(&mut self, session: &dyn Session, notices: &[Notice]) -> StoreResult<()> {
        let claim = session.read_one(layout::CONTROLLER, self.watch)?;
        self.controller =
            Claim::from_node(layout::CONTROLLER, claim.as_ref()).map_or(-1, |claim| claim.brokerid);
        self.state.brokers = read_brokers(session, self.watch)?;

        // Brokers forget a topic as soon as it is marked.
        let marked = session.children(layout::DELETIONS, self.watch)?.unwrap_or_default();
        let mut names = read_topic_names(session, self.watch)?;
        names.retain(|name| {
            marked.binary_search(name).is_err()
                && self.wanted.as_ref().is_none_or(|wanted| wanted.contains(name))
        });
        let noticed = notices.iter().filter_map(|notice| match notice {
            Notice::Data(path) => path.strip_prefix(layout::TOPICS)?.strip_prefix('/'),
            _ => None,
        });
        let (rewritten, partitions): (BTreeSet<_>, BTreeSet<_>) =
            noticed.partition(|path| !path.contains('/'));
        // A rewritten topic is read afresh, since Kafka may have reassigned or recreated it.
        self.state.topics.retain(|name, _| names.binary_search(name).is_ok() && !rewritten.contains(&**name));
        names.retain(|name| !self.state.topics.contains_key(name));

        let changed = self.state.select_named(partitions.into_iter().filter_map(|path| {
            let (name, rest) = path.split_once("/partitions/")?;
            Some((name, rest.strip_suffix("/state")?.parse().ok()?))
        }));
        self.state.read_states(session, &changed, self.watch)?;
        let added = self.state.read_assignments(session, &names, self.watch)?;
        self.state.read_states(session, &added, self.watch)
    }

    /// The body of a full UpdateMetadata request.
    pub(crate) fn update(&self) -> Vec<u8> {
        self.state.update(self.controller, 0, None)
    }

    /// Those of the first broker first.
    pub(crate) fn listeners(&self) -> Vec<&str> {
        let mut seen = BTreeSet::new();
        let all = self
            .state
            .brokers
            .values()
            .flat_map(|broker| &broker.endpoints)
            .map(|endpoint| &*endpoint.listener);
        all.filter(|listener| seen.insert(*listener)).collect()
    }
}
