//! The brokers' log directories. A replica is stored as its disk's position here: four bytes in place of twenty.

use ahash::AHashMap;

use super::brokers::OnListener;
use crate::cluster::Word;
use crate::wire::metadata_record::DirectoryId;

const GUESSES: usize = 4096;

pub(super) struct Disk {
    pub(super) broker: Word,
    pub(super) directory: DirectoryId,
    pub(super) is_online: bool,
}

#[derive(Default)]
pub(super) struct Disks {
    all: Vec<Disk>,
    positions: AHashMap<(Word, DirectoryId), u32>,
    /// The position last found under a few bits of the key. Trying it is much faster than hashing.
    guesses: Vec<u32>,
    /// How many have an `is_online` that holds, while no broker changes.
    judged: usize,
}

impl Disks {
    #[inline(always)]
    pub(super) fn position(&mut self, broker: Word, directory: &DirectoryId) -> Word {
        let bits = u32::from_be_bytes(broker).wrapping_mul(31) ^ u128::from_be_bytes(*directory) as u32;
        let slot = bits as usize % GUESSES;
        let fits = |guess: &u32| {
            self.all.get(*guess as usize).is_some_and(|it| it.broker == broker && it.directory == *directory)
        };
        self.guesses
            .get(slot)
            .copied()
            .filter(fits)
            .unwrap_or_else(|| self.find_or_add(slot, broker, *directory))
            .to_ne_bytes()
    }

    #[cold]
    fn find_or_add(&mut self, slot: usize, broker: Word, directory: DirectoryId) -> u32 {
        let position = *self.positions.entry((broker, directory)).or_insert_with(|| {
            self.all.push(Disk { broker, directory, is_online: false });
            self.all.len() as u32 - 1
        });
        self.guesses.resize(GUESSES, 0);
        self.guesses[slot] = position;
        position
    }

    #[inline(always)]
    pub(super) fn get(&self, position: Word) -> &Disk {
        &self.all[u32::from_ne_bytes(position) as usize]
    }

    pub(super) fn judge(&mut self, brokers: OnListener<'_>, have_brokers_changed: bool) {
        for disk in &mut self.all[if have_brokers_changed { 0 } else { self.judged }..] {
            disk.is_online = brokers.is_online(i32::from_be_bytes(disk.broker), &disk.directory);
        }
        self.judged = self.all.len();
    }
}
