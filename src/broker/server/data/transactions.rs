//! InitProducerId, AddPartitionsToTxn, AddOffsetsToTxn and EndTxn.

use crate::acl::Operation;
use crate::broker_side::cache::OFFSETS_TOPIC;
use crate::broker_side::coordinator::Identity;
use crate::broker_side::coordinator::transactions::{Surroundings, Transactions};
use crate::broker_side::server::Server;
use crate::broker_side::server::call::{Call, Handler, Reaction};
use crate::wire::messages::init_producer_id::{InitProducerIdRequest, InitProducerIdResponse};
use crate::wire::messages::offsets::{CommittedPartition, CommittedTopic, TopicPartitions};
use crate::wire::messages::transactions::{
    AddOffsetsToTxnRequest, AddOffsetsToTxnResponse, AddPartitionsToTxnRequest, AddPartitionsToTxnResponse,
    EndTxnRequest, EndTxnResponse, FIRST_V2_END_TXN,
};
use crate::{Cluster, ErrorCode};

const NO_IDENTITY: Identity = (-1, -1);

impl Server {
    /// Sees to it that there is one to give. If that fails, whoever needs one is told to retry.
    async fn stock_producer_ids(&self) {
        let ids = &self.record_state().producer_ids;
        if ids.lock().is_empty()
            && let Ok(block) = self.administer(|controller| controller.reserve_producer_ids()).await
        {
            let mut ids = ids.lock();
            if ids.is_empty() {
                *ids = block;
            }
        }
    }
}

impl Call<'_> {
    /// Before `knows_fenced_from`, a version's clients take only the older code for being fenced (KIP-588).
    fn with_transactions<T>(
        &self,
        id: &str,
        knows_fenced_from: i16,
        work: impl FnOnce(&mut Transactions, &mut Surroundings<'_>) -> Result<T, ErrorCode>,
    ) -> Result<T, ErrorCode> {
        self.refusal.map_or(Ok(()), Err)?;
        match self.server.with_transactions(id, work) {
            Err(ErrorCode::PRODUCER_FENCED) if self.version < knows_fenced_from => {
                Err(ErrorCode::INVALID_PRODUCER_EPOCH)
            }
            outcome => outcome,
        }
    }
}

impl InitProducerIdRequest {
    async fn identity(&self, call: &Call<'_>) -> Result<Identity, ErrorCode> {
        call.refusal.map_or(Ok(()), Err)?;
        let current = match (self.producer_id, self.producer_epoch) {
            NO_IDENTITY => None,
            (-1, _) | (_, -1) => return Err(ErrorCode::INVALID_REQUEST),
            current => Some(current),
        };
        call.server.stock_producer_ids().await;
        let Some(id) = &self.transactional_id else {
            let fresh = call.server.record_state().producer_ids.lock().next();
            return Ok((fresh.ok_or(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS)?, 0));
        };
        call.with_transactions(id, 4, |all, outside| {
            all.init(id, self.transaction_timeout_ms, current, outside)
        })
    }
}

impl Handler for InitProducerIdRequest {
    fn authorize(&self, call: &Call<'_>) -> Result<(), ErrorCode> {
        match &self.transactional_id {
            Some(id) => call.authorize_transaction(Operation::Write, id),
            None if call.may_write_to_some_topic() => Ok(()),
            None => call.authorize_cluster(Operation::IdempotentWrite),
        }
    }

    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let outcome = self.identity(call).await;
        let (producer_id, producer_epoch) = outcome.unwrap_or(NO_IDENTITY);
        let error = outcome.err().unwrap_or_default();
        call.reply::<Self>(&InitProducerIdResponse { throttle_ms: 0, error, producer_id, producer_epoch })
    }
}

impl Handler for AddPartitionsToTxnRequest {
    fn authorize(&self, call: &Call<'_>) -> Result<(), ErrorCode> {
        call.authorize_transaction(Operation::Write, &self.transactional_id)
    }

    fn topics(&self, _: &Cluster) -> Vec<String> {
        self.topics.iter().map(|topic| topic.name.clone()).collect()
    }

    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let view = call.server.cache.view();
        let check = |(topic, partition): (&str, i32)| {
            let topic = call.topic_for(Operation::Write, view.cluster(), topic, None)?;
            topic.partition(partition).map(drop).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
        };
        let wanted = TopicPartitions::each(&self.topics);
        let added = if wanted.clone().all(|it| check(it).is_ok()) {
            let partitions = wanted.map(|(topic, partition)| (topic.to_owned(), partition)).collect();
            let identity = (self.producer_id, self.producer_epoch);
            let id = &self.transactional_id;
            call.with_transactions(id, 2, |all, outside| all.add(id, identity, partitions, false, outside))
        } else {
            Err(ErrorCode::OPERATION_NOT_ATTEMPTED)
        };
        let topics = self.topics.iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|&partition| {
                let outcome = check((&topic.name, partition)).and(added);
                CommittedPartition { partition, error: call.refusal.or(outcome.err()).unwrap_or_default() }
            });
            CommittedTopic { name: topic.name.clone(), partitions: partitions.collect() }
        });
        call.reply::<Self>(&AddPartitionsToTxnResponse { throttle_ms: 0, topics: topics.collect() })
    }
}

impl Handler for AddOffsetsToTxnRequest {
    fn authorize(&self, call: &Call<'_>) -> Result<(), ErrorCode> {
        call.authorize_transaction(Operation::Write, &self.transactional_id)?;
        call.authorize_group(Operation::Read, &self.group)
    }

    async fn handle(&self, call: &Call<'_>) -> Reaction {
        // A producer asks for the group's coordinator only after this.
        let number = call.server.await_partition_of(OFFSETS_TOPIC, &self.group).await;
        let id = &self.transactional_id;
        let added = call.with_transactions(id, 2, |all, outside| {
            let partition = (OFFSETS_TOPIC.to_owned(), number.ok_or(ErrorCode::COORDINATOR_NOT_AVAILABLE)?);
            all.add(id, (self.producer_id, self.producer_epoch), [partition].into(), false, outside)
        });
        call.reply::<Self>(&AddOffsetsToTxnResponse {
            throttle_ms: 0,
            error: added.err().unwrap_or_default(),
        })
    }
}

impl Handler for EndTxnRequest {
    fn authorize(&self, call: &Call<'_>) -> Result<(), ErrorCode> {
        call.authorize_transaction(Operation::Write, &self.transactional_id)
    }

    async fn handle(&self, call: &Call<'_>) -> Reaction {
        call.server.stock_producer_ids().await;
        let id = &self.transactional_id;
        let is_v2 = call.version >= FIRST_V2_END_TXN;
        let outcome = call.with_transactions(id, 2, |all, outside| {
            all.end(id, (self.producer_id, self.producer_epoch), self.is_commit, is_v2, outside)
        });
        let (producer_id, producer_epoch) = outcome.unwrap_or(NO_IDENTITY);
        let error = outcome.err().unwrap_or_default();
        call.reply::<Self>(&EndTxnResponse { throttle_ms: 0, error, producer_id, producer_epoch })
    }
}
