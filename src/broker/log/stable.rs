//! What a log shows to a reader of committed records.

use std::collections::HashMap;

use super::index::AbortedEntry;
use super::{Log, LogError};
use crate::records::{BatchHeader, RawRecord};
use crate::wire::messages::fetch::AbortedTransaction;

impl Log {
    /// No transaction is open below it.
    pub(crate) fn last_stable_offset(&self) -> i64 {
        self.producers.first_open().unwrap_or(self.end_offset()).max(self.start_offset())
    }

    /// The aborted transactions that have records from `start` up to `end`. Their markers may be in later segments.
    fn aborted_between(&self, start: i64, end: i64) -> Vec<AbortedEntry> {
        let later = &self.segments[self.segments.partition_point(|segment| segment.end_offset <= start)..];
        let entries = later.iter().flat_map(|segment| {
            let entries = segment.aborted.entries();
            &entries[entries.partition_point(|entry| entry.marker_offset < start)..]
        });
        let mut found = Vec::new();
        for entry in entries {
            if entry.first_offset < end {
                found.push(*entry);
            }
            // All that began before the end were over by then.
            if entry.last_stable_offset >= end {
                break;
            }
        }
        found
    }

    /// As [`read`](Self::read), but only whole batches below the last stable offset, and with the aborted transactions among them.
    pub(crate) fn read_stable(
        &self,
        offset: i64,
        max_bytes: usize,
        at_least_one: bool,
    ) -> Result<(Vec<u8>, Vec<AbortedTransaction>), LogError> {
        let stable_end = self.last_stable_offset();
        if (stable_end..=self.end_offset()).contains(&offset) {
            return Ok((Vec::new(), Vec::new()));
        }
        let mut bytes = self.read(offset, max_bytes, at_least_one)?;
        let mut size = 0;
        let mut end = offset;
        while let Ok(header) = BatchHeader::parse(&bytes[size..])
            && header.base_offset < stable_end
            && size + header.size <= bytes.len()
        {
            size += header.size;
            end = header.last_offset() + 1;
        }
        bytes.truncate(size);
        let listed = |entry: AbortedEntry| AbortedTransaction {
            producer_id: entry.producer_id,
            first_offset: entry.first_offset,
        };
        Ok((bytes, self.aborted_between(offset, end).into_iter().map(listed).collect()))
    }

    /// As [`for_each_record`](Self::for_each_record), for those that a reader of committed records gets.
    pub(crate) fn for_each_committed(
        &self,
        mut visit: impl FnMut(&BatchHeader, RawRecord<'_>),
    ) -> Result<(), LogError> {
        let stable_end = self.last_stable_offset();
        let mut aborted = HashMap::<i64, Vec<AbortedEntry>>::new();
        for entry in self.aborted_between(self.start_offset(), stable_end) {
            aborted.entry(entry.producer_id).or_default().push(entry);
        }
        self.for_each_record(|header, record| {
            let own = aborted.get(&header.producer_id).map_or(&[][..], Vec::as_slice);
            let next = own.get(own.partition_point(|entry| entry.marker_offset < record.offset));
            if record.offset < stable_end && next.is_none_or(|entry| record.offset < entry.first_offset) {
                visit(header, record);
            }
        })
    }
}
