//! The requests of a transaction.

use std::collections::BTreeSet;
use std::mem;

use super::TransactionManager;
use crate::Error;
use crate::client::engine::{Destination, Dispatcher, Pending};
use crate::client::producer::sender::lane::Lane;
use crate::client::producer::sender::slots::Slots;
use crate::time::after;
use crate::wire::messages::init_producer_id::InitProducerIdRequest;
use crate::wire::messages::millis;
use crate::wire::messages::offsets::TopicPartitions;
use crate::wire::messages::transactions::{
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, EndTxnRequest, TxnOffsetCommitRequest,
    TxnOffsetToCommit, TxnTopicToCommit,
};

pub(super) enum InFlight {
    Init(Pending<InitProducerIdRequest>),
    /// With its lanes.
    AddPartitions(Pending<AddPartitionsToTxnRequest>, Vec<usize>),
    AddOffsets(Pending<AddOffsetsToTxnRequest>),
    CommitOffsets(Pending<TxnOffsetCommitRequest>),
    End(Pending<EndTxnRequest>),
}

impl InFlight {
    /// For an abort, which a topic that is gone must not hold up.
    pub(super) fn stop_adding(&self) {
        match self {
            Self::AddPartitions(pending, _) => pending.stop_retrying(),
            Self::AddOffsets(pending) => pending.stop_retrying(),
            Self::CommitOffsets(pending) => pending.stop_retrying(),
            Self::Init(_) | Self::End(_) => {}
        }
    }

    pub(super) fn last_failure(&self) -> Option<Error> {
        match self {
            Self::Init(pending) => pending.last_failure(),
            Self::AddPartitions(pending, _) => pending.last_failure(),
            Self::AddOffsets(pending) => pending.last_failure(),
            Self::CommitOffsets(pending) => pending.last_failure(),
            Self::End(pending) => pending.last_failure(),
        }
    }
}

impl TransactionManager {
    pub(super) fn coordinator(&self) -> Destination {
        Destination::TransactionCoordinator(self.id.clone())
    }

    fn id_and_epoch(&self) -> (i64, i16) {
        self.identity.unwrap_or((-1, -1))
    }

    /// With the epoch that it has, if any: then a producer that has been fenced is refused (KIP-360).
    pub(super) fn init(&self, dispatcher: &mut Dispatcher) -> InFlight {
        let (producer_id, producer_epoch) = self.id_and_epoch();
        let request = InitProducerIdRequest {
            transactional_id: Some(self.id.clone()),
            transaction_timeout_ms: millis(self.shared.settings.config.transaction_timeout),
            producer_id,
            producer_epoch,
        };
        InFlight::Init(dispatcher.send(request, self.coordinator(), dispatcher.never()))
    }

    /// It needs no deadline: once the lanes' records expire, the transaction has failed.
    pub(super) fn add_partitions(&mut self, lanes: &Slots<Lane>, dispatcher: &mut Dispatcher) -> InFlight {
        let (producer_id, producer_epoch) = self.id_and_epoch();
        let indexes = mem::take(&mut self.unadded);
        let queues = indexes.iter().map(|index| &lanes[*index].queue);
        let partitions = BTreeSet::from_iter(queues.map(|queue| (&*queue.topic.name, queue.number)));
        let request = AddPartitionsToTxnRequest {
            transactional_id: self.id.clone(),
            producer_id,
            producer_epoch,
            topics: TopicPartitions::group(partitions),
        };
        InFlight::AddPartitions(dispatcher.send(request, self.coordinator(), dispatcher.never()), indexes)
    }

    /// The next step for the first group's offsets. They may take as long as a record.
    pub(super) fn send_offsets(&self, dispatcher: &mut Dispatcher) -> InFlight {
        let (producer_id, producer_epoch) = self.id_and_epoch();
        let deadline = after(dispatcher.now(), self.shared.settings.config.delivery_timeout);
        let offsets = &self.offsets[0];
        let transactional_id = self.id.clone();
        let group = offsets.group.clone();
        if !self.is_v2 && !self.is_group_added {
            let request = AddOffsetsToTxnRequest { transactional_id, producer_id, producer_epoch, group };
            return InFlight::AddOffsets(dispatcher.send(request, self.coordinator(), deadline));
        }
        let all = Vec::from_iter(&offsets.offsets);
        let topics = all.chunk_by(|a, b| a.0.topic == b.0.topic).map(|run| {
            let partitions =
                run.iter().map(|&(&crate::TopicPartition { partition, .. }, &(offset, leader_epoch))| {
                    TxnOffsetToCommit { partition, offset, leader_epoch, metadata: Some(String::new()) }
                });
            TxnTopicToCommit { name: run[0].0.topic().into(), partitions: partitions.collect() }
        });
        let request = TxnOffsetCommitRequest {
            transactional_id,
            group: group.clone(),
            producer_id,
            producer_epoch,
            generation: offsets.membership.generation,
            member: offsets.membership.member.clone(),
            instance: offsets.membership.instance.clone(),
            topics: topics.collect(),
            is_v2: self.is_v2,
        };
        InFlight::CommitOffsets(dispatcher.send(request, Destination::GroupCoordinator(group), deadline))
    }

    pub(super) fn end(&self, dispatcher: &mut Dispatcher) -> InFlight {
        let (producer_id, producer_epoch) = self.id_and_epoch();
        let request = EndTxnRequest {
            transactional_id: self.id.clone(),
            producer_id,
            producer_epoch,
            is_commit: !self.is_aborting(),
            is_v2: self.is_v2,
        };
        InFlight::End(dispatcher.send(request, self.coordinator(), dispatcher.never()))
    }
}
