//! One partition's log: appending, rolling and reading.

use std::path::PathBuf;
use std::{fs, io};

use super::compaction::Cleaned;
use super::epochs::Epochs;
use super::producers::{Appended, Producers};
use super::segment::Segment;
use super::validate::Valid;
use super::{LogError, LogSettings, MAX_INFLATED_BYTES, Marker, checkpoint};
use crate::records::{Batch, BatchFault, BatchHeader, RawRecord};
use crate::{ErrorCode, TopicId};

pub(crate) struct Log {
    pub(super) folder: PathBuf,
    /// There are none, and no folder either, until the first append.
    pub(super) segments: Vec<Segment>,
    /// For each segment but the last, the greatest timestamp up to its end. Unlike theirs, these rise.
    pub(super) time_marks: Vec<i64>,
    pub(super) epochs: Epochs,
    pub(crate) producers: Producers,
    /// All below this offset is known to be on the disk.
    pub(super) synced_to: i64,
    /// Where DeleteRecords has put the start, which may be within a segment.
    pub(super) deleted_before: i64,
    pub(super) cleaned: Cleaned,
    /// The index interval of a reopening that has failed. Until one succeeds, the fields don't fit the files.
    failed_reopening: Option<usize>,
}

impl Log {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            segments: Vec::new(),
            time_marks: Vec::new(),
            epochs: Epochs::default(),
            producers: Producers::default(),
            synced_to: 0,
            deleted_before: 0,
            cleaned: Cleaned::default(),
            failed_reopening: None,
        }
    }

    pub(crate) fn start_offset(&self) -> i64 {
        self.segments.first().map_or(0, |segment| segment.base_offset).max(self.deleted_before)
    }

    /// The bytes of its segments.
    pub(crate) fn size(&self) -> u64 {
        self.segments.iter().map(|segment| segment.size).sum()
    }

    pub(crate) fn end_offset(&self) -> i64 {
        self.segments.last().map_or(0, |segment| segment.end_offset)
    }

    /// The leader epoch in which `offset` was written, or -1.
    pub(crate) fn epoch_at(&self, offset: i64) -> i32 {
        self.epochs.at(offset)
    }

    /// The greatest epoch of the log that isn't above `epoch`, and one above its last offset.
    pub(crate) fn end_of_epoch(&self, epoch: i32) -> (i32, i64) {
        let (known, end) = self.epochs.end_of(epoch);
        (known, end.unwrap_or(self.end_offset()))
    }

    /// A batch that its producer has sent before is not written again. On failure nothing is written.
    pub(crate) fn append(
        &mut self,
        batch: Valid,
        topic: Option<TopicId>,
        leader_epoch: i32,
        settings: &LogSettings,
    ) -> Result<Appended, LogError> {
        // All nodes share this log, so a deposed leader must be stopped here.
        if leader_epoch < self.epochs.latest() {
            return Err(ErrorCode::NOT_LEADER_OR_FOLLOWER.into());
        }
        let Valid { header, mut bytes, origin } = batch;
        if let Some(original) = self.producers.check(&header, origin)? {
            return Ok(original);
        }
        let header = BatchHeader { base_offset: self.end_offset(), leader_epoch, ..header };
        header.write(&mut bytes);

        if self.segments.is_empty() {
            fs::create_dir_all(&self.folder)?;
            topic.iter().try_for_each(|id| {
                fs::write(self.folder.join("partition.metadata"), format!("version: 0\ntopic_id: {id}"))
            })?;
        }
        if self.segments.last().is_none_or(|active| active.must_roll_for(&header, settings)) {
            self.roll()?;
        }
        let active = self.segments.last_mut().expect("rolling leaves a segment");
        active.append(&header, &bytes, settings.index_interval)?;
        let marker = header.is_control().then(|| Marker::read(&bytes)).flatten();
        if let Some(aborted) = self.producers.note(&header, marker) {
            active.aborted.offer(aborted);
            active.try_to_store_indexes();
        }
        if self.epochs.note(&header) {
            self.store_epochs();
        }
        Ok(Appended::of(&header))
    }

    /// The file is for Kafka's tools. kmeta reads the epochs from the batches.
    pub(super) fn store_epochs(&self) {
        if let Err(error) =
            checkpoint::write(&self.folder.join("leader-epoch-checkpoint"), &self.epochs.lines())
        {
            tracing::warn!(log = %self.folder.display(), %error, "can't write the leader epochs");
        }
    }

    pub(super) fn roll(&mut self) -> io::Result<()> {
        self.segments.last_mut().map_or(Ok(()), Segment::finish)?;
        self.segments.push(Segment::create(&self.folder, self.end_offset())?);
        self.mark_times();
        Ok(())
    }

    /// Adds the marks that are missing.
    pub(super) fn mark_times(&mut self) {
        for segment in &self.segments[self.time_marks.len()..self.segments.len().saturating_sub(1)] {
            self.time_marks.push(segment.latest.timestamp.max(self.time_marks.last().copied().unwrap_or(-1)));
        }
    }

    /// Batches from the one that holds `offset`; see [`Segment::read`]. None at the end of the log.
    pub(crate) fn read(
        &self,
        offset: i64,
        max_bytes: usize,
        at_least_one: bool,
    ) -> Result<Vec<u8>, LogError> {
        if !(self.start_offset()..=self.end_offset()).contains(&offset) {
            return Err(ErrorCode::OFFSET_OUT_OF_RANGE.into());
        }
        // In a compacted log, offsets are missing and segments may be empty.
        let later = &self.segments[self.segments.partition_point(|segment| segment.end_offset <= offset)..];
        let segment = later.iter().find(|segment| segment.size > 0);
        Ok(segment.map_or(Ok(Vec::new()), |segment| segment.read(offset, max_bytes, at_least_one))?)
    }

    /// The offset and timestamp of the first record at or after `target`.
    pub(crate) fn find_time(&self, target: i64) -> Result<Option<(i64, i64)>, LogError> {
        let later = &self.segments[self.time_marks.partition_point(|mark| *mark < target)..];
        let candidates = later.iter().filter(|segment| segment.latest.timestamp >= target);
        Ok(candidates
            .map(|segment| segment.find_time(target, self.start_offset()))
            .find_map(Result::transpose)
            .transpose()?)
    }

    /// `None` if no record has a timestamp.
    pub(crate) fn max_timestamp(&self) -> Option<i64> {
        let active = self.segments.last().map(|active| active.latest.timestamp);
        self.time_marks.last().copied().max(active).filter(|timestamp| *timestamp >= 0)
    }

    /// Drops the batch that holds `offset`, and all after it.
    pub(crate) fn truncate(&mut self, offset: i64, settings: &LogSettings) -> io::Result<()> {
        if offset >= self.end_offset() || self.segments.is_empty() {
            return Ok(());
        }
        let kept = self.segments.partition_point(|segment| segment.base_offset < offset).max(1);
        let cut = self.segments[kept..]
            .iter()
            .rev()
            .try_for_each(Segment::delete)
            .and_then(|()| self.segments[kept - 1].cut_file(offset));
        self.reopen(self.synced_to.min(offset), settings.index_interval).and(cut)
    }

    /// Rebuilds indexes, epochs and producers from what the files have now, whatever that is.
    pub(super) fn reopen(&mut self, synced_to: i64, index_interval: usize) -> io::Result<()> {
        self.synced_to = synced_to;
        self.failed_reopening = Some(index_interval);
        let log = Self::open(self.folder.clone(), synced_to, index_interval)?;
        *self = Self { deleted_before: self.deleted_before.min(log.end_offset()), ..log };
        Ok(())
    }

    pub(super) fn reopen_if_that_failed(&mut self) -> io::Result<()> {
        self.failed_reopening.map_or(Ok(()), |index_interval| self.reopen(self.synced_to, index_interval))
    }

    /// Gives each batch to `visit`, in order.
    pub(crate) fn for_each_batch(
        &self,
        mut visit: impl FnMut(Batch<'_>) -> Result<(), LogError>,
    ) -> Result<(), LogError> {
        let mut offset = self.start_offset();
        loop {
            let bytes = self.read(offset, 1 << 20, true)?;
            if bytes.is_empty() {
                return Ok(());
            }
            let mut rest = &bytes[..];
            loop {
                let batch = match Batch::parse(rest) {
                    Err(BatchFault::CutOff) if rest.len() < bytes.len() => break,
                    batch => batch?,
                };
                visit(batch)?;
                rest = &rest[batch.bytes.len()..];
                offset = batch.header.last_offset() + 1;
            }
        }
    }

    /// Gives each record to `visit`, in order, with its batch's header. Control batches are left out.
    pub(crate) fn for_each_record(
        &self,
        mut visit: impl FnMut(&BatchHeader, RawRecord<'_>),
    ) -> Result<(), LogError> {
        let start = self.start_offset();
        self.for_each_batch(|batch| {
            visit_records(batch, |header, record| {
                if record.offset >= start {
                    visit(header, record);
                }
            })
        })
    }

    /// Completes the files and writes them through to the disk.
    pub(super) fn close(&mut self) -> io::Result<()> {
        self.segments.last_mut().map_or(Ok(()), Segment::finish)?;
        self.segments
            .iter()
            .filter(|segment| segment.end_offset > self.synced_to)
            .try_for_each(Segment::sync)?;
        self.synced_to = self.end_offset();
        Ok(())
    }
}

/// None of a control batch.
pub(crate) fn visit_records(
    batch: Batch<'_>,
    mut visit: impl FnMut(&BatchHeader, RawRecord<'_>),
) -> Result<(), LogError> {
    if !batch.header.is_control() {
        for record in batch.records(&batch.payload(MAX_INFLATED_BYTES)?) {
            visit(&batch.header, record?);
        }
    }
    Ok(())
}
