//! Writes a Metadata response, v0-13, from the snapshot's arrays.

use bytes::BufMut;

use super::metadata_question::Question;
use super::metadata_request::FIRST_FLEXIBLE_VERSION;
use super::writer::Writer;
use crate::cluster::{Leadership, Lists, NONE, Narrow, Nodes, Partitions, TopicHead, widen};
use crate::{Cluster, ErrorCode, NodeId, Topic, TopicId};

/// With no authorizer, every operation is allowed. Each bit is one operation.
pub(crate) const TOPIC_OPERATIONS: i32 = 0b1101_1111_1000;
pub(crate) const CLUSTER_OPERATIONS: i32 = 0b1_1111_1010_0000;
pub(crate) const NOT_ASKED: i32 = i32::MIN;

/// Writes a response: `begin`, then as many topics as that was told, then `finish`.
pub(crate) struct AnswerWriter<'a> {
    writer: Writer,
    question: &'a Question<'a>,
    /// The live brokers that have the listener on which the question came.
    listed: &'a Nodes,
    all_live_are_listed: bool,
    /// What the asker may do to the next topic, and to the cluster.
    pub(crate) topic_operations: i32,
    pub(crate) cluster_operations: i32,
}

impl<'a> AnswerWriter<'a> {
    pub(crate) fn begin(
        out: Vec<u8>,
        question: &'a Question<'a>,
        cluster: &Cluster,
        listed: &'a Nodes,
        topics: usize,
    ) -> Self {
        let version = question.version;
        let mut writer = Writer::new(out, version >= FIRST_FLEXIBLE_VERSION);
        if version >= 3 {
            writer.bytes.put_i32(0);
        }
        writer.count(Some(listed.all().len()));
        for broker in listed.all() {
            writer.bytes.put_i32(broker.id().get());
            writer.string(Some(broker.host()));
            writer.bytes.put_i32(broker.port().into());
            if version >= 1 {
                writer.string(broker.rack());
            }
            writer.no_tags();
        }
        if version >= 2 {
            writer.string(cluster.id());
        }
        if version >= 1 {
            writer.bytes.put_i32(cluster.controller_id().map_or(NONE, NodeId::get));
        }
        writer.count(Some(topics));
        Self {
            writer,
            question,
            listed,
            all_live_are_listed: listed.all().len() == cluster.nodes().len(),
            topic_operations: TOPIC_OPERATIONS,
            cluster_operations: CLUSTER_OPERATIONS,
        }
    }

    pub(crate) fn failed_topic(&mut self, name: Option<&str>, id: Option<TopicId>, error: ErrorCode) {
        self.topic(name, TopicHead { id, error, internal: false }, &Partitions::empty(), None);
    }

    /// `numbers` are those of the partitions, if they aren't 0, 1, 2 and so on.
    pub(crate) fn topic(
        &mut self,
        name: Option<&str>,
        head: TopicHead,
        partitions: &Partitions,
        numbers: Option<&[i32]>,
    ) {
        self.begin_topic(name, head, partitions);
        if numbers.is_some() || !(self.healthy_partitions(partitions) || self.compact_partitions(partitions))
        {
            for (position, leadership) in partitions.leaders().iter().enumerate() {
                let number = numbers.map_or(position as i32, |numbers| numbers[position]);
                self.partition(number, leadership, partitions.replicas().of(position));
            }
        }
        self.end_topic();
    }

    /// With the leaders and errors that a broker has given it, where `topic` judges them as a broker does.
    pub(super) fn reported_topic(&mut self, topic: &Topic) {
        let partitions = topic.arrays();
        if partitions.is_regular() {
            return self.topic(Some(topic.name()), topic.head(), partitions, None);
        }
        self.begin_topic(Some(topic.name()), topic.head(), partitions);
        for number in 0..topic.partition_count() {
            let lists = partitions.replicas().of(number);
            self.entry(partitions.error(number), number as i32, partitions.reported(number), lists);
        }
        self.end_topic();
    }

