//! Collects one topic's partitions, in any order, into their flat arrays.

use super::replicas::{ISR_IS_REPLICAS, RECORD_HEAD};
use super::{Leadership, NodeId, Nodes, Partitions, ReplicaLists};
use crate::ErrorCode;

const UNSET: u32 = u32::MAX;

/// One partition on its way in.
pub(crate) struct Row<I> {
    pub(crate) error: ErrorCode,
    pub(crate) leadership: Leadership,
    pub(crate) replicas: I,
    /// `None` if it equals the replicas.
    pub(crate) isr: Option<I>,
    pub(crate) offline: I,
}

/// A partition number came twice.
#[derive(Debug)]
pub(crate) struct Duplicate;

/// Its buffers are reused from topic to topic, so that a topic allocates only what it keeps.
#[derive(Default)]
pub(crate) struct PartitionsBuilder {
    leaders: Vec<Leadership>,
    errors: Vec<(u32, ErrorCode)>,
    starts: Vec<u32>,
    words: Vec<i32>,
    uniform_ids: Vec<i32>,
    has_gap: bool,
}

impl PartitionsBuilder {
    /// Starts a topic, for which exactly `count` rows will follow.
    pub(crate) fn begin(&mut self, count: usize) {
        self.leaders = vec![Leadership::NONE; count];
        self.starts.clear();
        self.starts.resize(count, UNSET);
        self.errors.clear();
        self.words.clear();
        self.has_gap = false;
    }

    #[inline]
    pub(crate) fn put<I: ExactSizeIterator<Item = i32>>(
        &mut self,
        partition: u32,
        row: Row<I>,
    ) -> Result<(), Duplicate> {
        let Some(start) = self.starts.get_mut(partition as usize) else {
            // A number beyond the count means that a lower one is missing.
            self.has_gap = true;
            return Ok(());
        };
        if *start != UNSET {
            return Err(Duplicate);
        }
        *start = self.words.len() as u32;
        self.leaders[partition as usize] = row.leadership;
        if row.error != ErrorCode::NONE {
            self.errors.push((partition, row.error));
        }
        let isr_count = row.isr.as_ref().map_or(ISR_IS_REPLICAS, |isr| isr.len() as i32 + 1);
        self.words.extend_from_slice(&[row.replicas.len() as i32, isr_count, row.offline.len() as i32]);
        self.words.extend(row.replicas);
        if let Some(isr) = row.isr {
            self.words.extend(isr);
        }
        self.words.extend(row.offline);
        Ok(())
    }

    /// Takes a partition over from `source`, with this leadership.
    pub(crate) fn copy(&mut self, source: &Partitions, partition: usize, leadership: Leadership) {
        let lists = source.replicas().of(partition);
        let isr = (!lists.isr.clone().eq(lists.replicas.clone())).then_some(lists.isr);
        let row = Row {
            error: source.error(partition),
            leadership,
            replicas: lists.replicas.map(NodeId::get),
            isr: isr.map(|isr| isr.map(NodeId::get)),
            offline: lists.offline.map(NodeId::get),
        };
        let stored = self.put(partition as u32, row);
        debug_assert!(stored.is_ok(), "partition {partition} was copied twice");
    }

    /// `None` if the partition numbers have a gap: keys can't be hashed over such a topic.
    pub(crate) fn finish(&mut self, nodes: &Nodes) -> Option<Partitions> {
        if self.has_gap {
            return None;
        }
        self.errors.sort_unstable_by_key(|(partition, _)| *partition);
        let replicas =
            self.uniform_lists().unwrap_or_else(|| ReplicaLists::records(&self.words, &self.starts));
        let leaders = std::mem::take(&mut self.leaders).into();
        Some(Partitions::new(leaders, &self.errors, replicas, nodes))
    }

    fn uniform_lists(&mut self) -> Option<ReplicaLists> {
        let factor = self.words.first().copied().unwrap_or(0);
        self.uniform_ids.clear();
        for start in &self.starts {
            let (head, ids) = self.words[*start as usize..].split_at(RECORD_HEAD);
            if head != [factor, ISR_IS_REPLICAS, 0] {
                return None;
            }
            self.uniform_ids.extend(ids.iter().take(factor as usize));
        }
        Some(ReplicaLists::uniform(&self.uniform_ids, factor as usize))
    }
}
