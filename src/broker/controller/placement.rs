//! Which brokers get the replicas of new partitions.

use std::collections::BTreeMap;
use std::ops::Range;

/// Leaders go round the brokers, and each partition spans as many racks as it can. Brokers without
/// a rack count as one rack.
pub(super) struct Ring<'a> {
    /// Ids with their racks, in an order in which the racks alternate.
    brokers: Vec<(i32, Option<&'a str>)>,
}

impl<'a> Ring<'a> {
    pub(super) fn new(brokers: impl IntoIterator<Item = (i32, Option<&'a str>)>) -> Self {
        let mut seen_in_rack = BTreeMap::new();
        let mut ranked: Vec<_> = BTreeMap::from_iter(brokers)
            .into_iter()
            .map(|(id, rack)| {
                (*seen_in_rack.entry(rack).and_modify(|rank| *rank += 1).or_insert(0), rack, id)
            })
            .collect();
        ranked.sort_unstable();
        Self { brokers: ranked.into_iter().map(|(_, rack, id)| (id, rack)).collect() }
    }

    pub(super) fn len(&self) -> usize {
        self.brokers.len()
    }

    pub(super) fn position(&self, id: i32) -> Option<usize> {
        self.brokers.iter().position(|(broker, _)| *broker == id)
    }

    /// Partition 0 would be led from position `start`. `factor` is from 1 to the number of brokers.
    pub(super) fn place(&self, partitions: Range<usize>, factor: usize, start: usize) -> Vec<Vec<i32>> {
        partitions.map(|partition| self.replicas(partition, factor, start)).collect()
    }

    fn replicas(&self, partition: usize, factor: usize, start: usize) -> Vec<i32> {
        let count = self.len();
        let leader = (start + partition) % count;
        let mut others: Vec<_> = (1..count).map(|step| self.brokers[(leader + step) % count]).collect();
        // Each round picks other followers, so that a dead broker's load spreads over all.
        others.rotate_left(partition / count % (count - 1).max(1));
        let mut chosen = vec![self.brokers[leader]];
        while chosen.len() < factor {
            let in_rack =
                |position: &usize| chosen.iter().filter(|(_, rack)| *rack == others[*position].1).count();
            let Some(best) = (0..others.len()).min_by_key(in_rack) else { break };
            chosen.push(others.remove(best));
        }
        chosen.into_iter().map(|(id, _)| id).collect()
    }
}
