//! Changes that any node can ask for by writing to the store. The controller then acts on them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::catalog::{self, Kind};
use super::configs::Entity;
use super::layout::{self, Assignment, Overrides, ProducerIdBlock, Registration, Stored};
use super::placement::Ring;
use super::state::read_brokers;
use super::store::{Conflict, Mode, Op, StoreError, Watch, Znode};
use super::{Controller, random_id};
use crate::ErrorCode;
use crate::broker::check_name;

/// So that an assignment fits in one node of ZooKeeper.
pub(crate) const MAX_PARTITIONS: usize = 30_000;
const MAX_NODE_BYTES: usize = 900 * 1024;
const PRODUCER_IDS_PER_BLOCK: i64 = 1000;

#[derive(Clone, Debug)]
pub(crate) struct Refusal {
    pub(crate) code: ErrorCode,
    pub(crate) message: String,
}

pub(crate) type Verdict<T = ()> = Result<T, Refusal>;

pub(crate) fn refuse<T>(code: ErrorCode, message: impl Into<String>) -> Verdict<T> {
    Err(Refusal { code, message: message.into() })
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        // Clients retry this code.
        Self { code: ErrorCode::REQUEST_TIMED_OUT, message: error.to_string() }
    }
}

pub(crate) enum Placement {
    /// Partitions and replicas, each the broker's default unless given.
    Counts(Option<i32>, Option<i32>),
    Exactly(Vec<Vec<i32>>),
}

/// A change to one key, as in IncrementalAlterConfigs.
#[derive(Clone)]
pub(crate) enum Edit {
    Set(String),
    Delete,
    Append(String),
    Subtract(String),
}

fn ring(brokers: &BTreeMap<i32, Registration>) -> Ring<'_> {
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