    fn begin_topic(&mut self, name: Option<&str>, head: TopicHead, partitions: &Partitions) {
        let version = self.question.version;
        self.writer.bytes.put_i16(head.error.get());
        self.writer.string(name);
        if version >= 10 {
            self.writer.bytes.put_slice(&head.id.map_or([0; 16], TopicId::to_bytes));
        }
        if version >= 1 {
            self.writer.bytes.put_u8(head.internal.into());
        }
        self.writer.count(Some(partitions.leaders().len()));
    }

    fn end_topic(&mut self) {
        if self.question.version >= 8 {
            let operations = if self.question.topic_operations { self.topic_operations } else { NOT_ASKED };
            self.writer.bytes.put_i32(operations);
        }
        self.writer.no_tags();
    }

    /// The usual topic has every leader listed and every replica in sync, so all its entries have
    /// one size. False, with nothing written, for any other.
    fn healthy_partitions(&mut self, partitions: &Partitions) -> bool {
        let leaders = partitions.leaders();
        if !(self.writer.flexible
            && self.all_live_are_listed
            && partitions.available().len() == leaders.len())
        {
            return false;
        }
        let out = &mut self.writer.bytes;
        write_uniform::<1>(out, partitions).or_else(|| write_uniform::<2>(out, partitions)).is_some()
    }

    /// Any topic in a flexible version. False, with nothing written, for an older one. The lengths
    /// of the lists are unpredictable, so each is written with padding, which the next overwrites.
    fn compact_partitions(&mut self, partitions: &Partitions) -> bool {
        match self.writer.flexible {
            false => return false,
            true if partitions.replicas().has_width::<1>() => self.padded_partitions::<1>(partitions),
            true => self.padded_partitions::<2>(partitions),
        }
        true
    }

    fn padded_partitions<const WIDTH: usize>(&mut self, partitions: &Partitions) {
        const PADDED: usize = 8;
        const REACH: usize = 18 + 3 * 4 * PADDED;
        let mut end = self.writer.bytes.len();
        for (number, leadership) in partitions.leaders().iter().enumerate() {
            let Leadership { leader, epoch } = leadership;
            let Some(lists) = partitions.replicas().padded::<PADDED, WIDTH>(number) else {
                self.writer.bytes.truncate(end);
                self.partition(number as i32, leadership, partitions.replicas().of(number));
                end = self.writer.bytes.len();
                continue;
            };
            let (error, leader) = match leader {
                ..0 => (ErrorCode::LEADER_NOT_AVAILABLE, NONE),
                _ if self.all_live_are_listed || self.listed.contains(NodeId::new(leader)) => {
                    (ErrorCode::NONE, leader)
                }
                _ => (ErrorCode::LISTENER_NOT_FOUND, NONE),
            };
            if self.writer.bytes.len() < end + REACH {
                // The fallback above cuts this off again, so it isn't the whole topic's room.
                self.writer.bytes.resize(end + 16 * REACH, 0);
            }
            let entry = &mut self.writer.bytes[end..][..REACH];
            entry[..14].copy_from_slice(&partition_head(error, number as i32, leader, epoch));
            let mut at = 14;
            for (ids, len) in lists {
                entry[at] = len as u8 + 1;
                entry[at + 1..][..4 * PADDED].copy_from_slice(ids.map(widen).as_flattened());
                at += 1 + 4 * len;
            }
            // No tags.
            entry[at] = 0;
            end += at + 1;
        }
        self.writer.bytes.truncate(end);
    }

    fn partition(&mut self, number: i32, leadership: Leadership, lists: Lists<'_>) {
        if self.listed.contains(NodeId::new(leadership.leader)) {
            return self.entry(ErrorCode::NONE, number, leadership, lists);
        }
        // The snapshot keeps only live leaders, so one that isn't listed lacks the listener.
        let error = if leadership.leader >= 0 {
            ErrorCode::LISTENER_NOT_FOUND
        } else {
            ErrorCode::LEADER_NOT_AVAILABLE
        };
        self.entry(error, number, Leadership { leader: NONE, ..leadership }, lists);
    }

