"""Commits, aborts, sends offsets and is fenced, on topic "t" of one partition. It prints what it then reads."""

import sys

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition


def start():
    producer = Producer({"bootstrap.servers": sys.argv[1], "transactional.id": "x", "log_level": 0})
    producer.init_transactions(30)
    return producer


def begin(producer, value):
    producer.begin_transaction()
    producer.produce("t", value)
    producer.flush(30)


def read():
    return consumer.poll(30).value().decode()


consumer = Consumer(
    {
        "bootstrap.servers": sys.argv[1],
        "group.id": "g",
        "auto.offset.reset": "earliest",
        "enable.auto.commit": False,
    }
)
first = start()
begin(first, "committed")
first.commit_transaction(30)
begin(first, "aborted")
first.abort_transaction(30)

consumer.subscribe(["t"])
oldest = read()
begin(first, "with-offsets")
first.send_offsets_to_transaction(
    [TopicPartition("t", 0, 1)], consumer.consumer_group_metadata(), 30
)
first.commit_transaction(30)
print("offset", consumer.committed([TopicPartition("t", 0)], 30)[0].offset)

begin(first, "zombie")
second = start()
try:
    first.commit_transaction(30)
except KafkaException as error:
    print("fenced" if error.args[0].code() == KafkaError._FENCED else error)
begin(second, "successor")
second.commit_transaction(30)
print(oldest, read(), read())
consumer.close()
