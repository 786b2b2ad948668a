//! A [`Cluster`] as a Metadata response.

use std::mem;

use super::metadata_answer::AnswerWriter;
use super::metadata_question::{Question, Wanted};
use super::metadata_request::check_version;
use crate::cluster::check_name;
use crate::{Cluster, Error, ErrorCode};

/// For proxies and mocks. Leaders, epochs, replicas and errors are written as the cluster has them.
impl Cluster {
    /// The body of a Metadata response, v0 to v13, with every topic. The caller puts the size and the
    /// response header before it.
    ///
    /// # Errors
    /// If the version is unknown, or the cluster has only seeds.
    pub fn encode(&self, version: i16) -> Result<Vec<u8>, Error> {
        check_version(version)?;
        let mut response = Vec::new();
        self.write_answer(&Question::new(Wanted::All, version), &mut response)?;
        Ok(response)
    }

    /// Takes the body of a Metadata request, v0 to v13, and appends the body of its response to `response`.
    /// A topic that isn't here is answered as unknown, and none is created. Authorized operations are left out.
    ///
    /// ```
    /// # use kmeta::{Cluster, Node, TopicSpec};
    /// # let broker = Node::new(1.into(), "kafka-1", 9092, None);
    /// # let cluster = Cluster::builder().broker(broker).topic(TopicSpec::new("orders").leaders([1])).build()?;
    /// let all_topics = (-1_i32).to_be_bytes();
    /// let mut response = Vec::new();
    /// cluster.answer(&all_topics, 1, &mut response)?;
    /// assert_eq!(response, cluster.encode(1)?);
    /// # Ok::<(), kmeta::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the version is unknown, the bytes are malformed, or the cluster has only seeds. `response` is
    /// then as it was.
    pub fn answer(&self, request: &[u8], version: i16, response: &mut Vec<u8>) -> Result<(), Error> {
        self.write_answer(&Question::new(Question::decode(request, version)?.wanted, version), response)
    }

    fn write_answer(&self, question: &Question<'_>, response: &mut Vec<u8>) -> Result<(), Error> {
        if self.is_bootstrap() {
            return Err(Error::invalid_input("no broker has answered yet, so the cluster has only seeds"));
        }
        let count = question.wanted.count().unwrap_or(self.topics.len());
        let mut writer = AnswerWriter::begin(mem::take(response), question, self, &self.nodes, count);
        match &question.wanted {
            Wanted::All => self.topics().for_each(|topic| writer.reported_topic(topic)),
            Wanted::Names(names) => {
                for name in names {
                    match self.topic(name) {
                        Some(topic) => writer.reported_topic(topic),
                        None => writer.failed_topic(Some(name), None, why_missing(name)),
                    }
                }
            }
            Wanted::Ids(ids) => {
                for id in ids {
                    match self.topic_by_id(*id) {
                        Some(topic) => writer.reported_topic(topic),
                        None => writer.failed_topic(None, Some(*id), ErrorCode::UNKNOWN_TOPIC_ID),
                    }
                }
            }
        }
        *response = writer.finish(ErrorCode::NONE);
        Ok(())
    }
}

fn why_missing(name: &str) -> ErrorCode {
    match check_name(name) {
        Ok(()) => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
        Err(_) => ErrorCode::INVALID_TOPIC_EXCEPTION,
    }
}
