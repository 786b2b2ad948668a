//! The partitions of one lane, and what the broker remembers of them (KIP-227). With a session, a request names only
//! those that have changed, and its response only those with news. Without one, each request is a full one.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use ahash::AHashMap;

use super::cursor::{Cursor, Cursors, by_topic};
use crate::TopicId;
use crate::client::consumer::types::TopicPartition;
use crate::wire::messages::fetch::{
    FetchRequest, FetchedTopic, ForgottenTopic, NEW_SESSION, NO_SESSION, PartitionToFetch, TopicToFetch,
    next_session_epoch,
};

/// A broker has few sessions to give, and fewer partitions than this cost little to repeat.
const LEAST_PARTITIONS: usize = 8;

/// A partition as the broker has it.
struct Entry {
    topic_id: Option<TopicId>,
    offset: i64,
    leader_epoch: i32,
    /// As the broker last gave it. It repeats no end that it has given.
    end: Option<i64>,
    /// `None` once it has been released. Unless one is back by the next request, the broker is told to forget the entry.
    cursor: Option<Box<Cursor>>,
}

#[derive(Default)]
pub(super) struct Session {
    may_open: bool,
    /// 0 if there is none.
    id: i32,
    /// Of the request in flight, and otherwise of the next.
    epoch: i32,
    needs_names: bool,
    entries: BTreeMap<TopicPartition, Entry>,
    names: AHashMap<TopicId, Arc<str>>,
    cursor_count: usize,
    vacated: Vec<TopicPartition>,
    /// Those whose cursors know no end yet, and may get no answer.
    unconfirmed: Vec<TopicPartition>,
}

impl Session {
    pub(super) fn new(may_open: bool) -> Self {
        Self { may_open, ..Self::default() }
    }

    /// Of the session that the broker may have.
    pub(super) fn id(&self) -> Option<i32> {
        Some(self.id).filter(|id| *id != 0)
    }

    pub(super) fn len(&self) -> usize {
        self.cursor_count
    }

    pub(super) fn cursors(&self) -> impl Iterator<Item = &Cursor> {
        self.entries.values().filter_map(|entry| entry.cursor.as_deref())
    }

    pub(super) fn is_incremental(&self) -> bool {
        self.epoch > NEW_SESSION
    }

    /// What a response has for it is dropped.
    pub(super) fn release(&mut self, key: &TopicPartition) -> Option<Box<Cursor>> {
        let cursor = self.entries.get_mut(key)?.cursor.take()?;
        self.cursor_count -= 1;
        self.vacated.push(key.clone());
        Some(cursor)
    }

    pub(super) fn release_if(&mut self, is_released: &impl Fn(&Cursor) -> bool, released: &mut Cursors) {
        let keys =
            Vec::from_iter(self.cursors().filter(|cursor| is_released(cursor)).map(|it| it.key().clone()));
        released.extend(keys.iter().filter_map(|key| self.release(key)));
    }

    /// Gives all its cursors. The next request is a full one, which replaces any session that the broker still has.
    pub(super) fn restart(&mut self) -> Cursors {
        let old = mem::replace(self, Self { may_open: self.may_open, id: self.id, ..Self::default() });
        old.entries.into_values().filter_map(|entry| entry.cursor).collect()
    }

    /// For a response that names this session, or with 0 none. It gives the cursors that are left without one.
    pub(super) fn go_on_in(&mut self, id: i32) -> Cursors {
        self.id = id;
        if id == 0 || self.epoch == NO_SESSION {
            self.id = 0;
            return self.restart();
        }
        self.epoch = next_session_epoch(self.epoch);
        Vec::new()
    }

