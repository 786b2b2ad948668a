//! The model's transaction coordinator, which is the embedded cluster's state machine. Its markers take time, as Kafka's do.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::brokers::{Brokers, Call, Reply};
use super::world::{UNIX_MS, now};
use super::{OUTPUT, TOPIC, ms};
use crate::ErrorCode;
use crate::broker_side::coordinator::transactions::{Surroundings, Transactions};
use crate::broker_side::coordinator::{Entry, Identity};
use crate::records::BatchHeader;
use crate::wire::messages::init_producer_id::{InitProducerIdRequest, InitProducerIdResponse};
use crate::wire::messages::offsets::{CommittedPartition, CommittedTopic, TopicPartitions};
use crate::wire::messages::payloads::OffsetValue;
use crate::wire::messages::produce::ProduceRequest;
use crate::wire::messages::transactions::*;

const OFFSETS: &str = "__consumer_offsets";

pub(super) struct Coordinator {
    state: Transactions,
    log: Vec<Entry>,
    started: Instant,
    pub(super) marker_delay: Duration,
    pub(super) markers_at: Option<Instant>,
    /// The producers' epochs in the offsets topic, and whether each has a transaction open there.
    in_offsets: BTreeMap<i64, (i16, bool)>,
    /// What each EndTxn that has reached it asked for.
    pub(super) commits_asked: Vec<bool>,
}

impl Default for Coordinator {
    fn default() -> Self {
        Self {
            state: Transactions::default(),
            log: Vec::new(),
            started: now(),
            marker_delay: ms(5),
            markers_at: None,
            in_offsets: BTreeMap::new(),
            commits_asked: Vec::new(),
        }
    }
}

impl Coordinator {
    /// Its successor has only what was written.
    pub(super) fn reload(&mut self) {
        self.state = Transactions::default();
        self.log.iter().for_each(|(key, value)| self.state.replay(key, value.as_deref()));
    }

    pub(super) fn epoch(&self, id: &str) -> i16 {
        self.state.by_id[id].epoch
    }
}

impl Brokers {
    pub(super) fn set_transaction_version(&mut self, level: i16) {
        self.features = [(self.features[0].0 + 2, level); 3];
    }

