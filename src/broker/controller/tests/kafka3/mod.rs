//! Against Apache Kafka 3.9 in ZooKeeper mode. `scripts/kafka/older` starts it and runs these.

#[cfg(all(feature = "consumer", feature = "gzip", feature = "lz4", feature = "snappy", feature = "zstd"))]
mod clients;
mod cluster;
mod configs;
mod posing;
mod reading;