    /// The fields that say what to fetch, once these have joined.
    pub(super) fn next_request(&mut self, mut joining: Cursors, max_bytes: i32) -> FetchRequest {
        // A session has each topic under one id, or all under their names (KIP-516).
        let clashes = |cursor: &Cursor| {
            let known = self.entries.get(cursor.key());
            known.is_some_and(|entry| entry.topic_id != cursor.listed_id)
                || (cursor.listed_id.is_none() && !self.needs_names)
        };
        if !self.is_incremental() || joining.iter().any(|cursor| clashes(cursor)) {
            joining.extend(self.restart());
            self.needs_names = joining.iter().any(|cursor| cursor.listed_id.is_none());
            self.epoch =
                if self.may_open && joining.len() >= LEAST_PARTITIONS { NEW_SESSION } else { NO_SESSION };
        }
        // A broker fills its response in this order, so no partition is always left out.
        joining.sort_by(|a, b| (a.served_at, a.key()).cmp(&(b.served_at, b.key())));
        let has_changed = |cursor: &&Cursor| {
            let known = self.entries.get(cursor.key()).map(|entry| (entry.offset, entry.leader_epoch));
            known != Some((cursor.place().offset, cursor.leader_epoch))
        };
        let wanted = |cursor: &Cursor| PartitionToFetch {
            partition: cursor.key().partition,
            current_leader_epoch: cursor.leader_epoch,
            offset: cursor.place().offset,
            max_bytes,
            ..Default::default()
        };
        let listed = joining.iter().map(Box::as_ref).filter(has_changed);
        let topics = by_topic(listed, wanted, |name, id, partitions| TopicToFetch { name, id, partitions });
        joining.into_iter().for_each(|cursor| self.seat(cursor));
        FetchRequest {
            session_id: self.id,
            session_epoch: self.epoch,
            topics,
            forgotten: self.forget_vacated(),
            needs_names: self.needs_names,
            ..Default::default()
        }
    }

    fn seat(&mut self, cursor: Box<Cursor>) {
        let key = cursor.key().clone();
        if let Some(id) = cursor.listed_id {
            self.names.entry(id).or_insert_with(|| key.topic.clone());
        }
        let end = self.entries.get(&key).and_then(|known| known.end);
        if cursor.end.is_none() || cursor.end != end {
            self.unconfirmed.push(key.clone());
        }
        let entry = Entry {
            topic_id: cursor.listed_id,
            offset: cursor.place().offset,
            leader_epoch: cursor.leader_epoch,
            end,
            cursor: Some(cursor),
        };
        let replaced = self.entries.insert(key, entry).and_then(|entry| entry.cursor);
        self.cursor_count += usize::from(replaced.is_none());
    }

    fn forget_vacated(&mut self) -> Vec<ForgottenTopic> {
        let mut forgotten = Vec::<ForgottenTopic>::new();
        for key in mem::take(&mut self.vacated) {
            let Some(id) =
                self.entries.get(&key).filter(|entry| entry.cursor.is_none()).map(|entry| entry.topic_id)
            else {
                continue;
            };
            self.entries.remove(&key);
            match forgotten.last_mut().filter(|last| last.id == id && last.name == key.topic()) {
                Some(last) => last.partitions.push(key.partition),
                None => forgotten.push(ForgottenTopic {
                    name: key.topic().into(),
                    id,
                    partitions: vec![key.partition],
                }),
            }
        }
        // Topics that come and go must not pile up.
        if self.names.len() > 2 * self.entries.len() {
            self.names = self
                .entries
                .iter()
                .filter_map(|(key, entry)| Some((entry.topic_id?, key.topic.clone())))
                .collect();
        }
        forgotten
    }

    /// `None` for a topic that wasn't asked for.
    pub(super) fn name_of(&self, topic: &FetchedTopic) -> Option<Arc<str>> {
        topic.id.map_or_else(|| Some(topic.name.as_str().into()), |id| self.names.get(&id).cloned())
    }

    /// Notes that the broker has answered for a partition, and releases its cursor.
    pub(super) fn answer(
        &mut self,
        key: &TopicPartition,
        id: Option<TopicId>,
        end: Option<i64>,
    ) -> Option<Box<Cursor>> {
        self.entries.get_mut(key).filter(|entry| id.is_none() || entry.topic_id == id)?.end = end;
        self.release(key)
    }

    /// Those that a response has left out, although their cursors lack what the broker had said before.
    pub(super) fn confirm(&mut self, mut confirm: impl FnMut(&mut Cursor, i64)) {
        for key in mem::take(&mut self.unconfirmed) {
            if let Some(Entry { cursor: Some(cursor), end: Some(end), .. }) = self.entries.get_mut(&key) {
                confirm(cursor, *end);
            }
        }
    }
}
