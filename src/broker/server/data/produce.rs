//! Produce.

use super::log_settings;
use super::partition::{Hints, topic_name};
use crate::acl::Operation;
use crate::broker_side::log::{LogError, LogSettings, Origin, Valid, validate};
use crate::broker_side::server::call::{Call, Handler, Reaction};
use crate::time::unix_ms;
use crate::wire::messages::produce::{
    PartitionToProduce, ProduceRequest, ProduceResponse, ProducedPartition, ProducedTopic, RecordError,
};
use crate::wire::messages::transactions::FIRST_V2_PRODUCE;
use crate::{Cluster, Compression, ErrorCode, Partition, Topic};

impl ProduceRequest {
    /// The coordinator's refusals become codes that a producer of this version acts on.
    fn verify(&self, call: &Call<'_>, partition: Partition<'_>, batch: &mut Valid) -> Result<(), LogError> {
        let id = self.transactional_id.as_ref().ok_or(ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED)?;
        let is_v2 = call.version >= FIRST_V2_PRODUCE;
        if is_v2 {
            batch.origin = Origin::ClientOfV2;
        }
        let identity = (batch.header.producer_id, batch.header.producer_epoch);
        call.server.verify_transaction(id, identity, partition, is_v2).map_err(|code| match code {
            ErrorCode::TRANSACTION_ABORTABLE if call.version < 11 => {
                LogError::new(ErrorCode::INVALID_TXN_STATE, "the partition was not added to the transaction")
            }
            ErrorCode::CONCURRENT_TRANSACTIONS if is_v2 => code.into(),
            _ if code.is_retriable() => LogError::new(
                ErrorCode::NOT_ENOUGH_REPLICAS,
                format!("the transaction can't be verified: {code}"),
            ),
            _ => code.into(),
        })
    }

    fn append(
        &self,
        call: &Call<'_>,
        topic: Result<&Topic, ErrorCode>,
        data: &PartitionToProduce,
        (settings, min_isr): &(LogSettings, usize),
    ) -> Result<ProducedPartition, LogError> {
        if topic.is_ok_and(|topic| topic.partition(data.partition).is_some()) && call.refusal.is_none() {
            if !(-1..=1).contains(&self.acks) {
                return Err(ErrorCode::INVALID_REQUIRED_ACKS.into());
            }
            if topic.is_ok_and(Topic::is_internal) {
                return Err(LogError::new(
                    ErrorCode::INVALID_TOPIC_EXCEPTION,
                    "clients can't write to an internal topic",
                ));
            }
        }
        let partition = call.led(topic, data.partition, -1)?;
        // The log alone would stop a deposed leader only once its successor had written.
        if call.server.record_state().peers.know_successor(partition) {
            return Err(ErrorCode::NOT_LEADER_OR_FOLLOWER.into());
        }
        // As in Kafka 4, no more are required than there are replicas.
        let (in_sync, required) = (partition.isr().len(), partition.replicas().len().min(*min_isr));
        if self.acks == -1 && in_sync < required {
            return Err(LogError::new(
                ErrorCode::NOT_ENOUGH_REPLICAS,
                format!("{in_sync} replicas are in sync, but min.insync.replicas is {required}"),
            ));
        }
        let mut batch = validate(&data.records, settings, unix_ms())?;
        if call.version < 7 && batch.header.compression() == Ok(Compression::Zstd) {
            return Err(ErrorCode::UNSUPPORTED_COMPRESSION_TYPE.into());
        }
        if batch.header.is_transactional() {
            self.verify(call, partition, &mut batch)?;
        }
        call.server.with_log(partition, |log| {
            let appended =
                log.append(batch, partition.topic().id(), partition.leader_epoch().unwrap_or(-1), settings)?;
            let (base_offset, append_time) = (appended.base_offset, appended.append_time.unwrap_or(-1));
            Ok(ProducedPartition {
                base_offset,
                append_time,
                log_start_offset: log.start_offset(),
                ..Default::default()
            })
        })
    }
}

impl Handler for ProduceRequest {
    fn authorize(&self, call: &Call<'_>) -> Result<(), ErrorCode> {
        self.transactional_id.as_ref().map_or(Ok(()), |id| call.authorize_transaction(Operation::Write, id))
    }

    fn topics(&self, cluster: &Cluster) -> Vec<String> {
        self.topics.iter().map(|topic| topic_name(cluster, &topic.name, topic.id)).collect()
    }

    async fn handle(&self, call: &Call<'_>) -> Reaction {
        let (view, mut hints, mut has_failed) = (call.server.cache.view(), Hints::default(), false);
        let topics = self.topics.iter().map(|data| {
            let topic = call.topic_for(Operation::Write, view.cluster(), &data.name, data.id);
            let settings = call.server.shared.configs.of_topic(topic.map_or("", Topic::name), call.server.id);
            let settings = (log_settings(&settings), settings.number("min.insync.replicas") as usize);
            let partitions = data.partitions.iter().map(|data| {
                let outcome = self.append(call, topic, data, &settings).unwrap_or_else(
                    |LogError { code, message, records }| {
                        has_failed = true;
                        // Before v4, clients don't know that code.
                        let error = if code == ErrorCode::KAFKA_STORAGE_ERROR && call.version < 4 {
                            ErrorCode::NOT_LEADER_OR_FOLLOWER
                        } else {
                            code
                        };
                        let record_error = |index| RecordError { index, message: message.clone() };
                        ProducedPartition {
                            error,
                            record_errors: records.into_iter().map(record_error).collect(),
                            message,
                            current_leader: hints.beside(error, topic, data.partition),
                            ..Default::default()
                        }
                    },
                );
                ProducedPartition { partition: data.partition, ..outcome }
            });
            ProducedTopic { name: data.name.clone(), id: data.id, partitions: partitions.collect() }
        });
        let topics = topics.collect();
        call.server.changed.notify_waiters();
        match self.acks {
            // Hanging up is the only way to tell such a producer.
            0 if has_failed => Reaction::HangUp,
            0 => Reaction::StaySilent,
            _ => call.reply::<Self>(&ProduceResponse {
                topics,
                throttle_ms: 0,
                endpoints: hints.endpoints(&view),
            }),
        }
    }
}
