"""Administers the cluster at argv[1] as the user bob, and prints what it sees."""

import sys

from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ConfigResource,
    ResourcePatternType,
    ResourceType,
)


def result(futures):
    (future,) = futures.values()
    return future.result(30)


settings = {
    "bootstrap.servers": sys.argv[1],
    "security.protocol": "SASL_PLAINTEXT",
    "sasl.mechanism": "SCRAM-SHA-512",
    "sasl.username": "bob",
    "sasl.password": "hunter2",
}
admin = AdminClient(settings)
print("start", result(admin.delete_records([TopicPartition("t", 0, 1)])).low_watermark)

topic = ConfigResource(ResourceType.TOPIC, "t", set_config={"retention.ms": "1234567"})
result(admin.alter_configs([topic]))
print("retention", result(admin.describe_configs([topic]))["retention.ms"].value)
print(
    "broker",
    result(admin.describe_configs([ConfigResource(ResourceType.BROKER, "2")]))["broker.id"].value,
)

consumer = Consumer({**settings, "group.id": "g", "auto.offset.reset": "earliest"})
consumer.subscribe(["t"])
print("read", consumer.poll(30).value().decode())
consumer.close()
result(admin.delete_consumer_groups(["g"]))
print("groups", len(admin.list_consumer_groups().result(30).valid))

acl = (
    ResourceType.TOPIC,
    "t",
    ResourcePatternType.LITERAL,
    "User:bob",
    "*",
    AclOperation.ALL,
    AclPermissionType.DENY,
)
result(admin.create_acls([AclBinding(*acl)]))
print("visible", "t" in admin.list_topics(timeout=30).topics)
print("deleted", len(result(admin.delete_acls([AclBindingFilter(*acl)]))))
