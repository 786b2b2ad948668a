//! One immutable state of the cache, and the answers that it gives.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::{fmt, mem};

use crate::cluster::Nodes;
use crate::cluster::check_name;
use crate::publish::Versioned;
use crate::wire::metadata_answer::AnswerWriter;
use crate::wire::metadata_question::{Question, Wanted};
use crate::{Cluster, Error, ErrorCode, Node, NodeId, Topic, TopicId};

/// A topic whose partition numbers have gaps, which a [`Cluster`] can't hold.
pub(super) struct Incomplete {
    /// Sorted. The partitions of `topic` are these, in this order.
    pub(super) numbers: Vec<i32>,
    pub(super) topic: Topic,
}

/// A topic from either place.
#[derive(Clone, Copy)]
pub(super) struct Held<'a> {
    pub(super) topic: &'a Topic,
    pub(super) numbers: Option<&'a [i32]>,
}

impl<'a> Held<'a> {
    fn complete(topic: &'a Topic) -> Self {
        Self { topic, numbers: None }
    }

    fn incomplete(incomplete: &'a Arc<Incomplete>) -> Self {
        Self { topic: &incomplete.topic, numbers: Some(&incomplete.numbers) }
    }

    /// The number of the partition at this position in the topic's arrays.
    pub(super) fn number(self, position: usize) -> i32 {
        self.numbers.map_or(position as i32, |numbers| numbers[position])
    }

    /// How many partitions have a lower number.
    pub(super) fn count_below(self, number: usize) -> usize {
        match self.numbers {
            None => number.min(self.topic.partition_count()),
            Some(numbers) => numbers.partition_point(|held| (*held as usize) < number),
        }
    }
}

/// What ACLs let the asker of a Metadata request do.
pub(crate) trait Access {
    fn may_describe(&self, topic: &str) -> bool;
    fn may_create(&self, topic: &str) -> bool;
    /// Each bit is one operation.
    fn topic_operations(&self, topic: &str) -> i32;
    fn cluster_operations(&self) -> i32;
}

/// All that a [`MetadataCache`](super::MetadataCache) held at one moment. It never changes.
pub struct View {
    pub(super) cluster: Cluster,
    pub(super) listeners: Arc<BTreeMap<Box<str>, Nodes>>,
    pub(super) incomplete: Arc<BTreeMap<Box<str>, Arc<Incomplete>>>,
    pub(super) auto_create: bool,
}

impl Versioned for View {
    fn version(&self) -> u64 {
        self.cluster.version().get()
    }
}

impl View {
    pub(super) fn empty(cluster_id: &str) -> Self {
        let mut cluster = Cluster::with_nodes(Arc::default());
        cluster.id = Some(cluster_id.into());
        Self { cluster, listeners: Arc::default(), incomplete: Arc::default(), auto_create: false }
    }

    pub(super) fn successor(&self) -> Self {
        let (listeners, incomplete) = (self.listeners.clone(), self.incomplete.clone());
        Self { cluster: self.cluster.successor(), listeners, incomplete, auto_create: self.auto_create }
    }

    /// The live brokers, each at its first endpoint, and the topics. A topic whose partition
    /// numbers have a gap is missing here until the gap closes, but is still [answered](Self::answer).
    #[inline]
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// The live brokers that have this listener, at its address, sorted by id.
    pub fn nodes(&self, listener: &str) -> &[Node] {
        self.listeners.get(listener).map_or(&[], Nodes::all)
    }

    /// A live broker at this listener's address, if it has the listener.
    pub fn node(&self, id: NodeId, listener: &str) -> Option<&Node> {
        self.listeners.get(listener)?.get(id)
    }

