//! One topic's partitions as the log states them, in a form that is small and can be changed.

use std::collections::BTreeMap;
use std::mem;

use super::brokers::MIGRATING;
use super::corrupt;
use super::disks::Disks;
use crate::Error;
use crate::cluster::{Leadership, Word};
use crate::wire::metadata_record::{PartitionChange, PartitionState};

/// The count of an ISR that equals the replicas, and so isn't stored.
const ISR_IS_REPLICAS: u16 = u16::MAX;

#[derive(Clone, Copy)]
struct Entry {
    leadership: Leadership,
    /// Where its words start: the replicas' disks, and then the ISR.
    start: u32,
    replicas: u16,
    isr: u16,
}

pub(super) struct StoredPartition<'a> {
    pub(super) leadership: Leadership,
    /// Each replica's position in [`Disks`].
    pub(super) disks: &'a [Word],
    /// `None` if it equals the replicas.
    pub(super) isr: Option<&'a [Word]>,
}

impl Entry {
    /// With room for a stored ISR to grow back.
    fn word_count(self) -> usize {
        usize::from(self.replicas)
            + if self.isr == ISR_IS_REPLICAS { 0 } else { self.replicas.max(self.isr).into() }
    }

    #[inline(always)]
    fn read(self, words: &[Word]) -> StoredPartition<'_> {
        let (disks, rest) = words[self.start as usize..].split_at(self.replicas.into());
        StoredPartition {
            leadership: self.leadership,
            disks,
            isr: (self.isr != ISR_IS_REPLICAS).then(|| &rest[..self.isr.into()]),
        }
    }
}

#[derive(Default)]
pub(super) struct PartitionTable {
    /// By number.
    entries: Vec<Entry>,
    /// Those that have come before a lower number.
    early: BTreeMap<u32, Entry>,
    words: Vec<Word>,
    unused_words: usize,
}

impl PartitionTable {
    /// Topics tend to be alike, so this has room for as much as `other` holds.
    pub(super) fn sized_like(other: &Self) -> Self {
        const MOST: usize = 1 << 10;
        Self {
            entries: Vec::with_capacity(other.entries.len().min(MOST)),
            words: Vec::with_capacity(other.words.len().min(6 * MOST)),
            ..Self::default()
        }
    }

    pub(super) fn shrink_to_fit(&mut self) {
        self.entries.shrink_to_fit();
        self.words.shrink_to_fit();
    }

    pub(super) fn word_count(&self) -> usize {
        self.words.len()
    }

    pub(super) fn has_gap(&self) -> bool {
        !self.early.is_empty()
    }

