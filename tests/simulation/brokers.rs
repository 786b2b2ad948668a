//! A model of three brokers with one topic, whose replicas are always in sync.

use std::ops::RangeInclusive;

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::api_versions_response::{ApiVersion, ApiVersionsResponse, FinalizedFeatureKey};
use kafka_protocol::protocol::Encodable;

use super::TOPIC;
use super::world::now;
use crate::broker_side::coordinator::Shard;
use crate::records::{Batch, BatchHeader};
use crate::time::from_millis;
use crate::wire::messages::fetch::{
    FetchRequest, FetchResponse, FetchedPartition, FetchedTopic, PartitionToFetch,
};
use crate::wire::messages::init_producer_id::{InitProducerIdRequest, InitProducerIdResponse};
use crate::wire::messages::leader_epoch::{
    CheckedEpoch, CheckedTopic, OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse,
};
use crate::wire::messages::list_offsets::{
    EARLIEST, ListOffsetsRequest, ListOffsetsResponse, ListedPartition, ListedTopic,
};
use crate::wire::messages::produce::{ProduceRequest, ProduceResponse, ProducedPartition, ProducedTopic};
use crate::wire::messages::{Api, CurrentLeader, Incoming, Request};
use crate::wire::{ApiVersions, Handshake};
use crate::{Cluster, ErrorCode, Node, PartitionSpec, TopicId, TopicSpec};

pub(super) const BROKERS: RangeInclusive<i32> = 1..=3;
/// How many of a producer's batches a partition recognises again.
const REMEMBERED: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Health {
    Up,
    /// It refuses connections. Its partitions and its other roles have moved.
    Down,
    /// It reads nothing until it is up again, and its roles have moved too.
    Frozen,
}

pub(super) struct Call {
    pub(super) broker: i32,
    pub(super) incoming: Incoming,
    pub(super) refusal: Option<ErrorCode>,
    pub(super) throttle_ms: i32,
}

/// Gives the response's frame, once the broker no longer holds it.
pub(super) type Reply = Box<dyn FnMut(&mut Brokers) -> Option<Vec<u8>>>;

impl Call {
    pub(super) fn request<R: Request>(&self) -> R {
        self.incoming.request().unwrap()
    }

    pub(super) fn frame<R: Request>(&self, response: &R::Response) -> Vec<u8> {
        self.incoming.respond::<R>(response, self.incoming.version)
    }

    pub(super) fn reply<R: Request>(&self, response: &R::Response) -> Reply {
        let mut frame = Some(self.frame::<R>(response));
        Box::new(move |_| frame.take())
    }
}

pub(super) struct Partition {
    pub(super) leader: i32,
    epoch: i32,
    batches: Vec<(BatchHeader, Bytes)>,
    pub(super) end: i64,
}

pub(super) struct Brokers {
    health: [Health; 3],
    pub(super) partitions: Vec<Partition>,
    pub(super) coordinator: i32,
    pub(super) controller: i32,
    pub(super) groups: Shard,
    pub(super) has_timers: bool,
    /// Each broker's view of `transaction.version`: its epoch and its level.
    pub(super) features: [(i64, i16); 3],
    /// Counts producer ids and member ids.
    pub(super) last_id: i64,
    pub(super) duplicates: usize,
}

pub(super) fn node(id: i32) -> Node {
    Node::new(id.into(), &format!("b{id}"), 9092, None)
}

impl Brokers {
    pub(super) fn new(partitions: i32) -> Self {
        let partition =
            |number: i32| Partition { leader: 1 + number % 3, epoch: 0, batches: Vec::new(), end: 0 };
        Self {
            health: [Health::Up; 3],
            partitions: (0..partitions).map(partition).collect(),
            coordinator: 1,
            controller: 1,
            groups: Shard::default(),
            has_timers: false,
            features: [(-1, 0); 3],
            last_id: 0,
            duplicates: 0,
        }
    }

    pub(super) fn health(&self, broker: i32) -> Health {
        self.health[broker as usize - 1]
    }

    pub(super) fn set_health(&mut self, broker: i32, health: Health) {
        self.health[broker as usize - 1] = health;
        let heir = BROKERS.into_iter().find(|other| self.health(*other) == Health::Up);
        let Some(heir) = heir.filter(|_| health != Health::Up) else { return };
        for partition in 0..self.partitions.len() {
            if self.partitions[partition].leader == broker {
                self.move_leader(partition, heir);
            }
        }
        for role in [&mut self.coordinator, &mut self.controller].into_iter().filter(|role| **role == broker)
        {
            *role = heir;
        }
    }

    pub(super) fn move_leader(&mut self, partition: usize, to: i32) {
        if self.health(to) == Health::Up {
            self.partitions[partition].leader = to;
            self.partitions[partition].epoch += 1;
        }
    }

    pub(super) fn move_coordinator(&mut self, to: i32) {
        if self.health(to) == Health::Up {
            self.coordinator = to;
        }
    }