    fn entry(&mut self, error: ErrorCode, number: i32, leadership: Leadership, lists: Lists<'_>) {
        let Lists { replicas, isr, offline } = lists;
        let version = self.question.version;
        let listed = self.listed;
        let error = match error {
            ErrorCode::NONE
                if version == 0 && replicas.clone().chain(isr.clone()).any(|id| !listed.contains(id)) =>
            {
                ErrorCode::REPLICA_NOT_AVAILABLE
            }
            ErrorCode::LISTENER_NOT_FOUND if version < 6 => ErrorCode::LEADER_NOT_AVAILABLE,
            _ => error,
        };
        let head = partition_head(error, number, leadership.leader, leadership.epoch);
        self.writer.bytes.extend_from_slice(if version >= 7 { &head } else { &head[..10] });
        if version == 0 {
            for ids in [replicas, isr] {
                self.ids(ids.filter(|id| listed.contains(*id)).collect::<Vec<_>>().into_iter());
            }
            return;
        }
        self.ids(replicas);
        self.ids(isr);
        if version >= 5 {
            self.ids(offline);
        }
        self.writer.no_tags();
    }

    #[inline]
    fn ids(&mut self, ids: impl ExactSizeIterator<Item = NodeId>) {
        self.writer.count(Some(ids.len()));
        ids.for_each(|id| self.writer.bytes.extend_from_slice(&id.get().to_be_bytes()));
    }

    /// `error` can be said only from v13.
    pub(crate) fn finish(mut self, error: ErrorCode) -> Vec<u8> {
        if (8..=10).contains(&self.question.version) {
            let operations =
                if self.question.cluster_operations { self.cluster_operations } else { NOT_ASKED };
            self.writer.bytes.put_i32(operations);
        }
        if self.question.version >= 13 {
            self.writer.bytes.put_i16(error.get());
        }
        self.writer.no_tags();
        self.writer.bytes
    }
}

#[inline(always)]
fn partition_head(error: ErrorCode, number: i32, leader: i32, epoch: i32) -> [u8; 14] {
    let mut head = [0; 14];
    head[..2].copy_from_slice(&error.get().to_be_bytes());
    head[2..].copy_from_slice([number, leader, epoch].map(i32::to_be_bytes).as_flattened());
    head
}

/// `None`, with nothing written, unless the topic has one of the usual shapes.
fn write_uniform<const WIDTH: usize>(out: &mut Vec<u8>, partitions: &Partitions) -> Option<()> {
    let leaders = Some(partitions.leaders().narrow()).filter(|narrow| !narrow.is_empty())?;
    match partitions.replicas().as_uniform::<WIDTH>()? {
        (ids, 1) => write_healthy::<1, 26, WIDTH>(out, leaders, ids),
        (ids, 2) => write_healthy::<2, 34, WIDTH>(out, leaders, ids),
        (ids, 3) => write_healthy::<3, 42, WIDTH>(out, leaders, ids),
        _ => return None,
    }
    Some(())
}

/// Entries of `SIZE` bytes, for `FACTOR` replicas each, written at constant offsets over zeros.
fn write_healthy<const FACTOR: usize, const SIZE: usize, const WIDTH: usize>(
    out: &mut Vec<u8>,
    leaders: &[Narrow],
    ids: &[[u8; WIDTH]],
) {
    const { assert!(SIZE == 18 + 8 * FACTOR) };
    let start = out.len();
    out.resize(start + leaders.len() * SIZE, 0);
    let entries = out[start..].as_chunks_mut::<SIZE>().0;
    for (number, ((entry, leadership), ids)) in
        entries.iter_mut().zip(leaders).zip(ids.as_chunks::<FACTOR>().0).enumerate()
    {
        let Leadership { leader, epoch } = leadership.widen();
        entry[..14].copy_from_slice(&partition_head(ErrorCode::NONE, number as i32, leader, epoch));
        for list in [14, 15 + 4 * FACTOR] {
            entry[list] = FACTOR as u8 + 1;
            for (position, id) in ids.iter().enumerate() {
                entry[list + 5 - WIDTH + 4 * position..][..WIDTH].copy_from_slice(id);
            }
        }
        // No offline replicas.
        entry[SIZE - 2] = 1;
    }
}