fn check_replicas(partitions: &[Vec<i32>], factor: usize, ring: &Ring<'_>) -> Verdict {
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

fn within_size(data: String) -> Verdict<String> {
    if data.len() <= MAX_NODE_BYTES {
        Ok(data)
    } else {
        refuse(ErrorCode::POLICY_VIOLATION, format!("it would take over {MAX_NODE_BYTES} bytes to store"))
    }
}

fn check_override(entity: &Entity, key: &str, value: Option<&str>) -> Verdict {
    let is_topic = matches!(entity, Entity::Topic(_));
    match (entity.setting(key), value) {
        (None, Some(_)) if is_topic => {
            refuse(ErrorCode::INVALID_CONFIG, format!("{key:?} is not a topic setting"))
        }
        (Some(setting), _) if setting.topic_key.is_empty() => {
            refuse(ErrorCode::INVALID_REQUEST, format!("{key} can't change while a broker runs"))
        }
        (Some(setting), Some(value)) => {
            let code = if is_topic { ErrorCode::INVALID_CONFIG } else { ErrorCode::INVALID_REQUEST };
            setting.kind.check(value).or_else(|problem| refuse(code, format!("{key}: {problem}")))
        }
        // Kafka's brokers take keys that they don't know, for their plug-ins.
        _ => Ok(()),
    }
}

impl Controller {
    /// Runs `attempt` again while someone else writes between its reading and its writing.
    fn until_unopposed<T>(&self, mut attempt: impl FnMut() -> Verdict<(Vec<Op>, T)>) -> Verdict<T> {
        for _ in 0..100 {
            let (ops, value) = attempt()?;
            match if ops.is_empty() { Ok(()) } else { self.session()?.commit(&ops) } {
                Err(StoreError::Conflict(_, Conflict::BadVersion | Conflict::Exists | Conflict::Missing)) => {
                }
                outcome => return Ok(outcome.map(|()| value)?),
            }
        }
        refuse(ErrorCode::REQUEST_TIMED_OUT, "others keep changing the same thing")
    }

    fn read(&self, path: &str) -> Verdict<Option<Znode>> {
        Ok(self.session()?.read_one(path, Watch::No)?)
    }

    fn is_marked(&self, name: &str) -> Verdict<bool> {
        Ok(self.read(&layout::child(layout::DELETIONS, name))?.is_some())
    }

    /// The topic's node, unless it is missing or marked for deletion.
    fn read_topic(&self, name: &str) -> Verdict<Znode> {
        let node = if check_name(name).is_ok() && !self.is_marked(name)? {
            self.read(&layout::child(layout::TOPICS, name))?
        } else {
            None
        };
        node.map_or_else(
            || refuse(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, format!("there is no topic {name:?}")),
            Ok,
        )
    }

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
            let topics = self.session()?.children(layout::TOPICS, Watch::No)?.unwrap_or_default();
            self.check_name_is_free(name, &topics)?;
            overrides.config.iter().try_for_each(|(key, value)| check_override(&entity, key, Some(value)))?;
            // Starting further round for each topic spreads the leaders of small topics.
            let assignment = Assignment { id, replicas: self.place(placement, topics.len())? };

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

    fn check_name_is_free(&self, name: &str, topics: &[String]) -> Verdict {
        if self.is_marked(name)? {
            return refuse(
                ErrorCode::TOPIC_ALREADY_EXISTS,
                format!("topic {name:?} is marked for deletion, which ends once all its replicas are up"),
            );
        }
        // Kafka's metrics spell both alike.
        let plain = |byte| if byte == b'.' { b'_' } else { byte };
        match topics
            .iter()
            .find(|other| other.len() == name.len() && other.bytes().map(plain).eq(name.bytes().map(plain)))
        {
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

    pub(crate) fn alter_config(
        &self,
        entity: &Entity,
        edits: &[(String, Edit)],
        validate_only: bool,
    ) -> Verdict {
        self.until_unopposed(|| {
            let mut ops = Vec::new();
            if let Entity::Topic(name) = entity {
                ops.push(Op::check(layout::child(layout::TOPICS, name), self.read_topic(name)?.version));
            }
            let node = self.read(&entity.path())?;
            let mut overrides = Overrides::from_node(&entity.path(), node.as_ref()).unwrap_or_default();
            edits.iter().try_for_each(|(key, edit)| apply_edit(entity, &mut overrides, key, edit))?;
            ops.extend([
                Op::replace(entity.path(), within_size(overrides.encode())?, node.as_ref()),
                entity.notification(),
            ]);
            Ok((if validate_only { Vec::new() } else { ops }, ()))
        })?;
        Ok(self.shared.configs.reload(self.session()?, std::slice::from_ref(entity))?)
    }

    /// Ids that no producer of this cluster has had.
    pub(crate) fn reserve_producer_ids(&self) -> Verdict<Range<i64>> {
        self.until_unopposed(|| {
            let node = self.read(layout::PRODUCER_IDS)?;
            let block = node.as_ref().map_or(Ok(ProducerIdBlock { last: -1 }), ProducerIdBlock::decode);
            let first = block.or_else(|problem| refuse(ErrorCode::UNKNOWN_SERVER_ERROR, problem))?.last + 1;
            let ids = first..first + PRODUCER_IDS_PER_BLOCK;
            Ok((
                vec![Op::replace(
                    layout::PRODUCER_IDS,
                    ProducerIdBlock::encode(self.id, &ids),
                    node.as_ref(),
                )],
                ids,
            ))
        })
    }
}

fn apply_edit(entity: &Entity, overrides: &mut Overrides, key: &str, edit: &Edit) -> Verdict {
    let value = match edit {
        Edit::Set(value) => Some(value.clone()),
        Edit::Delete => None,
        Edit::Append(given) | Edit::Subtract(given) => {
            let Some(setting) = entity.setting(key).filter(|setting| matches!(setting.kind, Kind::List(_)))
            else {
                return refuse(ErrorCode::INVALID_CONFIG, format!("{key:?} is not a list"));
            };
            let present = overrides.config.get(key).map_or(setting.default, String::as_str);
            let mut items: Vec<_> = catalog::items(present).collect();
            if let Edit::Append(_) = edit {
                items.extend(
                    catalog::items(given).filter(|new| !catalog::items(present).any(|item| item == *new)),
                );
            } else {
                items.retain(|item| !catalog::items(given).any(|gone| gone == *item));
            }
            Some(items.join(","))
        }
    };
    check_override(entity, key, value.as_deref())?;
    match value {
        Some(value) => overrides.config.insert(key.to_owned(), value),
        None => overrides.config.remove(key),
    };
    Ok(())
}
