//! `Send` and `Sync` of the released `async fn` and `impl Trait` results, which rustdoc doesn't show.
//! The compiler checks them.

#![expect(dead_code, reason = "compiling is the check")]

use std::time::Duration;

use kmeta::broker::Receipt;
use kmeta::driver::Fetch;
use kmeta::embedded::StoredRecord;
use kmeta::*;

const WAIT: Duration = Duration::ZERO;

fn send(_: impl Future + Send) {}

fn shareable(_: impl Iterator + Send + Sync) {}

fn metadata_futures(metadata: &Metadata, subscriber: &mut Subscriber, client: &Client, query: Query) {
    send(metadata.await_update_async(metadata.version(), WAIT));
    send(metadata.refresh_async(WAIT));
    send(metadata.await_topic_async("t", WAIT));
    send(metadata.await_partition_async("t", 0, WAIT));
    send(metadata.await_topics_async(&["t"], WAIT));
    send(subscriber.next_update_async(WAIT));
    send(client.query_async(query, WAIT));
}

fn producer_futures(producer: &Producer, record: Record<'_>) {
    send(producer.send_async(record));
    send(producer.send_many_async([record]));
    send(producer.send_many([record]).wait_async());
    send(producer.partitions_for_async("t"));
    send(producer.flush_async(WAIT));
    send(producer.close_async(WAIT));
}

fn transaction_futures(
    producer: &mut TransactionalProducer,
    transaction: &Transaction,
    ending: &Ending,
    record: Record<'_>,
) {
    send(producer.init_async(WAIT));
    send(producer.begin_async(WAIT));
    send(producer.partitions_for_async("t"));
    send(producer.close_async(WAIT));
    send(transaction.send_async(record));
    send(transaction.send_many_async([record]));
    send(transaction.flush_async(WAIT));
    send(ending.wait_async(WAIT));
}

fn consumer_futures(consumer: &mut Consumer, partition: TopicPartition) {
    send(consumer.poll_async(WAIT));
    send(consumer.commit_async(WAIT));
    send(consumer.commit_offsets_async([(partition, 0)], WAIT));
    send(consumer.close_async(WAIT));
    send(consumer.poll_batch_async(WAIT));
    send(consumer.poll_event_async(WAIT));
}

fn consumer_handle_futures(
    handle: &ConsumerHandle,
    stream: &mut PartitionStream,
    partition: &TopicPartition,
) {
    send(handle.commit_async(WAIT));
    send(handle.commit_offsets_async([(partition, 0)], WAIT));
    send(handle.committed_async([partition], WAIT));
    send(handle.watermarks_async([partition], WAIT));
    send(handle.offsets_for_times_async([(partition, 0)], WAIT));
    send(stream.poll_event_async(WAIT));
}

fn admin_futures(admin: &admin::Admin, topic: admin::NewTopic, acl: acl::Acl, partition: &TopicPartition) {
    let resource = || admin::ConfigResource::AllBrokers;
    send(admin.create_topics_async([topic.clone()], WAIT));
    send(admin.create_topics_if_missing_async([topic.clone()], WAIT));
    send(admin.validate_topics_async([topic], WAIT));
    send(admin.grow_topics_async([("t", 1)], WAIT));
    send(admin.delete_topics_async(["t"], WAIT));
    send(admin.describe_topics_async(["t"], WAIT));
    send(admin.topic_exists_async("t", WAIT));
    send(admin.list_topics_async(WAIT));
    send(admin.describe_cluster_async(WAIT));
    send(admin.describe_configs_async([resource()], WAIT));
    send(admin.alter_configs_async([(resource(), admin::ConfigChanges::new())], WAIT));
    send(admin.elect_leaders_async(admin::Election::Preferred, [partition], WAIT));
    send(admin.reassign_partitions_async([(partition, [1])], WAIT));
    send(admin.cancel_reassignments_async([partition], WAIT));
    send(admin.list_reassignments_async(WAIT));
    send(admin.list_offsets_async([(partition, Position::End)], WAIT));
    send(admin.delete_records_async([(partition, Position::End)], WAIT));
    send(admin.list_groups_async(WAIT));
    send(admin.describe_groups_async(["g"], WAIT));
    send(admin.delete_groups_async(["g"], WAIT));
    send(admin.group_offsets_async("g", WAIT));
    send(admin.reset_group_offsets_async("g", [(partition, Position::End)], WAIT));
    send(admin.delete_group_offsets_async("g", [partition], WAIT));
    send(admin.list_transactions_async(WAIT));
    send(admin.describe_transactions_async(["t"], WAIT));
    send(admin.create_acls_async([acl.clone()], WAIT));
    send(admin.list_acls_async(acl::AclFilter::any(), WAIT));
    send(admin.delete_acls_async([acl], WAIT));
}

fn cluster_iterators(cluster: &Cluster, topic: &Topic) {
    shareable(cluster.topics());
    shareable(cluster.partitions_on(NodeId::new(1)));
    shareable(cluster.unauthorized_topics());
    shareable(cluster.invalid_topics());
    shareable(cluster.internal_topics());
    shareable(topic.partitions());
}

fn metadata_iterators(stats: &Stats, fetch: &Fetch, receipt: &Receipt) {
    shareable(stats.refreshes());
    shareable(stats.connections());
    shareable(fetch.candidates());
    shareable(receipt.removed_partitions());
}

fn record_iterators(consumer: &Consumer, consumed: &ConsumedRecord, stored: &StoredRecord) {
    shareable(consumer.assignment());
    shareable(consumed.headers());
    shareable(stored.headers());
}
