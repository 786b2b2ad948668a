//! A snapshot's topics, found by slot or by name.

use std::sync::Arc;

use super::chunked::Chunked;
use super::name_key::Seeds;
use super::{Label, NameKey, RecentNames, Topic};

const SLOTS_PER_CHUNK: usize = 64;
const BUCKETS_PER_CHUNK: usize = 1024;
/// At most one bucket in this many is used, so that nearly all lookups hit on their first probe.
const BUCKETS_PER_TOPIC: usize = 16;

#[derive(Clone, Copy, PartialEq)]
struct Bucket {
    slot: u32,
}

impl Bucket {
    const EMPTY: Self = Self { slot: u32::MAX };
}

impl Default for Bucket {
    fn default() -> Self {
        Self::EMPTY
    }
}

/// Each topic sits in the slot that its label names. The name index probes linearly.
#[derive(Clone)]
pub(crate) struct TopicTable {
    slots: Chunked<Option<Arc<Topic>>, SLOTS_PER_CHUNK>,
    /// Its capacity is a power of two.
    buckets: Chunked<Bucket, BUCKETS_PER_CHUNK>,
    seeds: Seeds,
    len: usize,
}

impl TopicTable {
    pub(crate) fn new() -> Self {
        Self {
            slots: Chunked::with_capacity(0),
            buckets: Chunked::with_capacity(BUCKETS_PER_CHUNK),
            seeds: Seeds::new(),
            len: 0,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// No topic has this slot, or a later one.
    #[cfg(feature = "broker")]
    pub(crate) fn slot_count(&self) -> u32 {
        self.slots.capacity() as u32
    }

    /// Without the topics.
    pub(super) fn heap_bytes(&self) -> usize {
        self.slots.capacity() * size_of::<Option<Arc<Topic>>>()
            + self.buckets.capacity() * size_of::<Bucket>()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Arc<Topic>> {
        self.slots.iter().flatten()
    }

    /// Every topic that may differ from `other`'s.
    pub(crate) fn unshared<'a>(&'a self, other: &Self) -> impl Iterator<Item = &'a Arc<Topic>> {
        self.slots.unshared(&other.slots).flatten()
    }

    #[inline]
    pub(crate) fn by_slot(&self, slot: u32) -> Option<&Arc<Topic>> {
        self.slots.get(slot as usize)?.as_ref()
    }

    /// Slots are reused, so only the label's identity proves that this is the topic meant.
    #[inline]
    pub(crate) fn by_label(&self, label: &Arc<Label>) -> Option<&Arc<Topic>> {
        self.by_slot(label.slot()).filter(|topic| Arc::ptr_eq(topic.label(), label))
    }

    #[inline(always)]
    pub(crate) fn by_name(&self, name: &str) -> Option<&Arc<Topic>> {
        self.search(name, &NameKey::of(name)).map(|(_, topic)| topic)
    }

    /// As `by_name`, but without hashing a name that was found at the same address before.
    #[inline(always)]
    pub(crate) fn by_recent_name(&self, name: &str, recent: &mut RecentNames) -> Option<&Arc<Topic>> {
        self.slot_by_recent_name(name, recent).map(|(_, topic)| topic)
    }

    #[inline(always)]
    pub(crate) fn slot_by_recent_name(
        &self,
        name: &str,
        recent: &mut RecentNames,
    ) -> Option<(u32, &Arc<Topic>)> {
        let (key, (guess, address)) = (NameKey::of(name), recent.place(name));
        if guess.address == address
            && let Some(topic) = self.by_slot(guess.slot)
            && topic.is_named(name, &key)
        {
            return Some((guess.slot, topic));
        }
        let (slot, topic) = self.search(name, &key)?;
        (guess.address, guess.slot) = (address, slot);
        Some((slot, topic))
    }

    /// Only the first probe is inlined.
    #[inline(always)]
    fn search(&self, name: &str, key: &NameKey) -> Option<(u32, &Arc<Topic>)> {
        let hash = key.hash(name, &self.seeds);
        let first = self.bucket(hash as usize);
        match self.by_slot(first.slot) {
            Some(topic) if topic.is_named(name, key) => Some((first.slot, topic)),
            _ => self.probe(name, hash).map(|topic| (topic.label().slot(), topic)),
        }
    }

    #[inline(never)]
    fn probe(&self, name: &str, hash: u32) -> Option<&Arc<Topic>> {
        let key = NameKey::of(name);
        let buckets = (0..).map(|step| self.bucket((hash as usize).wrapping_add(step)));
        buckets.map_while(|bucket| self.by_slot(bucket.slot)).find(|topic| topic.is_named(name, &key))
    }

    /// Adds the topic, or replaces the one with its label. No other label may have its name or slot.
    pub(crate) fn put(&mut self, topic: Arc<Topic>) {
        let slot = topic.label().slot();
        if self.by_slot(slot).is_none() {
            self.reserve(1);
            self.len += 1;
            self.index(self.home(&topic), slot);
        }
        *self.slots.get_mut(slot as usize) = Some(topic);
    }

    pub(crate) fn remove(&mut self, label: &Arc<Label>) {
        let Some(topic) = self.by_label(label) else { return };
        let mut hole = self.home(topic);
        *self.slots.get_mut(label.slot() as usize) = None;
        self.len -= 1;

        while self.bucket(hole).slot != label.slot() {
            hole = hole.wrapping_add(1);
        }
        // Move up each later bucket that the hole would cut off from where its probes start.
        let mut position = hole;
        loop {
            position = position.wrapping_add(1);
            let bucket = self.bucket(position);
            let Some(topic) = self.by_slot(bucket.slot) else { break };
            if self.wrap(position.wrapping_sub(self.home(topic))) >= position.wrapping_sub(hole) {
                self.set_bucket(hole, bucket);
                hole = position;
            }
        }
        self.set_bucket(hole, Bucket::EMPTY);
    }

    /// Where the probes for this topic start.
    fn home(&self, topic: &Topic) -> usize {
        topic.name_key().hash(topic.name(), &self.seeds) as usize
    }

    #[inline]
    fn wrap(&self, position: usize) -> usize {
        position & (self.buckets.capacity() - 1)
    }

    #[inline]
    fn bucket(&self, position: usize) -> Bucket {
        self.buckets.get(self.wrap(position)).copied().unwrap_or_default()
    }

    fn set_bucket(&mut self, position: usize, bucket: Bucket) {
        *self.buckets.get_mut(self.wrap(position)) = bucket;
    }

    fn index(&mut self, mut position: usize, slot: u32) {
        while self.bucket(position) != Bucket::EMPTY {
            position = position.wrapping_add(1);
        }
        self.set_bucket(position, Bucket { slot });
    }

    /// Makes room in the index for `additional` topics.
    pub(crate) fn reserve(&mut self, additional: usize) {
        let needed = (self.len + additional) * BUCKETS_PER_TOPIC;
        if needed <= self.buckets.capacity() {
            return;
        }
        self.buckets = Chunked::with_capacity(needed.next_power_of_two());
        for topic in self.slots.clone().iter().flatten() {
            self.index(self.home(topic), topic.label().slot());
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::cluster::{Partitions, TopicHead};

    /// Of every length around those at which `NameKey` changes its ways, differing in any one byte.
    fn name(slot: u32) -> String {
        let mut names = (0..60).flat_map(|len| (0..=len).map(move |odd| (len, odd)));
        let (len, odd) = names.nth(slot as usize).unwrap();
        (0..len).map(|position| if position == odd { 'x' } else { '\0' }).collect()
    }

    #[test]
    fn agrees_with_a_hash_map_and_leaves_its_copies_alone() {
        let mut random = fastrand::Rng::with_seed(7);
        let (mut table, mut model) = (TopicTable::new(), HashMap::new());
        let (mut copies, names) = (Vec::new(), (0..1500).map(name).collect::<Vec<_>>());
        for step in 0..20_000 {
            let slot = random.u32(..1500);
            match model.remove(&slot) {
                Some(label) => table.remove(&label),
                None => {
                    let label = Label::new(&names[slot as usize], slot);
                    table.put(Arc::new(Topic::new(
                        label.clone(),
                        Arc::default(),
                        TopicHead::default(),
                        Partitions::empty(),
                    )));
                    model.insert(slot, label);
                }
            }
            if step % 500 == 0 {
                copies.push((table.clone(), model.clone()));
            }
        }
        // One memory serves all the tables, and one buffer many names, so guesses keep going stale.
        let (mut recent, mut buffer) = (RecentNames::new(), String::with_capacity(64));
        for (table, model) in copies {
            assert_eq!((table.len(), table.iter().count()), (model.len(), model.len()));
            for slot in 0..1500 {
                let found = table.by_name(&names[slot as usize]);
                buffer.replace_range(.., &names[slot as usize]);
                for name in [&buffer, &buffer, &names[slot as usize]] {
                    assert_eq!(
                        table.by_recent_name(name, &mut recent).map(Arc::as_ptr),
                        found.map(Arc::as_ptr)
                    );
                }
                assert_eq!(found.map(|topic| Arc::as_ptr(topic.label())), model.get(&slot).map(Arc::as_ptr));
            }
        }
    }
}
