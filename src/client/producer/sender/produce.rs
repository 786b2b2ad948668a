//! One Produce request: framed around its batches, and its response matched up with them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ahash::AHashMap;
use bytes::Bytes;

use super::lane::{Identity, Lane, Target};
use super::slots::Slots;
use crate::client::engine::{Channel, ClientRequest, Decoded, Request, Sent};
use crate::client::producer::shared::Shared;
use crate::wire::messages::produce::{ProduceRequest, ProducedPartition};
use crate::wire::messages::transactions::FIRST_V2_PRODUCE;
use crate::wire::messages::{Api, Endpoint};
use crate::wire::produce_request::ProduceWriter;
use crate::wire::{ApiVersions, RequestHeader};
use crate::{Acks, Compression, Config, Error, ErrorKind, TopicId};

const FIRST_WITH_ZSTD: i16 = 7;
const FIRST_WITH_IDS: i16 = 13;

#[derive(Clone, Copy)]
pub(super) struct SentBatch {
    pub(super) topic: usize,
    pub(super) lane: usize,
    pub(super) target: Target,
}

pub(super) struct Produce {
    /// Until it is sent.
    writer: Option<ProduceWriter>,
    version: i16,
    is_answered: bool,
    /// Sorted by topic and partition.
    pub(super) batches: Vec<SentBatch>,
    /// Each topic's index, by the name or id that the request gives it: the snapshot may move on.
    topics: Vec<(Arc<str>, Option<TopicId>, usize)>,
}

impl Produce {
    /// The newest that will do. In a transaction, `is_v2` says which protocol that has.
    pub(super) fn version(
        versions: &ApiVersions,
        config: &Config,
        is_v2: Option<bool>,
    ) -> Result<i16, Error> {
        let (oldest, newest) = ProduceRequest::VERSIONS.into_inner();
        let oldest = if config.compression_type == Compression::Zstd { FIRST_WITH_ZSTD } else { oldest };
        let ours = match is_v2 {
            None => oldest..=newest,
            Some(false) => oldest..=FIRST_V2_PRODUCE - 1,
            Some(true) => FIRST_V2_PRODUCE..=newest,
        };
        versions.highest_shared(Api::Produce, Api::Produce.key(), ours)
    }

    /// Marks the batches, which their lanes have prepared, as in flight.
    pub(super) fn new(
        mut batches: Vec<SentBatch>,
        newest_version: i16,
        lanes: &mut Slots<Lane>,
        identity: Option<Identity>,
        shared: &Shared,
        now: Instant,
    ) -> Self {
        let config = &shared.settings.config;
        batches.sort_unstable_by_key(|batch| (batch.topic, batch.target.route.partition()));
        let has_ids = batches.iter().all(|batch| batch.target.topic_id.is_some());
        let version = if has_ids { newest_version } else { newest_version.min(FIRST_WITH_IDS - 1) };
        let header = RequestHeader { version, correlation_id: 0, client_id: &config.client_id };
        let by_topic = batches.chunk_by(|a, b| a.topic == b.topic);
        let mut writer = ProduceWriter::new(
            header,
            config.transactional_id.as_deref(),
            config.acks as i16,
            config.request_timeout,
            by_topic.clone().count(),
        );
        let mut topics = Vec::new();
        let mut figures = shared.figures.lock();
        for of_topic in by_topic {
            let SentBatch { topic, lane, target } = of_topic[0];
            let name = lanes[lane].queue.topic.name.clone();
            writer.begin_topic(&name, target.topic_id, of_topic.len());
            topics.push((name, target.topic_id, topic));
            for &SentBatch { lane, target, .. } in of_topic {
                let (header, batch, is_retry) = lanes[lane].launch(target, identity, now);
                if is_retry {
                    shared.progress.report.lock().retries += 1;
                } else {
                    figures.count_batch(batch.header.size, batch.uncompressed_bytes, batch.created, now);
                }
                writer.partition(target.route.partition(), &header, &batch.payload);
            }
            writer.end_topic();
        }
        Self { writer: Some(writer), version, is_answered: config.acks != Acks::None, batches, topics }
    }
}

impl Request for Produce {
    const API: Api = Api::Produce;
    const CHANNEL: Channel = <ProduceRequest as ClientRequest>::CHANNEL;
    /// An entry for each batch, and the brokers that hints name.
    type Response = (Vec<ProducedPartition>, Vec<Endpoint>);

    fn encode(&mut self, _: &ApiVersions, header: &mut RequestHeader<'_>) -> Result<Vec<Bytes>, Error> {
        header.version = self.version;
        Ok(self.writer.take().expect("it is sent once").finish(header.correlation_id))
    }

    fn decode(&mut self, frame: &Bytes, sent: Sent, _: Instant) -> Result<(Self::Response, Decoded), Error> {
        if !self.is_answered {
            return Ok((
                (vec![ProducedPartition::default(); self.batches.len()], Vec::new()),
                Decoded::default(),
            ));
        }
        let (response, decoded) = ProduceRequest::read_response(frame, sent)?;
        let key = |name, id| if self.version >= FIRST_WITH_IDS { ("", id) } else { (name, None) };
        let topics: AHashMap<_, _> =
            self.topics.iter().map(|(name, id, topic)| (key(&**name, *id), *topic)).collect();
        let mut matched = vec![None; self.batches.len()];
        for produced_topic in response.topics {
            let Some(&topic) = topics.get(&(&*produced_topic.name, produced_topic.id)) else { continue };
            for produced in produced_topic.partitions {
                let place = |batch: &SentBatch| (batch.topic, batch.target.route.partition());
                if let Ok(position) = self.batches.binary_search_by_key(&(topic, produced.partition), place) {
                    matched[position] = Some(produced);
                }
            }
        }
        let left_out =
            || Error::new(ErrorKind::Malformed, "a Produce response leaves out a partition of its request");
        Ok(((matched.into_iter().collect::<Option<_>>().ok_or_else(left_out)?, response.endpoints), decoded))
    }

    fn hold(&self) -> Option<Duration> {
        self.is_answered.then_some(Duration::ZERO)
    }
}