    pub(super) fn held(&self, name: &str) -> Option<Held<'_>> {
        let complete = self.cluster.topics.by_name(name).map(|topic| Held::complete(topic));
        complete.or_else(|| self.incomplete.get(name).map(Held::incomplete))
    }

    pub(super) fn all_held(&self) -> impl Iterator<Item = Held<'_>> {
        self.cluster.topics().map(Held::complete).chain(self.incomplete.values().map(Held::incomplete))
    }

    fn held_by_id(&self, id: TopicId) -> Option<Held<'_>> {
        let incomplete = || self.incomplete.values().find(|held| held.topic.id() == Some(id));
        self.cluster.topic_by_id(id).map(Held::complete).or_else(|| incomplete().map(Held::incomplete))
    }

    /// Takes the body of a Metadata request, v0 to v13, that came in on `listener`, and appends the
    /// body of its response to `response`.
    ///
    /// Returns the topics that the caller should now create. They were answered with
    /// `LEADER_NOT_AVAILABLE`; there are none without [`auto_create_topics`](super::MetadataCache::auto_create_topics).
    ///
    /// # Errors
    /// If the version is unknown or the bytes are malformed. `response` is then as it was, and
    /// Kafka would close the connection.
    pub fn answer(
        &self,
        request: &[u8],
        version: i16,
        listener: &str,
        response: &mut Vec<u8>,
    ) -> Result<Vec<String>, Error> {
        Ok(self.answer_question(&Question::decode(request, version)?, listener, None, None, response))
    }

    /// With a `refusal`, that is the error of each topic; `REBOOTSTRAP_REQUIRED` is the response's own.
    pub(crate) fn answer_question(
        &self,
        question: &Question<'_>,
        listener: &str,
        refusal: Option<ErrorCode>,
        access: Option<&dyn Access>,
        response: &mut Vec<u8>,
    ) -> Vec<String> {
        let is_visible = |name: &str| access.is_none_or(|access| access.may_describe(name));
        let all_visible = || self.all_held().filter(|held| is_visible(held.topic.name()));
        let count = question.wanted.count().unwrap_or_else(|| match access {
            None => self.cluster.topics.len() + self.incomplete.len(),
            Some(_) => all_visible().count(),
        });
        let nobody = Nodes::new(Vec::new());
        let listed = self.listeners.get(listener).unwrap_or(&nobody);
        let mut writer = AnswerWriter::begin(mem::take(response), question, &self.cluster, listed, count);
        if let Some(access) = access {
            writer.cluster_operations = access.cluster_operations();
        }
        let mut write = |found: Result<Held<'_>, (Option<&str>, Option<TopicId>, ErrorCode)>| {
            if let Some(access) = access.filter(|_| question.topic_operations) {
                writer.topic_operations = found.map_or(0, |held| access.topic_operations(held.topic.name()));
            }
            match (found, refusal) {
                (Ok(Held { topic, numbers }), None) => {
                    writer.topic(Some(topic.name()), topic.head(), topic.arrays(), numbers)
                }
                (Ok(Held { topic, .. }), Some(code)) => writer.failed_topic(Some(topic.name()), None, code),
                (Err((name, id, code)), _) => writer.failed_topic(name, id, refusal.unwrap_or(code)),
            }
        };

        let mut to_create = Vec::new();
        let mut why_missing = |name: &str| match check_name(name) {
            _ if !is_visible(name) => ErrorCode::TOPIC_AUTHORIZATION_FAILED,
            Err(_) => ErrorCode::INVALID_TOPIC_EXCEPTION,
            Ok(()) if !(question.may_create && self.auto_create && refusal.is_none()) => {
                ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
            }
            Ok(()) if access.is_some_and(|access| !access.may_create(name)) => {
                ErrorCode::TOPIC_AUTHORIZATION_FAILED
            }
            Ok(()) => {
                to_create.push(name.to_owned());
                ErrorCode::LEADER_NOT_AVAILABLE
            }
        };
        match &question.wanted {
            Wanted::All => all_visible().for_each(|held| write(Ok(held))),
            Wanted::Names(names) => {
                for name in names {
                    let found = self.held(name).filter(|_| is_visible(name));
                    write(found.ok_or_else(|| (Some(*name), None, why_missing(name))));
                }
            }
            Wanted::Ids(ids) => {
                for id in ids {
                    let found = match self.held_by_id(*id) {
                        Some(held) if !is_visible(held.topic.name()) => {
                            Err(ErrorCode::TOPIC_AUTHORIZATION_FAILED)
                        }
                        found => found.ok_or(ErrorCode::UNKNOWN_TOPIC_ID),
                    };
                    write(found.map_err(|code| (None, Some(*id), code)));
                }
            }
        }
        *response = writer
            .finish(refusal.filter(|code| *code == ErrorCode::REBOOTSTRAP_REQUIRED).unwrap_or_default());
        to_create
    }
}

impl fmt::Debug for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("View")
            .field("cluster", &self.cluster)
            .field("listeners", &self.listeners.keys())
            .field("incomplete", &self.incomplete.keys())
            .finish_non_exhaustive()
    }
}
