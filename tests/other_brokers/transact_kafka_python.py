"""Commits, aborts, sends offsets and is fenced, on topic "t" of one partition. It prints what it then reads."""

import sys

from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.errors import InvalidProducerEpochError, ProducerFencedError


def start():
    producer = KafkaProducer(bootstrap_servers=sys.argv[1].split(","), transactional_id="x")
    producer.init_transactions()
    return producer


def begin(producer, value):
    producer.begin_transaction()
    producer.send("t", value.encode()).get(30)


def read():
    return next(consumer).value.decode()


partition = TopicPartition("t", 0)
first = start()
begin(first, "committed")
first.commit_transaction()
begin(first, "aborted")
first.abort_transaction()

consumer = KafkaConsumer(
    "t",
    bootstrap_servers=sys.argv[1].split(","),
    group_id="g",
    isolation_level="read_committed",
    auto_offset_reset="earliest",
    enable_auto_commit=False,
    consumer_timeout_ms=30000,
)
oldest = read()
begin(first, "with-offsets")
first.send_offsets_to_transaction(
    {partition: OffsetAndMetadata(1, "", -1)}, consumer.group_metadata()
)
first.commit_transaction()
print("offset", consumer.committed(partition))

begin(first, "zombie")
second = start()
try:
    first.commit_transaction()
except (InvalidProducerEpochError, ProducerFencedError):
    print("fenced")
begin(second, "successor")
second.commit_transaction()
print(oldest, read(), read())
consumer.close()
