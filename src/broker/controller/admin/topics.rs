//! Creating topics, adding partitions, and marking topics for deletion.

use std::collections::{BTreeMap, BTreeSet};

use super::overrides::check_override;
use super::{Verdict, refuse, within_size};
use crate::ErrorCode;
use crate::broker_side::controller::configs::Entity;
use crate::broker_side::controller::layout::{self, Assignment, Overrides, Registration, Stored};
use crate::broker_side::controller::placement::Ring;
use crate::broker_side::controller::state::read_brokers;
use crate::broker_side::controller::store::{Mode, Op, Watch};
use crate::broker_side::controller::{Controller, random_id};
use crate::cluster::check_name;

/// So that an assignment fits in one node of ZooKeeper.
const MAX_PARTITIONS: usize = 30_000;

pub(crate) enum Placement {
    /// Partitions and replicas, each the broker's default unless given.
    Counts(Option<i32>, Option<i32>),
    Exactly(Vec<Vec<i32>>),
}

pub(in crate::broker_side::controller) fn ring(brokers: &BTreeMap<i32, Registration>) -> Ring<'_> {
    Ring::new(brokers.iter().map(|(id, broker)| (*id, broker.rack.as_deref())))
}

fn check_count(partitions: i64) -> Verdict<usize> {
    match usize::try_from(partitions) {
        Ok(count @ 1..=MAX_PARTITIONS) => Ok(count),
        _ => refuse(
            ErrorCode::INVALID_PARTITIONS,
            format!("a topic has 1 to {MAX_PARTITIONS} partitions, not {partitions}"),
        ),
    }
}

fn check_factor(factor: i64, ring: &Ring<'_>) -> Verdict<usize> {
    let problem = || format!("{factor} replicas can't be placed on {} live brokers", ring.len());
    let fitting = usize::try_from(factor).ok().filter(|factor| (1..=ring.len()).contains(factor));
    fitting.map_or_else(|| refuse(ErrorCode::INVALID_REPLICATION_FACTOR, problem()), Ok)
}

pub(in crate::broker_side::controller) fn check_replicas(
    partitions: &[Vec<i32>],
    factor: usize,
    ring: &Ring<'_>,
) -> Verdict {
    let problem = |replicas: &Vec<i32>| match replicas.iter().find(|id| ring.position(**id).is_none()) {
        Some(id) => Some(format!("broker {id} is not live")),
        None if replicas.is_empty() || replicas.len() != factor => {
            Some("each partition needs the same number of replicas, at least 1".into())
        }
        None => (BTreeSet::from_iter(replicas).len() != factor)
            .then(|| format!("the replicas {replicas:?} repeat a broker")),
    };
    partitions
        .iter()
        .find_map(problem)
        .map_or(Ok(()), |problem| refuse(ErrorCode::INVALID_REPLICA_ASSIGNMENT, problem))
}

/// The topic that has this name, or one that differs only in dots and underscores, which Kafka's metrics spell alike.
fn find_namesake(name: &str, topics: &BTreeSet<String>) -> Option<String> {
    let starts_a_name =
        |start: &String| topics.range(start.clone()..).next().is_some_and(|it| it.starts_with(start));
    let mut parts = name.split(['.', '_']);
    let mut spellings = Vec::from_iter(parts.next().map(str::to_owned));
    for part in parts {
        let longer = spellings.iter().flat_map(|start| ['.', '_'].map(|mark| format!("{start}{mark}{part}")));
        spellings = longer.filter(starts_a_name).collect();
    }
    spellings.into_iter().filter(|it| topics.contains(it)).max_by_key(|it| it == name)
}

impl Controller {
    /// Whether the store still has the topic, even if it is being deleted.
    pub(crate) fn has_topic(&self, name: &str) -> Verdict<bool> {
        Ok(self.read(&layout::child(layout::TOPICS, name))?.is_some())
    }

