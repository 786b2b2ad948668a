//! The requests of one transactional id, each sent as it is asked for. Its topics have one partition.

use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::describe_transactions_response::TransactionState;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::Request;

use super::fake_broker::eventually;
use super::raw_client::{Batch, RawClient, decode_records, text, topic_name};

/// A producer id with an epoch.
pub type Identity = (i64, i16);

pub const NOBODY: Identity = (-1, -1);
const GROUP_KEY: i8 = 0;
const TRANSACTION_KEY: i8 = 1;

#[derive(Clone)]
pub struct Transactor {
    /// The broker that leads the topics, and is asked for coordinators.
    pub address: String,
    /// Also its group's.
    pub id: String,
    pub topic: String,
}

impl Transactor {
    pub fn new(address: &str, id: &str, topic: &str) -> Self {
        Self { address: address.into(), id: id.into(), topic: topic.into() }
    }

    fn transactional_id(&self) -> TransactionalId {
        TransactionalId(text(&self.id))
    }

    pub fn call<R: Request>(&self, request: &R, version: i16) -> R::Response {
        RawClient::connect(&self.address).call(request, version)
    }

    fn find(&self, key_type: i8) -> FindCoordinatorResponse {
        self.call(&FindCoordinatorRequest::default().with_key(text(&self.id)).with_key_type(key_type), 3)
    }

    pub fn coordinator_id(&self) -> i32 {
        self.find(TRANSACTION_KEY).node_id.0
    }

    /// Repeats it while the coordinator is missing or loading.
    fn ask<R: Request>(
        &self,
        key_type: i8,
        request: &R,
        version: i16,
        code: impl Fn(&R::Response) -> i16,
    ) -> R::Response {
        let mut answer = None;
        eventually("the coordinator is ready", || {
            let found = self.find(key_type);
            let call = || RawClient::connect((&*found.host, found.port as u16)).call(request, version);
            answer =
                (found.error_code == 0).then(call).filter(|response| !(14..=16).contains(&code(response)));
            answer.is_some()
        });
        answer.unwrap()
    }

    pub fn try_init(&self, timeout_ms: i32, (id, epoch): Identity, version: i16) -> Result<Identity, i16> {
        let request = InitProducerIdRequest::default()
            .with_transactional_id(Some(self.transactional_id()))
            .with_transaction_timeout_ms(timeout_ms)
            .with_producer_id(id.into())
            .with_producer_epoch(epoch);
        let answer = self.ask(TRANSACTION_KEY, &request, version, |it| it.error_code);
        unless_error(answer.error_code, (answer.producer_id.0, answer.producer_epoch))
    }

    pub fn init(&self) -> Identity {
        self.try_init(60_000, NOBODY, 4).unwrap()
    }

    /// Each partition's code, in the order of their numbers.
    pub fn add_partitions(&self, (id, epoch): Identity, partitions: &[i32], version: i16) -> Vec<i16> {
        let topic = AddPartitionsToTxnTopic::default()
            .with_name(topic_name(&self.topic))
            .with_partitions(partitions.into());
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(self.transactional_id())
            .with_v3_and_below_producer_id(id.into())
            .with_v3_and_below_producer_epoch(epoch)
            .with_v3_and_below_topics(vec![topic]);
        let codes = |response: &AddPartitionsToTxnResponse| {
            let mut results = response.results_by_topic_v3_and_below[0].results_by_partition.clone();
            results.sort_by_key(|it| it.partition_index);
            Vec::from_iter(results.iter().map(|it| it.partition_error_code))
        };
        codes(&self.ask(TRANSACTION_KEY, &request, version, |it| codes(it)[0]))
    }

    pub fn add(&self, identity: Identity) -> i16 {
        self.add_partitions(identity, &[0], 3)[0]
    }

    pub fn add_group(&self, (id, epoch): Identity, version: i16) -> i16 {
        let request = AddOffsetsToTxnRequest::default()
            .with_transactional_id(self.transactional_id())
            .with_producer_id(id.into())
            .with_producer_epoch(epoch)
            .with_group_id(GroupId(text(&self.id)));
        self.ask(TRANSACTION_KEY, &request, version, |it| it.error_code).error_code
    }

    pub fn commit_offset(&self, identity: Identity, offset: i64, version: i16) -> i16 {
        self.commit_as_member(identity, offset, ("", -1), version)
    }

    pub fn commit_as_member(
        &self,
        (id, epoch): Identity,
        offset: i64,
        (member, generation): (&str, i32),
        version: i16,
    ) -> i16 {
        let partition = TxnOffsetCommitRequestPartition::default().with_committed_offset(offset);
        let topic = TxnOffsetCommitRequestTopic::default()
            .with_name(topic_name(&self.topic))
            .with_partitions(vec![partition]);
        let request = TxnOffsetCommitRequest::default()
            .with_transactional_id(self.transactional_id())
            .with_group_id(GroupId(text(&self.id)))
            .with_producer_id(id.into())
            .with_producer_epoch(epoch)
            .with_member_id(text(member))
            .with_generation_id(generation)
            .with_topics(vec![topic]);
        let code = |response: &TxnOffsetCommitResponse| response.topics[0].partitions[0].error_code;
        code(&self.ask(GROUP_KEY, &request, version, code))
    }