    /// The first four bytes of each record's value, in the log's order.
    pub(super) fn numbers(&self, partition: usize) -> Vec<u32> {
        let mut numbers = Vec::new();
        for (_, bytes) in &self.partitions[partition].batches {
            let batch = Batch::parse(bytes).unwrap();
            let payload = batch.payload(usize::MAX).unwrap();
            let values = batch.records(&payload).map(|record| record.unwrap().value.unwrap());
            numbers.extend(values.map(|value| u32::from_be_bytes(*value.first_chunk().unwrap())));
        }
        numbers
    }

    /// Written by another implementation, and read by the shipped handshake.
    pub(super) fn versions(&self, broker: i32) -> ApiVersions {
        let (epoch, level) = self.features[broker as usize - 1];
        let feature = FinalizedFeatureKey::default().with_name("transaction.version".into());
        let keys =
            Api::ALL.iter().map(|api| ApiVersion::default().with_api_key(api.key()).with_max_version(20));
        let response = ApiVersionsResponse::default()
            .with_api_keys(keys.collect())
            .with_finalized_features_epoch(epoch)
            .with_finalized_features(vec![feature.with_max_version_level(level)]);
        let mut frame = vec![0; 4];
        response.encode(&mut frame, 4).unwrap();
        Handshake::new("", None).at_version(4).response(&frame).unwrap().unwrap()
    }

    pub(super) fn serve(&mut self, call: Call) -> Reply {
        match *Api::ALL.iter().find(|api| api.key() == call.incoming.api_key).unwrap() {
            Api::Metadata => self.metadata(&call),
            Api::Produce => self.produce(&call),
            Api::Fetch => fetch(call),
            Api::ListOffsets => self.list_offsets(&call),
            Api::OffsetForLeaderEpoch => self.end_of_epoch(&call),
            Api::InitProducerId => {
                self.last_id += 1;
                call.reply::<InitProducerIdRequest>(&InitProducerIdResponse {
                    throttle_ms: call.throttle_ms,
                    error: call.refusal.unwrap_or_default(),
                    producer_id: self.last_id,
                    producer_epoch: 0,
                })
            }
            api => self.serve_group(api, call),
        }
    }

    fn metadata(&self, call: &Call) -> Reply {
        let mut topic = TopicSpec::new(TOPIC).id(TopicId::from_bytes([7; 16]).unwrap());
        for (number, Partition { leader, epoch, .. }) in (0..).zip(&self.partitions) {
            topic = topic.partition(PartitionSpec::new(number).leader(*leader).leader_epoch(*epoch));
        }
        let brokers = BROKERS.filter(|broker| self.health(*broker) == Health::Up).map(node);
        let cluster = brokers.fold(Cluster::builder().id("model"), |builder, broker| builder.broker(broker));
        let cluster = cluster.controller(self.controller).topic(topic).build().unwrap();
        let mut frame = vec![0; 4];
        frame.put_i32(call.incoming.correlation_id);
        frame.put_u8(0);
        cluster.answer(&call.incoming.body(true).unwrap(), call.incoming.version, &mut frame).unwrap();
        let mut frame = Some(frame);
        Box::new(move |_| frame.take())
    }

    /// The partition, if this broker may serve it to a client that knows of `epoch`.
    fn led(&mut self, call: &Call, partition: i32, epoch: i32) -> Result<&mut Partition, ErrorCode> {
        let partition = &mut self.partitions[partition as usize];
        match call.refusal {
            Some(code) => Err(code),
            None if partition.leader != call.broker => Err(ErrorCode::NOT_LEADER_OR_FOLLOWER),
            None if (0..partition.epoch).contains(&epoch) => Err(ErrorCode::FENCED_LEADER_EPOCH),
            None => Ok(partition),
        }
    }

    /// Only odd brokers give hints, so that both ways to a new leader are taken.
    fn hint(&self, call: &Call, partition: i32) -> CurrentLeader {
        let Partition { leader, epoch, .. } = self.partitions[partition as usize];
        if call.broker % 2 == 1 { CurrentLeader { id: leader, epoch } } else { CurrentLeader::default() }
    }

    fn produce(&mut self, call: &Call) -> Reply {
        let request: ProduceRequest = call.request();
        let topic = &request.topics[0];
        let partitions = topic.partitions.iter().map(|sent| {
            let blank =
                ProducedPartition { partition: sent.partition, log_start_offset: 0, ..Default::default() };
            match self.led(call, sent.partition, -1).and_then(|partition| partition.append(&sent.records)) {
                Ok((base_offset, is_duplicate)) => {
                    self.duplicates += usize::from(is_duplicate);
                    ProducedPartition { base_offset, ..blank }
                }
                Err(error) => {
                    ProducedPartition { error, current_leader: self.hint(call, sent.partition), ..blank }
                }
            }
        });
        let topics =
            vec![ProducedTopic { name: topic.name.clone(), id: topic.id, partitions: partitions.collect() }];
        call.reply::<ProduceRequest>(&ProduceResponse {
            topics,
            throttle_ms: call.throttle_ms,
            endpoints: Vec::new(),
        })
    }

