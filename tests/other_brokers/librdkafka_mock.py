"""Runs librdkafka's mock cluster until stdin closes, and prints its bootstrap list."""

import sys

from confluent_kafka import Producer

host = Producer({"test.mock.num.brokers": 3, "log_level": 4})
brokers = host.list_topics(timeout=30).brokers.values()
print(",".join(f"{broker.host}:{broker.port}" for broker in brokers), flush=True)
sys.stdin.read()
