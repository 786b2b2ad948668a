//! Deleting a log's oldest records: by age or size, or because a client asks.

use std::time::UNIX_EPOCH;
use std::{fs, io};

use super::segment::Segment;
use super::{Log, LogSettings};

impl Log {
    /// Deletes the oldest segments while they are too old, or the rest is large enough without them.
    pub(crate) fn apply_retention(&mut self, settings: &LogSettings, now_ms: i64) -> io::Result<()> {
        let mut size = self.size();
        let is_expired = |segment: &&Segment| {
            size -= segment.size;
            let is_old = settings
                .retention_ms
                .is_some_and(|limit| now_ms.saturating_sub(last_written(segment)) > limit);
            is_old || settings.retention_bytes.is_some_and(|limit| size >= limit)
        };
        let expired = self.segments.iter().take_while(is_expired).count();
        self.delete_oldest(expired)
    }

    /// Hides the records before `offset`, which must be in the log, and deletes the segments that have no others.
    pub(super) fn delete_before(&mut self, offset: i64) -> io::Result<()> {
        self.deleted_before = self.deleted_before.max(offset);
        if offset == self.end_offset() {
            return self.delete_oldest(self.segments.len());
        }
        // By the next one's start, since compaction may have taken a segment's last records.
        self.delete_oldest(
            self.segments.partition_point(|segment| segment.base_offset <= offset).saturating_sub(1),
        )
    }

    fn delete_oldest(&mut self, mut expired: usize) -> io::Result<()> {
        // An empty segment stays, to remember the next offset. If a full disk has no room for one,
        // the older segments must still go.
        let all_expired =
            expired == self.segments.len() && self.segments.last().is_some_and(|active| active.size > 0);
        let rolled = if all_expired { self.roll() } else { Ok(()) };
        expired = expired.min(self.segments.len().saturating_sub(1));
        if expired == 0 {
            return rolled;
        }
        let mut deleted = 0;
        let outcome =
            self.segments[..expired].iter().try_for_each(|segment| segment.delete().map(|()| deleted += 1));
        self.segments.drain(..deleted);
        self.time_marks.clear();
        self.mark_times();
        self.producers.expire(self.start_offset());
        self.epochs.expire(self.start_offset());
        self.store_epochs();
        outcome.and(rolled)
    }
}

/// The greatest timestamp, or if the records have none, the time of the file.
fn last_written(segment: &Segment) -> i64 {
    let modified = || fs::metadata(&segment.path).ok()?.modified().ok()?.duration_since(UNIX_EPOCH).ok();
    match segment.latest.timestamp {
        ..0 => modified().map_or(i64::MAX, |since| since.as_millis() as i64),
        timestamp => timestamp,
    }
}
