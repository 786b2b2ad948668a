//! Where each leader epoch starts in a log.

use crate::records::BatchHeader;

#[derive(Clone, Default)]
pub(super) struct Epochs {
    /// Epoch and first offset. Epochs rise, and offsets never fall.
    starts: Vec<(i32, i64)>,
}

impl Epochs {
    /// Whether the batch starts a new epoch.
    pub(super) fn note(&mut self, header: &BatchHeader) -> bool {
        let is_new = header.leader_epoch > self.latest();
        self.starts.extend(is_new.then_some((header.leader_epoch, header.base_offset)));
        is_new
    }

    /// -1 if there is none.
    pub(super) fn latest(&self) -> i32 {
        self.starts.last().map_or(-1, |(epoch, _)| *epoch)
    }

    /// The epoch in which `offset` was written, or -1.
    pub(super) fn at(&self, offset: i64) -> i32 {
        self.starts[..self.starts.partition_point(|(_, start)| *start <= offset)]
            .last()
            .map_or(-1, |(epoch, _)| *epoch)
    }

    /// The greatest epoch of the log that isn't above `epoch` (or else `epoch`), and the offset at
    /// which the next one starts, if one does.
    pub(super) fn end_of(&self, epoch: i32) -> (i32, Option<i64>) {
        let (up_to, later) = self.starts.split_at(self.starts.partition_point(|(known, _)| *known <= epoch));
        (up_to.last().map_or(epoch, |(known, _)| *known), later.first().map(|(_, start)| *start))
    }

    /// Moves the start of the oldest epoch up to that of the log. The latest epoch always stays.
    pub(super) fn expire(&mut self, log_start: i64) {
        if let Some(oldest) = self.starts.iter().rposition(|(_, start)| *start <= log_start) {
            self.starts.drain(..oldest);
            self.starts[0].1 = log_start;
        }
    }

    pub(super) fn lines(&self) -> Vec<String> {
        self.starts.iter().map(|(epoch, start)| format!("{epoch} {start}")).collect()
    }
}
