//! What a broker remembers of one consumer's fetches, so that requests and responses name only what has changed (KIP-227).
//! A fetch without a session has one for as long as it lasts.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::log::changes::Changed;
use crate::wire::messages::fetch::{
    EpochEnd, FIRST_WITH_IDS, FetchRequest, FetchedPartition, FetchedTopic, PartitionToFetch,
    next_session_epoch,
};
use crate::{ErrorCode, TopicId, Version};

/// As the requests name it: by one of the two.
pub(crate) type TopicKey = (Arc<str>, Option<TopicId>);

#[derive(Clone)]
struct Cached {
    topic: TopicKey,
    wanted: PartitionToFetch,
    /// The high watermark, last stable offset and start of the log, as they were last sent.
    sent: Option<[i64; 3]>,
}

#[derive(Clone, Default)]
pub(crate) struct FetchSession {
    /// That the next request must have.
    epoch: i32,
    uses_ids: bool,
    /// In the order in which a response is filled.
    partitions: BTreeMap<u64, Cached>,
    ranks: HashMap<(TopicKey, i32), u64>,
    next_rank: u64,
    /// The ranks of those that may have news. The others are at their ends, and have said so.
    active: BTreeSet<u64>,
    /// With their counts of partitions.
    topics: BTreeMap<TopicKey, usize>,
    /// The snapshot, and the count of changes to the logs, up to which `active` is right.
    pub(crate) seen: Option<(Version, u64)>,
}

fn offsets_of(fetched: &FetchedPartition) -> [i64; 3] {
    [fetched.high_watermark, fetched.last_stable_offset, fetched.log_start_offset]
}

impl FetchSession {
    pub(crate) fn new(request: &FetchRequest, version: i16) -> Self {
        let mut session = Self { epoch: 1, uses_ids: version >= FIRST_WITH_IDS, ..Self::default() };
        session.update(request);
        session
    }

    /// For an incremental request.
    pub(crate) fn go_on(&mut self, request: &FetchRequest, version: i16) -> Result<(), ErrorCode> {
        if request.session_epoch != self.epoch {
            return Err(ErrorCode::INVALID_FETCH_SESSION_EPOCH);
        }
        if self.uses_ids != (version >= FIRST_WITH_IDS) {
            return Err(ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR);
        }
        self.epoch = next_session_epoch(self.epoch);
        self.update(request);
        Ok(())
    }

    pub(crate) fn update(&mut self, request: &FetchRequest) {
        for topic in &request.topics {
            let key: TopicKey = (topic.name.as_str().into(), topic.id);
            for wanted in &topic.partitions {
                let rank = self.ranks.get(&(key.clone(), wanted.partition));
                self.active.extend(rank);
                match rank.and_then(|rank| self.partitions.get_mut(rank)) {
                    Some(cached) => cached.wanted = wanted.clone(),
                    None => self.put_last(Cached { topic: key.clone(), wanted: wanted.clone(), sent: None }),
                }
            }
        }
        for topic in &request.forgotten {
            let key: TopicKey = (topic.name.as_str().into(), topic.id);
            for partition in &topic.partitions {
                self.remove(&key, *partition);
            }
        }
    }

    fn put_last(&mut self, cached: Cached) {
        self.ranks.insert((cached.topic.clone(), cached.wanted.partition), self.next_rank);
        *self.topics.entry(cached.topic.clone()).or_default() += 1;
        self.partitions.insert(self.next_rank, cached);
        self.active.insert(self.next_rank);
        self.next_rank += 1;
    }

    fn remove(&mut self, topic: &TopicKey, partition: i32) -> Option<Cached> {
        let rank = self.ranks.remove(&(topic.clone(), partition))?;
        self.active.remove(&rank);
        match self.topics.get_mut(topic) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(self.topics.remove(topic)),
        }
        self.partitions.remove(&rank)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.partitions.is_empty()
    }

    pub(crate) fn topics(&self) -> impl Iterator<Item = &TopicKey> {
        self.topics.keys()
    }

    /// Has these looked at again, or with `None` all.
    pub(crate) fn wake(&mut self, changes: Option<Vec<Changed>>) {
        let Some(changes) = changes else { return self.active = self.partitions.keys().copied().collect() };
        for Changed { topic, topic_id, partition } in changes {
            let key = if self.uses_ids { ("".into(), topic_id) } else { (topic.into(), None) };
            self.active.extend(self.ranks.get(&(key, partition)));
        }
    }

    /// Reads the partitions that may have news, and gives those that do. They keep it until it has been [sent](Self::note_sent).
    pub(crate) fn read(
        &mut self,
        mut read: impl FnMut(&TopicKey, &PartitionToFetch) -> FetchedPartition,
    ) -> Vec<FetchedTopic> {
        let mut topics = Vec::<FetchedTopic>::new();
        for rank in self.active.clone() {
            let Cached { topic, wanted, sent } = &self.partitions[&rank];
            let fetched = read(topic, wanted);
            let is_plain = fetched.error == ErrorCode::NONE
                && fetched.preferred_replica < 0
                && fetched.diverging_epoch == EpochEnd::default();
            if is_plain && fetched.records.is_empty() && *sent == Some(offsets_of(&fetched)) {
                if wanted.offset >= fetched.high_watermark {
                    self.active.remove(&rank);
                }
                continue;
            }
            match topics.last_mut().filter(|last| last.id == topic.1 && last.name == *topic.0) {
                Some(last) => last.partitions.push(fetched),
                None => topics.push(FetchedTopic {
                    name: topic.0.to_string(),
                    id: topic.1,
                    partitions: vec![fetched],
                }),
            }
        }
        topics
    }

    /// Those that got records come last next time, so that none is always left out of a full response.
    pub(crate) fn note_sent(&mut self, topics: &[FetchedTopic]) {
        for topic in topics {
            let key: TopicKey = (topic.name.as_str().into(), topic.id);
            for fetched in &topic.partitions {
                let sent = (fetched.error == ErrorCode::NONE).then(|| offsets_of(fetched));
                if !fetched.records.is_empty()
                    && let Some(cached) = self.remove(&key, fetched.partition)
                {
                    self.put_last(Cached { sent, ..cached });
                } else if let Some(cached) = self
                    .ranks
                    .get(&(key.clone(), fetched.partition))
                    .and_then(|rank| self.partitions.get_mut(rank))
                {
                    cached.sent = sent;
                }
            }
        }
    }
}
