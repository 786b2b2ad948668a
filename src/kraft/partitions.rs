//! One topic's partitions as the log states them, in a form that is small and can be changed.

use std::collections::BTreeMap;
use std::mem;

use ahash::AHashMap;

use super::brokers::{MIGRATING, OnListener};
use super::corrupt;
use crate::cluster::{Leadership, NONE, Nodes, Partitions, PartitionsBuilder, Row, Word};
use crate::wire::metadata_record::{DirectoryId, PartitionChange, PartitionState};
use crate::{Error, ErrorCode};

/// One log directory of one broker.
struct Disk {
    broker: Word,
    directory: DirectoryId,
    is_online: bool,
}

/// A replica is stored as its disk's position here: four bytes in place of twenty.
#[derive(Default)]
pub(super) struct Disks {
    all: Vec<Disk>,
    positions: AHashMap<(u32, u128), Word>,
    /// How many of them have a true `is_online`, while no broker changes.
    judged: usize,
}

impl Disks {
    #[inline(always)]
    fn position(&mut self, broker: Word, directory: &DirectoryId) -> Word {
        let key = (u32::from_ne_bytes(broker), u128::from_ne_bytes(*directory));
        match self.positions.get(&key) {
            Some(position) => *position,
            None => self.add(key),
        }
    }

    #[cold]
    fn add(&mut self, key: (u32, u128)) -> Word {
        let position = (self.all.len() as u32).to_ne_bytes();
        self.all.push(Disk { broker: key.0.to_ne_bytes(), directory: key.1.to_ne_bytes(), is_online: false });
        self.positions.insert(key, position);
        position
    }

    #[inline(always)]
    fn get(&self, position: Word) -> &Disk {
        &self.all[u32::from_ne_bytes(position) as usize]
    }

    pub(super) fn judge(&mut self, brokers: OnListener<'_>, have_brokers_changed: bool) {
        for disk in &mut self.all[if have_brokers_changed { 0 } else { self.judged }..] {
            disk.is_online = brokers.is_online(i32::from_be_bytes(disk.broker), &disk.directory);
        }
        self.judged = self.all.len();
    }
}

#[derive(Clone, Copy)]
struct Entry {
    leadership: Leadership,
    /// Where its words start: the replicas' disks, and then the ISR.
    start: u32,
    replicas: u16,
    isr: u16,
}

impl Entry {
    /// With room for the ISR to grow back.
    #[inline(always)]
    fn word_count(self) -> usize {
        usize::from(self.replicas) + usize::from(self.replicas.max(self.isr))
    }

