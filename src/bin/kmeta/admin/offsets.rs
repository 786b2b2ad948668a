//! `kmeta offsets`.

use std::collections::BTreeMap;
use std::io::Write;

use kmeta::{Position, TopicPartition};
use serde_json::json;

use super::{Session, run_session};
use crate::args::Offsets;
use crate::failure::Failure;
use crate::values::Start;

pub fn run(args: &Offsets, out: &mut impl Write) -> Result<(), Failure> {
    run_session(&args.common, out, |session| {
        let keys = session.partitions(&args.names.topics, args.partition)?;
        let beginnings = session.offsets_at(&keys, Start::Beginning)?;
        let ends = session.offsets_at(beginnings.keys(), Start::End)?;
        let row = |key: &TopicPartition| {
            [json!(key.topic()), json!(key.partition()), json!(beginnings[key]), json!(ends[key])]
        };
        let Some(start) = args.offset else {
            return session.print(["topic", "partition", "beginning", "end"], ends.keys().map(row));
        };
        let found = session.offsets_at(ends.keys(), start)?;
        let rows = found.iter().map(|(key, offset)| {
            let [topic, partition, beginning, end] = row(key);
            [topic, partition, beginning, end, json!(offset)]
        });
        session.print(["topic", "partition", "beginning", "end", "offset"], rows)
    })
}

impl<W: Write> Session<'_, W> {
    /// A partition that fails is noted, and left out.
    pub(super) fn offsets_at<'k>(
        &mut self,
        keys: impl IntoIterator<Item = &'k TopicPartition>,
        start: Start,
    ) -> Result<BTreeMap<TopicPartition, i64>, Failure> {
        let position = match start {
            Start::Beginning => Position::Beginning,
            Start::End | Start::Last(_) | Start::Stored => Position::End,
            Start::At(offset) => Position::Offset(offset),
            Start::Time(time) => Position::Timestamp(time),
        };
        let mut found = self
            .successes(self.admin.list_offsets(keys.into_iter().map(|key| (key, position)), self.timeout)?);
        if let Start::Last(count) = start {
            let before_end =
                found.into_iter().map(|(key, end)| (key, Position::Offset(end.saturating_sub(count).max(0))));
            found = self.successes(self.admin.list_offsets(before_end, self.timeout)?);
        }
        Ok(found.into_iter().collect())
    }
}
