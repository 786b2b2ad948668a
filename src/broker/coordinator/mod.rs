//! The coordinators: of consumer groups under both protocols, and of transactions. They have no socket and no clock.

mod classic;
mod consumers;
mod group;
mod pending;
mod stored;
pub(crate) mod transactions;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use bytes::Bytes;

use crate::ErrorCode;
pub(crate) use classic::Joiner;
pub(crate) use group::{Group, Sender};

/// A key, and a value or a tombstone.
pub(crate) type Entry = (Bytes, Option<Bytes>);

/// A producer id with an epoch.
pub(crate) type Identity = (i64, i16);

/// Appends to the coordinator's partition: all entries, or none. With an identity, they are part of its transaction.
pub(crate) type Write<'a> = &'a mut dyn FnMut(&[Entry], Option<Identity>) -> Result<(), ErrorCode>;

/// The broker's settings for groups.
#[derive(Clone, Copy)]
pub(crate) struct Rules {
    pub(crate) initial_delay: Duration,
    pub(crate) min_session_ms: i64,
    pub(crate) max_session_ms: i64,
    /// These two are for KIP-848's groups, whose members don't choose them.
    pub(crate) consumer_heartbeat_ms: i32,
    pub(crate) consumer_session: Duration,
}

/// What a group needs from outside.
pub(crate) struct Moment<'a> {
    pub(crate) now: Instant,
    pub(crate) unix_ms: i64,
    pub(crate) rules: Rules,
    pub(crate) write: Write<'a>,
}

/// The groups of one partition of the offsets topic.
#[derive(Default)]
pub(crate) struct Shard {
    pub(crate) groups: BTreeMap<String, Group>,
}

impl Shard {
    /// A group that nobody has used is dropped again at the next tick.
    pub(crate) fn group(&mut self, id: &str) -> &mut Group {
        self.groups.entry(id.to_owned()).or_insert_with(|| Group::new(id))
    }

    /// Whether any group has timers running.
    pub(crate) fn tick(&mut self, moment: &mut Moment<'_>) -> bool {
        self.groups.values_mut().for_each(|group| group.tick(moment));
        self.groups.retain(|_, group| !group.is_unused());
        self.groups.values().any(Group::has_timers)
    }
}