    /// By number, up to any gap.
    #[inline(always)]
    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = StoredPartition<'_>> {
        self.entries.iter().map(|entry| entry.read(&self.words))
    }

    #[inline(always)]
    pub(super) fn is_next(&self, number: u32) -> bool {
        number as usize == self.entries.len() && !self.has_gap()
    }

    /// As [`put`](Self::put), for the [next](Self::is_next) partition, whose three lists each have `N` items.
    #[inline(always)]
    pub(super) fn append<const N: usize>(&mut self, state: &PartitionState<'_>, disks: &mut Disks) {
        let isr = if state.isr[..N] == state.replicas[..N] { ISR_IS_REPLICAS } else { N as u16 };
        self.entries.push(Entry {
            leadership: state.leadership,
            start: self.words.len() as u32,
            replicas: N as u16,
            isr,
        });
        let mut positions = [[0; 4]; N];
        for (index, position) in positions.iter_mut().enumerate() {
            *position = disks.position(state.replicas[index], &state.directories[index]);
        }
        self.words.extend_from_slice(&positions);
        if isr != ISR_IS_REPLICAS {
            self.words.extend_from_slice(&state.isr[..N]);
        }
    }

    fn entry(&mut self, number: u32) -> Option<&mut Entry> {
        self.entries.get_mut(number as usize).or_else(|| self.early.get_mut(&number))
    }

    pub(super) fn put(
        &mut self,
        number: u32,
        state: &PartitionState<'_>,
        disks: &mut Disks,
    ) -> Result<(), Error> {
        if state.replicas.len().max(state.isr.len()) > i16::MAX as usize {
            return Err(corrupt("a partition has more than 32,767 replicas"));
        }
        if ![0, state.replicas.len()].contains(&state.directories.len()) {
            return Err(corrupt("a partition's replicas and directories differ in number"));
        }
        let stored_isr = Some(state.isr).filter(|isr| *isr != state.replicas);
        let isr = stored_isr.map_or(ISR_IS_REPLICAS, |isr| isr.len() as u16);
        let mut entry = Entry {
            leadership: state.leadership,
            start: self.words.len() as u32,
            replicas: state.replicas.len() as u16,
            isr,
        };
        let old = self.entry(number).copied();
        match old.filter(|old| old.word_count() == entry.word_count()) {
            Some(old) => entry.start = old.start,
            None => {
                self.unused_words += old.map_or(0, Entry::word_count);
                self.words.resize(self.words.len() + entry.word_count(), [0; 4]);
            }
        }
        let (positions, rest) = self.words[entry.start as usize..].split_at_mut(state.replicas.len());
        for (index, (position, broker)) in positions.iter_mut().zip(state.replicas).enumerate() {
            *position = disks.position(*broker, state.directories.get(index).unwrap_or(&MIGRATING));
        }
        if let Some(isr) = stored_isr {
            rest[..isr.len()].copy_from_slice(isr);
        }
        self.place(number, entry);
        if self.unused_words > self.words.len() / 2 {
            self.repack();
        }
        Ok(())
    }

    fn place(&mut self, number: u32, entry: Entry) {
        if self.is_next(number) {
            self.entries.push(entry);
        } else if let Some(old) = self.entry(number) {
            *old = entry;
        } else {
            self.early.insert(number, entry);
            while let Some(next) = self.early.remove(&(self.entries.len() as u32)) {
                self.entries.push(next);
            }
        }
    }

    fn repack(&mut self) {
        let old = mem::take(&mut self.words);
        for entry in self.entries.iter_mut().chain(self.early.values_mut()) {
            let start = mem::replace(&mut entry.start, self.words.len() as u32);
            self.words.extend_from_slice(&old[start as usize..][..entry.word_count()]);
        }
        self.unused_words = 0;
    }

    /// The leader epoch is derived: it rises whenever a leader is stated, even the same one.
    pub(super) fn change(
        &mut self,
        number: u32,
        change: &PartitionChange<'_>,
        disks: &mut Disks,
    ) -> Result<(), Error> {
        let entry = *self
            .entry(number)
            .ok_or_else(|| corrupt(format_args!("the topic has no partition {number}")))?;
        let old = entry.read(&self.words);
        let old_disks = || old.disks.iter().map(|position| disks.get(*position));
        let old_replicas = Vec::from_iter(old_disks().map(|disk| disk.broker));
        let directories = match (change.directories, change.replicas) {
            (Some(stated), _) => stated.to_vec(),
            (None, None) => old_disks().map(|disk| disk.directory).collect(),
            // Only a cluster that tracks no directories leaves them out here.
            (None, Some(_)) => Vec::new(),
        };
        let replicas = change.replicas.unwrap_or(&old_replicas);
        let isr = change.isr.or(old.isr).unwrap_or(&old_replicas).to_vec();
        let next = |leader| Leadership { leader, epoch: old.leadership.epoch.wrapping_add(1) };
        let leadership = change.leader.map_or(old.leadership, next);
        self.put(
            number,
            &PartitionState { leadership, replicas, isr: &isr, directories: &directories },
            disks,
        )
    }

    /// `brokers` is sorted.
    pub(super) fn involves(&self, brokers: &[i32], disks: &Disks) -> bool {
        let is_among = |broker: i32| brokers.binary_search(&broker).is_ok();
        self.iter().any(|partition| {
            let mut replicas =
                partition.disks.iter().map(|position| i32::from_be_bytes(disks.get(*position).broker));
            is_among(partition.leadership.leader) || replicas.any(is_among)
        })
    }
}
