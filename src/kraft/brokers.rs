//! The registered brokers, and what they mean for a leader or a replica on one listener.

use std::collections::BTreeMap;

use super::corrupt;
use crate::wire::metadata_record::{BrokerChange, BrokerEndpoint, DirectoryId, Registration};
use crate::{Error, ErrorCode, Node};

/// Three ids name no directory (KIP-858). With the first two, a replica counts as online.
pub(super) const MIGRATING: DirectoryId = 0_u128.to_be_bytes();
const UNASSIGNED: DirectoryId = 1_u128.to_be_bytes();
const LOST: DirectoryId = 2_u128.to_be_bytes();

#[derive(Default)]
pub(super) struct Brokers(BTreeMap<i32, Registration>);

impl Brokers {
    pub(super) fn register(&mut self, id: i32, mut registration: Registration) {
        registration.directories.sort_unstable();
        self.0.insert(id, registration);
    }

    pub(super) fn unregister(&mut self, id: i32) {
        self.0.remove(&id);
    }

    pub(super) fn change(&mut self, change: &BrokerChange<'_>) -> Result<(), Error> {
        let BrokerChange { id, epoch, is_fenced, directories } = *change;
        let broker = self.0.get_mut(&id).filter(|broker| broker.epoch == epoch);
        let broker = broker
            .ok_or_else(|| corrupt(format_args!("no broker {id} is registered with the epoch {epoch}")))?;
        broker.is_fenced = is_fenced.unwrap_or(broker.is_fenced);
        if !directories.is_empty() {
            broker.directories = directories.to_vec();
            broker.directories.sort_unstable();
        }
        Ok(())
    }

    /// By broker id, and then as each has registered them. A name comes once for each broker.
    pub(super) fn listeners(&self) -> impl Iterator<Item = &str> {
        self.0.values().flat_map(|broker| &broker.endpoints).map(|endpoint| &*endpoint.listener)
    }

    /// `last` while a live broker has it, or else the first that one has. Fenced brokers count only if all are.
    pub(super) fn default_listener<'a>(&'a self, last: Option<&'a str>) -> Option<&'a str> {
        let live = self.0.values().filter(|broker| !broker.is_fenced);
        let mut names = live.flat_map(|broker| &broker.endpoints).map(|endpoint| &*endpoint.listener);
        let first = names.clone().next();
        names.find(|name| Some(*name) == last).or(first).or(last).or_else(|| self.listeners().next())
    }

    pub(super) fn on<'a>(&'a self, listener: &'a str) -> OnListener<'a> {
        OnListener { brokers: &self.0, listener }
    }
}

/// The brokers as a client of one listener is told of them.
#[derive(Clone, Copy)]
pub(super) struct OnListener<'a> {
    brokers: &'a BTreeMap<i32, Registration>,
    listener: &'a str,
}

impl OnListener<'_> {
    fn endpoint(self, broker: &Registration) -> Option<&BrokerEndpoint> {
        broker.endpoints.iter().find(|endpoint| endpoint.listener.eq_ignore_ascii_case(self.listener))
    }

    pub(super) fn live(self) -> Vec<Node> {
        let unfenced = self.brokers.iter().filter(|(_, broker)| !broker.is_fenced);
        let nodes = unfenced.filter_map(|(id, broker)| {
            let endpoint = self.endpoint(broker)?;
            Some(Node::new((*id).into(), &endpoint.host, endpoint.port, broker.rack.as_deref()))
        });
        nodes.collect()
    }

    /// A fenced leader is named, though it isn't listed.
    pub(super) fn leader_error(self, leader: i32) -> ErrorCode {
        match self.brokers.get(&leader) {
            None => ErrorCode::LEADER_NOT_AVAILABLE,
            Some(broker) if self.endpoint(broker).is_none() => ErrorCode::LISTENER_NOT_FOUND,
            Some(_) => ErrorCode::NONE,
        }
    }

    pub(super) fn is_online(self, broker: i32, directory: &DirectoryId) -> bool {
        self.brokers.get(&broker).is_some_and(|broker| {
            let has_directory = match *directory {
                MIGRATING | UNASSIGNED => true,
                LOST => false,
                _ => broker.directories.is_empty() || broker.directories.binary_search(directory).is_ok(),
            };
            has_directory && !broker.is_fenced && self.endpoint(broker).is_some()
        })
    }
}
