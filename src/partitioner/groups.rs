//! Row numbers, grouped by partition with a counting sort.

use std::fmt;
use std::ops::Range;

use crate::{Route, Topic};

/// Which rows go to which partition, from [`Topic::group_rows`]. Keep one and fill it again and again:
/// it allocates only to grow.
#[derive(Clone, Default)]
pub struct RowGroups {
    groups: Vec<(Route, Range<usize>)>,
    /// In the order of the groups.
    rows: Vec<usize>,
    partition_of_row: Vec<u32>,
    /// By partition. All are 0 between calls, so that few rows for many partitions cost little.
    counts: Vec<usize>,
    used_partitions: Vec<u32>,
}

impl RowGroups {
    /// With no groups.
    pub fn new() -> Self {
        Self::default()
    }

    /// Each partition that has rows, in order, with its rows in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (Route, &[usize])> + Clone {
        self.groups.iter().map(|(route, rows)| (*route, &self.rows[rows.clone()]))
    }

    pub(crate) fn clear(&mut self) {
        self.groups.clear();
        self.partition_of_row.clear();
    }

    /// Takes the partitions of the next rows.
    pub(crate) fn push(&mut self, partitions: &[u32]) {
        self.partition_of_row.extend_from_slice(partitions);
    }

    pub(crate) fn sort(&mut self, topic: &Topic) {
        let Self { groups, rows, partition_of_row, counts, used_partitions } = self;
        counts.resize(counts.len().max(topic.partition_count()), 0);
        let counts = &mut counts[..topic.partition_count()];
        for partition in &*partition_of_row {
            counts[*partition as usize] += 1;
        }
        used_partitions.clear();
        if counts.len() <= 16 * partition_of_row.len() {
            used_partitions
                .extend((0..counts.len() as u32).filter(|partition| counts[*partition as usize] > 0));
        } else {
            used_partitions.extend_from_slice(partition_of_row);
            used_partitions.sort_unstable();
            used_partitions.dedup();
        }

        // Each count becomes the place of its partition's next row.
        let mut start = 0;
        for partition in &*used_partitions {
            let end = start + std::mem::replace(&mut counts[*partition as usize], start);
            groups.extend(topic.route_to(*partition as i32).map(|route| (route, start..end)));
            start = end;
        }
        rows.resize(partition_of_row.len(), 0);
        for (row, partition) in partition_of_row.iter().enumerate() {
            let place = &mut counts[*partition as usize];
            rows[*place] = row;
            *place += 1;
        }
        for partition in &*used_partitions {
            counts[*partition as usize] = 0;
        }
    }
}

impl fmt::Debug for RowGroups {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
