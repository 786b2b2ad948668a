//! Asks the leaders of any partitions, until each partition has an answer or an error that no retry cures.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use super::engine::{ClientRequest, Destination, Remedy, Response, Script, join_all};
use crate::TopicPartition;
use crate::wire::messages::list_offsets::{ListOffsetsRequest, ListOffsetsResponse, PartitionToList};
use crate::{Cluster, Error, ErrorCode, ErrorKind, IsolationLevel, Node};

pub(super) type ByPartition<T> = BTreeMap<TopicPartition, T>;

/// What is wanted of one partition, with the epoch of the leader that is asked.
pub(super) struct Question {
    pub(super) key: TopicPartition,
    pub(super) value: i64,
    pub(super) leader_epoch: i32,
}

/// For each partition, the offset that its timestamp stands for; -1 if it has no record that late.
pub(super) async fn list_offsets(
    script: &Script,
    timestamps: ByPartition<i64>,
    level: IsolationLevel,
) -> Result<ByPartition<Result<i64, Error>>, Error> {
    let request = |questions: &[Question]| {
        let wanted = questions.iter().map(|Question { key, value, leader_epoch }| {
            let wanted = PartitionToList {
                partition: key.partition,
                current_leader_epoch: *leader_epoch,
                timestamp: *value,
            };
            (key.topic(), wanted)
        });
        ListOffsetsRequest::of(wanted, level)
    };
    let read = |response: &ListOffsetsResponse| {
        response.partitions().map(|(key, it)| (key.into(), (it.error, it.offset))).collect()
    };
    ask_leaders(script, timestamps, request, read).await
}

/// It fails as a whole only if the metadata does, as with a wrong password.
pub(super) async fn ask_leaders<R: ClientRequest>(
    script: &Script,
    mut waiting: ByPartition<i64>,
    request: impl Fn(&[Question]) -> R,
    read: impl Fn(&R::Response) -> ByPartition<(ErrorCode, i64)>,
) -> Result<ByPartition<Result<i64, Error>>, Error> {
    let metadata = &script.context.metadata;
    let names = BTreeSet::from_iter(waiting.keys().map(TopicPartition::topic));
    let _tracked: Vec<_> = names.into_iter().map(|name| metadata.track(name)).collect::<Result<_, _>>()?;
    let mut cluster = metadata.snapshot();
    if waiting.keys().any(|key| leader_of(key, &cluster, None).is_err()) {
        // Only after a refresh does a missing partition count as missing.
        cluster = script.refresh().await?;
    }

    // While a partition waits, this has its last failure.
    let mut outcomes = ByPartition::<Result<i64, Error>>::new();
    for failures in 0.. {
        let mut by_leader = BTreeMap::new();
        for (key, value) in mem::take(&mut waiting) {
            let last_code = outcomes.get(&key).and_then(|outcome| outcome.as_ref().err()?.code());
            match leader_of(&key, &cluster, last_code) {
                Ok((leader, leader_epoch)) => {
                    let (_, questions) = by_leader.entry(leader.id()).or_insert((leader, Vec::new()));
                    questions.push(Question { key, value, leader_epoch });
                }
                Err(code) => {
                    if code == ErrorCode::LEADER_NOT_AVAILABLE {
                        metadata.report_error(code);
                        waiting.insert(key.clone(), value);
                    }
                    let error = Error::new(ErrorKind::Topic, format!("{key}: {code}")).with_code(Some(code));
                    outcomes.insert(key, Err(error));
                }
            }
        }

        let asked = by_leader
            .values()
            .map(|(leader, it)| script.ask(request(it), Destination::Broker((*leader).clone())));
        let responses = join_all(asked).await;
        for ((_, questions), response) in by_leader.into_values().zip(responses) {
            let answers = response.map(|Response { body, broker, .. }| (read(&body), broker));
            let may_pass = match &answers {
                Ok(_) => false,
                Err(error) => script.may_pass(error, failures).await,
            };
            for Question { key, value, .. } in questions {
                let outcome = answers
                    .as_ref()
                    .map_err(Error::clone)
                    .and_then(|(all, broker)| answer(&key, all, broker));
                let code = outcome.as_ref().err().filter(|_| answers.is_ok()).and_then(Error::code);
                if may_pass || code.is_some_and(|code| R::REMEDY(code) != Remedy::Fail) {
                    metadata.report_error(code.unwrap_or(ErrorCode::NETWORK_EXCEPTION));
                    waiting.insert(key.clone(), value);
                }
                outcomes.insert(key, outcome);
            }
        }
        if waiting.is_empty() || !script.back_off(failures).await {
            break;
        }
        cluster = metadata.snapshot();
    }

    for (key, outcome) in outcomes.iter_mut().filter(|(key, _)| waiting.contains_key(key)) {
        if let Err(last) = outcome {
            *last = Error::new(
                ErrorKind::TimedOut,
                format!("no leader answered for {key} in time; last: {last}"),
            );
        }
    }
    Ok(outcomes)
}

fn answer(
    key: &TopicPartition,
    answers: &ByPartition<(ErrorCode, i64)>,
    broker: &Node,
) -> Result<i64, Error> {
    match answers.get(key).copied().unwrap_or((ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, -1)) {
        (ErrorCode::NONE, value) => Ok(value),
        (code, _) => Err(Error::from_broker(code, format!("{key}: {code}")).at(broker)),
    }
}

/// With its epoch. A deleted topic keeps its routes for a while, so it counts as missing once its leader has said so too.
fn leader_of<'a>(
    key: &TopicPartition,
    cluster: &'a Cluster,
    last_code: Option<ErrorCode>,
) -> Result<(&'a Node, i32), ErrorCode> {
    let topic = cluster.topic(key.topic()).ok_or(ErrorCode::LEADER_NOT_AVAILABLE)?;
    let partition =
        topic.partition(key.partition).filter(|_| last_code.is_none() || topic.error() != last_code);
    let partition = partition.ok_or(topic.error().unwrap_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION))?;
    let leader = partition.leader().ok_or(ErrorCode::LEADER_NOT_AVAILABLE)?;
    Ok((leader, partition.leader_epoch().unwrap_or(-1)))
}