    pub fn committed_offset(&self, must_be_stable: bool) -> Result<i64, i16> {
        let topic = OffsetFetchRequestTopic::default()
            .with_name(topic_name(&self.topic))
            .with_partition_indexes(vec![0]);
        let request = OffsetFetchRequest::default()
            .with_group_id(GroupId(text(&self.id)))
            .with_topics(Some(vec![topic]))
            .with_require_stable(must_be_stable);
        let found =
            self.ask(GROUP_KEY, &request, 7, |it| it.error_code).topics.remove(0).partitions.remove(0);
        unless_error(found.error_code, found.committed_offset)
    }

    /// Gives the next identity, from v5 on.
    pub fn end(&self, (id, epoch): Identity, is_commit: bool, version: i16) -> Result<Identity, i16> {
        let request = EndTxnRequest::default()
            .with_transactional_id(self.transactional_id())
            .with_producer_id(id.into())
            .with_producer_epoch(epoch)
            .with_committed(is_commit);
        let answer = self.ask(TRANSACTION_KEY, &request, version, |it| it.error_code);
        unless_error(answer.error_code, (answer.producer_id.0, answer.producer_epoch))
    }

    pub fn describe(&self) -> TransactionState {
        let request =
            DescribeTransactionsRequest::default().with_transactional_ids(vec![self.transactional_id()]);
        self.ask(TRANSACTION_KEY, &request, 0, |it| it.transaction_states[0].error_code)
            .transaction_states
            .remove(0)
    }

    pub fn state(&self) -> String {
        self.describe().transaction_state.to_string()
    }

    pub fn await_markers(&self) {
        eventually("the markers are written", || !self.state().starts_with("Prepare"));
    }

    /// One record, whose value is its epoch and its sequence.
    pub fn produce(&self, (id, epoch): Identity, sequence: i32, version: i16) -> Result<i64, i16> {
        let mut batch = Batch::of([format!("{epoch}.{sequence}")]).producer(id, epoch, sequence);
        batch.records[0].transactional = true;
        self.produce_batch(&batch, Some(self.transactional_id()), version)
    }

    pub fn produce_batch(
        &self,
        batch: &Batch,
        id: Option<TransactionalId>,
        version: i16,
    ) -> Result<i64, i16> {
        let data = PartitionProduceData::default().with_records(Some(batch.encode()));
        let topic =
            TopicProduceData::default().with_name(topic_name(&self.topic)).with_partition_data(vec![data]);
        let request = ProduceRequest::default()
            .with_transactional_id(id)
            .with_acks(-1)
            .with_timeout_ms(30_000)
            .with_topic_data(vec![topic]);
        let answer = self.call(&request, version).responses.remove(0).partition_responses.remove(0);
        unless_error(answer.error_code, answer.base_offset)
    }

    pub fn fetch_request(&self, offset: i64, isolation_level: i8) -> FetchRequest {
        let wanted = FetchPartition::default().with_fetch_offset(offset).with_partition_max_bytes(1 << 20);
        let topic = FetchTopic::default().with_topic(topic_name(&self.topic)).with_partitions(vec![wanted]);
        FetchRequest::default().with_isolation_level(isolation_level).with_topics(vec![topic])
    }

    /// Each record's value or marker's kind, the two ends, and the first offsets of the aborted transactions.
    pub fn fetch(&self, offset: i64, isolation_level: i8) -> String {
        let fetched = self
            .call(&self.fetch_request(offset, isolation_level), 12)
            .responses
            .remove(0)
            .partitions
            .remove(0);
        let records =
            decode_records(fetched.records.unwrap()).into_iter().map(|record| match record.key.as_deref() {
                Some([0, 0, 0, kind]) if record.control => {
                    format!("{}@{}", ["abort", "commit"][*kind as usize], record.producer_epoch)
                }
                _ => String::from_utf8(record.value.unwrap().into()).unwrap(),
            });
        let aborted =
            fetched.aborted_transactions.map(|all| Vec::from_iter(all.iter().map(|it| it.first_offset)));
        let records = Vec::from_iter(records).join(" ");
        format!(
            "{records}; stable {} of {}; aborted {aborted:?}",
            fetched.last_stable_offset, fetched.high_watermark
        )
    }

    pub fn list_offset(&self, time: i64, isolation_level: i8) -> i64 {
        let wanted = ListOffsetsPartition::default().with_timestamp(time);
        let topic =
            ListOffsetsTopic::default().with_name(topic_name(&self.topic)).with_partitions(vec![wanted]);
        let request = ListOffsetsRequest::default()
            .with_replica_id(BrokerId(-1))
            .with_isolation_level(isolation_level)
            .with_topics(vec![topic]);
        self.call(&request, 7).topics[0].partitions[0].offset
    }
}

fn unless_error<T>(code: i16, value: T) -> Result<T, i16> {
    if code == 0 { Ok(value) } else { Err(code) }
}
