//! Takes each partition to its start, and stops it at its end.

use std::collections::BTreeMap;

use kmeta::{ConsumedRecord, Consumer, Error, Position, TopicPartition};

use super::plan::Plan;
use crate::values::Start;

/// A consumer learns an offset only by going there, so some starts take several seeks. What is fetched on
/// the way is not printed.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    FindingBeginning {
        last: i64,
    },
    FindingEnd {
        last: i64,
        beginning: i64,
    },
    /// If the log ends before this offset, the consumer falls back to the beginning.
    Trying {
        offset: i64,
    },
    Reading,
    /// It is paused after its last line.
    Stopped,
}

impl Stage {
    fn has_started(self) -> bool {
        matches!(self, Self::Reading | Self::Stopped)
    }
}

struct Span {
    key: TopicPartition,
    stage: Stage,
    /// With `-e`, the end of the log as first seen. A slow reader might never reach any later one.
    end: Option<i64>,
}

impl Span {
    /// Takes the next step towards the start, given where the last seek has led. Says whether this is it.
    fn approach(&mut self, consumer: &mut Consumer, position: i64) -> Result<bool, Error> {
        let (stage, target) = match self.stage {
            Stage::FindingBeginning { last } => {
                (Stage::FindingEnd { last, beginning: position }, Position::End)
            }
            Stage::FindingEnd { last, beginning } => {
                (Stage::Reading, Position::Offset(position.saturating_sub(last).max(beginning)))
            }
            Stage::Trying { offset } if position < offset => (Stage::Reading, Position::End),
            Stage::Trying { .. } | Stage::Reading => {
                self.stage = Stage::Reading;
                return Ok(true);
            }
            Stage::Stopped => return Ok(false),
        };
        self.stage = stage;
        consumer.seek(&self.key, target).map(|()| false)
    }

    fn end(&mut self, consumer: &Consumer) -> Option<i64> {
        if self.end.is_none() {
            self.end = Some(consumer.position(&self.key)?.saturating_add(consumer.lag(&self.key)?));
        }
        self.end
    }

    fn stop(&mut self, consumer: &mut Consumer) -> Result<(), Error> {
        self.stage = Stage::Stopped;
        consumer.pause(&self.key)
    }
}

pub struct Spans {
    plan: Plan,
    /// By topic and number, of each partition that was ever assigned.
    spans: BTreeMap<String, BTreeMap<i32, Span>>,
}

impl Spans {
    pub fn new(plan: Plan) -> Self {
        Self { plan, spans: BTreeMap::new() }
    }

    /// A partition that comes back after a rebalance goes on from the group's offset, up to the same end.
    pub fn take_up(
        &mut self,
        consumer: &mut Consumer,
        key: TopicPartition,
        start: Start,
    ) -> Result<(), Error> {
        if let Some(span) = self.span(key.topic(), key.partition()).filter(|span| span.stage.has_started()) {
            span.stage = Stage::Reading;
            return Ok(());
        }
        let target = match start {
            Start::Stored => None,
            Start::Beginning | Start::Last(_) => Some(Position::Beginning),
            Start::End => Some(Position::End),
            Start::At(offset) => Some(Position::Offset(offset)),
            Start::Time(time) => Some(Position::Timestamp(time)),
        };
        if let Some(target) = target {
            consumer.seek(&key, target)?;
        }
        let stage = match start {
            Start::Last(last) => Stage::FindingBeginning { last },
            Start::At(offset) if self.plan.clamps_offset => Stage::Trying { offset },
            _ => Stage::Reading,
        };
        self.spans
            .entry(key.topic().to_owned())
            .or_default()
            .insert(key.partition(), Span { key, stage, end: None });
        Ok(())
    }

    /// Whether the record that was just polled is to be printed.
    pub fn admit(&mut self, consumer: &mut Consumer, record: &ConsumedRecord) -> Result<bool, Error> {
        let plan = self.plan;
        let Some(span) = self.span(record.topic(), record.partition()) else { return Ok(false) };
        if !span.approach(consumer, record.offset())? {
            return Ok(false);
        }
        let end = if plan.stops_at_end { span.end(consumer) } else { None };
        let is_past = end.is_some_and(|end| record.offset() >= end)
            || plan.stop_time.is_some_and(|time| record.timestamp() >= time);
        if is_past {
            span.stop(consumer)?;
            // So that no commit covers it.
            consumer.seek(&span.key, Position::Offset(record.offset()))?;
        }
        Ok(!is_past)
    }

    /// Moves on the partitions that give no records, and says whether all have stopped.
    pub fn review(&mut self, consumer: &mut Consumer) -> Result<bool, Error> {
        for span in self.spans.values_mut().flat_map(BTreeMap::values_mut) {
            let Some(position) = consumer.position(&span.key) else { continue };
            let lag = consumer.lag(&span.key);
            // Only a fetch shows that the log has an offset.
            if matches!(span.stage, Stage::Trying { offset } if position >= offset && lag.is_none()) {
                continue;
            }
            // A log that was cut or recreated may never reach the end that was seen.
            if span.approach(consumer, position)?
                && self.plan.stops_at_end
                && (lag == Some(0) || span.end(consumer).is_some_and(|end| position >= end))
            {
                span.stop(consumer)?;
            }
        }
        let has_stop = self.plan.stops_at_end || self.plan.stop_time.is_some();
        Ok(has_stop && consumer.assignment().all(|key| self.stage(key) == Some(Stage::Stopped)))
    }

    /// Whether the partition's position is no longer one on the way to its start.
    pub fn has_stopped(&self, key: &TopicPartition) -> bool {
        matches!(self.stage(key), Some(Stage::Stopped))
    }

    pub fn has_started(&self, key: &TopicPartition) -> bool {
        self.stage(key).is_some_and(Stage::has_started)
    }

    fn stage(&self, key: &TopicPartition) -> Option<Stage> {
        self.spans.get(key.topic())?.get(&key.partition()).map(|span| span.stage)
    }

    fn span(&mut self, topic: &str, partition: i32) -> Option<&mut Span> {
        self.spans.get_mut(topic)?.get_mut(&partition)
    }
}
