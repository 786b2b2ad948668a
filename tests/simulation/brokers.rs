//! A model of three brokers, whose replicas are always in sync.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::api_versions_response::{ApiVersion, ApiVersionsResponse, FinalizedFeatureKey};
use kafka_protocol::protocol::Encodable;

use super::fetches::{Fetches, fetch};
use super::transactions::Coordinator;
use super::{OUTPUT, TOPIC};
use crate::broker_side::coordinator::Shard;
use crate::broker_side::log::Marker;
use crate::records::{Batch, BatchHeader};
use crate::wire::messages::fetch::{AbortedTransaction, FetchedPartition, PartitionToFetch};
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
const OUTPUT_ID: [u8; 16] = [8; 16];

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

#[derive(Default)]
pub(super) struct Partition {
    pub(super) leader: i32,
    epoch: i32,
    batches: Vec<(BatchHeader, Bytes)>,
    pub(super) end: i64,
    /// The first offset of each producer's open transaction.
    pub(super) open: BTreeMap<i64, i64>,
    /// With the offsets of their markers.
    aborted: Vec<(AbortedTransaction, i64)>,
}

pub(super) struct Brokers {
    health: [Health; 3],
    /// Those of `TOPIC`, and from `first_output` on those of `OUTPUT`.
    pub(super) partitions: Vec<Partition>,
    pub(super) first_output: usize,
    pub(super) transactions: Coordinator,
    /// Of groups and of transactions.
    pub(super) coordinator: i32,
    pub(super) controller: i32,
    pub(super) groups: Shard,
    pub(super) fetches: Fetches,
    pub(super) topic_id: [u8; 16],
    /// Whether Metadata responses deny `TOPIC`, which the coordinator knows all the same.
    pub(super) hides_topic: bool,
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
        let partition = |number: i32| Partition { leader: 1 + number % 3, ..Default::default() };
        Self {
            health: [Health::Up; 3],
            partitions: (0..partitions).map(partition).collect(),
            first_output: partitions as usize,
            transactions: Coordinator::default(),
            coordinator: 1,
            controller: 1,
            groups: Shard::default(),
            fetches: Fetches::default(),
            topic_id: [7; 16],
            hides_topic: false,
            has_timers: false,
            features: [(-1, 0); 3],
            last_id: 0,
            duplicates: 0,
        }
    }

    pub(super) fn add_output(&mut self, partitions: i32) {
        self.partitions
            .extend((0..partitions).map(|number| Partition { leader: 3 - number % 3, ..Default::default() }));
    }

    pub(super) fn health(&self, broker: i32) -> Health {
        self.health[broker as usize - 1]
    }

    pub(super) fn set_health(&mut self, broker: i32, health: Health) {
        self.health[broker as usize - 1] = health;
        self.fetches.sessions.retain(|(owner, _), _| *owner != broker || health != Health::Down);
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
            self.transactions.reload();
        }
    }

    /// The first four bytes of each record's value, in the log's order.
    pub(super) fn numbers(&self, partition: usize) -> Vec<u32> {
        self.numbers_where(partition, |header| !header.is_control())
    }

    /// Of the batches whose producer's next marker is a commit.
    pub(super) fn committed_numbers(&self, partition: usize) -> Vec<u32> {
        let batches = &self.partitions[partition].batches;
        self.numbers_where(partition, |header| {
            let later = &batches[batches.partition_point(|(it, _)| it.base_offset <= header.base_offset)..];
            let marker = later.iter().find(|(it, _)| it.is_control() && it.producer_id == header.producer_id);
            assert!(header.is_transactional());
            !header.is_control() && marker.is_some_and(|(_, bytes)| Marker::read(bytes).unwrap().is_commit)
        })
    }

    fn numbers_where(&self, partition: usize, is_wanted: impl Fn(&BatchHeader) -> bool) -> Vec<u32> {
        let mut numbers = Vec::new();
        for (_, bytes) in self.partitions[partition].batches.iter().filter(|(header, _)| is_wanted(header)) {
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
            Api::Fetch => fetch(self, call),
            Api::ListOffsets => self.list_offsets(&call),
            Api::OffsetForLeaderEpoch => self.end_of_epoch(&call),
            Api::InitProducerId => self.init_producer_id(&call),
            Api::AddPartitionsToTxn => self.add_partitions(&call),
            Api::AddOffsetsToTxn => self.add_offsets(&call),
            Api::TxnOffsetCommit => self.commit_in_transaction(&call),
            Api::EndTxn => self.end_transaction(&call),
            api => self.serve_group(api, call),
        }
    }

    pub(super) fn cluster(&self) -> Cluster {
        self.cluster_with(true)
    }

    fn cluster_with(&self, has_input: bool) -> Cluster {
        let topic = |name, id, partitions: &[Partition]| {
            let specs = (0..).zip(partitions).map(|(number, it)| {
                PartitionSpec::new(number).leader(it.leader).leader_epoch(it.epoch).replicas(BROKERS)
            });
            specs.fold(TopicSpec::new(name).id(TopicId::from_bytes(id).unwrap()), TopicSpec::partition)
        };
        let (inputs, outputs) = self.partitions.split_at(self.first_output);
        let brokers = BROKERS.filter(|broker| self.health(*broker) == Health::Up).map(node);
        let cluster = brokers.fold(Cluster::builder().id("model"), |builder, broker| builder.broker(broker));
        let mut cluster = cluster.controller(self.controller);
        if has_input {
            cluster = cluster.topic(topic(TOPIC, self.topic_id, inputs));
        }
        if !outputs.is_empty() {
            cluster = cluster.topic(topic(OUTPUT, OUTPUT_ID, outputs));
        }
        cluster.build().unwrap()
    }

    fn metadata(&self, call: &Call) -> Reply {
        let cluster = self.cluster_with(!self.hides_topic);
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
        let is_output = topic.name == OUTPUT || topic.id == TopicId::from_bytes(OUTPUT_ID);
        let first = if is_output { self.first_output as i32 } else { 0 };
        let partitions = topic.partitions.iter().map(|sent| {
            let index = first + sent.partition;
            let blank =
                ProducedPartition { partition: sent.partition, log_start_offset: 0, ..Default::default() };
            let led = self.led(call, index, -1).map(drop);
            let verified = led.and_then(|()| self.verify_batch(&request, call, index, &sent.records));
            match verified.and_then(|()| self.partitions[index as usize].append(&sent.records)) {
                Ok((base_offset, is_duplicate)) => {
                    self.duplicates += usize::from(is_duplicate);
                    ProducedPartition { base_offset, ..blank }
                }
                Err(error) => ProducedPartition { error, current_leader: self.hint(call, index), ..blank },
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

    pub(super) fn read(
        &mut self,
        call: &Call,
        wanted: &PartitionToFetch,
        is_committed_only: bool,
        is_follower: bool,
    ) -> FetchedPartition {
        let blank = FetchedPartition { partition: wanted.partition, ..Default::default() };
        let found = match call.refusal {
            None if is_follower => Ok(&mut self.partitions[wanted.partition as usize]),
            _ => self.led(call, wanted.partition, wanted.current_leader_epoch),
        };
        match found {
            Ok(partition) => {
                let first =
                    partition.batches.partition_point(|(header, _)| header.last_offset() < wanted.offset);
                let stable = partition.open.values().copied().min().unwrap_or(partition.end);
                let shown = partition.batches[first..]
                    .iter()
                    .filter(|(it, _)| !is_committed_only || it.base_offset < stable);
                let batches: Vec<_> = shown.take(3).map(|(_, bytes)| &bytes[..]).collect();
                // The latest first, since Redpanda doesn't sort them either.
                let aborted = partition.aborted.iter().rev().filter(|(_, marker)| *marker >= wanted.offset);
                FetchedPartition {
                    high_watermark: partition.end,
                    last_stable_offset: stable,
                    aborted: is_committed_only.then(|| aborted.map(|(it, _)| it.clone()).collect()),
                    records: batches.concat().into(),
                    ..blank
                }
            }
            Err(error) => {
                FetchedPartition { error, current_leader: self.hint(call, wanted.partition), ..blank }
            }
        }
    }
}

impl Partition {
    pub(super) fn has_open(&self, producer_id: i64, epoch: i16) -> bool {
        let last = self.batches.iter().rev().find(|(header, _)| header.producer_id == producer_id);
        self.open.contains_key(&producer_id) && last.is_some_and(|(header, _)| header.producer_epoch == epoch)
    }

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
            let mut of_last_epoch = of_last_epoch.filter(|it| !it.is_control());
            if let Some(original) =
                of_last_epoch.clone().take(REMEMBERED).find(|it| numbers(it) == numbers(&header))
            {
                return Ok((original.base_offset, true));
            }
            let expected = match own.clone().next() {
                Some(last) if last.producer_epoch > header.producer_epoch => {
                    return Err(ErrorCode::INVALID_PRODUCER_EPOCH);
                }
                _ if header.is_control() => header.base_sequence,
                Some(_) => of_last_epoch.next().map_or(0, |last| last.base_sequence + last.count),
                None => header.base_sequence,
            };
            if header.base_sequence != expected {
                return Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER);
            }
        }
        header.base_offset = self.end;
        header.leader_epoch = self.epoch;
        if let Some(marker) = Marker::read(batch) {
            if let Some(first_offset) = self.open.remove(&marker.producer_id).filter(|_| !marker.is_commit) {
                self.aborted
                    .push((AbortedTransaction { producer_id: marker.producer_id, first_offset }, self.end));
            }
        } else if header.is_transactional() {
            self.open.entry(header.producer_id).or_insert(self.end);
        }
        let mut stored = batch.to_vec();
        header.write(&mut stored);
        self.batches.push((header, stored.into()));
        self.end += i64::from(header.count);
        Ok((header.base_offset, false))
    }
}