    #[inline(always)]
    fn lists(self, words: &[Word]) -> (&[Word], &[Word]) {
        let (disks, rest) = words[self.start as usize..].split_at(self.replicas.into());
        (disks, &rest[..self.isr.into()])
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

    #[inline(always)]
    fn entry(&mut self, number: u32) -> Option<&mut Entry> {
        self.entries.get_mut(number as usize).or_else(|| self.early.get_mut(&number))
    }

    #[inline(always)]
    pub(super) fn put(
        &mut self,
        number: u32,
        state: &PartitionState<'_>,
        disks: &mut Disks,
    ) -> Result<(), Error> {
        let (Ok(replicas), Ok(isr)) = (state.replicas.len().try_into(), state.isr.len().try_into()) else {
            return Err(corrupt("a partition has more than 65,535 replicas"));
        };
        if ![0, state.replicas.len()].contains(&state.directories.len()) {
            return Err(corrupt("a partition's replicas and directories differ in number"));
        }
        let mut entry = Entry { leadership: state.leadership, start: self.words.len() as u32, replicas, isr };
        let old = self.entry(number).copied();
        match old.filter(|old| old.word_count() == entry.word_count()) {
            Some(old) => entry.start = old.start,
            None => {
                self.unused_words += old.map_or(0, Entry::word_count);
                self.words.resize(self.words.len() + entry.word_count(), [0; 4]);
            }
        }
        let (positions, rest) = self.words[entry.start as usize..].split_at_mut(replicas.into());
        for (index, (position, broker)) in positions.iter_mut().zip(state.replicas).enumerate() {
            *position = disks.position(*broker, state.directories.get(index).unwrap_or(&MIGRATING));
        }
        rest[..state.isr.len()].copy_from_slice(state.isr);
        if number as usize == self.entries.len() && self.early.is_empty() {
            self.entries.push(entry);
        } else {
            self.place(number, entry);
        }
        Ok(())
    }

    fn place(&mut self, number: u32, entry: Entry) {
        match self.entry(number) {
            Some(old) => *old = entry,
            None => drop(self.early.insert(number, entry)),
        }
        while let Some(next) = self.early.remove(&(self.entries.len() as u32)) {
            self.entries.push(next);
        }
        if self.unused_words > self.words.len() / 2 {
            let old = mem::take(&mut self.words);
            for entry in self.entries.iter_mut().chain(self.early.values_mut()) {
                let start = mem::replace(&mut entry.start, self.words.len() as u32);
                self.words.extend_from_slice(&old[start as usize..][..entry.word_count()]);
            }
            self.unused_words = 0;
        }
    }

    /// The leader epoch is derived: it rises whenever a leader is stated, even the same one.
    pub(super) fn change(
        &mut self,
        number: u32,
        change: &PartitionChange<'_>,
        disks: &mut Disks,
    ) -> Result<(), Error> {
        let old = *self
            .entry(number)
            .ok_or_else(|| corrupt(format_args!("the topic has no partition {number}")))?;
        let (old_disks, old_isr) = old.lists(&self.words);
        let old_disks = || old_disks.iter().map(|position| disks.get(*position));
        let replicas =
            change.replicas.map_or_else(|| old_disks().map(|disk| disk.broker).collect(), <[Word]>::to_vec);
        let directories = match (change.directories, change.replicas) {
            (Some(stated), _) => stated.to_vec(),
            (None, None) => old_disks().map(|disk| disk.directory).collect(),
            // Only a cluster that tracks no directories leaves them out here.
            (None, Some(_)) => Vec::new(),
        };
        let isr = change.isr.unwrap_or(old_isr).to_vec();
        let next = |leader| Leadership { leader, epoch: old.leadership.epoch.wrapping_add(1) };
        let leadership = change.leader.map_or(old.leadership, next);
        self.put(
            number,
            &PartitionState { leadership, replicas: &replicas, isr: &isr, directories: &directories },
            disks,
        )
    }

    /// `brokers` is sorted.
    pub(super) fn involves(&self, brokers: &[i32], disks: &Disks) -> bool {
        let is_among = |broker: i32| brokers.binary_search(&broker).is_ok();
        self.entries.iter().any(|entry| {
            let mut replicas = entry.lists(&self.words).0.iter().map(|position| disks.get(*position).broker);
            is_among(entry.leadership.leader) || replicas.any(|broker| is_among(i32::from_be_bytes(broker)))
        })
    }

    pub(super) fn shrink_to_fit(&mut self) {
        self.entries.shrink_to_fit();
        self.words.shrink_to_fit();
    }
}

/// Makes a snapshot's arrays. Its buffers are reused from topic to topic.
#[derive(Default)]
pub(super) struct Renderer {
    builder: PartitionsBuilder,
    replicas: Vec<Word>,
    offline: Vec<Word>,
}

impl Renderer {
    /// `nodes` are the live ones of `brokers`, by which the disks have been judged. `None` if the numbers have a gap.
    pub(super) fn render(
        &mut self,
        table: &PartitionTable,
        disks: &Disks,
        brokers: OnListener<'_>,
        nodes: &Nodes,
    ) -> Option<Partitions> {
        if !table.early.is_empty() {
            return None;
        }
        self.builder.begin(table.entries.len());
        for (number, entry) in (0..).zip(&table.entries) {
            let (positions, isr) = entry.lists(&table.words);
            self.replicas.clear();
            self.offline.clear();
            for disk in positions.iter().map(|position| disks.get(*position)) {
                self.replicas.push(disk.broker);
                if !disk.is_online {
                    self.offline.push(disk.broker);
                }
            }
            let mut leadership = entry.leadership;
            let is_listed = nodes.contains(leadership.leader.into());
            let error = if is_listed { ErrorCode::NONE } else { brokers.leader_error(leadership.leader) };
            if error != ErrorCode::NONE {
                leadership.leader = NONE;
            }
            let row =
                Row { error, leadership, replicas: &self.replicas[..], isr, offline: &self.offline[..] };
            self.builder.put(number, row).ok()?;
        }
        self.builder.finish(nodes)
    }
}
