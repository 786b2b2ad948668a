//! Where reading stands in a partition.

use crate::records::BatchHeader;

/// The next offset to read, and the leader epoch of the record before it, or -1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Place {
    pub(super) offset: i64,
    pub(super) epoch: i32,
}

impl Place {
    /// Compaction may have taken a batch's last records, and their offsets must not be asked for again.
    pub(super) fn past(self, batch: &BatchHeader) -> Self {
        let after = Self { offset: batch.last_offset() + 1, epoch: batch.leader_epoch };
        if after.offset > self.offset { after } else { self }
    }

    /// `None` unless `offset` is from 0 to this one.
    pub(super) fn back_to(self, offset: i64) -> Option<Self> {
        let epoch = if offset == self.offset { self.epoch } else { -1 };
        (0..=self.offset).contains(&offset).then_some(Self { offset, epoch })
    }
}

/// Where the fetcher starts on a partition.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Start {
    Committed,
    /// A timestamp, or one of the values of ListOffsets that stand for the two ends.
    Lookup(i64),
    At(Place),
}

impl Start {
    pub(super) fn place(self) -> Option<Place> {
        if let Self::At(place) = self { Some(place) } else { None }
    }
}