    fn list_offsets(&mut self, call: &Call) -> Reply {
        let request: ListOffsetsRequest = call.request();
        let partitions = request.topics[0].partitions.iter().map(|wanted| {
            let found =
                self.led(call, wanted.partition, wanted.current_leader_epoch).map(|partition| partition.end);
            ListedPartition {
                partition: wanted.partition,
                error: found.err().unwrap_or_default(),
                offset: found.map_or(-1, |end| if wanted.timestamp == EARLIEST { 0 } else { end }),
                ..Default::default()
            }
        });
        let topics = vec![ListedTopic { name: TOPIC.into(), partitions: partitions.collect() }];
        call.reply::<ListOffsetsRequest>(&ListOffsetsResponse { throttle_ms: call.throttle_ms, topics })
    }

    fn end_of_epoch(&mut self, call: &Call) -> Reply {
        let request: OffsetForLeaderEpochRequest = call.request();
        let partitions = request.topics[0].partitions.iter().map(|wanted| {
            let end = self.led(call, wanted.partition, wanted.current_leader_epoch).map(|partition| {
                let later =
                    partition.batches.iter().find(|(header, _)| header.leader_epoch > wanted.leader_epoch);
                later.map_or(partition.end, |(header, _)| header.base_offset)
            });
            let error = end.err().unwrap_or_default();
            CheckedEpoch {
                error,
                partition: wanted.partition,
                leader_epoch: wanted.leader_epoch,
                end_offset: end.unwrap_or(-1),
            }
        });
        let topics = vec![CheckedTopic { name: TOPIC.into(), partitions: partitions.collect() }];
        let response = OffsetForLeaderEpochResponse { throttle_ms: call.throttle_ms, topics };
        call.reply::<OffsetForLeaderEpochRequest>(&response)
    }

    fn read(&mut self, call: &Call, wanted: &PartitionToFetch) -> FetchedPartition {
        let blank = FetchedPartition { partition: wanted.partition, ..Default::default() };
        match self.led(call, wanted.partition, wanted.current_leader_epoch) {
            Ok(partition) => {
                let first =
                    partition.batches.partition_point(|(header, _)| header.last_offset() < wanted.offset);
                let batches: Vec<_> =
                    partition.batches[first..].iter().take(3).map(|(_, bytes)| &bytes[..]).collect();
                FetchedPartition { high_watermark: partition.end, records: batches.concat().into(), ..blank }
            }
            Err(error) => {
                FetchedPartition { error, current_leader: self.hint(call, wanted.partition), ..blank }
            }
        }
    }
}

fn fetch(call: Call) -> Reply {
    let request: FetchRequest = call.request();
    let deadline = now() + from_millis(request.max_wait_ms);
    Box::new(move |brokers| {
        let topic = &request.topics[0];
        let partitions: Vec<_> = topic.partitions.iter().map(|wanted| brokers.read(&call, wanted)).collect();
        let has_news = partitions.iter().any(|it| !it.records.is_empty() || it.error != ErrorCode::NONE);
        (has_news || now() >= deadline).then(|| {
            let topics = vec![FetchedTopic { name: topic.name.clone(), id: topic.id, partitions }];
            call.frame::<FetchRequest>(&FetchResponse {
                throttle_ms: call.throttle_ms,
                topics,
                ..Default::default()
            })
        })
    })
}

impl Partition {
    /// Gives the batch's offset, and whether the log had it already.
    pub(super) fn append(&mut self, batch: &[u8]) -> Result<(i64, bool), ErrorCode> {
        Batch::parse(batch).expect("its checksum is right");
        let mut header = BatchHeader::parse(batch).unwrap();
        let own = self
            .batches
            .iter()
            .rev()
            .map(|(header, _)| header)
            .filter(|it| it.producer_id == header.producer_id);
        if header.producer_id >= 0 {
            let numbers = |it: &BatchHeader| (it.producer_epoch, it.base_sequence, it.count);
            let of_last_epoch = own.clone().take_while(|it| it.producer_epoch == header.producer_epoch);
            if let Some(original) = of_last_epoch.take(REMEMBERED).find(|it| numbers(it) == numbers(&header))
            {
                return Ok((original.base_offset, true));
            }
            let expected = match own.clone().next() {
                Some(last) if last.producer_epoch > header.producer_epoch => {
                    return Err(ErrorCode::INVALID_PRODUCER_EPOCH);
                }
                Some(last) if last.producer_epoch == header.producer_epoch => last.base_sequence + last.count,
                Some(_) => 0,
                None => header.base_sequence,
            };
            if header.base_sequence != expected {
                return Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER);
            }
        }
        header.base_offset = self.end;
        header.leader_epoch = self.epoch;
        let mut stored = batch.to_vec();
        header.write(&mut stored);
        self.batches.push((header, stored.into()));
        self.end += i64::from(header.count);
        Ok((header.base_offset, false))
    }
}
