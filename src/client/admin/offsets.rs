//! A partition's offsets, and deleting its oldest records.

use std::time::Duration;

use super::arguments;
use super::outcomes::Results;
use super::requests::timeout_ms;
use super::{Admin, Outcomes};
use crate::client::engine::Script;
use crate::client::leaders::{ByPartition, Question, ask_leaders, list_offsets};
use crate::wire::messages::delete_records::{
    DeleteRecordsRequest, DeleteRecordsResponse, HIGH_WATERMARK, PartitionToTrim, TopicToTrim,
};
use crate::wire::messages::list_offsets::{EARLIEST, LATEST};
use crate::{Error, Position, TopicPartition};

/// # Offsets
impl Admin {
    twins! {
        /// The offset at each position. An offset outside the log gives the log's nearer end. With
        /// `isolation.level=read_committed`, the log ends where its first open transaction starts.
        pub fn list_offsets | list_offsets_async(
            &self,
            positions: impl IntoIterator<Item = (impl Into<TopicPartition>, Position)>,
            timeout: Duration,
        ) -> Result<Outcomes<TopicPartition, i64>, Error> {
            self.start_each(arguments::positions(positions)?, timeout, resolve)
        }

        /// Deletes the records before each position, and gives the offset at which the log then begins. An offset past the
        /// end gives `OFFSET_OUT_OF_RANGE`.
        pub fn delete_records | delete_records_async(
            &self,
            positions: impl IntoIterator<Item = (impl Into<TopicPartition>, Position)>,
            timeout: Duration,
        ) -> Result<Outcomes<TopicPartition, i64>, Error> {
            self.start_each(arguments::positions(positions)?, timeout, delete)
        }
    }
}

pub(super) async fn resolve(
    script: &Script,
    positions: ByPartition<Position>,
) -> Result<Results<TopicPartition, i64>, Error> {
    let level = script.context.config.isolation_level;
    let timestamp = |position: &Position| match *position {
        Position::Beginning | Position::Offset(_) => EARLIEST,
        Position::End => LATEST,
        Position::Timestamp(time) => time,
    };
    let timestamps = positions.iter().map(|(key, position)| (key.clone(), timestamp(position))).collect();
    let may_need_end =
        positions.values().any(|it| matches!(it, Position::Offset(_) | Position::Timestamp(_)));
    let first_step = if may_need_end { script.within_half().await } else { script.clone() };
    let mut offsets = list_offsets(&first_step, timestamps, level).await?;

    // What lies past the end means the end, which is asked for second so that it can't lie before the start.
    let mut uncapped = ByPartition::new();
    for (key, result) in &offsets {
        match (positions[key], result) {
            (Position::Offset(wanted), Ok(start)) => uncapped.insert(key.clone(), wanted.max(*start)),
            (Position::Timestamp(_), Ok(..0)) => uncapped.insert(key.clone(), i64::MAX),
            _ => None,
        };
    }
    let ends =
        list_offsets(script, uncapped.keys().map(|key| (key.clone(), LATEST)).collect(), level).await?;
    for (key, end) in ends {
        let offset = end.map(|end| end.min(uncapped[&key]));
        offsets.insert(key, offset);
    }
    Ok(offsets)
}

async fn delete(
    script: &Script,
    positions: ByPartition<Position>,
) -> Result<Results<TopicPartition, i64>, Error> {
    let mut offsets = ByPartition::new();
    let mut unresolved = ByPartition::new();
    for (key, position) in positions {
        match position {
            Position::Offset(offset) => drop(offsets.insert(key, offset)),
            Position::End => drop(offsets.insert(key, HIGH_WATERMARK)),
            _ => drop(unresolved.insert(key, position)),
        }
    }
    let mut results = resolve(&script.within_half().await, unresolved).await?;
    offsets.extend(results.iter().filter_map(|(key, result)| Some((key.clone(), *result.as_ref().ok()?))));

    let timeout_ms = timeout_ms(script).await;
    let request = |questions: &[Question]| {
        let topics = questions.chunk_by(|a, b| a.key.topic == b.key.topic).map(|of_topic| TopicToTrim {
            name: of_topic[0].key.topic().to_owned(),
            partitions: of_topic
                .iter()
                .map(|it| PartitionToTrim { partition: it.key.partition, offset: it.value })
                .collect(),
        });
        DeleteRecordsRequest { topics: topics.collect(), timeout_ms }
    };
    let read = |response: &DeleteRecordsResponse| {
        let all = response.topics.iter().flat_map(|topic| topic.partitions.iter().map(move |it| (topic, it)));
        all.map(|(topic, it)| (TopicPartition::new(&topic.name, it.partition), (it.error, it.low_watermark)))
            .collect()
    };
    results.extend(ask_leaders(script, offsets, request, read).await?);
    Ok(results)
}