    fn coordinate<T>(&mut self, work: impl FnOnce(&mut Transactions, &mut Surroundings<'_>) -> T) -> T {
        let Coordinator { state, log, started, .. } = &mut self.transactions;
        let mut ids = self.last_id + 1..i64::MAX;
        let mut outside = Surroundings {
            unix_ms: UNIX_MS + (now() - *started).as_millis() as i64,
            coordinator_epoch: 0,
            max_timeout_ms: 900_000,
            allows_v2: self.features.iter().max().unwrap().1 >= 2,
            producer_ids: &mut ids,
            write: &mut |entries, _| {
                log.extend_from_slice(entries);
                Ok(())
            },
        };
        let outcome = work(state, &mut outside);
        self.last_id = ids.start - 1;
        outcome
    }

    fn as_coordinator<T>(
        &mut self,
        call: &Call,
        work: impl FnOnce(&mut Transactions, &mut Surroundings<'_>) -> Result<T, ErrorCode>,
    ) -> Result<T, ErrorCode> {
        match call.refusal {
            Some(code) => Err(code),
            None if call.broker != self.coordinator => Err(ErrorCode::NOT_COORDINATOR),
            None => self.coordinate(work),
        }
    }

    pub(super) fn tick_transactions(&mut self) {
        self.coordinate(Transactions::abort_overdue).unwrap();
        let mut due = Vec::new();
        if self.transactions.markers_at.take_if(|time| *time <= now()).is_some() {
            due = self.transactions.state.due_markers(0);
        }
        for due in &due {
            let first = match &*due.partition.0 {
                TOPIC => 0,
                OUTPUT => self.first_output,
                _ => {
                    self.transactions
                        .in_offsets
                        .insert(due.marker.producer_id, (due.marker.producer_epoch, false));
                    self.groups.end_transaction(due.marker.producer_id, due.marker.is_commit);
                    continue;
                }
            };
            self.partitions[first + due.partition.1 as usize]
                .append(&due.marker.batch(UNIX_MS).bytes)
                .unwrap();
        }
        if self.coordinate(|all, outside| all.complete(&due, outside)).unwrap() {
            self.transactions.markers_at.get_or_insert(now() + self.transactions.marker_delay);
        }
    }

    fn verify(
        &mut self,
        id: &str,
        identity: Identity,
        partition: (&str, i32),
        is_v2: bool,
    ) -> Result<(), ErrorCode> {
        let partition = (partition.0.to_owned(), partition.1);
        match self.coordinate(|all, outside| all.admit(id, identity, partition, is_v2, outside)) {
            Err(ErrorCode::PRODUCER_FENCED) => Err(ErrorCode::INVALID_PRODUCER_EPOCH),
            outcome => outcome,
        }
    }

    pub(super) fn verify_batch(
        &mut self,
        request: &ProduceRequest,
        call: &Call,
        index: i32,
        batch: &[u8],
    ) -> Result<(), ErrorCode> {
        let header = BatchHeader::parse(batch).unwrap();
        assert_eq!(header.is_transactional(), request.transactional_id.is_some());
        let Some(id) = &request.transactional_id else { return Ok(()) };
        if self.partitions[index as usize].has_open(header.producer_id, header.producer_epoch) {
            return Ok(());
        }
        let number = index - self.first_output as i32;
        let partition = if number < 0 { (TOPIC, index) } else { (OUTPUT, number) };
        self.verify(id, (header.producer_id, header.producer_epoch), partition, call.incoming.version >= 12)
    }

    pub(super) fn init_producer_id(&mut self, call: &Call) -> Reply {
        let request: InitProducerIdRequest = call.request();
        let current = Some((request.producer_id, request.producer_epoch)).filter(|(id, _)| *id >= 0);
        let outcome = match &request.transactional_id {
            Some(id) => self.as_coordinator(call, |all, outside| {
                all.init(id, request.transaction_timeout_ms, current, outside)
            }),
            None => {
                self.last_id += 1;
                call.refusal.map_or(Ok((self.last_id, 0)), Err)
            }
        };
        let (producer_id, producer_epoch) = outcome.unwrap_or((-1, -1));
        let error = outcome.err().unwrap_or_default();
        call.reply::<InitProducerIdRequest>(&InitProducerIdResponse {
            throttle_ms: call.throttle_ms,
            error,
            producer_id,
            producer_epoch,
        })
    }

    pub(super) fn add_partitions(&mut self, call: &Call) -> Reply {
        let request: AddPartitionsToTxnRequest = call.request();
        let identity = (request.producer_id, request.producer_epoch);
        let partitions = TopicPartitions::each(&request.topics)
            .map(|(topic, number)| (topic.to_owned(), number))
            .collect();
        let outcome = self.as_coordinator(call, |all, outside| {
            all.add(&request.transactional_id, identity, partitions, false, outside)
        });
        let topics = outcomes(&request.topics[0].name, request.topics[0].partitions.iter().copied(), outcome);
        call.reply::<AddPartitionsToTxnRequest>(&AddPartitionsToTxnResponse {
            throttle_ms: call.throttle_ms,
            topics,
        })
    }

    pub(super) fn add_offsets(&mut self, call: &Call) -> Reply {
        let request: AddOffsetsToTxnRequest = call.request();
        let identity = (request.producer_id, request.producer_epoch);
        let partitions = [(OFFSETS.to_owned(), 0)].into();
        let outcome = self.as_coordinator(call, |all, outside| {
            all.add(&request.transactional_id, identity, partitions, false, outside)
        });
        let error = outcome.err().unwrap_or_default();
        call.reply::<AddOffsetsToTxnRequest>(&AddOffsetsToTxnResponse {
            throttle_ms: call.throttle_ms,
            error,
        })
    }

    pub(super) fn commit_in_transaction(&mut self, call: &Call) -> Reply {
        let request: TxnOffsetCommitRequest = call.request();
        let identity = (request.producer_id, request.producer_epoch);
        let offsets = &request.topics[0].partitions;
        let mut store = || {
            self.with_group(call, |_, _| Ok(()))?;
            if self.transactions.in_offsets.get(&identity.0) != Some(&(identity.1, true)) {
                self.verify(&request.transactional_id, identity, (OFFSETS, 0), call.incoming.version >= 5)?;
            }
            self.with_group(call, |group, moment| {
                let sender = crate::broker_side::coordinator::Sender {
                    member: &request.member,
                    instance: request.instance.as_deref(),
                    generation: request.generation,
                };
                group.may_commit_in_transaction(sender)?;
                let changes = offsets.iter().map(|it| {
                    let value = OffsetValue {
                        offset: it.offset,
                        leader_epoch: it.leader_epoch,
                        ..Default::default()
                    };
                    ((TOPIC.to_owned(), it.partition), Some(value))
                });
                group.set_offsets(changes.collect(), Some(identity), moment)
            })?;
            self.transactions.in_offsets.insert(identity.0, (identity.1, true));
            Ok(())
        };
        let topics = outcomes(TOPIC, offsets.iter().map(|it| it.partition), store());
        call.reply::<TxnOffsetCommitRequest>(&TxnOffsetCommitResponse {
            throttle_ms: call.throttle_ms,
            topics,
        })
    }

    pub(super) fn end_transaction(&mut self, call: &Call) -> Reply {
        let request: EndTxnRequest = call.request();
        let identity = (request.producer_id, request.producer_epoch);
        self.transactions.commits_asked.push(request.is_commit);
        let outcome = self.as_coordinator(call, |all, outside| {
            all.end(
                &request.transactional_id,
                identity,
                request.is_commit,
                call.incoming.version >= 5,
                outside,
            )
        });
        let (producer_id, producer_epoch) = outcome.unwrap_or((-1, -1));
        let error = outcome.err().unwrap_or_default();
        call.reply::<EndTxnRequest>(&EndTxnResponse {
            throttle_ms: call.throttle_ms,
            error,
            producer_id,
            producer_epoch,
        })
    }
}

fn outcomes(
    name: &str,
    partitions: impl Iterator<Item = i32>,
    outcome: Result<(), ErrorCode>,
) -> Vec<CommittedTopic> {
    let error = outcome.err().unwrap_or_default();
    vec![CommittedTopic {
        name: name.into(),
        partitions: partitions.map(|partition| CommittedPartition { partition, error }).collect(),
    }]
}
