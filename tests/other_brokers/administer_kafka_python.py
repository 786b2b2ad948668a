"""Administers the cluster at argv[1] as the user bob, and prints what it sees."""

import sys

from kafka import KafkaAdminClient, TopicPartition

with KafkaAdminClient(
    bootstrap_servers=sys.argv[1].split(","),
    security_protocol="SASL_PLAINTEXT",
    sasl_mechanism="SCRAM-SHA-256",
    sasl_plain_username="bob",
    sasl_plain_password="hunter2",
) as admin:
    partition = TopicPartition("t", 0)
    print("start", admin.delete_records({partition: 1})[partition]["low_watermark"])
    print("log dirs", sum(len(broker["log_dirs"]) for broker in admin.describe_log_dirs()))
    print("refused", admin.alter_partition_reassignments({partition: [3, 2]})[partition])
    print("moving", len(admin.list_partition_reassignments()))
    print("partitions", len(admin.describe_topic_partitions(["t"])["topics"][0]["partitions"]))
