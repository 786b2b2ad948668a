//! How what a broker says of one topic merges with what is known of it. Nothing here has side effects.

use std::time::{Duration, Instant};

use crate::cluster::{Leaders, Leadership, NONE, Nodes, Partitions, PartitionsBuilder, TopicHead};
use crate::wire::Fingerprint;
use crate::{ErrorCode, Topic};

/// An unclean election or a restored cluster can really lower an epoch, and refusing it for ever
/// would strand the client. So a partition's lower epoch is refused only this many times in a row.
const MAX_REFUSALS: u8 = 5;

/// What one topic's answer means for the refresh schedule.
#[derive(Clone, Copy, Default)]
pub(super) struct Signs {
    /// It shows progress, or has no epochs by which to tell.
    pub(super) news: bool,
    /// It has an error that another fetch may cure.
    pub(super) stale: bool,
    /// Part of it was older than what is known, and was refused.
    pub(super) lagging: bool,
    /// How many of its partitions were refused for their epoch.
    pub(super) fenced: u32,
}

impl Signs {
    pub(super) fn add(&mut self, other: Self) {
        self.news |= other.news;
        self.stale |= other.stale;
        self.lagging |= other.lagging;
        self.fenced += other.fenced;
    }
}

/// What the next merge must know of the earlier ones.
#[derive(Default)]
pub(super) enum History {
    #[default]
    None,
    /// Unless it has been hinted at, the topic is exactly what these bytes say, so they can be skipped, giving these signs.
    Mirrors(Fingerprint, Signs),
    /// Sorted by partition.
    Refusing(Box<[Refusal]>),
    /// The topic has had an error, but kept its routes, since then.
    FailingSince(Instant),
    /// It is known to have been deleted, so an error gets no grace period.
    #[cfg_attr(not(feature = "admin"), expect(dead_code))]
    Deleted,
}

/// A partition whose entry was refused.
pub(super) struct Refusal {
    partition: u32,
    /// The known epoch. If a hint has raised it since, the count starts again.
    floor: i32,
    in_a_row: u8,
}

impl History {
    fn refusals(&self, partition: u32, floor: i32) -> u8 {
        let Self::Refusing(refusals) = self else { return 0 };
        let position = refusals.binary_search_by_key(&partition, |refusal| refusal.partition).ok();
        position
            .map(|position| &refusals[position])
            .filter(|it| it.floor == floor)
            .map_or(0, |it| it.in_a_row)
    }
}

pub(super) struct Merged {
    pub(super) head: TopicHead,
    pub(super) partitions: Partitions,
    pub(super) history: History,
    pub(super) signs: Signs,
}

/// The rules, with what they need of one response.
pub(super) struct Merger<'a> {
    pub(super) nodes: &'a Nodes,
    pub(super) now: Instant,
    pub(super) grace: Duration,
    pub(super) builder: PartitionsBuilder,
}

impl Merger<'_> {
    pub(super) fn merge(
        &mut self,
        old: Option<&Topic>,
        history: &History,
        head: TopicHead,
        incoming: Partitions,
        fingerprint: Fingerprint,
    ) -> Merged {
        if incoming.leaders().is_empty() {
            let error = head.error.unless_none().unwrap_or(ErrorCode::LEADER_NOT_AVAILABLE);
            return self.fail(old, history, TopicHead { error, ..head });
        }
        let old = old.filter(|old| old.partition_count() > 0);
        // A new id is a new topic, whose epochs start again. A missing id only means "unknown".
        let old = old.filter(|old| head.id.is_none() || head.id == old.id());
        let has_same_id = head.id.is_some() && old.is_some();
        let head = TopicHead { id: head.id.or(old.and_then(Topic::id)), ..head };

        let no_leaders = Leaders::default();
        let known = old.map_or(&no_leaders, |old| old.arrays().leaders());
        let given = incoming.leaders();
        let any_higher = given.len() > known.len() || given.has_epoch_above(known);
        let any_lower = known.has_epoch_above(given);
        // Partitions are never deleted, so fewer under one id is a lagging broker. Shrinking would remap keys.
        let would_shrink = has_same_id && given.len() < known.len();
        let when_repeated = Signs {
            news: given.lacks_an_epoch(),
            stale: incoming.errors().iter().any(|(_, code)| code.is_stale_route()),
            ..Signs::default()
        };
        let signs = Signs { news: when_repeated.news || any_higher, ..when_repeated };

        match old.filter(|_| any_lower || would_shrink) {
            None => Merged {
                head,
                partitions: incoming,
                history: History::Mirrors(fingerprint, when_repeated),
                signs,
            },
            Some(old) => {
                let count = if would_shrink { known.len() } else { given.len() };
                let (partitions, refusals) = self.fence(old.arrays(), history, &incoming, count);
                let signs = Signs {
                    lagging: would_shrink || !refusals.is_empty(),
                    fenced: refusals.len() as u32,
                    ..signs
                };
                Merged { head, partitions, history: History::Refusing(refusals.into()), signs }
            }
        }
    }

    /// Takes each of `count` partitions from whichever side is newer.
    fn fence(
        &mut self,
        old: &Partitions,
        history: &History,
        incoming: &Partitions,
        count: usize,
    ) -> (Partitions, Vec<Refusal>) {
        let mut refusals = Vec::new();
        self.builder.begin(count);
        for partition in 0..count {
            if partition >= incoming.leaders().len() {
                self.builder.copy(old, partition, partition, old.reported(partition));
                continue;
            }
            let given = incoming.reported(partition);
            let floor = old.leaders().get(partition).map_or(NONE, |known| known.epoch);
            let refused = history.refusals(partition as u32, floor);
            if given.epoch < 0 && given.leader < 0 {
                // No leader and no epoch says nothing new of the order of leaders: keep the floor.
                self.builder.copy(incoming, partition, partition, Leadership { leader: NONE, epoch: floor });
            } else if (0..floor).contains(&given.epoch) && refused < MAX_REFUSALS {
                refusals.push(Refusal { partition: partition as u32, floor, in_a_row: refused + 1 });
                self.builder.copy(old, partition, partition, old.reported(partition));
            } else {
                self.builder.copy(incoming, partition, partition, given);
            }
        }
        (self.builder.finish(self.nodes).unwrap_or_else(Partitions::empty), refusals)
    }

    /// A broker that has just started, or hasn't heard of a new topic yet, answers with an error
    /// for a topic that is fine. So routes outlive retriable errors for a grace period.
    pub(super) fn fail(&self, old: Option<&Topic>, history: &History, head: TopicHead) -> Merged {
        let since = if let History::FailingSince(since) = history { *since } else { self.now };
        let is_in_grace = !head.error.rejects_topic()
            && !matches!(history, History::Deleted)
            && self.now.saturating_duration_since(since) < self.grace;
        match old.filter(|old| is_in_grace && old.partition_count() > 0) {
            Some(old) => Merged {
                head: TopicHead { error: head.error, ..old.head() },
                partitions: old.arrays().edited(&[], self.nodes),
                history: History::FailingSince(since),
                signs: Signs { stale: true, ..Signs::default() },
            },
            None => Merged {
                head,
                partitions: Partitions::empty(),
                history: History::None,
                signs: Signs { stale: head.error.is_stale_route(), ..Signs::default() },
            },
        }
    }
}
