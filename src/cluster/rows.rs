//! Collects one topic's partitions, in any order, into their flat arrays.

use super::replicas::{ISR_IS_REPLICAS, RECORD_HEAD};
use super::{Leaders, Leadership, Nodes, Partitions, ReplicaLists, Word};
use crate::ErrorCode;

const UNSET: u32 = u32::MAX;
/// The most ids in a [`ShortList`].
pub(crate) const SHORT: usize = 8;

/// One partition on its way in.
pub(crate) struct Row<L> {
    pub(crate) error: ErrorCode,
    pub(crate) leadership: Leadership,
    pub(crate) replicas: L,
    pub(crate) isr: L,
    pub(crate) offline: L,
}

/// Broker ids as the wire has them.
pub(crate) trait List: Copy {
    fn len(self) -> usize;
    fn equals(self, other: Self) -> bool;
    /// How many words `write` may touch.
    fn reach(self) -> usize;
    fn write(self, words: &mut [Word]);
}

impl List for &[Word] {
    fn len(self) -> usize {
        <[Word]>::len(self)
    }

    fn equals(self, other: Self) -> bool {
        self == other
    }

    fn reach(self) -> usize {
        self.len()
    }

    fn write(self, words: &mut [Word]) {
        words[..self.len()].copy_from_slice(self);
    }
}

/// A list and whatever bytes follow it. Copying and comparing all of them takes no branch on its
/// length, which is unpredictable in a degraded cluster.
#[derive(Clone, Copy)]
pub(crate) struct ShortList<'a> {
    pub(crate) padded: &'a [Word; SHORT],
    pub(crate) len: usize,
}

impl List for ShortList<'_> {
    #[inline(always)]
    fn len(self) -> usize {
        self.len
    }

    #[inline(always)]
    fn equals(self, other: Self) -> bool {
        /// From position `SHORT - len`, this masks the first `len` words.
        static MASKS: [u32; 2 * SHORT] = [!0, !0, !0, !0, !0, !0, !0, !0, 0, 0, 0, 0, 0, 0, 0, 0];
        let masks = &MASKS[SHORT - self.len..][..SHORT];
        let word = |list: Self, index: usize| u32::from_ne_bytes(list.padded[index]);
        let difference = (0..SHORT)
            .fold(0, |bits, index| bits | ((word(self, index) ^ word(other, index)) & masks[index]));
        (difference == 0) & (self.len == other.len)
    }

    #[inline(always)]
    fn reach(self) -> usize {
        SHORT
    }

    #[inline(always)]
    fn write(self, words: &mut [Word]) {
        words[..SHORT].copy_from_slice(self.padded);
    }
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
    /// Records, in the first `used` words.
    words: Vec<Word>,
    used: usize,
    uniform_ids: Vec<Word>,
    has_gap: bool,
}

impl PartitionsBuilder {
    /// Starts a topic, for which exactly `count` rows will follow.
    pub(crate) fn begin(&mut self, count: usize) {
        // Each is overwritten, unless there is a gap.
        self.leaders.resize(count, Leadership::NONE);
        self.starts.clear();
        self.starts.resize(count, UNSET);
        self.errors.clear();
        self.used = 0;
        self.has_gap = false;
    }

    #[inline(always)]
    pub(crate) fn put(&mut self, partition: u32, row: Row<impl List>) -> Result<(), Duplicate> {
        let Row { error, leadership, replicas, isr, offline } = row;
        let Some(start) = self.starts.get_mut(partition as usize) else {
            // A number beyond the count means that a lower one is missing.
            self.has_gap = true;
            return Ok(());
        };
        if *start != UNSET {
            return Err(Duplicate);
        }
        *start = self.used as u32;
        self.leaders[partition as usize] = leadership;
        if error != ErrorCode::NONE {
            self.errors.push((partition, error));
        }

        let reach = RECORD_HEAD + replicas.reach() + isr.reach() + offline.reach();
        if self.words.len() < self.used + reach {
            self.words.resize(2 * (self.used + reach), [0; 4]);
        }
        let record = &mut self.words[self.used..][..reach];
        // An ISR that equals the replicas is written too, and then overwritten.
        let isr_differs = usize::from(!isr.equals(replicas));
        let counts = [replicas.len(), isr_differs * (isr.len() + 1), offline.len()];
        record[..RECORD_HEAD].copy_from_slice(&counts.map(|count| (count as u32).to_be_bytes()));
        let isr_start = RECORD_HEAD + replicas.len();
        let offline_start = isr_start + isr_differs * isr.len();
        replicas.write(&mut record[RECORD_HEAD..]);
        isr.write(&mut record[isr_start..]);
        offline.write(&mut record[offline_start..]);
        self.used += offline_start + offline.len();
        Ok(())
    }

    /// Takes partition `from` of `source` over as partition `to`, with this leadership.
    #[inline(always)]
    pub(crate) fn copy(&mut self, source: &Partitions, from: usize, to: usize, leadership: Leadership) {
        debug_assert_eq!(self.starts[to], UNSET, "partition {to} was copied twice");
        self.starts[to] = self.used as u32;
        self.leaders[to] = leadership;
        if let Some(error) = source.error(from).unless_none() {
            self.errors.push((to as u32, error));
        }
        self.used += source.replicas().unpack(from, &mut self.words, self.used);
    }

    /// `None` if the partition numbers have a gap: keys can't be hashed over such a topic.
    pub(crate) fn finish(&mut self, nodes: &Nodes) -> Option<Partitions> {
        if self.has_gap {
            return None;
        }
        self.errors.sort_unstable_by_key(|(partition, _)| *partition);
        let replicas = self
            .uniform_lists()
            .unwrap_or_else(|| ReplicaLists::records(&self.words[..self.used], &self.starts));
        Some(Partitions::new(Leaders::new(&self.leaders), &self.errors, replicas, nodes))
    }

    fn uniform_lists(&mut self) -> Option<ReplicaLists> {
        let factor = self.words[..self.used].first().map_or(0, |count| u32::from_be_bytes(*count));
        let uniform_head = [factor, ISR_IS_REPLICAS, 0].map(u32::to_be_bytes);
        self.uniform_ids.clear();
        for start in &self.starts {
            let (head, ids) = self.words[*start as usize..].split_at(RECORD_HEAD);
            if head != uniform_head {
                return None;
            }
            self.uniform_ids.extend_from_slice(&ids[..factor as usize]);
        }
        Some(ReplicaLists::uniform(&self.uniform_ids, factor as usize))
    }
}