    pub(crate) fn create_topic(
        &mut self,
        name: &str,
        placement: &Placement,
        overrides: &Overrides,
        validate_only: bool,
    ) -> Verdict<Assignment> {
        check_name(name).or_else(|problem| {
            refuse(ErrorCode::INVALID_TOPIC_EXCEPTION, format!("the topic's name {problem}"))
        })?;
        let (entity, id) = (Entity::Topic(name.to_owned()), Some(random_id(&mut self.random)));
        let assignment = self.until_unopposed(|| {
            let mut count = 0;
            let mut namesake = None;
            self.session()?.with_children(layout::TOPICS, Watch::No, &mut |topics| {
                count = topics.len();
                namesake = find_namesake(name, topics);
            })?;
            self.check_name_is_free(name, namesake)?;
            overrides.config.iter().try_for_each(|(key, value)| check_override(&entity, key, Some(value)))?;
            // Starting further round for each topic spreads the leaders of small topics.
            let assignment = Assignment { id, replicas: self.place(placement, count)? };

            let old_config = self.read(&entity.path())?;
            let mut ops = vec![
                Op::replace(entity.path(), within_size(overrides.encode())?, old_config.as_ref()),
                Op::create(
                    layout::child(layout::TOPICS, name),
                    within_size(assignment.encode())?,
                    Mode::Persistent,
                ),
            ];
            if old_config.is_some() || !overrides.config.is_empty() {
                ops.insert(1, entity.notification());
            }
            Ok((if validate_only { Vec::new() } else { ops }, assignment))
        })?;
        self.shared.configs.reload(self.session()?, &[entity])?;
        Ok(assignment)
    }

    fn check_name_is_free(&self, name: &str, namesake: Option<String>) -> Verdict {
        if self.is_marked(name)? {
            return refuse(
                ErrorCode::TOPIC_ALREADY_EXISTS,
                format!("topic {name:?} is marked for deletion, which ends once all its replicas are up"),
            );
        }
        match namesake {
            Some(other) if other == name => {
                refuse(ErrorCode::TOPIC_ALREADY_EXISTS, format!("topic {name:?} already exists"))
            }
            Some(other) => {
                refuse(ErrorCode::INVALID_TOPIC_EXCEPTION, format!("topic {name:?} collides with {other:?}"))
            }
            None => Ok(()),
        }
    }

    fn place(&self, placement: &Placement, start: usize) -> Verdict<Vec<Vec<i32>>> {
        let brokers = read_brokers(self.session()?, Watch::No)?;
        let (ring, settings) = (ring(&brokers), self.shared.configs.of_broker(self.id));
        match placement {
            Placement::Counts(partitions, factor) => {
                let count =
                    check_count(partitions.map_or_else(|| settings.number("num.partitions"), i64::from))?;
                let factor = check_factor(
                    factor.map_or_else(|| settings.number("default.replication.factor"), i64::from),
                    &ring,
                )?;
                Ok(ring.place(0..count, factor, start))
            }
            Placement::Exactly(replicas) => {
                check_count(replicas.len() as i64)?;
                check_replicas(replicas, replicas[0].len(), &ring).map(|()| replicas.clone())
            }
        }
    }

    /// Grows a topic to `count` partitions.
    pub(crate) fn add_partitions(
        &self,
        name: &str,
        count: i32,
        replicas: Option<&[Vec<i32>]>,
        validate_only: bool,
    ) -> Verdict {
        self.until_unopposed(|| {
            let node = self.read_topic(name)?;
            let mut assignment = Assignment::decode(&node)
                .or_else(|problem| refuse(ErrorCode::UNKNOWN_SERVER_ERROR, problem))?;
            let (known, first, count) =
                (assignment.replicas.len(), &assignment.replicas[0], check_count(count.into())?);
            if count <= known {
                return refuse(
                    ErrorCode::INVALID_PARTITIONS,
                    format!("topic {name:?} already has {known} partitions"),
                );
            }
            let brokers = read_brokers(self.session()?, Watch::No)?;
            let ring = ring(&brokers);
            let added = match replicas {
                Some(given) if given.len() != count - known => {
                    return refuse(
                        ErrorCode::INVALID_REPLICA_ASSIGNMENT,
                        format!("{} partitions are added, but {} are assigned", count - known, given.len()),
                    );
                }
                Some(given) => check_replicas(given, first.len(), &ring).map(|()| given.to_vec())?,
                None => ring.place(
                    known..count,
                    check_factor(first.len() as i64, &ring)?,
                    ring.position(first[0]).unwrap_or(0),
                ),
            };
            assignment.replicas.extend(added);
            let write = Op::set(
                layout::child(layout::TOPICS, name),
                within_size(assignment.encode())?,
                Some(node.version),
            );
            Ok((if validate_only { Vec::new() } else { vec![write] }, ()))
        })
    }

    /// Marks a topic for deletion.
    pub(crate) fn delete_topic(&self, name: &str) -> Verdict {
        if !self.shared.configs.of_broker(self.id).flag("delete.topic.enable") {
            return refuse(ErrorCode::TOPIC_DELETION_DISABLED, "delete.topic.enable is false");
        }
        self.until_unopposed(|| {
            let exists = Op::check(layout::child(layout::TOPICS, name), self.read_topic(name)?.version);
            Ok((vec![exists, Op::create(layout::child(layout::DELETIONS, name), "", Mode::Persistent)], ()))
        })
    }
}
